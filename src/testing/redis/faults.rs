//! What this crate's own tests do to a cluster's Redis. It may change in any release.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use redis::{PushInfo, PushKind};

use super::Output;
use super::store::{bulk, text};
use crate::cluster::redis::slot_of;
use crate::testing::TestCluster;

#[doc(hidden)]
impl TestCluster {
    /// Restarts Redis with no data, which breaks every node's link.
    pub fn restart_redis(&self) {
        let shards = self.redis.lock().primaries.len();
        (0..shards).for_each(|shard| self.fail_over_shard(shard, false));
        self.flush_redis();
    }

    /// Deletes Redis's data and keeps the links, as `FLUSHALL` does.
    pub fn flush_redis(&self) {
        self.redis.lock().store.keys.clear();
    }

    /// Takes the snapshot for [`rewind_redis`](Self::rewind_redis).
    pub fn save_redis(&self) {
        let redis = &mut *self.redis.lock();
        redis.snapshot = redis.store.lasting();
    }

    /// Takes Redis back to the last snapshot and keeps the links, as a stale replica's data would.
    pub fn rewind_redis(&self) {
        let redis = &mut *self.redis.lock();
        (redis.store.keys, redis.store.expiries) = (redis.snapshot.clone(), BTreeMap::new());
    }

    /// The shard that holds a key, or a channel.
    pub fn shard_of(&self, key: &str) -> usize {
        self.redis.lock().shard_of(key.as_bytes())
    }

    /// Breaks a shard's connections and refuses new ones. It keeps its data.
    pub fn stop_shard(&self, shard: usize) {
        let redis = &mut *self.redis.lock();
        redis.primaries[shard].is_stopped = true;
        redis.disconnect(|_, client| client.shard == shard);
    }

    /// Lets the nodes reach a shard again.
    pub fn start_shard(&self, shard: usize) {
        self.redis.lock().primaries[shard].is_stopped = false;
    }

    /// Has a replica take a shard's place, at another address. A stale one has only the data of the
    /// last [`save_redis`](Self::save_redis).
    pub fn fail_over_shard(&self, shard: usize, is_stale: bool) {
        self.stop_shard(shard);
        self.start_shard(shard);
        let redis = &mut *self.redis.lock();
        redis.primaries[shard].run += 1;
        if is_stale {
            let is_here = |key: &[u8]| redis.slots[usize::from(slot_of(key))].1 == shard;
            redis.store.keys.retain(|key, _| !is_here(key));
            redis.store.expiries.retain(|key, _| !is_here(key));
            let saved = redis.snapshot.clone().into_iter();
            redis.store.keys.extend(saved.filter(|it| is_here(&it.0)));
        }
    }

    /// Moves the keys of these slots to a shard, and after `pause` the slots themselves.
    pub async fn move_slots(&self, slots: Range<u16>, to: usize, pause: Duration) {
        for slot in slots.clone() {
            self.redis.lock().slots[usize::from(slot)].1 = to;
        }
        tokio::time::sleep(pause).await;
        // The shards that lose a slot end the subscriptions to its channels.
        let redis = &mut *self.redis.lock();
        let moves = |it: &&Vec<u8>| slots.contains(&slot_of(it)) && redis.shard_of(it) != to;
        for channel in Vec::from_iter(redis.store.subscribers.keys().filter(moves).cloned()) {
            for client in redis.store.subscribers.remove(&channel).unwrap_or_default() {
                let (kind, data) = (PushKind::SUnsubscribe, vec![bulk(&*channel)]);
                redis.send(client, Output::Message(PushInfo { kind, data }));
            }
        }
        slots.for_each(|slot| redis.slots[usize::from(slot)] = (to, to));
    }

    /// Sets whether Redis has reached its `maxmemory`.
    pub fn set_redis_full(&self, is_full: bool) {
        self.redis.lock().store.is_full = is_full;
    }

    /// The keys in Redis that do not expire.
    pub fn lasting_keys(&self) -> Vec<String> {
        let lasting = self.redis.lock().store.lasting();
        lasting.keys().map(|key| text(key).to_owned()).collect()
    }
}
