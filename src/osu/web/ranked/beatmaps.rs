//! The beatmaps that a pool draws from, and their ratings.

use std::collections::HashSet;
use std::sync::Arc;

use mysql_async::Transaction;

use crate::osu::multiplayer::matchmaking::store::{Face, PoolRules, Rating, rate};
use crate::osu::multiplayer::store::Item;
use crate::osu::web::backend::read_beatmap;
use crate::osu::web::database::{Columns, Database, execute, rows, sql};
use crate::osu::web::rooms::tables::{mods_from_json, mods_to_json};
use crate::osu::web::service::Outcome;
use crate::osu::wire::ApiMod;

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
        for mut row in database.wide_rows(sql, (pool.id,)).await? {
            let (mut face, mods) = (read_face(&mut row)?, row.take()?);
            (face.rating.mu, face.rating.sig) = (row.take()?, row.take()?);
            let Some(mods) = read_mods(mods) else {
                let (pool, id) = (pool.id, face.item.beatmap_id);
                log::warn!("pool {pool} skips a row of beatmap {id}, whose mods cannot be read");
                continue;
            };
            face.item.required_mods = mods;
            faces.push(face);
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
    let params = (pool.ruleset_id, any_keys, pool.variant);
    for mut row in database.wide_rows(sql, params).await? {
        let face = read_face(&mut row)?;
        if !listed.contains(&face.item.beatmap_id) {
            faces.push(face);
        }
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

/// Reads a beatmap's id and its own columns, as a card with no mods that is rated by its stars.
fn read_face(row: &mut Columns) -> Outcome<Face> {
    let (beatmap_id, beatmap) = (row.take()?, read_beatmap(row)?);
    Ok(Face {
        item: Item {
            beatmap_id,
            beatmap_checksum: beatmap.checksum.clone().unwrap_or_default(),
            ruleset_id: beatmap.ruleset,
            star_rating: beatmap.stars,
            ..Item::default()
        },
        rating: Rating::of_beatmap(beatmap.stars),
        beatmap,
    })
}
