//! An entity's members, and how it reaches them.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use super::EntityId;
use crate::hub::Hub;
use crate::peer::Peer;
use crate::push::Push;
use crate::rules::ids::{ConnectionId, UserId};
use crate::work::Work;

/// A connection's own record of being a member.
pub(crate) struct Membership {
    pub entity: EntityId,
    pub kind: String,
    pub if_lost: Push,
    pub _work: Work,
}

/// A connection, as an entity holds it.
#[derive(Clone)]
pub(crate) struct Link(pub Arc<Peer>);

impl Link {
    pub fn id(&self) -> ConnectionId {
        self.0.id()
    }

    pub fn user(&self) -> &UserId {
        self.0.login.user()
    }

    pub fn is_retired(&self) -> bool {
        self.0.retired().is_some()
    }
}

/// The members of one entity, whatever its type.
pub(super) struct Roll {
    pub entity: EntityId,
    pub kind: &'static str,
    pub links: BTreeMap<UserId, Link>,
    /// Whose command is being handled.
    pub caller: Option<Link>,
}

impl Roll {
    pub fn remove(&mut self, user: &UserId) {
        if let Some(link) = self.links.remove(user) {
            link.0.remove_membership(self.entity);
        }
    }

    /// Tells and frees everyone, because the entity cannot go on.
    pub fn lose_all(&mut self) {
        for link in std::mem::take(&mut self.links).into_values() {
            link.0.lose_membership(self.entity);
        }
    }
}

/// The members of an [`Entity`](crate::Entity) of hub `H`. Being one holds a drain for that user.
pub struct Members<'a, H> {
    roll: &'a mut Roll,
    events: PhantomData<fn(H)>,
}

impl<'a, H: Hub> Members<'a, H> {
    pub(super) fn new(roll: &'a mut Roll) -> Self {
        Self {
            roll,
            events: PhantomData,
        }
    }

    /// Makes the caller of the current command a member. Their client gets `if_lost` should the
    /// entity panic or its node die. Outside a command this does nothing.
    pub fn admit_caller(&mut self, if_lost: H::Event) {
        let Some(caller) = self.roll.caller.clone() else {
            return;
        };
        caller.0.add_membership(Membership {
            entity: self.roll.entity,
            kind: self.roll.kind.to_owned(),
            if_lost: Push::new(if_lost, H::LAYOUT),
            _work: caller.0.workload.begin(),
        });
        self.roll.links.insert(caller.user().clone(), caller);
    }

    /// Ends a user's membership, without calling [`Entity::left`](crate::Entity::left).
    pub fn remove(&mut self, user: &UserId) {
        self.roll.remove(user);
    }

    /// Sends to those of `users` who are members.
    pub fn send<'u>(&mut self, users: impl IntoIterator<Item = &'u UserId>, event: H::Event) {
        let event = Push::new(event, H::LAYOUT);
        for link in users
            .into_iter()
            .filter_map(|user| self.roll.links.get(user))
        {
            link.0.send(&event);
        }
    }

    /// Sends to every member.
    pub fn send_all(&mut self, event: H::Event) {
        let users: Vec<UserId> = self.roll.links.keys().cloned().collect();
        self.send(&users, event);
    }
}
