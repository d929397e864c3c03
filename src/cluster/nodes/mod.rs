//! This node's place in the cluster: its id, its lease, and which other nodes are alive.

mod lease;
mod renewal;
mod table;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::lease::Lease;
pub(super) use self::lease::{LEASE, RENEWAL_INTERVAL, Stage};
pub(super) use self::renewal::Renewer;
use self::table::NodeTable;
use super::redis::REDIS_TIMEOUT;
use crate::rules::ids::NodeId;

/// How long the node holds its connections without Redis, before it tells them to try another node.
pub(super) const MAX_OUTAGE: Duration = Duration::from_secs(30);
/// What a new id adds to the old. The lower bits stay, and so name the process.
const ID_STEP: u64 = 1 << 48;

pub(super) struct Membership {
    id: AtomicU64,
    /// The epoch in which this node writes. It is 0 until the first renewal under this id.
    epoch: AtomicU64,
    pub lease: Lease,
    table: RwLock<NodeTable>,
    changed: Notify,
}

impl Membership {
    pub fn new(id: NodeId) -> Self {
        Self {
            id: id.0.into(),
            epoch: 0.into(),
            lease: Lease::new(),
            table: RwLock::default(),
            changed: Notify::new(),
        }
    }

    /// It changes if the cluster declares this node dead while it still runs.
    pub fn me(&self) -> NodeId {
        NodeId(self.id.load(SeqCst))
    }

    /// Connections keep the id under which they were made.
    pub fn is_or_was_me(&self, id: NodeId) -> bool {
        let distance = self.me().0.wrapping_sub(id.0);
        distance.is_multiple_of(ID_STEP) && distance < u64::MAX / 2
    }

    pub fn take_a_new_id(&self) {
        self.id.fetch_add(ID_STEP, SeqCst);
        self.epoch.store(0, SeqCst);
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// This reads the local clock, and does not ask Redis.
    pub fn is_serving(&self) -> bool {
        self.lease.is_serving()
    }

    pub fn others(&self) -> Vec<NodeId> {
        let mut nodes = self.table.read().live.clone();
        nodes.retain(|node| *node != self.me());
        nodes
    }

    /// Whether the node cannot reach some shard.
    pub fn is_partial(&self, node: NodeId) -> bool {
        self.table.read().partial.contains(&node)
    }

    /// Whether this node has heard of the node's death lately.
    pub fn is_dead(&self, node: NodeId) -> bool {
        self.table.read().is_dead(node)
    }

    pub fn dead(&self) -> Vec<NodeId> {
        self.table.read().dead.clone().into()
    }

    /// Whether a node that once had a lease has lost it. A node that this one does not know may
    /// have only just started, so that takes the next renewal to tell.
    pub async fn is_gone(&self, node: NodeId) -> bool {
        let since = Instant::now();
        let is_known = |table: &NodeTable| {
            table.live.contains(&node) || table.is_dead(node) || table.has_died(node, since)
        };
        let is_known = timeout(REDIS_TIMEOUT, self.wait_until(is_known))
            .await
            .is_ok();
        let table = &mut *self.table.write();
        if is_known && !table.live.contains(&node) && !table.is_dead(node) {
            table.handle_death(node, since);
        }
        table.is_dead(node)
    }

    /// Resolves once a list of the leases that is made from now on lacks the node.
    pub async fn wait_for_death(&self, node: NodeId) {
        let since = Instant::now();
        self.wait_until(|table| table.has_died(node, since)).await;
    }

    /// Resolves once this node has something to sweep.
    pub async fn wait_for_unswept(&self) -> Vec<String> {
        self.wait_until(|table| !table.unswept.is_empty()).await;
        self.table.read().unswept.clone()
    }

    async fn wait_until(&self, holds: impl Fn(&NodeTable) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.table.read()) {
                return;
            }
            changed.await;
        }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut NodeTable) -> T) -> T {
        let outcome = change(&mut self.table.write());
        self.changed.notify_waiters();
        outcome
    }
}
