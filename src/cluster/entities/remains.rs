//! What entities leave on this node as they end, move or remove a member, for the nodes that have
//! missed some of it. A draining node stays until those have caught up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::calls::PATIENCE;
use super::{ClusterEntities, EntityMail};
use crate::backplane::{Parcel, Position, Remains};
use crate::rules::ids::{ConnectionId, EntityId, NodeId};

/// While about this many bytes are kept, no more are.
const MAX_SIZE: usize = 64 * 1024 * 1024;
const ASKING_INTERVAL: Duration = Duration::from_millis(250);
/// By this time after a fault, a node has repeated its calls.
const SETTLING_TIME: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Kept {
    /// Each entity's are numbered in their order.
    remains: BTreeMap<(EntityId, u64), Remains>,
    count: u64,
    size: usize,
}

impl Kept {
    /// See [`Remains::parcels`].
    pub fn parcels(
        &self,
        id: EntityId,
        to: NodeId,
        number: u64,
        caller: Option<(ConnectionId, Position)>,
    ) -> Vec<Parcel> {
        let remains = self.remains.range((id, 0)..(id, u64::MAX));
        remains
            .flat_map(|(_, it)| it.parcels(to, number, caller))
            .collect()
    }
}

impl ClusterEntities {
    pub(super) fn keep_remains(self: &Arc<Self>, remains: Remains) {
        let (id, size, mut nodes) = (remains.entity, remains.size(), remains.nodes());
        nodes.remove(&self.nodes.me());
        let mut kept = self.kept.lock();
        if nodes.is_empty() || kept.size >= MAX_SIZE {
            return;
        }
        let key = (id, kept.count);
        kept.remains.insert(key, remains);
        (kept.count, kept.size) = (kept.count + 1, kept.size + size);
        let entities = self.clone();
        actix::spawn(self.env.shutdown.work.track_future(async move {
            let waits = nodes.into_iter().map(|node| entities.caught_up(id, node));
            let _ = timeout(PATIENCE, join_all(waits)).await;
            let mut kept = entities.kept.lock();
            kept.remains.remove(&key);
            kept.size -= size;
        }));
    }

    /// Resolves in a drain, once a node needs nothing more of an entity from this one, or has gone.
    async fn caught_up(&self, id: EntityId, node: NodeId) {
        self.env.shutdown.begun.cancelled().await;
        let (me, mut waiting) = (self.nodes.me(), self.calls.begin(id));
        while self.is_still(me) && !self.nodes.is_gone(node).await {
            if self.nodes.is_serving() {
                drop(self.send_mail(node, EntityMail::CaughtUp(id, waiting.number)));
            }
            if waiting.within(ASKING_INTERVAL).await.is_some() {
                return;
            }
        }
    }

    pub(super) fn confirm_caught_up(&self, to: NodeId, id: EntityId, number: u64) {
        if self.nodes.lease.has_served_for(SETTLING_TIME) && !self.members.lock().is_catching_up(id)
        {
            drop(self.send_mail(to, EntityMail::Answer(id, number, Some(Ok(None)))));
        }
    }
}
