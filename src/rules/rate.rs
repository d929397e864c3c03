//! A rate limit small enough to keep one in every connection.

use std::time::Duration;

/// A token bucket, kept as the time at which it is full again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowance {
    full_at: Duration,
}

impl Allowance {
    /// Takes one of `count` turns per `period`. `now` is the time since any fixed moment.
    pub fn take(&mut self, count: u32, period: Duration, now: Duration) -> bool {
        let full_at = self.full_at.max(now) + period / count.max(1);
        let allowed = full_at <= now + period;
        if allowed {
            self.full_at = full_at;
        }
        allowed
    }
}
