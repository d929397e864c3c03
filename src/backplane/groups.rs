//! Joining groups and sending to them, wherever their members are.

use std::sync::Arc;

use futures_util::future::{FutureExt, LocalBoxFuture};

use super::{Backplane, SingleNode, Unavailable};
use crate::delivery::groups::{GroupKey, Groups, Pin};
use crate::delivery::peer::Peer;
use crate::delivery::push::Push;
use crate::delivery::question::{Answer, InvokeError, Question};
use crate::rules::ids::ConnectionId;

/// The operations of [`Groups`], with effect on every node.
pub(crate) trait GroupRouting {
    /// This node's routing table, for reading.
    fn groups(&self) -> &Groups;

    /// Resolves once the connection has been sent the groups' pins and gets their events.
    fn join<'a>(&'a self, groups: Vec<GroupKey>, peer: &'a Arc<Peer>) -> LocalBoxFuture<'a, ()> {
        for group in groups {
            self.groups().join(group, peer);
        }
        async {}.boxed_local()
    }

    fn leave(&self, group: GroupKey, member: &Arc<Peer>) {
        self.groups().leave(group, member);
    }

    /// `except` is a connection of this node that is left out.
    fn send(&self, group: GroupKey, event: &Push, except: Option<ConnectionId>) {
        self.groups().send(&group, event, except);
    }

    /// Resolves once the events sent so far are on their way to every other node.
    fn events_published(&self) -> LocalBoxFuture<'_, Result<(), Unavailable>> {
        async { Ok(()) }.boxed_local()
    }

    fn pin(&self, group: GroupKey, owner: ConnectionId, pin: Pin) {
        self.groups().pin(group, owner, pin);
    }

    fn unpin(&self, group: GroupKey, owner: ConnectionId, last: Option<Push>) {
        self.groups().unpin(group, owner, last);
    }

    /// Puts a question to one of the group's members on another node.
    fn ask_elsewhere(&self, _: GroupKey, _: Question) -> LocalBoxFuture<'_, Answer> {
        async { Err(InvokeError::Offline) }.boxed_local()
    }
}

impl dyn Backplane {
    /// Puts a question to one of the group's members, on this node if there is one.
    pub async fn ask_member(&self, group: GroupKey, question: Question) -> Answer {
        match self.groups().any_member(&group) {
            Some(member) => question.put_to(&member).await,
            None => self.ask_elsewhere(group, question).await,
        }
    }
}

impl GroupRouting for SingleNode {
    fn groups(&self) -> &Groups {
        &self.groups
    }
}
