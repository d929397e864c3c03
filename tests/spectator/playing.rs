//! A play from its beginning to its end.

use std::time::Duration;

use tokio::time::Instant;

use super::*;

const SMALL_WORLD: &str = "
    open = false
    users = [{ id = 1 }, { id = 2 }, { id = 3 }]
    beatmaps = [{ id = 7 }]
";

#[tokio::test(flavor = "local", start_paused = true)]
async fn watchers_alone_get_a_play_in_order() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    let mut bystander = join(&server, 3).await;

    // The game does not wait for an answer before it sends frames.
    player.send(BEGIN, (11, playing(7)));
    player.send(SEND, (11, bundle(1)));
    player.send(SEND, (11, bundle(2)));
    player.call_ok(END, (11, PASSED)).await;

    let expected = [began(7), frames(1), frames(2), finished(7, PASSED)];
    assert_eq!(events(&mut watcher).await, expected);
    player.expect_no_events().await;
    bystander.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_begin_with_an_invalid_state_fails_and_changes_nothing() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;

    for (part, value) in [
        ("", NIL),
        ("/mods", NIL),
        ("/mods", json!(vec![json!({}); 101])),
        ("/maximumStatistics", NIL),
        ("/maximumStatistics", json!({ "17": 1 })),
        ("/state", json!(6)),
        ("/rulesetId", json!(4)),
        ("/rulesetId", json!(-1)),
    ] {
        let invalid = with(playing(8), part, value);
        for method in [BEGIN, "BeginPlaySession"] {
            assert_eq!(refusal(&mut player, method, (12, &invalid)).await, "");
        }
    }

    player.call_ok(END, (11, PASSED)).await;
    assert_eq!(events(&mut watcher).await, [began(7), finished(7, PASSED)]);
}

