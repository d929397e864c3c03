//! Answers "why was this player logged out?" from their history.

use serde::{Deserialize, Serialize};

use crate::rules::close::{ClosePolicy, CloseReason};
use crate::telemetry::HistoryReport;

/// A time when a client was sent `DisconnectRequested`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Logout {
    pub at: String,
    pub reason: CloseReason,
    pub explanation: String,
}

/// `history` is oldest first.
pub(super) fn latest(history: &[HistoryReport]) -> Option<Logout> {
    let mut newest_first = history.iter().rev();
    let (close, reason) = newest_first.find_map(|entry| {
        let reason = entry
            .reason
            .filter(|it| it.policy() == ClosePolicy::LogOut)?;
        Some((entry, reason))
    })?;
    let successor = newest_first
        .find(|entry| entry.event == "displaced_another" && entry.instance != close.instance);
    let cause = match (reason, successor) {
        (
            CloseReason::Displaced,
            Some(HistoryReport {
                instance, address, ..
            }),
        ) => {
            format!("was displaced by instance {instance} at {address}")
        }
        (CloseReason::Kicked, _) => "was kicked by an operator".into(),
        (CloseReason::Banned, _) => "was banned by an operator".into(),
        (CloseReason::TokenRevoked, _) => "had its token revoked by an operator".into(),
        _ => "was displaced by another instance".into(),
    };
    Some(Logout {
        at: close.at.clone(),
        reason,
        explanation: format!("instance {} at {} {cause}", close.instance, close.address),
    })
}
