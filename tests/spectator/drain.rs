//! What a drain waits for, and what it refuses.

use std::time::Duration;

use oneseat::testing::TestCluster;
use oneseat::{CloseReason, Config, Server, osu};

use super::*;

const SHUTTING_DOWN: &str = "ServerShuttingDownException: Server is shutting down.";

/// Long enough for every idle user to be closed.
const A_WHILE: Duration = Duration::from_secs(60);

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_play_holds_the_drain_and_the_connections_of_its_player_and_its_watchers() {
    let server = start().await;
    let device = server.login("1");
    let (mut player, mut metadata) = (
        device.join("spectator").await,
        device.join("metadata").await,
    );
    player.call_ok(BEGIN, (11, playing(7))).await;
    let (mut watcher, mut waiting) = (join(&server, 2).await, join(&server, 3).await);
    watcher.call_ok("StartWatchingUser", (PLAYER,)).await;
    waiting.call_ok("StartWatchingUser", (99,)).await;

    server.drain().await;
    server.advance(A_WHILE).await;
    assert!(!waiting.is_open().await);
    metadata.expect_open().await;
    player.call_ok(SEND, (11, bundle(1))).await;
    player.call_ok(END, (11, PASSED)).await;
    let expected = [
        began(7),
        json!(["ServerShuttingDown"]),
        frames(1),
        finished(7, PASSED),
    ];
    assert_eq!(events(&mut watcher).await, expected);
    assert!(!server.has_exited().await);

    server.advance(A_WHILE).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_watcher_is_kept_for_one_play_of_a_player_on_another_node() {
    let server = || osu::add_hubs(Server::new(Config::default()), osu::World::default());
    let cluster = TestCluster::new();
    let (old, new) = (cluster.start(server()).await, cluster.start(server()).await);
    let (mut player, mut watcher) = (join(&new, 1).await, join(&old, 2).await);
    player.call_ok(BEGIN, (11, playing(7))).await;
    watcher.call_ok("StartWatchingUser", (PLAYER,)).await;

    old.drain().await;
    old.advance(A_WHILE).await;
    watcher.expect_open().await;

    player.call_ok(END, (11, PASSED)).await;
    player.call_ok(BEGIN, (12, playing(7))).await;
    old.advance(A_WHILE).await;
    assert!(old.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_new_play_is_refused_and_its_player_sent_elsewhere() {
    for (method, token) in [
        (BEGIN, json!(11)),
        (BEGIN, NIL),
        ("BeginPlaySession", json!(12)),
    ] {
        let server = start().await;
        let (mut player, mut watcher) = pair(&server).await;
        player.call_ok(BEGIN, (11, playing(7))).await;
        server.drain().await;
        player.call_ok(END, (11, PASSED)).await;
        watcher.take_events().await;

        assert_eq!(
            refusal(&mut player, method, (token, playing(7))).await,
            SHUTTING_DOWN
        );
        player.expect_closed(CloseReason::ShuttingDown).await;
        watcher.expect_no_events().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_retry_cannot_ride_on_the_play_in_progress() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;
    server.drain().await;
    watcher.take_events().await;

    assert_eq!(
        refusal(&mut player, BEGIN, (12, playing(8))).await,
        SHUTTING_DOWN
    );

    player.call_ok(BEGIN, (11, playing(7))).await;
    player.call_ok(END, (11, PASSED)).await;
    assert_eq!(events(&mut watcher).await, [began(7), finished(7, PASSED)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_interrupted_play_resumes_with_its_token_for_its_own_user_alone() {
    let server = start().await;
    let device = server.login("1");
    let (mut player, _metadata) = (
        device.join("spectator").await,
        device.join("metadata").await,
    );
    let mut other = join(&server, 2).await;
    player.call_ok(BEGIN, (11, playing(7))).await;
    server.drain().await;

    player.close().await;
    let mut player = device.join("spectator").await;
    assert_eq!(
        refusal(&mut other, BEGIN, (11, playing(7))).await,
        SHUTTING_DOWN
    );
    player.call_ok(BEGIN, (11, playing(7))).await;

    server.advance(A_WHILE).await;
    player.call_ok(SEND, (11, bundle(1))).await;
    assert!(!server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_next_play_of_a_room_member_is_not_new_work() {
    let server = start().await;
    let device = server.login("1");
    let mut member = device.join("multiplayer").await;
    let mut player = device.join("spectator").await;
    let room = json!({
        "settings": { "name": "Last call", "matchType": 1 },
        "playlist": [{ "beatmapId": 7 }],
    });
    member.call_ok("CreateRoom", (room,)).await;
    server.drain().await;

    for token in [11, 12] {
        player.call_ok(BEGIN, (token, playing(7))).await;
    }

    member.call_ok("LeaveRoom", ()).await;
    let next = refusal(&mut player, BEGIN, (13, playing(7))).await;
    assert_eq!(next, SHUTTING_DOWN);
}
