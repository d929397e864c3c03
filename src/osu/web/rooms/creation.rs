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
use crate::osu::web::database::{execute, sql};
use crate::osu::web::interop::InteropError;
use crate::osu::{BackendError, Beatmap};

impl Rooms {
    pub(super) async fn open(
        &self,
        host: i32,
        proposed: &Snapshot,
        is_tournament: bool,
    ) -> Result<NewRoom, HubError> {
        let id = self.request_room(host, proposed, is_tournament).await?;
        self.read_room(id).await.map_err(|cause| {
            HubError::internal(format!("cannot read osu-web's new room {id}: {cause}"))
        })
    }

    async fn request_room(
        &self,
        host: i32,
        room: &Snapshot,
        is_tournament: bool,
    ) -> Result<u64, HubError> {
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
        let request = self
            .interop
            .request(Method::POST, "multiplayer/rooms", Some(&body));
        match request.await {
            Ok(id) => (id.trim().parse())
                .map_err(|_| HubError::internal("osu-web's answer to a new room is not an id")),
            Err(InteropError::Refused(_, text)) => {
                Err(HubError::named("InvalidStateException", text))
            }
            Err(error) => Err(HubError::internal(error)),
        }
    }

    /// Reads what osu-web made of a request: it filters the name, and casts the mods' settings.
    async fn read_room(&self, id: u64) -> Result<NewRoom, BackendError> {
        let sql = sql!(
            "SELECT name, COALESCE(password, ''), type, queue_mode, auto_start_duration,
                       auto_skip <> 0, max_participants, COALESCE(channel_id, 0),
                       UNIX_TIMESTAMP(starts_at)
                   FROM multiplayer_rooms WHERE id = ?"
        );
        type Room = (
            String,
            String,
            String,
            String,
            u64,
            bool,
            Option<u8>,
            i32,
            i64,
        );
        let room: Option<Room> = self.writers.database.row(sql, (id,)).await?;
        let (name, password, kind, mode, auto_start, auto_skip, limit, channel_id, started) =
            room.ok_or("it is not in this database")?;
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
            password: Password(password),
            match_type: (kinds.into_iter().find(|it| type_name(*it) == kind))
                .ok_or("it is not a realtime room")?,
            queue_mode: (modes.into_iter().find(|it| queue_mode_name(*it) == mode))
                .ok_or("its queue mode is unknown")?,
            auto_start_duration: Duration::from_secs(auto_start).into(),
            auto_skip,
            max_participants: limit,
            playlist_item_id: 0,
        };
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
        type Text = Option<String>;
        type Row = (i64, i32, i32, Text, Text, bool, i32, Text, i32, f32);
        let row: Option<Row> = self.writers.database.row(sql, (room,)).await?;
        let (
            id,
            beatmap_id,
            ruleset_id,
            required,
            allowed,
            freestyle,
            set_id,
            checksum,
            beatmap_ruleset,
            stars,
        ) = row.ok_or("it has no item")?;
        let item = Item {
            id,
            beatmap_id,
            beatmap_checksum: checksum.clone().unwrap_or_default(),
            ruleset_id,
            required_mods: mods_from_json(required)?,
            allowed_mods: mods_from_json(allowed)?,
            freestyle,
            ..Item::default()
        };
        let beatmap = Beatmap {
            set_id,
            checksum,
            ruleset: beatmap_ruleset,
            stars: stars.into(),
        };
        Ok((item, beatmap))
    }
}
