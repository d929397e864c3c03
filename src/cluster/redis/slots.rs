//! Which shard a key or a channel lives on.

use std::collections::HashMap;
use std::sync::LazyLock;

use redis::cluster_routing::Slot;
use redis::{Arg, Cmd};

use super::Shard;

pub(crate) const SLOTS: u16 = 16384;

/// The index of each slot's shard.
#[derive(Default)]
pub(super) struct SlotMap(Vec<u16>);

impl SlotMap {
    pub fn new(shards: &[Shard]) -> Self {
        let mut owners = vec![u16::MAX; SLOTS.into()];
        for (index, shard) in (0..).zip(shards) {
            for range in &shard.slots {
                let range = usize::from(*range.start())..=usize::from(*range.end());
                owners.get_mut(range).unwrap_or_default().fill(index);
            }
        }
        Self(owners)
    }

    /// No shard has this index if the slot is not served.
    pub fn shard_of(&self, name: &[u8]) -> usize {
        let owner = self.0.get(usize::from(slot_of(name)));
        owner.map_or(usize::MAX, |index| usize::from(*index))
    }

    pub fn assign(&mut self, name: &[u8], shard: usize) {
        self.0[usize::from(slot_of(name))] = shard as u16;
    }
}

pub(crate) fn slot_of(name: &[u8]) -> u16 {
    // The crate does not reveal a slot's number.
    static NUMBERS: LazyLock<HashMap<Slot, u16>> = LazyLock::new(|| {
        let numbered = (0..SLOTS).filter_map(|number| Some((Slot::new(number)?, number)));
        numbered.collect()
    });
    NUMBERS[&Slot::for_key(name)]
}

/// The command's verb, and then its arguments.
pub(crate) fn words(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command.args_iter().filter_map(|word| match word {
        Arg::Simple(bytes) => Some(bytes),
        _ => None,
    })
}

pub(super) fn verb(command: &Cmd) -> &[u8] {
    words(command).next().unwrap_or_default()
}

/// The key or the channel by which a command is routed.
pub(super) fn subject(command: &Cmd) -> &[u8] {
    let position = if verb(command) == b"EVALSHA" { 3 } else { 1 };
    words(command).nth(position).unwrap_or_default()
}
