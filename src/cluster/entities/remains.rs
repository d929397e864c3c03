//! What entities leave on this node as they end, move or remove a member, for the nodes that have
//! missed some of it. A draining node stays until those have caught up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::calls::PATIENCE;
use super::{ClusterEntities, EntityMail};
use crate::backplane::{Parcel, Position, Remains};
use crate::rules::ids::{ConnectionId, EntityId, NodeId};

/// Past this many, the oldest go before [`PATIENCE`] is over.
const MAX_KEPT: usize = 4096;
const ASKING_INTERVAL: Duration = Duration::from_millis(250);

/// Oldest first, each with its end and the task that sees to it.
#[derive(Default)]
pub(super) struct Kept(Mutex<VecDeque<(Instant, Remains, AbortOnDropHandle<()>)>>);

impl Kept {
    /// See [`Remains::parcels`].
    pub fn parcels(
        &self,
        id: EntityId,
        to: NodeId,
        number: u64,
        caller: Option<(ConnectionId, Position)>,
    ) -> Vec<Parcel> {
        let kept = self.0.lock();
        let remains = kept.iter().filter(|(_, it, _)| it.entity == id);
        remains
            .flat_map(|(_, it, _)| it.parcels(to, number, caller))
            .collect()
    }
}

impl ClusterEntities {
    pub(super) fn keep_remains(self: Arc<Self>, remains: Remains) {
        let (id, mut nodes) = (remains.entity, remains.nodes());
        if nodes.is_empty() {
            return;
        }
        nodes.remove(&self.nodes.me());
        let (entities, work) = (self.clone(), self.env.shutdown.work.token());
        let end = Instant::now() + PATIENCE;
        let task = actix::spawn(async move {
            let waits = nodes.into_iter().map(|node| entities.caught_up(id, node));
            let _ = timeout_at(end, join_all(waits)).await;
            drop(work);
            sleep_until(end).await;
            let mut kept = entities.kept.0.lock();
            while kept.pop_front_if(|it| it.0 <= end).is_some() {}
        });
        let mut kept = self.kept.0.lock();
        if kept.len() == MAX_KEPT {
            kept.pop_front();
        }
        kept.push_back((end, remains, AbortOnDropHandle::new(task)));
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
        if self.nodes.is_serving() && !self.members.lock().is_catching_up(id) {
            drop(self.send_mail(to, EntityMail::Answer(id, number, Some(Ok(None)))));
        }
    }
}
