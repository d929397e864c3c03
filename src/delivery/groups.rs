//! The routing table: which connections get an event, and what a late joiner is told first.
//!
//! A group has members and pins. A pin is a retained message with a last will: an event such as
//! "this user is online", which later joiners get too, and a farewell that is sent when its
//! connection ends. Each operation locks its group for as long as it takes to queue, and never
//! across an await. So every member sees one order, and nothing falls between a snapshot and the
//! updates after it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use dashmap::{DashMap, Entry};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tokio::time::{Instant, sleep_until};

use super::group::Group;
pub(crate) use super::group::Pin;
use super::peer::Peer;
use super::push::Push;
use crate::rules::ids::{ConnectionId, NodeId, UserId};
use crate::signalr::Protocol;

const MAX_DELAY: Duration = Duration::from_secs(10);

/// A node may hold millions, so the hub is a thin pointer and a short name is stored inline.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupKey {
    pub hub: Arc<String>,
    pub name: GroupName,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum GroupName {
    All,
    User(UserId),
    Named(SmolStr),
}

/// A pin's group and its owner.
pub(crate) type PinKey = (GroupKey, ConnectionId);

#[derive(Default)]
pub(crate) struct Groups(DashMap<GroupKey, Group>);

impl Groups {
    pub fn join(&self, key: GroupKey, peer: &Arc<Peer>) {
        self.change(key, |_, group| {
            if !group.pins().is_empty() {
                peer.send_snapshot(group.pinned_events());
            }
            group.add_member(peer);
        });
    }

    /// Gives whether it was a member.
    pub fn leave(&self, key: GroupKey, member: &Arc<Peer>) -> bool {
        self.change(key, |_, group| group.remove_member(member))
    }

    pub fn send(&self, key: &GroupKey, event: &Push, except: Option<ConnectionId>) {
        if let Some(group) = self.0.get_mut(key) {
            broadcast(key, &group, event, except);
        }
    }

    pub fn pin(&self, key: GroupKey, owner: ConnectionId, pin: Pin) {
        self.change(key, |key, group| {
            broadcast(key, group, &pin.event, None);
            group.add_pin(owner, pin);
        });
    }

    /// Adds many pins. Members get those that are new or changed, and those to `repeat`.
    pub fn restore(
        &self,
        key: GroupKey,
        pins: Vec<(ConnectionId, Pin)>,
        repeat: impl Fn(&Pin) -> bool,
    ) {
        self.change(key, |_, group| {
            let mut changed = HashSet::new();
            for (owner, mut pin) in pins {
                match group.pins().get(&owner).map(|old| &old.event) {
                    // A drain knows a watched pin by its event, so the old one stays.
                    Some(old) if old.bytes(Protocol::Json) == pin.event.bytes(Protocol::Json) => {
                        pin.event = old.clone();
                    }
                    _ => changed.extend([owner]),
                }
                group.add_pin(owner, pin);
            }
            let pins = group.pins().iter();
            let due = pins.filter(|(owner, pin)| changed.contains(*owner) || repeat(pin));
            broadcast_many(group, due.map(|(_, pin)| pin.event.clone()).collect());
        });
    }

    /// Takes a pin back with `last`, or else with its farewell. Returns the pin, if there was one.
    pub fn unpin(&self, key: GroupKey, owner: ConnectionId, last: Option<Push>) -> Option<Pin> {
        self.change(key, |key, group| {
            let pin = group.remove_pin(owner)?;
            broadcast(key, group, last.as_ref().unwrap_or(&pin.farewell), None);
            Some(pin)
        })
    }

    /// Takes back the pins of the `chosen` owners with their farewells, and returns them.
    pub fn unpin_all(&self, key: GroupKey, chosen: impl Fn(&ConnectionId) -> bool) -> Vec<Pin> {
        self.change(key, |_, group| {
            let owners = Vec::from_iter(group.pins().keys().copied().filter(chosen));
            let pins = Vec::from_iter(owners.into_iter().filter_map(|it| group.remove_pin(it)));
            if !pins.is_empty() {
                broadcast_many(group, pins.iter().map(|pin| pin.farewell.clone()).collect());
            }
            pins
        })
    }

