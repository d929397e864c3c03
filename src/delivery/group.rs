//! One group's members and pins on this node.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::peer::Peer;
use super::push::Push;
use crate::rules::ids::{ConnectionId, Stamp, UserId};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub event: Push,
    pub farewell: Push,
    /// Whose connection made it.
    pub user: UserId,
}

/// A list takes a third of a tree's memory and is quicker to walk, but a long one is slow to search.
const MAX_LISTED: usize = 128;

/// Boxed, because a map allocates room for eleven and most hold one.
type Pins = BTreeMap<ConnectionId, Box<Pin>>;

/// Most groups have one member and no pin, as for a friend who is offline. They allocate nothing.
#[derive(Default)]
pub(super) struct Group {
    member: Option<Arc<Peer>>,
    more: Option<Box<More>>,
}

#[derive(Default)]
struct More {
    listed: Vec<Arc<Peer>>,
    /// The other members, by the stamp in their id, which is unique on one node.
    others: BTreeMap<Stamp, Arc<Peer>>,
    pins: Pins,
}

impl Group {
    pub fn members(&self) -> impl Iterator<Item = &Arc<Peer>> {
        let more = self.more.iter();
        let more = more.flat_map(|more| more.listed.iter().chain(more.others.values()));
        self.member.iter().chain(more)
    }

    pub fn add_member(&mut self, peer: &Arc<Peer>) {
        self.remove_member(peer);
        if self.member.is_none() {
            self.member = Some(peer.clone());
            return;
        }
        let more = self.more.get_or_insert_default();
        if more.listed.len() < MAX_LISTED {
            more.listed.push(peer.clone());
        } else {
            more.others.insert(peer.id().opened, peer.clone());
        }
    }

    /// Gives whether it was a member.
    pub fn remove_member(&mut self, peer: &Arc<Peer>) -> bool {
        let is_it = |member: &mut Arc<Peer>| Arc::ptr_eq(member, peer);
        let removed = self.member.take_if(is_it).or_else(|| {
            let more = self.more.as_mut()?;
            let listed = more.listed.extract_if(.., is_it).next();
            listed.or_else(|| more.others.remove(&peer.id().opened))
        });
        removed.is_some()
    }

    pub fn pins(&self) -> &Pins {
        static NONE: Pins = Pins::new();
        self.more.as_ref().map_or(&NONE, |more| &more.pins)
    }

    pub fn add_pin(&mut self, owner: ConnectionId, pin: Pin) {
        let pins = &mut self.more.get_or_insert_default().pins;
        pins.insert(owner, Box::new(pin));
    }

    pub fn remove_pin(&mut self, owner: ConnectionId) -> Option<Pin> {
        self.more.as_mut()?.pins.remove(&owner).map(|pin| *pin)
    }

    pub fn pinned_events<T: FromIterator<Push>>(&self) -> T {
        self.pins().values().map(|pin| pin.event.clone()).collect()
    }

    /// Frees what is no longer used, and gives whether anything is left.
    pub fn shrink(&mut self) -> bool {
        self.more.take_if(|more| {
            more.listed.is_empty() && more.others.is_empty() && more.pins.is_empty()
        });
        self.member.is_some() || self.more.is_some()
    }
}
