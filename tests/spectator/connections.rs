//! Players and watchers who vanish, come back or are displaced.

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_lost_connection_ends_its_play_and_its_watches_and_leaves_nothing() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;
    player.call_ok("StartWatchingUser", (2,)).await;
    watcher.take_events().await;

    drop(player);

    let mut received = events(&mut watcher).await;
    received.sort_by_key(|event| event[0].to_string());
    assert_eq!(received, [ended_watching(PLAYER), finished(7, QUIT)]);
    drop(watcher);
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_who_connects_learns_who_is_still_watching() {
    let server = start().await;
    let _staying = [watcher(&server, 2).await, watcher(&server, 3).await];
    watcher(&server, 4).await.close().await;
    let device = server.login("1");

    for _ in 0..2 {
        let mut player = device.join("spectator").await;
        let mut audience = events(&mut player).await;
        audience.sort_by_key(Value::to_string);
        assert_eq!(audience, [started_watching(2), started_watching(3)]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_reconnecting_player_resumes_for_the_same_watchers() {
    let server = start().await;
    let mut watcher = watcher(&server, 2).await;
    let device = server.login("1");
    let mut old = device.join("spectator").await;
    old.call_ok(BEGIN, (11, playing(7))).await;
    old.take_events().await;

    let mut new = device.join("spectator").await;
    new.send(SEND, (11, bundle(1)));
    new.call_ok(BEGIN, (11, playing(7))).await;
    old.expect_no_events().await;
    old.close().await;
    new.call_ok(SEND, (11, bundle(2))).await;

    let expected = [began(7), finished(7, QUIT), began(7), frames(2)];
    assert_eq!(events(&mut watcher).await, expected);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_login_on_another_hub_ends_the_play_at_once_and_for_good() {
    let server = start().await;
    let (mut desktop, mut watcher) = pair(&server).await;
    desktop.call_ok(BEGIN, (11, playing(7))).await;

    let _laptop = server.login("1").join("metadata").await;
    assert_eq!(events(&mut watcher).await, [began(7), finished(7, QUIT)]);

    assert_eq!(
        refusal(&mut desktop, SEND, (11, bundle(1))).await,
        "InvalidStateException: State is not valid for this connection"
    );
    assert_eq!(events(&mut desktop).await, [json!(["DisconnectRequested"])]);
    desktop.close().await;
    watcher.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displaced_watcher_gets_no_more_frames_and_its_successor_watches_nobody() {
    let server = start().await;
    let (mut player, mut desktop) = pair(&server).await;

    let mut laptop = join(&server, 2).await;
    player.call_ok(SEND, (NIL, bundle(1))).await;

    assert_eq!(events(&mut player).await, [ended_watching(2)]);
    assert_eq!(events(&mut desktop).await, [json!(["DisconnectRequested"])]);
    laptop.expect_no_events().await;
}
