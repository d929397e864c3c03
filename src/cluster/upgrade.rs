//! Takes over from the nodes of format version 1, with no downtime and never two owners.
//!
//! The two kinds of node do not work together. A new node takes no user until every old one is
//! draining or gone, and none whom an old node still has. It copies the bans.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use redis::Msg;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::bans::{LONG_AGO, until};
use super::nodes::LEASE;
use super::redis::{Redis, command, one};
use super::{Cluster, Unavailable};
use crate::rules::ids::UserId;
use crate::signalr::{Layout, msgpack};

pub(super) const WAITING: &str = "a node of the previous release is not draining yet";
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Once no old node is left, one is only looked for in case it has been started again.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);
/// An old node refuses a user whose record it cannot read, so this text keeps it from the user.
const TAKEN: &str = "a newer node has this user";
const TAKEN_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Upgrade {
    old_nodes: Mutex<BTreeMap<String, OldNode>>,
    /// Some old node is not draining.
    is_waiting: AtomicBool,
    /// How many old nodes and old bans there were when the bans were last copied.
    copied_at: Mutex<(usize, usize)>,
}

struct OldNode {
    lease: String,
    /// How many checks in a row have found the same lease. An outage adds none.
    silent_for: u32,
    is_draining: bool,
}

fn old_key(redis: &Redis, name: &str) -> String {
    format!("{}:v1:{name}", redis.names.prefix)
}

