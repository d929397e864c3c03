//! Why a node cannot use Redis, in the words that `/readyz` and the log use.

use std::io;

use redis::RedisError;

use crate::backplane::Unavailable;
use crate::error::server::{ServerError, ServerErrorKind};

pub(in crate::cluster) const AWAY: &str = "Redis is away";
pub(in crate::cluster) const FULL: &str = "Redis is full";
pub(super) const EVICTS: &str =
    "Redis evicts keys, so a user could get two owners; set its maxmemory-policy to noeviction";

#[derive(Clone)]
pub(in crate::cluster) struct Fault {
    /// A sentence about "Redis".
    pub summary: &'static str,
    /// Whether only an operator can end it, so that a starting server should stop and not wait.
    pub is_permanent: bool,
    cause: RedisError,
}

impl Fault {
    /// Redis refused a command for a reason that concerns the whole node. `None` if the reason
    /// concerns that command alone, as when Redis has no memory for it.
    pub fn of_refusal(error: &RedisError) -> Option<Self> {
        const FORBIDDEN: &str = "Redis forbids a command, key or channel; docs/cluster.md has the ACL that the user in --redis-url needs";
        let detail = error.to_string();
        let says = |words| detail.contains(words);
        let (summary, is_permanent) = match error.code().unwrap_or_default() {
            "NOAUTH" => ("Redis wants a password; put it in --redis-url", true),
            "WRONGPASS" => ("Redis refused the user or password in --redis-url", true),
            "NOPERM" => (FORBIDDEN, true),
            _ if says("user executing the script") || says("ACL failure") => (FORBIDDEN, true),
            "EVICTS" => (EVICTS, true),
            "CLUSTERDOWN" => ("Redis does not serve all its slots", false),
            "NOPRIMARY" => (
                "Redis is unknown to Sentinel; check the name in --redis-url",
                true,
            ),
            "MISCONF" => ("Redis cannot save", false),
            "READONLY" | "MASTERDOWN" => ("Redis is a replica", false),
            "NOREPLICAS" => ("Redis has too few replicas", false),
            "LOADING" => ("Redis is loading its data", false),
            _ if says("is busy") => ("Redis is busy with a script", false),
            _ if says("max number of clients") => ("Redis has too many clients", false),
            _ if says("CertificateRequired") => (
                "Redis wants a client certificate; give --redis-cert and --redis-key",
                true,
            ),
            "NOSCRIPT" | "TRYAGAIN" => (AWAY, false),
            _ => return None,
        };
        Some(Self {
            summary,
            is_permanent,
            cause: error.clone(),
        })
    }

    /// A fault that the node has found by itself, and that may pass.
    pub fn found(summary: &'static str, detail: &str) -> Self {
        let fault = Self::from(detail);
        Self { summary, ..fault }
    }

    pub fn is_redirection(&self) -> bool {
        self.cause.redirect_node().is_some()
    }

    pub fn describe(&self, address: &str) -> String {
        let summary = self
            .summary
            .replacen("Redis", &format!("Redis at {address}"), 1);
        format!("{summary} ({})", self.cause)
    }

    pub fn to_error(&self, address: &str) -> ServerError {
        ServerError::new(self.describe(address))
            .caused_by(ServerErrorKind::Cluster, self.cause.clone())
    }
}

/// Connecting failed, or the connection broke.
impl From<RedisError> for Fault {
    fn from(cause: RedisError) -> Self {
        const UNUSABLE: &str =
            "Redis cannot be used; check --redis-url, and that it is Redis 7 or Valkey";
        let is_permanent = !cause.is_io_error() && cause.redirect_node().is_none();
        let summary = if is_permanent { UNUSABLE } else { AWAY };
        Self::of_refusal(&cause).unwrap_or(Self {
            summary,
            is_permanent,
            cause,
        })
    }
}

impl From<&str> for Fault {
    fn from(detail: &str) -> Self {
        RedisError::from(io::Error::other(detail)).into()
    }
}

impl From<Unavailable> for Fault {
    fn from(_: Unavailable) -> Self {
        Self::from("a command got no answer")
    }
}
