//! Test a hub with no sockets and no waiting.
//!
//! A [`TestServer`] runs the real sessions, actors and hubs on the test's thread, and its
//! [`Client`]s speak real SignalR to it through memory. Run tests on a paused clock, which needs
//! tokio's `test-util` and `macros` features in your dev-dependencies:
//!
//! ```
//! # use oneseat::testing::TestServer;
//! # use oneseat::{CloseReason, Config, Connection, Hub, HubError, Methods, Server};
//! # struct Lobby;
//! # impl Hub for Lobby {
//! #     const NAME: &str = "LobbyHub";
//! #     const PATH: &str = "/lobby";
//! #     type Shared = ();
//! #     type Event = ();
//! #     fn methods(_: &mut Methods<Self>) {}
//! #     async fn connected(_: &Connection<Self>) -> Result<Self, HubError> { Ok(Self) }
//! # }
//! # /*
//! #[tokio::test(flavor = "local", start_paused = true)]
//! # */
//! # #[tokio::main(flavor = "local", start_paused = true)]
//! async fn a_newer_login_displaces_the_older() {
//!     let server = TestServer::start(Server::new(Config::default()).hub::<Lobby>(())).await;
//!     let mut desktop = server.login("13").join("lobby").await;
//!     let mut laptop = server.login("13").join("lobby").await;
//!
//!     desktop.expect_closed(CloseReason::Displaced).await;
//!     laptop.expect_open().await;
//! }
//! # a_newer_login_displaces_the_older();
//! ```
//!
//! A [`TestCluster`] starts several servers as the nodes of one cluster, and makes them fail.
//!
//! Whatever waits here panics after a minute of paused time, which takes no real time.

mod client;
mod cluster;
mod device;
mod http;
mod redis;
mod views;

use std::sync::Arc;
use std::time::Duration;

pub use self::client::{Client, Event, PendingCall};
pub use self::cluster::TestCluster;
pub use self::device::{Device, Negotiation, Refused};
pub use self::http::Response;
pub use self::views::Views;
use crate::backplane::store::Store;
use crate::backplane::{Evict, NodeNews};
use crate::hub::ServerHandle;
use crate::rules::close::CloseReason;
use crate::server::Server;
use crate::server::node::{Node, TestNode};

/// How long anything is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

/// A server inside the test.
pub struct TestServer {
    pub(crate) node: Arc<Node>,
    store: Store,
}

impl TestServer {
    /// Starts the server's hubs and tasks with its settings, but a throwaway key in place of its
    /// own, memory in place of its data folder, and no cluster. Nothing listens;
    /// [`request`](Self::request) reaches its HTTP routes.
    ///
    /// # Panics
    ///
    /// If the server would not start, or outside a local runtime.
    pub async fn start(server: Server) -> Self {
        Self::start_as(server, None).await
    }

    async fn start_as(mut server: Server, test: Option<TestNode>) -> Self {
        server.config.dev = true;
        server.config.cluster.redis_url = None;
        server.config.tokens.forget_keys();
        let store = server.store.get_or_insert_with(Store::in_memory).clone();
        let tasks = std::mem::take(&mut server.tasks);
        let node = Node::start(server, test).await.expect("the server starts");
        for task in tasks {
            (task.spawn)(node.handle.clone());
        }
        Self { node, store }
    }

    /// Stops this single server as `kill -9` would, and starts `next` on its data folder, which
    /// restores its [saved entities](crate::SavedEntity). A device comes back [`via`](Device::via)
    /// the new server.
    pub async fn restart(&self, next: Server) -> Self {
        self.kill().await;
        self.start_beside(next).await
    }

    /// Starts `next` on this single server's data folder, as the new process of a rollout.
    pub async fn start_beside(&self, mut next: Server) -> Self {
        (next.store, next.issuer) = (Some(self.store.clone()), self.node.gate.auth.issuer.clone());
        Self::start(next).await
    }

    /// The server's tasks share the test's runtime, so they are ended and not killed.
    async fn kill(&self) {
        let node = &self.node;
        node.env.shutdown.finished.cancel();
        node.backplane.directory().tell_all(NodeNews::Abandoned);
        let evict = Evict::all(CloseReason::ClusterLost);
        node.operator.supervisor.evict(None, evict).await;
        settle().await;
    }

    /// A new client instance of `user`, with a token of its own.
    pub fn login(&self, user: &str) -> Device {
        Device::new(self, user)
    }

    /// The handle that the server's tasks and routes get.
    pub fn handle(&self) -> &ServerHandle {
        &self.node.handle
    }

    /// Kicks a user, as an operator does.
    ///
    /// # Panics
    ///
    /// If the kick cannot reach every node.
    pub async fn kick(&self, user: &str) {
        let kicked = self.handle().kick(&user.into()).await;
        kicked.expect("every node answers");
    }

    /// Lets time pass, and everything that is due in it happen.
    pub async fn advance(&self, time: Duration) {
        tokio::time::sleep(time).await;
        settle().await;
    }

    /// Begins a drain, as SIGTERM does.
    pub async fn drain(&self) {
        self.node.operator.supervisor.begin_drain().await;
        settle().await;
    }

    /// Whether the drain has ended, at which point the process would exit.
    pub async fn has_exited(&self) -> bool {
        tokio::time::timeout(TICK, self.node.env.shutdown.finished.cancelled())
            .await
            .is_ok()
    }

    /// The text of `/metrics`.
    pub fn metrics(&self) -> String {
        self.node.env.metrics.render()
    }

    /// Waits until no user, socket, group, entity or work remains.
    ///
    /// # Panics
    ///
    /// If anything is left after ten seconds, the longest that an ending connection takes.
    pub async fn expect_nothing_left(&self) {
        let mut status = self.node.operator.status().await;
        for _ in 0..100 {
            let node = &status.report;
            let counts = [node.users, node.sockets, node.rooms, node.work];
            let mut counts = counts.iter().chain(status.connections.values());
            if status.groups == 0 && counts.all(|count| *count == 0) {
                return;
            }
            self.advance(Duration::from_millis(100)).await;
            status = self.node.operator.status().await;
        }
        panic!("something is left: {status:#?}");
    }
}

const TICK: Duration = Duration::from_millis(1);

/// A paused clock moves only when every task is idle.
async fn settle() {
    tokio::time::sleep(TICK).await;
}
