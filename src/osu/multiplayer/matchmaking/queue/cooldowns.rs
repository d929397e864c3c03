//! What players may not do for a while. A cooldown outlasts the player's place in the queue.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Deadline;

/// How many may run, so that the queue can be saved. Further ones do not start.
const MAX_RUNNING: usize = 8000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Cooldown {
    /// This user may not search in any pool.
    Ban(i32),
    /// This user may not issue another duel.
    Challenge(i32),
    /// In this pool, these two users are not paired. The lower id comes first.
    Rematch(i32, [i32; 2]),
}

impl Cooldown {
    pub fn rematch(pool: i32, [one, other]: [i32; 2]) -> Self {
        Self::Rematch(pool, [one.min(other), one.max(other)])
    }
}

/// The time at which each cooldown ends.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cooldowns(BTreeMap<Cooldown, Deadline>);

impl Cooldowns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A cooldown that is running already is never shortened.
    pub fn start(&mut self, cooldown: Cooldown, until: Instant) {
        if self.0.len() < MAX_RUNNING {
            let end = self.0.entry(cooldown).or_insert(until.into());
            *end = Deadline::from(until).max(*end);
        }
    }

    pub fn time_left(&self, cooldown: Cooldown, now: Instant) -> Option<Duration> {
        let end = Instant::from(*self.0.get(&cooldown)?);
        (now < end).then(|| end - now)
    }

    pub fn is_running(&self, cooldown: Cooldown, now: Instant) -> bool {
        self.time_left(cooldown, now).is_some()
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.retain(|_, end| now < Instant::from(*end));
    }
}
