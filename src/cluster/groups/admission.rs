//! Keeps logins from crowding out the connections that a node already has.
//!
//! Most of a login's work is joining groups, such as one for each friend. So a login waits for its
//! turn while many joins are under way, and when too many logins wait, newcomers are refused.

use tokio::sync::{Mutex, Semaphore, watch};

use crate::auth::refusal::Refusal;
use crate::cluster::redis::Redis;

const LOGINS_AT_ONCE: usize = 64;
/// Logins wait while this many joins are under way, and are refused beyond this many arriving users.
const BUSY: usize = 2048;
/// With this many bytes waiting to be written to Redis, logins are refused.
const BUSY_BACKLOG: usize = 16 * 1024 * 1024;

pub(in crate::cluster) struct Admission {
    turns: Semaphore,
    /// Held by the one login that waits for room. Were all to wait for it, some could starve.
    first_in_line: Mutex<()>,
    joins: watch::Sender<usize>,
}

/// Counts joins until it is dropped.
pub(in crate::cluster) struct Counted<'a>(&'a watch::Sender<usize>, usize);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.send_if_modified(|count| {
            *count -= self.1;
            *count < BUSY
        });
    }
}

impl Admission {
    pub fn new() -> Self {
        Self {
            turns: Semaphore::new(LOGINS_AT_ONCE),
            first_in_line: Mutex::default(),
            joins: watch::Sender::new(0),
        }
    }

    pub fn count_joins(&self, joins: usize) -> Counted<'_> {
        self.joins.send_if_modified(|count| {
            *count += joins;
            false
        });
        Counted(&self.joins, joins)
    }

    /// Runs the last step of a login before its hub's code, and returns once that code has room.
    pub async fn take_turn(&self, last_step: impl Future<Output = ()>) {
        let _turn = self.turns.acquire().await;
        last_step.await;
        let _first = self.first_in_line.lock().await;
        let _ = self.joins.subscribe().wait_for(|joins| *joins < BUSY).await;
    }

    pub fn check_room(redis: &Redis, arriving_users: usize) -> Result<(), Refusal> {
        if redis.health.is_full() {
            Err(Refusal::RedisFull)
        } else if arriving_users > BUSY || redis.backlog() >= BUSY_BACKLOG {
            Err(Refusal::Overloaded)
        } else {
            Ok(())
        }
    }
}
