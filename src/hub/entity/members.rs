//! An entity's members, and sending to them.

use std::marker::PhantomData;
use std::time::Duration;

use tokio::time::Instant;

use super::erased::MAX_HOLD_TIME;
use super::io::Io;
use crate::backplane::{Caller, Feed, Update};
use crate::delivery::membership::MemberUpdate;
use crate::delivery::push::Push;
use crate::hub::{Hub, ServerHandle};
use crate::rules::ids::{ConnectionId, HubName, UserId};
use crate::rules::members::{MemberTable, Tenure};

/// The members on each hub, by its name. The entity's own hub is the first.
pub(crate) type HubMembers = Vec<(HubName, MemberTable<Push>)>;

/// What a step of an entity acts on, whatever the entity's type.
pub(crate) struct EntityMembers {
    pub server: ServerHandle,
    /// The name of the entity's hub, and its kind.
    pub name: (&'static str, &'static str),
    pub hubs: HubMembers,
    /// What the entity's age counts from. It moves on by the time that the entity cannot run.
    pub origin: Instant,
    /// The users who were admitted, went away or were removed in this step.
    pub changed: Vec<UserId>,
    /// Whose command is being handled.
    pub caller: Option<Caller>,
    /// What this step has to tell the members.
    pub updates: Vec<Update>,
    pub io: Io,
}

impl EntityMembers {
    /// The index of the entity's own hub.
    pub const OWN_HUB: usize = 0;

    pub fn age(&self) -> Duration {
        self.origin.elapsed()
    }

    /// The members on the entity's own hub.
    pub fn table(&self) -> &MemberTable<Push> {
        &self.hubs[Self::OWN_HUB].1
    }

    /// How many members there are, on all hubs.
    pub fn count(&self) -> usize {
        self.hubs.iter().map(|(_, table)| table.users().len()).sum()
    }

    /// The index of a hub, if the entity has had to do with it.
    pub fn hub_index(&self, hub: &str) -> Option<usize> {
        self.hubs.iter().position(|(name, _)| **name == *hub)
    }

    /// The feed of a new member of a hub.
    pub fn feed(&self, hub: usize, user: &UserId) -> Feed {
        let is_portable = self.io.is_saved && self.hubs[hub].1.holds_seats();
        Feed::new(
            user.clone(),
            self.server.context.env.clock.now(),
            is_portable,
        )
    }

    pub fn admit(&mut self, hub: usize, caller: &Caller, if_lost: Push) {
        let (user, instance) = (&caller.user, caller.instance.clone());
        let table = &mut self.hubs[hub].1;
        table.admit(user, caller.connection, instance, if_lost.clone());
        self.changed.push(user.clone());
        let kind = self.name.1.to_owned();
        let admitted = MemberUpdate::Admitted { kind, if_lost };
        let admit = Update::Admit(caller.clone().into(), self.feed(hub, user).into(), admitted);
        self.updates.push(admit);
    }

    /// Ends a user's membership, and tells their connections with `last`.
    pub fn remove(&mut self, hub: usize, user: &UserId, last: &MemberUpdate) {
        for connection in self.hubs[hub].1.remove(user) {
            self.updates.push(Update::End(connection, last.clone()));
        }
        self.changed.push(user.clone());
    }
}

/// The members that an [`Entity`](crate::Entity) has on hub `H`, and its way to start I/O.
///
/// Being a member holds a drain for that user. One whose seat is held is still a member. Events
/// go out, in order, when the step is over.
pub struct Members<'a, H> {
    pub(super) inner: &'a mut EntityMembers,
    hub: usize,
    events: PhantomData<fn(H)>,
}

impl<'a, H: Hub> Members<'a, H> {
    pub(super) fn new(inner: &'a mut EntityMembers) -> Self {
        let hub = inner.hub_index(H::NAME).unwrap_or_else(|| {
            let tenure = match H::EXEMPT {
                true => Tenure::AnyConnection,
                false => Tenure::OneConnection,
            };
            inner.hubs.push((H::NAME.into(), MemberTable::new(tenure)));
            inner.hubs.len() - 1
        });
        Self {
            inner,
            hub,
            events: PhantomData,
        }
    }

    /// The members on another hub, who get that hub's events. A user may be a member on both. If
    /// that hub is [exempt](Hub::EXEMPT), a user may be admitted through several connections at
    /// once, and departs with the last.
    pub fn on<Other: Hub>(&mut self) -> Members<'_, Other> {
        Members::new(self.inner)
    }

    /// Makes the caller of the current command a member. Their client gets `if_lost` should the
    /// entity panic, die with its node, or a newer connection of theirs take their place. This does
    /// nothing unless the command came from a connection to hub `H`.
    pub fn admit_caller(&mut self, if_lost: H::Event) {
        if let Some(caller) = self.inner.caller.clone().filter(|it| *it.hub == *H::NAME) {
            let if_lost = Push::new(if_lost, H::LAYOUT);
            self.inner.admit(self.hub, &caller, if_lost);
        }
    }

    /// Holds a seat for a user for `time`, unless they have one. They are a member, and
    /// [away](Self::is_away) until they connect to the hub from any device, or at once if they are
    /// connected: then [`back`](crate::Entity::back) runs. `if_lost` is as in
    /// [`admit_caller`](Self::admit_caller).
    ///
    /// # Panics
    ///
    /// Unless the entity [holds seats](crate::Entity::hold_time) on this hub.
    pub fn reserve(&mut self, user: &UserId, time: Duration, if_lost: H::Event) {
        assert!(
            self.table().holds_seats(),
            "reserving a seat needs a hold_time"
        );
        let (until, if_lost) = (
            self.inner.age() + time.min(MAX_HOLD_TIME),
            Push::new(if_lost, H::LAYOUT),
        );
        self.inner.hubs[self.hub].1.reserve(user, until, if_lost);
        self.inner.changed.push(user.clone());
    }

    /// Ends a user's membership, without calling [`Entity::left`](crate::Entity::left).
    pub fn remove(&mut self, user: &UserId) {
        self.inner.remove(self.hub, user, &MemberUpdate::Removed);
    }

    /// Sends to those of `users` who are members.
    pub fn send<'u>(&mut self, users: impl IntoIterator<Item = &'u UserId>, event: H::Event) {
        let (table, users) = (self.table(), users.into_iter());
        let to = users.flat_map(|user| table.connections_of(user)).copied();
        let to = to.collect();
        self.send_to(to, event);
    }

    /// Sends to every member.
    pub fn send_all(&mut self, event: H::Event) {
        let to = self.table().connections().map(|(_, it)| it).collect();
        self.send_to(to, event);
    }

    /// The members, in the order of their ids.
    pub fn users(&self) -> impl Iterator<Item = &UserId> {
        self.table().users()
    }

    /// How many members there are.
    pub fn len(&self) -> usize {
        self.table().users().len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a user is a member.
    pub fn contains(&self, user: &UserId) -> bool {
        self.table().contains(user)
    }

    /// Whether a member's link has dropped, and their seat is held.
    pub fn is_away(&self, user: &UserId) -> bool {
        self.table().away_until(user).is_some()
    }

    /// The server, for I/O that reaches other entities or users.
    pub fn server(&self) -> &ServerHandle {
        &self.inner.server
    }

    fn send_to(&mut self, to: Vec<ConnectionId>, event: H::Event) {
        let event = MemberUpdate::Event(Push::new(event, H::LAYOUT));
        self.inner.updates.push(Update::Event(to, event));
    }

    fn table(&self) -> &MemberTable<Push> {
        &self.inner.hubs[self.hub].1
    }
}
