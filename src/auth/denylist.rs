//! Banned users and revoked tokens.

use std::collections::HashMap;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::auth::Claims;
use crate::auth::refusal::Refusal;
use crate::rules::ids::{Stamp, UserId};

/// Nothing in force is ever dropped to make room; a further entry is refused instead.
pub(crate) const MAX_ENTRIES: usize = if cfg!(test) { 1000 } else { 1_000_000 };

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Subject {
    User(UserId),
    /// By `jti`.
    Token(String),
}

impl Subject {
    /// `user:<id>` or `token:<jti>`, as Redis stores it and the admin API sorts it.
    pub fn name(&self) -> SmolStr {
        match self {
            Self::User(user) => format_smolstr!("user:{user}"),
            Self::Token(id) => format_smolstr!("token:{id}"),
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        match name.split_once(':')? {
            ("user", user) => Some(Self::User(user.into())),
            ("token", id) => Some(Self::Token(id.to_owned())),
            _ => None,
        }
    }
}

/// When an entry ends, or `None` for one that stays until it is lifted.
pub(crate) type Until = Option<Stamp>;

#[derive(Default)]
pub(crate) struct Denylist {
    entries: RwLock<HashMap<Subject, Until>>,
    /// While a replacement is being read, the entries that were added or removed meanwhile.
    edited: Mutex<Option<Vec<Subject>>>,
}

/// A replacement of the whole list, which keeps the edits made since it began.
pub(crate) struct Replacement<'a>(&'a Denylist);

impl Replacement<'_> {
    /// Gives the old list.
    pub fn finish(self, mut stored: HashMap<Subject, Until>) -> HashMap<Subject, Until> {
        let mut entries = self.0.entries.write();
        for subject in self.0.edited.lock().take().unwrap_or_default() {
            match entries.get(&subject) {
                Some(until) => stored.insert(subject, *until),
                None => stored.remove(&subject),
            };
        }
        std::mem::replace(&mut *entries, stored)
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        self.0.edited.lock().take();
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{MAX_ENTRIES} bans and revocations are in force; lift some first")]
pub(crate) struct DenylistFull;

impl Denylist {
    pub fn check(&self, claims: &Claims, now: Stamp) -> Result<(), Refusal> {
        let is_denied = |subject: Subject| self.get(&subject, now).is_some();
        match claims.token_id() {
            _ if is_denied(Subject::User(claims.user().clone())) => Err(Refusal::Banned),
            Some(id) if is_denied(Subject::Token(id.to_owned())) => Err(Refusal::Revoked),
            _ => Ok(()),
        }
    }

    /// The entry in force, if any.
    pub fn get(&self, subject: &Subject, now: Stamp) -> Option<Until> {
        self.entries
            .read()
            .get(subject)
            .copied()
            .filter(|until| in_force(*until, now))
    }

    /// Asked before an entry is stored, so that whatever is stored is in force.
    pub fn check_room(&self, subject: &Subject, now: Stamp) -> Result<(), DenylistFull> {
        let mut entries = self.entries.write();
        if entries.len() >= MAX_ENTRIES {
            entries.retain(|_, until| in_force(*until, now));
        }
        let has_room = entries.len() < MAX_ENTRIES || entries.contains_key(subject);
        has_room.then_some(()).ok_or(DenylistFull)
    }

    /// Adds or changes an entry, or with `None`, lifts it.
    pub fn set(&self, subject: &Subject, denied: Option<Until>, now: Stamp) {
        let mut entries = self.entries.write();
        if let Some(edited) = &mut *self.edited.lock() {
            edited.push(subject.clone());
        }
        let Some(until) = denied else {
            entries.remove(subject);
            return;
        };
        if entries.len() == entries.capacity() {
            entries.retain(|_, until| in_force(*until, now));
        }
        entries.insert(subject.clone(), until);
    }

    pub fn len(&self) -> usize {
        self.entries.read().len()
    }

    /// Visits the entries in force.
    pub fn for_each(&self, now: Stamp, mut visit: impl FnMut(&Subject, Until)) {
        let entries = self.entries.read();
        let in_force = entries.iter().filter(|(_, until)| in_force(**until, now));
        in_force.for_each(|(subject, until)| visit(subject, *until));
    }

    pub fn begin_replacing(&self) -> Replacement<'_> {
        *self.edited.lock() = Some(Vec::new());
        Replacement(self)
    }
}

fn in_force(until: Until, now: Stamp) -> bool {
    until.is_none_or(|until| now < until)
}
