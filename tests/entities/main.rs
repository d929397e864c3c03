//! Entities that the server owns, and held seats. `tests/core/entities.rs` has the basics.

mod cancelled;
mod cluster;
mod held_seats;
mod io;
mod listing;
mod owned;
mod random;
mod real_time;
mod room;
mod saved;
mod second_hub;

use std::time::Duration;

use oneseat::testing::{TestCluster, TestServer};

use crate::room::{Log, server};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Where a test runs. Rooms are made on `home`, and `other` reaches them from afar.
struct Nodes {
    servers: Vec<TestServer>,
    cluster: Option<TestCluster>,
    log: Log,
}

impl Nodes {
    async fn one() -> Self {
        let log = Log::default();
        Self {
            servers: vec![TestServer::start(server(&log)).await],
            cluster: None,
            log,
        }
    }

    async fn three() -> Self {
        let cluster = TestCluster::new().with_latency(Duration::from_millis(2));
        let (log, mut servers) = (Log::default(), Vec::new());
        for _ in 0..3 {
            servers.push(cluster.start(server(&log)).await);
        }
        servers[0].advance(seconds(2)).await;
        Self {
            servers,
            cluster: Some(cluster),
            log,
        }
    }

    fn home(&self) -> &TestServer {
        &self.servers[0]
    }

    fn other(&self) -> &TestServer {
        &self.servers[1 % self.servers.len()]
    }

    fn third(&self) -> &TestServer {
        &self.servers[2 % self.servers.len()]
    }

    fn cluster(&self) -> &TestCluster {
        self.cluster.as_ref().unwrap()
    }

    /// What the rooms have written down, once everything on its way has arrived.
    async fn log(&self) -> Vec<String> {
        self.home().advance(Duration::from_millis(100)).await;
        self.log.take()
    }

    async fn expect_nothing_left(&self) {
        for server in &self.servers {
            server.expect_nothing_left().await;
        }
        if let Some(cluster) = &self.cluster {
            cluster.expect_nothing_left().await;
        }
    }
}

/// Runs a test on one server, and then on a cluster.
async fn alone_and_in_a_cluster(test: impl AsyncFn(&Nodes)) {
    println!("alone");
    test(&Nodes::one().await).await;
    println!("in a cluster");
    test(&Nodes::three().await).await;
}
