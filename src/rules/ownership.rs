//! The rule: which client instance owns a user, and through which connections.
//!
//! The user's actor changes the [`Ownership`] with these methods, alone or in a cluster.

mod reservation;

use serde::{Deserialize, Serialize};

use super::ids::{ConnectionId, Fingerprint, HubName, InstanceId, Stamp};

/// How many displaced instances are remembered, and how many tokens of each instance.
const MAX_DISPLACED: usize = 32;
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
}

/// The owning instance and its connection to each hub.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ConnectionState {
    pub instance: InstanceId,
    pub hubs: Vec<(HubName, ConnectionId)>,
    /// Grows with each change of owner. It is a time, so it still orders owners after the record
    /// itself was lost.
    pub fence: Stamp,
    tokens: Vec<Fingerprint>,
    displaced: Vec<Displaced>,
}

/// An instance that lost the user, and must not take it back before it knows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Displaced {
    instance: InstanceId,
    tokens: Vec<Fingerprint>,
    by: ConnectionId,
    knew_at: Option<Stamp>,
}

/// A connection that asks for the user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Candidate {
    pub connection: ConnectionId,
    pub hub: HubName,
    pub instance: InstanceId,
    pub token: Fingerprint,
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
        let would_displace = self.state.as_ref().is_some_and(|state| {
            state.instance != candidate.instance && state.displacer_of(candidate).is_none()
        });
        if owner_stays && would_displace && !self.owner_was_kicked() {
            return Err(Denial::SecondLogin);
        }
        Ok(())
    }

    pub fn register(&mut self, candidate: &Candidate, now: Stamp) -> Result<Verdict, Denial> {
        if self.retiring.len() >= MAX_RETIRING {
            return Err(Denial::Crowded);
        }
        let outcome = match &self.state {
            None => Outcome::FirstInstance,
            Some(state) if state.instance == candidate.instance => Outcome::SameInstance,
            Some(state) => match state.displacer_of(candidate) {
                Some(by) => return Ok(Verdict::still_displaced(candidate, by)),
                None => Outcome::NewInstance,
            },
        };
        self.enter(candidate, now);
        let retire = self.retiring.clone();
        Ok(Verdict { outcome, retire })
    }

    /// Forgets a connection whose hub state is cleaned up. Only its own entry goes.
    pub fn unregister(&mut self, connection: ConnectionId) -> Departure {
        self.retiring.retain(|old| old.connection != connection);
        let Some(state) = self.state.as_mut().filter(|state| state.holds(connection)) else {
            return Departure::Stale;
        };
        state.hubs.retain(|(_, held)| *held != connection);
        if state.hubs.is_empty() {
            self.state = None;
            Departure::LastHub
        } else {
            Departure::Hub
        }
    }

    /// The instance that `by` displaced has itself closed a connection that was told.
    pub fn acknowledge(&mut self, by: ConnectionId, at: Stamp) {
        let records = self.state.iter_mut().flat_map(|state| &mut state.displaced);
        for record in records.filter(|record| record.by == by) {
            record.knew_at.get_or_insert(at);
        }
    }

    /// Gives the candidate its hub's entry, retiring whatever stood in its way.
    fn enter(&mut self, candidate: &Candidate, now: Stamp) {
        let mut state = match self.state.take() {
            None => ConnectionState::new(candidate, now),
            Some(state) if state.instance == candidate.instance => state,
            Some(old) => self.displace(old, candidate, now),
        };
        let older = state.hubs.extract_if(.., |(hub, _)| *hub == candidate.hub);
        self.retire(older, Retirement::Reconnected);
        let entry = (candidate.hub.clone(), candidate.connection);
        state.hubs.push(entry);
        if !state.tokens.contains(&candidate.token) {
            push_bounded(&mut state.tokens, candidate.token, MAX_TOKENS);
        }
        self.state = Some(state);
    }

    fn displace(&mut self, old: ConnectionState, new: &Candidate, now: Stamp) -> ConnectionState {
        let by = new.connection;
        self.retire(old.hubs, Retirement::Displaced { by });

        let mut state = ConnectionState::new(new, now.max(Stamp(old.fence.0 + 1)));
        state.displaced = old.displaced;
        let returning = |record: &mut Displaced| record.instance == new.instance;
        for record in state.displaced.extract_if(.., returning) {
            // Its old handshakes may still be in flight when it is displaced again.
            state.tokens = record.tokens;
        }
        state.remember(old.instance, old.tokens, by);
        state
    }

    fn retire(&mut self, hubs: impl IntoIterator<Item = (HubName, ConnectionId)>, why: Retirement) {
        let retired = |(_, connection)| Retiring { connection, why };
        self.retiring.extend(hubs.into_iter().map(retired));
    }
}

