//! The servers of one run, and what befalls them: drains, and in a cluster faults.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use oneseat::testing::{TestCluster, TestServer};
use oneseat::{Config, Server};

use crate::history::{Fact, Fault, Record, Time, wait};
use crate::process::{Process, State};
use crate::run::{DRAIN_NOTICE, Plan, RESUME_GRACE};

/// A drain's end is noted within this time.
pub const EXIT_IS_SEEN: Time = 250;

const SHARDS: usize = 3;
const SLOTS: u64 = 16_384;

pub type AddHubs = fn(Server, Record) -> Server;

pub struct Node {
    pub number: usize,
    pub server: TestServer,
    pub process: Process,
}

pub struct Nodes {
    add_hubs: AddHubs,
    plan: Plan,
    record: Record,
    cluster: Option<TestCluster>,
    /// Every node that was started, by its number.
    all: RefCell<Vec<Rc<Node>>>,
    /// Those that the balancer knows.
    alive: RefCell<Vec<Rc<Node>>>,
}

impl Nodes {
    pub async fn start(add_hubs: AddHubs, plan: Plan, record: &Record) -> Self {
        let (mut count, mut cluster) = (1, None);
        if plan.is_cluster {
            let latency = record.roll(0..4);
            count = record.roll(2..4);
            let redis = TestCluster::new().with_shards(if plan.is_sharded { SHARDS } else { 1 });
            cluster = Some(redis.with_latency(Duration::from_millis(latency)));
        }
        let nodes = Self {
            add_hubs,
            plan,
            record: record.clone(),
            cluster,
            all: RefCell::default(),
            alive: RefCell::default(),
        };
        for _ in 0..count {
            nodes.add().await;
        }
        nodes
    }

    pub async fn add(&self) {
        self.add_with(async |server, process| match &self.cluster {
            Some(cluster) => process.run(cluster.start(server)).await,
            None => TestServer::start(server).await,
        })
        .await;
    }

    async fn add_with(&self, start: impl AsyncFnOnce(Server, &Process) -> TestServer) {
        let mut config = Config::default();
        config.second_login = self.plan.second_login;
        config.drain_notice = Duration::from_millis(DRAIN_NOTICE);
        config.transport.stateful_reconnect = true;
        config.transport.stateful_reconnect_grace = Duration::from_millis(RESUME_GRACE);
        config.limits.cleanup_timeout = Duration::from_secs(2);
        config.limits.max_outbound_queue = 16 * 1024;
        config.limits.max_calls_in_flight = 4.try_into().unwrap();
        // A burst of logins would reach this limit, which cuts short the time to leave.
        config.limits.max_retired_sockets = usize::MAX;
        let (number, process) = (self.record.next_node(), Process::new());
        let server = (self.add_hubs)(Server::new(config), self.record.on_node(number));
        let server = start(server, &process).await;
        let node = Rc::new(Node {
            number,
            server,
            process,
        });
        self.all.borrow_mut().push(node.clone());
        self.alive.borrow_mut().push(node);
    }

    fn remove(&self, node: &Node) {
        let mut alive = self.alive.borrow_mut();
        alive.retain(|it| it.number != node.number);
    }

    /// Any node, as a balancer picks one.
    pub fn any(&self) -> Rc<Node> {
        self.record.pick(&self.alive.borrow())
    }

    pub fn ended(&self) -> usize {
        self.all.borrow().len() - self.alive.borrow().len()
    }

    pub fn open_sockets(&self) -> usize {
        let gauge = |line: &str| line.strip_prefix("oneseat_sockets ")?.parse::<usize>().ok();
        let sockets = |node: &Rc<Node>| node.server.metrics().lines().find_map(gauge);
        let all: Option<usize> = self.alive.borrow().iter().map(sockets).sum();
        all.expect("a gauge of sockets")
    }

    pub async fn expect_nothing_left(&self) {
        for node in self.alive() {
            node.server.expect_nothing_left().await;
        }
        if let Some(cluster) = &self.cluster {
            cluster.expect_nothing_left().await;
            // Older data brings back entries of a node's index, which go when the node does.
            let went_back = self.record.count(|fact| {
                matches!(
                    fact,
                    Fact::Fault(Fault::RedisRewound | Fault::ShardRewound, _)
                )
            });
            let mut left = cluster.lasting_keys();
            left.retain(|key| {
                key.contains(":entity:") || (key.contains(":entities-of:") && went_back == 0)
            });
            assert!(left.is_empty(), "rooms have left {left:?} in Redis");
        }
    }

