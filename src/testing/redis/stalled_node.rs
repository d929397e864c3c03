//! The one fault that the stand-in cannot show, since its nodes share the test's thread.

use std::thread::sleep;
use std::time::Duration;

use super::conformance::start_redis;
use crate::{Config, Server};

#[tokio::test(flavor = "local")]
#[ignore = "needs redis-server; scripts/test runs it"]
async fn a_busy_node_keeps_its_lease_and_a_stuck_one_stops_renewing() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket").to_string_lossy().into_owned();
    let (_redis, mut real) = start_redis(&socket);
    let mut config = Config::default();
    config.cluster.redis_url = Some(format!("redis+unix://{socket}"));
    let any_port = "127.0.0.1:0".parse().unwrap();
    (config.dev, config.listen, config.admin_listen) = (true, Some(any_port), any_port);
    let _node = Server::new(config).bind().await.unwrap();

    // Sleeping blocks the node's main thread.
    let mut lease_after = |seconds| -> Vec<String> {
        sleep(Duration::from_secs(seconds));
        redis::cmd("HVALS")
            .arg("oneseat:v2:{home}:nodes")
            .query(&mut real)
            .unwrap()
    };
    let [at_first, busy, stuck, still_stuck] = [0, 4, 3, 2].map(&mut lease_after);

    assert!(busy > at_first);
    assert_eq!(still_stuck, stuck);
}
