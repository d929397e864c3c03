//! Entities across nodes.
//!
//! | File | Job |
//! |---|---|
//! | `records` | Each entity's record in Redis, and writing it back after Redis has lost it |
//! | `calls` | Getting a call to its entity, and repeating it until it is answered |
//! | `members` | This node's connections as members of entities elsewhere |
//! | `remains` | What other nodes may have missed of an entity that has ended or moved |
//! | `homes` | Which nodes take entities, and having one of them restore an orphan |

mod calls;
mod homes;
mod members;
mod records;
mod remains;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::calls::Calls;
use self::homes::Homes;
use self::members::RemoteMembers;
use self::records::Removed;
use self::remains::Kept;
use super::format::Message;
use super::nodes::Membership;
use super::redis::Redis;
use super::rpc::Rpc;
use crate::backplane::{
    Answer, Call, Directory, Entities, NodeNews, Parcel, Position, Record, Remains, SaveError,
    Task, Version,
};
use crate::delivery::peer::Peer;
use crate::environment::Environment;
use crate::error::hub::HubError;
use crate::rules::ids::{EntityId, NodeId};

pub(super) struct ClusterEntities {
    env: Arc<Environment>,
    redis: Arc<Redis>,
    nodes: Arc<Membership>,
    rpc: Arc<Rpc>,
    pub directory: Arc<Directory>,
    last_id: AtomicU64,
    calls: Calls,
    members: Mutex<RemoteMembers>,
    kept: Mutex<Kept>,
    homes: Homes,
    removed: Mutex<Removed>,
    /// The entities whose removal from this node's index was lost in a cut.
    still_listed: Arc<Mutex<Vec<EntityId>>>,
}

/// What nodes send each other about entities. A number pairs a question with its answer.
#[derive(Serialize, Deserialize)]
pub(super) enum EntityMail {
    Call(EntityId, u64, Call),
    /// Asks the node to restore the entity, if its record is still at this version.
    Offer(EntityId, u64, Version),
    /// `None` if the entity is not on the sender.
    Answer(EntityId, u64, Option<Answer>),
    Parcel(Parcel),
    /// Is answered only if the node's members of the entity miss nothing.
    CaughtUp(EntityId, u64),
    /// How many entities the sender has, or `None` if it takes no more.
    Load(Option<usize>),
}

impl ClusterEntities {
    pub fn new(
        env: Arc<Environment>,
        redis: Arc<Redis>,
        nodes: Arc<Membership>,
        rpc: Arc<Rpc>,
    ) -> Self {
        Self {
            directory: Arc::new(Directory::new(env.clock.clone())),
            env,
            redis,
            nodes,
            rpc,
            last_id: 0.into(),
            calls: Calls::default(),
            members: Mutex::default(),
            kept: Mutex::default(),
            homes: Homes::default(),
            removed: Mutex::default(),
            still_listed: Arc::default(),
        }
    }

    /// Sends now. The future resolves once Redis has the mail, or it is known to be lost.
    fn send_mail(&self, to: NodeId, mail: EntityMail) -> impl Future + Send + use<> {
        self.rpc.send_acked(to, Message::Entity(mail))
    }

    pub fn receive_mail(self: &Arc<Self>, from: NodeId, mail: EntityMail) {
        match mail {
            EntityMail::Load(rooms) => self.homes.note(from, rooms),
            // This node's connections may have been displaced. Calls are repeated, and members
            // catch up, once it has resynchronised.
            _ if !self.nodes.lease.may_deliver() => {}
            EntityMail::Call(id, number, call) => self.serve(from, id, number, call),
            EntityMail::Offer(id, number, seen) => self.consider_offer(from, id, number, seen),
            EntityMail::Answer(id, number, answer) => self.calls.resolve(id, number, answer),
            EntityMail::Parcel(parcel) => self.unpack(from, parcel),
            EntityMail::CaughtUp(id, number) => self.confirm_caught_up(from, id, number),
        }
    }

