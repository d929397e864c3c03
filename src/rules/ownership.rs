//! The rule: which client instance owns a user, and through which connections.
//!
//! The user's actor changes the [`Ownership`] with these methods, alone or in a cluster.

mod displaced;
mod seats;

use serde::{Deserialize, Serialize};

use self::displaced::Displaced;
pub(crate) use self::displaced::MEMORY;
pub(crate) use self::seats::Seat;
use super::close::CloseReason;
use super::ids::{ConnectionId, Fingerprint, HubName, InstanceId, Stamp};

/// How many tokens of each instance are remembered.
const MAX_TOKENS: usize = 8;
/// With this many cleanups unfinished, further logins of the user are turned away.
const MAX_RETIRING: usize = 256;

/// Everything that decides who may speak for one user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Ownership {
    state: Option<ConnectionState>,
    /// Retired connections whose hub state is not cleaned up yet. They outlive the state, since
    /// the next login must wait for them even if everyone between has left.
    retiring: Vec<Retiring>,
    /// Those of `retiring` that were served beside the owner, because the record had been lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rivals: Vec<Retiring>,
    displaced: Vec<Displaced>,
    /// Since when the user has had no state, while `displaced` is not empty.
    vacant_since: Option<Stamp>,
}

/// The owning instance, its connection to each hub, and its seats. It ends with the last of those.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ConnectionState {
    pub instance: InstanceId,
    pub hubs: Vec<(HubName, ConnectionId)>,
    seats: Vec<Seat>,
    /// Grows with each change of owner. It is a time, so it still orders owners after the record
    /// itself was lost.
    pub fence: Stamp,
    /// Empty if the state was made from a seat, and the instance has not connected since.
    tokens: Vec<Fingerprint>,
    /// The `jti` of its latest token, whose revocation ends the seats that are held for it.
    token_id: Option<Box<str>>,
}

/// A connection that asks for the user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Candidate {
    pub connection: ConnectionId,
    pub hub: HubName,
    pub instance: InstanceId,
    pub token: Fingerprint,
    pub token_id: Option<Box<str>>,
    /// When the client negotiated, or upgraded if it skipped that.
    pub began: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Retirement {
    /// The same instance connected to the same hub again.
    Reconnected,
    /// Another instance took the user. `by` tells this displacement from a later one.
    Displaced { by: ConnectionId },
}

impl Retirement {
    pub fn reason(self) -> CloseReason {
        match self {
            Self::Reconnected => CloseReason::Reconnected,
            Self::Displaced { .. } => CloseReason::Displaced,
        }
    }
}

/// A connection or a seat that has lost its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Retiring {
    pub connection: ConnectionId,
    pub why: Retirement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    FirstInstance,
    SameInstance,
    NewInstance,
    /// The candidate's instance was displaced and does not know it yet.
    StillDisplaced,
}

/// What a registration decided.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Verdict {
    pub outcome: Outcome,
    /// Connections to retire and wait for. The candidate itself is one if it lost.
    pub retire: Vec<Retiring>,
}

/// Why a candidate was turned away with the record unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Denial {
    Draining,
    Crowded,
    /// Another instance has the user, and keeps it.
    SecondLogin,
}

/// What happens when a user who is logged in connects from another client instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SecondLogin {
    /// The newcomer takes over, and the first instance is logged out on every hub.
    Displace,
    /// The newcomer is refused until the first instance's last connection has ended.
    Refuse,
    /// The newcomer is refused while the user has work in progress, and takes over otherwise.
    RefuseIfBusy,
}

/// What an unregistration removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Departure {
    Hub,
    LastHub,
    /// The connection was not the registered one.
    Stale,
}

impl Ownership {
    #[cfg(test)]
    pub fn state(&self) -> Option<&ConnectionState> {
        self.state.as_ref()
    }

    pub fn owner(&self) -> Option<&InstanceId> {
        let instance = self.state.as_ref().map(|state| &state.instance);
        instance.filter(|instance| !instance.is_nobody())
    }

