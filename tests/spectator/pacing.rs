//! How fast a player may send to watchers, and a watcher to a player.

use std::time::Duration;

use tokio::time::Instant;

use super::*;

fn with_frames(count: usize) -> Value {
    with(bundle(1), "/frames", json!(vec![json!({}); count]))
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_flood_of_frames_waits_and_does_not_cut_a_watcher_who_pauses() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;

    watcher.stop_reading();
    for _ in 0..11 {
        player.send(SEND, (NIL, with_frames(2500)));
    }
    let last = player.start_call(SEND, (NIL, bundle(2)));
    server.advance(Duration::from_millis(500)).await;
    watcher.resume();

    player.finish_call::<()>(last).await.unwrap();
    watcher.expect_open().await;
    assert_eq!(watcher.take_events().await.len(), 12);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn mod_settings_count_wherever_they_are_sent() {
    let mods = json!([{ "acronym": "DT", "settings": { "x": vec![false; 5000] } }]);
    let heavy = with(playing(75), "/mods", mods.clone());
    let server = start().await;
    let (mut player, _watcher) = pair(&server).await;

    for (method, arguments) in [
        (BEGIN, json!([null, heavy])),
        (SEND, json!([null, with(bundle(1), "/header/mods", mods)])),
        ("EndPlaySession", json!([heavy])),
    ] {
        let began = Instant::now();
        for _ in 0..20 {
            player.call_ok(method, &arguments).await;
        }
        assert!(began.elapsed() > Duration::from_millis(300), "{method}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn usual_bundles_never_wait_even_near_the_limit_on_calls() {
    let counts = json!({ "1": 2, "2": 1, "3": 14, "5": 420, "10": 96 });
    let usual = with(with_frames(14), "/header/statistics", counts);
    let server = start().await;
    let mut player = join(&server, PLAYER).await;

    for _ in 0..50 {
        let began = Instant::now();
        for _ in 0..32 {
            player.call_ok(SEND, (NIL, &usual)).await;
        }
        assert_eq!(began.elapsed(), Duration::ZERO);
        tokio::time::sleep(Duration::from_millis(72)).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn watching_on_and_off_is_slowed_and_the_player_misses_nothing() {
    let server = start().await;
    let (mut player, mut watcher) = pair(&server).await;
    let began = Instant::now();

    for _ in 0..150 {
        watcher.call_ok("EndWatchingUser", (PLAYER,)).await;
        watcher.call_ok("StartWatchingUser", (PLAYER,)).await;
    }

    assert_eq!(began.elapsed().as_secs(), 4);
    assert_eq!(player.take_events().await.len(), 300);
}
