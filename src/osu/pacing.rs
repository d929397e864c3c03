//! How fast one user may make the server send to others.
//!
//! A client whose outbound queue fills is cut, so without these rates a sender could get everyone
//! who listens to them cut.

use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::UserId;
use crate::encoding::{self, Layout, Protocol};

/// How many users a [`Limiter`] remembers. Past it, the least recent gets a fresh allowance.
const MAX_USERS: usize = 100_000;

/// The size of a value in whichever protocol makes it larger.
pub(super) fn wire_size(value: &impl Serialize) -> usize {
    let size = |protocol| {
        encoding::to_vec(protocol, Layout::Positional, value).map_or(usize::MAX, |sent| sent.len())
    };
    size(Protocol::Json).max(size(Protocol::MessagePack))
}

/// An allowance of units, such as calls or bytes.
#[derive(Clone, Copy)]
pub(super) struct Rate {
    pub burst: u32,
    pub then_every: Duration,
}

/// How much of a [`Rate`] someone has used, kept as the time at which all of it is back.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage(Option<Instant>);

impl Usage {
    pub(super) fn is_exhausted(mut self, rate: Rate, now: Instant) -> bool {
        !self.spend(rate, 1, now).is_zero()
    }

    pub(super) fn is_restored(self, now: Instant) -> bool {
        self.0.is_none_or(|time| time <= now)
    }

    /// Gives the time until the rate has caught up with what was spent.
    pub(super) fn spend(&mut self, rate: Rate, units: usize, now: Instant) -> Duration {
        let cost = rate.then_every * u32::try_from(units).unwrap_or(u32::MAX);
        let restored_at = self.0.map_or(now, |time| time.max(now)) + cost;
        self.0 = Some(restored_at);
        (restored_at - now).saturating_sub(rate.then_every * rate.burst)
    }
}

/// A [`Rate`] for each user of a hub. Reconnecting gains nothing, and an idle user costs nothing.
pub(super) struct Limiter {
    rate: Rate,
    users: Mutex<LruCache<UserId, Usage>>,
}

impl Limiter {
    pub(super) fn new(rate: Rate) -> Self {
        // A bounded cache would allocate its whole table at once.
        let users = Mutex::new(LruCache::unbounded());
        Self { rate, users }
    }

    pub(super) fn is_exhausted(&self, user: &UserId) -> bool {
        let usage = self.users.lock().peek(user).copied();
        usage.is_some_and(|usage| usage.is_exhausted(self.rate, Instant::now()))
    }

    /// Spends, and sleeps for as long as the user is over the rate. A connection's calls run in
    /// order, so the later ones wait too and none is lost.
    pub(super) async fn pace(&self, user: &UserId, units: usize) {
        let wait = self.spend(user, units);
        if !wait.is_zero() {
            // Boxed, or the timer would enlarge every call that might wait.
            Box::pin(sleep(wait)).await;
        }
    }

    /// As [`Usage::spend`].
    pub(super) fn spend(&self, user: &UserId, units: usize) -> Duration {
        let (mut users, now) = (self.users.lock(), Instant::now());
        let usage = users.get_or_insert_mut_ref(user, Usage::default);
        let wait = usage.spend(self.rate, units, now);
        while let Some((_, oldest)) = users.peek_lru()
            && (oldest.is_restored(now) || users.len() > MAX_USERS)
        {
            users.pop_lru();
        }
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate {
        burst: 3,
        then_every: Duration::from_secs(1),
    };

    #[tokio::test(start_paused = true)]
    async fn a_user_waits_for_what_exceeds_their_own_burst() {
        let limiter = Limiter::new(RATE);
        let waits = [("a", 3), ("a", 2), ("b", 3), ("a", 0)]
            .map(|(user, units)| limiter.spend(&user.into(), units).as_secs());
        assert_eq!(waits, [0, 2, 0, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn users_are_bounded_and_forgotten_once_their_allowance_is_back() {
        let limiter = Limiter::new(RATE);
        for user in 0..=MAX_USERS {
            limiter.spend(&user.to_string().as_str().into(), 1);
        }
        assert_eq!(limiter.users.lock().len(), MAX_USERS);

        sleep(RATE.then_every).await;
        limiter.spend(&"late".into(), 1);
        assert_eq!(limiter.users.lock().len(), 1);
    }
}
