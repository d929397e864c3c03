//! Counts the scores that should have a replay and have none, whatever the cause.
//!
//! The game forgets a play that begins while it is reconnecting. No server hears of such a play, so
//! only the database can show it.

use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::time::sleep;

use crate::osu::web::database::{Database, Sql, sql};

const PERIOD: Duration = Duration::from_mins(5);

/// A newer score may still be waiting for its upload, and a legacy one is from another game.
const MISSING: Sql = sql!(
    "SELECT COUNT(*) FROM (
         SELECT beatmap_id, passed, has_replay, legacy_score_id FROM scores
         WHERE ended_at < NOW() - INTERVAL 5 MINUTE ORDER BY id DESC LIMIT 10000
     ) s JOIN osu_beatmaps b USING (beatmap_id)
     WHERE s.passed <> 0 AND s.has_replay = 0 AND s.legacy_score_id IS NULL
         AND b.approved BETWEEN 1 AND 4"
);

pub(super) async fn keep_counting(database: &Database, missing: &Gauge) {
    loop {
        // After a failure, which the database's own metrics show, the last count stands.
        if let Ok(Some(count)) = database.row(MISSING, ()).await {
            missing.set(count);
        }
        sleep(PERIOD).await;
    }
}
