//! The entities of this node, and the messages that reach them.

use std::sync::Arc;

use actix::{Message, Recipient};
use dashmap::{DashMap, DashSet};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{EntityQuery, EntityReport};
use crate::delivery::membership::{Member, MemberUpdate};
use crate::delivery::peer::Peer;
use crate::error::hub::Failure;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, HubName, InstanceId, NodeId, Stamp, UserId};

/// The supervisor writes the directory and calls read it, so no call passes through the
/// supervisor. Each method has sent its message by the time it returns.
#[derive(Default)]
pub(crate) struct Directory {
    actors: DashMap<EntityId, Recipient<EntityMessage>>,
    /// The chosen ids that this node has claimed, or is claiming.
    pub claims: DashSet<EntityId>,
}

#[derive(Message)]
#[rtype("()")]
pub(crate) enum EntityMessage {
    Ask(Ask),
    /// A connection has ended. Harmless if it is not a member. Dropping the sender confirms.
    Leave(Leave, oneshot::Sender<()>),
    /// The user's reservation with this id has ended, and so does their seat.
    EndSeat(UserId, ConnectionId, CloseReason),
    /// Sends a member on another node what it has missed. Replies whether it is still a member.
    CatchUp(Member, ReplayPosition, oneshot::Sender<bool>),
    /// The sender is dropped if the entity does not match the query.
    Report(Arc<EntityQuery>, oneshot::Sender<EntityReport>),
    NodeNews(NodeNews),
    /// The node is draining, and exits at this time at the latest.
    BeginDrain(Instant),
}

pub(crate) struct Ask {
    /// `None` for the server.
    pub caller: Option<Caller>,
    pub command: Command,
    pub answer: oneshot::Sender<Answer>,
}

pub(crate) struct Caller {
    pub link: Box<dyn MemberLink>,
    /// A node of the first release does not tell it. Its callers are on the entity's own hub.
    pub origin: Option<Origin>,
}

/// Where a command comes from, beyond its user and connection.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub hub: HubName,
    pub instance: InstanceId,
}

/// A [`Member`] whose connection has ended. The first release sends and reads it as a `Member`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Leave {
    pub entity: EntityId,
    pub user: UserId,
    pub connection: ConnectionId,
    #[serde(default = "unknown_reason")]
    pub reason: CloseReason,
}

fn unknown_reason() -> CloseReason {
    CloseReason::ConnectionLost
}

/// An encoded command.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Command {
    /// The hub and the kind that the caller takes the entity for.
    pub kind: (String, String),
    pub body: ByteBuf,
    pub intent: Intent,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Intent {
    /// An entity of another kind counts as none.
    #[default]
    Ask,
    /// The caller would create the entity, so one of another kind is an error.
    Create,
    /// The caller takes back a held seat, if it has one. The command is empty.
    Return,
}

/// The encoded reply, or `None` if there is no such entity.
pub(crate) type Answer = Result<Option<ByteBuf>, Failure>;

/// What has become of the nodes that members may be on.
#[derive(Clone, Copy)]
pub(crate) enum NodeNews {
    Died(NodeId),
    /// Messages to one node may have been lost, or with `None`, to any.
    Resynchronized(Option<NodeId>),
    /// This node is out of the cluster, and its entities end.
    Abandoned,
}

/// How far a member on another node has come in its updates.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ReplayPosition {
    pub admitted: Stamp,
    /// The number of the next update.
    pub next: u64,
}

/// An update for a member on another node.
pub(crate) struct RemoteUpdate {
    pub to: Member,
    pub position: ReplayPosition,
    pub update: MemberUpdate,
}

/// How an entity reaches a connection, on this node or another.
pub(crate) trait MemberLink: Send + Sync {
    fn user(&self) -> &UserId;
    fn connection(&self) -> ConnectionId;
    fn is_retired(&self) -> bool;
    /// Returns an update for another node, which the entity sends with the rest of its step.
    fn tell(&mut self, entity: EntityId, update: MemberUpdate) -> Option<RemoteUpdate>;
    fn boxed_clone(&self) -> Box<dyn MemberLink>;

