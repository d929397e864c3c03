//! The beatmaps that a pool draws from, and their ratings.

use std::collections::HashSet;
use std::sync::Arc;

use mysql_async::Transaction;

use crate::osu::Beatmap;
use crate::osu::multiplayer::matchmaking::store::{Face, PoolRules, Rating, rate};
use crate::osu::multiplayer::store::Item;
use crate::osu::web::database::{Database, execute, rows, sql};
use crate::osu::web::rooms::tables::{mods_from_json, mods_to_json};
use crate::osu::web::service::Outcome;
use crate::osu::wire::ApiMod;

/// A beatmap's id, set, checksum, ruleset and stars.
type Facts = (i32, i32, String, i32, f32);
const MANIA: i32 = 3;

/// The pool's own rows if it uses them, and every other ranked beatmap of a featured artist that
/// suits the pool and lasts one to five minutes.
pub(super) async fn candidates(database: &Database, rules: &PoolRules) -> Outcome<Arc<[Face]>> {
    let (pool, mut faces) = (&rules.pool, Vec::new());
    if rules.has_own_beatmaps {
        let sql = sql!(
            "SELECT beatmap_id, COALESCE(beatmapset_id, 0), COALESCE(checksum, ''), playmode,
             difficultyrating, mods, rating, rating_sig FROM matchmaking_pool_beatmaps
             JOIN osu_beatmaps USING (beatmap_id) WHERE pool_id = ? AND deleted_at IS NULL"
        );
        type Row = (i32, i32, String, i32, f32, String, f64, f64);
        for (id, set, checksum, ruleset, stars, mods, mu, sig) in
            database.rows::<Row>(sql, (pool.id,)).await?
        {
            match read_mods(mods) {
                Some(mods) => faces.push(face(
                    (id, set, checksum, ruleset, stars),
                    mods,
                    Rating { mu, sig },
                )),
                None => log::warn!(
                    "pool {} skips a row of beatmap {id}, whose mods cannot be read",
                    pool.id
                ),
            }
        }
    }
    let unmodded = faces.iter().filter(|it| it.item.required_mods.is_empty());
    let listed: HashSet<i32> = unmodded.map(|it| it.item.beatmap_id).collect();

    let sql = sql!(
        "SELECT beatmap_id, COALESCE(beatmapset_id, 0), COALESCE(checksum, ''), playmode,
             difficultyrating FROM osu_beatmaps maps JOIN osu_beatmapsets USING (beatmapset_id)
         WHERE playmode = ? AND (? OR diff_size = ?) AND maps.approved IN (1, 2)
             AND hit_length BETWEEN 60 AND 300 AND maps.deleted_at IS NULL
             AND track_id IS NOT NULL AND download_disabled_url IS NULL"
    );
    let any_keys = pool.ruleset_id != MANIA;
    let others = database
        .rows::<Facts>(sql, (pool.ruleset_id, any_keys, pool.variant))
        .await?;
    for facts in others
        .into_iter()
        .filter(|facts| !listed.contains(&facts.0))
    {
        let rating = Rating::of_beatmap(facts.4.into());
        faces.push(face(facts, Vec::new(), rating));
    }
    Ok(faces.into())
}

/// The column of mods in a beatmap's row, and its rating. With no row, the card's.
pub(super) async fn stored(
    tx: &mut Transaction<'_>,
    pool: i32,
    face: &Face,
) -> Outcome<(String, Rating)> {
    let sql = sql!(
        "SELECT mods, rating, rating_sig FROM matchmaking_pool_beatmaps
         WHERE pool_id = ? AND beatmap_id = ?"
    );
    let found: Vec<(String, f64, f64)> = rows(tx, sql, (pool, face.item.beatmap_id)).await?;
    let wanted = &face.item.required_mods;
    let is_wanted = |mods: &String| read_mods(mods.clone()).as_ref() == Some(wanted);
    Ok(match found.into_iter().find(|row| is_wanted(&row.0)) {
        Some((mods, mu, sig)) => (mods, Rating { mu, sig }),
        None if wanted.is_empty() => (String::new(), face.rating),
        None => (mods_to_json(wanted), face.rating),
    })
}

/// Does nothing if the rating has changed since the round: then this has been stored, or a later one.
pub(super) async fn rate_beatmap(
    tx: &mut Transaction<'_>,
    pool: i32,
    face: &Face,
    [one, other]: [(Rating, i64); 2],
) -> Outcome {
    let (mods, rating) = stored(tx, pool, face).await?;
    if rating != face.rating {
        return Ok(());
    }
    // The score that a player of the beatmap's own rating is expected to get.
    let par = if face.item.ruleset_id == 0 {
        550_000
    } else {
        850_000
    };
    let [Rating { mu, sig }, ..] = rate([(rating, par), one, other]);
    let sql = sql!(
        "INSERT INTO matchmaking_pool_beatmaps (pool_id, beatmap_id, mods, rating, rating_sig)
         VALUES (?, ?, ?, ?, ?)
         ON DUPLICATE KEY UPDATE rating = VALUES(rating), rating_sig = VALUES(rating_sig)"
    );
    execute(tx, sql, (pool, face.item.beatmap_id, mods, mu, sig)).await
}

/// The column is empty for no mods.
fn read_mods(column: String) -> Option<Vec<ApiMod>> {
    mods_from_json(Some(column).filter(|it| !it.is_empty())).ok()
}

fn face(
    (beatmap_id, set_id, checksum, ruleset, stars): Facts,
    required_mods: Vec<ApiMod>,
    rating: Rating,
) -> Face {
    Face {
        item: Item {
            beatmap_id,
            beatmap_checksum: checksum.clone(),
            ruleset_id: ruleset,
            required_mods,
            star_rating: stars.into(),
            ..Item::default()
        },
        beatmap: Beatmap {
            set_id,
            checksum: Some(checksum),
            ruleset,
            stars: stars.into(),
        },
        rating,
    }
}
