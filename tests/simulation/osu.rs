//! The shipped hubs, before a backend that is slow, fails and hangs.

use std::future::pending;

use oneseat::osu::{self, Answer, Backend, Beatmap, Relations, User};
use serde_json::json;

use crate::history::Record;
use crate::run::{Call, Game, PLAYERS, has_calm_hubs};

pub const GAME: Game = Game {
    hubs: &["multiplayer", "metadata", "spectator"],
    add_hubs: |server, record| osu::add_hubs(server, Website(record)),
    play,
    observe,
};

fn play(dice: &Record, hub: &str) -> Vec<Call> {
    let someone = dice.roll(PLAYERS);
    let item = json!({ "beatmapId": 1, "beatmapChecksum": "sum" });
    let room = json!({ "settings": { "name": "room", "matchType": 1 }, "playlist": [item] });
    let play = json!({ "beatmapID": 1, "rulesetID": 0, "state": 1 });
    let state = |state: u64| ("ChangeState", json!([state]));
    vec![match (hub, dice.roll(0..16)) {
        ("multiplayer", 0) => ("CreateRoom", json!([room])),
        ("multiplayer", 1..8) => ("JoinRoom", json!([dice.room(dice.roll(1..4))])),
        ("multiplayer", 8) => ("LeaveRoom", json!([])),
        ("multiplayer", 9) => ("KickUser", json!([someone])),
        ("multiplayer", 10) => ("InvitePlayer", json!([someone])),
        ("multiplayer", 11) => ("AddPlaylistItem", json!([item])),
        ("multiplayer", 12 | 13) => return vec![state(1), ("StartMatch", json!([]))],
        ("multiplayer", 14) => return vec![state(3), state(4)],
        ("multiplayer", _) => state(6),
        ("metadata", 0..10) => ("UpdateStatus", json!([dice.roll(0..3)])),
        ("metadata", 10..13) => ("BeginWatchingUserPresence", json!([])),
        ("metadata", 13) => ("EndWatchingUserPresence", json!([])),
        ("metadata", _) => ("RefreshFriends", json!([])),
        (_, 0..6) => ("BeginPlaySessionV2", json!([someone, play])),
        (_, 6..10) => ("EndPlaySessionV2", json!([someone, 3])),
        (_, 10..14) => ("StartWatchingUser", json!([someone])),
        _ => ("EndWatchingUser", json!([someone])),
    }]
}

fn observe(hub: &str) -> Vec<Call> {
    let watch = |player| ("StartWatchingUser", json!([player]));
    match hub {
        "metadata" => vec![("BeginWatchingUserPresence", json!([]))],
        "spectator" => PLAYERS.map(watch).collect(),
        _ => Vec::new(),
    }
}

struct Website(Record);

impl Website {
    fn answer<T: 'static>(&self, about: i32, answer: T) -> Answer<'_, T> {
        Box::pin(async move {
            match self.0.roll(0..30) {
                0..6 => self.0.pause(1_000).await,
                _ if has_calm_hubs(about as u64) => {}
                6 => pending().await,
                7 => return Err("the database is down".into()),
                _ => {}
            }
            Ok(answer)
        })
    }
}

impl Backend for Website {
    fn user(&self, id: i32) -> Answer<'_, Option<User>> {
        self.answer(id, Some(User::new(format!("user{id}"))))
    }

    fn relations(&self, id: i32) -> Answer<'_, Relations> {
        let mut relations = Relations::default();
        relations.friends = vec![self.0.roll(PLAYERS) as i32];
        self.answer(id, relations)
    }

    fn beatmap(&self, id: i32) -> Answer<'_, Option<Beatmap>> {
        self.answer(id, Some(Beatmap::default()))
    }
}
