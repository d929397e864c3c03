//! The routing table: which connections get an event, and what a late joiner is told first.
//!
//! A group has members and pins. A pin is an event that stays true while its connection lives,
//! such as "this user is online", together with the farewell that takes it back. Each operation
//! holds its group for as long as it takes to queue, and never across an await. So every member
//! sees one order, and nothing falls between a snapshot and the updates after it.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::{DashMap, Entry};

use crate::peer::Peer;
use crate::push::Push;
use crate::rules::ids::{ConnectionId, HubName, Stamp, UserId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupKey {
    pub hub: HubName,
    pub name: GroupName,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum GroupName {
    All,
    User(UserId),
    Named(Arc<str>),
}

#[derive(Clone)]
pub(crate) struct Pin {
    pub event: Push,
    pub farewell: Push,
}

#[derive(Default)]
pub(crate) struct Groups(DashMap<GroupKey, Group>);

#[derive(Default)]
struct Group {
    /// By the stamp in their id, which is unique on one node.
    members: BTreeMap<Stamp, Arc<Peer>>,
    pins: BTreeMap<ConnectionId, Pin>,
}

impl Group {
    fn broadcast(&self, event: &Push) {
        for member in self.members.values() {
            member.send(event);
        }
    }
}

impl Groups {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub async fn join(&self, key: GroupKey, peer: &Arc<Peer>) -> Result<(), crate::HubError> {
        self.change(key, |group| {
            peer.send_snapshot(group.pins.values().map(|pin| pin.event.clone()).collect());
            group.members.insert(peer.id().opened, peer.clone());
        });
        Ok(())
    }

    pub fn leave(&self, key: GroupKey, member: ConnectionId) {
        self.change(key, |group| drop(group.members.remove(&member.opened)));
    }

    pub fn send(&self, key: &GroupKey, event: &Push) {
        if let Some(group) = self.0.get_mut(key) {
            group.broadcast(event);
        }
    }

    pub fn pin(&self, key: GroupKey, owner: ConnectionId, pin: Pin) {
        self.change(key, |group| {
            group.broadcast(&pin.event);
            group.pins.insert(owner, pin);
        });
    }

    /// Takes a pin back with `last`, or else with its farewell.
    pub fn unpin(&self, key: GroupKey, owner: ConnectionId, last: Option<Push>) {
        self.change(key, |group| {
            if let Some(pin) = group.pins.remove(&owner) {
                group.broadcast(&last.unwrap_or(pin.farewell));
            }
        });
    }

    /// Whether the connection is a member or has a pin.
    pub fn involves(&self, key: &GroupKey, connection: ConnectionId) -> bool {
        self.0.get(key).is_some_and(|group| {
            group.members.contains_key(&connection.opened) || group.pins.contains_key(&connection)
        })
    }

    /// A group exists only while something is in it.
    fn change(&self, key: GroupKey, change: impl FnOnce(&mut Group)) {
        let mut entry = match self.0.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Group::default()),
        };
        change(entry.get_mut());
        if entry.get().members.is_empty() && entry.get().pins.is_empty() {
            entry.remove();
        }
    }
}
