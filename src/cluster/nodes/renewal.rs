//! Renews the lease on a connection and a thread that carry nothing else, so that a busy node is
//! not taken for a dead one.
//!
//! It stops when the main thread is stuck, or cannot use Redis, for [`MAX_STALL`]: such a node must
//! lose its lease, or its users could log in nowhere else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use actix::Addr;
use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::RedisResult;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{LEASE, Membership, RENEWAL_INTERVAL, Stage};
use crate::clock::micros;
use crate::cluster::Cluster;
use crate::cluster::actor::{ClusterActor, LiveNodes};
use crate::cluster::format::parse_node;
use crate::cluster::redis::{Fault, Lua, Opened, Redis, RedisConnection, one};
use crate::environment::Environment;
use crate::rules::ids::{NodeId, Stamp};

const MAX_STALL: Duration = Duration::from_secs(5);
/// The pause between renewals until the node knows that the others have restored their data.
const QUICK_RENEWAL: Duration = Duration::from_millis(50);
/// After a renewal has timed out, little of the lease is left.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(in crate::cluster) struct Renewer {
    env: Arc<Environment>,
    redis: Arc<Redis>,
    nodes: Arc<Membership>,
    actor: Addr<ClusterActor>,
    /// Stands for the families of groups that share a subscription here.
    families: String,
    /// The epoch in which this node has written back its state, or 0.
    pub restored_in: Mutex<u64>,
    is_partial: AtomicBool,
    /// When the main thread last had a turn while it was connected.
    pub progress: Mutex<Instant>,
    pub last: watch::Sender<LastRenewal>,
    /// Dropping it ends the thread.
    thread: Mutex<Option<DropGuard>>,
}

/// What the latest renewal found.
#[derive(Clone, Default)]
pub(in crate::cluster) struct LastRenewal {
    /// Every live node has restored its data in this epoch.
    pub all_restored: bool,
    /// Every live node shares the same subscriptions.
    pub same_families: bool,
}

/// As `renew_lease.lua` returns it.
type Answer = ((u64, u64), u64, Vec<(String, String)>, Vec<String>);

impl Renewer {
    pub fn new(cluster: &Cluster) -> Arc<Self> {
        Arc::new(Self {
            env: cluster.env.clone(),
            redis: cluster.redis.clone(),
            nodes: cluster.nodes.clone(),
            actor: cluster.actor.clone(),
            families: cluster.groups.families_digest(),
            restored_in: Mutex::new(0),
            is_partial: AtomicBool::new(false),
            progress: Mutex::new(Instant::now()),
            last: watch::Sender::default(),
            thread: Mutex::default(),
        })
    }

    /// Takes or renews the lease, adopts the epoch, and goes on renewing in the background. False
    /// if this node has been declared dead.
    pub async fn begin(self: &Arc<Self>, opened: &Opened) -> Result<bool, Fault> {
        let mut connection = self.redis.connector.connect(&opened.home, None).await?;
        self.stop();
        self.is_partial.store(!opened.away.is_empty(), SeqCst);
        let saw_loss = &self.redis.health.has_lost_data;
        let (asked_at, run_ids) = (Instant::now(), opened.run_ids.join(" "));
        let answer = self
            .renew(&mut *connection, saw_loss.load(SeqCst), &run_ids)
            .await?;
        if answer.2.is_empty() {
            return Ok(false);
        }
        saw_loss.store(false, SeqCst);
        self.nodes.epoch.store(answer.1, SeqCst);
        self.nodes.lease.renew(asked_at);
        self.take_in(answer, asked_at);

        *self.progress.lock() = Instant::now();
        let stopped = CancellationToken::new();
        *self.thread.lock() = Some(stopped.clone().drop_guard());
        let renewing =
            stopped.run_until_cancelled_owned(self.clone().keep_renewing(opened.home.clone()));
        self.redis
            .connector
            .run_apart("lease", renewing.map(drop).boxed());
        Ok(true)
    }

    pub fn stop(&self) {
        self.thread.lock().take();
    }

    async fn keep_renewing(self: Arc<Self>, home: String) {
        let mut due = Instant::now() + RENEWAL_INTERVAL;
        let fault = loop {
            match self.renew_until_refused(&home, &mut due).await {
                Ok(fault) => break fault,
                // The node's other connections report whatever is wrong with Redis.
                Err(error) => log::debug!("the lease's own connection to Redis failed: {error}"),
            }
            sleep(RETRY_PAUSE).await;
        };
        // In this order, it cannot suspend a node that has connected again.
        self.nodes.lease.suspend();
        self.redis.cut(fault);
    }

    async fn renew_until_refused(
        &self,
        home: &str,
        due: &mut Instant,
    ) -> RedisResult<&'static str> {
        let mut connection = self.redis.connector.connect(home, None).await?;
        let lease = &self.nodes.lease;
        loop {
            sleep(QUICK_RENEWAL).await;
            if lease.has_reached(Stage::AllRestored) || !self.redis.is_open() {
                sleep_until(*due).await;
            }
            let asked_at = Instant::now();
            *due = asked_at + RENEWAL_INTERVAL;
            if self.progress.lock().elapsed() > MAX_STALL {
                continue;
            }
            let answer = self.renew(&mut *connection, false, "").await?;
            if answer.2.is_empty() {
                return Ok("the other nodes have declared this one dead");
            } else if answer.1 != self.nodes.epoch() {
                return Ok("Redis has lost data");
            }
            lease.extend(asked_at);
            self.take_in(answer, asked_at);
        }
    }

    async fn renew(
        &self,
        connection: &mut dyn RedisConnection,
        saw_loss: bool,
        run_ids: &str,
    ) -> RedisResult<Answer> {
        let (names, epoch) = (&self.redis.names, self.nodes.epoch());
        let reach = if self.is_partial.load(SeqCst) {
            "partial"
        } else {
            "whole"
        };
        let says = format!("{} {} {reach}", self.restored_in.lock(), self.families);
        let keys = ["nodes", "cluster", "unswept"].map(|it| names.home(it));
        let standing = (self.nodes.me().to_string(), says, epoch, saw_loss, run_ids);
        let terms = (micros(LEASE) / 1000, names.node_at_home(""), names.deaths());
        let mut call = Lua::RenewLease.call(&keys, (standing, terms));
        if epoch != 0 {
            let others = self.nodes.others();
            call.arg(Vec::from_iter(others.iter().map(NodeId::to_string)));
        }
        one(connection, call).await
    }

    fn take_in(
        &self,
        ((seconds, microseconds), epoch, nodes, mut unswept): Answer,
        asked_at: Instant,
    ) {
        let time = Stamp(seconds * 1_000_000 + microseconds);
        self.env.clock.set(time, asked_at.elapsed());

        let (mut live, mut partial) = (Vec::new(), Vec::new());
        let (mut all_restored, mut same_families) = (true, true);
        for (node, says) in &nodes {
            let (node, mut words) = (parse_node(node.as_bytes()), says.split(' '));
            all_restored &= words.next().and_then(|it| it.parse().ok()) == Some(epoch);
            same_families &= words.next().is_none_or(|it| it == self.families);
            partial.extend(node.filter(|_| words.next() == Some("partial")));
            live.extend(node);
        }
        if live.iter().filter(|it| !partial.contains(it)).min() != Some(&self.nodes.me()) {
            unswept.clear();
        }
        let as_of = asked_at;
        self.actor.do_send(LiveNodes {
            live,
            partial,
            unswept,
            as_of,
        });
        self.last.send_replace(LastRenewal {
            all_restored,
            same_families,
        });
    }
}