    /// Shows the member's node how far the updates go, so that it notices any that are missing.
    fn probe(&self) {}

    /// Sends again what comes after a position, as far as it is still kept.
    fn replay(&self, _: ReplayPosition) {}
}

/// Nothing is lost within one node, so there is nothing to probe or replay.
impl MemberLink for Arc<Peer> {
    fn user(&self) -> &UserId {
        self.login.user()
    }

    fn connection(&self) -> ConnectionId {
        self.id()
    }

    fn is_retired(&self) -> bool {
        !self.may_command()
    }

    fn tell(&mut self, entity: EntityId, update: MemberUpdate) -> Option<RemoteUpdate> {
        update.apply(entity, self);
        None
    }

    fn boxed_clone(&self) -> Box<dyn MemberLink> {
        Box::new(self.clone())
    }
}

impl Ask {
    /// A command from a connection of this node, or with `None`, from the server.
    pub fn local(
        peer: Option<&Arc<Peer>>,
        command: Command,
        answer: oneshot::Sender<Answer>,
    ) -> Self {
        Self {
            caller: peer.map(|peer| Caller {
                link: peer.boxed_clone(),
                origin: Some(Origin::of(peer)),
            }),
            command,
            answer,
        }
    }
}

impl Caller {
    pub fn instance(&self) -> Option<&InstanceId> {
        self.origin.as_ref().map(|origin| &origin.instance)
    }
}

impl Origin {
    pub fn of(peer: &Peer) -> Self {
        Self {
            hub: peer.login.hub.name.clone(),
            instance: peer.login.instance.clone(),
        }
    }
}

impl Leave {
    pub fn new(member: Member, reason: Option<CloseReason>) -> Self {
        Self {
            entity: member.entity,
            user: member.user,
            connection: member.connection,
            reason: reason.unwrap_or_else(unknown_reason),
        }
    }
}

impl Directory {
    pub fn insert(&self, id: EntityId, actor: Recipient<EntityMessage>) {
        self.actors.insert(id, actor);
    }

    pub fn remove(&self, id: EntityId) {
        self.actors.remove(&id);
    }

    pub fn contains(&self, id: EntityId) -> bool {
        self.actors.contains_key(&id)
    }

    pub fn len(&self) -> usize {
        self.actors.len()
    }

    pub fn ids(&self) -> Vec<EntityId> {
        self.actors.iter().map(|entry| *entry.key()).collect()
    }

    pub fn ask(&self, id: EntityId, ask: Ask) {
        self.send(id, EntityMessage::Ask(ask));
    }

    /// Ends a connection's membership, if it has one.
    pub fn dismiss(&self, leave: Leave) -> impl Future<Output = ()> + use<> {
        let (confirm, confirmed) = oneshot::channel();
        self.send(leave.entity, EntityMessage::Leave(leave, confirm));
        confirmed.map(drop)
    }

    pub fn catch_up(
        &self,
        member: Member,
        from: ReplayPosition,
    ) -> impl Future<Output = bool> + use<> {
        let (answer, answered) = oneshot::channel();
        self.send(member.entity, EntityMessage::CatchUp(member, from, answer));
        answered.map(|answer| answer.unwrap_or(false))
    }

    pub fn tell_all(&self, news: NodeNews) {
        self.send_all(|| EntityMessage::NodeNews(news));
    }

    pub fn begin_drain(&self, deadline: Instant) {
        self.send_all(|| EntityMessage::BeginDrain(deadline));
    }

    pub fn send(&self, id: EntityId, message: EntityMessage) {
        if let Some(actor) = self.actors.get(&id) {
            actor.do_send(message);
        }
    }

    fn send_all(&self, message: impl Fn() -> EntityMessage) {
        let mut ids = self.ids();
        // The map's own order differs from run to run, which a simulation could not replay.
        ids.sort_unstable();
        ids.into_iter().for_each(|id| self.send(id, message()));
    }
}
