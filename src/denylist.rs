//! Banned users and revoked tokens.

use std::collections::HashMap;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::auth::Claims;
use crate::refusal::Refusal;
use crate::rules::ids::{Stamp, UserId};

/// Nothing in force is ever dropped to make room; a further entry is refused instead.
const MAX_ENTRIES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Subject {
    User(UserId),
    /// By `jti`.
    Token(String),
}

/// When an entry ends, or `None` for one that stays until it is lifted.
pub(crate) type Until = Option<Stamp>;

#[derive(Default)]
pub(crate) struct Denylist(RwLock<HashMap<Subject, Until>>);

#[derive(Debug, thiserror::Error)]
#[error("{MAX_ENTRIES} bans and revocations are in force; lift some first")]
pub(crate) struct DenylistFull;

impl Denylist {
    pub fn check(&self, claims: &Claims, now: Stamp) -> Result<(), Refusal> {
        if self
            .get(&Subject::User(claims.user().clone()), now)
            .is_some()
        {
            return Err(Refusal::Banned);
        }
        match claims
            .token_id()
            .and_then(|id| self.get(&Subject::Token(id.to_owned()), now))
        {
            Some(_) => Err(Refusal::Revoked),
            None => Ok(()),
        }
    }

    /// The entry in force, if any.
    pub fn get(&self, subject: &Subject, now: Stamp) -> Option<Until> {
        self.0
            .read()
            .get(subject)
            .copied()
            .filter(|until| in_force(*until, now))
    }

    pub fn insert(&self, subject: Subject, until: Until, now: Stamp) -> Result<(), DenylistFull> {
        let mut entries = self.0.write();
        if entries.len() >= entries.capacity().min(MAX_ENTRIES) {
            entries.retain(|_, until| in_force(*until, now));
        }
        if entries.len() >= MAX_ENTRIES && !entries.contains_key(&subject) {
            return Err(DenylistFull);
        }
        entries.insert(subject, until);
        Ok(())
    }

    pub fn remove(&self, subject: &Subject) {
        self.0.write().remove(subject);
    }
}

fn in_force(until: Until, now: Stamp) -> bool {
    until.is_none_or(|until| now < until)
}
