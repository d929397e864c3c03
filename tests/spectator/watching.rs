//! Starting and ending a watch.

use super::*;

const START: &str = "StartWatchingUser";
const STOP: &str = "EndWatchingUser";

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_late_watcher_gets_the_play_but_no_earlier_frames() {
    let server = start().await;
    let mut player = join(&server, PLAYER).await;
    player.call_ok(BEGIN, (NIL, playing(6))).await;
    player.call_ok(BEGIN, (NIL, playing(7))).await;
    player.call_ok(SEND, (NIL, bundle(1))).await;

    let mut watcher = watcher(&server, 2).await;
    player.call_ok(SEND, (NIL, bundle(2))).await;

    assert_eq!(events(&mut watcher).await, [began(7), frames(2)]);
    assert_eq!(events(&mut player).await, [started_watching(2)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn one_can_watch_oneself() {
    let server = start().await;
    let mut player = watcher(&server, PLAYER).await;

    player.call_ok(BEGIN, (11, playing(7))).await;

    assert_eq!(
        events(&mut player).await,
        [started_watching(PLAYER), began(7)]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn watching_again_repeats_both_notices_but_not_the_frames() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;

    watcher.call_ok(START, (PLAYER,)).await;
    player.call_ok(SEND, (11, bundle(1))).await;

    assert_eq!(events(&mut watcher).await, [began(7), began(7), frames(1)]);
    assert_eq!(events(&mut player).await, [started_watching(2)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn ending_a_watch_stops_the_events_and_tells_the_player_even_if_there_was_none() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    for _ in 0..2 {
        watcher.call_ok(STOP, (PLAYER,)).await;
        assert_eq!(events(&mut player).await, [ended_watching(2)]);
    }

    player.call_ok(BEGIN, (11, playing(7))).await;
    watcher.expect_no_events().await;
    watcher.close().await;
    player.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_restricted_user_cannot_watch_nor_can_anyone_while_the_backend_fails() {
    let (server, website) = start_in("users = [{ id = 2, restricted = true }]").await;
    let (mut player, mut user) = (join(&server, PLAYER).await, join(&server, 2).await);
    player.call_ok(BEGIN, (11, playing(7))).await;

    assert_eq!(
        refusal(&mut user, START, (PLAYER,)).await,
        "InvalidStateException: Can't spectate a user when restricted."
    );
    website.fail();
    assert_eq!(refusal(&mut user, START, (PLAYER,)).await, "");

    player.call_ok(SEND, (11, bundle(1))).await;
    user.expect_no_events().await;
    player.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_player_is_told_a_watchers_name_and_nothing_of_one_who_has_none() {
    let (server, _) = start_in("open = false\nusers = [{ id = 2, name = 'rival' }]").await;
    let mut player = join(&server, PLAYER).await;
    let (_named, mut nameless) = (watcher(&server, 2).await, watcher(&server, 3).await);

    player.call_ok(SEND, (NIL, bundle(1))).await;

    assert_eq!(events(&mut nameless).await, [frames(1)]);
    let rival = json!(["UserStartedWatching", [{ "onlineId": 2, "username": "rival" }]]);
    assert_eq!(events(&mut player).await, [rival]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_watch_past_the_limit_is_refused_until_another_ends() {
    let server = start().await;
    let (mut player, mut user) = (join(&server, PLAYER).await, join(&server, 2).await);
    for other in 1000..1128 {
        user.call_ok(START, (other,)).await;
    }

    assert_eq!(
        refusal(&mut user, START, (PLAYER,)).await,
        "InvalidStateException: Can't spectate more than 128 users at once."
    );
    player.expect_no_events().await;

    user.call_ok(START, (1000,)).await;
    user.call_ok(STOP, (1000,)).await;
    user.call_ok(START, (PLAYER,)).await;
    assert_eq!(events(&mut player).await, [started_watching(2)]);
}
