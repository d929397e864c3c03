//! What a ranked match stores: its history, its beatmaps' ratings and its result.
//!
//! A restored match gives all its writes again, perhaps while another node is still trying them.
//! So each locks the match's room, and then looks whether it has been stored.

use mysql_async::Transaction;
use serde::{Deserialize, Serialize};

use super::{beatmaps, ratings};
use crate::osu::multiplayer::matchmaking::store::{HistoryEntry, MatchKey, RankedWrite};
use crate::osu::web::database::{Database, execute, rows, sql};
use crate::osu::web::service::Outcome;
use crate::osu::web::writes::Write;

#[derive(Serialize, Deserialize)]
pub(super) struct MatchWrite {
    pub key: MatchKey,
    pub write: RankedWrite,
}

impl Write for MatchWrite {
    const KIND: &'static str = "ranked";

    type Target = Database;

    fn describe(&self) -> String {
        let what = match &self.write {
            RankedWrite::History(entry) => format!("the history entry {entry:?}"),
            RankedWrite::RateBeatmap(_, face, players) => {
                let beatmap = face.item.beatmap_id;
                format!("beatmap {beatmap}'s rating against {players:?}")
            }
            RankedWrite::Settle(it) => {
                let winner = it.state.winning_user_id;
                format!("the result of {:?} with the winner {winner:?}", it.pairing)
            }
        };
        format!("{what} in ranked room {}", self.key.room)
    }

    fn queue(&self) -> Option<String> {
        Some(format!("room {}", self.key.room))
    }

    async fn store(&self, database: &Database, _: bool) -> Outcome {
        let stored = database.transaction(async |tx| {
            let sql = sql!("SELECT 1 FROM multiplayer_rooms WHERE id = ? FOR UPDATE");
            execute(tx, sql, (self.key.room,)).await?;
            match &self.write {
                RankedWrite::History(entry) => add_history(tx, self.key, *entry).await,
                RankedWrite::RateBeatmap(pool, face, players) => {
                    beatmaps::rate_beatmap(tx, *pool, face, *players).await
                }
                RankedWrite::Settle(settlement) => ratings::settle(tx, self.key, settlement).await,
            }
        });
        stored.await
    }
}

pub(super) async fn match_key(database: &Database, room: u64) -> Outcome<MatchKey> {
    let sql = sql!(
        "SELECT (SELECT MAX(id) FROM matchmaking_room_events),
                (SELECT MAX(id) FROM matchmaking_user_elo_history)"
    );
    let highest: Option<(Option<u64>, Option<u64>)> = database.row(sql, ()).await?;
    let (entry, result) = highest.unwrap_or_default();
    Ok(MatchKey {
        room,
        after_entry: entry.unwrap_or(0),
        after_result: result.unwrap_or(0),
    })
}

/// No two entries of a match are alike.
async fn add_history(tx: &mut Transaction<'_>, key: MatchKey, entry: HistoryEntry) -> Outcome {
    let (kind, user, item, pool) = match entry {
        HistoryEntry::Created { pool } => ("room_created", None, None, Some(pool)),
        HistoryEntry::Joined { user } => ("user_join", Some(user), None, None),
        HistoryEntry::Picked { user, item } => ("user_pick", Some(user), Some(item), None),
    };
    let sql = sql!(
        "SELECT 1 FROM matchmaking_room_events WHERE id > ?
         AND room_id = ? AND event_type = ? AND user_id <=> ? AND playlist_item_id <=> ?"
    );
    let found: Vec<u8> = rows(tx, sql, (key.after_entry, key.room, kind, user, item)).await?;
    if !found.is_empty() {
        return Ok(());
    }
    let sql = sql!(
        "INSERT INTO matchmaking_room_events
             (room_id, event_type, user_id, playlist_item_id, event_detail, created_at, updated_at)
         VALUES (?, ?, ?, ?, ?, NOW(), NOW())"
    );
    let detail = pool.map(|pool| format!(r#"{{"pool_id":{pool}}}"#));
    execute(tx, sql, (key.room, kind, user, item, detail)).await
}
