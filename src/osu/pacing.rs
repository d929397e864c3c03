//! Rate limits on how much one user may make the server send to others.
//!
//! The server disconnects a client whose outbound queue is full. Without these limits, one fast
//! sender could get everyone who listens to them disconnected.

use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::encoding::{self, Layout, Protocol};
use crate::{TokenBucket, UserId};

/// The game answers `Server is shutting down.` by reconnecting and repeating the call at once.
pub(super) const REFUSAL_DELAY: Duration = Duration::from_secs(2);

/// How many users a [`Limiter`] remembers. Past it, the least recent gets a full bucket.
const MAX_USERS: usize = 100_000;

/// The size of a value in whichever protocol makes it larger.
pub(super) fn wire_size(value: &impl Serialize) -> usize {
    let size = |protocol| {
        encoding::to_vec(protocol, Layout::Positional, value).map_or(usize::MAX, |sent| sent.len())
    };
    size(Protocol::Json).max(size(Protocol::MessagePack))
}

/// A token bucket for each user of a hub. Buckets outlive connections, so reconnecting does not
/// refill one. Full buckets are dropped, so an idle user takes no memory.
pub(super) struct Limiter {
    /// The full bucket that each user starts with.
    initial: TokenBucket,
    users: Mutex<LruCache<UserId, TokenBucket>>,
}

impl Limiter {
    pub(super) fn new(initial: TokenBucket) -> Self {
        // A bounded cache would allocate its whole table at once.
        let users = Mutex::new(LruCache::unbounded());
        Self { initial, users }
    }

    pub(super) fn is_exhausted(&self, user: &UserId) -> bool {
        let (users, now) = (self.users.lock(), Instant::now());
        users.peek(user).is_some_and(|bucket| bucket.is_empty(now))
    }

    /// Spends tokens, and sleeps for as long as the user is over the rate. A connection's calls run
    /// in order, so the later ones wait too and none is lost.
    pub(super) async fn pace(&self, user: &UserId, tokens: usize) {
        let wait = self.spend(user, tokens);
        if !wait.is_zero() {
            // The timer is boxed, or it would enlarge the future of every call that might wait.
            Box::pin(sleep(wait)).await;
        }
    }

    /// Spends tokens even if the user has too few, and returns how long they should wait.
    pub(super) fn spend(&self, user: &UserId, tokens: usize) -> Duration {
        let (mut users, now) = (self.users.lock(), Instant::now());
        let bucket = users.get_or_insert_mut_ref(user, || self.initial.clone());
        let wait = bucket.take(tokens.try_into().unwrap_or(u32::MAX), now);
        while let Some((_, oldest)) = users.peek_lru()
            && (oldest.is_full(now) || users.len() > MAX_USERS)
        {
            users.pop_lru();
        }
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: TokenBucket = TokenBucket::new(3, Duration::from_secs(1));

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

        sleep(Duration::from_secs(1)).await;
        limiter.spend(&"late".into(), 1);
        assert_eq!(limiter.users.lock().len(), 1);
    }
}
