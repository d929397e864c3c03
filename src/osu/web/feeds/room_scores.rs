//! The scores of playlist rooms: statistics for a new watcher, and an event for each new score.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::Instant;

use crate::Clients;
use crate::osu::feeds::watchers_of_room;
use crate::osu::metadata::MetadataHub;
use crate::osu::web::database::{Database, Sql, sql};
use crate::osu::web::service::{Outcome, persistently};
use crate::osu::wire::metadata::{ItemStatistics, MetadataEvent, RoomScore};

/// How many rooms' totals a node keeps.
const MAX_ROOMS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

/// Totals only grow by newer scores. Counting afresh this often drops restricted users' scores.
const RECOUNT_AFTER: Duration = Duration::from_secs(10 * 60);

const ITEMS: Sql = sql!("SELECT id FROM multiplayer_playlist_items WHERE room_id = ? ORDER BY id");

/// A room's passing scores after some id, summed by item and by bin of 100,000 points.
const TOTALS: Sql = sql!(
    "SELECT i.id, LEAST(s.total_score DIV 100000, 12) AS bin, COUNT(*), \
    CAST(SUM(s.total_score) AS SIGNED), MAX(s.id) \
    FROM multiplayer_playlist_items i \
    JOIN multiplayer_score_links l ON l.playlist_item_id = i.id \
    JOIN scores s ON s.id = l.score_id \
    JOIN phpbb_users u ON u.user_id = s.user_id \
    WHERE i.room_id = ? AND l.score_id > ? AND s.passed = 1 \
    AND u.user_type = 0 AND u.user_warnings = 0 GROUP BY i.id, bin"
);

/// A passing score in a playlist room, and whether it is its user's best on the item.
const SCORE: Sql = sql!(
    "SELECT i.room_id, i.id, s.user_id, s.total_score, best.score_id IS NOT NULL \
    FROM multiplayer_score_links l \
    JOIN multiplayer_playlist_items i ON i.id = l.playlist_item_id \
    JOIN multiplayer_rooms r ON r.id = i.room_id \
    JOIN scores s ON s.id = l.score_id \
    LEFT JOIN multiplayer_scores_high best \
    ON best.user_id = s.user_id AND best.playlist_item_id = i.id AND best.score_id = s.id \
    WHERE l.score_id = ? AND r.type = 'playlists' AND s.passed = 1"
);

/// One more than the users in good standing who are ahead in a room. Of two equal totals, the
/// earlier leads.
const RANK: Sql = sql!(
    "SELECT COUNT(*) + 1 FROM multiplayer_rooms_high own \
    JOIN multiplayer_rooms_high other ON other.room_id = own.room_id \
    JOIN phpbb_users u ON u.user_id = other.user_id \
    WHERE own.room_id = ? AND own.user_id = ? AND u.user_type = 0 AND u.user_warnings = 0 \
    AND (other.total_score > own.total_score \
    OR (other.total_score = own.total_score AND other.last_score_id < own.last_score_id))"
);

/// The totals of the rooms that were watched last. Each has a lock, so that a crowd of new watchers
/// causes one full count.
pub(super) struct RoomStatistics(Mutex<LruCache<i64, Arc<tokio::sync::Mutex<Totals>>>>);

struct Totals {
    items: HashMap<i64, ItemStatistics>,
    since: Instant,
}

impl Totals {
    fn new() -> Self {
        Self {
            items: HashMap::new(),
            since: Instant::now(),
        }
    }
}

impl RoomStatistics {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_ROOMS)))
    }

    pub async fn of(&self, room: i64, database: &Database) -> Outcome<Vec<ItemStatistics>> {
        let items: Vec<i64> = database.rows(ITEMS, (room,)).await?;
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let empty = || Arc::new(tokio::sync::Mutex::new(Totals::new()));
        let totals = self.0.lock().get_or_insert(room, empty).clone();
        let mut totals = totals.lock().await;
        if totals.since.elapsed() > RECOUNT_AFTER {
            *totals = Totals::new();
        }
        let last = totals
            .items
            .values()
            .map(|it| it.last_processed_score_id)
            .max();
        let rows: Vec<(i64, usize, i64, i64, u64)> =
            database.rows(TOTALS, (room, last.unwrap_or(0))).await?;
        for (item, bin, count, sum, last) in rows {
            let item = totals.items.entry(item).or_default();
            item.total_score_distribution[bin] += count;
            item.cumulative_score += sum;
            item.last_processed_score_id = last.max(item.last_processed_score_id);
        }
        let statistics = items.into_iter().map(|playlist_item_id| ItemStatistics {
            playlist_item_id,
            ..totals
                .items
                .get(&playlist_item_id)
                .cloned()
                .unwrap_or_default()
        });
        Ok(statistics.collect())
    }
}

/// Tells each room's watchers of its scores, in the order in which they are processed.
pub(super) async fn announce(
    database: &Database,
    mut processed: Receiver<i64>,
    clients: Clients<MetadataHub>,
) {
    loop {
        let score = match processed.recv().await {
            Ok(score) => score,
            Err(RecvError::Closed) => return,
            Err(RecvError::Lagged(count)) => {
                log::warn!("{count} processed scores came too fast to be announced in rooms");
                continue;
            }
        };
        match persistently(async || look_up(score, database).await).await {
            Ok(Some(found)) => {
                let watchers = watchers_of_room(found.room_id);
                clients.to_group(&watchers, MetadataEvent::MultiplayerRoomScoreSet(found));
            }
            Ok(None) => {}
            Err(error) => log::warn!("cannot look up the room of score {score}: {error}"),
        }
    }
}

async fn look_up(score_id: i64, database: &Database) -> Outcome<Option<RoomScore>> {
    let Some((room_id, playlist_item_id, user_id, total_score, is_best)) =
        database.row(SCORE, (score_id,)).await?
    else {
        return Ok(None);
    };
    let new_rank = if is_best {
        database.row(RANK, (room_id, user_id)).await?
    } else {
        None
    };
    Ok(Some(RoomScore {
        room_id,
        playlist_item_id,
        score_id,
        user_id,
        total_score,
        new_rank,
    }))
}
