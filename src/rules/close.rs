//! Why connections end. The reason alone decides the notice, the Close message and the label.

use serde::{Deserialize, Serialize};

/// Why a connection stopped speaking for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CloseReason {
    /// The client said that it is leaving, with SignalR's Close message.
    ClientClosed,
    /// The socket ended with no Close message, as when a page or a proxy is reloaded.
    ConnectionLost,
    /// Another client instance logged in as this user.
    Displaced,
    /// The same client instance connected to this hub again.
    Reconnected,
    /// An operator kicked the user.
    Kicked,
    /// An operator banned the user.
    Banned,
    /// An operator revoked the connection's token.
    TokenRevoked,
    /// The token expired, and the server is set to close on that.
    TokenExpired,
    /// The client sent no message for `--client-timeout`.
    TimedOut,
    /// The client sent something that is not a message.
    BadMessage,
    /// The client sent a message over the size limit.
    MessageTooLarge,
    /// The client read too slowly, and its outbound queue filled.
    TooSlow,
    /// The client went over the call rate with a call that cannot be answered.
    TooManyCalls,
    /// The hub's `connected` hook refused the connection.
    Rejected,
    /// The hub's `connected` hook failed with [`HubError::unavailable`](crate::HubError::unavailable).
    Unavailable,
    /// The hub closed the connection.
    ClosedByHub,
    /// The hub's code panicked, or its `connected` hook failed with a hidden cause.
    HubFailed,
    /// The server is draining or stopping.
    ShuttingDown,
    /// This node lost its place in the cluster.
    ClusterLost,
}

/// How the end of a connection looks to its client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClosePolicy {
    /// `DisconnectRequested`, time to leave, then a Close that forbids reconnecting.
    LogOut,
    /// The same without the notice.
    Linger,
    /// A Close at once that allows reconnecting.
    Retry,
    /// A Close at once that does not.
    Final,
}

const CLOSED_WITH_AN_ERROR: &str = "Connection closed with an error.";

impl CloseReason {
    /// The label for logs and metrics, the policy, and what the Close message adds.
    #[rustfmt::skip]
    fn row(self) -> (&'static str, ClosePolicy, &'static str) {
        use ClosePolicy::{Final, Linger, LogOut, Retry};
        match self {
            Self::ClientClosed    => ("client_closed",     Final,  ""),
            Self::ConnectionLost  => ("connection_lost",   Final,  ""),
            Self::Displaced       => ("displaced",         LogOut, "This user logged in from another client instance."),
            Self::Reconnected     => ("reconnected",       Linger, "A newer connection to this hub replaced this one."),
            Self::Kicked          => ("kicked",            LogOut, "An operator kicked this user."),
            Self::Banned          => ("banned",            LogOut, "An operator banned this user."),
            Self::TokenRevoked    => ("token_revoked",     LogOut, "An operator revoked this token."),
            Self::TokenExpired    => ("token_expired",     Retry,  "The token has expired."),
            Self::TimedOut        => ("timed_out",         Retry,  ""),
            Self::BadMessage      => ("bad_message",       Retry,  ""),
            Self::MessageTooLarge => ("message_too_large", Retry,  ""),
            Self::TooSlow         => ("too_slow",          Retry,  "The client fell too far behind in reading."),
            Self::TooManyCalls    => ("too_many_calls",    Retry,  "Too many calls a second."),
            Self::Rejected        => ("rejected",          Final,  ""),
            Self::Unavailable     => ("unavailable",       Retry,  ""),
            Self::ClosedByHub     => ("closed_by_hub",     Final,  "The hub closed the connection."),
            Self::HubFailed       => ("hub_failed",        Retry,  "The hub failed."),
            Self::ShuttingDown    => ("shutting_down",     Retry,  ""),
            Self::ClusterLost     => ("cluster_lost",      Retry,  "The server lost touch with its cluster."),
        }
    }

    pub(crate) fn label(self) -> &'static str {
        self.row().0
    }

    pub(crate) fn policy(self) -> ClosePolicy {
        self.row().1
    }

    /// Whether the client is given time to leave by itself.
    pub(crate) fn lingers(self) -> bool {
        matches!(self.policy(), ClosePolicy::LogOut | ClosePolicy::Linger)
    }

    /// The Close message's error. The game reconnects at once after a Close without one, and after
    /// seconds otherwise. So only a client that asked to leave gets none, and one that a drain moves.
    pub(crate) fn error(self, detail: Option<&str>) -> Option<String> {
        match detail.unwrap_or(self.row().2) {
            _ if matches!(self, Self::ClientClosed | Self::ShuttingDown) => None,
            "" => Some(CLOSED_WITH_AN_ERROR.to_owned()),
            detail => Some(format!("{CLOSED_WITH_AN_ERROR} {detail}")),
        }
    }
}
