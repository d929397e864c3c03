//! Where a cluster's Redis is.

use std::fmt;

use clap::Args;

/// Where a cluster's Redis is. Without a URL the server runs alone.
#[derive(Args, Clone)]
#[non_exhaustive]
pub struct ClusterConfig {
    /// Join the cluster on this Redis or Valkey: redis://[:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS
    #[arg(
        long,
        env = "ONESEAT_REDIS_URL",
        value_name = "URL",
        hide_env_values = true,
        hide_default_value = true
    )]
    #[allow(rustdoc::broken_intra_doc_links)]
    pub redis_url: Option<String>,

    /// What every key and channel begins with; nodes with the same prefix and database are one cluster
    #[arg(
        long,
        env = "ONESEAT_REDIS_PREFIX",
        value_name = "TEXT",
        default_value = "oneseat"
    )]
    pub redis_prefix: String,
}

impl fmt::Debug for ClusterConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterConfig")
            .field("redis_url", &self.redis_url.as_ref().map(|_| "<hidden>"))
            .field("redis_prefix", &self.redis_prefix)
            .finish()
    }
}
