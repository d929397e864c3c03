//! The instances that lost the user, and must not take them back before they know.
//!
//! A game in the background does not act on the notice, and reconnects after every close. So an
//! instance that does not know is remembered for as long as the user has state, and for [`MEMORY`]
//! after that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Candidate, ConnectionState, Ownership, push_bounded};
use crate::rules::ids::{ConnectionId, Fingerprint, InstanceId, Stamp};

/// Longer than a rollout or a takeover, and than the game's longest wait between two attempts.
pub(crate) const MEMORY: Duration = Duration::from_secs(180);
const MAX_DISPLACED: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Displaced {
    instance: InstanceId,
    tokens: Vec<Fingerprint>,
    by: ConnectionId,
    knew_at: Option<Stamp>,
}

impl Ownership {
    /// The instance that `by` displaced has itself closed a connection that was told.
    pub fn acknowledge(&mut self, by: ConnectionId, at: Stamp) {
        for displaced in self.displaced.iter_mut().filter(|it| it.by == by) {
            displaced.knew_at.get_or_insert(at);
        }
        self.forget_those_who_know();
    }

    /// Times how long the user has had no state. Call it before and after each change.
    pub fn age(&mut self, now: Stamp) {
        if self.state.is_none() && now.since(*self.vacant_since.get_or_insert(now)) >= MEMORY {
            self.displaced.clear();
        }
        if self.state.is_some() || self.displaced.is_empty() {
            self.vacant_since = None;
        }
    }

    /// The part of the record that must outlast the user's actor and its process, if there is any.
    pub fn memory(&self) -> Option<Self> {
        let unaware = self.displaced.iter().filter(|it| it.knew_at.is_none());
        let displaced = Vec::from_iter(unaware.cloned());
        (!displaced.is_empty()).then(|| Self {
            displaced,
            vacant_since: self.vacant_since,
            ..Self::default()
        })
    }

    /// Adds the displaced instances that only `other` knows of.
    pub fn recall(&mut self, other: &Self) {
        self.vacant_since = self.vacant_since.or(other.vacant_since);
        for displaced in &other.displaced {
            let instance = &displaced.instance;
            if self.owner() != Some(instance) && self.displacer(instance).is_none() {
                push_bounded(&mut self.displaced, displaced.clone(), MAX_DISPLACED);
            }
        }
    }

    pub(super) fn remember(&mut self, loser: ConnectionState, by: ConnectionId) {
        let displaced = Displaced {
            instance: loser.instance,
            tokens: loser.tokens,
            by,
            knew_at: None,
        };
        push_bounded(&mut self.displaced, displaced, MAX_DISPLACED);
    }

    /// The instance owns the user again. Gives the tokens that it had, since its old handshakes may
    /// still be in flight when it is displaced once more.
    pub(super) fn readmit(&mut self, instance: &InstanceId) -> Vec<Fingerprint> {
        let mut own = self.displaced.extract_if(.., |it| it.instance == *instance);
        own.next().map(|it| it.tokens).unwrap_or_default()
    }

    /// With no owner to displace, their handshakes that are still in flight do no harm.
    pub(super) fn forget_those_who_know(&mut self) {
        if self.state.is_none() {
            self.displaced.retain(|it| it.knew_at.is_none());
        }
    }

    pub(super) fn displacer(&self, instance: &InstanceId) -> Option<ConnectionId> {
        let own = self.displaced.iter().find(|it| it.instance == *instance);
        own.map(|it| it.by)
    }

    /// Who displaced the candidate's instance, if the candidate began before that was known.
    pub(super) fn displacer_of(&self, candidate: &Candidate) -> Option<ConnectionId> {
        self.displaced
            .iter()
            .filter(|it| it.instance == candidate.instance)
            .filter(|it| it.tokens.is_empty() || it.tokens.contains(&candidate.token))
            .find(|it| it.knew_at.is_none_or(|knew| candidate.began < knew))
            .map(|it| it.by)
    }
}
