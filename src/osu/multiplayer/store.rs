//! What rooms ask of a store that the game's website shares.
//!
//! The game lists rooms, chats and submits scores through the website, so both must know the same
//! rooms and items. A store is given the whole room after each change, and writes what differs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

pub(crate) use super::entity::is_running;
pub(crate) use super::types::{
    Item, MatchType, Password, QueueMode, RoomState, Settings, Snapshot,
};
use crate::HubError;
use crate::osu::{Answer, Beatmap};

pub(crate) trait RoomStore: Send + Sync {
    /// Has the website make a room like `proposed`. The room lapses unless it is saved soon.
    fn create<'a>(
        &'a self,
        host: i32,
        proposed: &'a Snapshot,
        is_tournament: bool,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>>;

    /// Has the website make a room for a ranked match, whose one item has no beatmap yet. It stays
    /// listed while it waits for its players.
    fn create_ranked<'a>(
        &'a self,
        name: &'a str,
        password: &'a Password,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>>;

    /// The record of a room that another process made.
    fn record(&self, room: RoomKey) -> Arc<dyn RoomRecord>;

    /// A room's name after the word filters, or `None` if they forbid it.
    fn filter_name<'a>(&'a self, name: &'a str) -> Answer<'a, Option<String>>;
}

/// Names a room. The time tells it from a room that has the same id in another database, or in this
/// one after a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RoomKey {
    pub id: u64,
    /// When the room was made, in Unix seconds.
    pub started: i64,
}

/// A room as the website made it.
pub(crate) struct NewRoom {
    pub key: RoomKey,
    pub channel_id: i32,
    pub settings: Settings,
    pub item: Item,
    pub beatmap: Beatmap,
    pub record: Arc<dyn RoomRecord>,
}

pub(crate) type Saving<'a> = LocalBoxFuture<'a, Result<Saved, SaveError>>;

/// One room in the store.
pub(crate) trait RoomRecord: Send + Sync {
    /// Tries once to store an update, whole or not at all. If the attempt fails or is dropped, the
    /// next one first undoes whatever it may have written, and so does a new record's first.
    fn save<'a>(&'a self, update: &'a Update) -> Saving<'a>;

    /// Tries again for as long as the failure is [temporary](SaveError::Temporary).
    fn save_persistently<'a>(&'a self, update: &'a Update) -> Saving<'a>;

    /// Stores the last update, if one is left, and ends the room unless that has been done. This
    /// goes on if the future is dropped, and comes after the writes of the room's ranked match.
    fn end(&self, last: Option<Update>) -> LocalBoxFuture<'static, ()>;

    /// Puts a user in the room's chat. It happens in the background, in the order of the calls.
    fn join_chat(&self, user: i32, password: &Password);

    fn leave_chat(&self, user: i32);
}

/// What a room is now, and what has happened that is not known to be stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Update {
    pub room: Snapshot,
    pub listing: Listing,
    /// The store's id of the last entry that is known to be stored, or 0. `history` follows it.
    pub last_entry: u64,
    pub history: Vec<History>,
    /// The provisional id of an item that is new, and needs its real id from the store.
    pub appended: Option<i64>,
}

/// For how long the website lists a room.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Listing {
    Open,
    /// An empty tournament room has this long left.
    Lapsing(Duration),
    Ended,
}

/// An entry of the match history. An `i32` is a user, and an `i64` an item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum History {
    Created(i32),
    Disbanded(i32),
    /// The room has ended with nobody in it.
    Lapsed,
    Joined(i32),
    Left(i32),
    Kicked(i32),
    HostChanged(i32),
    GameStarted(i64, Lineup),
    GameCompleted(i64),
    GameAborted(i64),
}

/// Where the members stood when a game started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineup {
    pub match_type: MatchType,
    /// Each user with their team.
    pub teams: Option<Vec<(i32, i32)>>,
    pub slots: Option<Vec<Option<i32>>>,
}

/// What only the store can tell about an update.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    /// The id of the history's last entry.
    pub last_entry: u64,
    /// The id of the appended item.
    pub item_id: Option<i64>,
    pub finished: Option<Finished>,
}

/// An item that has just been played, with its beatmap as that is now.
#[derive(Clone, Debug)]
pub(crate) struct Finished {
    pub played_at: SystemTime,
    pub checksum: String,
    pub stars: f64,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum SaveError {
    /// The update may or may not be stored, and another attempt may succeed.
    #[error("{0}")]
    Temporary(String),
    /// Nothing was stored, because the update does not suit the store's tables or rights.
    #[error("{0}")]
    Lasting(String),
    /// Nothing was stored, because someone has begun to play an item that the update removes.
    #[error("the item has a score token")]
    ItemPlayed,
    /// Nothing was stored, because the room has lapsed or another server has ended it.
    #[error("the room has ended in the store")]
    Ended,
}
