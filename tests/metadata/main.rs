//! The metadata hub, as its clients see it.

mod activities;
mod connections;
mod friends;
mod pacing;
mod presence;
#[path = "../support/osu.rs"]
mod support;

use oneseat::testing::{Client, TestServer};
use serde_json::{Value, json};
use support::*;

const HIDDEN: i32 = 0;
const BUSY: i32 = 1;
const ONLINE: i32 = 2;
const NIL: Value = Value::Null;

/// Connects, and takes the event that every connection starts with.
async fn join(server: &TestServer, user: i32) -> Client {
    let mut client = server.login(&user.to_string()).join("metadata").await;
    let challenge: Value = client.expect_event("DailyChallengeUpdated").await;
    assert_eq!(challenge, json!([null]));
    client
}

/// A user with this status, and no events waiting.
async fn join_as(server: &TestServer, user: i32, status: i32) -> Client {
    let mut client = join(server, user).await;
    client.call_ok("UpdateStatus", (status,)).await;
    client.take_events().await;
    client
}

/// A presence watcher with no status, and no events waiting.
async fn watcher(server: &TestServer) -> Client {
    let mut client = join(server, 9000).await;
    client.call_ok("BeginWatchingUserPresence", ()).await;
    client.take_events().await;
    client
}

fn in_lobby(name: &str) -> Value {
    json!({ "type": "InLobby", "roomId": 7, "roomName": name })
}

fn seen(user: i32, status: i32, activity: Value) -> Value {
    json!(["UserPresenceUpdated", user, { "activity": activity, "status": status }])
}

fn gone(user: i32) -> Value {
    json!(["UserPresenceUpdated", user, null])
}
