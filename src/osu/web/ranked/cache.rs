//! Keeps the answers of slow queries for a while, by pool.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::osu::web::service::{Outcome, ServiceError};

/// How long a caller waits for earlier reads of the same key.
const MAX_WAIT: Duration = Duration::from_secs(4);

/// A value and the time at which it was read. It is locked during a read.
type Entry<V> = tokio::sync::Mutex<Option<(V, Instant)>>;

/// Its keys are the ids of pools that exist, which bounds it.
pub(super) struct Cache<V> {
    max_age: Duration,
    entries: Mutex<HashMap<i32, Arc<Entry<V>>>>,
}

impl<V: Clone> Cache<V> {
    pub fn new(max_age: Duration) -> Self {
        let entries = Mutex::default();
        Self { max_age, entries }
    }

    /// Runs `read` if the value is missing or too old. Other callers for this key wait for it.
    pub async fn get(&self, key: i32, read: impl Future<Output = Outcome<V>>) -> Outcome<V> {
        let entry = self.entries.lock().entry(key).or_default().clone();
        let mut cached = timeout(MAX_WAIT, entry.lock())
            .await
            .map_err(|_| ServiceError::Unavailable("an earlier read is stuck".into()))?;
        if let Some((value, read_at)) = &*cached
            && read_at.elapsed() < self.max_age
        {
            return Ok(value.clone());
        }
        let value = read.await?;
        *cached = Some((value.clone(), Instant::now()));
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Asks with a read that takes `seconds` and gives that number. Returns the value, and the
    /// seconds until it came.
    async fn get(cache: &Cache<u64>, key: i32, seconds: u64) -> (u64, u64) {
        let began = Instant::now();
        let read = async {
            sleep(Duration::from_secs(seconds)).await;
            Ok(seconds)
        };
        let value = cache.get(key, read).await.unwrap();
        (value, began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_read_is_shared_within_its_key_and_delays_no_other() {
        let cache = Cache::new(Duration::from_mins(1));
        let answers = tokio::join!(get(&cache, 1, 3), get(&cache, 1, 2), get(&cache, 2, 1));
        assert_eq!(answers, ((3, 3), (3, 3), (1, 1)));

        sleep(Duration::from_mins(1)).await;
        assert_eq!(get(&cache, 1, 2).await, (2, 2));
    }
}
