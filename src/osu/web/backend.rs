//! The hubs' questions about users and beatmaps, answered from osu-web's tables.

use super::Database;
use super::database::{Columns, sql};
use super::service::Outcome;
use crate::osu::{Answer, Backend, Beatmap, Relations, User};

impl Backend for Database {
    fn user(&self, id: i32) -> Answer<'_, Option<User>> {
        // osu-web's own test for a restriction counts banned accounts, of type 1, too.
        let sql = sql!(
            "SELECT username, user_warnings <> 0 OR user_type = 1, user_allow_pm <> 0
                   FROM phpbb_users WHERE user_id = ?"
        );
        Box::pin(async move {
            let row = self.row(sql, (id,)).await?;
            Ok(row.map(|(name, restricted, takes_messages)| User {
                name,
                restricted,
                takes_messages_from_strangers: takes_messages,
            }))
        })
    }

    fn relations(&self, id: i32) -> Answer<'_, Relations> {
        let sql = sql!(
            "SELECT zebra_id, friend <> 0 AND users.user_id IS NOT NULL, foe <> 0
                   FROM phpbb_zebra AS listed
                   LEFT JOIN phpbb_users AS users
                       ON users.user_id = zebra_id AND user_type = 0 AND user_warnings = 0
                   WHERE listed.user_id = ?"
        );
        Box::pin(async move {
            let mut relations = Relations::default();
            for (other, friend, foe) in self.rows::<(i32, bool, bool)>(sql, (id,)).await? {
                relations.friends.extend(friend.then_some(other));
                relations.blocks.extend(foe.then_some(other));
            }
            Ok(relations)
        })
    }

    fn beatmap(&self, id: i32) -> Answer<'_, Option<Beatmap>> {
        // No game can have a beatmap that has no checksum yet.
        let sql = sql!(
            "SELECT COALESCE(beatmapset_id, 0), checksum, playmode, difficultyrating
                   FROM osu_beatmaps
                   WHERE beatmap_id = ? AND deleted_at IS NULL AND checksum <> ''"
        );
        Box::pin(async move {
            let mut row = self.wide_rows(sql, (id,)).await?.pop();
            Ok(row.as_mut().map(read_beatmap).transpose()?)
        })
    }
}

/// Reads the columns `beatmapset_id`, `checksum`, `playmode` and `difficultyrating`.
pub(super) fn read_beatmap(row: &mut Columns) -> Outcome<Beatmap> {
    Ok(Beatmap {
        set_id: row.take()?,
        checksum: row.take()?,
        ruleset: row.take()?,
        stars: row.take::<f32>()?.into(),
    })
}
