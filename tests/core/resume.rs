//! Stateful reconnect.

use oneseat::encoding::Protocol;
use oneseat::testing::{Client, Device, TestServer};
use oneseat::{CloseReason, Config};

use crate::probe::{NOT_VALID, Trace, USER, heard, refusal, seconds, start_with};

async fn start(configure: impl FnOnce(&mut Config)) -> (TestServer, Trace, Device, Client) {
    let (server, trace) = start_with(|config| {
        config.transport.stateful_reconnect = true;
        configure(config);
    })
    .await;
    let device = server.login(USER).with_stateful_reconnect();
    let client = device.join("a").await;
    trace.take();
    (server, trace, device, client)
}

async fn status_of_resume(device: &Device, client: &mut Client) -> Option<u16> {
    device.resume(client).await.unwrap_err().status
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cut_loses_nothing_and_repeats_nothing() {
    for protocol in [Protocol::Json, Protocol::MessagePack] {
        let (server, trace) = start_with(|it| it.transport.stateful_reconnect = true).await;
        let device = server
            .login(USER)
            .with_stateful_reconnect()
            .with_protocol(protocol);
        let (mut client, mut other) = (device.join("a").await, server.login("14").join("a").await);
        client.call_ok("Group", ("join", "")).await;
        trace.take();

        // Neither side has acknowledged these when the cut comes.
        client.call_ok("Note", ("first", 0)).await;
        other.call_ok("Say", ("#g", "before")).await;
        client.cut().await;
        let call = client.start_call("Note", ("second", 0));
        other.call_ok("Say", ("#g", "during")).await;
        server.advance(seconds(14)).await;
        device.resume(&mut client).await.unwrap();
        client.finish_call::<()>(call).await.unwrap();
        other.call_ok("Say", ("#g", "after")).await;

        assert_eq!(heard(&mut client).await, ["before", "during", "after"]);
        assert_eq!(trace.take(), ["first", "second"]);
        server.advance(seconds(100)).await;
        client.expect_open().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_connection_ends_with_its_grace_and_its_id_opens_no_other() {
    let (server, trace, device, mut client) = start(|_| {}).await;
    client.cut().await;

    server.advance(seconds(16)).await;

    assert_eq!(trace.take(), ["/a ConnectionLost"]);
    server.expect_nothing_left().await;
    for _ in 0..3 {
        assert_eq!(status_of_resume(&device, &mut client).await, Some(404));
        // Another connection has the server forget the ids that are old.
        device.join("b").await.close().await;
        server.advance(seconds(40)).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_client_that_says_goodbye_is_not_waited_for() {
    let (server, trace, _, client) = start(|_| {}).await;
    client.close().await;
    assert_eq!(trace.take(), ["/a ClientClosed"]);
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_the_same_user_and_instance_can_resume() {
    let (server, trace, device, mut client) = start(|_| {}).await;
    client.cut().await;

    for stranger in [server.login("14"), server.login(USER)] {
        assert_eq!(status_of_resume(&stranger, &mut client).await, Some(404));
    }

    let refreshed = device.with_new_token(serde_json::Value::Null);
    refreshed.resume(&mut client).await.unwrap();
    assert_eq!(client.call("Add", (1, 2)).await, Ok(3));
    assert_eq!(trace.take(), [""; 0]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_login_during_the_cut_wins_whether_or_not_the_server_noticed_the_cut() {
    for noticed in [true, false] {
        let (server, trace, desktop, mut old) = start(|_| {}).await;
        match noticed {
            true => old.cut().await,
            false => old.freeze(),
        }

        let mut laptop = server.login(USER).join("a").await;
        assert_eq!(trace.take(), ["/a Displaced", "/a connected"]);
        server.advance(seconds(10)).await;
        desktop.resume(&mut old).await.unwrap();

        assert!(refusal(&mut old, "Add", (1, 2)).await.ends_with(NOT_VALID));
        old.expect_closed(CloseReason::Displaced).await;
        laptop.expect_open().await;
        assert_eq!(trace.take(), [""; 0]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_absent_client_delays_nobody_and_holds_no_more_than_the_queue() {
    let (server, trace, device, mut client) = start(|it| it.limits.max_outbound_queue = 4096).await;
    let mut other = server.login("14").join("a").await;
    trace.take();
    client.cut().await;

    for _ in 0..5 {
        other.call_ok("Say", ("@13", "x".repeat(1000))).await;
    }

    assert_eq!(status_of_resume(&device, &mut client).await, Some(404));
    assert_eq!(trace.take(), ["/a TooSlow"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_client_that_reads_and_never_acknowledges_is_too_slow() {
    let (server, trace, _, mut client) = start(|it| it.limits.max_outbound_queue = 4096).await;
    let mut other = server.login("14").join("a").await;
    trace.take();

    // The clock stands still, so no acknowledgement becomes due.
    for _ in 0..9 {
        other.call_ok("Say", ("@13", "x".repeat(1000))).await;
    }

    client.expect_closed(CloseReason::TooSlow).await;
    assert_eq!(heard(&mut client).await.len(), 4);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn acknowledgements_pass_a_full_queue_of_calls() {
    let (_server, _, _, mut client) = start(|config| {
        config.limits.max_outbound_queue = 16 * 1024;
        config.limits.max_calls_in_flight = 2.try_into().unwrap();
    })
    .await;

    // Their events fill the window and half the outbox, which stops calls until the next Ack.
    let say = |_| client.start_call("Say", ("me", "x".repeat(1000)));
    let calls: Vec<_> = (0..34).map(say).collect();

    for call in calls {
        client.finish_call::<()>(call).await.unwrap();
    }
    assert_eq!(heard(&mut client).await.len(), 34);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_drain_lets_a_client_resume_and_does_not_wait_for_one_that_is_idle() {
    let (server, _, device, mut client) = start(|config| {
        config.drain_notice = seconds(5);
        config.transport.stateful_reconnect_grace = seconds(600);
    })
    .await;
    client.cut().await;
    server.drain().await;

    device.resume(&mut client).await.unwrap();
    assert_eq!(heard(&mut client).await, ["ServerShuttingDown"]);

    client.cut().await;
    server.advance(seconds(10)).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_resume_beyond_what_arrived_ends_the_connection() {
    let (_server, _, _, mut client) = start(|_| {}).await;
    client.send_bytes(b"{\"type\":9,\"sequenceId\":2}\x1e");
    client.expect_closed(CloseReason::BadMessage).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_calls_of_a_cut_are_not_charged_to_the_allowance() {
    let (server, trace, device, mut client) = start(|_| {}).await;
    client.cut().await;
    for _ in 0..10 {
        (0..60).for_each(|_| client.send("Note", ("input", 0)));
        server.advance(seconds(1)).await;
    }
    device.resume(&mut client).await.unwrap();

    assert_eq!(client.call("Add", (1, 2)).await, Ok(3));
    assert_eq!(trace.take().len(), 600);
    server.advance(seconds(10)).await;
    (0..600).for_each(|_| client.send("Add", (1, 2)));
    client.expect_closed(CloseReason::TooManyCalls).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn events_wait_until_the_client_shows_that_it_counts_them() {
    let (server, ..) = start(|_| {}).await;
    let mut other = server.login("14").join("a").await;
    for pings in [true, false] {
        let device = server.login(USER).with_stateful_reconnect();
        let mut client = device.negotiate("a").upgrade().await.unwrap();
        client.send_bytes(b"{\"protocol\":\"json\",\"version\":2}\x1e");
        client.expect_open().await;
        other.call_ok("Say", ("@13", "welcome")).await;
        assert_eq!(client.take_bytes().await, b"{}\x1e");

        match pings {
            true => client.send_bytes(b"{\"type\":6}\x1e"),
            false => server.advance(seconds(1)).await,
        }
        assert_eq!(heard(&mut client).await, ["welcome"]);
    }
}
