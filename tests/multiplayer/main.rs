//! The multiplayer hub, as its clients see it. The rules within a room have unit tests.

mod calls;
mod drain;
mod encoding;
mod handover;
mod invitations;
mod pacing;
#[path = "../support/osu.rs"]
mod support;
mod survival;

use std::time::Duration;

use oneseat::encoding::Protocol;
use oneseat::testing::{Client, Device, TestServer};
use serde_json::{Value, json};
use support::*;

const PROTOCOLS: [Protocol; 2] = [Protocol::Json, Protocol::MessagePack];
const NOT_IN_ROOM: &str = "This user has not yet joined a multiplayer room.";

/// The id of a server's first room.
const ROOM: i64 = 1;

const READY: i32 = 1;
const LOADED: i32 = 3;
const READY_FOR_GAMEPLAY: i32 = 4;
const FINISHED_PLAY: i32 = 6;

fn device(server: &TestServer, user: i32, protocol: Protocol) -> Device {
    server.login(&user.to_string()).with_protocol(protocol)
}

async fn connect(server: &TestServer, user: i32) -> Client {
    device(server, user, Protocol::Json)
        .join("multiplayer")
        .await
}

fn new_room(password: &str) -> (Value,) {
    let settings = json!({"name": "Friday night", "matchType": 1, "password": password});
    (json!({"settings": settings, "playlist": [{"beatmapId": 75}]}),)
}

/// Users 1 to `N` in the first room, with no events waiting.
async fn gather<const N: usize>(server: &TestServer, protocol: Protocol) -> [Client; N] {
    let mut members = Vec::new();
    for user in (1..).take(N) {
        let mut client = device(server, user, protocol).join("multiplayer").await;
        match user {
            1 => client.call_ok("CreateRoom", new_room("")).await,
            _ => client.call_ok("JoinRoom", (ROOM,)).await,
        }
        members.push(client);
    }
    forget_events(&mut members).await;
    members.try_into().unwrap()
}

/// The first of the members is the host.
async fn start_playing(members: &mut [Client]) {
    for member in &mut *members {
        member
            .call_ok("ChangeBeatmapAvailability", (json!({"state": 4}),))
            .await;
        member.call_ok("ChangeState", (READY,)).await;
    }
    members[0].call_ok("StartMatch", ()).await;
    for member in &mut *members {
        member.call_ok("ChangeState", (LOADED,)).await;
        member.call_ok("ChangeState", (READY_FOR_GAMEPLAY,)).await;
    }
    forget_events(members).await;
}

async fn forget_events(clients: &mut [Client]) {
    for client in clients {
        client.take_events().await;
    }
}

/// Takes a client's events, and gives their names.
async fn targets(client: &mut Client) -> Vec<String> {
    let events = client.take_events().await;
    events.iter().map(|event| event.target().into()).collect()
}

/// Makes a call that must be refused, and gives what the game shows.
async fn shown(client: &mut Client, method: &str, arguments: impl serde::Serialize) -> String {
    let refusal = refusal(client, method, arguments).await;
    refusal.split_once(": ").expect("a reason").1.to_owned()
}
