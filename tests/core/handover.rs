//! What happens between a newer login and the end of the older one.

use oneseat::CloseReason;
use tokio::time::Instant;

use crate::probe::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn cleanup_on_every_hub_runs_once_and_before_the_successor() {
    let (server, trace) = start().await;
    let desktop = server
        .login(USER)
        .with_new_token(hook("disconnected", "slow"))
        .join_all_hubs()
        .await;
    trace.take();

    let mut laptop = server.login(USER).join("b").await;
    laptop.call_ok("Note", ("first call", 0)).await;
    drop(desktop);
    server.advance(seconds(10)).await;

    let mut lines = trace.take();
    lines[..3].sort();
    assert_eq!(
        lines,
        [
            "/a Displaced",
            "/b Displaced",
            "/c Displaced",
            "/b connected",
            "first call"
        ]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_third_login_waits_for_the_first_ones_cleanup() {
    let (server, trace) = start().await;
    let _first = server
        .login(USER)
        .with_new_token(hook("disconnected", "slow"))
        .join("a")
        .await;
    let (second, third) = (server.login(USER), server.login(USER));

    let (mut second, _third) = tokio::join!(second.join("a"), third.join("a"));
    second.expect_closed(CloseReason::Displaced).await;
    assert_eq!(
        trace.take(),
        ["/a connected", "/a Displaced", "/a connected"]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn retirement_lets_the_call_in_flight_finish_and_refuses_those_behind_it() {
    let (server, trace) = start().await;
    let mut desktop = server.login(USER).join("a").await;
    let running = desktop.start_call("Note", ("running", 500));
    let queued = desktop.start_call("Note", ("queued", 0));
    desktop.expect_open().await;

    let _laptop = server.login(USER).join("a").await;
    assert_eq!(desktop.finish_call(running).await, Ok(()));
    let refusal = desktop.finish_call::<()>(queued).await.unwrap_err();
    assert!(refusal.ends_with(NOT_VALID));
    server.advance(seconds(10)).await;
    assert_eq!(
        trace.take(),
        ["/a connected", "running", "/a Displaced", "/a connected"]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_retired_connection_gets_no_more_events() {
    let (server, _) = start().await;
    let mut desktop = server
        .login(USER)
        .with_new_token(hook("disconnected", "slow"))
        .join("a")
        .await;
    desktop.call_ok("Group", ("join", "")).await;
    let mut other = server.login("14").join("a").await;

    let laptop = server.login(USER);
    let speak_during_cleanup = async {
        desktop.expect_event::<()>("DisconnectRequested").await;
        for to in ["#g", "@13", "*"] {
            other.call_ok("Say", (to, "late")).await;
        }
    };
    let _connected = tokio::join!(laptop.join("a"), speak_during_cleanup);
    desktop.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_retired_socket_has_three_seconds_to_leave() {
    let (server, _) = start().await;
    let mut desktop = server.login(USER).join("a").await;
    let _laptop = server.login(USER).join("a").await;
    let retired = Instant::now();
    desktop.expect_closed(CloseReason::Displaced).await;
    assert_eq!(retired.elapsed().as_secs(), 3);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_client_that_reads_nothing_delays_nobody_and_is_cut() {
    let (server, _) = start().await;
    let mut desktop = server.login(USER).join("a").await;
    desktop.stop_reading();
    let mut other = server.login("14").join("a").await;
    let began = Instant::now();
    for _ in 0..20 {
        other.call_ok("Say", ("*", "x".repeat(20_000))).await;
    }

    let _laptop = server.login(USER).join("a").await;
    assert_eq!(began.elapsed(), seconds(0));
    assert!(server.metrics().contains("oneseat_sockets 3\n"));
    server.advance(seconds(5)).await;
    assert!(server.metrics().contains("oneseat_sockets 2\n"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn hung_hub_code_holds_a_successor_until_its_deadline() {
    for (hung, wait) in [("connected", 20), ("disconnected", 40)] {
        let (server, _) = start_with(|config| config.limits.cleanup_timeout = seconds(20)).await;
        let mut desktop = server
            .login(USER)
            .with_new_token(hook(hung, "hang"))
            .join("a")
            .await;
        desktop.send("Do", ("hang",));
        desktop.expect_open().await;

        let began = Instant::now();
        let mut laptop = server.login(USER).join("a").await;
        assert_eq!(laptop.call("Add", (1, 2)).await, Ok(3));
        assert_eq!(began.elapsed().as_secs(), wait);
        drop((desktop, laptop));
        server.expect_nothing_left().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_client_that_gives_up_during_its_handshake_leaves_nothing() {
    let (server, trace) = start().await;
    let desktop = server
        .login(USER)
        .with_new_token(hook("disconnected", "slow"))
        .join("a")
        .await;
    let mut laptop = server.login(USER).negotiate("a").upgrade().await.unwrap();
    laptop.send_bytes(b"{\"protocol\":\"json\",\"version\":1}\x1e");
    assert_eq!(laptop.take_bytes().await, b"");

    drop((desktop, laptop));
    server.expect_nothing_left().await;
    assert_eq!(trace.take(), ["/a connected", "/a Displaced"]);
}
