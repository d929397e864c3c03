//! The supervisor's rule: which users have an actor, and when one may stop.
//!
//! An actor never stops of its own accord. It reports how many registrations it has seen, and is
//! released only if that is all that were sent to it, so none is ever lost to a stopping actor.

use std::collections::BTreeMap;

use super::drain;
use super::ids::UserId;
use super::ownership::Denial;

/// `A` is an actor's address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Roster<A> {
    users: BTreeMap<UserId, Entry<A>>,
    draining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Entry<A> {
    actor: A,
    sent: u64,
}

impl<A> Roster<A> {
    pub fn new() -> Self {
        Self {
            users: BTreeMap::new(),
            draining: false,
        }
    }

    /// Finds or starts the actor to which the caller must now send one registration.
    pub fn admit(&mut self, user: &UserId, start: impl FnOnce() -> A) -> Result<&A, Denial> {
        drain::admit(self.draining, self.users.contains_key(user))?;
        Ok(self.enter(user, start))
    }

    /// Like `admit`, for a held seat, which a drain does not refuse.
    pub fn enter(&mut self, user: &UserId, start: impl FnOnce() -> A) -> &A {
        let entry = self.users.entry(user.clone()).or_insert_with(|| Entry {
            actor: start(),
            sent: 0,
        });
        entry.sent += 1;
        &entry.actor
    }

    /// Gives back an idle actor to be stopped, unless a registration is on its way to it.
    pub fn release(&mut self, user: &UserId, seen: u64) -> Option<A> {
        if self.users.get(user)?.sent != seen {
            return None;
        }
        self.forget(user)
    }

    /// Drops a user's actor whatever was sent to it, because it has failed.
    pub fn forget(&mut self, user: &UserId) -> Option<A> {
        self.users.remove(user).map(|entry| entry.actor)
    }

    pub fn close_admission(&mut self) {
        self.draining = true;
    }

    pub fn get(&self, user: &UserId) -> Option<&A> {
        self.users.get(user).map(|entry| &entry.actor)
    }

    pub fn actors(&self) -> impl ExactSizeIterator<Item = &A> {
        self.users.values().map(|entry| &entry.actor)
    }
}
