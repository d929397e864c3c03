//! Work in progress, which a drain waits for.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::groups::GroupKey;
use crate::environment::Environment;
use crate::rules::ids::{ConnectionId, EntityId, HubName};
use crate::rules::work::{UserWork, WorkName};

/// Something a user is in the middle of, such as a play. While it lives, a drain keeps all of the
/// user's connections and the process does not exit. Call [`finish`](Self::finish) when the work is
/// done. Work that is only dropped was interrupted, and may be resumed.
///
/// Made by [`Connection::begin_work`](crate::Connection::begin_work).
#[must_use = "the work ends when this is dropped"]
#[derive(Debug)]
pub struct Work {
    workload: Arc<Workload>,
    holder: ConnectionId,
    name: Option<WorkName>,
    _holds_drain: TaskTrackerToken,
}

impl Work {
    /// Ends the work for good, so that a drain takes its name for new work.
    pub fn finish(self) {
        self.workload.state.lock().handle_finish(self.name);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.workload.state.lock().handle_end(self.holder);
        self.workload.gauge.dec();
    }
}

// No lock is held while hub code runs, so a panic leaves it whole.
impl std::panic::UnwindSafe for Work {}
impl std::panic::RefUnwindSafe for Work {}

/// One user's work on this node, shared by all their connections.
#[derive(Debug)]
pub(crate) struct Workload {
    state: Mutex<UserWork>,
    /// The groups whose pins count as work in a drain, and the connection that watches each.
    watches: Mutex<Vec<(ConnectionId, GroupKey)>>,
    /// The entities that would hold a seat for the user, by hub, as of the latest registration.
    pub held_seats: Mutex<Vec<(HubName, EntityId)>>,
    /// Notified when a drain refuses the user new work.
    pub refused: Notify,
    /// Notified when a drain lets the user go, so that a refusal need not be slowed any longer.
    pub let_go: Notify,
    /// The whole node's work.
    tracker: TaskTracker,
    gauge: Gauge,
}

impl Workload {
    pub fn new(env: &Environment) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            watches: Mutex::default(),
            held_seats: Mutex::default(),
            refused: Notify::new(),
            let_go: Notify::new(),
            tracker: env.shutdown.work.clone(),
            gauge: env.metrics.work.clone(),
        })
    }

    /// Begins work that cannot be resumed, such as being a member of an entity.
    pub fn begin(self: &Arc<Self>, holder: ConnectionId) -> Work {
        self.state.lock().handle_begin(holder);
        self.gauge.inc();
        Work {
            workload: self.clone(),
            holder,
            name: None,
            _holds_drain: self.tracker.token(),
        }
    }

    /// Begins hub code's work, which becomes the one that can be resumed.
    pub fn begin_named(self: &Arc<Self>, holder: ConnectionId, name: Option<WorkName>) -> Work {
        let mut work = self.begin(holder);
        work.name = name;
        self.state.lock().handle_name(name);
        work
    }

    pub fn is_busy(&self) -> bool {
        self.state.lock().is_busy()
    }

    /// For each piece of work, the connection that began it.
    pub fn holders(&self) -> Vec<ConnectionId> {
        self.state.lock().holders().to_vec()
    }

    pub fn can_resume(&self) -> bool {
        self.state.lock().can_resume()
    }

    pub fn set_watching(&self, connection: ConnectionId, group: GroupKey, is_watching: bool) {
        let (mut watches, watch) = (self.watches.lock(), (connection, group));
        watches.retain(|known| *known != watch);
        watches.extend(is_watching.then_some(watch));
    }

    pub fn watches(&self) -> Vec<(ConnectionId, GroupKey)> {
        self.watches.lock().clone()
    }

    pub fn is_new(&self, name: Option<WorkName>, replaces: bool) -> bool {
        self.state.lock().is_new(name, replaces)
    }
}
