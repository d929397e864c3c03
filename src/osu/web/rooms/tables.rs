//! The statements on osu-web's tables of rooms, and how it spells their values.

use std::time::Duration;

use mysql_async::{Transaction, Value};
use serde::Serialize;
use serde_json::{Map, json};

use crate::encoding::{self, DecodeError, FlatMap, Protocol, RawValue};
use crate::osu::multiplayer::store::{
    History, Item, Lineup, Listing, MatchType, QueueMode, RoomKey, RoomState, Settings, Update,
};
use crate::osu::web::database::{execute, rows, sql};
use crate::osu::web::service::Outcome;
use crate::osu::wire::ApiMod;

#[derive(PartialEq)]
pub(super) enum RowState {
    /// `ends_at` is in the future: the room is new, or an empty tournament room.
    Expiring,
    /// `ends_at` is null: a server runs the room.
    Running,
    /// `ends_at` has passed.
    Ended,
}

/// Locks a room's row, if it has one. This also waits out any earlier transaction whose outcome is unknown.
pub(super) async fn lock(tx: &mut Transaction<'_>, room: RoomKey) -> Outcome<Option<RowState>> {
    let sql = sql!(
        "SELECT ends_at > NOW() FROM multiplayer_rooms
               WHERE id = ? AND UNIX_TIMESTAMP(starts_at) = ? FOR UPDATE"
    );
    let row = rows(tx, sql, (room.id, room.started)).await?.pop();
    Ok(row.map(|is_ahead| match is_ahead {
        None => RowState::Running,
        Some(true) => RowState::Expiring,
        Some(false) => RowState::Ended,
    }))
}

/// The users who are stored as being in a room.
pub(super) async fn present(tx: &mut Transaction<'_>, room: u64) -> Outcome<Vec<i32>> {
    let sql = sql!("SELECT user_id FROM multiplayer_rooms_high WHERE room_id = ? AND in_room");
    rows(tx, sql, (room,)).await
}

/// The values of a room's own row.
#[derive(PartialEq)]
pub(super) struct RoomRow(Vec<Value>);

impl RoomRow {
    pub fn of(Update { room, listing, .. }: &Update) -> Self {
        let settings = &room.settings;
        let is_idle = room.state == RoomState::Open;
        Self(vec![
            room.host.as_ref().map(|host| host.user_id).into(),
            (&settings.name).into(),
            (&settings.password.0).into(),
            type_name(settings.match_type).into(),
            queue_mode_name(settings.queue_mode).into(),
            auto_start_seconds(settings).into(),
            settings.auto_skip.into(),
            settings.max_participants.into(),
            room.users.len().into(),
            if is_idle { "idle" } else { "playing" }.into(),
            (*listing == Listing::Ended).into(),
        ])
    }

    pub async fn write(&self, tx: &mut Transaction<'_>, id: u64) -> Outcome {
        let sql = sql!(
            "UPDATE multiplayer_rooms
                   SET user_id = COALESCE(?, user_id), name = ?, password = ?, type = ?,
                       queue_mode = ?, auto_start_duration = ?, auto_skip = ?, max_participants = ?,
                       participant_count = ?, status = ?, ends_at = IF(?, ends_at, NULL)
                   WHERE id = ?"
        );
        execute(tx, sql, [&self.0[..], &[id.into()]].concat()).await
    }
}

/// The values of an item's row.
#[derive(PartialEq)]
pub(super) struct ItemRow {
    pub id: i64,
    pub expired: bool,
    others: [Value; 7],
}

impl ItemRow {
    pub fn of(item: &Item) -> Self {
        Self {
            id: item.id,
            expired: item.expired,
            others: [
                item.owner_id.into(),
                item.beatmap_id.into(),
                item.ruleset_id.into(),
                mods_to_json(&item.required_mods).into(),
                mods_to_json(&item.allowed_mods).into(),
                item.freestyle.into(),
                item.playlist_order.into(),
            ],
        }
    }

    /// Adds the item under a new id, and returns that.
    pub async fn insert(&self, tx: &mut Transaction<'_>, room: u64) -> Outcome<i64> {
        self.write(tx, room, None).await?;
        Ok(tx.last_insert_id().unwrap_or_default().cast_signed())
    }

    /// Updates the row with this id, or inserts it if it is gone. With no id, MySQL assigns one.
    pub async fn write(&self, tx: &mut Transaction<'_>, room: u64, id: Option<i64>) -> Outcome {
        let sql = sql!(
            "INSERT INTO multiplayer_playlist_items
                       (owner_id, beatmap_id, ruleset_id, required_mods, allowed_mods, freestyle,
                        playlist_order, id, room_id, expired, played_at, created_at, updated_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, IF(?, NOW(), NULL), NOW(), NOW())
                   ON DUPLICATE KEY UPDATE
                       owner_id = VALUES(owner_id), beatmap_id = VALUES(beatmap_id),
                       ruleset_id = VALUES(ruleset_id), required_mods = VALUES(required_mods),
                       allowed_mods = VALUES(allowed_mods), freestyle = VALUES(freestyle),
                       playlist_order = VALUES(playlist_order), expired = VALUES(expired),
                       played_at = IF(VALUES(expired), COALESCE(played_at, NOW()), NULL),
                       updated_at = NOW()"
        );
        let expired = Value::from(self.expired);
        let last = [id.into(), room.into(), expired.clone(), expired];
        execute(tx, sql, [&self.others[..], &last].concat()).await
    }
}

