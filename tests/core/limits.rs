//! Each limit, and what its client sees.

use std::num::NonZero;
use std::time::{SystemTime, UNIX_EPOCH};

use oneseat::CloseReason;
use oneseat::encoding::Protocol;
use serde_json::json;
use tokio::time::Instant;

use crate::probe::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_message_may_be_32_kib_and_no_more() {
    let (server, _) = start().await;
    let mut client = server.login(USER).join("a").await;
    let message = |size: usize| format!("{{\"type\":6{}}}\x1e", " ".repeat(size - 11));
    client.send_bytes(message(32_768).repeat(2).as_bytes());
    assert_eq!(client.call("Add", (1, 2)).await, Ok(3));
    client.send_bytes(message(32_769).as_bytes());
    client.expect_closed(CloseReason::MessageTooLarge).await;
    assert!(
        server
            .metrics()
            .contains(r#"oneseat_closes_total{reason="message_too_large"} 1"#)
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_argument_nested_too_deeply_fails_its_call_and_nothing_else() {
    // The list of arguments is the first of the 32 levels.
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    for protocol in [Protocol::Json, Protocol::MessagePack] {
        let (server, _) = start().await;
        let mut client = server.login(USER).with_protocol(protocol).join("a").await;
        assert_eq!(
            refusal(&mut client, "Take", (nested(32),)).await,
            "Failed to invoke 'Take' due to an error on the server."
        );
        client.call_ok("Take", (nested(31),)).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn bad_input_ends_its_own_connection_after_the_calls_before_it() {
    let (server, trace) = start().await;
    let mut clients = server.login(USER).join_all_hubs().await;
    trace.take();
    clients[0].send("Note", ("before", 10));
    clients[0].send_bytes(b"{nope\x1e");
    clients[0].send("Note", ("after", 0));
    clients[0].expect_closed(CloseReason::BadMessage).await;
    clients[1].expect_open().await;
    assert_eq!(trace.take(), ["before", "/a BadMessage"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_silent_client_times_out_without_ever_having_pinged() {
    let (server, trace) = start().await;
    let mut client = server.login(USER).join("a").await;
    client.freeze();
    server.advance(seconds(29)).await;
    assert_eq!(trace.take(), ["/a connected"]);
    server.advance(seconds(1)).await;
    assert_eq!(trace.take(), ["/a TimedOut"]);

    client.resume();
    client.expect_closed(CloseReason::TimedOut).await;
    assert!(
        client
            .take_bytes()
            .await
            .starts_with(b"{}\x1e{\"type\":6}\x1e{\"type\":7")
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_socket_with_no_handshake_is_closed() {
    let (server, _) = start().await;
    let mut client = server.login(USER).negotiate("a").upgrade().await.unwrap();
    server.advance(seconds(15)).await;
    assert_eq!(
        client.take_bytes().await,
        b"{\"error\":\"Handshake was canceled.\"}\x1e"
    );
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_client_that_falls_behind_is_cut_while_others_get_everything() {
    let (server, trace) = start().await;
    let (mut slow, mut sender) = (
        server.login("1").join("a").await,
        server.login("2").join("a").await,
    );
    slow.stop_reading();
    for _ in 0..60 {
        sender.call_ok("Say", ("*", "x".repeat(20_000))).await;
    }
    assert_eq!(heard(&mut sender).await.len(), 60);
    assert_eq!(trace.take().last().unwrap(), "/a TooSlow");
    sender.close().await;
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn no_completion_follows_an_event_that_overflowed_the_queue() {
    let (server, _) = start_with(|config| config.limits.max_outbound_queue = 1024).await;
    let mut client = server.login(USER).join("a").await;
    let error = refusal(&mut client, "Say", ("me", "x".repeat(1024))).await;
    assert_eq!(error, "the connection ended");
    client.expect_closed(CloseReason::TooSlow).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn calls_beyond_those_in_flight_wait_in_the_socket_and_none_is_lost() {
    let (server, trace) =
        start_with(|config| config.limits.max_calls_in_flight = NonZero::new(2).unwrap()).await;
    let mut client = server.login(USER).join("a").await;
    trace.take();
    let notes: Vec<String> = (0..100).map(|number| number.to_string()).collect();
    for note in &notes {
        client.send("Note", (note, 5));
    }
    client.call_ok("Add", (1, 2)).await;
    assert_eq!(trace.take(), notes);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn calls_over_the_rate_are_refused_and_unknown_methods_count() {
    let (server, _) =
        start_with(|config| config.limits.max_calls_per_second = NonZero::new(5).unwrap()).await;
    let mut client = server.login(USER).join("a").await;
    for _ in 0..5 {
        client.send("Nope", ());
    }
    assert!(
        refusal(&mut client, "Add", (1, 2))
            .await
            .ends_with("Too many calls; the limit is 5 a second.")
    );
    server.advance(seconds(1)).await;
    assert_eq!(client.call("Add", (1, 2)).await, Ok(3));

    for _ in 0..5 {
        client.send("Add", (1, 2));
    }
    client.expect_closed(CloseReason::TooManyCalls).await;
    assert!(!server.metrics().contains("Nope"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn connections_over_the_limit_get_503() {
    let (server, _) =
        start_with(|config| config.limits.max_connections = NonZero::new(3).unwrap()).await;
    let mut clients = server.login(USER).join_all_hubs().await;
    assert_eq!(
        server.login("14").try_join("a").await.unwrap_err().status,
        Some(503)
    );
    clients.remove(0).close().await;
    server.login("14").join("a").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_oldest_retired_socket_is_cut_when_a_user_has_too_many() {
    let (server, _) = start_with(|config| config.limits.max_retired_sockets = 2).await;
    let (device, mut clients) = (server.login(USER), Vec::new());
    let began = Instant::now();
    for _ in 0..4 {
        clients.push(device.join("a").await);
    }
    clients[0].expect_closed(CloseReason::Reconnected).await;
    assert_eq!(began.elapsed(), seconds(0));
    clients[1].expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn rooms_over_the_limit_are_refused() {
    let (server, _) = start_with(|config| config.limits.max_rooms = 1).await;
    let (mut first, mut second) = (
        server.login("1").join("a").await,
        server.login("2").join("a").await,
    );
    first.call_ok("Create", (Command::Sit,)).await;
    assert!(
        refusal(&mut second, "Create", (Command::Sit,))
            .await
            .contains("too many rooms")
    );
    first.close().await;
    second.call_ok("Create", (Command::Sit,)).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_expired_token_closes_its_connection_only_if_so_configured() {
    for closes in [false, true] {
        let (server, _) = start_with(|config| config.close_on_token_expiry = closes).await;
        let exp = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs()
            + 100;
        let mut client = server
            .login(USER)
            .with_new_token(json!({ "exp": exp }))
            .join("a")
            .await;
        // The default leeway is five minutes.
        server.advance(seconds(380)).await;
        client.expect_open().await;
        server.advance(seconds(30)).await;
        match closes {
            true => client.expect_closed(CloseReason::TokenExpired).await,
            false => client.expect_open().await,
        }
    }
}
