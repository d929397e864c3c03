//! The task that keeps this node in the cluster. It connects to Redis, takes a lease,
//! resynchronises and serves, and starts over after any fault.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::actor::{Resynchronized, on_push};
use super::format::{Message, parse_node};
use super::nodes::{MAX_OUTAGE, RENEWAL_INTERVAL, Renewer, Stage};
use super::redis::{Fault, REDIS_TIMEOUT, command};
use super::resync::Unrestored;
use super::{Cluster, Unavailable};
use crate::backplane::{Backplane, Evict, NodeNews};
use crate::error::server::ServerError;
use crate::rules::close::CloseReason;
use crate::rules::ids::NodeId;

/// The least time from the start of one attempt to connect to the next.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);
/// How long calls wait for all bans and pins to be read again. The rest is read while they run.
const MAX_CATCH_UP_PAUSE: Duration = Duration::from_secs(1);
/// The pause between two repairs of the records doubles, since most evictions follow another.
const FIRST_REPAIR: Duration = Duration::from_secs(1);
const SLOWEST_REPAIR: Duration = Duration::from_secs(60);
const BROKEN: &str = "this node's cluster work has failed; restart it";
/// Goes before the id of a node that has left no record and no pin behind.
const TIDY: &str = "tidy ";

pub(super) struct Keeper<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub renewer: &'a Arc<Renewer>,
    pub unrestored: Unrestored,
    pub outage: Outage,
    /// A node that has never caught up has no copy of the bans, and must not serve.
    has_caught_up_once: bool,
    /// Tells the starting server how the first attempt to join went.
    start_reporter: Option<oneshot::Sender<Result<(), ServerError>>>,
}

/// What has happened since the node last served.
#[derive(Default)]
pub(super) struct Outage {
    pub since: Option<Instant>,
    /// If so, its connections' users may have logged in elsewhere.
    pub was_declared_dead: bool,
    /// The nodes that this one took for dead as its outage began, or since.
    pub known_dead: BTreeSet<NodeId>,
    last_complaint: String,
}

/// Resolves after the first attempt. `actor_gone` is cancelled if the cluster's actor panics.
pub(super) async fn join(
    cluster: Arc<Cluster>,
    actor_gone: CancellationToken,
) -> Result<(), ServerError> {
    let (start_reporter, started) = oneshot::channel();
    let renewer = Renewer::new(&cluster);
    actix::spawn(async move {
        let mut keeper = Keeper {
            cluster: &cluster,
            renewer: &renewer,
            unrestored: Unrestored::default(),
            outage: Outage::default(),
            has_caught_up_once: false,
            start_reporter: Some(start_reporter),
        };
        let running = AssertUnwindSafe(keeper.run()).catch_unwind();
        let outcome = actor_gone.run_until_cancelled(running).await;
        renewer.stop();
        if !matches!(outcome, Some(Ok(()))) {
            cluster.fail().await;
        }
    });
    started.await.unwrap_or(Ok(()))
}

