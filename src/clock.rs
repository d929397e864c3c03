//! A node's time of day, which follows tokio's clock so that tests can pause it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use crate::rules::ids::Stamp;

const MAX_LEAD: Duration = Duration::from_millis(100);

pub(crate) struct Clock {
    origin: Instant,
    /// The time of day at `origin`.
    origin_stamp: AtomicU64,
    last: AtomicU64,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            origin_stamp: time_of_day().0.into(),
            last: 0.into(),
        }
    }

    pub fn uptime(&self) -> Duration {
        self.origin.elapsed()
    }

    /// Later than every stamp given before, even while the clock stands still.
    pub fn now(&self) -> Stamp {
        let reading = self.origin_stamp.load(Relaxed) + micros(self.uptime());
        let next = |last: u64| reading.max(last + 1);
        Stamp(next(self.last.update(Relaxed, Relaxed, next)))
    }

    /// Follows the cluster's clock, which read `time` somewhere within the last `round_trip`.
    pub fn set(&self, time: Stamp, round_trip: Duration) {
        let uptime = micros(self.uptime());
        let earliest = time.0.saturating_sub(uptime);
        let origin = self
            .origin_stamp
            .load(Relaxed)
            .clamp(earliest, earliest + micros(round_trip));
        self.origin_stamp.store(origin, Relaxed);
        // A clock that was far ahead would otherwise stand still until the cluster's caught up.
        self.last
            .fetch_min(origin + uptime + micros(MAX_LEAD), Relaxed);
    }

    pub fn after(&self, wait: Duration) -> Stamp {
        Stamp(self.now().0.saturating_add(micros(wait)))
    }
}

/// By the system's clock, which all processes of a machine share and no test can pause.
pub(crate) fn time_of_day() -> Stamp {
    let today = SystemTime::now().duration_since(UNIX_EPOCH);
    Stamp(micros(today.unwrap_or_default()))
}

pub(crate) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

/// RFC 3339, in UTC.
pub(crate) fn rfc3339(stamp: Stamp) -> String {
    let micros = i64::try_from(stamp.0).unwrap_or(i64::MAX);
    let time = jiff::Timestamp::from_microsecond(micros).unwrap_or(jiff::Timestamp::MAX);
    format!("{time:.3}")
}
