//! What the server tells its operators: log lines, each user's history, and metrics.

mod budget;
mod history;
mod journal;
mod metrics;
mod services;

use std::any::Any;
use std::net::IpAddr;
use std::time::Duration;

pub(crate) use self::budget::STRAY_ERRORS;
pub(crate) use self::history::{DepartedNode, HistoryReport};
pub(crate) use self::journal::Journal;
pub(crate) use self::metrics::{CallOutcome, Counted, DROPPED_LOG_LINES, HubMetrics, Metrics};
pub use self::services::ServiceState;
pub(crate) use self::services::{Service, ServiceReport};
use crate::rules::ids::{ConnectionId, HubName, InstanceId, UserId};

/// A hub, as the layers below `hub` know it.
pub(crate) struct HubInfo {
    pub name: HubName,
    /// Whether it stands outside the one-instance rule.
    pub exempt: bool,
    /// How long the events of a named group may be held.
    pub group_delay: fn(&str) -> Duration,
    pub metrics: HubMetrics,
}

/// What log lines and the history say about a connection.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionInfo<'a> {
    pub id: ConnectionId,
    pub user: &'a UserId,
    pub hub: &'a HubInfo,
    pub instance: &'a InstanceId,
    pub address: IpAddr,
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
}
