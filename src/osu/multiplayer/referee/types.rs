//! The JSON that tournament tools send and receive. Its names and shapes are a public API.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::osu::multiplayer::types as game;
use crate::osu::wire::{ApiMod, OrNil};

/// The variants are in the order of the game's numbers, which tools may send instead.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MatchType {
    Playlists,
    HeadToHead,
    TeamVersus,
}

impl From<game::MatchType> for MatchType {
    fn from(kind: game::MatchType) -> Self {
        match kind {
            game::MatchType::TeamVersus => Self::TeamVersus,
            _ => Self::HeadToHead,
        }
    }
}

/// In the order of the game's numbers too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Team {
    Red,
    Blue,
}

impl Team {
    pub fn of(state: &OrNil<game::MatchUserState>) -> Option<Self> {
        let game::MatchUserState::TeamVersus(choice) = state.0.as_ref()?;
        match choice.team_id {
            0 => Some(Self::Red),
            _ => Some(Self::Blue),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CountdownKind {
    MatchStart,
    ServerShuttingDown,
}

/// A member's state, in the fewer words that tools know.
pub(crate) fn status(state: game::UserState) -> &'static str {
    use game::UserState::*;
    match state {
        Idle | Undefined(_) => "idle",
        Ready | WaitingForLoad | Loaded | ReadyForGameplay => "ready",
        Playing => "playing",
        FinishedPlay | Results => "finished_play",
        Spectating => "spectating",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Item {
    id: i64,
    ruleset_id: i32,
    beatmap_id: i32,
    required_mods: Vec<ApiMod>,
    allowed_mods: Vec<ApiMod>,
    freestyle: bool,
    was_played: bool,
    order: u16,
}

impl From<game::Item> for Item {
    fn from(item: game::Item) -> Self {
        Self {
            id: item.id,
            ruleset_id: item.ruleset_id,
            beatmap_id: item.beatmap_id,
            required_mods: item.required_mods,
            allowed_mods: item.allowed_mods,
            freestyle: item.freestyle,
            was_played: item.expired,
            order: item.playlist_order,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct State {
    r#type: MatchType,
    locked: bool,
    slots: Option<Vec<Option<i32>>>,
}

impl State {
    pub fn of(state: &game::MatchRoomState) -> Option<Self> {
        let (r#type, seating) = match state {
            game::MatchRoomState::TeamVersus(seating) => (MatchType::TeamVersus, seating),
            game::MatchRoomState::Standard(seating) => (MatchType::HeadToHead, seating),
            game::MatchRoomState::RankedPlay(_) => return None,
        };
        Some(Self {
            r#type,
            locked: seating.locked,
            slots: seating.slots.clone(),
        })
    }
}

/// A room, as a referee who makes or joins it gets it.
#[derive(Serialize)]
pub(super) struct Joined {
    room_id: i64,
    chat_channel_id: i32,
    name: String,
    password: game::Password,
    state: Option<State>,
    playlist: Vec<Item>,
    players: Vec<Player>,
    referees: Vec<Referee>,
}

#[derive(Serialize)]
struct Player {
    user_id: i32,
    status: &'static str,
    style: Style,
    team: Option<Team>,
    mods: Vec<ApiMod>,
}

#[derive(Serialize)]
struct Style {
    ruleset_id: Option<i32>,
    beatmap_id: Option<i32>,
}

#[derive(Serialize)]
struct Referee {
    user_id: i32,
}

impl From<game::Snapshot> for Joined {
    fn from(room: game::Snapshot) -> Self {
        let is_referee = |user: &game::RoomUser| user.role == game::Role::Referee;
        let (referees, players): (Vec<_>, Vec<_>) = room.users.into_iter().partition(is_referee);
        let player = |user: game::RoomUser| Player {
            user_id: user.user_id,
            status: status(user.state),
            style: Style {
                ruleset_id: user.ruleset_id,
                beatmap_id: user.beatmap_id,
            },
            team: Team::of(&user.match_state),
            mods: user.mods,
        };
        Self {
            room_id: room.room_id,
            chat_channel_id: room.channel_id,
            name: room.settings.name,
            password: room.settings.password,
            state: room.match_state.0.as_ref().and_then(State::of),
            playlist: room.playlist.into_iter().map(Item::from).collect(),
            players: players.into_iter().map(player).collect(),
            referees: referees
                .iter()
                .map(|user| Referee {
                    user_id: user.user_id,
                })
                .collect(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct RoomList {
    pub room_ids: Vec<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NewRoom {
    pub ruleset_id: i32,
    pub beatmap_id: i32,
    pub name: String,
    /// Zero for no limit.
    pub max_participants: u8,
}

/// Null keeps a value. An empty password is none, and a limit of zero is none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SettingsEdit {
    pub name: Option<String>,
    pub password: Option<game::Password>,
    pub r#type: Option<MatchType>,
    pub max_participants: Option<u8>,
}

/// A new item, or changes to one, in which null keeps a value.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ItemEdit {
    pub playlist_item_id: i64,
    pub ruleset_id: Option<i32>,
    pub beatmap_id: Option<i32>,
    pub required_mods: Option<Vec<Mod>>,
    pub allowed_mods: Option<Vec<Mod>>,
    pub freestyle: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Mod {
    pub acronym: String,
    pub settings: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Move {
    pub user_id: i32,
    pub slot: Option<u8>,
    pub team: Option<Team>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Start {
    /// In seconds. Null starts at once.
    pub countdown: Option<i32>,
}

/// The one argument of an event: the room, beside the event's own properties.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct In<T> {
    pub room_id: i64,
    #[serde(flatten)]
    pub properties: T,
}

/// Declares the events, each with a record of its properties.
macro_rules! events {
    ($($name:ident { $($field:ident: $type:ty),* }),* $(,)?) => {
        /// What joined referees are told of a room.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub(crate) enum Report {
            $($name { $($field: $type),* },)*
        }

        #[derive(Debug, Serialize)]
        pub(crate) enum RefereeEvent {
            $($name(In<Report>),)*
            Pong(String),
        }

        impl Report {
            pub fn in_room(self, room_id: i64) -> RefereeEvent {
                match self {
                    $(Self::$name { .. } => RefereeEvent::$name(In { room_id, properties: self }),)*
                }
            }
        }
    };
}

events! {
    UserJoined { user_id: i32 },
    UserLeft { user_id: i32 },
    UserKicked { kicked_user_id: i32, kicking_user_id: i32 },
    UserBanned { banned_user_id: i32, banning_user_id: i32 },
    RefereeInvited {},
    RefereeAdded { user_id: i32 },
    RefereeRemoved { user_id: i32 },
    RoomSettingsChanged {
        name: String, password: game::Password, r#type: MatchType, playlist_item_id: i64,
        max_participants: Option<u8>
    },
    MatchStateChanged { state: State },
    PlaylistItemAdded { playlist_item: Item },
    PlaylistItemChanged { playlist_item: Item },
    PlaylistItemRemoved { playlist_item_id: i64 },
    RollCompleted { user_id: i32, max: u32, result: u32 },
    UserStatusChanged { user_id: i32, status: &'static str },
    UserModsChanged { user_id: i32, mods: Vec<ApiMod> },
    UserStyleChanged { user_id: i32, beatmap_id: Option<i32>, ruleset_id: Option<i32> },
    UserTeamChanged { user_id: i32, team: Team },
    CountdownStarted { countdown_id: i32, seconds: f64, r#type: CountdownKind },
    CountdownStopped { countdown_id: i32, r#type: CountdownKind },
    MatchStarted {
        playlist_item_id: i64, r#type: MatchType, teams: Option<BTreeMap<i32, Team>>,
        slots: Option<BTreeMap<i32, usize>>
    },
    MatchCompleted { playlist_item_id: i64 },
    MatchAborted { playlist_item_id: i64 },
}
