//! This node's connections as members of entities on other nodes. An entity's node is its *host*.
//!
//! The host numbers the updates that it sends each member. After a fault the member asks for what
//! it has missed, so it either misses nothing or is told that the entity is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::ClusterEntities;
use crate::backplane::{Call, Caller, Entities, Leave, Parcel, Position, Receiver};
use crate::delivery::membership::MemberUpdate;
use crate::delivery::peer::Peer;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, NodeId, Stamp};

/// A draining node sends members away in batches, 2,000 a second.
const BATCH: usize = 100;
const BATCH_INTERVAL: Duration = Duration::from_millis(50);

type Key = (EntityId, ConnectionId);

#[derive(Default)]
pub(super) struct RemoteMembers(BTreeMap<Key, RemoteMember>);

/// A connection that is a member of an entity, or has a call on its way there.
#[derive(Default)]
struct RemoteMember {
    /// `None` once it is leaving.
    peer: Option<Arc<Peer>>,
    /// Any unanswered command may be the one that admits this connection.
    calls: usize,
    host: Option<NodeId>,
    position: Option<Position>,
    /// Whether its parcels have left it a member. An entity here may admit it without any.
    is_fed: bool,
    is_portable: bool,
    is_catching_up: bool,
}

/// Keeps a connection's entry while its call is on its way.
pub(super) struct Expected(Arc<ClusterEntities>, Option<Key>);

impl Expected {
    pub fn host(&self) -> Option<NodeId> {
        self.0.members.lock().0.get(&self.1?)?.host
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        if let Some(key) = self.1 {
            self.0
                .members
                .lock()
                .change(key, |member| member.calls -= 1);
        }
    }
}

impl RemoteMembers {
    pub fn follow(&mut self, peer: &Arc<Peer>, id: EntityId, from: Position, is_portable: bool) {
        let member = self
            .0
            .entry((id, peer.id()))
            .or_insert_with(|| RemoteMember {
                peer: Some(peer.clone()),
                ..RemoteMember::default()
            });
        (member.position, member.is_fed) = (Some(from), true);
        member.is_portable = is_portable;
    }

    pub fn position(&self, id: EntityId, connection: ConnectionId) -> Option<Position> {
        self.0.get(&(id, connection))?.position
    }

    pub fn is_catching_up(&self, id: EntityId) -> bool {
        let (opened, node) = (Stamp(0), NodeId(0));
        let members = self.0.range((id, ConnectionId { opened, node })..);
        let mut members = members.take_while(|(key, _)| key.0 == id);
        members.any(|(_, member)| member.is_catching_up)
    }

    /// Changes an entry, and removes it if nothing needs it any more.
    fn change<T>(&mut self, key: Key, change: impl FnOnce(&mut RemoteMember) -> T) -> Option<T> {
        let member = self.0.get_mut(&key)?;
        let outcome = change(member);
        if member.calls == 0 && member.as_member(key.0).is_none() {
            self.0.remove(&key);
        }
        Some(outcome)
    }
}

impl RemoteMember {
    fn as_member(&self, id: EntityId) -> Option<&Arc<Peer>> {
        let peer = self.peer.as_ref().filter(|_| self.is_fed);
        peer.filter(|peer| peer.is_member_of(id))
    }

    /// Applies the updates that are new. False if earlier ones are missing.
    fn receive(
        &mut self,
        entities: &Arc<ClusterEntities>,
        host: NodeId,
        parcel: &Parcel,
        receiver: &Receiver,
    ) -> bool {
        let (Some(peer), from) = (&self.peer, receiver.from) else {
            return true;
        };
        let next = match self.position {
            Some(known) if known.stream > from.stream => return true,
            Some(known) if known.stream == from.stream => known.next,
            known if known < receiver.resumes => return false,
            _ => 0,
        };
        let Some(seen) = next.checked_sub(from.next) else {
            return false;
        };
        let new = receiver.indexes.iter().skip(seen as usize);
        for update in new.filter_map(|index| parcel.updates.get(*index)) {
            if update.clone().apply(parcel.entity, peer) {
                <dyn Entities>::refresh_view(entities.clone(), peer.clone(), parcel.entity);
            }
        }
        self.is_fed = peer.is_member_of(parcel.entity);
        let next = next.max(from.next + receiver.indexes.len() as u64);
        self.position = Some(Position { next, ..from });
        (self.host, self.is_portable) = (Some(host), receiver.is_portable);
        true
    }
}

