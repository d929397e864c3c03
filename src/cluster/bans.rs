//! Bans and revocations in Redis: a sorted set of `user:<id>` and `token:<jti>`, scored by the
//! microsecond at which each ends, or infinity. Every node also keeps a copy, which logins read.
//!
//! Redis and every node remember when the latest names were changed. So a node that was cut off
//! finds what it has missed without reading the whole list, and after a loss of data the later
//! change wins, even if it is a lift.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::Cmd;
use smol_str::SmolStr;

use super::redis::{Lua, Redis, SLICE, command};
use crate::auth::denylist::{Denylist, Subject, Until};
use crate::backplane::Unavailable;
use crate::environment::Environment;
use crate::rules::ids::Stamp;

const CHANGES_KEPT: usize = 50_000;
/// Stands for the time of a change that is no longer remembered.
pub(super) const LONG_AGO: Stamp = Stamp(0);

pub(super) struct Bans {
    env: Arc<Environment>,
    redis: Arc<Redis>,
    pub list: Arc<Denylist>,
    changes: Mutex<BTreeMap<SmolStr, Stamp>>,
}

/// A ban's end or `None` for a lift, the name, and the time of the change.
pub(super) type Change = (Option<Until>, SmolStr, Stamp);

impl Bans {
    pub fn new(env: Arc<Environment>, redis: Arc<Redis>, list: Arc<Denylist>) -> Self {
        let changes = Mutex::default();
        Self {
            env,
            redis,
            list,
            changes,
        }
    }

    /// Stores a ban, or with `None`, a lift. Gives its time, which orders the subject's changes.
    pub async fn change(
        &self,
        subject: &Subject,
        ban: Option<Until>,
    ) -> Result<Stamp, Unavailable> {
        if ban.is_some() && self.redis.health.is_full() {
            return Err(Unavailable);
        }
        let (key, now) = (self.redis.names.home("bans"), self.env.clock.now());
        self.redis
            .write(command("ZREMRANGEBYSCORE", (key, "-inf", now.0)));
        let change = [(ban, subject.name(), now)];
        self.redis
            .query(self.script(true, &change))
            .await
            .map(Stamp)
    }

    /// False if this node knows of a later change, as two from different nodes come in any order.
    pub fn note_change(&self, subject: &Subject, at: Stamp) -> bool {
        let is_latest = self.changes.lock().get(&subject.name()) <= Some(&at);
        if is_latest {
            self.remember(subject.name(), at);
        }
        is_latest
    }

    /// Puts another node's change in force here. False if a later one already is.
    pub fn apply(&self, subject: &Subject, ban: Option<Until>, at: Stamp) -> bool {
        let is_latest = self.note_change(subject, at);
        if is_latest {
            self.list.set(subject, ban, self.env.clock.now());
        }
        is_latest
    }

    fn remember(&self, name: SmolStr, at: Stamp) {
        let mut changes = self.changes.lock();
        changes.insert(name, at);
        if changes.len() > 2 * CHANGES_KEPT {
            let mut times = Vec::from_iter(changes.values().copied());
            let (_, oldest_kept, _) = times.select_nth_unstable(CHANGES_KEPT);
            changes.retain(|_, at| at >= oldest_kept);
        }
    }

    /// All that this node knows, in Redis's order, in which Redis inserts it fastest.
    pub fn known(&self) -> Vec<Change> {
        let (now, changes) = (self.env.clock.now(), self.changes.lock().clone());
        let mut known = Vec::new();
        self.list.for_each(now, |subject, until| {
            if !changes.contains_key(&subject.name()) {
                known.push((Some(until), subject.name(), LONG_AGO));
            }
        });
        known.sort_unstable();
        for (name, at) in changes {
            let ban = Subject::from_name(&name).and_then(|it| self.list.get(&it, now));
            known.push((ban, name, at));
        }
        known
    }

    /// A later change that Redis knows wins over these.
    pub async fn store_old(&self, changes: &[Change]) -> Result<(), Unavailable> {
        self.redis.query(self.script(false, changes)).await
    }

    fn script(&self, are_new: bool, changes: &[Change]) -> Cmd {
        let keys = ["bans", "ban-changes"].map(|name| self.redis.names.home(name));
        let mut store = Lua::StoreBans.call(&keys, (are_new, CHANGES_KEPT));
        for (ban, name, at) in changes {
            let score = ban.map(|until| until.map_or("inf".to_owned(), |it| it.0.to_string()));
            store.arg((name.as_str(), score.unwrap_or_default(), at.0));
        }
        store
    }

    /// Applies the changes that this node has missed. False if there may be more than Redis
    /// remembers.
    pub async fn load_changes(&self) -> Result<bool, Unavailable> {
        let (names, mut missed) = (&self.redis.names, 0);
        let is_news = |(name, at): &(String, f64)| {
            self.changes.lock().get(&**name) < Some(&Stamp(*at as u64))
        };
        let apply = async |mut page: Vec<(String, f64)>| {
            page.retain(is_news);
            if page.is_empty() {
                return Ok(());
            }
            missed += page.len();
            let changed = Vec::from_iter(page.iter().map(|(name, _)| name));
            let scores = self
                .redis
                .query::<Vec<Option<f64>>>(command("ZMSCORE", (names.home("bans"), changed)));
            // A request may have brought a later change meanwhile.
            for ((name, at), score) in page
                .into_iter()
                .zip(scores.await?)
                .filter(|it| is_news(&it.0))
            {
                if let Some(subject) = Subject::from_name(&name) {
                    let now = self.env.clock.now();
                    self.list.set(&subject, score.map(until), now);
                    self.remember(name.into(), Stamp(at as u64));
                }
            }
            Ok(())
        };
        self.redis
            .scan("ZSCAN", &names.home("ban-changes"), apply)
            .await?;
        Ok(missed < CHANGES_KEPT)
    }

    /// Makes this node's copy the same as Redis's.
    pub async fn load_all(&self) -> Result<(), Unavailable> {
        // This may run beside calls, which growing or freeing a long list here would hold up.
        let mut stored = HashMap::with_capacity(self.list.len());
        let replacement = self.list.begin_replacing();
        let add = async |page: Vec<(String, f64)>| {
            let entry =
                |(name, score): &(String, f64)| Some((Subject::from_name(name)?, until(*score)));
            stored.extend(page.iter().filter_map(entry));
            Ok(())
        };
        self.redis
            .scan("ZSCAN", &self.redis.names.home("bans"), add)
            .await?;
        let old = replacement.finish(stored);
        if old.len() > SLICE {
            self.redis
                .connector
                .run_apart("bans", async { drop(old) }.boxed());
        }
        Ok(())
    }
}

pub(super) fn until(score: f64) -> Until {
    (score < f64::INFINITY).then_some(Stamp(score as u64))
}
