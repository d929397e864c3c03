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
    /// By the stamp in their id, which is unique on one node.
    members: BTreeMap<Stamp, Arc<Peer>>,
    pins: Pins,
}

impl Group {
    pub fn members(&self) -> impl Iterator<Item = &Arc<Peer>> {
        let others = self.more.iter().flat_map(|more| more.members.values());
        self.member.iter().chain(others)
    }

    fn has_member(&self, id: ConnectionId) -> bool {
        let is_among = |more: &More| more.members.contains_key(&id.opened);
        self.member.as_ref().is_some_and(|peer| peer.id() == id)
            || self.more.as_deref().is_some_and(is_among)
    }

    pub fn add_member(&mut self, peer: Arc<Peer>) {
        if self.members().next().is_none() {
            self.member = Some(peer);
        } else if !self.has_member(peer.id()) {
            let members = &mut self.more.get_or_insert_default().members;
            members.insert(peer.id().opened, peer);
        }
    }

    /// Gives whether it was a member.
    pub fn remove_member(&mut self, id: ConnectionId) -> bool {
        let removed = self.member.take_if(|peer| peer.id() == id);
        let removed = removed.or_else(|| self.more.as_mut()?.members.remove(&id.opened));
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
        self.more
            .take_if(|more| more.members.is_empty() && more.pins.is_empty());
        self.member.is_some() || self.more.is_some()
    }
}
