//! The servers of one run, and the faults that strike them when they are a cluster.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use oneseat::testing::{Device, TestCluster, TestServer};
use oneseat::{Config, Server};

use crate::history::{Fact, Fault, Record, wait};
use crate::player::RACE_ENDS;
use crate::run::{DRAIN_NOTICE, Game, PLAY_ENDS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    OneServer,
    Cluster,
}

pub struct Nodes {
    game: &'static Game,
    record: Record,
    cluster: Option<TestCluster>,
    alive: RefCell<Vec<Rc<TestServer>>>,
}

impl Nodes {
    pub async fn start(game: &'static Game, setup: Setup, record: &Record) -> Self {
        let (mut count, mut cluster) = (1, None);
        if setup == Setup::Cluster {
            let latency = record.roll(0..4);
            count = record.roll(2..4);
            cluster = Some(TestCluster::new().with_latency(Duration::from_millis(latency)));
        }
        let nodes = Self {
            game,
            record: record.clone(),
            cluster,
            alive: RefCell::default(),
        };
        for _ in 0..count {
            nodes.add().await;
        }
        nodes
    }

    async fn add(&self) {
        let mut config = Config::default();
        config.drain_notice = Duration::from_millis(DRAIN_NOTICE);
        config.limits.cleanup_timeout = Duration::from_secs(2);
        config.limits.max_outbound_queue = 16 * 1024;
        config.limits.max_calls_in_flight = 4.try_into().unwrap();
        // A burst of logins would reach this limit, which cuts short the time to leave.
        config.limits.max_retired_sockets = usize::MAX;
        let server = (self.game.add_hubs)(Server::new(config), self.record.clone());
        let server = match &self.cluster {
            Some(cluster) => cluster.start(server).await,
            None => TestServer::start(server).await,
        };
        self.alive.borrow_mut().push(Rc::new(server));
    }

    pub fn first(&self) -> Rc<TestServer> {
        self.alive.borrow()[0].clone()
    }

    fn any(&self) -> Rc<TestServer> {
        match &self.alive.borrow()[..] {
            [only] => only.clone(),
            all => all[self.record.roll(0..all.len() as u64) as usize].clone(),
        }
    }

    /// Sends a device's next connection to any node, as a balancer does.
    pub fn balance(&self, device: &Device) -> Device {
        device.clone().via(&self.any())
    }

    pub fn open_sockets(&self) -> usize {
        let gauge = |line: &str| line.strip_prefix("oneseat_sockets ")?.parse::<usize>().ok();
        let sockets = |server: &Rc<TestServer>| server.metrics().lines().find_map(gauge);
        let all: Option<usize> = self.alive.borrow().iter().map(sockets).sum();
        all.expect("a gauge of sockets")
    }

    pub async fn expect_nothing_left(&self) {
        let servers = self.alive.borrow().clone();
        for server in servers {
            server.expect_nothing_left().await;
        }
        if let Some(cluster) = &self.cluster {
            cluster.expect_nothing_left().await;
        }
    }

    /// Causes one fault after another while players play.
    pub async fn cause_faults(&self) {
        let (dice, cluster) = (&self.record, self.cluster.as_ref().unwrap());
        dice.until(RACE_ENDS + dice.roll(100..4_000)).await;
        while dice.now() < PLAY_ENDS {
            let node = self.any();
            match dice.roll(0..10) {
                0..3 => {
                    dice.note(Fact::Fault(Fault::LinkCut));
                    cluster.cut_link(&node);
                    self.restore_link_later(cluster, &node).await;
                }
                3..6 => {
                    dice.note(Fact::Fault(Fault::LinkPaused));
                    cluster.pause_link(&node);
                    self.restore_link_later(cluster, &node).await;
                }
                6 | 7 => {
                    dice.note(Fact::Fault(Fault::NodeKilled));
                    cluster.kill(&node).await;
                    self.alive.borrow_mut().retain(|it| !Rc::ptr_eq(it, &node));
                    dice.pause(3_000).await;
                    self.add().await;
                }
                _ => self.lose_data(cluster),
            }
            wait(dice.roll(0..6_000)).await;
        }
    }

    /// The link is down for less than a timeout, or about a lease. Redis may lose its data
    /// meanwhile.
    async fn restore_link_later(&self, cluster: &TestCluster, node: &TestServer) {
        let dice = &self.record;
        let half = [200, 1_500, 5_000][dice.roll(0..3) as usize];
        wait(dice.roll(0..half)).await;
        if dice.chance(15) {
            self.lose_data(cluster);
        }
        wait(dice.roll(0..half)).await;
        dice.note(Fact::LinkRestored);
        cluster.restore_link(node);
    }

    fn lose_data(&self, cluster: &TestCluster) {
        if self.record.chance(50) {
            self.record.note(Fact::Fault(Fault::RedisRestarted));
            cluster.restart_redis();
        } else {
            self.record.note(Fact::Fault(Fault::RedisFlushed));
            cluster.flush_redis();
        }
    }
}