/// Repairs, which only a cluster needs: a stored record can outlive a node, or be lost while its user
/// is still connected.
impl Ownership {
    pub fn retiring(&self) -> &[Retiring] {
        &self.retiring
    }

    /// Every connection that the record names, registered or retiring.
    pub fn connections(&self) -> impl Iterator<Item = ConnectionId> {
        let registered = self
            .state
            .iter()
            .flat_map(|state| &state.hubs)
            .map(|(_, held)| *held);
        registered.chain(self.retiring.iter().map(|old| old.connection))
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

    /// Puts back the `alive` connections that were registered in `remembered` and are missing here.
    /// Where two instances claim the user, the newer login wins.
    pub fn restore(&mut self, remembered: &Self, alive: impl Fn(ConnectionId) -> bool) {
        let Some(claim) = &remembered.state else {
            return;
        };
        for (hub, connection) in &claim.hubs {
            if alive(*connection) && !self.connections().any(|held| held == *connection) {
                self.restore_one(claim, hub, *connection);
            }
        }
    }

    fn restore_one(&mut self, claim: &ConnectionState, hub: &HubName, connection: ConnectionId) {
        let entry = (hub.clone(), connection);
        let mut restored = ConnectionState {
            hubs: vec![entry.clone()],
            ..claim.clone()
        };
        let Some(mut state) = self.state.take() else {
            self.state = Some(restored);
            return;
        };
        if state.instance == claim.instance {
            state.fence = state.fence.max(claim.fence);
            let rival = state.hubs.iter_mut().find(|(held, _)| held == hub);
            match rival {
                Some((_, rival)) => {
                    let older = (hub.clone(), connection.min(*rival));
                    *rival = connection.max(*rival);
                    self.retire([older], Retirement::Reconnected);
                }
                None => state.hubs.push(entry),
            }
        } else {
            if claim.fence > state.fence {
                std::mem::swap(&mut state, &mut restored);
            }
            let loser = restored;
            let known = state
                .displaced
                .iter()
                .find(|record| record.instance == loser.instance);
            let by = known.map_or(connection, |record| record.by);
            if known.is_none() {
                state.remember(loser.instance, loser.tokens, by);
            }
            self.retire(loser.hubs, Retirement::Displaced { by });
        }
        self.state = Some(state);
    }
}

impl ConnectionState {
    fn remember(&mut self, instance: InstanceId, tokens: Vec<Fingerprint>, by: ConnectionId) {
        let record = Displaced {
            instance,
            tokens,
            by,
            knew_at: None,
        };
        push_bounded(&mut self.displaced, record, MAX_DISPLACED);
    }

    fn new(candidate: &Candidate, fence: Stamp) -> Self {
        Self {
            instance: candidate.instance.clone(),
            hubs: Vec::new(),
            fence,
            tokens: Vec::new(),
            displaced: Vec::new(),
        }
    }

    pub fn holds(&self, connection: ConnectionId) -> bool {
        self.hubs.iter().any(|(_, held)| *held == connection)
    }

    /// Who displaced the candidate's instance, if the candidate began before that was known.
    fn displacer_of(&self, candidate: &Candidate) -> Option<ConnectionId> {
        self.displaced
            .iter()
            .filter(|record| record.instance == candidate.instance)
            .filter(|record| record.tokens.contains(&candidate.token))
            .find(|record| record.knew_at.is_none_or(|knew| candidate.began < knew))
            .map(|record| record.by)
    }
}

impl Verdict {
    fn still_displaced(candidate: &Candidate, by: ConnectionId) -> Self {
        Self {
            outcome: Outcome::StillDisplaced,
            retire: vec![Retiring {
                connection: candidate.connection,
                why: Retirement::Displaced { by },
            }],
        }
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, bound: usize) {
    if list.len() >= bound {
        list.remove(0);
    }
    list.push(item);
}
