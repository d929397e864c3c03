//! Brings one room's rows up to date, in a transaction that has locked the room.
//!
//! Where the rows are known, only the difference is written. Otherwise an earlier attempt may have
//! been committed: what it may have added is deleted, and the whole room is written. So nothing is
//! ever stored twice.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use mysql_async::Transaction;

use super::tables::{self, ItemRow, RoomRow};
use crate::osu::multiplayer::store::{Finished, History, Listing, Saved, Update};
use crate::osu::web::database::{execute, rows, sql};
use crate::osu::web::service::Outcome;

/// What the tables hold of a room.
pub(super) struct Rows {
    room: RoomRow,
    members: BTreeSet<i32>,
    items: Vec<ItemRow>,
}

impl Rows {
    fn unplayed(&self) -> Vec<i64> {
        let unplayed = self.items.iter().filter(|item| !item.expired);
        unplayed.map(|item| item.id).collect()
    }
}

/// An update to a room, with the rows that it replaces if those are known.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub room: u64,
    pub old: Option<&'a Rows>,
    pub update: &'a Update,
}

impl Change<'_> {
    /// Whether the update is known to remove an item that someone has begun to play.
    pub async fn would_lose_a_play(self, tx: &mut Transaction<'_>) -> Outcome<bool> {
        for item in self.removed(self.old.map(Rows::unplayed).unwrap_or_default()) {
            if has_token(tx, self.room, item).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn write(self, tx: &mut Transaction<'_>) -> Outcome<(Rows, Saved)> {
        let Self { room, old, update } = self;
        let mut new = Rows {
            room: RoomRow::of(update),
            members: update.room.users.iter().map(|it| it.user_id).collect(),
            items: update.room.playlist.iter().map(ItemRow::of).collect(),
        };
        if old.is_none() {
            let sql =
                sql!("DELETE FROM multiplayer_realtime_room_events WHERE room_id = ? AND id > ?");
            execute(tx, sql, (room, update.last_entry)).await?;
        }
        if old.is_none_or(|old| old.room != new.room) {
            new.room.write(tx, room).await?;
        }
        self.write_members(tx, &new).await?;
        self.delete_items(tx).await?;
        let mut saved = self.write_items(tx, &mut new).await?;
        saved.last_entry = update.last_entry;
        for entry in &update.history {
            saved.last_entry = tables::add_history(tx, room, entry).await?;
        }
        match update.listing {
            Listing::Open => {}
            Listing::Lapsing(time) => tables::end_after(tx, room, time).await?,
            Listing::Ended => tables::end(tx, room).await?,
        }
        Ok((new, saved))
    }

    async fn write_members(self, tx: &mut Transaction<'_>, new: &Rows) -> Outcome {
        let Self { room, old, update } = self;
        // Someone who came and went within one update has taken part too.
        let mut changed: BTreeSet<i32> = (update.history.iter())
            .filter_map(|entry| match entry {
                History::Joined(user) => Some(*user),
                _ => None,
            })
            .collect();
        if let Some(old) = old {
            changed.extend(old.members.symmetric_difference(&new.members));
        } else {
            changed.extend(tables::present(tx, room).await?);
            changed.extend(&new.members);
        }
        for user in changed {
            let sql = sql!(
                "INSERT INTO multiplayer_rooms_high (room_id, user_id, in_room) VALUES (?, ?, ?)
                 ON DUPLICATE KEY UPDATE in_room = VALUES(in_room)"
            );
            execute(tx, sql, (room, user, new.members.contains(&user))).await?;
        }
        Ok(())
    }

    async fn write_items(self, tx: &mut Transaction<'_>, new: &mut Rows) -> Outcome<Saved> {
        let Self { room, old, update } = self;
        let mut saved = Saved::default();
        for item in &mut new.items {
            let was = old.and_then(|old| old.items.iter().find(|it| it.id == item.id));
            if update.appended == Some(item.id) {
                item.id = item.insert(tx, room).await?;
                saved.item_id = Some(item.id);
            } else if was != Some(item) {
                item.write(tx, room, Some(item.id)).await?;
            }
            if item.expired && was.is_some_and(|was| !was.expired) {
                saved.finished = read_finished(tx, item.id).await?;
            }
        }
        Ok(saved)
    }

    /// Deletes the unplayed items that the room no longer has. Played ones that it forgets stay.
    async fn delete_items(self, tx: &mut Transaction<'_>) -> Outcome {
        let Self { room, old, .. } = self;
        let sql =
            sql!("SELECT id FROM multiplayer_playlist_items WHERE room_id = ? AND NOT expired");
        let unplayed = match old {
            Some(old) => old.unplayed(),
            None => rows(tx, sql, (room,)).await?,
        };
        for item in self.removed(unplayed) {
            if old.is_some() || !has_token(tx, room, item).await? {
                let sql = sql!("DELETE FROM multiplayer_playlist_items WHERE id = ?");
                execute(tx, sql, (item,)).await?;
            }
        }
        Ok(())
    }

    fn removed(self, mut items: Vec<i64>) -> Vec<i64> {
        items.retain(|id| self.update.room.playlist.iter().all(|item| item.id != *id));
        items
    }
}

async fn has_token(tx: &mut Transaction<'_>, room: u64, item: i64) -> Outcome<bool> {
    // No index of the tokens begins with the item, but one begins with the user, and osu-web makes
    // everyone who gets a token a participant.
    let sql = sql!(
        "SELECT 1 FROM multiplayer_rooms_high JOIN score_tokens USING (user_id)
         WHERE room_id = ? AND playlist_item_id = ? LIMIT 1"
    );
    Ok(!rows::<i32>(tx, sql, (room, item)).await?.is_empty())
}

async fn read_finished(tx: &mut Transaction<'_>, item: i64) -> Outcome<Option<Finished>> {
    let sql = sql!(
        "SELECT UNIX_TIMESTAMP(played_at), checksum, difficultyrating
         FROM multiplayer_playlist_items JOIN osu_beatmaps USING (beatmap_id)
         WHERE id = ? AND checksum <> ''"
    );
    let row = rows::<(u64, String, f32)>(tx, sql, (item,)).await?.pop();
    Ok(row.map(|(seconds, checksum, stars)| Finished {
        played_at: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
        checksum,
        stars: stars.into(),
    }))
}
