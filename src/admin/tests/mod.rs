//! The admin routes in front of a real node, on a paused clock.

mod api;
mod bans;
mod guard;
mod lists;
mod metrics;
mod openapi;
mod publish;
mod rooms;

use std::sync::Arc;

use actix_web::App;
use actix_web::http::header::HeaderMap;
use actix_web::test::{self, TestRequest};
use serde::Serialize;
use serde_json::{Value, json};

use crate::server::node::Node;
use crate::testing::{TestCluster, TestServer};
use crate::{Config, Connection, Entity, Hub, HubError, Members, Methods, Server, UserId, Work};

/// Hub `a` or `b`, whose methods begin work, join a group and open a room.
struct Game<const N: usize>(Option<Work>);

impl<const N: usize> Hub for Game<N> {
    const NAME: &str = ["AHub", "BHub"][N];
    const PATH: &str = ["/a", "/b"][N];
    type Shared = ();
    type Event = ();

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Play", Self::play);
        methods.add("Join", Self::join);
        methods.add("Open", Self::open);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self(None))
    }
}

impl<const N: usize> Game<N> {
    async fn play(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        self.0 = Some(connection.begin_work(None).await?);
        Ok(())
    }

    async fn join(&mut self, connection: &Connection<Self>, group: String) -> Result<(), HubError> {
        connection.join(&group).await
    }

    async fn open(&mut self, connection: &Connection<Self>, name: String) -> Result<(), HubError> {
        connection.create(|_| Table::<N>(name), ()).await
    }
}

/// A room with a name, and the member who opened it.
struct Table<const N: usize>(String);

impl<const N: usize> Entity for Table<N> {
    const KIND: &str = "table";
    type Hub = Game<N>;
    type Command = ();
    type Reply = ();

    fn handle(
        &mut self,
        _: &UserId,
        (): (),
        members: &mut Members<'_, Game<N>>,
    ) -> Result<(), HubError> {
        members.admit_caller(());
        Ok(())
    }

    fn summary(&self) -> impl Serialize {
        json!({ "name": self.0, "state": "Open" })
    }
}

/// A server as under `--dev`, with no admin token.
async fn start() -> TestServer {
    TestServer::start(game()).await
}

/// Two such servers, as the nodes of a cluster.
async fn start_two() -> (TestCluster, TestServer, TestServer) {
    let cluster = TestCluster::new();
    let (east, west) = (cluster.start(game()).await, cluster.start(game()).await);
    (cluster, east, west)
}

fn game() -> Server {
    let server = Server::new(Config::default()).service("Database", || crate::ServiceState {
        fault: Some("it is read-only".into()),
        unstored: 3,
    });
    server.hub::<Game<0>>(()).hub::<Game<1>>(())
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Reply {
    /// The JSON of a success.
    fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    fn expect_error(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", self.text);
        let body: Value = serde_json::from_str(&self.text).unwrap();
        assert!(body["error"].as_str().unwrap().contains(cause), "{body}");
    }
}

/// `line` is a method and a path, as in `GET /status`.
fn request(line: &str) -> TestRequest {
    let (method, path) = line.split_once(' ').unwrap();
    TestRequest::with_uri(path)
        .method(method.parse().unwrap())
        .insert_header(("Host", "localhost:8081"))
}

async fn send(node: &Arc<Node>, request: TestRequest) -> Reply {
    let app = App::new().configure(|app| super::routes(&node.operator, app));
    let response = test::call_service(&test::init_service(app).await, request.to_request()).await;
    Reply {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        text: String::from_utf8(test::read_body(response).await.into()).unwrap(),
    }
}

async fn ask(server: &TestServer, line: &str) -> Reply {
    send(&server.node, request(line)).await
}

/// The JSON of a request that must succeed.
async fn ok(server: &TestServer, line: &str) -> Value {
    ask(server, line).await.ok()
}
