//! Background tasks, on every node and once in a cluster.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use oneseat::testing::{TestCluster, TestServer};
use oneseat::{Config, Server};
use tokio::time::sleep;

use crate::probe::seconds;

fn server() -> Server {
    Server::new(Config::default())
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_task_hears_of_the_drain_and_holds_it() {
    let server = server().task("flush", async |server| {
        let _hold = server.hold_drain();
        server.draining().await;
        assert!(server.is_draining());
        sleep(seconds(30)).await;
    });
    let server = TestServer::start(server).await;
    server.advance(seconds(100)).await;

    server.drain().await;
    server.advance(seconds(29)).await;
    assert!(!server.has_exited().await);
    server.advance(seconds(3)).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_task_starts_again_after_a_panic_and_ends_with_the_server() {
    let starts = Arc::new(AtomicU32::new(0));
    let counted = starts.clone();
    let server = server().task("fragile", async move |_| {
        assert!(counted.fetch_add(1, Relaxed) >= 2, "on purpose");
        std::future::pending().await
    });
    let server = TestServer::start(server).await;

    server.advance(seconds(10)).await;
    assert_eq!(starts.load(Relaxed), 3);
    server.drain().await;
    assert_eq!(Arc::strong_count(&starts), 1);
}

/// For each step of a cluster task: the number of its node, and whether it was a first step.
#[derive(Clone, Default)]
struct Steps(Arc<Mutex<Vec<(usize, bool)>>>);

impl Steps {
    fn server(&self, node: usize) -> Server {
        let steps = self.clone();
        server().cluster_task("steps", async move |_| {
            for step in 0.. {
                steps.0.lock().unwrap().push((node, step == 0));
                sleep(Duration::from_millis(50)).await;
            }
        })
    }

    /// Starts nodes whose drains never finish, a second apart, so the first has the task.
    async fn start_busy(
        &self,
        cluster: &TestCluster,
        size: usize,
    ) -> Vec<(TestServer, impl Sized)> {
        let mut nodes = Vec::new();
        for node in 0..size {
            let server = cluster.start(self.server(node)).await;
            let hold = server.handle().hold_drain();
            nodes.push((server, hold));
            assert_eq!(self.runner_after(1).await, Some(0));
        }
        nodes
    }

    /// The node that runs the task once `wait` has passed. It fails if a node took a step after
    /// another had started.
    async fn runner_after(&self, wait: u64) -> Option<usize> {
        sleep(seconds(wait)).await;
        let before = self.0.lock().unwrap().len();
        sleep(Duration::from_millis(100)).await;
        let steps = self.0.lock().unwrap();
        for pair in steps.windows(2) {
            assert!(
                pair[0].0 == pair[1].0 || pair[1].1,
                "two nodes ran the task at once"
            );
        }
        steps.get(before).map(|(node, _)| *node)
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_moves_when_its_node_is_cut_off_drains_or_dies() {
    let (cluster, steps) = (TestCluster::new(), Steps::default());
    let first = cluster.start(steps.server(1)).await;
    assert_eq!(steps.runner_after(1).await, Some(1));
    let second = cluster.start(steps.server(2)).await;
    assert_eq!(steps.runner_after(5).await, Some(1));

    cluster.pause_link(&first);
    assert_eq!(steps.runner_after(9).await, Some(2));
    cluster.restore_link(&first);
    assert_eq!(steps.runner_after(9).await, Some(2));

    let _hold = second.handle().hold_drain();
    second.drain().await;
    assert_eq!(steps.runner_after(2).await, Some(1));

    // The last node takes the task although it is draining.
    cluster.kill(&first).await;
    assert_eq!(steps.runner_after(9).await, Some(2));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_stays_single_when_redis_loses_its_data() {
    let cluster = TestCluster::new().with_latency(Duration::from_millis(3));
    let (steps, mut nodes) = (Steps::default(), Vec::new());
    for node in 0..3 {
        nodes.push(cluster.start(steps.server(node)).await);
    }
    for lose_data in [TestCluster::flush_redis, TestCluster::restart_redis].repeat(10) {
        lose_data(&cluster);
        assert!(steps.runner_after(9).await.is_some());
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_runs_while_every_node_drains_and_moves_to_a_new_one() {
    let (cluster, steps) = (TestCluster::new(), Steps::default());
    let nodes = steps.start_busy(&cluster, 3).await;
    for (server, _) in &nodes {
        server.drain().await;
    }
    assert!(steps.runner_after(5).await.is_some());

    let _new = cluster.start(steps.server(3)).await;
    assert_eq!(steps.runner_after(3).await, Some(3));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_is_not_interrupted_if_its_node_is_the_last_to_drain() {
    let (cluster, steps) = (TestCluster::new(), Steps::default());
    let nodes = steps.start_busy(&cluster, 3).await;
    for (server, _) in nodes.iter().rev() {
        server.drain().await;
        sleep(seconds(1)).await;
    }
    assert_eq!(steps.runner_after(5).await, Some(0));
    let starts = steps.0.lock().unwrap().iter().filter(|it| it.1).count();
    assert_eq!(starts, 1);

    let _new = cluster.start(steps.server(3)).await;
    assert_eq!(steps.runner_after(3).await, Some(3));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_leaves_a_draining_node_for_one_that_is_slow_to_take_it() {
    let (cluster, steps) = (TestCluster::new(), Steps::default());
    let old = cluster.start(steps.server(1)).await;
    let _hold = old.handle().hold_drain();
    old.drain().await;
    assert_eq!(steps.runner_after(1).await, Some(1));

    let new = cluster.start(steps.server(2)).await;
    cluster.pause_link(&new);
    sleep(seconds(3)).await;
    cluster.restore_link(&new);
    assert_eq!(steps.runner_after(9).await, Some(2));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_finds_the_last_node_that_neither_drains_nor_has_died() {
    let (cluster, steps) = (TestCluster::new(), Steps::default());
    let nodes = steps.start_busy(&cluster, 4).await;
    cluster.kill(&nodes[1].0).await;
    nodes[2].0.drain().await;
    nodes[0].0.drain().await;
    assert_eq!(steps.runner_after(9).await, Some(3));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_goes_on_after_a_shard_brings_back_the_claim_of_an_exited_node() {
    for shard in 0..3 {
        let (cluster, steps) = (TestCluster::new().with_shards(3), Steps::default());
        let first = cluster.start(steps.server(1)).await;
        assert_eq!(steps.runner_after(1).await, Some(1));
        cluster.save_redis();
        let _second = cluster.start(steps.server(2)).await;
        first.drain().await;
        assert_eq!(steps.runner_after(9).await, Some(2));

        cluster.stop_shard(shard);
        sleep(seconds(15)).await;
        cluster.fail_over_shard(shard, true);
        assert_eq!(steps.runner_after(20).await, Some(2), "shard {shard}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_that_sleeps_through_a_brief_outage_starts_afresh() {
    let cluster = TestCluster::new().with_latency(Duration::from_millis(3));
    let starts = Arc::new(AtomicU32::new(0));
    let counted = starts.clone();
    let sleeper = server().cluster_task("sleeper", async move |_| {
        counted.fetch_add(1, Relaxed);
        std::future::pending().await
    });
    let node = cluster.start(sleeper).await;
    sleep(Duration::from_millis(2100)).await;
    cluster.cut_link(&node);
    cluster.restore_link(&node);
    sleep(seconds(2)).await;
    assert_eq!(starts.load(Relaxed), 2);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_task_that_returned_is_not_repeated() {
    let (cluster, runs) = (TestCluster::new(), Arc::new(AtomicU32::new(0)));
    for _ in 0..2 {
        let runs = runs.clone();
        let once = async move |_| _ = runs.fetch_add(1, Relaxed);
        cluster.start(server().cluster_task("once", once)).await;
    }
    sleep(seconds(20)).await;
    assert_eq!(runs.load(Relaxed), 1);
}

#[test]
#[should_panic = "two tasks are named steps"]
fn cluster_tasks_need_names_of_their_own() {
    let server = Steps::default().server(1);
    drop(server.cluster_task("steps", async |_| {}));
}