    pub fn alive(&self) -> Vec<Rc<Node>> {
        self.alive.borrow().clone()
    }

    /// Drains a node until it exits.
    pub async fn drain(&self, node: &Node) {
        node.process.thawed().await;
        self.record.note(Fact::DrainBegan(node.number));
        node.process.run(node.server.drain()).await;
        while !node.server.has_exited().await {
            assert!(self.record.now() < 600_000, "a drain never ended");
            wait(EXIT_IS_SEEN - 1).await;
        }
        self.record.note(Fact::Exited(node.number));
        if self.plan.is_cluster {
            self.remove(node);
        }
    }

    fn cluster(&self) -> &TestCluster {
        self.cluster.as_ref().expect("a cluster")
    }

    /// Kills a node as the test kit does, so that its hubs still record how they end.
    pub async fn kill(&self, node: &Node) {
        self.record
            .note(Fact::Fault(Fault::NodeKilled, Some(node.number)));
        self.remove(node);
        self.cluster().kill(&node.server).await;
    }

    /// Kills nodes as SIGKILL does, and starts others.
    pub async fn crash(&self, nodes: &[Rc<Node>]) {
        for node in nodes {
            self.record
                .note(Fact::Fault(Fault::NodeKilled, Some(node.number)));
            node.process.set(State::Killed);
            self.cluster.iter().for_each(|it| it.cut_link(&node.server));
        }
        for node in nodes {
            match self.cluster {
                Some(_) => {
                    self.record.pause(3_000).await;
                    self.add().await;
                }
                None => {
                    self.add_with(async |next, _| node.server.restart(next).await)
                        .await
                }
            }
            self.remove(node);
        }
    }

    /// Has a node suffer a fault until `outage` has passed.
    pub async fn suffer(&self, node: &Node, fault: Fault, outage: impl Future<Output = ()>) {
        self.record.note(Fact::Fault(fault, Some(node.number)));
        match fault {
            Fault::RedisCutOff => self.cluster().cut_link(&node.server),
            Fault::RedisSilent => self.cluster().pause_link(&node.server),
            Fault::NodeFrozen => node.process.set(State::Frozen),
            _ => panic!("{fault:?} does not pass"),
        }
        outage.await;
        self.record.note(Fact::OutageEnded);
        self.cluster().restore_link(&node.server);
        node.process.set(State::Running);
    }

    /// One of the faults of a Redis Cluster that lose no data.
    pub async fn disturb_shard(&self, outage: impl Future<Output = ()>) {
        let (dice, cluster, shard) = (&self.record, self.cluster(), self.any_shard());
        let fault = dice.pick(&[Fault::ShardAway, Fault::ShardFailedOver, Fault::SlotsMoved]);
        dice.note(Fact::Fault(fault, None));
        match fault {
            Fault::ShardFailedOver => return cluster.fail_over_shard(shard, false),
            Fault::ShardAway => {
                cluster.stop_shard(shard);
                outage.await;
                cluster.start_shard(shard);
            }
            _ => {
                let first = dice.roll(0..SLOTS / 2) as u16;
                let pause = Duration::from_millis(dice.roll(0..500));
                cluster
                    .move_slots(first..first + SLOTS as u16 / 2, shard, pause)
                    .await;
            }
        }
        dice.note(Fact::OutageEnded);
    }

    fn any_shard(&self) -> usize {
        self.record.roll(0..SHARDS as u64) as usize
    }

    pub async fn fill_redis(&self, outage: impl Future<Output = ()>) {
        self.record.note(Fact::Fault(Fault::RedisFull, None));
        self.cluster().set_redis_full(true);
        outage.await;
        self.record.note(Fact::OutageEnded);
        self.cluster().set_redis_full(false);
    }

    /// Takes the snapshot that Redis is rewound to.
    pub fn save_redis(&self) {
        self.cluster().save_redis();
    }

    pub fn lose_data(&self, ways: &[Fault]) {
        let fault = self.record.pick(ways);
        self.record.note(Fact::Fault(fault, None));
        match fault {
            Fault::RedisRestarted => self.cluster().restart_redis(),
            Fault::RedisFlushed => self.cluster().flush_redis(),
            Fault::RedisRewound => self.cluster().rewind_redis(),
            Fault::ShardRewound => self.cluster().fail_over_shard(self.any_shard(), true),
            _ => panic!("{fault:?} loses no data"),
        }
    }
}
