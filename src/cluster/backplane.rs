//! The backplane on Redis: each operation acts on this node, and is passed on to the others.

use std::sync::Arc;

use actix::Recipient;
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::oneshot;

use super::Cluster;
use super::fault::{AWAY, FULL};
use super::publish::Announce;
use super::scripts::Lua;
use crate::auth::denylist::{Subject, Until};
use crate::auth::refusal::Refusal;
use crate::backplane::{
    Answer, Ask, Backplane, Command, Directory, EntityMessage, EntityRouting, GroupRouting, Leave,
    Nodes, NotStored, OwnershipStore, RemoteUpdate, Request, StoredOwnership, Unavailable,
};
use crate::delivery::groups::{GroupKey, GroupName, Groups, Pin};
use crate::delivery::peer::Peer;
use crate::delivery::push::Push;
use crate::delivery::question::{self, Question};
use crate::rules::ids::{ConnectionId, EntityId, NodeId, UserId};
use crate::rules::ownership::{Ownership, Retiring};

impl Backplane for Cluster {}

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

impl EntityRouting for Cluster {
    fn directory(&self) -> &Directory {
        &self.directory
    }

    fn next_entity_id(&self) -> LocalBoxFuture<'_, Result<EntityId, Unavailable>> {
        let next = Lua::NextEntityId.with_keys(&[self.names.key("entity-id")]);
        Box::pin(async { self.link.query(next).await.map(EntityId) })
    }

    fn store_claim(&self, id: EntityId) -> LocalBoxFuture<'_, Result<bool, Unavailable>> {
        self.write_claim(id).boxed_local()
    }

    fn remove_claim(&self, id: EntityId) {
        self.delete_claim(id);
    }

    fn add_entity(&self, id: EntityId, actor: Recipient<EntityMessage>) {
        self.directory.insert(id, actor);
        self.link.listen(self.names.entity(id), true);
    }

    fn remove_entity(&self, id: EntityId) {
        self.link.listen(self.names.entity(id), false);
        self.directory.remove(id);
    }

    /// If the link is cut, the subscriptions are renewed as soon as it is back.
    fn entities_published(&self) -> LocalBoxFuture<'_, ()> {
        self.link.flush().map(drop).boxed_local()
    }

    fn ask(
        &self,
        peer: Option<&Arc<Peer>>,
        id: EntityId,
        command: Command,
        answer: oneshot::Sender<Answer>,
    ) {
        if self.directory.contains(id) {
            self.directory.ask(id, Ask::local(peer, command, answer));
        } else if let Some(peer) = peer {
            self.ask_remote(peer.clone(), id, command, answer);
        } else {
            self.ask_remote_as_server(id, command, answer);
        }
    }

    fn send_updates(&self, updates: Vec<RemoteUpdate>) {
        self.deliver_shared(updates);
    }

    fn leave_entity(&self, peer: &Peer, id: EntityId) -> LocalBoxFuture<'static, ()> {
        let leave = Leave::new(peer.as_member(id), peer.retired());
        if self.directory.contains(id) {
            peer.remove_membership(id);
            self.directory.dismiss(leave).boxed_local()
        } else {
            // The cluster's actor removes the membership as it sends the departure. Were it
            // removed here, the actor could forget the member first, and send nothing.
            self.leave_remote(leave).boxed_local()
        }
    }
}

impl Nodes for Cluster {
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
