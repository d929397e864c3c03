//! Which users or rooms this node has, for the tasks that look after all of them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A set in which a key stays for as long as anyone has a hold on it.
pub(super) struct Held<K>(Mutex<HashMap<K, Weak<()>>>);

impl<K: Copy + Hash + Eq> Held<K> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn hold(&self, key: K) -> Arc<()> {
        let mut holds = self.0.lock();
        let hold = holds.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        holds.insert(key, Arc::downgrade(&hold));
        hold
    }

    /// Also frees the keys that are no longer held, so it must be called now and then.
    pub fn keys(&self) -> Vec<K> {
        let mut holds = self.0.lock();
        holds.retain(|_, hold| hold.strong_count() > 0);
        holds.keys().copied().collect()
    }
}
