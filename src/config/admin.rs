//! The admin API's settings.

use std::fmt;

use super::value::{Redacted, secret};

/// Who may use the admin API.
#[derive(clap::Args, Clone, Default)]
#[non_exhaustive]
pub struct AdminConfig {
    /// The admin API's bearer token; without one it is off, except with --dev. Prefer the
    /// variable: other users can see flags
    #[arg(long, env = "ONESEAT_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = Redacted(secret))]
    pub admin_token: Option<String>,

    /// A second bearer token, for a backend, that may only use POST /publish. Prefer the variable
    #[arg(long, env = "ONESEAT_PUBLISH_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = Redacted(secret))]
    pub publish_token: Option<String>,
}

impl AdminConfig {
    pub(crate) fn token(&self) -> Option<&str> {
        trimmed(self.admin_token.as_deref()?)
    }

    pub(crate) fn publisher_token(&self) -> Option<&str> {
        trimmed(self.publish_token.as_deref()?)
    }
}

/// Less the line break that a secret read from a file ends in.
fn trimmed(token: &str) -> Option<&str> {
    Some(token.trim()).filter(|token| !token.is_empty())
}

impl fmt::Debug for AdminConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdminConfig")
            .field("admin_token", &self.token().map(|_| "[redacted]"))
            .field(
                "publish_token",
                &self.publisher_token().map(|_| "[redacted]"),
            )
            .finish()
    }
}
