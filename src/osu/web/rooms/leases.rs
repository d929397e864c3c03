//! Finds the rooms of servers that have died.
//!
//! osu-web's tables do not say which server runs a room, so each server holds a lease on its rooms
//! in osu-web's Redis: a sorted set of rooms, scored by when their leases run out on Redis's clock.
//! Any server ends a room whose lease has run out, unless it can be restored. A room that never had
//! a lease is never touched.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use redis::cmd;
use tokio::time::sleep;

use crate::osu::multiplayer::store::RoomKey;
use crate::osu::web::held::Held;
use crate::osu::web::redis::Redis;
use crate::osu::web::service::Outcome;

const LEASE_SECONDS: u64 = 15;
const RENEWAL: Duration = Duration::from_secs(2);
/// How long a server must have been in touch with Redis before it believes that a lease has run
/// out. After an outage, this is the others' time to renew theirs.
const SETTLE_SECONDS: u64 = 6;
/// The most rooms in one command.
const BATCH: usize = 1000;
/// How many rooms are ended at a time.
const SWEEPERS: usize = 8;

pub(super) struct Leases {
    redis: Arc<Redis>,
    key: String,
    /// The rooms whose leases the next renewal stores. One that is handed over is held twice.
    pub held: Held<RoomKey>,
    streak: Mutex<Streak>,
}

/// The latest unbroken run of renewals, in seconds on Redis's clock.
#[derive(Default)]
struct Streak {
    first: u64,
    last: u64,
}

impl Streak {
    fn renewed(&mut self, now: u64) {
        if now.abs_diff(self.last) >= SETTLE_SECONDS {
            self.first = now;
        }
        self.last = now;
    }

    /// The time up to which leases have surely run out.
    fn settled_until(&self) -> Option<u64> {
        (self.last >= self.first + SETTLE_SECONDS).then_some(self.last)
    }
}

impl Leases {
    pub fn new(redis: Arc<Redis>, database: &str) -> Self {
        Self {
            redis,
            key: format!("oneseat:osu-web:{database}:rooms"),
            held: Held::new(),
            streak: Mutex::default(),
        }
    }

    /// Stores a new room's lease at once. A room does not need Redis, so a failure is no matter.
    pub async fn announce(&self, room: RoomKey) {
        let _ = self.renew(&[room]).await;
    }

    pub async fn keep_renewing(&self) {
        let mut failing = false;
        loop {
            let renewed = self.renew(&self.held.keys()).await;
            match &renewed {
                Ok(now) => self.streak.lock().renewed(*now),
                Err(_) if failing => {}
                Err(error) => log::warn!("cannot lease rooms in osu-web's Redis: {error}"),
            }
            failing = renewed.is_err();
            sleep(RENEWAL).await;
        }
    }

    /// Calls `end` for each room whose lease has run out, until it gives true. That includes the
    /// rooms that ended in the ordinary way, for which `end` finds nothing to do.
    pub async fn keep_sweeping(&self, end: impl AsyncFn(RoomKey) -> Outcome<bool>) {
        loop {
            if !matches!(self.sweep(&end).await, Ok(BATCH)) {
                sleep(RENEWAL).await;
            }
        }
    }

    /// Returns how many leases it has removed.
    async fn sweep(&self, end: &impl AsyncFn(RoomKey) -> Outcome<bool>) -> Outcome<usize> {
        let Some(until) = self.streak.lock().settled_until() else {
            return Ok(0);
        };
        let mut range = cmd("ZRANGEBYSCORE");
        range.arg((&self.key, 0, until, "LIMIT", 0, BATCH));
        let expired: Vec<String> = self.redis.query(&range).await?;
        // A Redis that is full or read-only, or has restarted from a snapshot, shows old leases.
        let settling = Duration::from_secs(SETTLE_SECONDS);
        if self.redis.has_failed_within(settling) {
            return Ok(0);
        }
        let mut ending = stream::iter(expired)
            .map(async |name| match parse(&name) {
                Some(room) => end(room).await.map(|has_ended| has_ended.then_some(name)),
                None => Ok(Some(name)),
            })
            .buffer_unordered(SWEEPERS);
        let mut removed = 0;
        while let Some(outcome) = ending.next().await {
            match outcome {
                Ok(None) => {}
                Ok(Some(name)) => {
                    let mut remove = cmd("ZREM");
                    remove.arg((&self.key, name));
                    removed += self.redis.query::<usize>(&remove).await?;
                }
                Err(error) if error.is_temporary() => break,
                Err(error) => log::error!("cannot end a dead server's room: {error}"),
            }
        }
        Ok(removed)
    }

    /// Returns the time on Redis's clock.
    async fn renew(&self, rooms: &[RoomKey]) -> Outcome<u64> {
        let (now, _micros): (u64, u64) = self.redis.query(&cmd("TIME")).await?;
        for batch in rooms.chunks(BATCH) {
            let mut add = cmd("ZADD");
            add.arg(&self.key);
            for RoomKey { id, started } in batch {
                add.arg((now + LEASE_SECONDS, format!("{id}:{started}")));
            }
            self.redis.query::<()>(&add).await?;
        }
        Ok(now)
    }
}

pub(in crate::osu::web) fn parse(name: &str) -> Option<RoomKey> {
    let (id, started) = name.split_once(':')?;
    let (id, started) = (id.parse().ok()?, started.parse().ok()?);
    Some(RoomKey { id, started })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_any_gap_the_others_get_time_to_renew() {
        let mut streak = Streak::default();
        let verdicts = [100, 102, 104, 106, 108, 130, 132, 134, 136].map(|now| {
            streak.renewed(now);
            streak.settled_until().unwrap_or(0)
        });
        assert_eq!(verdicts, [0, 0, 0, 106, 108, 0, 0, 0, 136]);
    }
}
