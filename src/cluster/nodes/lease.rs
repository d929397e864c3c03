//! Whether this node may serve: when its lease ends, and how far it has resynchronised.
//!
//! The node counts its lease as shorter than the others do, so it stops before they declare it
//! dead.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::clock::micros;

pub(in crate::cluster) const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// The time from Redis handling a renewal until the other nodes may declare this one dead.
pub(in crate::cluster) const LEASE: Duration = Duration::from_secs(6);
/// The time from sending a renewal until this node stops serving.
const OWN_LEASE: Duration = Duration::from_secs(5);

/// How far the node has come in resynchronising.
#[derive(Clone, Copy)]
pub(in crate::cluster) enum Stage {
    /// The connections to Redis are cut, or have only just come back.
    Suspended,
    /// The farewells that could not be sent during the fault are sent, so other nodes may serve the
    /// successors of this node's connections.
    FarewellsSent,
    /// Every connection here has been checked against its user's record, and may get events.
    Delivering,
    /// Every live node has written back its data, so what Redis holds is complete.
    AllRestored,
    /// Calls may run.
    Serving,
}

pub(in crate::cluster) struct Lease {
    origin: Instant,
    /// When the lease ends, in microseconds from `origin`.
    ends: AtomicU64,
    stage: AtomicU8,
    /// Whether the lease had run out when it was renewed, in the present outage.
    was_revived: AtomicBool,
    /// How long the outages that are over have lasted, and when the present one began.
    outages: Mutex<(Duration, Option<Instant>)>,
    resumed: Mutex<Instant>,
}

impl Lease {
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            ends: 0.into(),
            stage: (Stage::Suspended as u8).into(),
            was_revived: false.into(),
            outages: Mutex::default(),
            resumed: Mutex::new(Instant::now()),
        }
    }

    pub fn renew(&self, asked_at: Instant) {
        self.was_revived.fetch_or(!self.is_held(), SeqCst);
        self.ends
            .fetch_max(micros(asked_at + OWN_LEASE - self.origin), SeqCst);
    }

    /// Does not revive a lease that has run out, after which the node must resynchronise.
    pub fn extend(&self, asked_at: Instant) {
        if self.is_held() {
            self.renew(asked_at);
        }
    }

    pub fn is_held(&self) -> bool {
        micros(self.origin.elapsed()) < self.ends.load(SeqCst)
    }

    pub fn has_lapsed(&self) -> bool {
        self.was_revived.load(SeqCst) || !self.is_held()
    }

    pub fn enter(&self, stage: Stage) {
        let (over, began) = &mut *self.outages.lock();
        match stage {
            Stage::Serving => {
                *over += began.take().map_or(Duration::ZERO, |it| it.elapsed());
                *self.resumed.lock() = Instant::now();
                self.was_revived.store(false, SeqCst);
            }
            _ => *began = began.or(self.serves_until()),
        }
        self.stage.store(stage as u8, SeqCst);
    }

    /// The total time for which the node has not served, since it first did.
    pub fn lost_time(&self) -> Duration {
        let (over, began) = &*self.outages.lock();
        let lapsed = self.serves_until().filter(|_| !self.is_held());
        *over + began.or(lapsed).map_or(Duration::ZERO, |it| it.elapsed())
    }

    /// Now, or when the lease ran out if that has not been noticed yet.
    fn serves_until(&self) -> Option<Instant> {
        let ends = self.origin + Duration::from_micros(self.ends.load(SeqCst));
        self.has_reached(Stage::Serving)
            .then(|| ends.min(Instant::now()))
    }

    pub fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(SeqCst) >= stage as u8
    }

    pub fn may_deliver(&self) -> bool {
        self.has_reached(Stage::Delivering) && self.is_held()
    }

    pub fn is_serving(&self) -> bool {
        self.has_reached(Stage::Serving) && self.is_held()
    }

    pub fn has_served_for(&self, time: Duration) -> bool {
        self.is_serving() && self.resumed.lock().elapsed() >= time
    }

    pub fn suspend(&self) {
        self.enter(Stage::Suspended);
    }
}
