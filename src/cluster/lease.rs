//! This node's own view of its lease, which always ends before the others' view of it does.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::time::Instant;

use crate::clock::micros;

pub(super) const BEAT_INTERVAL: Duration = Duration::from_secs(1);
/// From Redis handling a renewal until the other nodes may declare this one dead.
pub(super) const LEASE: Duration = Duration::from_secs(6);
/// From sending that renewal until this node stops serving.
const OWN_LEASE: Duration = Duration::from_secs(5);

pub(super) struct Lease {
    origin: Instant,
    /// In microseconds from `origin`.
    ends: AtomicU64,
    /// Every connection here has been checked against its seat, and may get events.
    checked: AtomicBool,
    /// The cluster is whole again too, and calls may run.
    serving: AtomicBool,
}

impl Lease {
    pub fn new() -> Self {
        let (ends, checked, serving) = Default::default();
        Self {
            origin: Instant::now(),
            ends,
            checked,
            serving,
        }
    }

    pub fn renew(&self, asked_at: Instant) {
        self.ends
            .store(micros(asked_at + OWN_LEASE - self.origin), SeqCst);
    }

    pub fn is_held(&self) -> bool {
        micros(self.origin.elapsed()) < self.ends.load(SeqCst)
    }

    pub fn may_deliver(&self) -> bool {
        self.checked.load(SeqCst) && self.is_held()
    }

    pub fn is_serving(&self) -> bool {
        self.serving.load(SeqCst) && self.is_held()
    }

    pub fn begin_delivering(&self) {
        self.checked.store(true, SeqCst);
    }

    pub fn begin_serving(&self) {
        self.serving.store(true, SeqCst);
    }

    /// Whether the node was serving.
    pub fn suspend(&self) -> bool {
        self.checked.store(false, SeqCst);
        self.serving.swap(false, SeqCst)
    }
}
