//! What matchmaking and ranked play ask of the website's database.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub(crate) use super::pairing::SearchRadius;
pub(crate) use super::rating::{Rating, rate};
use crate::osu::Answer;
pub(crate) use crate::osu::multiplayer::room::ranked::{Face, Settlement};
use crate::osu::wire::ranked::{Pool, PoolType};

/// The answers of `pools`, `distribution` and `beatmaps` may come from a cache.
pub(crate) trait RankedStore: Send + Sync {
    /// Every pool, by id, active or not.
    fn pools(&self) -> Answer<'_, Arc<[PoolRules]>>;

    /// How many of a pool's players have each rating, in buckets of 25.
    fn distribution(&self, pool: i32) -> Answer<'_, Vec<(i32, i32)>>;

    /// The beatmaps that a pool's matches draw from.
    fn beatmaps<'a>(&'a self, pool: &'a PoolRules) -> Answer<'a, Arc<[Face]>>;

    /// A user's rating, if they have ever queued in the pool.
    fn rating(&self, user: i32, pool: i32) -> Answer<'_, Option<Rating>>;

    /// A user's rating, which is stored first if they have none.
    fn enrol<'a>(&'a self, user: i32, pool: &'a Pool) -> Answer<'a, Rating>;

    /// Each user's total score on a playlist item.
    fn scores(&self, item: i64) -> Answer<'_, Vec<(i32, i64)>>;

    /// Whether the store was away at any time since then.
    fn was_away_since(&self, time: Instant) -> bool;

    /// A beatmap's rating as it is now, or the card's if none is stored.
    fn beatmap_rating<'a>(&'a self, pool: i32, face: &'a Face) -> Answer<'a, Rating>;

    /// The key for a match in this room, of which nothing is stored yet.
    fn match_key(&self, room: u64) -> Answer<'_, MatchKey>;

    /// Stores this in the background, after the match's earlier writes. It takes effect once,
    /// however often it is given or tried.
    fn write(&self, key: MatchKey, write: RankedWrite);
}

/// Names a match, and says where its rows begin. No index of their tables begins with the room.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct MatchKey {
    pub room: u64,
    /// The highest ids in the history of matches and in that of ratings, before the match.
    pub after_entry: u64,
    pub after_result: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum RankedWrite {
    History(HistoryEntry),
    /// Rates a beatmap in a pool, as a third player beside these ratings and scores.
    RateBeatmap(i32, Box<Face>, [(Rating, i64); 2]),
    /// Stores the players' new ratings, unless it was a duel. A match has one of these at most.
    Settle(Settlement),
}

#[derive(Clone, Debug)]
pub(crate) struct PoolRules {
    pub pool: Pool,
    pub active: bool,
    pub radius: SearchRadius,
    /// Whether the pool's own rows of beatmaps and ratings are used.
    pub has_own_beatmaps: bool,
}

impl PoolRules {
    /// Whether players can queue in the pool. Those of quick play are never served.
    pub fn is_open(&self) -> bool {
        self.active && self.pool.r#type == PoolType::RankedPlay
    }
}

/// An entry of a match's history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum HistoryEntry {
    Created { pool: i32 },
    Joined { user: i32 },
    Picked { user: i32, item: i64 },
}