    pub fn handle_death(self: &Arc<Self>, dead: NodeId) {
        self.homes.note(dead, None);
        self.directory.tell_all(NodeNews::Died(dead));
        self.calls.repeat_all();
        self.catch_up_with(Some(dead));
    }

    /// Messages to and from one node may have been lost, or with `None`, to and from all.
    pub fn resynchronized(self: &Arc<Self>, node: Option<NodeId>) {
        if node.is_none() {
            self.directory.tell_all(NodeNews::Resynchronized);
        }
        self.announce_load();
        self.calls.repeat_all();
        self.catch_up_with(node);
    }

    /// Whether this node is still the one that had the id `node`, and has not exited.
    fn is_still(&self, node: NodeId) -> bool {
        self.nodes.me() == node && !self.env.shutdown.finished.is_cancelled()
    }
}

impl Entities for ClusterEntities {
    fn directory(&self) -> &Directory {
        &self.directory
    }

    fn node(&self) -> NodeId {
        self.nodes.me()
    }

    fn start(self: Arc<Self>) -> Task<()> {
        let finished = self.env.shutdown.finished.clone();
        if self.directory.has_saved_kinds() {
            let work =
                async move { tokio::join!(self.keep_announcing(), self.send_members_away()) };
            actix::spawn(finished.run_until_cancelled_owned(work));
        }
        Box::pin(async {})
    }

    fn is_held(self: Arc<Self>, id: EntityId) -> Task<bool> {
        Box::pin(async move { self.locate(id, true).await.is_ok() })
    }

    fn records_unsaved(&self) -> bool {
        true
    }

    /// The time in tens of microseconds, so that no id comes again after its entity has ended.
    fn fresh_id(&self) -> EntityId {
        let now = self.env.clock.now().0 / 10;
        let next = |last: u64| now.max(last + 1);
        EntityId(next(self.last_id.update(Relaxed, Relaxed, next)))
    }

    fn call(self: Arc<Self>, id: EntityId, call: Call) -> Task<Answer> {
        self.route(id, call)
    }

    fn take(
        self: Arc<Self>,
        id: EntityId,
        seen: Version,
        epoch: u64,
    ) -> Task<Result<bool, HubError>> {
        Box::pin(async move { Ok(self.take_record(id, seen, epoch).await?) })
    }

    fn save(
        self: Arc<Self>,
        id: EntityId,
        record: Record,
        may_fail: bool,
    ) -> Task<Result<(), SaveError>> {
        Box::pin(async move { self.save_record(id, &record, may_fail).await })
    }

    fn remove(self: Arc<Self>, id: EntityId, node: NodeId, epoch: u64) -> Task<()> {
        self.remove_record(id, node, epoch)
    }

    fn has_died(self: Arc<Self>, node: NodeId) -> Task<bool> {
        Box::pin(async move { self.nodes.is_gone(node).await })
    }

    fn other_homes(&self) -> Vec<(NodeId, usize)> {
        self.homes.open()
    }

    fn count_towards(&self, node: NodeId) {
        self.homes.count_towards(node);
    }

    fn offer(self: Arc<Self>, id: EntityId, seen: Version, to: NodeId) -> Task<bool> {
        Box::pin(async move {
            let is_taken = self.make_offer(id, seen, to).await;
            if is_taken {
                self.unlist(id);
            }
            is_taken
        })
    }

    fn follow(&self, peer: &Arc<Peer>, id: EntityId, from: Position, is_portable: bool) {
        self.members.lock().follow(peer, id, from, is_portable);
    }

    fn send(self: Arc<Self>, parcels: Vec<(NodeId, Parcel)>) -> BoxFuture<'static, ()> {
        let (me, mut sent) = (self.nodes.me(), Vec::new());
        for (node, parcel) in parcels {
            match node == me {
                true => self.unpack(me, parcel),
                false => sent.push(self.send_mail(node, EntityMail::Parcel(parcel)).map(drop)),
            }
        }
        join_all(sent).map(drop).boxed()
    }

    fn keep(self: Arc<Self>, remains: Remains) {
        self.keep_remains(remains);
    }
}
