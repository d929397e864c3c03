//! The backplane on Redis: each operation acts on this node, and is passed on to the others.

use std::sync::Arc;

use crate::backplane::{
    Backplane, Directory, Entities, GroupRouting, Nodes, NotStored, OwnershipStore, Request,
    StoredOwnership, Unavailable,
};

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::Cluster;
use super::fault::{AWAY, FULL};
use super::publish::Announce;
use crate::auth::denylist::{Subject, Until};
use crate::auth::refusal::Refusal;
use crate::delivery::groups::{GroupKey, GroupName, Groups, Pin};
use crate::delivery::peer::Peer;
use crate::delivery::push::Push;
use crate::delivery::question::{self, Question};
use crate::rules::ids::{ConnectionId, NodeId, UserId};
use crate::rules::ownership::{Ownership, Retiring};

impl Backplane for Cluster {
    fn entities(&self) -> Arc<dyn Entities> {
        self.entities.clone()
    }

    fn directory(&self) -> &Directory {
        &self.entities.directory
    }
}

impl OwnershipStore for Cluster {
    /// Every change also repairs the seat from what the actor knows of its own connections.
    fn change_ownership<'a>(
        &'a self,
        user: &'a UserId,
        known: StoredOwnership,
        live: &'a [ConnectionId],
        change: &'a mut dyn FnMut(&mut Ownership),
    ) -> LocalBoxFuture<'a, Result<StoredOwnership, Unavailable>> {
        let repair_and_change = move |seat: &mut Ownership| {
            seat.restore(&known.record, |connection| live.contains(&connection));
            seat.forget(|connection| {
                self.me.is_or_was(connection.node) && !live.contains(&connection)
            });
            change(seat);
        };
        self.swap_seat(user, known.bytes, repair_and_change)
            .boxed_local()
    }

    fn shared_ownership<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, Ownership> {
        self.read_seat(user)
            .map(Option::unwrap_or_default)
            .boxed_local()
    }

    fn replace_remote(&self, user: UserId, old: Retiring) -> LocalBoxFuture<'_, ()> {
        self.replace(user, old).boxed_local()
    }
}

impl GroupRouting for Cluster {
    fn groups(&self) -> &Groups {
        &self.groups
    }

    fn join<'a>(&'a self, groups: Vec<GroupKey>, peer: &'a Arc<Peer>) -> LocalBoxFuture<'a, ()> {
        // A connection joins its user's group once, as the last step of its login.
        if groups
            .iter()
            .any(|it| matches!(it.name, GroupName::User(_)))
        {
            self.admission
                .take_turn(self.follow(groups, peer))
                .boxed_local()
        } else {
            self.follow(groups, peer).boxed_local()
        }
    }

    fn leave(&self, group: GroupKey, member: ConnectionId) {
        self.unfollow(group, member);
    }

    fn send(&self, group: GroupKey, event: &Push, except: Option<ConnectionId>) {
        self.groups.send(&group, event, except);
        self.publish(group, event);
    }

    fn events_published(&self) -> LocalBoxFuture<'_, Result<(), Unavailable>> {
        self.link.flush().boxed_local()
    }

    fn pin(&self, group: GroupKey, owner: ConnectionId, pin: Pin) {
        self.groups.pin(group.clone(), owner, pin.clone());
        self.publish_pin(&group, owner, &pin, Announce::Always);
    }

    fn ask_elsewhere(
        &self,
        group: GroupKey,
        question: Question,
    ) -> LocalBoxFuture<'_, question::Answer> {
        self.ask_remote_member(group, question).boxed_local()
    }

    fn unpin(&self, group: GroupKey, owner: ConnectionId, last: Option<Push>) {
        if let Some(pin) = self.groups.unpin(group.clone(), owner, last.clone()) {
            self.note_farewell(&group, pin);
            self.publish_unpin(&group, owner, last);
        }
    }
}

impl Nodes for Cluster {
    fn lost_time(&self) -> std::time::Duration {
        self.lease.lost_time()
    }

    fn node_id(&self) -> NodeId {
        self.me.get()
    }

    /// This reads the local clock, and does not ask Redis.
    fn is_serving(&self) -> bool {
        self.lease.is_serving()
    }

    fn not_ready(&self) -> Option<&'static str> {
        if self.is_serving() {
            return self.admission.is_redis_full().then_some(FULL);
        }
        Some(
            self.fault
                .lock()
                .as_ref()
                .map_or(AWAY, |fault| fault.summary),
        )
    }

    fn admits_new_users(&self, arriving_users: usize) -> Result<(), Refusal> {
        self.check_room(arriving_users)
    }

    fn other_nodes(&self) -> Vec<NodeId> {
        let mut nodes = self.nodes.read().live.clone();
        nodes.retain(|node| *node != self.me.get());
        nodes
    }

    fn broadcast(&self, request: Request) -> LocalBoxFuture<'_, Vec<(NodeId, Option<Vec<u8>>)>> {
        self.ask_everyone(request).boxed_local()
    }

    fn store_denial<'a>(
        &'a self,
        subject: &'a Subject,
        until: Until,
    ) -> LocalBoxFuture<'a, Result<(), NotStored>> {
        self.write_denial(subject, until).err_into().boxed_local()
    }

    fn remove_denial<'a>(
        &'a self,
        subject: &'a Subject,
    ) -> LocalBoxFuture<'a, Result<(), NotStored>> {
        self.delete_denial(subject).err_into().boxed_local()
    }

    fn leave_cluster(&self) -> LocalBoxFuture<'_, ()> {
        self.give_up_lease().boxed_local()
    }
}
