//! Which nodes take saved entities, and having one of them restore an orphan.
//!
//! Each node tells the others every second how many entities it has. An orphan is restored by the
//! first node that needs it, or after a death by the sweep, so that its deadlines fire.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::{ClusterEntities, EntityMail};
use crate::backplane::{Entities, Unavailable, Unrestored, Version};
use crate::cluster::format::Message;
use crate::cluster::redis::command;
use crate::error::hub::HubError;
use crate::rules::ids::{EntityId, NodeId};

const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(1);
/// A node that has been silent for this long is offered nothing.
const MAX_SILENCE: Duration = Duration::from_millis(2500);
const OFFER_TIMEOUT: Duration = Duration::from_secs(3);
/// How many orphans a node sees to at once, so that its other entities go on meanwhile.
const REVIVALS_AT_ONCE: usize = 128;
/// Every this many announcements, unreadable entities are offered again: a newer node may be there.
const UNREADABLE_RETRY: u32 = 10;

pub(super) struct Homes {
    /// How many entities each open node has, and when it said so.
    loads: Mutex<BTreeMap<NodeId, (usize, Instant)>>,
    closing: Notify,
    revivals: Semaphore,
}

/// Why an entity has no node.
pub(super) enum Lost {
    Ended,
    ForNow,
    Unreadable(HubError),
}

impl From<Unavailable> for Lost {
    fn from(_: Unavailable) -> Self {
        Self::ForNow
    }
}

impl Default for Homes {
    fn default() -> Self {
        Self {
            loads: Mutex::default(),
            closing: Notify::new(),
            revivals: Semaphore::new(REVIVALS_AT_ONCE),
        }
    }
}

impl Homes {
    pub fn note(&self, node: NodeId, rooms: Option<usize>) {
        match rooms {
            Some(rooms) => self.loads.lock().insert(node, (rooms, Instant::now())),
            None => self.loads.lock().remove(&node),
        };
        if rooms.is_none() {
            self.closing.notify_waiters();
        }
    }

    /// Resolves once a node takes no more entities, or has gone.
    async fn closed(&self, node: NodeId) {
        loop {
            let closing = self.closing.notified();
            if !self.loads.lock().contains_key(&node) {
                return;
            }
            closing.await;
        }
    }

    pub fn count_towards(&self, node: NodeId) {
        self.loads
            .lock()
            .entry(node)
            .and_modify(|(rooms, _)| *rooms += 1);
    }

    /// The emptiest is first.
    pub fn open(&self) -> Vec<(NodeId, usize)> {
        let loads = self.loads.lock();
        let fresh = loads
            .iter()
            .filter(|(_, (_, heard))| heard.elapsed() < MAX_SILENCE);
        let mut open = Vec::from_iter(fresh.map(|(node, (rooms, _))| (*node, *rooms)));
        open.sort_by_key(|(_, rooms)| *rooms);
        open
    }
}

impl ClusterEntities {
    /// How many entities this node has, unless it takes no more.
    fn load(&self) -> Option<usize> {
        let rooms = self.directory.load();
        let is_open = self.nodes.is_serving() && !self.env.shutdown.is_draining();
        (is_open && rooms < self.env.config.limits.max_rooms).then_some(rooms)
    }

    pub(super) fn announce_load(&self) {
        if self.directory.has_saved_kinds() {
            self.rpc
                .announce(Message::Entity(EntityMail::Load(self.load())));
        }
    }

    pub(super) async fn keep_announcing(self: &Arc<Self>) {
        for round in 1_u32.. {
            self.announce_load();
            if round % UNREADABLE_RETRY == 0 {
                let unreadable = Vec::from_iter(self.directory.unreadable.lock().keys().copied());
                let entities = self.clone();
                actix::spawn(async move {
                    for id in unreadable {
                        if let Ok(_) | Err(Lost::Ended) = entities.locate(id, false).await {
                            entities.directory.unreadable.lock().remove(&id);
                        }
                    }
                });
            }
            // The others hear of a drain at once.
            let shutdown = &self.env.shutdown;
            tokio::select! {
                biased;
                () = shutdown.begun.cancelled(), if !shutdown.is_draining() => {}
                () = sleep(ANNOUNCE_INTERVAL) => {}
            }
        }
    }

