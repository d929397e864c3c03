//! The task that keeps this node in the cluster. It connects to Redis, resynchronises, renews the
//! lease every second, and starts over after any fault.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use redis::{FromRedisValue, InfoDict, RedisResult};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::actor::{Inbound, LiveNodes};
use super::connection::{REDIS_TIMEOUT, RedisConnection};
use super::fault::Fault;
use super::format::parse_node;
use super::lease::{LEASE, RENEWAL_INTERVAL, Stage};
use super::resync::Unrestored;
use super::scripts::Lua;
use super::{Cluster, command, heartbeat};
use crate::backplane::{Evict, NodeNews, Nodes};
use crate::clock::micros;
use crate::error::server::ServerError;
use crate::rules::close::CloseReason;
use crate::rules::ids::{NodeId, Stamp};

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// The pause between renewals until the node serves. Each tells it whether the other nodes have
/// restored their data.
const QUICK_RENEWAL: Duration = Duration::from_millis(50);
/// How long calls wait for the bans and pins to be read again. The rest is read while they run.
const MAX_CATCH_UP_PAUSE: Duration = Duration::from_secs(1);
/// How long the node holds its connections without Redis, before it tells them to try another node.
pub(super) const MAX_OUTAGE: Duration = Duration::from_secs(30);

pub(super) struct LeaseKeeper {
    pub cluster: Arc<Cluster>,
    /// The current epoch, which changes whenever Redis may have lost data. It is empty until the
    /// first renewal under this node id.
    pub epoch: RefCell<String>,
    /// The epoch in which this node has written its seats, pins and bans.
    pub restored_in: RefCell<Option<String>>,
    pub unrestored: RefCell<Unrestored>,
    /// A node that has never caught up has no copy of the bans, and must not serve.
    pub has_caught_up_once: Cell<bool>,
    pub last_renewal: watch::Sender<LastRenewal>,
    /// When the current outage began, if there is one.
    suspended_since: Cell<Option<Instant>>,
    /// Tells the starting server how the first attempt to join went.
    start_reporter: Cell<Option<oneshot::Sender<Result<(), ServerError>>>>,
}

/// What the latest renewal found.
#[derive(Clone, Default)]
pub(super) struct LastRenewal {
    /// Every live node has restored its data in this epoch.
    pub all_restored: bool,
    /// Dead nodes whose keys this node should remove.
    pub unswept: Vec<NodeId>,
    pub live: Vec<NodeId>,
}

pub(super) async fn join(cluster: Arc<Cluster>) -> Result<(), ServerError> {
    let names = &cluster.names;
    for channel in [
        names.everyone(),
        names.deaths(),
        names.node(cluster.me.get()),
    ] {
        cluster.link.listen(channel, true);
    }
    let (start_reporter, started) = oneshot::channel();
    let keeper = LeaseKeeper {
        cluster,
        epoch: RefCell::default(),
        restored_in: RefCell::default(),
        unrestored: RefCell::default(),
        has_caught_up_once: Cell::new(false),
        last_renewal: watch::Sender::default(),
        suspended_since: Cell::new(None),
        start_reporter: Cell::new(Some(start_reporter)),
    };
    actix::spawn(keeper.run());
    started.await.unwrap_or(Ok(()))
}