/// Adds an entry to the match history, and returns its id.
pub(super) async fn add_history(
    tx: &mut Transaction<'_>,
    room: u64,
    entry: &History,
) -> Outcome<u64> {
    let (kind, user, item) = match entry {
        History::Created(user) => ("room_created", Some(user), None),
        History::Disbanded(user) => ("room_disbanded", Some(user), None),
        History::Lapsed => ("room_disbanded", None, None),
        History::Joined(user) => ("player_joined", Some(user), None),
        History::Left(user) => ("player_left", Some(user), None),
        History::Kicked(user) => ("player_kicked", Some(user), None),
        History::HostChanged(user) => ("host_changed", Some(user), None),
        History::GameStarted(item, _) => ("game_started", None, Some(item)),
        History::GameCompleted(item) => ("game_completed", None, Some(item)),
        History::GameAborted(item) => ("game_aborted", None, Some(item)),
    };
    let detail = match entry {
        History::GameStarted(_, lineup) => Some(lineup_to_json(lineup)),
        _ => None,
    };
    let sql = sql!(
        "INSERT INTO multiplayer_realtime_room_events
                   (room_id, event_type, user_id, playlist_item_id, event_detail,
                    created_at, updated_at)
               VALUES (?, ?, ?, ?, ?, NOW(), NOW())"
    );
    execute(tx, sql, (room, kind, user, item, detail)).await?;
    Ok(tx.last_insert_id().unwrap_or_default())
}

/// Ends a room. Its count of participants becomes that of everyone who ever joined.
pub(super) async fn end(tx: &mut Transaction<'_>, room: u64) -> Outcome {
    let sql = sql!(
        "UPDATE multiplayer_playlist_items AS item
               SET expired = 1, played_at = NOW(), updated_at = NOW()
               WHERE room_id = ? AND NOT expired AND NOT EXISTS
                   (SELECT 1 FROM multiplayer_score_links WHERE playlist_item_id = item.id)"
    );
    execute(tx, sql, (room,)).await?;
    let sql = sql!(
        "UPDATE multiplayer_rooms SET ends_at = IF(ends_at < NOW(), ends_at, NOW()), status = 'idle',
                   participant_count =
                       (SELECT COUNT(*) FROM multiplayer_rooms_high WHERE room_id = ?)
               WHERE id = ?"
    );
    execute(tx, sql, (room, room)).await
}

/// Keeps an empty room listed for this long. The margin lets the room end itself before that.
pub(super) async fn end_after(tx: &mut Transaction<'_>, room: u64, time: Duration) -> Outcome {
    const MARGIN_SECONDS: u64 = 10;
    let sql = sql!("UPDATE multiplayer_rooms SET ends_at = NOW() + INTERVAL ? SECOND WHERE id = ?");
    execute(tx, sql, (time.as_secs() + MARGIN_SECONDS, room)).await
}

pub(super) fn type_name(match_type: MatchType) -> &'static str {
    match match_type {
        MatchType::TeamVersus => "team_versus",
        MatchType::RankedPlay => "ranked_play",
        _ => "head_to_head",
    }
}

pub(super) fn queue_mode_name(mode: QueueMode) -> &'static str {
    match mode {
        QueueMode::AllPlayers => "all_players",
        QueueMode::AllPlayersRoundRobin => "all_players_round_robin",
        _ => "host_only",
    }
}

pub(super) fn auto_start_seconds(settings: &Settings) -> u64 {
    let duration = settings.auto_start_duration.to_duration();
    duration.unwrap_or_default().as_secs()
}

pub(crate) fn mods_to_json(mods: &[ApiMod]) -> String {
    #[derive(Serialize)]
    struct Stored<'a> {
        acronym: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        settings: Option<&'a FlatMap<String, RawValue>>,
    }

    let stored = mods.iter().map(|it| Stored {
        acronym: &it.acronym,
        settings: Some(&it.settings).filter(|settings| !settings.0.is_empty()),
    });
    // A setting's value was checked when it was read, so it can be written.
    serde_json::to_string(&stored.collect::<Vec<_>>()).unwrap_or_default()
}

/// Goes through text, because a direct conversion would widen an `f32` setting and add digits.
pub(crate) fn mods_to_value(mods: &[ApiMod]) -> serde_json::Value {
    mods_to_json(mods).parse().unwrap_or_else(|_| json!([]))
}

pub(crate) fn mods_from_json(column: Option<String>) -> Result<Vec<ApiMod>, DecodeError> {
    let text = column.as_deref().unwrap_or("null");
    let mods: Option<_> = encoding::from_slice(Protocol::Json, text.as_bytes())?;
    Ok(mods.unwrap_or_default())
}

fn lineup_to_json(lineup: &Lineup) -> String {
    let teams = lineup.teams.as_ref().map(|teams| {
        let colour = |team| if team == 0 { "red" } else { "blue" };
        let entries = teams
            .iter()
            .map(|&(user, team)| (user.to_string(), colour(team).into()));
        entries.collect::<Map<_, _>>()
    });
    let slots = lineup.slots.as_ref().map(|slots| {
        let entries = slots.iter().enumerate();
        let taken = entries.filter_map(|(slot, &user)| Some((user?.to_string(), slot.into())));
        taken.collect::<Map<_, _>>()
    });
    json!({ "room_type": type_name(lineup.match_type), "teams": teams, "slots": slots }).to_string()
}
