//! Requests to a server in memory, on a paused clock.
//!
//! An input is HTTP/1.1 requests with a line of `--` between them. `$TOKEN` stands for a good token,
//! and `$ID` for an id that its user has just negotiated on the metadata hub.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::time::Duration;

use actix_codec::Decoder;
use actix_http::header::{AUTHORIZATION, CONTENT_TYPE, SEC_WEBSOCKET_KEY};
use actix_http::{Request, h1};
use actix_service::ServiceExt;
use actix_service::boxed::{self, BoxService};
use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::test::init_service;
use actix_web::{App, ResponseError, body};
use bytes::{Bytes, BytesMut};
use memchr::memmem;
use serde::de::IgnoredAny;
use tokio::io::{self, DuplexStream, Join, Sink};
use tokio::runtime::{Builder, LocalRuntime};
use tokio::time::{sleep, timeout};

use crate::actors::session::ByteStream;
use crate::server::http::client_routes;
use crate::testing::{Client, TestServer};
use crate::transport::paths;
use crate::{Config, Server, Transport, admin, osu};

const ADMIN_TOKEN: &str = "admin-token-for-the-fuzzer-000000";
const PUBLISH_TOKEN: &str = "publish-token-for-the-fuzzer-0000";
/// Starting a server for each input would be slow, and keeping one would let bans pile up.
const INPUTS_PER_SERVER: usize = 1000;

type Routes = BoxService<Request, ServiceResponse, actix_web::Error>;

struct Fixture {
    server: TestServer,
    clients: Routes,
    operators: Routes,
    token: String,
    /// Someone for operators to find and to publish to.
    _online: Vec<Client>,
    inputs: usize,
}

impl ByteStream for Join<DuplexStream, Sink> {}

pub fn paths(text: &str) {
    const ROUTES: [&str; 3] = ["/chat", "/chat/negotiate", "/api/chat"];

    for prefix in [None, Some("/api"), Some(text)] {
        let route = |path: &str| paths::find(&ROUTES, |it| it, prefix, path).copied();
        assert_eq!(route(text), route(&text.to_ascii_uppercase()));
        assert_eq!(route(text), route(&text.replace('/', "//")));
    }
}

pub fn requests(data: &[u8]) {
    with_server(async |fixture| {
        let gate = &fixture.server.node.gate;
        let hub = gate.hubs.iter().find(|hub| hub.path == "/metadata");
        let (hub, now) = (&hub.unwrap().info.name, gate.env.clock.now());
        let id = gate.sticky.issue(now, &"13".into(), hub, true).encode();
        let input = split(data, "$TOKEN").join(fixture.token.as_bytes());
        let input = split(&input, "$ID").join(id.as_bytes());

        let mut open_sockets = Vec::new();
        for (request, body) in split(&input, "\n--\n").into_iter().filter_map(read) {
            if !request.head().headers.contains_key(SEC_WEBSOCKET_KEY) {
                send(&fixture.clients, request, body).await;
                continue;
            }
            match gate.approve_upgrade(request.head()).await {
                Ok(upgrade) => {
                    assert!(memmem::find(data, b"$TOKEN").is_some());
                    let (ours, theirs) = io::duplex(1);
                    open_sockets.push(ours);
                    let socket = Box::new(io::join(theirs, io::sink()));
                    gate.start_websocket(upgrade, socket, &body, &[]);
                    sleep(Duration::from_millis(1)).await;
                }
                Err(refusal) => assert!(!refusal.status_code().is_server_error()),
            }
        }
        drop(open_sockets);
        // Lets the input's connections time out.
        sleep(Duration::from_secs(60)).await;
    });
}

