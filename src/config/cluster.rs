//! Where a cluster's Redis is.

use std::fmt;
use std::path::PathBuf;

use clap::Args;

use super::value::{Redacted, key_file, text};

/// Where a cluster's Redis is. Without a URL the server runs alone.
#[derive(Args, Clone)]
#[non_exhaustive]
pub struct ClusterConfig {
    /// Join the cluster on this Redis or Valkey, or any node of a Redis Cluster: redis://[:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS
    #[arg(
        long,
        env = "ONESEAT_REDIS_URL",
        value_name = "URL",
        hide_env_values = true,
        hide_default_value = true,
        value_parser = Redacted(text)
    )]
    #[allow(rustdoc::broken_intra_doc_links)]
    pub redis_url: Option<String>,

    /// What every key and channel begins with; nodes with the same prefix and database are one cluster
    #[arg(
        long,
        env = "ONESEAT_REDIS_PREFIX",
        value_name = "TEXT",
        default_value = "oneseat",
        value_parser = text
    )]
    pub redis_prefix: String,

    /// A client certificate for a Redis that demands one, as a PEM file
    #[arg(long, env = "ONESEAT_REDIS_CERT", value_name = "FILE", hide_env_values = true, value_parser = key_file())]
    pub redis_cert: Option<PathBuf>,

    /// The private key of --redis-cert, as a PEM file
    #[arg(long, env = "ONESEAT_REDIS_KEY", value_name = "FILE", hide_env_values = true, value_parser = key_file())]
    pub redis_key: Option<PathBuf>,
}

impl fmt::Debug for ClusterConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterConfig")
            .field("redis_url", &self.redis_url.as_ref().map(|_| "<hidden>"))
            .field("redis_prefix", &self.redis_prefix)
            .field("redis_cert", &self.redis_cert)
            .field("redis_key", &self.redis_key)
            .finish()
    }
}
