//! The one place where something that a client did becomes a log line, history and a count.
//!
//! No client can fill the log. A user who connects in a loop goes unlogged until they slow down,
//! and complaints about clients share one budget. Metrics and history miss nothing.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::sync::Arc;

use log::Level;
use parking_lot::Mutex;

use super::budget::Budget;
use super::history::{History, HistoryEvent};
use super::{ConnectionInfo, Metrics};
use crate::clock::Clock;
use crate::rules::close::CloseReason;
use crate::rules::ids::UserId;
use crate::rules::ownership::{Departure, Outcome};

pub(crate) struct Journal {
    pub(super) clock: Arc<Clock>,
    metrics: Arc<Metrics>,
    pub(super) history: Mutex<History>,
    /// One for errors and one for the rest, so that noise cannot hide a panic.
    budgets: [Budget; 2],
}

impl Journal {
    pub fn new(clock: Arc<Clock>, metrics: Arc<Metrics>) -> Self {
        Self {
            clock,
            metrics,
            history: Mutex::new(History::new()),
            budgets: [Budget::new(), Budget::new()],
        }
    }

    pub fn registered(&self, connection: ConnectionInfo<'_>, outcome: Option<Outcome>) {
        connection.hub.metrics.connections.inc();
        let lines: &[&str] = match outcome {
            None => &["connection to a hub outside the one-instance rule"],
            Some(Outcome::FirstInstance) => &["connection from first client instance"],
            Some(Outcome::SameInstance) => {
                &["subsequent connection from same client instance, registering"]
            }
            Some(Outcome::StillDisplaced) => {
                &["connection from a displaced client instance, telling it again"]
            }
            Some(Outcome::NewInstance) => {
                self.metrics.displacements.inc();
                &[
                    "connection from new client instance, dropping existing state",
                    "existing state dropped",
                ]
            }
        };
        self.record(connection, HistoryEvent::Registered(outcome), lines);
    }

    pub fn unregistered(
        &self,
        connection: ConnectionInfo<'_>,
        reason: CloseReason,
        departure: Departure,
    ) {
        connection.hub.metrics.connections.dec();
        self.metrics
            .closes
            .get_or_create(&[("reason", reason.label())])
            .inc();
        let lines: &[&str] = match departure {
            Departure::Stale if !connection.hub.exempt => &[],
            Departure::Stale | Departure::Hub => &["disconnected from hub"],
            Departure::LastHub => &[
                "disconnected from hub",
                "all connections closed, destroying state",
            ],
        };
        let logged = self.record(connection, HistoryEvent::Closed(reason), lines);
        let plain = matches!(
            reason,
            CloseReason::ClientClosed
                | CloseReason::ConnectionLost
                | CloseReason::Displaced
                | CloseReason::Reconnected
        );
        if logged && !plain {
            write(
                Level::Info,
                connection,
                format_args!("closed by the server: {}", reason.label()),
            );
        }
    }

    /// Notes it in the history. The session logs and counts the refusal.
    pub fn refused_second_login(&self, connection: ConnectionInfo<'_>) {
        let (event, now) = (HistoryEvent::RefusedSecondLogin, self.clock.now());
        self.history.lock().record(connection, event, now);
    }

    pub fn refused(
        &self,
        label: &'static str,
        cause: &dyn Display,
        from: IpAddr,
        user: Option<&UserId>,
    ) {
        self.metrics
            .refusals
            .get_or_create(&[("reason", label)])
            .inc();
        if let Some(text) = self.spend(Level::Info, format_args!("refused {from}: {cause}")) {
            match user {
                Some(user) => log::info!(user = user.as_str(); "{text}"),
                None => log::info!("{text}"),
            }
        }
    }

    /// Logs something that a client can cause again and again.
    pub fn complain(
        &self,
        level: Level,
        connection: Option<ConnectionInfo<'_>>,
        complaint: fmt::Arguments<'_>,
    ) {
        match (self.spend(level, complaint), connection) {
            (Some(text), Some(connection)) => write(level, connection, format_args!("{text}")),
            (Some(text), None) => log::log!(level, "{text}"),
            (None, _) => {}
        }
    }

    /// Whether the lines were logged.
    fn record(&self, connection: ConnectionInfo<'_>, what: HistoryEvent, lines: &[&str]) -> bool {
        let is_logged = self
            .history
            .lock()
            .record(connection, what, self.clock.now());
        if is_logged {
            for line in lines {
                write(Level::Info, connection, format_args!("{line}"));
            }
        } else {
            let complaint = format_args!("connecting too often to log each connection");
            self.complain(Level::Warn, Some(connection), complaint);
        }
        is_logged
    }

    /// The text to log, if the budget allows.
    fn spend(&self, level: Level, complaint: fmt::Arguments<'_>) -> Option<String> {
        if !log::log_enabled!(level) {
            return None;
        }
        self.budgets[usize::from(level == Level::Error)].spend(complaint)
    }
}

fn write(level: Level, connection: ConnectionInfo<'_>, text: fmt::Arguments<'_>) {
    log::log!(level, user = connection.user.as_str(), connection:% = connection.id, hub = &*connection.hub.name; "{text}");
}
