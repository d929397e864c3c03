//! Sends a group's events to the other nodes, and stores its pins.

use std::collections::{BTreeMap, BTreeSet};

use redis::Cmd;

use super::stored::{Stored, mark_field};
use super::{GroupMail, SharedGroups};
use crate::cluster::format::{self, Message};
use crate::cluster::redis::command;
use crate::delivery::groups::{GroupKey, Pin, PinKey};
use crate::delivery::push::{Notice, Push};
use crate::rules::ids::ConnectionId;

const MAX_LOST_GROUPS: usize = 100_000;

/// What the nodes that follow a group are told of a pin that is stored.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cluster) enum Announce {
    New,
    Changed,
    /// The same change may have reached them before a cut.
    Again,
    /// Redis has lost data, so every node is about to load its groups again.
    Nothing,
}

/// What a fault may have kept from Redis.
#[derive(Default)]
pub(super) struct Unsent {
    /// The groups that may have missed an event, which resynchronising cannot repeat.
    groups: BTreeSet<GroupKey>,
    /// Each with whether Redis may hold an earlier form of it. One that it does not is forgotten
    /// when it is taken back, so these do not pile up while a shard is away.
    pins: BTreeMap<PinKey, bool>,
}

impl SharedGroups {
    fn publication(&self, group: &GroupKey, mail: GroupMail) -> Cmd {
        let envelope = self.rpc.envelope(Message::Group(group.clone(), mail));
        command("SPUBLISH", (self.channel(group), envelope))
    }

    pub(super) fn publish(&self, group: GroupKey, event: &Push) {
        if self.is_suppressed(&group) {
            return;
        }
        let publication = self.publication(&group, GroupMail::Send(event.clone()));
        let unsent = self.unsent.clone();
        self.redis.write_soon(publication, None, move |answer| {
            if answer.is_none() {
                let groups = &mut unsent.lock().groups;
                groups.extend((groups.len() < MAX_LOST_GROUPS).then_some(group));
            }
        });
    }

    /// Tells the groups that may have missed an event.
    pub fn publish_losses(&self) {
        let groups = std::mem::take(&mut self.unsent.lock().groups);
        for group in groups {
            self.publish(group, &Notice::Resynchronized.into());
        }
    }

    pub(super) fn publish_pin(
        &self,
        group: &GroupKey,
        owner: ConnectionId,
        pin: &Pin,
        announce: Announce,
    ) {
        // Every node subscribes to a shared channel, so Redis cannot tell who follows the group.
        if !self.is_in_family(group) {
            self.suppressions.handle_pin(group, owner);
        }
        let (key, id) = (self.pins_key(group), (group.clone(), owner));
        if self.redis.is_away(&key) {
            self.unsent
                .lock()
                .pins
                .entry(id)
                .or_insert(announce != Announce::New);
            return;
        }
        let stored: Stored = (self.nodes.epoch(), owner, Some(pin.clone()));
        let mail = match announce {
            Announce::New | Announce::Changed => Some(GroupMail::Pin(owner, pin.clone())),
            Announce::Again => Some(GroupMail::PinAgain(owner, pin.clone())),
            Announce::Nothing => None,
        };
        self.write_pin(
            id,
            command("HSET", (key, owner.to_string(), format::encode(&stored))),
            mail,
        );
    }

    pub(super) fn publish_unpin(&self, group: &GroupKey, owner: ConnectionId, last: Option<Push>) {
        self.suppressions.handle_unpin(group, owner);
        let id = (group.clone(), owner);
        if self.unsent.lock().pins.remove(&id) != Some(false) {
            let remove = command(
                "HDEL",
                (self.pins_key(group), owner.to_string(), mark_field(owner)),
            );
            self.write_pin(id, remove, Some(GroupMail::Unpin(owner, last)));
        }
    }

    /// Stored first, so that no node hears of a pin and then reads an older one.
    fn write_pin(&self, id: PinKey, store: Cmd, mail: Option<GroupMail>) {
        let publication = mail.map(|mail| self.publication(&id.0, mail));
        let unsent = self.unsent.clone();
        unsent.lock().pins.remove(&id);
        self.redis.write_soon(store, publication, move |answer| {
            if answer.is_none() {
                unsent.lock().pins.insert(id, true);
            }
        });
    }

    /// The pins whose last change may not have reached Redis. Each stays listed until it has.
    pub fn unsent_pins(&self) -> Vec<PinKey> {
        self.unsent.lock().pins.keys().cloned().collect()
    }

    /// Takes a pin back again, if it is no longer there.
    pub fn repeat_unpin(&self, (group, owner): &PinKey) {
        if !self.table.has_pin(group, *owner) {
            self.publish_unpin(group, *owner, None);
        }
    }

    /// Writes a pin again, if it is still there and was made under this node's present id.
    pub fn repeat_pin(&self, (group, owner): &PinKey, announce: Announce) {
        if owner.node == self.nodes.me() {
            let repeat = |pin: &Pin| self.publish_pin(group, *owner, pin, announce);
            self.table.with_pin(group, *owner, repeat);
        }
    }
}