    /// Whether `policy` lets the candidate register. An instance that was displaced and does not
    /// know it yet is let through, so that it is told.
    pub fn admits(
        &self,
        candidate: &Candidate,
        policy: SecondLogin,
        is_busy: bool,
    ) -> Result<(), Denial> {
        let owner_stays = match policy {
            SecondLogin::Displace => false,
            SecondLogin::Refuse => true,
            SecondLogin::RefuseIfBusy => is_busy,
        };
        let would_displace = self
            .owner()
            .is_some_and(|owner| *owner != candidate.instance)
            && self.displacer_of(candidate).is_none();
        if owner_stays && would_displace && !self.owner_was_kicked() {
            return Err(Denial::SecondLogin);
        }
        Ok(())
    }

    pub fn register(&mut self, candidate: &Candidate, now: Stamp) -> Result<Verdict, Denial> {
        if self.retiring.len() >= MAX_RETIRING {
            return Err(Denial::Crowded);
        }
        if let Some(by) = self.displacer_of(candidate) {
            let (connection, why) = (candidate.connection, Retirement::Displaced { by });
            return Ok(Verdict {
                outcome: Outcome::StillDisplaced,
                retire: vec![Retiring { connection, why }],
            });
        }
        let outcome = match self.owner() {
            None => Outcome::FirstInstance,
            Some(owner) if *owner == candidate.instance => Outcome::SameInstance,
            Some(_) => Outcome::NewInstance,
        };
        self.enter(candidate, now);
        let retire = self.retiring.clone();
        Ok(Verdict { outcome, retire })
    }

    /// Forgets a connection whose hub state is cleaned up, or a seat. Only its own entry goes.
    pub fn unregister(&mut self, connection: ConnectionId) -> Departure {
        self.retiring.retain(|old| old.connection != connection);
        self.rivals.retain(|old| old.connection != connection);
        let Some(state) = self.state.as_mut().filter(|state| state.holds(connection)) else {
            return Departure::Stale;
        };
        state.hubs.retain(|(_, held)| *held != connection);
        state.seats.retain(|seat| seat.id != connection);
        if state.ids().next().is_none() {
            self.state = None;
            self.forget_those_who_know();
            Departure::LastHub
        } else {
            Departure::Hub
        }
    }

    /// A registered connection has this token, from its login or from a refresh.
    pub fn note_token(&mut self, holder: &Candidate) {
        if let Some(state) = self.state.as_mut().filter(|it| it.holds(holder.connection)) {
            if !state.tokens.contains(&holder.token) {
                push_bounded(&mut state.tokens, holder.token, MAX_TOKENS);
            }
            state.token_id.clone_from(&holder.token_id);
        }
    }

    pub fn token_id(&self) -> Option<&str> {
        self.state.as_ref()?.token_id.as_deref()
    }

    /// Gives the candidate its hub's entry, retiring whatever stood in its way.
    fn enter(&mut self, candidate: &Candidate, now: Stamp) {
        let mut state = match self.state.take() {
            Some(state) if state.instance == candidate.instance => state,
            old => self.replace_owner(old, candidate, now),
        };
        let older = state.hubs.extract_if(.., |(hub, _)| *hub == candidate.hub);
        self.retire(older.map(|(_, id)| id), Retirement::Reconnected);
        let entry = (candidate.hub.clone(), candidate.connection);
        state.hubs.push(entry);
        self.state = Some(state);
        self.note_token(candidate);
    }

    fn replace_owner(
        &mut self,
        old: Option<ConnectionState>,
        new: &Candidate,
        now: Stamp,
    ) -> ConnectionState {
        let (mut state, by) = (ConnectionState::new(&new.instance, now), new.connection);
        state.tokens = self.readmit(&new.instance);
        if let Some(mut old) = old {
            let follows = |seat: &mut Seat| seat.follows_user && !seat.is_kicked;
            state.seats.extend(old.seats.extract_if(.., follows));
            state.fence = now.max(Stamp(old.fence.0 + 1));
            self.retire(old.ids(), Retirement::Displaced { by });
            if !old.instance.is_nobody() {
                self.remember(old, by);
            }
        }
        state
    }

    fn retire(&mut self, ids: impl IntoIterator<Item = ConnectionId>, why: Retirement) {
        let retired = |connection| Retiring { connection, why };
        self.retiring.extend(ids.into_iter().map(retired));
    }
}

/// Repairs, which only a cluster needs: a stored record can outlive a node, or be lost while its user
/// is still connected.
impl Ownership {
    pub fn retiring(&self) -> &[Retiring] {
        &self.retiring
    }

