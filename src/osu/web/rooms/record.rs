//! One room's rows, and the transaction that brings them up to date.
//!
//! The record remembers what it stored last, and writes only the difference. After an attempt whose
//! outcome is unknown it remembers nothing: the next one deletes what that attempt may have added,
//! and writes the whole room. So a retry never writes anything twice.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use mysql_async::{Conn, Transaction, TxOpts};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Rooms;
use super::chat::Chat;
use super::leases::Lease;
use super::tables::{self, ItemRow, RoomKey, RoomRow, RowState};
use crate::ServerHandle;
use crate::osu::multiplayer::store::{
    Finished, History, Password, RoomRecord, SaveError, Saved, Update,
};
use crate::osu::web::database::{Database, execute, rows, sql};
use crate::osu::web::service::{ServiceError, persistently};

pub(super) struct Record {
    key: RoomKey,
    database: Database,
    chat: Chat,
    stored: Mutex<Stored>,
    _lease: Lease,
}

#[derive(Default)]
struct Stored {
    /// `None` while it is unknown what the tables hold.
    rows: Option<Rows>,
    /// The id of the last entry of the history that is known to be stored, or 0 for a new room.
    last_event: u64,
}

struct Rows {
    room: RoomRow,
    members: BTreeSet<i32>,
    items: Vec<ItemRow>,
}

impl From<ServiceError> for SaveError {
    fn from(error: ServiceError) -> Self {
        if error.is_temporary() {
            Self::Temporary(error.to_string())
        } else {
            Self::Lasting(error.to_string())
        }
    }
}

impl Record {
    pub async fn open(rooms: &Rooms, key: RoomKey, server: &ServerHandle) -> Self {
        Self {
            key,
            database: rooms.database.clone(),
            chat: Chat::new(rooms, key.id, server),
            stored: Mutex::default(),
            _lease: rooms.leases.take(key).await,
        }
    }

    async fn write(
        &self,
        connection: &mut Conn,
        before: &Stored,
        update: &Update,
    ) -> Result<(Stored, Saved), SaveError> {
        let (id, old) = (self.key.id, before.rows.as_ref());
        let mut new = Rows {
            room: RoomRow::of(&update.room),
            members: update.room.users.iter().map(|it| it.user_id).collect(),
            items: update.room.playlist.iter().map(ItemRow::of).collect(),
        };
        let tx = connection.start_transaction(TxOpts::new()).await;
        let mut tx = tx.map_err(ServiceError::from)?;
        if tables::lock(&mut tx, self.key).await? == RowState::Ended {
            return Err(SaveError::Ended);
        }

        if old.is_none() {
            let sql =
                sql!("DELETE FROM multiplayer_realtime_room_events WHERE room_id = ? AND id > ?");
            execute(&mut tx, sql, (id, before.last_event)).await?;
        }
        if old.is_none_or(|old| old.room != new.room) {
            new.room.write(&mut tx, id).await?;
        }
        self.write_members(&mut tx, old, &new, update).await?;
        self.delete_items(&mut tx, old, &new).await?;
        let saved = self.write_items(&mut tx, old, &mut new, update).await?;
        let mut last_event = before.last_event;
        for entry in &update.history {
            last_event = tables::add_history(&mut tx, id, entry).await?;
        }
        if let Some(at) = update.lapses_at {
            tables::end_after(&mut tx, id, at.saturating_duration_since(Instant::now())).await?;
        } else if new.members.is_empty() {
            tables::end(&mut tx, id).await?;
        }
        tx.commit().await.map_err(ServiceError::from)?;
        let rows = Some(new);
        Ok((Stored { rows, last_event }, saved))
    }

