//! An author's HTTP routes beside the server's own, on a real socket.

use std::future::pending;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use oneseat::actix_web::web;
use oneseat::{Config, HubError, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::probe::{Probe, Trace, seconds};

#[tokio::test(flavor = "local")]
async fn an_authors_routes_win_but_cannot_hide_a_hub() {
    let mut config = Config::default();
    config.dev = true;
    config.path_prefix = Some("/game".into());
    (config.listen, config.admin_listen) =
        ("127.0.0.1:0".parse().ok(), "127.0.0.1:0".parse().unwrap());
    let routes = |app: &mut web::ServiceConfig| {
        for path in ["/healthz", "/a", "/A", "/game/a", "/motd"] {
            app.route(path, web::get().to(move || async move { path }));
        }
        let outage = async || Err::<&str, _>(HubError::unavailable("The shop is away."));
        app.route("/shop", web::get().to(outage));
        app.route("/{rest:.*}", web::post().to(async || "catch-all"));
    };
    let server = Server::new(config).hub::<Probe<0>>(Trace::default());
    let server = server.routes(routes).bind().await.unwrap();

    let address = server.address();
    let requests = async {
        for (request, body) in [
            ("GET /healthz", "/healthz"),
            ("GET /a", "/a"),
            ("GET /A", "/A"),
            ("GET /game/a", "/game/a"),
            ("GET /game/motd", "/motd"),
            ("GET /shop", "HubException: The shop is away."),
            ("POST /other", "catch-all"),
            ("POST /game/A/negotiate", "no token"),
        ] {
            let mut socket = TcpStream::connect(address).await.unwrap();
            let head = format!("{request} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n");
            socket.write_all(head.as_bytes()).await.unwrap();
            let mut response = String::new();
            socket.read_to_string(&mut response).await.unwrap();
            assert!(
                response.contains(&format!("\r\n\r\n{body}")),
                "{request}: {response}"
            );
            let may_retry =
                response.starts_with("HTTP/1.1 503") && response.contains("retry-after");
            assert_eq!(may_retry, request == "GET /shop", "{response}");
        }
    };
    server.run_until(requests).await.unwrap();
}

#[tokio::test(flavor = "local")]
async fn a_route_finishes_after_its_client_has_hung_up() {
    let mut config = Config::default();
    config.dev = true;
    config.transport.transports.push(oneseat::Transport::Sse);
    (config.listen, config.admin_listen) =
        ("127.0.0.1:0".parse().ok(), "127.0.0.1:0".parse().unwrap());
    static DEBITED: Notify = Notify::const_new();
    static HUNG_UP: Notify = Notify::const_new();
    static GRANTED: Notify = Notify::const_new();
    let buy = async || {
        DEBITED.notify_one();
        HUNG_UP.notified().await;
        GRANTED.notify_one();
        "bought"
    };
    let server = Server::new(config).routes(move |app| _ = app.route("/buy", web::get().to(buy)));
    let server = server
        .hub::<Probe<0>>(Trace::default())
        .bind()
        .await
        .unwrap();

    let address = server.address();
    let buying = async {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket
            .write_all(b"GET /buy HTTP/1.1\r\nhost: x\r\n\r\n")
            .await
            .unwrap();
        DEBITED.notified().await;
        socket.shutdown().await.unwrap();
        assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
        HUNG_UP.notify_one();
        timeout(seconds(30), GRANTED.notified()).await.unwrap();
    };
    server.run_until(buying).await.unwrap();
}

#[tokio::test(flavor = "local")]
async fn the_other_threads_have_dropped_their_tasks_when_the_server_returns() {
    static DROPPED: AtomicBool = AtomicBool::new(false);
    /// As a write that goes to a slow disk when the process stops.
    struct SlowToDrop;
    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            thread::sleep(Duration::from_millis(200));
            DROPPED.store(true, Ordering::SeqCst);
        }
    }
    let mut config = Config::default();
    (config.dev, config.workers) = (true, NonZeroUsize::new(2));
    (config.listen, config.admin_listen) =
        ("127.0.0.1:0".parse().ok(), "127.0.0.1:0".parse().unwrap());
    let server = Server::new(config).routes(|_| {
        if thread::current().name() == Some("worker-1") {
            let write = SlowToDrop;
            actix::spawn(async move { (pending::<()>().await, write) });
        }
    });
    let server = server.hub::<Probe<0>>(Trace::default());
    let server = server.bind().await.unwrap();

    server.run_until(async {}).await.unwrap();
    assert!(DROPPED.load(Ordering::SeqCst));
}