/// No token 11 is open, and there is no play to show a newcomer or to finish.
async fn expect_no_play(server: &TestServer, mut player: Client, mut early: Client) {
    assert_eq!(refusal(&mut player, SEND, (11, bundle(1))).await, "");
    let mut late = watcher(server, 3).await;
    player.close().await;
    early.expect_no_events().await;
    late.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_beatmap_that_is_not_online_succeeds_and_leaves_no_play() {
    let (server, _) = start_in(SMALL_WORLD).await;
    let (mut player, watcher) = pair(&server).await;

    for state in [
        playing(404),
        with(playing(404), "/rulesetId", json!(4)),
        with(playing(7), "/beatmapId", NIL),
        with(playing(7), "/rulesetId", NIL),
    ] {
        player.call_ok(BEGIN, (11, state)).await;
    }

    expect_no_play(&server, player, watcher).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_unknown_user_or_a_failing_backend_fails_and_leaves_no_play() {
    let (server, website) = start_in("open = false\nbeatmaps = [{ id = 7 }]").await;
    let (mut player, watcher) = pair(&server).await;

    assert_eq!(refusal(&mut player, BEGIN, (11, playing(7))).await, "");
    website.fail();
    assert_eq!(refusal(&mut player, BEGIN, (11, playing(7))).await, "");

    website.answer_from("");
    expect_no_play(&server, player, watcher).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_silent_backend_fails_one_call_at_its_deadline_and_stalls_nobody_else() {
    let (server, website) = start_in("").await;
    let (mut player, mut watcher) = pair(&server).await;
    let mut unlucky = join(&server, 3).await;
    player.call_ok(BEGIN, (11, playing(7))).await;

    website.hang();
    let started = Instant::now();
    let stuck = unlucky.start_call(BEGIN, (12, playing(7)));
    unlucky.expect_no_events().await;
    player.call_ok(SEND, (11, bundle(1))).await;
    assert_eq!(events(&mut watcher).await, [began(7), frames(1)]);
    assert!(started.elapsed() < Duration::from_secs(1));

    unlucky.finish_call::<()>(stuck).await.unwrap_err();
    assert_eq!(started.elapsed().as_secs(), 5);
    website.answer_from("");
    unlucky.call_ok(BEGIN, (12, playing(7))).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_play_gives_way_to_the_next_and_is_finished_if_that_cannot_be_watched() {
    let (server, _) = start_in(SMALL_WORLD).await;
    let (mut player, mut watcher) = pair(&server).await;

    for beatmap in [7, 7, 404] {
        player.call_ok(BEGIN, (NIL, playing(beatmap))).await;
    }

    assert_eq!(
        events(&mut watcher).await,
        [began(7), began(7), finished(7, QUIT)]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn frames_with_no_token_are_relayed_even_outside_a_play() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    player.call_ok(SEND, (NIL, bundle(1))).await;
    player.call_ok("SendFrameData", (bundle(2),)).await;

    assert_eq!(events(&mut watcher).await, [frames(1), frames(2)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_invalid_bundle_fails_and_reaches_nobody() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    for (part, value) in [
        ("", NIL),
        ("/header", NIL),
        ("/header/statistics", NIL),
        ("/header/scoreProcessorStatistics", NIL),
        ("/header/mods", NIL),
        ("/header/mods", json!(vec![json!({}); 101])),
        ("/frames", NIL),
        ("/frames", json!(vec![json!({}); 2501])),
    ] {
        let invalid = with(bundle(1), part, value);
        assert_eq!(refusal(&mut player, SEND, (NIL, &invalid)).await, "");
        assert_eq!(refusal(&mut player, "SendFrameData", (invalid,)).await, "");
    }

    watcher.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_bundle_may_count_a_judgement_that_the_server_does_not_know() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    let newer = with(bundle(1), "/header/statistics", json!({ "17": 1 }));

    player.call_ok(SEND, (NIL, &newer)).await;

    assert_eq!(
        events(&mut watcher).await,
        [json!(["UserSentFrames", PLAYER, newer])]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_end_is_announced_once_with_playing_turned_into_quit() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    for (given, shown) in [(0, 0), (PLAYING, QUIT), (2, 2), (3, 3), (4, 4), (5, 5)] {
        player.call_ok(BEGIN, (11, playing(7))).await;
        player.call_ok(END, (NIL, given)).await;
        player.call_ok(END, (11, given)).await;
        assert_eq!(events(&mut watcher).await, [began(7), finished(7, shown)]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_end_in_an_undefined_state_fails_and_the_play_goes_on() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok(BEGIN, (11, playing(7))).await;

    assert_eq!(refusal(&mut player, END, (11, 6)).await, "");

    player.call_ok(END, (11, PASSED)).await;
    assert_eq!(events(&mut watcher).await, [began(7), finished(7, PASSED)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_play_that_was_paused_for_long_still_ends_for_its_watchers() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    player.call_ok(BEGIN, (11, playing(7))).await;
    server.advance(Duration::from_secs(600)).await;
    player.call_ok(END, (11, PASSED)).await;

    assert_eq!(events(&mut watcher).await, [began(7), finished(7, PASSED)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_older_game_ends_its_play_with_a_whole_state_with_or_without_a_token() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    for (token, given, shown) in [(json!(11), PASSED, PASSED), (NIL, PLAYING, QUIT)] {
        player
            .call_ok("BeginPlaySession", (token, playing(7)))
            .await;
        player.call_ok("SendFrameData", (bundle(1),)).await;
        for _ in 0..2 {
            player.call_ok("EndPlaySession", (state(8, given),)).await;
        }
        assert_eq!(
            events(&mut watcher).await,
            [began(7), frames(1), finished(8, shown)]
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_older_games_last_state_is_checked_except_for_its_judgements() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    player.call_ok("BeginPlaySession", (11, playing(7))).await;

    for invalid in [NIL, state(7, 6), with(playing(7), "/mods", NIL)] {
        assert_eq!(refusal(&mut player, "EndPlaySession", (invalid,)).await, "");
    }
    let last = with(state(7, PASSED), "/maximumStatistics", json!({ "17": 1 }));
    player.call_ok("EndPlaySession", (&last,)).await;

    let expected = [began(7), json!(["UserFinishedPlaying", PLAYER, last])];
    assert_eq!(events(&mut watcher).await, expected);
}