    async fn write_members(
        &self,
        tx: &mut Transaction<'_>,
        old: Option<&Rows>,
        new: &Rows,
        update: &Update,
    ) -> Result<(), ServiceError> {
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
            changed.extend(tables::present(tx, self.key.id).await?);
            changed.extend(&new.members);
        }
        for user in changed {
            let sql = sql!(
                "INSERT INTO multiplayer_rooms_high (room_id, user_id, in_room) VALUES (?, ?, ?)
                       ON DUPLICATE KEY UPDATE in_room = VALUES(in_room)"
            );
            execute(tx, sql, (self.key.id, user, new.members.contains(&user))).await?;
        }
        Ok(())
    }

    /// Deletes the unplayed items that the room no longer has. Played ones that it forgets stay.
    async fn delete_items(
        &self,
        tx: &mut Transaction<'_>,
        old: Option<&Rows>,
        new: &Rows,
    ) -> Result<(), SaveError> {
        let mut gone: Vec<i64> = if let Some(old) = old {
            let unplayed = old.items.iter().filter(|item| !item.expired);
            unplayed.map(|item| item.id).collect()
        } else {
            let sql =
                sql!("SELECT id FROM multiplayer_playlist_items WHERE room_id = ? AND NOT expired");
            rows(tx, sql, (self.key.id,)).await?
        };
        gone.retain(|id| new.items.iter().all(|item| item.id != *id));
        for item in gone {
            // No index of the tokens begins with the item, but one begins with the user, and
            // osu-web makes everyone who gets a token a participant.
            let sql = sql!(
                "SELECT 1 FROM multiplayer_rooms_high JOIN score_tokens USING (user_id)
                       WHERE room_id = ? AND playlist_item_id = ? LIMIT 1"
            );
            if rows::<i32>(tx, sql, (self.key.id, item)).await?.is_empty() {
                let sql = sql!("DELETE FROM multiplayer_playlist_items WHERE id = ?");
                execute(tx, sql, (item,)).await?;
            } else if old.is_some() {
                return Err(SaveError::ItemPlayed);
            }
        }
        Ok(())
    }

    async fn write_items(
        &self,
        tx: &mut Transaction<'_>,
        old: Option<&Rows>,
        new: &mut Rows,
        update: &Update,
    ) -> Result<Saved, ServiceError> {
        let mut saved = Saved::default();
        for item in &mut new.items {
            let was = old.and_then(|old| old.items.iter().find(|it| it.id == item.id));
            if update.appended == Some(item.id) {
                item.write(tx, self.key.id, None).await?;
                item.id = tx.last_insert_id().unwrap_or_default().cast_signed();
                saved.item_id = Some(item.id);
            } else if was != Some(item) {
                item.write(tx, self.key.id, Some(item.id)).await?;
            }
            if item.expired && was.is_some_and(|was| !was.expired) {
                saved.finished = read_finished(tx, item.id).await?;
            }
        }
        Ok(saved)
    }
}

async fn read_finished(
    tx: &mut Transaction<'_>,
    item: i64,
) -> Result<Option<Finished>, ServiceError> {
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

impl RoomRecord for Record {
    fn save<'a>(&'a self, update: &'a Update) -> LocalBoxFuture<'a, Result<Saved, SaveError>> {
        Box::pin(async move {
            let mut stored = self.stored.lock().await;
            let before = Stored {
                rows: stored.rows.take(),
                last_event: stored.last_event,
            };
            let write = async |connection: &mut Conn| self.write(connection, &before, update).await;
            match self.database.with(write).await {
                Ok((after, saved)) => {
                    *stored = after;
                    Ok(saved)
                }
                Err(unknown @ SaveError::Temporary(_)) => Err(unknown),
                Err(rolled_back) => {
                    *stored = before;
                    Err(rolled_back)
                }
            }
        })
    }

    fn abandon(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async move {
            match persistently(async || tables::end_abandoned(&self.database, self.key).await).await
            {
                Ok(present) => present.into_iter().for_each(|user| self.chat.leave(user)),
                Err(error) => log::error!("cannot end room {}: {error}", self.key.id),
            }
        })
    }

    fn join_chat(&self, user: i32, password: &Password) {
        self.chat.join(user, &password.0);
    }

    fn leave_chat(&self, user: i32) {
        self.chat.leave(user);
    }
}
