//! How calls and hooks run, and how they fail.

use std::time::Duration;

use oneseat::actix_web::web;
use oneseat::encoding::Protocol;
use oneseat::{Clients, CloseReason, Config, Connection, Hub, HubError, Methods, Server};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::probe::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn calls_run_one_at_a_time_in_order_after_the_connected_hook() {
    let (server, trace) = start().await;
    let mut client = server
        .login(USER)
        .with_new_token(hook("connected", "slow"))
        .join("a")
        .await;
    client.send("Note", ("slow", 600));
    client.send("Note", ("quick", 1));
    client.call_ok("Note", ("last", 0)).await;
    assert_eq!(trace.take(), ["/a connected", "slow", "quick", "last"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_calls_events_precede_its_completion() {
    let (server, _) = start().await;
    let mut client = server.login(USER).join("a").await;
    client.call_ok("Say", ("*", "hi")).await;
    let expected = concat!(
        "{}\x1e",
        "{\"type\":1,\"target\":\"Said\",\"arguments\":[\"hi\"]}\x1e",
        "{\"type\":3,\"invocationId\":\"1\",\"result\":null}\x1e"
    );
    assert_eq!(
        String::from_utf8(client.take_bytes().await).unwrap(),
        expected
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn calls_sent_before_a_close_still_run() {
    let (server, trace) = start().await;
    let mut client = server.login(USER).join("a").await;
    client.send("Note", ("last words", 100));
    client.close().await;
    server.expect_nothing_left().await;
    assert_eq!(
        trace.take(),
        ["/a connected", "last words", "/a ClientClosed"]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn failures_have_signalrs_texts_and_leave_the_connection_open() {
    let (server, _) = start().await;
    for protocol in [Protocol::Json, Protocol::MessagePack] {
        let mut client = server.login(USER).with_protocol(protocol).join("a").await;
        let unbound = "Failed to invoke 'Add' due to an error on the server.";
        for (method, arguments, error) in [
            (
                "Nope",
                json!([]),
                "Failed to invoke 'Nope' due to an error on the server. HubException: Method does not exist.",
            ),
            ("add", json!([1]), unbound),
            ("Add", json!([1, 2, 3]), unbound),
            ("Add", json!([1.5, 2]), unbound),
            (
                "do",
                json!(["refuse"]),
                "An unexpected error occurred invoking 'Do' on the server. HubException: not welcome",
            ),
            (
                "Do",
                json!(["fail"]),
                "An unexpected error occurred invoking 'Do' on the server.",
            ),
        ] {
            assert_eq!(refusal(&mut client, method, arguments).await, error);
        }
        assert_eq!(client.call("Add", (1, 2)).await, Ok(3));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_panic_ends_that_connection_alone_and_the_user_can_come_back() {
    let (server, trace) = start().await;
    let device = server.login(USER);
    let (mut doomed, mut other_hub) = (device.join("a").await, device.join("b").await);
    trace.take();

    assert_eq!(
        refusal(&mut doomed, "Do", ("panic",)).await,
        "An unexpected error occurred invoking 'Do' on the server."
    );
    doomed.expect_closed(CloseReason::HubFailed).await;
    assert_eq!(trace.take(), ["/a HubFailed"]);
    other_hub.expect_open().await;
    assert_eq!(device.join("a").await.call("Add", (1, 2)).await, Ok(3));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn failing_hooks_leave_nothing_behind() {
    let (server, trace) = start().await;
    let join = async |name, how| {
        server
            .login(USER)
            .with_new_token(hook(name, how))
            .join("a")
            .await
    };

    let mut refused = join("connected", "refuse").await;
    refused.expect_closed(CloseReason::Rejected).await;
    let close = String::from_utf8(refused.take_bytes().await).unwrap();
    assert!(
        close.contains("Connection closed with an error. HubException: not welcome"),
        "{close}"
    );
    let mut early = join("connected", "outage").await;
    early.expect_closed(CloseReason::Unavailable).await;
    join("connected", "panic")
        .await
        .expect_closed(CloseReason::HubFailed)
        .await;
    assert_eq!(trace.take(), [""; 0]);

    let mut client = join("disconnected", "panic").await;
    client.call_ok("Group", ("pin", "here")).await;
    client.close().await;
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_hub_can_close_its_connection() {
    let (server, _) = start().await;
    let mut client = server.login(USER).join("a").await;
    client.call_ok("Do", ("close",)).await;
    client.expect_closed(CloseReason::ClosedByHub).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_test_kit_takes_a_production_config() {
    let (server, _) = start_with(|config| {
        config.tokens.jwt_public_key = vec!["no-such-file.pem".into()];
        config.tokens.jwt_audience = vec!["5".into()];
        config.tokens.jwt_scope = Some("play".into());
    })
    .await;

    server.login(USER).join("a").await.expect_open().await;
    let stranger = server.login(USER).with_new_token(json!({"aud": "6"}));
    assert_eq!(stranger.try_join("a").await.unwrap_err().status, Some(401));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_longest_duration_means_never() {
    let (server, _) = start_with(|config| {
        (config.drain_timeout, config.drain_notice) = (Duration::MAX, Duration::MAX);
        config.limits.handshake_timeout = Duration::MAX;
    })
    .await;
    let mut client = server.login(USER).join("a").await;

    server.drain().await;
    server.advance(seconds(60)).await;

    client.expect_open().await;
    client.close().await;
    server.expect_nothing_left().await;
    assert!(server.has_exited().await);
}

/// Its path is the first probe's, in another case.
struct Capital;

impl Hub for Capital {
    const NAME: &str = "CapitalHub";
    const PATH: &str = "/A";
    type Shared = ();
    type Event = ();

    fn methods(_: &mut Methods<Self>) {}

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

#[tokio::test(flavor = "local")]
async fn a_server_that_cannot_start_says_why() {
    let mut config = Config::default();
    (config.listen, config.admin_listen) =
        ("127.0.0.1:0".parse().ok(), "127.0.0.1:0".parse().unwrap());
    let error = async |server: Server| server.bind().await.err().unwrap().to_string();
    assert!(
        error(Server::new(config.clone()))
            .await
            .contains("--jwt-public-key")
    );

    config.dev = true;
    let twice = Server::new(config.clone())
        .hub::<Probe<0>>(Trace::default())
        .hub::<Probe<0>>(Trace::default());
    assert_eq!(error(twice).await, "AHub has the same name or path as AHub");
    let alike = Server::new(config.clone())
        .hub::<Probe<0>>(Trace::default())
        .hub::<Capital>(());
    assert_eq!(
        error(alike).await,
        "CapitalHub has the same name or path as AHub"
    );

    let mut browsers = config.clone();
    browsers.allow_origin = vec!["game.example".into()];
    assert!(
        error(Server::new(browsers))
            .await
            .contains("a scheme and a host")
    );

    config.listen = "0.0.0.0:0".parse().ok();
    assert!(error(Server::new(config)).await.contains("loopback only"));
}

#[tokio::test(flavor = "local")]
async fn an_embedded_server_serves_its_routes_until_its_program_drains_it() {
    let mut config = Config::default();
    config.dev = true;
    (config.listen, config.admin_listen) =
        ("127.0.0.1:0".parse().ok(), "127.0.0.1:0".parse().unwrap());
    let routes = |app: &mut web::ServiceConfig| {
        app.route(
            "/motd",
            web::get().to(async |_: web::Data<Clients<Probe<0>>>| "hello"),
        );
    };
    let server = Server::new(config)
        .hub::<Probe<0>>(Trace::default())
        .routes(routes)
        .bind()
        .await
        .unwrap();

    let (address, mut response) = (server.address(), String::new());
    let fetch = async {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket
            .write_all(b"GET /motd HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n")
            .await
            .unwrap();
        socket.read_to_string(&mut response).await.unwrap();
    };
    server.run_until(fetch).await.unwrap();
    assert!(response.ends_with("\r\n\r\nhello"), "{response}");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_handshake_a_call_and_a_close_may_share_one_frame() {
    let (server, trace) = start().await;
    let mut client = server.login(USER).negotiate("a").upgrade().await.unwrap();
    let messages = [
        r#"{"protocol":"json","version":1}"#,
        r#"{"type":1,"target":"Note","arguments":["only call",0]}"#,
        r#"{"type":7}"#,
    ];
    client.send_bytes(
        messages
            .map(|message| format!("{message}\x1e"))
            .concat()
            .as_bytes(),
    );
    client.expect_closed(CloseReason::ClientClosed).await;
    assert_eq!(
        trace.take(),
        ["/a connected", "only call", "/a ClientClosed"]
    );
}
