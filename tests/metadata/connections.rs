//! Arriving, leaving, being replaced, and what has no source of data here.

use std::time::Duration;

use oneseat::CloseReason;

use super::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_lost_connection_goes_offline_and_leaves_nothing() {
    let (server, _) = start_in("users = [{ id = 1, friends = [2] }]").await;
    let mut user = join_as(&server, 1, ONLINE).await;
    user.call_ok("BeginWatchingUserPresence", ()).await;
    let mut watcher = watcher(&server).await;

    drop(user);
    assert_eq!(events(&mut watcher).await, [gone(1)]);

    drop(watcher);
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displaced_connection_goes_offline_once_and_is_cut_off_both_ways() {
    let server = start().await;
    let mut desktop = join_as(&server, 1, ONLINE).await;
    desktop.call_ok("UpdateActivity", (in_lobby("a"),)).await;
    desktop.call_ok("BeginWatchingUserPresence", ()).await;
    desktop.take_events().await;
    let mut watcher = watcher(&server).await;

    let _laptop = join_as(&server, 1, BUSY).await;
    assert_eq!(
        refusal(&mut desktop, "UpdateStatus", (HIDDEN,)).await,
        "InvalidStateException: State is not valid for this connection"
    );
    assert_eq!(events(&mut desktop).await, [json!(["DisconnectRequested"])]);
    desktop.close().await;

    assert_eq!(events(&mut watcher).await, [gone(1), seen(1, BUSY, NIL)]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_reconnect_starts_afresh_with_no_notice() {
    let server = start().await;
    let device = server.login("1");
    let mut old = device.join("metadata").await;
    old.call_ok("UpdateStatus", (ONLINE,)).await;
    old.take_events().await;
    let mut watcher = watcher(&server).await;

    let _new = device.join("metadata").await;

    assert_eq!(events(&mut watcher).await, [gone(1)]);
    old.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn presence_works_during_a_drain_and_does_not_hold_it() {
    let server = start().await;
    let mut user = join_as(&server, 1, ONLINE).await;

    server.drain().await;
    user.call_ok("UpdateStatus", (BUSY,)).await;
    let expected = [json!(["ServerShuttingDown"]), seen(1, BUSY, NIL)];
    assert_eq!(events(&mut user).await, expected);
    let newcomer = server.login("2").try_join("metadata").await;
    assert_eq!(newcomer.unwrap_err().status, Some(503));

    server.advance(Duration::from_secs(30)).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_user_id_must_be_an_integer_in_its_plain_form() {
    let server = start().await;
    for hub in ["metadata", "spectator"] {
        for user in ["alice", "013", "+13", "-0", "2147483648"] {
            let mut client = server.login(user).join(hub).await;
            client.expect_closed(CloseReason::Rejected).await;
            let received = String::from_utf8(client.take_bytes().await).unwrap();
            assert!(received.contains("32-bit integer"), "{received}");
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_beatmap_feed_and_room_statistics_are_empty() {
    let server = start().await;
    let mut user = join(&server, 1).await;

    let changes = json!({ "beatmapSetIds": [], "lastProcessedQueueId": 41 });
    assert_eq!(user.call("GetChangesSince", (41,)).await, Ok(changes));
    let statistics = user.call("BeginWatchingMultiplayerRoom", (7,)).await;
    assert_eq!(statistics, Ok(json!([])));
    for room in [7, 8] {
        user.call_ok("EndWatchingMultiplayerRoom", (room,)).await;
    }
}
