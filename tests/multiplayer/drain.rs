//! Rooms while the server shuts down.

use oneseat::Config;

use super::*;

/// The kind of a countdown, and the minutes that it has left, rounded.
fn minutes_left(countdown: &Value) -> (&str, u64) {
    let seconds = countdown["timeRemaining"].as_u64().unwrap() / 10_000_000;
    (countdown["type"].as_str().unwrap(), (seconds + 30) / 60)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_is_told_the_time_really_left() {
    let minutes = Config::default().drain_timeout.as_secs() / 60;
    let server = start().await;
    let [mut host, mut guest] = gather(&server, Protocol::Json).await;
    server.drain().await;
    let () = host.expect_event("ServerShuttingDown").await;
    let (event,): (Value,) = host.expect_event("MatchEvent").await;
    assert_eq!(
        minutes_left(&event["countdown"]),
        ("ServerShuttingDown", minutes)
    );

    server.advance(Duration::from_mins(10)).await;
    guest.call_ok("LeaveRoom", ()).await;
    let room: Value = guest.call("JoinRoom", (ROOM,)).await.unwrap();
    assert_eq!(
        minutes_left(&room["activeCountdowns"][0]),
        ("ServerShuttingDown", minutes - 10)
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn rooms_play_on_no_new_one_opens_and_the_last_to_end_lets_the_server_exit() {
    for protocol in PROTOCOLS {
        let server = start().await;
        let mut members: [_; 2] = gather(&server, protocol).await;
        let mut outsider = device(&server, 3, protocol).join("multiplayer").await;
        server.drain().await;
        let reason = shown(&mut outsider, "CreateRoom", new_room("")).await;
        assert_eq!(reason, "Server is shutting down.");
        outsider.close().await;

        server.advance(Duration::from_mins(10)).await;
        start_playing(&mut members).await;
        for member in &mut members {
            member.call_ok("ChangeState", (FINISHED_PLAY,)).await;
        }
        for mut member in members {
            assert!(targets(&mut member).await.contains(&"ResultsReady".into()));
            assert!(!server.has_exited().await);
            member.close().await;
        }
        server.advance(Duration::from_secs(1)).await;
        assert!(server.has_exited().await);
    }
}