    /// The entity's node. An orphan is restored first: here if `nearby`, or on the emptiest node.
    pub(super) async fn locate(
        self: &Arc<Self>,
        id: EntityId,
        nearby: bool,
    ) -> Result<NodeId, Lost> {
        let record = self.read_record(id, false).await?.ok_or(Lost::Ended)?;
        match record.node {
            Some(node) if node == self.nodes.me() && self.directory.claims.contains_key(&id) => {
                return Ok(node);
            }
            Some(node) if node != self.nodes.me() && !self.clone().has_died(node).await => {
                return Ok(node);
            }
            _ => {}
        }
        // In a task, so that a caller who stops waiting does not strand the entity.
        let entities = self.clone();
        let revived =
            actix::spawn(async move { entities.revive(id, record.version, nearby).await });
        revived.await.unwrap_or(Err(Lost::ForNow))
    }

    async fn revive(
        self: &Arc<Self>,
        id: EntityId,
        seen: Version,
        nearby: bool,
    ) -> Result<NodeId, Lost> {
        let _turn = self.homes.revivals.acquire().await;
        let (others, here) = (self.homes.open(), self.load());
        let is_best = |rooms| nearby || others.first().is_none_or(|other| rooms <= other.1);
        let mut tried_here = None;
        if here.is_some_and(is_best) {
            tried_here = Some(self.restore_here(id, seen).await);
        }
        if let None | Some(Err(Unrestored::Unreadable(_))) = tried_here {
            for (node, _) in others {
                self.homes.count_towards(node);
                if self.make_offer(id, seen, node).await {
                    return Ok(node);
                }
            }
            // A node that is full or draining is better than none.
            tried_here = Some(self.restore_here(id, seen).await);
        }
        match tried_here {
            Some(Ok(true)) => Ok(self.nodes.me()),
            Some(Err(Unrestored::Unreadable(cause))) => {
                // So that another node tries once this one has gone.
                self.list(id).await?;
                Err(Lost::Unreadable(self.directory.note_unreadable(id, cause)))
            }
            _ => Err(Lost::ForNow),
        }
    }

    /// False if the record has changed since `seen`.
    async fn restore_here(
        self: &Arc<Self>,
        id: EntityId,
        seen: Version,
    ) -> Result<bool, Unrestored> {
        if self.directory.claims.contains_key(&id) {
            return Ok(false);
        }
        let record = self.read_record(id, true).await;
        let record = record.map_err(|error| Unrestored::Unavailable(error.into()))?;
        let entities: Arc<dyn Entities> = self.clone();
        match record.filter(|record| record.version == seen) {
            Some(record) => entities.restore(id, record).await,
            None => Ok(false),
        }
    }

    /// After `false` the node may still have taken the entity, which only its record can tell.
    pub(super) async fn make_offer(&self, id: EntityId, seen: Version, to: NodeId) -> bool {
        let mut waiting = self.calls.begin(id);
        let offering = async {
            loop {
                let fault = self.calls.fault.notified();
                drop(self.send_mail(to, EntityMail::Offer(id, waiting.number, seen)));
                tokio::select! {
                    biased;
                    answer = waiting.next() => break answer.is_some(),
                    // It may exit before it answers, and the entity stands still meanwhile.
                    () = self.homes.closed(to) => break false,
                    () = fault => {}
                }
            }
        };
        timeout(OFFER_TIMEOUT, offering).await.unwrap_or(false)
    }

    pub(super) fn consider_offer(
        self: &Arc<Self>,
        from: NodeId,
        id: EntityId,
        number: u64,
        seen: Version,
    ) {
        let entities = self.clone();
        actix::spawn(async move {
            let is_taken = entities.load().is_some()
                && matches!(entities.restore_here(id, seen).await, Ok(true));
            let answer = EntityMail::Answer(id, number, is_taken.then_some(Ok(None)));
            drop(entities.send_mail(from, answer));
        });
    }

    /// Has a dead node's saved entities restored, and removes the records of its others.
    pub async fn sweep(self: &Arc<Self>, dead: NodeId) -> Result<(), Unavailable> {
        let revive = async |id| {
            while let Err(Lost::ForNow) = self.locate(EntityId(id), false).await {
                if !self.nodes.is_serving() {
                    return Err(Unavailable);
                }
                sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        };
        let revive_page = async |ids: Vec<u64>| {
            let ids = stream::iter(ids).map(Ok);
            ids.try_for_each_concurrent(REVIVALS_AT_ONCE, &revive).await
        };
        let index = self.index_of(dead);
        self.redis.scan("SSCAN", &index, revive_page).await?;
        self.redis.query(command("DEL", index)).await
    }
}
