//! Asks osu-web to create a room, and reads back the rows that it wrote.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::Rooms;
use super::tables::{
    ItemRow, auto_start_seconds, mods_from_json, mods_to_value, queue_mode_name, type_name,
};
use crate::HubError;
use crate::osu::multiplayer::store::{
    Item, MatchType, NewRoom, Password, QueueMode, RoomKey, RoomStore, Settings, Snapshot,
};
use crate::osu::web::backend::read_beatmap;
use crate::osu::web::database::{execute, sql};
use crate::osu::web::interop::InteropError;
use crate::osu::{BackendError, Beatmap};

impl Rooms {
    pub(super) async fn open(
        &self,
        host: i32,
        room: &Snapshot,
        is_tournament: bool,
    ) -> Result<NewRoom, HubError> {
        let playlist = room.playlist.iter().map(|item| {
            json!({
                "beatmap_id": item.beatmap_id,
                "ruleset_id": item.ruleset_id,
                "required_mods": mods_to_value(&item.required_mods),
                "allowed_mods": mods_to_value(&item.allowed_mods),
                "freestyle": item.freestyle,
            })
        });
        let settings = &room.settings;
        let body = json!({
            "user_id": host,
            "tournament_mode": is_tournament,
            "name": settings.name,
            "password": settings.password.0,
            "type": type_name(settings.match_type),
            "queue_mode": queue_mode_name(settings.queue_mode),
            "auto_start_duration": auto_start_seconds(settings),
            "auto_skip": settings.auto_skip,
            "max_participants": settings.max_participants,
            "playlist": playlist.collect::<Value>(),
        });
        let request = (self.interop).request(Method::POST, "multiplayer/rooms", Some(&body));
        let answer = request.await.map_err(|error| match error {
            InteropError::Refused(_, text) => HubError::named("InvalidStateException", text),
            error => HubError::internal(error),
        })?;
        let id = (answer.trim().parse())
            .map_err(|_| HubError::internal("osu-web's answer to a new room is not an id"))?;
        self.read_room(id).await.map_err(|cause| {
            HubError::internal(format!("cannot read osu-web's new room {id}: {cause}"))
        })
    }

    /// Reads what osu-web made of a request: it filters the name, and casts the mods' settings.
    async fn read_room(&self, id: u64) -> Result<NewRoom, BackendError> {
        let sql = sql!(
            "SELECT name, COALESCE(password, ''), type, queue_mode, auto_start_duration,
                       auto_skip <> 0, max_participants, COALESCE(channel_id, 0),
                       UNIX_TIMESTAMP(starts_at)
                   FROM multiplayer_rooms WHERE id = ?"
        );
        let row = self.writers.database.wide_rows(sql, (id,)).await?.pop();
        let mut row = row.ok_or("it is not in this database")?;
        let (name, password) = (row.take()?, Password(row.take()?));
        let (kind, mode): (String, String) = (row.take()?, row.take()?);
        let kinds = [
            MatchType::HeadToHead,
            MatchType::TeamVersus,
            MatchType::RankedPlay,
        ];
        let modes = [
            QueueMode::HostOnly,
            QueueMode::AllPlayers,
            QueueMode::AllPlayersRoundRobin,
        ];
        let settings = Settings {
            name,
            password,
            match_type: (kinds.into_iter().find(|it| type_name(*it) == kind))
                .ok_or("it is not a realtime room")?,
            queue_mode: (modes.into_iter().find(|it| queue_mode_name(*it) == mode))
                .ok_or("its queue mode is unknown")?,
            auto_start_duration: Duration::from_secs(row.take()?).into(),
            auto_skip: row.take()?,
            max_participants: row.take()?,
            playlist_item_id: 0,
        };
        let (channel_id, started) = (row.take()?, row.take()?);
        let key = RoomKey { id, started };
        let record = self.record(key);
        self.leases.announce(key).await;
        let (item, beatmap) = match settings.match_type {
            MatchType::RankedPlay => self.add_placeholder(id).await?,
            _ => self.read_first_item(id).await?,
        };
        Ok(NewRoom {
            key,
            channel_id,
            settings,
            item,
            beatmap,
            record,
        })
    }

    /// Inserts the item with no beatmap that a ranked room starts with. osu-web would let the room
    /// lapse before its players' time to join is over, so that is lifted too.
    async fn add_placeholder(&self, room: u64) -> Result<(Item, Beatmap), BackendError> {
        let inserted = self.writers.database.transaction(async |tx| {
            let sql = sql!("UPDATE multiplayer_rooms SET ends_at = NULL WHERE id = ?");
            execute(tx, sql, (room,)).await?;
            ItemRow::of(&Item::default()).insert(tx, room).await
        });
        let id = inserted.await?;
        let item = Item {
            id,
            ..Item::default()
        };
        Ok((item, Beatmap::default()))
    }

    async fn read_first_item(&self, room: u64) -> Result<(Item, Beatmap), BackendError> {
        let sql = sql!(
            "SELECT id, beatmap_id, ruleset_id, required_mods, allowed_mods, freestyle <> 0,
                       COALESCE(beatmapset_id, 0), checksum, playmode, difficultyrating
                   FROM multiplayer_playlist_items JOIN osu_beatmaps USING (beatmap_id)
                   WHERE room_id = ? ORDER BY id LIMIT 1"
        );
        let row = self.writers.database.wide_rows(sql, (room,)).await?.pop();
        let mut row = row.ok_or("it has no item")?;
        let mut item = Item {
            id: row.take()?,
            beatmap_id: row.take()?,
            ruleset_id: row.take()?,
            required_mods: mods_from_json(row.take()?)?,
            allowed_mods: mods_from_json(row.take()?)?,
            freestyle: row.take()?,
            ..Item::default()
        };
        let beatmap = read_beatmap(&mut row)?;
        item.beatmap_checksum = beatmap.checksum.clone().unwrap_or_default();
        Ok((item, beatmap))
    }
}
