//! What happened to recent users and nodes, kept after they are gone.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::{ConnectionInfo, Journal};
use crate::clock::rfc3339;
use crate::rules::close::{ClosePolicy, CloseReason};
use crate::rules::ids::{ConnectionId, HubName, InstanceId, NodeId, Stamp, UserId};
use crate::rules::ownership::Outcome;

const MAX_USERS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const MAX_ENTRIES: usize = 32;
const MAX_DISPLACEMENTS: usize = 50;
const MAX_DEPARTED_NODES: usize = 50;
/// A user whose whole history is younger than this is connecting in a loop.
const NOISY_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) enum HistoryEvent {
    /// A hub outside the rule has no outcome.
    Registered(Option<Outcome>),
    Closed(CloseReason),
    /// Another instance kept the user.
    RefusedSecondLogin,
}

#[derive(Clone)]
struct Entry {
    at: Stamp,
    what: HistoryEvent,
    connection: ConnectionId,
    hub: HubName,
    instance: InstanceId,
    address: IpAddr,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct HistoryReport {
    pub at: String,
    pub user: UserId,
    /// `connected`, `displaced_another`, `told_displaced`, `refused_second_login` or `closed`.
    pub event: String,
    /// For `closed`.
    pub reason: Option<CloseReason>,
    pub connection: String,
    pub hub: HubName,
    pub instance: InstanceId,
    pub address: IpAddr,
}

/// What one node knows of a user's past.
#[derive(Serialize, Deserialize)]
pub(crate) struct UserHistory {
    pub events: Vec<HistoryReport>,
    /// When a node last left the cluster, and took its own events with it.
    pub incomplete_before: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DepartedNode {
    pub node: String,
    pub at: String,
    /// Whether it gave up its lease. If not, it crashed, hung or lost Redis.
    pub exited: bool,
}

pub(super) struct History {
    users: LruCache<UserId, VecDeque<Entry>>,
    /// Newest first, as are the nodes.
    displacements: VecDeque<(UserId, Entry)>,
    departed_nodes: VecDeque<DepartedNode>,
}

impl History {
    pub fn new() -> Self {
        let mut users = LruCache::unbounded();
        // Unlike `LruCache::new`, this allocates nothing ahead.
        users.resize(MAX_USERS);
        Self {
            users,
            displacements: VecDeque::new(),
            departed_nodes: VecDeque::new(),
        }
    }

    /// False if the user is too noisy for the log.
    pub fn record(
        &mut self,
        connection: ConnectionInfo<'_>,
        what: HistoryEvent,
        at: Stamp,
    ) -> bool {
        let entry = Entry {
            at,
            what,
            connection: connection.id,
            hub: connection.hub.name.clone(),
            instance: connection.instance.clone(),
            address: connection.address,
        };
        if let HistoryEvent::Registered(Some(Outcome::NewInstance)) = what {
            self.displacements.truncate(MAX_DISPLACEMENTS - 1);
            self.displacements
                .push_front((connection.user.clone(), entry.clone()));
        }
        let entries = self
            .users
            .get_or_insert_mut(connection.user.clone(), VecDeque::new);
        // A refused client retries for as long as the other stays. Only its latest try is kept.
        let is_refusal = |entry: &Entry| matches!(entry.what, HistoryEvent::RefusedSecondLogin);
        if is_refusal(&entry) {
            entries.retain(|old| !is_refusal(old) || old.instance != entry.instance);
        }
        let full = entries.len() == MAX_ENTRIES;
        let dropped = full.then(|| drop_oldest(entries)).flatten();
        entries.push_back(entry);
        dropped.is_none_or(|dropped| at.since(dropped.at) >= NOISY_WITHIN)
    }
}

impl Journal {
    /// Another node has left the cluster: it `exited` in order, or else its lease ran out.
    pub fn node_left(&self, node: NodeId, exited: bool) {
        match exited {
            true => log::info!("node {node} has left the cluster"),
            false => log::warn!("node {node} has left the cluster without a goodbye"),
        }
        let departed = &mut self.history.lock().departed_nodes;
        let (node, at) = (node.to_string(), rfc3339(self.clock.now()));
        departed.truncate(MAX_DEPARTED_NODES - 1);
        departed.push_front(DepartedNode { node, at, exited });
    }

    /// The nodes that left most recently, newest first.
    pub fn departed_nodes(&self) -> Vec<DepartedNode> {
        self.history.lock().departed_nodes.clone().into()
    }

    pub fn history_of(&self, user: &UserId) -> UserHistory {
        let history = self.history.lock();
        let entries = history.users.peek(user).into_iter().flatten();
        UserHistory {
            events: entries.map(|entry| entry.report(user)).collect(),
            incomplete_before: history.departed_nodes.front().map(|last| last.at.clone()),
        }
    }

    /// The latest logins on this node that displaced another instance, newest first.
    pub fn displacements(&self) -> Vec<HistoryReport> {
        let latest = &self.history.lock().displacements;
        Vec::from_iter(latest.iter().map(|(user, entry)| entry.report(user)))
    }
}

/// The latest logout and the latest displacement are kept however old they are, because together
/// they say why the user was last logged out.
fn drop_oldest(entries: &mut VecDeque<Entry>) -> Option<Entry> {
    let logout = entries.iter().rposition(|entry| {
        matches!(entry.what, HistoryEvent::Closed(reason) if reason.policy() == ClosePolicy::LogOut)
    });
    let displacement = entries.iter().rposition(|entry| {
        matches!(
            entry.what,
            HistoryEvent::Registered(Some(Outcome::NewInstance))
        )
    });
    let oldest = (0..entries.len()).find(|at| ![logout, displacement].contains(&Some(*at)))?;
    entries.remove(oldest)
}

impl Entry {
    fn report(&self, user: &UserId) -> HistoryReport {
        let (event, reason) = match self.what {
            HistoryEvent::Registered(Some(Outcome::NewInstance)) => ("displaced_another", None),
            HistoryEvent::Registered(Some(Outcome::StillDisplaced)) => ("told_displaced", None),
            HistoryEvent::Registered(_) => ("connected", None),
            HistoryEvent::RefusedSecondLogin => ("refused_second_login", None),
            HistoryEvent::Closed(reason) => ("closed", Some(reason)),
        };
        HistoryReport {
            at: rfc3339(self.at),
            user: user.clone(),
            event: event.to_owned(),
            reason,
            connection: self.connection.to_string(),
            hub: self.hub.clone(),
            instance: self.instance.clone(),
            address: self.address,
        }
    }
}
