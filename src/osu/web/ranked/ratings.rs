//! Players' ratings: the first one, the pool's figures, and the result of a match.

use serde::{Deserialize, Serialize};

use crate::osu::BackendError;
use crate::osu::multiplayer::matchmaking::store::{MatchKey, Rating, Settlement, rate};
use crate::osu::web::database::{Database, Sql, execute, rows, sql};
use crate::osu::web::service::{Outcome, ServiceError};
use crate::osu::wire::ranked::Pool;

const READ: Sql = sql!(
    "SELECT elo_data FROM matchmaking_user_stats
                    WHERE user_id = ? AND pool_id = ? AND elo_data IS NOT NULL"
);

const LOCK: Sql = sql!(
    "SELECT elo_data FROM matchmaking_user_stats
     WHERE user_id = ? AND pool_id = ? AND elo_data IS NOT NULL FOR UPDATE"
);

/// The `elo_data` column.
#[derive(Serialize, Deserialize)]
pub(in crate::osu::web) struct EloData {
    initial_rating: Rating,
    contest_count: u32,
    /// The current rating.
    approximate_posterior: Rating,
}

impl EloData {
    fn new(rating: Rating) -> Self {
        Self {
            initial_rating: rating,
            contest_count: 0,
            approximate_posterior: rating,
        }
    }

    fn read(text: &str) -> Outcome<Self> {
        let unreadable = |error| ServiceError::Refused(format!("elo_data cannot be read: {error}"));
        serde_json::from_str(text).map_err(unreadable)
    }

    fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

pub(super) async fn current(
    database: &Database,
    user: i32,
    pool: i32,
) -> Result<Option<Rating>, BackendError> {
    let stored: Option<String> = database.row(READ, (user, pool)).await?;
    let data = stored.map(|text| EloData::read(&text)).transpose()?;
    Ok(data.map(|data| data.approximate_posterior))
}

pub(super) async fn enrol(
    database: &Database,
    user: i32,
    pool: &Pool,
) -> Result<Rating, BackendError> {
    if let Some(rating) = current(database, user, pool.id).await? {
        return Ok(rating);
    }
    let sql = match (pool.ruleset_id, pool.variant) {
        (1, _) => sql!("SELECT rank_score FROM osu_user_stats_taiko WHERE user_id = ?"),
        (2, _) => sql!("SELECT rank_score FROM osu_user_stats_fruits WHERE user_id = ?"),
        (3, 4) => sql!("SELECT rank_score FROM osu_user_stats_mania_4k WHERE user_id = ?"),
        (3, 7) => sql!("SELECT rank_score FROM osu_user_stats_mania_7k WHERE user_id = ?"),
        (3, _) => sql!("SELECT rank_score FROM osu_user_stats_mania WHERE user_id = ?"),
        _ => sql!("SELECT rank_score FROM osu_user_stats WHERE user_id = ?"),
    };
    let pp: Option<f32> = database.row(sql, (user,)).await?;
    let rating = Rating::of_player(pp.unwrap_or_default().into());
    let sql = sql!(
        "INSERT INTO matchmaking_user_stats (user_id, pool_id, elo_data, created_at, updated_at)
               VALUES (?, ?, ?, NOW(), NOW())
               ON DUPLICATE KEY UPDATE elo_data = COALESCE(elo_data, VALUES(elo_data))"
    );
    database
        .execute(sql, (user, pool.id, EloData::new(rating).text()))
        .await?;
    Ok(rating)
}

/// The lowest of a pool's 100 best ratings, or 0 if nobody has played.
pub(super) async fn elite(database: &Database, pool: i32) -> Outcome<i32> {
    let sql = sql!(
        "SELECT rating FROM matchmaking_user_stats WHERE pool_id = ? AND plays > 0
               ORDER BY rating DESC LIMIT 100"
    );
    Ok(database.rows(sql, (pool,)).await?.pop().unwrap_or(0))
}

pub(super) async fn distribution(database: &Database, pool: i32) -> Outcome<Vec<(i32, i32)>> {
    let sql = sql!(
        "SELECT CAST(FLOOR(rating / 25) * 25 AS SIGNED) AS bucket, COUNT(*)
               FROM matchmaking_user_stats WHERE pool_id = ? AND plays > 0
               GROUP BY bucket ORDER BY bucket"
    );
    database.rows(sql, (pool,)).await
}

/// Stores both players' new ratings, unless it was a duel or they are stored.
pub(super) async fn settle(
    transaction: &mut mysql_async::Transaction<'_>,
    key: MatchKey,
    Settlement { pairing, state }: &Settlement,
) -> Outcome {
    let room = key.room;
    let sql = sql!("SELECT 1 FROM matchmaking_user_elo_history WHERE id > ? AND room_id = ?");
    if !pairing.rated
        || !rows::<u8>(transaction, sql, (key.after_result, room))
            .await?
            .is_empty()
    {
        return Ok(());
    }
    // The rows are locked in the order of the users' ids, so that two transactions cannot deadlock.
    let (pool, mut players) = (pairing.pool, pairing.players);
    players.sort_by_key(|(user, _)| *user);
    let mut stored = Vec::new();
    for (user, as_queued) in players {
        let text: Vec<String> = rows(transaction, LOCK, (user, pool)).await?;
        stored.push(
            text.first()
                .map_or(Ok(EloData::new(as_queued)), |text| EloData::read(text))?,
        );
    }

    let has_won = |index: usize| state.winning_user_id == Some(players[index].0);
    let after =
        rate([0, 1].map(|index| (stored[index].approximate_posterior, has_won(index).into())));
    for (index, mut data) in stored.into_iter().enumerate() {
        let (user, opponent) = (players[index].0, players[1 - index].0);
        let before = std::mem::replace(&mut data.approximate_posterior, after[index]);
        data.contest_count += 1;
        let sql = sql!(
            "INSERT INTO matchmaking_user_stats
                       (user_id, pool_id, first_placements, elo_data, created_at, updated_at)
                   VALUES (?, ?, ?, ?, NOW(), NOW())
                   ON DUPLICATE KEY UPDATE
                       first_placements = first_placements + VALUES(first_placements),
                       elo_data = VALUES(elo_data), updated_at = NOW()"
        );
        execute(transaction, sql, (user, pool, has_won(index), data.text())).await?;

        let result = match state.winning_user_id {
            None => "draw",
            Some(winner) if winner == user => "win",
            Some(_) => "loss",
        };
        let sql = sql!(
            "INSERT INTO matchmaking_user_elo_history
                       (room_id, pool_id, user_id, opponent_id, result, elo_before, elo_after,
                        created_at, updated_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, NOW(), NOW())"
        );
        let row = (
            room,
            pool,
            user,
            opponent,
            result,
            before.shown(),
            after[index].shown(),
        );
        execute(transaction, sql, row).await?;
    }
    Ok(())
}
