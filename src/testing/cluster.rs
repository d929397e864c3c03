//! Several test servers as the nodes of one cluster, and the faults that a cluster meets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::TestServer;
use super::redis::{Cable, CableState, MemoryRedis};
use crate::auth::Issuer;
use crate::rules::ids::NodeId;
use crate::server::Server;
use crate::server::node::{Node, TestNode};

/// A cluster inside the test. Its nodes run the real cluster code, on a Redis kept in memory.
///
/// ```
/// # use oneseat::testing::TestCluster;
/// # use oneseat::{CloseReason, Config, Connection, Hub, HubError, Methods, Server};
/// # struct Lobby;
/// # impl Hub for Lobby {
/// #     const NAME: &str = "LobbyHub";
/// #     const PATH: &str = "/lobby";
/// #     type Shared = ();
/// #     type Event = ();
/// #     fn methods(_: &mut Methods<Self>) {}
/// #     async fn connected(_: &Connection<Self>) -> Result<Self, HubError> { Ok(Self) }
/// # }
/// # /*
/// #[tokio::test(flavor = "local", start_paused = true)]
/// # */
/// # #[tokio::main(flavor = "local", start_paused = true)]
/// async fn a_login_displaces_one_on_a_node_that_was_cut_off() {
///     let server = || Server::new(Config::default()).hub::<Lobby>(());
///     let cluster = TestCluster::new();
///     let (east, west) = (cluster.start(server()).await, cluster.start(server()).await);
///     let mut desktop = east.login("13").join("lobby").await;
///
///     cluster.cut_link(&east);
///     let mut laptop = west.login("13").join("lobby").await;
///     cluster.restore_link(&east);
///
///     desktop.expect_closed(CloseReason::Displaced).await;
///     laptop.expect_open().await;
/// }
/// # a_login_displaces_one_on_a_node_that_was_cut_off();
/// ```
///
/// A method that takes a server panics if another cluster started it.
// The hidden methods are for this crate's own tests, and may change in any release.
pub struct TestCluster {
    pub(super) redis: Arc<Mutex<MemoryRedis>>,
    /// Shared, so that every node accepts the same tokens.
    issuer: Issuer,
    latency: Duration,
    last_id: AtomicU64,
    cables: Mutex<Vec<(Arc<Node>, Cable)>>,
}

impl TestCluster {
    /// A cluster with no nodes yet, whose Redis answers at once.
    pub fn new() -> Self {
        Self {
            redis: Arc::new(Mutex::new(MemoryRedis::new(1))),
            issuer: Issuer::new(),
            latency: Duration::ZERO,
            last_id: AtomicU64::new(0),
            cables: Mutex::default(),
        }
    }

    /// Puts Redis this far, in each direction, from the nodes that start from now on. A server
    /// can then be idle while events are on their way, so let time pass before expecting none.
    #[must_use]
    #[doc(hidden)]
    pub fn with_latency(mut self, latency: Duration) -> Self {
        self.latency = latency;
        self
    }

    /// Makes Redis a Redis Cluster. Call it before any node starts.
    #[must_use]
    #[doc(hidden)]
    pub fn with_shards(self, shards: usize) -> Self {
        *self.redis.lock() = MemoryRedis::new(shards);
        self
    }

    /// Starts a node, as [`TestServer::start`] does a single server, and waits until it has joined.
    ///
    /// # Panics
    ///
    /// If the server would not start, or outside a local runtime.
    pub async fn start(&self, mut server: Server) -> TestServer {
        let cable = Cable::new(self.redis.clone(), self.latency);
        let test = TestNode {
            redis: Arc::new(cable.clone()),
            id: NodeId(self.last_id.fetch_add(1, Relaxed) + 1),
        };
        server.issuer = Some(self.issuer.clone());
        let server = TestServer::start_as(server, Some(test)).await;
        let node = server.node.clone();
        self.cables.lock().push((node.clone(), cable));
        actix::spawn(async move {
            node.env.shutdown.finished.cancelled().await;
            node.backplane.exit().await;
        });
        server
    }

    /// Breaks a node's link to Redis, and refuses its attempts to connect again.
    pub fn cut_link(&self, server: &TestServer) {
        self.set_cable(server, CableState::Cut);
    }

    /// Holds back all traffic between a node and Redis, and tells neither of them.
    #[doc(hidden)]
    pub fn pause_link(&self, server: &TestServer) {
        self.set_cable(server, CableState::Paused);
    }

    /// Lets a node reach Redis again.
    pub fn restore_link(&self, server: &TestServer) {
        self.set_cable(server, CableState::Working);
    }

    /// Stops a node without a word to Redis, so the other nodes see what SIGKILL would show them.
    ///
    /// The node's tasks share the test's runtime and cannot be killed. Instead its rooms stop, and
    /// its connections are closed with [`ClusterLost`](crate::CloseReason::ClusterLost).
    pub async fn kill(&self, server: &TestServer) {
        self.cut_link(server);
        server.kill().await;
    }

    /// Waits until Redis holds no user's connection and no pin.
    ///
    /// # Panics
    ///
    /// If any is left after ten seconds, by when a dead node's have been removed.
    pub async fn expect_nothing_left(&self) {
        let left = || {
            let is_users = |key: &String| key.contains(":v2:owner:") || key.contains(":v2:pins:");
            Vec::from_iter(self.lasting_keys().into_iter().filter(is_users))
        };
        for _ in 0..100 {
            if left().is_empty() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("something is left in Redis: {:#?}", left());
    }

    fn set_cable(&self, server: &TestServer, state: CableState) {
        let cables = self.cables.lock();
        let found = cables
            .iter()
            .find(|(node, _)| Arc::ptr_eq(node, &server.node));
        found.expect("a node of this cluster").1.set(state);
    }
}

impl Default for TestCluster {
    fn default() -> Self {
        Self::new()
    }
}
