//! Entities that outlive their process.

mod alone;
mod crashes;
mod game;
mod inputs;
mod moves;
mod placing;

use std::time::Duration;

use oneseat::Server;
use oneseat::testing::{Client, Device, TestCluster, TestServer};

use self::game::*;
use crate::Nodes;
use crate::room::{Log, ROOM};

async fn cluster_of(releases: &[fn(&Log) -> Server]) -> Nodes {
    start_on(TestCluster::new(), releases).await
}

async fn start_on(cluster: TestCluster, releases: &[fn(&Log) -> Server]) -> Nodes {
    let cluster = cluster.with_latency(Duration::from_millis(2));
    let (log, mut servers) = (Log::default(), Vec::new());
    for release in releases {
        servers.push(cluster.start(release(&log)).await);
    }
    pass(2).await;
    let cluster = Some(cluster);
    Nodes {
        servers,
        cluster,
        log,
    }
}

async fn three_nodes() -> Nodes {
    cluster_of(&[release::<FIRST> as _; 3]).await
}

/// A new login that has sat down in [`ROOM`].
async fn seated(server: &TestServer, user: &str) -> (Device, Client) {
    let device = server.login(user);
    let mut client = device.join("game").await;
    client.call_ok("Sit", (ROOM,)).await;
    (device, client)
}

fn rooms_on(server: &TestServer) -> usize {
    let metrics = server.metrics();
    let count = metrics
        .lines()
        .find_map(|line| line.strip_prefix("oneseat_rooms "));
    count.unwrap().parse().unwrap()
}
