//! The last write of a room that did not end with a stored departure, or whose server is gone.

use mysql_async::Transaction;
use serde::{Deserialize, Serialize};

use super::chat::ChatChange;
use super::rows::Change;
use super::tables::{self, RowState};
use crate::osu::multiplayer::store::{History, RoomKey, Update};
use crate::osu::web::database::{Database, execute, rows, sql};
use crate::osu::web::service::Outcome;
use crate::osu::web::writes::{Write, Writer};

/// No node has the room any more, so this may be stored however late.
#[derive(Serialize, Deserialize)]
pub(super) struct RoomEnd {
    pub room: RoomKey,
    /// What the room could not store while it ran.
    pub last: Option<Update>,
}

impl RoomEnd {
    /// Returns the users who were still in the room.
    async fn write(&self, tx: &mut Transaction<'_>) -> Outcome<Vec<i32>> {
        let (id, Some(mut state)) = (self.room.id, tables::lock(tx, self.room).await?) else {
            return Ok(Vec::new());
        };
        // This replaces the history of a room that was taken for abandoned meanwhile.
        if let Some(update) = &self.last {
            let (room, old) = (id, None);
            Change { room, old, update }.write(tx).await?;
            state = RowState::Running;
        }
        let sql = sql!(
            "SELECT event_type = 'room_disbanded' FROM multiplayer_realtime_room_events
             WHERE room_id = ? ORDER BY id DESC LIMIT 1"
        );
        let is_disbanded: Option<bool> = rows(tx, sql, (id,)).await?.pop();
        if is_disbanded.unwrap_or(state == RowState::Ended) {
            return Ok(Vec::new());
        }

        let users = tables::present(tx, id).await?;
        let sql = sql!("UPDATE multiplayer_rooms_high SET in_room = 0 WHERE room_id = ?");
        execute(tx, sql, (id,)).await?;
        tables::end(tx, id).await?;
        // A room that never opened has no history.
        if is_disbanded.is_some() || state == RowState::Running {
            let sql = sql!("SELECT user_id FROM multiplayer_rooms WHERE id = ?");
            let host = rows(tx, sql, (id,)).await?.pop();
            let host = host.filter(|_| !users.is_empty());
            tables::add_history(tx, id, &host.map_or(History::Lapsed, History::Disbanded)).await?;
        }
        Ok(users)
    }
}

impl Write for RoomEnd {
    const KIND: &'static str = "room_end";

    type Target = (Database, Writer<ChatChange>);

    fn describe(&self) -> String {
        let id = self.room.id;
        match &self.last {
            Some(last) => format!("the end of room {id}, with the history {:?}", last.history),
            None => format!("the end of room {id}"),
        }
    }

    fn queue(&self) -> Option<String> {
        Some(format!("room {}", self.room.id))
    }

    async fn store(&self, (database, chat): &Self::Target, _: bool) -> Outcome {
        let id = self.room.id;
        let had_members = database.transaction(async |tx| {
            let present = self.write(tx).await?;
            // Before the commit, since a try after one whose answer was lost finds nobody.
            for user in &present {
                chat.add(ChatChange::leave(id, *user));
            }
            Ok(!present.is_empty())
        });
        if had_members.await? {
            log::info!("ended room {id}, which was lost with its members");
        }
        Ok(())
    }
}