pub fn admin(data: &[u8]) {
    with_server(async |fixture| {
        let Some((request, body)) = read(data) else {
            return;
        };
        let head = request.head();
        let given = head.headers.get(AUTHORIZATION);
        let has = |token: &str| given.is_some_and(|it| split(it.as_bytes(), token).len() > 1);
        let may_succeed = head.method.is_safe()
            || has(ADMIN_TOKEN)
            || (has(PUBLISH_TOKEN) && head.uri.path().matches('/').count() == 1);
        let status = send(&fixture.operators, request, body).await;
        assert!(may_succeed || status.is_client_error(), "{status}");
    });
}

fn split<'a>(mut rest: &'a [u8], separator: &str) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    while let Some(at) = memmem::find(rest, separator.as_bytes()) {
        parts.push(&rest[..at]);
        rest = &rest[at + separator.len()..];
    }
    parts.push(rest);
    parts
}

/// A request's head as the listeners read it, and whatever follows.
fn read(bytes: &[u8]) -> Option<(Request, Bytes)> {
    let mut bytes = BytesMut::from(bytes);
    match h1::Codec::default().decode(&mut bytes).ok()?? {
        h1::Message::Item(request) => Some((request, bytes.freeze())),
        h1::Message::Chunk(_) => None,
    }
}

/// No request is the server's fault, and an answer that claims to be JSON is.
async fn send(routes: &Routes, mut request: Request, body: Bytes) -> StatusCode {
    *request.payload() = body.into();
    let response = match routes.call(request).await {
        Ok(response) => response.into_parts().1,
        Err(error) => error.error_response(),
    };
    let status = response.status();
    assert!(!status.is_server_error(), "{response:?}");
    let content_type = response.headers().get(CONTENT_TYPE);
    let is_json = content_type.is_some_and(|it| it == "application/json");
    // An event stream has no end.
    let body = timeout(Duration::from_secs(1), body::to_bytes(response.into_body())).await;
    if is_json {
        serde_json::from_slice::<IgnoredAny>(&body.unwrap().unwrap()).unwrap();
    }
    status
}

fn with_server(check: impl AsyncFnOnce(&Fixture)) {
    thread_local! {
        // At the exit, tokio's own thread-locals may be gone before this one.
        static RUNNING: ManuallyDrop<RefCell<Option<(LocalRuntime, Fixture)>>> = Default::default();
    }
    RUNNING.with(|running| {
        let (runtime, mut fixture) = running.take().unwrap_or_else(|| {
            let mut runtime = Builder::new_current_thread();
            runtime.enable_time().start_paused(true);
            let runtime = runtime.build_local(Default::default()).unwrap();
            let fixture = runtime.block_on(start());
            (runtime, fixture)
        });
        runtime.block_on(check(&fixture));
        fixture.inputs += 1;
        if fixture.inputs < INPUTS_PER_SERVER && !fixture.server.node.env.shutdown.is_draining() {
            running.replace(Some((runtime, fixture)));
        }
    });
}

async fn start() -> Fixture {
    let mut config = Config {
        allow_origin: vec!["https://game.example".into()],
        trusted_proxy: vec!["127.0.0.0/8".parse().unwrap()],
        path_prefix: Some("/api".into()),
        ..Config::default()
    };
    config.admin.admin_token = Some(ADMIN_TOKEN.into());
    config.admin.publish_token = Some(PUBLISH_TOKEN.into());
    let transports = &mut config.transport.transports;
    transports.extend([Transport::Sse, Transport::LongPolling]);
    config.transport.stateful_reconnect = true;
    let server = osu::add_hubs(Server::new(config), osu::World::default());
    let server = TestServer::start(server).await;

    let clients = App::new().wrap(from_fn(paths::normalize));
    let clients = clients.configure(|app| client_routes(&server.node, app));
    let clients = init_service(clients).await;
    let operators = App::new().configure(|app| admin::routes(&server.node.operator, app));
    Fixture {
        clients: boxed::service(clients.map(ServiceResponse::map_into_boxed_body)),
        operators: boxed::service(init_service(operators).await),
        token: server.login("13").token().into(),
        _online: vec![server.login("7").join("metadata").await],
        inputs: 0,
        server,
    }
}
