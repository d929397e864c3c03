//! The spectator hub, as its clients see it.

mod connections;
mod drain;
mod encoding;
mod pacing;
mod playing;
mod rollout;
#[path = "../support/osu.rs"]
mod support;
mod tokens;
mod watching;

use oneseat::testing::{Client, TestServer};
use serde_json::{Value, json};
use support::*;

const BEGIN: &str = "BeginPlaySessionV2";
const SEND: &str = "SendFrameDataV2";
const END: &str = "EndPlaySessionV2";

const PLAYING: i32 = 1;
const PASSED: i32 = 3;
const QUIT: i32 = 5;
const NIL: Value = Value::Null;

/// The user who plays in these tests.
const PLAYER: i32 = 1;

async fn join(server: &TestServer, user: i32) -> Client {
    server.login(&user.to_string()).join("spectator").await
}

/// A user who has started to watch the player.
async fn watcher(server: &TestServer, user: i32) -> Client {
    let mut client = join(server, user).await;
    client.call_ok("StartWatchingUser", (PLAYER,)).await;
    client
}

/// The player and their watcher, user 2, with no events waiting.
async fn pair(server: &TestServer) -> (Client, Client) {
    let (mut player, watcher) = (join(server, PLAYER).await, watcher(server, 2).await);
    player.take_events().await;
    (player, watcher)
}

fn state(beatmap: i32, state: i32) -> Value {
    json!({
        "beatmapId": beatmap,
        "rulesetId": 0,
        "mods": [{ "acronym": "HD", "settings": {} }],
        "state": state,
        "maximumStatistics": { "5": 100, "99": 1 },
    })
}

fn playing(beatmap: i32) -> Value {
    state(beatmap, PLAYING)
}

fn bundle(score: i32) -> Value {
    json!({
        "header": {
            "totalScore": score,
            "accuracy": 0.5,
            "combo": 3,
            "maxCombo": 4,
            "statistics": { "5": 6, "1": 7 },
            "scoreProcessorStatistics": {
                "baseScore": 1.0,
                "maximumBaseScore": 2.0,
                "accuracyJudgementCount": 8,
                "comboPortion": 4.0,
                "bonusPortion": 8.0,
            },
            "receivedTime": "0001-01-01T00:00:00+00:00",
            "mods": [],
            "totalScoreWithoutMods": 9,
            "pauses": [10],
        },
        "frames": [{ "time": 16.0, "mouseX": 0.1, "mouseY": null, "buttonState": 17 }],
    })
}

/// `value` with the part at a JSON pointer replaced.
fn with(mut value: Value, pointer: &str, part: Value) -> Value {
    *value.pointer_mut(pointer).unwrap() = part;
    value
}

fn began(beatmap: i32) -> Value {
    json!(["UserBeganPlaying", PLAYER, playing(beatmap)])
}

fn frames(score: i32) -> Value {
    json!(["UserSentFrames", PLAYER, bundle(score)])
}

fn finished(beatmap: i32, outcome: i32) -> Value {
    json!(["UserFinishedPlaying", PLAYER, state(beatmap, outcome)])
}

fn started_watching(user: i32) -> Value {
    json!(["UserStartedWatching", [{ "onlineId": user, "username": format!("user{user}") }]])
}

fn ended_watching(user: i32) -> Value {
    json!(["UserEndedWatching", user])
}
