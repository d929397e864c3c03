//! Where entities live, and how one is reached, stored and handed to another node.
//!
//! The store keeps a [`Record`] for each entity that others must be able to find: its node, and
//! its snapshot if it is saved. An entity whose node is gone is an *orphan*, which any node may
//! restore. A crash, a move and a start on another node all end in that same restore.

mod claims;
mod directory;
mod feeds;
mod listing;
mod messages;
mod single;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, LocalBoxFuture};
use tokio::time::sleep;

pub(crate) use self::claims::{Claim, Record, SaveError, Unrestored, Version};
pub(crate) use self::directory::{Directory, Launch, Restorer};
pub(crate) use self::feeds::{Feed, Recipients, Remains, Update};
pub(crate) use self::listing::{EntityQuery, EntityReport, MemberReport};
pub(crate) use self::messages::{
    Answer, Ask, Call, Caller, Command, EntityMessage, Intent, Leave, NodeNews, Parcel, Position,
    Receiver, Ticket,
};
pub(crate) use self::single::LocalEntities;
use crate::delivery::peer::Peer;
use crate::error::hub::HubError;
use crate::rules::close::CloseReason;
use crate::rules::ids::{EntityId, NodeId};

/// How often a member that is behind its view is checked for having caught up.
const REFRESH_PAUSE: Duration = Duration::from_millis(50);

/// A future that borrows nothing, and stays on its thread.
pub(crate) type Task<T> = LocalBoxFuture<'static, T>;

pub(crate) trait Entities: Send + Sync {
    /// The entities that live on this node.
    fn directory(&self) -> &Directory;

    fn node(&self) -> NodeId;

    /// Restores what is waiting to be, and starts the work that goes on in the background.
    fn start(self: Arc<Self>) -> Task<()>;

    /// Restores now what another process has left, and what the next sweep would find. It does not
    /// wait for a slow store.
    fn restore_orphans(self: Arc<Self>) -> Task<()> {
        Box::pin(async {})
    }

    /// Whether a living node of the cluster has claimed the id. A bare record whose node is gone is
    /// removed, as a store that went back can have one that no sweep finds.
    fn is_held(self: Arc<Self>, _id: EntityId) -> Task<bool> {
        Box::pin(async { false })
    }

    /// Whether an entity that saves nothing has a record too, by which other nodes find it.
    fn records_unsaved(&self) -> bool;

    /// An id that is probably free. Claiming it makes sure.
    fn fresh_id(&self) -> EntityId;

    /// Gives an entity a call, wherever it is or is about to be, so that it takes effect once. One
    /// on this node has it before this returns.
    fn call(self: Arc<Self>, id: EntityId, call: Call) -> Task<Answer>;

    /// Becomes the entity's node, if its record is still at `seen`.
    fn take(
        self: Arc<Self>,
        id: EntityId,
        seen: Version,
        epoch: u64,
    ) -> Task<Result<bool, HubError>>;

    /// Replaces the record, unless a later epoch has it. An outage is waited out. With `may_fail`
    /// the caller can undo what it saves, so a store that is short of room refuses it.
    fn save(
        self: Arc<Self>,
        id: EntityId,
        record: Record,
        may_fail: bool,
    ) -> Task<Result<(), SaveError>>;

    /// Removes the record if it has this node and epoch, whether or not the future is polled.
    fn remove(self: Arc<Self>, id: EntityId, node: NodeId, epoch: u64) -> Task<()>;

    /// Whether a node that a snapshot names has gone.
    fn has_died(self: Arc<Self>, node: NodeId) -> Task<bool>;

    /// The other nodes that would take an entity, and how many each has. The emptiest is first.
    fn other_homes(&self) -> Vec<(NodeId, usize)> {
        Vec::new()
    }

    /// Counts an entity that is on its way to a node, so that the next goes to another.
    fn count_towards(&self, _node: NodeId) {}

    /// Asks another node to restore the entity, if its record is still at `seen`. True if it has.
    fn offer(self: Arc<Self>, _id: EntityId, _seen: Version, _to: NodeId) -> Task<bool> {
        Box::pin(async { false })
    }

    /// Has a member on this node get its updates in parcels, since its entity is about to leave.
    fn follow(&self, _peer: &Arc<Peer>, _id: EntityId, _from: Position, _is_portable: bool) {}

    /// Sends now. The future resolves once the parcels are on their way, or are known to be lost.
    fn send(self: Arc<Self>, _parcels: Vec<(NodeId, Parcel)>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Keeps them for a while, for the nodes that have missed some of it.
    fn keep(self: Arc<Self>, _remains: Remains) {}
}

impl dyn Entities {
    /// Has a connection take back its seat, if one is held for it.
    pub fn return_to_seat(self: &Arc<Self>, peer: &Arc<Peer>, id: EntityId) -> Task<Answer> {
        let ask = Ask::new(Some(peer), Command::default());
        self.clone().call(id, Call::Ask(ask))
    }

    /// Has a member that has fallen behind sent its whole view, once it has read what it has.
    pub fn refresh_view(self: Arc<Self>, peer: Arc<Peer>, id: EntityId) {
        actix::spawn(async move {
            let is_behind = || peer.with_membership(id, |it| it.view) == Some(Some(false));
            while is_behind() && peer.retired().is_none() {
                sleep(REFRESH_PAUSE).await;
                let command = Command {
                    intent: Intent::Refresh,
                    ..Command::default()
                };
                let refresh = Call::Ask(Ask::new(Some(&peer), command));
                if peer.has_room_for_items() && self.clone().call(id, refresh).await.is_ok() {
                    return;
                }
            }
        });
    }

    /// Ends a connection's membership now. The future is the entity's confirmation.
    pub fn leave(self: &Arc<Self>, peer: &Peer, id: EntityId) -> Task<Answer> {
        let leave = Leave {
            user: peer.login.user().clone(),
            connection: peer.id(),
            reason: peer.retired().unwrap_or(CloseReason::ConnectionLost),
        };
        let left = self.clone().call(id, Call::Leave(leave));
        peer.remove_membership(id);
        left
    }
}
