//! The token bucket behind every rate limit.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// The longest time that a bucket can need to fill. It keeps the arithmetic on instants in range.
const CENTURY: Duration = Duration::from_hours(876_600);

/// A rate limit: a bucket of tokens that starts full and refills at a steady pace.
///
/// A token stands for whatever is limited, such as a call or a byte. The bucket reads no clock, so
/// each method takes the time. Pass tokio's `Instant::now()`, which follows a test's paused clock.
///
/// ```
/// use std::time::Duration;
/// use tokio::time::Instant;
///
/// // Three messages at once, and then one a second.
/// let mut messages = oneseat::TokenBucket::new(3, Duration::from_secs(1));
/// let now = Instant::now();
/// assert!(messages.try_take(3, now));
/// assert!(!messages.try_take(1, now));
/// assert!(messages.try_take(1, now + Duration::from_secs(1)));
/// ```
#[derive(Clone, Debug)]
pub struct TokenBucket {
    capacity: u32,
    refill_interval: Duration,
    /// When the bucket will be full again, or `None` if it was never used.
    full_at: Option<Instant>,
}

impl TokenBucket {
    /// A full bucket that holds `capacity` tokens, and regains one every `refill_interval`.
    /// A capacity of zero counts as one.
    pub const fn new(capacity: u32, refill_interval: Duration) -> Self {
        Self {
            capacity,
            refill_interval,
            full_at: None,
        }
    }

    /// Takes `tokens` if the bucket holds that many, and says whether it did.
    #[must_use]
    pub fn try_take(&mut self, tokens: u32, now: impl Into<Instant>) -> bool {
        let mut after = self.clone();
        let allowed = after.take(tokens, now).is_zero();
        if allowed {
            *self = after;
        }
        allowed
    }

    /// Takes `tokens` even if the bucket holds fewer, and returns how long the refill needs to make
    /// up the shortfall. Sleep for that long to slow a client down instead of refusing it.
    pub fn take(&mut self, tokens: u32, now: impl Into<Instant>) -> Duration {
        let now = now.into();
        let cost = self.refill_interval.saturating_mul(tokens);
        let until_full = self.time_until_full(now).saturating_add(cost);
        self.full_at = Some(now + until_full.min(CENTURY));
        until_full.saturating_sub(self.refill_interval.saturating_mul(self.capacity.max(1)))
    }

    /// Whether every token is back. A full bucket is the same as a new one, and need not be kept.
    pub fn is_full(&self, now: impl Into<Instant>) -> bool {
        self.time_until_full(now.into()).is_zero()
    }

    /// Whether the bucket holds less than one token.
    pub fn is_empty(&self, now: impl Into<Instant>) -> bool {
        !self.clone().try_take(1, now)
    }

    fn time_until_full(&self, now: Instant) -> Duration {
        self.full_at.unwrap_or(now).saturating_duration_since(now)
    }
}

/// Time in which a client's calls could not be served. The calls that piled up meanwhile are paid
/// for with it, and not from the client's bucket. What is not spent fades as time passes.
#[derive(Default)]
pub(crate) struct LostTime {
    /// What is left is the time from now until then.
    fades_at: Cell<Option<Instant>>,
}

impl LostTime {
    /// A shorter wait piles up less than a bucket holds.
    const LEAST: Duration = Duration::from_millis(100);
    const MOST: Duration = Duration::from_secs(60);

    /// No call could be served from `since` until `now`.
    pub fn add(&self, since: Instant, now: Instant) {
        if now - since >= Self::LEAST {
            let earlier = self.fades_at.get().unwrap_or(since) - since;
            let left = Self::MOST.min(earlier + (now - since));
            self.fades_at.set(Some(now + left));
        }
    }

    pub fn try_spend(&self, cost: Duration, now: Instant) -> bool {
        let Some(fades_at) = self.fades_at.get().filter(|at| *at >= now + cost) else {
            return false;
        };
        self.fades_at.set(Some(fades_at - cost));
        true
    }
}