impl Upgrade {
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(SeqCst)
    }

    /// False if an old node has the user. If none does, none can take them for a while.
    pub async fn take_user(&self, redis: &Redis, user: &UserId) -> Result<bool, Unavailable> {
        if self.old_nodes.lock().is_empty() {
            return Ok(true);
        }
        let (key, seconds) = (old_key(redis, &format!("seat:{user}")), TAKEN_FOR.as_secs());
        let held = redis
            .query::<Option<Vec<u8>>>(command("SET", (&key, TAKEN, "NX", "GET", "EX", seconds)));
        let is_taken = held.await?.is_none_or(|held| held == TAKEN.as_bytes());
        if is_taken {
            redis.write(command("EXPIRE", (key, seconds)));
        }
        Ok(is_taken)
    }

    pub async fn keep_checking(&self, cluster: &Cluster) -> Result<Infallible, Unavailable> {
        let mut taken_at: Option<Instant> = None;
        loop {
            let is_over = self.old_nodes.lock().is_empty();
            sleep(if is_over {
                IDLE_INTERVAL
            } else {
                CHECK_INTERVAL
            })
            .await;
            if self.check(cluster).await? {
                cluster.bans.load_all().await?;
                cluster.resume_users().await;
            }
            // An old node that was started again must not take the users who are here by now.
            if self.is_waiting() && taken_at.is_none_or(|at| at.elapsed() > TAKEN_FOR / 3) {
                taken_at = Some(Instant::now());
                cluster.reclaim_users(false, false).await?;
            }
        }
    }

    /// Returns whether bans were copied.
    pub async fn check(&self, cluster: &Cluster) -> Result<bool, Unavailable> {
        let redis = &cluster.redis;
        // Old nodes do not run on a Redis Cluster, but their bans may have been moved to one.
        if !redis.is_whole() {
            return Ok(false);
        }
        let (leases, bans, is_over) = tokio::try_join!(
            redis.query(command("HGETALL", old_key(redis, "nodes"))),
            redis.query::<usize>(command("ZCARD", old_key(redis, "denied"))),
            redis.query::<Option<String>>(command("GET", redis.names.home("upgraded"))),
        )?;
        self.handle_leases(redis, leases);
        let asked = timeout(CHECK_INTERVAL, self.ask_who_drains(cluster)).await;
        if let Ok(Err(error)) = asked {
            log::debug!("cannot ask the nodes of the previous release: {error}");
        }
        let (nodes, is_waiting) = {
            let nodes = self.old_nodes.lock();
            (nodes.len(), nodes.values().any(|it| !it.is_draining))
        };
        if is_waiting && !self.is_waiting.swap(true, SeqCst) {
            log::warn!("{WAITING}, so this node takes no users until it is");
            redis.write(command("DEL", redis.names.home("upgraded")));
        }
        let last = *self.copied_at.lock();
        let is_done = nodes == 0 && last.0 == 0 && is_over.is_some() && !self.is_waiting();
        let copies = !is_waiting && !is_done && last != (nodes, bans);
        if copies {
            copy_bans(cluster).await?;
            *self.copied_at.lock() = (nodes, bans);
            if nodes == 0 {
                redis.write(command("SET", (redis.names.home("upgraded"), "from v1")));
            }
        }
        if !is_waiting && self.is_waiting() {
            cluster.bans.load_all().await?;
            self.is_waiting.store(false, SeqCst);
            log::info!("every node of the previous release is draining or gone");
        }
        Ok(copies)
    }

    /// No old node may be left to declare the last one dead, so this one does.
    fn handle_leases(&self, redis: &Redis, leases: BTreeMap<String, String>) {
        let nodes = &mut *self.old_nodes.lock();
        nodes.retain(|id, _| leases.contains_key(id));
        for (id, lease) in leases {
            let node = nodes.entry(id.clone()).or_insert_with(|| OldNode {
                lease: String::new(),
                silent_for: 0,
                is_draining: false,
            });
            node.silent_for = if node.lease == lease {
                node.silent_for + 1
            } else {
                0
            };
            node.lease = lease;
            if CHECK_INTERVAL * node.silent_for > LEASE {
                redis.write(command("HDEL", (old_key(redis, "nodes"), &id)));
                redis.write(command("SADD", (old_key(redis, "unswept"), id)));
            }
        }
    }

    /// Old nodes store nothing of a drain, so each is asked for the report that operators get.
    async fn ask_who_drains(&self, cluster: &Cluster) -> redis::RedisResult<()> {
        let mut unsure = Vec::new();
        for (id, node) in &*self.old_nodes.lock() {
            unsure.extend((!node.is_draining).then(|| id.clone()));
        }
        if unsure.is_empty() {
            return Ok(());
        }
        let (redis, me) = (&cluster.redis, cluster.nodes.me());
        let channel =
            |node: &str| old_key(redis, &format!("db{}:node:{node}", redis.names.database));
        let (sender, mut responses) = mpsc::channel(unsure.len());
        let on_push = Arc::new(move |push| {
            if let Some(message) = Msg::from_push_info(push) {
                _ = sender.try_send(message);
            }
        });
        let address = redis.connector.address();
        let mut connection = redis.connector.connect(&address, Some(on_push)).await?;
        one::<()>(
            &mut *connection,
            command("SUBSCRIBE", channel(&me.to_string())),
        )
        .await?;
        for node in &unsure {
            let message = json!({"Request": {"id": 0, "request": "Report"}});
            let envelope = json!({"from": me, "revision": 1, "message": message});
            let bytes = [
                vec![1],
                msgpack::to_vec(&envelope, Layout::Named).unwrap_or_default(),
            ]
            .concat();
            one::<()>(&mut *connection, command("PUBLISH", (channel(node), bytes))).await?;
        }
        for _ in &unsure {
            let report = responses
                .recv()
                .await
                .and_then(|it| read_report(it.get_payload_bytes()));
            if let Some(report) = report.filter(|it| !it["drain"].is_null())
                && let Some(node) = self
                    .old_nodes
                    .lock()
                    .get_mut(report["node"].as_str().unwrap_or_default())
            {
                node.is_draining = true;
            }
        }
        Ok(())
    }
}

fn read_report(payload: &[u8]) -> Option<Value> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        message: Message,
    }
    #[derive(serde::Deserialize)]
    enum Message {
        Response { body: serde_bytes::ByteBuf },
    }
    let Envelope {
        message: Message::Response { body },
    } = msgpack::from_slice(payload.get(1..)?).ok()?;
    msgpack::from_slice(body.get(1..)?).ok()
}

/// What has been changed through a new node stays as it is.
async fn copy_bans(Cluster { redis, bans, .. }: &Cluster) -> Result<(), Unavailable> {
    let copy = async |page: Vec<(String, f64)>| {
        let change = |(name, score): (String, f64)| (Some(until(score)), name.into(), LONG_AGO);
        bans.store_old(&Vec::from_iter(page.into_iter().map(change)))
            .await
    };
    redis.scan("ZSCAN", &old_key(redis, "denied"), copy).await
}
