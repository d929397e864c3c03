//! This node's standing among the others, and the requests that nodes send each other.

use std::time::Duration;

use actix::Message;
use futures_util::future::{FutureExt, LocalBoxFuture, TryFutureExt, ready};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Backplane, EntityQuery, NotStored, SingleNode};
use crate::auth::denylist::{Subject, Until};
use crate::auth::refusal::Refusal;
use crate::backplane::page::PageRequest;
use crate::delivery::groups::GroupKey;
use crate::delivery::question::Question;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, NodeId, Stamp, UserId};
use crate::rules::ownership::{Retiring, Seat};
use crate::signalr::msgpack;

/// How long an exit waits for the store, which another process may have locked.
const LAST_WRITES: Duration = Duration::from_secs(5);

pub(crate) trait Nodes {
    /// It changes if the others declare this node dead while it still runs.
    fn node_id(&self) -> NodeId;

    /// Whether this node may run calls and take logins. It is false while the node cannot be sure
    /// that its users are still its own.
    fn is_serving(&self) -> bool {
        true
    }

    /// Whether the present outage has outlasted this node's lease, so that the others may have
    /// given its users away.
    fn has_lapsed(&self) -> bool {
        false
    }

    /// All the time for which this node has not been serving, with the present outage.
    fn lost_time(&self) -> Duration {
        Duration::ZERO
    }

    /// Why a balancer should send this node no logins, if it should not.
    fn not_ready(&self) -> Option<&'static str> {
        None
    }

    /// Users who are connected here already may open further connections whatever this says.
    fn admits_new_users(&self, _arriving_users: usize) -> Result<(), Refusal> {
        Ok(())
    }

    fn may_run_tasks(&self) -> bool {
        true
    }

    fn other_nodes(&self) -> Vec<NodeId> {
        Vec::new()
    }

    /// Whether the user has work on another node. A node that does not reply may have some.
    fn works_elsewhere<'a>(&'a self, _: &'a UserId) -> LocalBoxFuture<'a, bool> {
        ready(false).boxed_local()
    }

    /// Each other node's reply in MessagePack, or `None` for one that gave none.
    fn broadcast(&self, _: Request) -> LocalBoxFuture<'_, Vec<(NodeId, Option<Vec<u8>>)>> {
        ready(Vec::new()).boxed_local()
    }

    /// Keeps a ban or a revocation for the nodes that start later. `None` lifts it. Gives
    /// the time of the change.
    fn change_denial<'a>(
        &'a self,
        subject: &'a Subject,
        until: Option<Until>,
    ) -> LocalBoxFuture<'a, Result<Stamp, NotStored>>;

    /// Notes a change that is about to be put in force here. False if a later one already is.
    fn note_denial(&self, _: &Subject, _at: Stamp) -> bool {
        true
    }

    /// The node's last step: it finishes its writes, and tells the others that it has gone.
    fn exit(&self) -> LocalBoxFuture<'_, ()>;
}

/// The names of the variants and their fields are part of the format between releases.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Retires a connection. Replies after its cleanup, with whether its farewells have gone out.
    Replace { user: UserId, old: Retiring },
    /// Replies with the node's first entities that match.
    ListEntities(EntityQuery),
    /// Has the node publish a group's events again. Replies once it does.
    ResumePublishing(GroupKey),
    /// Has a connection take a seat that was recorded after it had registered.
    TakeSeat(UserId, ConnectionId, Seat),
    /// Replies with whether the user has work in progress on the node.
    IsWorking(UserId),
    /// Replies with the number of connections retired.
    Evict { user: UserId, evict: Evict },
    /// Replies with whether the node has the connection.
    Refresh(super::Refresh),
    /// Puts in force a ban or a revocation of this time. Replies with the number of connections
    /// retired.
    Deny(Subject, Until, Stamp),
    /// Lifts a ban or a revocation, as of this time.
    Allow(Subject, Stamp),
    /// Replies with the user's connections and history on the node.
    LookUp(UserId),
    /// Replies with the node's page of the users online.
    ListUsers(PageRequest),
    /// Replies with the node's state and counts.
    Report,
    /// Has the node with this id begin its drain.
    Drain(NodeId),
    /// Puts a question to one of the group's members. Replies with the client's answer.
    AskMember { group: GroupKey, question: Question },
    /// Replies with the number of a group's members on the node.
    Count(GroupKey),
}

/// Retires a user's connections, or those made with one token. Replies with how many.
#[derive(Clone, Message, Serialize, Deserialize)]
#[rtype("usize")]
pub(crate) struct Evict {
    pub reason: CloseReason,
    pub token_id: Option<String>,
}

impl Evict {
    /// Whatever token they were made with.
    pub fn all(reason: CloseReason) -> Self {
        let token_id = None;
        Self { reason, token_id }
    }
}

impl dyn Backplane {
    /// Each other node's reply, or `None` for one that gave none.
    pub async fn ask_others<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Vec<(NodeId, Option<T>)> {
        let decode = |reply: Vec<u8>| msgpack::from_slice(&reply).ok();
        let replies = self.broadcast(request).await.into_iter();
        replies
            .map(|(node, reply)| (node, reply.and_then(decode)))
            .collect()
    }
}

impl Nodes for SingleNode {
    fn node_id(&self) -> NodeId {
        self.id
    }

    fn change_denial<'a>(
        &'a self,
        subject: &'a Subject,
        until: Option<Until>,
    ) -> LocalBoxFuture<'a, Result<Stamp, NotStored>> {
        let stored = self.store.change_denial(subject, until);
        stored.map_ok(|()| Stamp(0)).err_into().boxed_local()
    }

    /// The store's calls run in order, so a read waits for the writes that nobody else waits for.
    fn exit(&self) -> LocalBoxFuture<'_, ()> {
        let written = timeout(LAST_WRITES, self.store.read(|_| Ok(())));
        written.map(drop).boxed_local()
    }
}
