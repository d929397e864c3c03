//! Where a group lives in Redis.
//!
//! Groups are hashed into buckets, and a bucket is one slot. It holds its groups' pins and
//! channels, and one *shared* channel to which every node subscribes. A channel costs memory and
//! commands, so a hub may name a family of groups, such as one for each friend, whose events go to
//! the shared channel instead.

use redis::Script;

use super::SharedGroups;
use crate::cluster::redis::slot_of;
use crate::delivery::groups::{GroupKey, GroupName};

pub(super) const BUCKETS: u16 = 256;
pub(super) const PINS: &str = "pins";

pub(super) fn bucket_of(group: &GroupKey) -> u16 {
    slot_of(text_of(group).as_bytes()) % BUCKETS
}

/// A user's groups on all hubs share a channel, so that a login subscribes once.
fn text_of(GroupKey { hub, name }: &GroupKey) -> String {
    match name {
        GroupName::All => format!("{hub}:all"),
        GroupName::User(user) => format!("user:{user}"),
        GroupName::Named(name) => format!("{hub}:named:{name}"),
    }
}

fn tagged(group: &GroupKey) -> String {
    format!("{{{}}}:{}", bucket_of(group), text_of(group))
}

impl SharedGroups {
    pub(super) fn pins_key(&self, group: &GroupKey) -> String {
        self.redis.names.key(PINS, tagged(group))
    }

    pub(super) fn own_channel(&self, group: &GroupKey) -> String {
        self.redis.names.channel("group", tagged(group))
    }

    pub(super) fn shared_channel(&self, bucket: u16) -> String {
        self.redis
            .names
            .channel("group", format_args!("{{{bucket}}}"))
    }

    /// Where this node sends the group's events.
    pub(super) fn channel(&self, group: &GroupKey) -> String {
        match self.is_in_family(group) {
            true => self.shared_channel(bucket_of(group)),
            false => self.own_channel(group),
        }
    }

    pub(super) fn bucket_in(&self, channel: &str) -> Option<u16> {
        let rest = channel.strip_prefix(&self.redis.names.channel("group", "{"))?;
        rest.split_once('}')?.0.parse().ok()
    }

    pub(super) fn is_in_family(&self, group: &GroupKey) -> bool {
        let mut families = self.families.get().into_iter().flatten();
        families.any(|family| match (&family.name, &group.name) {
            (GroupName::Named(prefix), GroupName::Named(name)) => {
                family.hub == group.hub && name.starts_with(prefix.as_str())
            }
            _ => false,
        })
    }

    /// A word that is the same on the nodes that have the same families.
    pub fn families_digest(&self) -> String {
        let mut families = Vec::from_iter(self.families.get().into_iter().flatten().map(text_of));
        families.sort_unstable();
        Script::new(&families.join("\n")).get_hash()[..8].to_owned()
    }
}
