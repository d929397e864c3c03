//! What an entity is sent, and what it sends its members on other nodes.

use std::borrow::Cow;
use std::sync::Arc;

use actix::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{EntityQuery, EntityReport};
use crate::delivery::membership::MemberUpdate;
use crate::delivery::peer::Peer;
use crate::error::hub::Failure;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, HubName, InstanceId, NodeId, Stamp, UserId};

#[derive(Message)]
#[rtype("()")]
pub(crate) enum EntityMessage {
    /// The sender is dropped if the entity ends or leaves this node without having run the call.
    Call(Call, oneshot::Sender<Answer>),
    /// The user's reservation with this id has ended, and so does their seat.
    EndSeat(UserId, ConnectionId, CloseReason),
    /// The sender is dropped if the entity does not match the query.
    Report(Arc<EntityQuery>, oneshot::Sender<EntityReport>),
    NodeNews(NodeNews),
    /// The node is draining, and exits at this time at the latest.
    BeginDrain(Instant),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Call {
    Ask(Ask),
    /// A connection has ended. Harmless if it is not a member.
    Leave(Leave),
    /// A member may have missed the updates from this position on. The answer is `None` unless
    /// they have been sent again.
    CatchUp(Caller, Position),
}

impl Call {
    /// `None` for the server's commands, and for a departure.
    pub fn caller(&self) -> Option<&Caller> {
        match self {
            Self::Ask(ask) => ask.caller.as_ref(),
            Self::CatchUp(caller, _) => Some(caller),
            Self::Leave(_) => None,
        }
    }

    pub fn is_from_ended_connection(&self) -> bool {
        let peer = self.caller().and_then(|it| it.peer.as_ref());
        peer.is_some_and(|peer| peer.calls_ended())
    }
}

/// The encoded reply, or `None` if there is no such entity.
pub(crate) type Answer = Result<Option<ByteBuf>, Failure>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ask {
    /// `None` for the server.
    pub caller: Option<Caller>,
    pub command: Command,
    /// Present once the command has been sent to another node.
    pub ticket: Option<Ticket>,
}

/// Lets an entity know a command that it has already run. The caller's node repeats a command
/// until it has the answer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub node: NodeId,
    pub number: u64,
    /// The node waits for no answer of this entity with a lower number.
    pub oldest: u64,
    /// In a repeat, how far the caller has come in its updates.
    pub seen: Option<Position>,
}

/// The connection that a call comes from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Caller {
    pub user: UserId,
    pub connection: ConnectionId,
    pub hub: HubName,
    pub instance: InstanceId,
    /// Present on the connection's own node.
    #[serde(skip)]
    pub peer: Option<Arc<Peer>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Leave {
    pub user: UserId,
    pub connection: ConnectionId,
    pub reason: CloseReason,
}

/// An encoded command. The default takes back a held seat.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Command {
    /// The hub and the kind that the caller takes the entity for.
    pub kind: (Cow<'static, str>, Cow<'static, str>),
    pub body: ByteBuf,
    pub intent: Intent,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Intent {
    /// An entity of another kind counts as none.
    Ask,
    /// The caller would create the entity, so one of another kind is an error.
    Create,
    /// The command is a list of commands. The reply is how many of them have run.
    Inputs,
    /// The caller has skipped changes of its view, and needs all of it. The command is empty.
    Refresh,
    /// The caller takes back a held seat, if it has one. The command is empty.
    #[default]
    Return,
}

/// What has become of this node, or of one that members may be on.
#[derive(Clone, Copy)]
pub(crate) enum NodeNews {
    Died(NodeId),
    /// This node has been out of touch for too long. Only saved entities wait on.
    CutOff,
    /// The entity's id is no longer this node's.
    Abandoned,
    /// This node serves again after a fault.
    Resynchronized,
}

/// A place in the updates that an entity numbers for a member on another node. A new stream
/// begins at each admission and at each restore.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub stream: Stamp,
    /// The number of the next update.
    pub next: u64,
}

impl Position {
    /// Before every stream: where a connection is that has seen nothing.
    pub const START: Self = Self {
        stream: Stamp(0),
        next: 0,
    };
}

/// What an entity has for one other node. Each event is in it once, however many get it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub entity: EntityId,
    pub updates: Vec<MemberUpdate>,
    pub receivers: Vec<Receiver>,
    /// Answers that may not have arrived, by their tickets' numbers.
    pub answers: Vec<(u64, Answer)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Receiver {
    pub user: UserId,
    pub connection: ConnectionId,
    /// The position of the first update that this member gets.
    pub from: Position,
    /// After a restore, where the stream before this one ended.
    pub resumes: Option<Position>,
    /// Whether the member could connect to any node and have its seat back.
    pub is_portable: bool,
    /// Which of the parcel's updates it gets.
    pub indexes: Vec<usize>,
}

impl Parcel {
    pub fn new(entity: EntityId) -> Self {
        Self {
            entity,
            updates: Vec::new(),
            receivers: Vec::new(),
            answers: Vec::new(),
        }
    }
}

impl Ask {
    /// A command from a connection of this node, or with `None`, from the server.
    pub fn new(peer: Option<&Arc<Peer>>, command: Command) -> Self {
        Self {
            caller: peer.map(Caller::of),
            command,
            ticket: None,
        }
    }
}

impl Caller {
    pub fn of(peer: &Arc<Peer>) -> Self {
        Self {
            user: peer.login.user().clone(),
            connection: peer.id(),
            hub: peer.login.hub.name.clone(),
            instance: peer.login.instance.clone(),
            peer: Some(peer.clone()),
        }
    }
}
