//! A drain's decisions: who may still connect, when a connection is told, and when a user is let
//! go.
//!
//! The game answers the notice, and a refusal of new work, by reconnecting that one hub. While
//! its other sockets are open the user is present here, so the new connection would come straight
//! back. These rules make all of a user's connections leave together.

use std::time::Duration;

use super::ids::{ConnectionId, Stamp};
use super::ownership::Denial;

/// A connection made during the drain is told after this long, or it could reconnect in a loop.
const LATE_NOTICE: Duration = Duration::from_secs(10);

/// A draining node admits only users who are present on it already.
pub(crate) fn admit(draining: bool, is_present: bool) -> Result<(), Denial> {
    if draining && !is_present {
        return Err(Denial::Draining);
    }
    Ok(())
}

/// When each of one user's connections is told of a drain, and how long the user may be idle.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Notices {
    /// How long the user may be idle before they are let go.
    notice: Duration,
    /// Reconnecting does not reset this; only work does.
    idle_since: Stamp,
    has_worked: bool,
    /// The connections that have had no notice, and when each arrived if it was during the drain.
    untold: Vec<(ConnectionId, Option<Stamp>)>,
}

impl Notices {
    pub fn new(
        notice: Duration,
        connections: impl IntoIterator<Item = ConnectionId>,
        now: Stamp,
    ) -> Self {
        Self {
            notice,
            idle_since: now,
            has_worked: false,
            untold: connections.into_iter().map(|id| (id, None)).collect(),
        }
    }

    pub fn handle_connection(&mut self, connection: ConnectionId, now: Stamp) {
        self.untold.push((connection, Some(now)));
    }

    pub fn handle_departure(&mut self, connection: ConnectionId) {
        self.untold.retain(|(id, _)| *id != connection);
    }

    pub fn handle_work(&mut self, now: Stamp) {
        (self.idle_since, self.has_worked) = (now, true);
    }

    /// The user was refused new work, so they are let go as soon as they have none.
    pub fn handle_refusal(&mut self) {
        self.notice = Duration::ZERO;
    }

    /// The connections to tell now. One waits while another connection of the user is `working`,
    /// and for a third of the notice period afterwards. That is when players retry, and the game
    /// forgets a play that begins while it is reconnecting, but repeats one that is refused.
    pub fn poll(&mut self, working: &[ConnectionId], now: Stamp) -> Vec<ConnectionId> {
        if working.is_empty() && self.has_worked && now.since(self.idle_since) < self.notice / 3 {
            return Vec::new();
        }
        let due = |(id, arrived): &mut (ConnectionId, Option<Stamp>)| {
            working.iter().all(|worker| worker == id)
                && arrived.is_none_or(|arrived| now.since(arrived) >= LATE_NOTICE)
        };
        self.untold.extract_if(.., due).map(|(id, _)| id).collect()
    }

    /// The connections to tell as the user is let go.
    pub fn take_untold(&mut self) -> Vec<ConnectionId> {
        self.untold.drain(..).map(|(id, _)| id).collect()
    }

    pub fn has_idled_out(&self, now: Stamp) -> bool {
        now.since(self.idle_since) >= self.notice
    }
}