impl ClusterEntities {
    pub(super) fn expect(self: &Arc<Self>, id: EntityId, call: &Call) -> Expected {
        let caller = match call {
            Call::Leave(leave) => Some((leave.connection, None)),
            _ => call.caller().map(|it| (it.connection, it.peer.clone())),
        };
        let key = caller.map(|(connection, peer)| {
            let mut members = self.members.lock();
            let member = members.0.entry((id, connection)).or_default();
            (member.peer, member.calls) = (peer, member.calls + 1);
            (id, connection)
        });
        Expected(self.clone(), key)
    }

    pub(super) fn unpack(self: &Arc<Self>, host: NodeId, parcel: Parcel) {
        let id = parcel.entity;
        for receiver in &parcel.receivers {
            let key = (id, receiver.connection);
            let needs_catching_up = self.members.lock().change(key, |member| {
                !member.receive(self, host, &parcel, receiver) && !member.is_catching_up
            });
            let last = receiver
                .indexes
                .last()
                .and_then(|it| parcel.updates.get(*it));
            match (needs_catching_up, last) {
                (Some(true), _) => self.catch_up(key),
                (Some(false), _) | (None, Some(MemberUpdate::Removed | MemberUpdate::Lost)) => {}
                // The host counts a member that this node does not.
                (None, _) => {
                    let leave = Call::Leave(Leave {
                        user: receiver.user.clone(),
                        connection: receiver.connection,
                        reason: CloseReason::ConnectionLost,
                    });
                    actix::spawn(self.clone().call(id, leave));
                }
            }
        }
        for (number, answer) in parcel.answers {
            self.calls.resolve(id, number, Some(answer));
        }
    }

    /// Has the members at one host catch up, or with `None`, at all.
    pub(super) fn catch_up_with(self: &Arc<Self>, host: Option<NodeId>) {
        let is_affected = |(key, it): &(&Key, &RemoteMember)| {
            it.as_member(key.0).is_some() && host.zip(it.host).is_none_or(|(a, b)| a == b)
        };
        let keys = Vec::from_iter(
            self.members
                .lock()
                .0
                .iter()
                .filter(is_affected)
                .map(|it| *it.0),
        );
        keys.into_iter().for_each(|key| self.catch_up(key));
    }

    /// The call also has the entity restored, if its host has died.
    fn catch_up(self: &Arc<Self>, key: Key) {
        let known = self.members.lock().change(key, |member| {
            let peer = member
                .peer
                .clone()
                .filter(|peer| peer.retired().is_none())?;
            member.is_catching_up = true;
            Some((peer, member.position))
        });
        let Some((peer, position)) = known.flatten() else {
            return;
        };
        let seen = position.unwrap_or(Position::START);
        let replayed = self
            .clone()
            .call(key.0, Call::CatchUp(Caller::of(&peer), seen));
        let entities = self.clone();
        actix::spawn(async move {
            let is_replayed = matches!(replayed.await, Ok(Some(_)));
            let has_advanced = entities.members.lock().change(key, |member| {
                member.is_catching_up = false;
                let is_unsure = !is_replayed && member.is_fed;
                // A retired connection must still know where to say that it has left.
                if is_unsure && member.position == position && peer.retired().is_none() {
                    peer.lose_membership(key.0);
                }
                is_unsure && member.position != position
            });
            // What came may be from a node that the entity has left.
            if has_advanced == Some(true) {
                entities.catch_up(key);
            }
        });
    }

    /// In a drain, closes the connections whose only work is seats that will be held for them in
    /// entities elsewhere. Their clients take the seats back through another node.
    pub(super) async fn send_members_away(&self) {
        self.env.shutdown.begun.cancelled().await;
        loop {
            sleep(BATCH_INTERVAL).await;
            if self.homes.open().is_empty() {
                continue;
            }
            let mut seats = BTreeMap::<ConnectionId, (Arc<Peer>, usize)>::new();
            let mut calling = BTreeSet::new();
            for ((id, connection), member) in &self.members.lock().0 {
                if member.calls > 0 {
                    calling.insert(*connection);
                } else if let Some(peer) = member
                    .as_member(*id)
                    .filter(|peer| peer.retired().is_none())
                    && member.is_portable
                    && !self.directory.contains(*id)
                {
                    seats.entry(*connection).or_insert((peer.clone(), 0)).1 += 1;
                }
            }
            // A call may have to wait for its entity longer than a closed connection would.
            let is_free = |(peer, seats): &(Arc<Peer>, usize)| {
                !calling.contains(&peer.id()) && peer.workload.holders().len() <= *seats
            };
            for (peer, _) in seats.into_values().filter(is_free).take(BATCH) {
                peer.retire(CloseReason::ShuttingDown);
            }
        }
    }
}
