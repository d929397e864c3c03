//! Notices that a shard has lost data, would evict keys, or is full.
//!
//! On each shard, a node keeps a count of its batches. A count that does not rise shows that the
//! shard was emptied or has gone back to older data.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{FromRedisValue, InfoDict, RedisResult, Value, make_extension_error};
use tokio::time::Instant;

use super::FULL;

/// Redis counts as full for this long after a refusal, since its use of memory wavers around the
/// limit.
const FULL_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(in crate::cluster) struct Health {
    /// The last count that Redis has confirmed, by its key.
    counts: Mutex<BTreeMap<String, u64>>,
    /// Until a new epoch has begun for it.
    pub has_lost_data: AtomicBool,
    full_until: Mutex<Option<Instant>>,
}

impl Health {
    pub(super) fn counters(&self) -> Vec<String> {
        self.counts.lock().keys().cloned().collect()
    }

    /// Takes in what `INCR` has answered. False if data was lost.
    pub(super) fn handle_count(&self, counter: &str, count: u64) -> bool {
        let mut counts = self.counts.lock();
        let last = match counts.get_mut(counter) {
            Some(last) => std::mem::replace(last, count),
            None => counts.insert(counter.to_owned(), count).unwrap_or(0),
        };
        self.has_lost_data.fetch_or(count <= last, SeqCst);
        count > last
    }

    /// Takes in the last reading of a counter that is no longer used.
    pub(super) fn retire_counter(&self, counter: &str, count: u64) {
        let last = self.counts.lock().remove(counter).unwrap_or(0);
        self.has_lost_data.fetch_or(count < last, SeqCst);
    }

    pub fn is_full(&self) -> bool {
        let mut until = self.full_until.lock();
        if until.take_if(|until| *until <= Instant::now()).is_some() {
            log::info!("Redis has room again");
        }
        until.is_some()
    }

    /// Whether Redis has refused a command for lack of memory, which is noted.
    pub(super) fn is_out_of_memory(&self, answer: &RedisResult<Value>) -> bool {
        let is_refused = answer.as_ref().is_err_and(|it| it.code() == Some("OOM"));
        let until = Instant::now() + FULL_FOR;
        if is_refused && self.full_until.lock().replace(until).is_none() {
            log::warn!("{FULL}, so new users are refused; raise its maxmemory");
        }
        is_refused
    }
}

/// What `INFO` tells, as far as the ACL and the provider allow it.
pub(super) struct Info(Option<InfoDict>);

impl Info {
    pub fn read(answer: Option<RedisResult<Value>>) -> Self {
        Self(answer.and_then(|answer| InfoDict::from_redis_value(answer.ok()?).ok()))
    }

    /// It changes with a restart or a fail-over.
    pub fn run_id(&self) -> Option<String> {
        self.0.as_ref()?.get("run_id")
    }

    /// Refuses a policy that evicts, since a user whose record is evicted can get a second owner.
    /// False if the policy is not known.
    pub fn check_policy(&self) -> RedisResult<bool> {
        let get = |name| self.0.as_ref()?.get::<String>(name);
        match get("maxmemory_policy") {
            Some(policy) if policy != "noeviction" && get("maxmemory").as_deref() != Some("0") => {
                Err(make_extension_error("EVICTS".to_owned(), Some(policy)))
            }
            policy => Ok(policy.is_some()),
        }
    }
}