    pub fn rivals(&self) -> &[Retiring] {
        &self.rivals
    }

    /// Every connection and seat that the record names, registered or retiring.
    pub fn connections(&self) -> impl Iterator<Item = ConnectionId> {
        let registered = self.state.iter().flat_map(ConnectionState::ids);
        registered.chain(self.retiring.iter().map(|old| old.connection))
    }

    /// Brings a node's own copy up to date, so that it never writes the connection back as a claim.
    pub fn note_retirement(&mut self, old: Retiring) {
        if self.state.iter().any(|state| state.holds(old.connection)) {
            self.unregister(old.connection);
            self.retiring.push(old);
        }
    }

    /// Unregisters the connections that are `gone` without having said so.
    pub fn forget(&mut self, gone: impl Fn(ConnectionId) -> bool) {
        for connection in self
            .connections()
            .filter(|held| gone(*held))
            .collect::<Vec<_>>()
        {
            self.unregister(connection);
        }
    }

    /// Puts back the `alive` connections and seats that were in `remembered` and are missing here.
    /// Where two instances claim the user, the newer login wins.
    pub fn restore(&mut self, remembered: &Self, alive: impl Fn(ConnectionId) -> bool) {
        for old in remembered.retiring.iter().filter(|it| alive(it.connection)) {
            if self.connections().all(|held| held != old.connection) {
                self.retiring.push(*old);
            }
        }
        let Some(claim) = &remembered.state else {
            return;
        };
        let is_missing = |id| alive(id) && self.connections().all(|held| held != id);
        let Some(first) = claim.ids().find(|id| is_missing(*id)) else {
            return;
        };
        let mut claim = claim.clone();
        claim.hubs.retain(|(_, id)| is_missing(*id));
        claim.seats.retain(|seat| is_missing(seat.id));
        self.recall(remembered);
        let retired_before = self.retiring.len();
        let state = match self.state.take() {
            None => claim,
            Some(state) if state.instance == claim.instance => self.merge(state, claim),
            Some(state) if claim.fence > state.fence => self.overrule(claim, state, first),
            Some(state) => self.overrule(state, claim, first),
        };
        self.rivals.extend(&self.retiring[retired_before..]);
        self.readmit(&state.instance);
        self.state = Some(state);
    }

    /// Joins two states of one instance, keeping the newer connection to each hub.
    fn merge(&mut self, mut state: ConnectionState, claim: ConnectionState) -> ConnectionState {
        state.fence = state.fence.max(claim.fence);
        state.seats.extend(claim.seats);
        for (hub, connection) in claim.hubs {
            match state.hubs.iter_mut().find(|(held, _)| *held == hub) {
                Some((_, rival)) => {
                    self.retire([connection.min(*rival)], Retirement::Reconnected);
                    *rival = connection.max(*rival);
                }
                None => state.hubs.push((hub, connection)),
            }
        }
        state
    }

    fn overrule(
        &mut self,
        winner: ConnectionState,
        loser: ConnectionState,
        by: ConnectionId,
    ) -> ConnectionState {
        let known = self.displacer(&loser.instance);
        let by = known.unwrap_or(by);
        self.retire(loser.ids(), Retirement::Displaced { by });
        if known.is_none() {
            self.remember(loser, by);
        }
        winner
    }
}

impl ConnectionState {
    fn new(instance: &InstanceId, fence: Stamp) -> Self {
        Self {
            instance: instance.clone(),
            hubs: Vec::new(),
            seats: Vec::new(),
            fence,
            tokens: Vec::new(),
            token_id: None,
        }
    }

    /// Those of its connections and its seats.
    fn ids(&self) -> impl Iterator<Item = ConnectionId> {
        let connections = self.hubs.iter().map(|(_, id)| *id);
        connections.chain(self.seats.iter().map(|seat| seat.id))
    }

    fn holds(&self, id: ConnectionId) -> bool {
        self.ids().any(|held| held == id)
    }

    fn connection_to(&self, hub: &str) -> Option<ConnectionId> {
        let entry = self.hubs.iter().find(|(held, _)| **held == *hub);
        entry.map(|(_, id)| *id)
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, bound: usize) {
    if list.len() >= bound {
        list.remove(0);
    }
    list.push(item);
}