impl LeaseKeeper {
    async fn run(self) {
        let cluster = &self.cluster;
        loop {
            let fault = match timeout(REDIS_TIMEOUT, self.connect()).await {
                Ok(Ok((connection, run_id))) => self.stay_connected(connection, &run_id).await,
                Ok(Err(error)) => error.into(),
                Err(_) => "no answer".into(),
            };
            cluster.lease.suspend();
            cluster.has_stale_groups.store(true, SeqCst);
            cluster.link.cut(fault.clone());
            cluster.pending.abandon_all();
            let address = cluster.connector.address();
            if cluster.env.shutdown.finished.is_cancelled()
                || (fault.is_permanent && self.report_start(|| Err(fault.to_error(&address))))
            {
                return;
            }
            let described = fault.describe(&address);
            let last = cluster.fault.lock().replace(fault);
            if last.is_none_or(|last| last.describe(&address) != described) {
                let complaint = format_args!("{described}, so calls wait and logins are refused");
                cluster
                    .env
                    .journal
                    .complain(log::Level::Warn, None, complaint);
            }
            self.report_start(|| Ok(()));
            self.disconnect_all_after_outage().await;
            sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Returns the connection and Redis's `run_id`, which is empty if the ACL forbids `INFO`.
    async fn connect(&self) -> RedisResult<(Box<dyn RedisConnection>, String)> {
        let on_push = Inbound::sender(self.cluster.clone());
        let mut connection = self.cluster.connector.connect(on_push).await?;
        let mut setup = redis::pipe();
        for lua in Lua::ALL {
            setup.load_script(lua.script());
        }
        // A node that has written nothing can tell an old snapshot only by the `run_id`.
        setup.add_command(command("INFO", "server"));
        let mut answers = connection.run(&setup).await?;
        let info = answers
            .pop()
            .and_then(|info| InfoDict::from_redis_value(info.ok()?).ok());
        answers
            .into_iter()
            .try_for_each(|loaded| loaded.map(drop))?;
        self.cluster.subscribe_to_families(&mut *connection).await?;
        Ok((
            connection,
            info.and_then(|info| info.get("run_id")).unwrap_or_default(),
        ))
    }

    /// Works over one connection until it fails, and returns the cause.
    async fn stay_connected(&self, connection: Box<dyn RedisConnection>, run_id: &str) -> Fault {
        let cluster = &self.cluster;
        let writing = cluster
            .link
            .open(connection, cluster.names.writes(cluster.me.get()));
        let participating = async {
            self.renew_lease(run_id).await?;
            let epoch = self.epoch.borrow().clone();
            tokio::select! {
                biased;
                fault = self.keep_renewing(run_id) => fault,
                fault = self.serve() => fault,
                never = heartbeat::keep_beating(cluster, epoch) => Ok(never),
            }
        };
        tokio::select! {
            // The writer is polled first, because only it knows why the link failed.
            biased;
            fault = writing => fault,
            Err(fault) = participating => fault,
        }
    }

    async fn serve(&self) -> Result<Infallible, Fault> {
        let cluster = &self.cluster;
        cluster.check_memory().await;
        self.restore().await?;
        let mut catching_up = pin!(self.catch_up());
        let is_behind = tokio::select! {
            biased;
            outcome = &mut catching_up => outcome.map(|()| false)?,
            () = sleep(MAX_CATCH_UP_PAUSE), if self.has_caught_up_once.get() => true,
        };
        self.begin_serving().await;
        self.suspended_since.set(None);
        cluster.fault.lock().take();
        self.report_start(|| Ok(()));
        let (me, others) = (cluster.me.get(), cluster.other_nodes().len());
        log::info!("serving as node {me} beside {others} others");
        let background = async {
            if is_behind {
                catching_up.await?;
                self.resume_users().await;
                log::info!("caught up with the bans and pins in Redis");
            }
            self.sweep_dead_nodes().await
        };
        tokio::select! {
            biased;
            cut = background => Ok(cut?),
            never = cluster.keep_checking_memory() => Ok(never),
        }
    }

    async fn keep_renewing(&self, run_id: &str) -> Result<Infallible, Fault> {
        let mut renewed_at = Instant::now();
        loop {
            sleep(QUICK_RENEWAL).await;
            if self.cluster.is_serving() {
                tokio::time::sleep_until(renewed_at + RENEWAL_INTERVAL).await;
            }
            // After a lapse the node must resynchronise first, because its users may have logged in
            // elsewhere.
            if !self.cluster.lease.is_held() {
                return Err("this node's lease ran out".into());
            }
            let epoch = self.epoch.borrow().clone();
            renewed_at = Instant::now();
            self.renew_lease(run_id).await?;
            if epoch != *self.epoch.borrow() {
                return Err("Redis has lost data".into());
            }
        }
    }

    /// Renews the lease, and takes in the answer: the time, the epoch and the live nodes.
    async fn renew_lease(&self, run_id: &str) -> Result<(), Fault> {
        let Cluster {
            names,
            me,
            link,
            lease,
            ..
        } = &*self.cluster;
        let keys = [
            names.writes(me.get()),
            names.key("cluster"),
            names.key("nodes"),
            names.key("unswept"),
        ];
        let mut call = Lua::RenewLease.with_keys(&keys);
        call.arg((
            me.get().to_string(),
            run_id,
            format!("{:x}", rand::random::<u64>()),
        ))
        .arg((
            &*self.epoch.borrow(),
            self.restored_in.borrow().as_deref().unwrap_or("-"),
            micros(LEASE) / 1000,
        ))
        .arg((names.node_prefix(), names.deaths(), link.writes()));
        if !self.epoch.borrow().is_empty() {
            call.arg(Vec::from_iter(
                self.cluster.other_nodes().iter().map(NodeId::to_string),
            ));
        }

        let asked_at = Instant::now();
        type Answer = ((u64, u64), String, Vec<(String, bool)>, Vec<String>);
        let ((seconds, microseconds), epoch, nodes, unswept) = link.query::<Answer>(call).await?;
        if nodes.is_empty() {
            self.take_a_new_id();
            return Err("the other nodes have declared this one dead".into());
        }
        if lease.has_reached(Stage::Delivering) && !lease.is_held() {
            return Err("this node's lease ran out".into());
        }
        if *self.epoch.borrow() != epoch {
            lease.suspend();
        }
        lease.renew(asked_at);
        self.epoch.replace(epoch);
        self.cluster.env.clock.set(
            Stamp(seconds * 1_000_000 + microseconds),
            asked_at.elapsed(),
        );

        let live: Vec<NodeId> = nodes
            .iter()
            .filter_map(|(node, _)| parse_node(node.as_bytes()))
            .collect();
        // Only the live node with the lowest id sweeps dead nodes.
        let sweeps = live.iter().min() == Some(&me.get());
        let unswept = unswept
            .iter()
            .filter(|_| sweeps)
            .filter_map(|node| parse_node(node.as_bytes()))
            .collect();
        self.cluster.actor.do_send(LiveNodes {
            live: live.clone(),
            as_of: asked_at,
        });
        self.last_renewal.send_replace(LastRenewal {
            all_restored: nodes.iter().all(|(_, restored)| *restored),
            unswept,
            live,
        });
        Ok(())
    }

    /// The other nodes have already removed this node's seats, pins and members, so it ends its
    /// entities and joins as a new node.
    fn take_a_new_id(&self) {
        let Cluster {
            names, me, link, ..
        } = &*self.cluster;
        link.listen(names.node(me.get()), false);
        me.renew();
        link.forget_writes();
        link.listen(names.node(me.get()), true);
        self.epoch.take();
        self.cluster
            .entities
            .directory
            .tell_all(NodeNews::Abandoned);
    }

    /// Ends every entity and connection once the outage has lasted [`MAX_OUTAGE`].
    async fn disconnect_all_after_outage(&self) {
        let since = self.suspended_since.get().unwrap_or_else(Instant::now);
        self.suspended_since.set(Some(since));
        if since.elapsed() >= MAX_OUTAGE {
            self.cluster.entities.directory.tell_all(NodeNews::CutOff);
            self.cluster
                .supervisor
                .evict(None, Evict::all(CloseReason::ClusterLost))
                .await;
        }
    }

    /// Returns false if the first attempt has been reported already.
    fn report_start(&self, outcome: impl FnOnce() -> Result<(), ServerError>) -> bool {
        self.start_reporter
            .take()
            .is_some_and(|start_reporter| start_reporter.send(outcome()).is_ok())
    }
}

impl Cluster {
    /// Gives up the lease, so that nobody has to wait for it to run out.
    pub async fn give_up_lease(&self) {
        let (names, me) = (&self.names, self.me.get().to_string());
        self.lease.suspend();
        self.link.write(command("HDEL", (names.key("nodes"), &me)));
        self.link
            .write(command("SADD", (names.key("unswept"), &me)));
        self.link
            .write(command("PUBLISH", (names.deaths(), format!("exited {me}"))));
        let _ = timeout(REDIS_TIMEOUT, self.link.flush()).await;
    }
}