    /// A group exists only while something is in it.
    fn change<T>(&self, key: GroupKey, change: impl FnOnce(&GroupKey, &mut Group) -> T) -> T {
        let mut entry = match self.0.entry(key.clone()) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Group::default()),
        };
        let outcome = change(&key, entry.get_mut());
        if !entry.get_mut().shrink() {
            entry.remove();
        }
        outcome
    }
}

/// Questions about the table.
impl Groups {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// One of a group's members that still speaks for its user.
    pub fn any_member(&self, key: &GroupKey) -> Option<Arc<Peer>> {
        let speaks = |peer: &&Arc<Peer>| peer.retired().is_none();
        self.read(key, |group| group.members().find(speaks).cloned())
    }

    pub fn has_members(&self, key: &GroupKey) -> bool {
        self.read(key, |group| group.members().next().is_some())
    }

    /// The number of a group's members.
    pub fn count(&self, key: &GroupKey) -> usize {
        self.read(key, |group| group.members().count())
    }

    /// The events that are pinned in a group.
    pub fn pinned(&self, key: &GroupKey) -> Vec<Push> {
        self.read(key, Group::pinned_events)
    }

    pub fn has_pin(&self, key: &GroupKey, owner: ConnectionId) -> bool {
        self.read(key, |group| group.pins().contains_key(&owner))
    }

    /// The pin cannot be taken back while `visit` has it.
    pub fn with_pin(&self, key: &GroupKey, owner: ConnectionId, visit: impl FnOnce(&Pin)) {
        self.read(key, |group| group.pins().get(&owner).map(|pin| visit(pin)));
    }

    /// The groups that have a member, in no order.
    pub fn joined(&self) -> Vec<GroupKey> {
        let joined = self.0.iter().filter(|it| it.members().next().is_some());
        joined.map(|group| group.key().clone()).collect()
    }

    pub fn pins_of(&self, node: NodeId) -> Vec<PinKey> {
        let mut pins = Vec::new();
        for group in &self.0 {
            let owners = group.pins().keys().filter(|owner| owner.node == node);
            pins.extend(owners.map(|owner| (group.key().clone(), *owner)));
        }
        // The map's own order differs from run to run, which a simulation could not replay.
        pins.sort_unstable();
        pins
    }

    fn read<T: Default>(&self, key: &GroupKey, read: impl FnOnce(&Group) -> T) -> T {
        self.0.get(key).map_or_else(T::default, |it| read(&it))
    }
}

fn broadcast(key: &GroupKey, group: &Group, event: &Push, except: Option<ConnectionId>) {
    let Some(first) = group.members().next() else {
        return;
    };
    let receivers = group
        .members()
        .filter(|peer| except.is_none_or(|it| it != peer.id()));
    let delay = match &key.name {
        GroupName::User(_) => return receivers.for_each(|member| member.send(event)),
        GroupName::Named(name) => (first.login.hub.group_delay)(name),
        GroupName::All => Duration::ZERO,
    };
    let due = (!delay.is_zero()).then(|| Instant::now() + delay.min(MAX_DELAY));
    let mut held = Vec::new();
    for member in receivers {
        if member.send_in_turn(event, due) {
            held.push(member.clone());
        }
    }
    if let Some(due) = due.filter(|_| !held.is_empty()) {
        first.login.wake_queue.spawn(async move {
            sleep_until(due).await;
            held.iter().for_each(Peer::wake_in_turn);
        });
    }
}

/// The members share one list, which each reads at its own pace.
fn broadcast_many(group: &Group, events: Arc<[Push]>) {
    for member in group.members() {
        member.send_snapshot(events.clone());
    }
}
