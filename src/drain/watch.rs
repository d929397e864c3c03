//! Watching as work: a drain keeps a user until the pins that they are watching end.

use std::sync::Arc;

use crate::delivery::groups::{GroupKey, Groups};
use crate::delivery::push::Push;
use crate::delivery::work::{Work, Workload};
use crate::rules::ids::ConnectionId;

/// The pins that a draining user was first seen to watch. Later pins do not count, or a player on
/// another node could hold the drain with one play after another.
#[derive(Default)]
pub(super) struct WatchedPins(Option<Vec<Watched>>);

struct Watched {
    watch: (ConnectionId, GroupKey),
    pin: Push,
    _work: Work,
}

impl WatchedPins {
    /// Begins work for the first pins that the user watches, and ends it for those that have gone.
    pub fn update(&mut self, workload: &Arc<Workload>, groups: &Groups) {
        let watches = workload.watches();
        if let Some(held) = &mut self.0 {
            return held.retain(|Watched { watch, pin, .. }| {
                watches.contains(watch) && groups.pinned(&watch.1).iter().any(|it| it.is_same(pin))
            });
        }
        for watch in watches {
            for pin in groups.pinned(&watch.1) {
                self.0.get_or_insert_default().push(Watched {
                    watch: watch.clone(),
                    pin,
                    _work: workload.begin(watch.0),
                });
            }
        }
    }
}
