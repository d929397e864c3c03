//! Work in progress, which a drain waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use prometheus_client::metrics::gauge::Gauge;

/// Something a user is in the middle of, such as a play. While it lives, a drain keeps all of the
/// user's connections and the process does not exit. Drop it when the work ends.
///
/// Made by [`Connection::begin_work`](crate::Connection::begin_work).
#[must_use = "the work ends when this is dropped"]
#[derive(Debug)]
pub struct Work(Arc<Workload>);

/// One user's work on this node, shared by all their connections.
#[derive(Debug)]
pub(crate) struct Workload {
    count: AtomicUsize,
    /// The hash of the name of the latest work, or zero.
    latest: AtomicU64,
    /// All users' work.
    total: Gauge,
}

impl Workload {
    pub fn new(total: Gauge) -> Arc<Self> {
        let (count, latest) = Default::default();
        Arc::new(Self {
            count,
            latest,
            total,
        })
    }

    pub fn begin(self: &Arc<Self>) -> Work {
        self.count.fetch_add(1, SeqCst);
        self.total.inc();
        Work(self.clone())
    }

    pub fn is_busy(&self) -> bool {
        self.count.load(SeqCst) > 0
    }

    pub fn remember(&self, name: Option<&str>) {
        self.latest.store(name.map_or(0, hash), SeqCst);
    }

    pub fn remembers(&self, name: &str) -> bool {
        self.latest.load(SeqCst) == hash(name)
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, SeqCst);
        self.0.total.dec();
    }
}

fn hash(name: &str) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(name)
}