impl Keeper<'_> {
    async fn run(&mut self) {
        let (cluster, env) = (self.cluster, &self.cluster.env);
        loop {
            let next_attempt = Instant::now() + RECONNECT_INTERVAL;
            let Err(fault) = self.stay_connected().await;
            cluster.nodes.lease.suspend();
            cluster.groups.are_stale.store(true, SeqCst);
            cluster.redis.cut(fault.clone());
            let address = cluster.redis.connector.address();
            if env.shutdown.finished.is_cancelled()
                || (fault.is_permanent && self.report_start(Err(fault.to_error(&address))))
            {
                return;
            }
            *cluster.why_not_serving.lock() = fault.summary;
            let described = fault.describe(&address);
            if described != self.outage.last_complaint {
                let complaint = format_args!("{described}, so calls wait and logins are refused");
                env.journal.complain(log::Level::Warn, None, complaint);
                self.outage.last_complaint = described;
            }
            self.report_start(Ok(()));
            if self.outage.since.get_or_insert_with(Instant::now).elapsed() >= MAX_OUTAGE {
                cluster.disconnect_all().await;
            }
            sleep_until(next_attempt).await;
        }
    }

    /// Works over one set of connections until it fails.
    async fn stay_connected(&mut self) -> Result<Infallible, Fault> {
        let (cluster, renewer) = (self.cluster, self.renewer);
        let joining = cluster.env.shutdown.finished.run_until_cancelled(async {
            let opened = cluster.redis.connect(on_push(cluster.clone())).await?;
            self.outage.known_dead.extend(cluster.nodes.dead());
            let begun = timeout(REDIS_TIMEOUT, renewer.begin(&opened)).await;
            Ok::<_, Fault>((opened, begun.map_err(|_| "no answer")??))
        });
        let (opened, is_alive) = joining.await.ok_or("the server has stopped")??;
        if !is_alive {
            // The others have removed this node's connections, pins and members.
            cluster.nodes.take_a_new_id();
            self.outage.was_declared_dead = true;
            cluster.directory().tell_all(NodeNews::Abandoned);
            return Err("the other nodes have declared this one dead".into());
        }
        let same_families = renewer.last.borrow().same_families;
        cluster.groups.same_families.store(same_families, SeqCst);
        if !opened.away.is_empty() {
            let away = opened.away.join(" and ");
            log::warn!("going on without the shards at {away}");
        }
        let may_evict = opened.may_evict();
        let writing = cluster.redis.open(opened);
        let watching = async {
            loop {
                *renewer.progress.lock() = Instant::now();
                if same_families && !renewer.last.borrow().same_families {
                    break "a node has joined that shares other subscriptions";
                }
                sleep(RENEWAL_INTERVAL).await;
            }
        };
        let mut working = pin!(async {
            tokio::select! {
                // The writers are polled first, because only they know why a command failed.
                biased;
                fault = writing => Err(fault),
                fault = watching => Err(fault.into()),
                fault = self.serve(may_evict) => fault,
            }
        });
        // After a lapse nothing more is written, because this node's users may have moved on.
        poll_fn(|cx| match cluster.nodes.lease.is_held() {
            true => working.as_mut().poll(cx),
            false => Poll::Ready(Err("this node's lease ran out".into())),
        })
        .await
    }

    async fn serve(&mut self, may_evict: bool) -> Result<Infallible, Fault> {
        let cluster = self.cluster;
        let (bans, groups) = (&cluster.bans, &cluster.groups);
        cluster.rpc.listen().await?;
        self.restore().await?;
        cluster.upgrade.check(cluster).await?;
        let knows_all_bans = bans.load_changes().await? && self.has_caught_up_once;
        let mut catching_up =
            pin!(async { tokio::try_join!(biased; bans.load_all(), groups.reload()) });
        let is_behind = tokio::select! {
            biased;
            outcome = &mut catching_up => outcome.map(|_| false)?,
            () = sleep(MAX_CATCH_UP_PAUSE), if knows_all_bans => true,
        };
        self.begin_serving().await;
        let (me, others) = (cluster.nodes.me(), cluster.nodes.others().len());
        log::info!("serving as node {me} beside {others} others");
        if is_behind {
            catching_up.await?;
            cluster.resume_users().await;
            log::info!("caught up with the bans and pins in Redis");
        }
        tokio::select! {
            biased;
            cut = groups.keep_following_moves() => Ok(cut?),
            cut = cluster.keep_sweeping() => Ok(cut?),
            cut = cluster.keep_reclaiming(), if may_evict => Ok(cut?),
            cut = cluster.upgrade.keep_checking(cluster) => Ok(cut?),
        }
    }

    async fn begin_serving(&mut self) {
        let cluster = self.cluster;
        self.has_caught_up_once = true;
        self.outage = Outage::default();
        *cluster.why_not_serving.lock() = super::redis::AWAY;
        cluster.nodes.lease.enter(Stage::Serving);
        cluster.rpc.announce(Message::Resynchronized);
        cluster.actor.do_send(Resynchronized(None));
        cluster.groups.publish_losses();
        cluster.resume_users().await;
        self.report_start(Ok(()));
    }

    /// Returns false if the first attempt has been reported already.
    fn report_start(&mut self, outcome: Result<(), ServerError>) -> bool {
        let reporter = self.start_reporter.take();
        reporter.is_some_and(|reporter| reporter.send(outcome).is_ok())
    }
}

impl Cluster {
    /// After a panic the node never serves again, and its lease runs out.
    async fn fail(&self) {
        log::error!("{BROKEN}");
        *self.why_not_serving.lock() = BROKEN;
        self.nodes.lease.suspend();
        self.redis.cut(BROKEN);
        self.disconnect_all().await;
    }

    async fn disconnect_all(&self) {
        self.directory().tell_all(NodeNews::CutOff);
        let evict = Evict::all(CloseReason::ClusterLost);
        self.supervisor.evict(None, evict).await;
    }

    /// Redis picks what it evicts from a sample, so a record can go while every canary stays.
    async fn keep_reclaiming(&self) -> Result<Infallible, Unavailable> {
        let mut pause = FIRST_REPAIR;
        loop {
            sleep(pause).await;
            self.reclaim_users(false, false).await?;
            pause = SLOWEST_REPAIR.min(pause * 2);
        }
    }

    /// Removes what dead nodes and earlier epochs have left in Redis.
    async fn keep_sweeping(&self) -> Result<Infallible, Unavailable> {
        loop {
            self.nodes.change(|table| table.unswept.clear());
            let unswept = self.nodes.wait_for_unswept().await;
            self.redis.unless_cut(self.sweep(&unswept).await)?;
        }
    }

    async fn sweep(&self, unswept: &[String]) -> Result<(), Unavailable> {
        for entry in unswept {
            // A loss of data can bring a dead node back.
            if let Some(dead) = parse_node(entry.trim_start_matches(TIDY).as_bytes())
                && self.nodes.is_gone(dead).await
            {
                self.entities.sweep(dead).await?;
            }
        }
        if unswept.iter().any(|it| !it.starts_with(TIDY)) {
            self.owners.sweep().await?;
            self.groups.sweep().await?;
        }
        let key = self.redis.names.home("unswept");
        self.redis.query(command("SREM", (key, unswept))).await
    }

    /// Gives up the lease, so that nobody has to wait for it to run out.
    pub(super) async fn give_up_lease(&self) -> Result<(), Unavailable> {
        let (redis, names) = (&self.redis, &self.redis.names);
        self.nodes.lease.suspend();
        let has_no_users = self.supervisor.users(None).await.is_empty();
        redis.settle().await?;
        let is_tidy =
            has_no_users && self.owners.is_settled() && self.groups.unsent_pins().is_empty();
        let me = self.nodes.me().to_string();
        let entry = format!("{}{me}", if is_tidy { TIDY } else { "" });
        redis.write(command("SADD", (names.home("unswept"), entry)));
        redis.write(command("HDEL", (names.home("nodes"), &me)));
        let announce = command("SPUBLISH", (names.deaths(), format!("exited {me}")));
        redis.query(announce).await
    }
}
