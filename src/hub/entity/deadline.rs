//! An instant that can be part of a saved entity's state.

use std::cell::Cell;
use std::ops::{Add, Deref};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tokio::time::Instant;

/// An [`Instant`] that serde can save.
///
/// In a [saved entity](crate::SavedEntity)'s state it comes back with as much time left as it had
/// at the last save, so the time that the entity was down is not counted. An entity with a
/// `next_deadline` is saved at least every 30 s. A `Deadline` may be in the past.
/// Anywhere else it is written as the microseconds left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Deadline(Instant);

thread_local! {
    static ORIGIN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Has serde count deadlines from `origin` while `code` runs, and not from now. A state that has
/// not changed then has the same bytes however late it is saved. A panic is caught.
pub(super) fn counted_from<T>(origin: Instant, code: impl FnOnce() -> T) -> thread::Result<T> {
    ORIGIN.set(Some(origin));
    let outcome = catch_unwind(AssertUnwindSafe(code));
    ORIGIN.set(None);
    outcome
}

fn origin() -> Instant {
    ORIGIN.get().unwrap_or_else(Instant::now)
}

impl Deadline {
    /// The time that is `wait` from now.
    pub fn after(wait: Duration) -> Self {
        Self(Instant::now() + wait)
    }

    /// The time left, which is zero once the deadline has passed.
    pub fn remaining(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }
}

impl From<Instant> for Deadline {
    fn from(instant: Instant) -> Self {
        Self(instant)
    }
}

impl From<Deadline> for Instant {
    fn from(deadline: Deadline) -> Self {
        deadline.0
    }
}

impl Deref for Deadline {
    type Target = Instant;

    fn deref(&self) -> &Instant {
        &self.0
    }
}

impl Add<Duration> for Deadline {
    type Output = Self;

    fn add(self, wait: Duration) -> Self {
        Self(self.0 + wait)
    }
}

impl Serialize for Deadline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let micros = |later: Instant, earlier| {
            i64::try_from(later.duration_since(earlier).as_micros()).unwrap_or(i64::MAX)
        };
        let origin = origin();
        serializer.serialize_i64(micros(self.0, origin) - micros(origin, self.0))
    }
}

impl<'de> Deserialize<'de> for Deadline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let micros = i64::deserialize(deserializer)?;
        let distance = Duration::from_micros(micros.unsigned_abs());
        let instant = match micros {
            0.. => origin().checked_add(distance),
            _ => origin().checked_sub(distance),
        };
        let out_of_range = || de::Error::custom("a deadline is out of the clock's range");
        instant.map(Self).ok_or_else(out_of_range)
    }
}
