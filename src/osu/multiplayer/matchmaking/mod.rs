//! Matchmaking for ranked play: pools, lobbies, the queue and duels.
//!
//! One [`QueueEntity`] serves the whole cluster. The last player to accept an
//! invitation has the room made, on any node, and `room::ranked` plays the match.

mod entity;
mod lobby;
mod methods;
mod new_match;
mod pairing;
pub(super) mod queue;
mod rating;
pub(crate) mod store;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::entity::QueueEntity;
pub(super) use self::entity::{QueueCommand, excuse_in_drain, leave_queue};
pub(super) use self::methods::add_methods;
pub(super) use self::queue::Pairing;
pub(super) use self::rating::{Rating, rate};
use self::store::{PoolRules, RankedStore};
use crate::HubError;

/// Matchmaking's store and settings. A server without them has no pools.
#[derive(Clone)]
pub(crate) struct Matchmaking {
    pub store: Arc<dyn RankedStore>,
    pub settings: MatchmakingSettings,
}

impl Matchmaking {
    async fn pools(&self) -> Result<Arc<[PoolRules]>, HubError> {
        self.store.pools().await.map_err(HubError::internal)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatchmakingSettings {
    /// The time between two passes over the queue.
    pub queue_interval: Duration,
    /// The time between two statuses of a lobby.
    pub lobby_interval: Duration,
    /// Whether players are banned, and kept from their recent opponents.
    pub bans: bool,
    /// How long an opponent counts as recent.
    pub rematch_delay: Duration,
    /// Whether any player may end a stage's countdown.
    pub may_skip: bool,
}

impl Default for MatchmakingSettings {
    fn default() -> Self {
        Self {
            queue_interval: Duration::from_secs(1),
            lobby_interval: Duration::from_secs(5),
            bans: true,
            rematch_delay: Duration::from_mins(10),
            may_skip: false,
        }
    }
}
