//! What a drain waits for, and what it refuses.

use std::time::Duration;

use tokio::time::Instant;

use super::*;

const SHUTTING_DOWN: &str = "ServerShuttingDownException: Server is shutting down.";

/// Long enough for every idle user to be closed.
const A_WHILE: Duration = Duration::from_secs(60);

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_play_holds_the_drain_and_its_players_connections_but_a_watcher_does_not() {
    let server = start().await;
    let device = server.login("1");
    let (mut player, mut metadata) = (
        device.join("spectator").await,
        device.join("metadata").await,
    );
    player.call_ok(BEGIN, (11, playing(7))).await;
    let mut idle = join(&server, 2).await;

    server.drain().await;
    idle.call_ok("StartWatchingUser", (PLAYER,)).await;
    player.call_ok(SEND, (11, bundle(1))).await;
    let expected = [json!(["ServerShuttingDown"]), began(7), frames(1)];
    assert_eq!(events(&mut idle).await, expected);

    server.advance(A_WHILE).await;
    assert!(!idle.is_open().await);
    metadata.expect_open().await;
    assert!(!server.has_exited().await);

    player.call_ok(END, (11, PASSED)).await;
    server.advance(A_WHILE).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_new_play_is_refused_slowly_enough_to_keep_the_game_from_spinning() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;
    server.drain().await;
    player.call_ok(END, (11, PASSED)).await;
    watcher.take_events().await;

    for (method, token) in [
        (BEGIN, json!(11)),
        (BEGIN, NIL),
        ("BeginPlaySession", json!(12)),
    ] {
        let started = Instant::now();
        assert_eq!(
            refusal(&mut player, method, (token, playing(7))).await,
            SHUTTING_DOWN
        );
        assert!(started.elapsed() >= Duration::from_secs(1));
    }

    watcher.expect_no_events().await;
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
    assert_eq!(
        refusal(&mut player, BEGIN, (12, playing(7))).await,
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
