//! The task that keeps this node in the cluster. It connects to Redis, takes a lease,
//! resynchronises and serves, and starts over after any fault.

use std::cell::{Cell, RefCell};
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
const BROKEN: &str = "this node's cluster work has failed; restart it";
/// Goes before the id of a node that has left no record and no pin behind.
const TIDY: &str = "tidy ";

pub(super) struct Keeper {
    pub cluster: Arc<Cluster>,
    pub renewer: Arc<Renewer>,
    pub unrestored: RefCell<Unrestored>,
    /// When the current outage began, if there is one.
    pub suspended_since: Cell<Option<Instant>>,
    /// Since it last served, so its connections' users may have logged in elsewhere.
    pub was_declared_dead: Cell<bool>,
    /// The nodes that this one took for dead as its outage began, or since.
    pub known_dead: RefCell<BTreeSet<NodeId>>,
    /// A node that has never caught up has no copy of the bans, and must not serve.
    has_caught_up_once: Cell<bool>,
    last_complaint: RefCell<String>,
    /// Tells the starting server how the first attempt to join went.
    start_reporter: Cell<Option<oneshot::Sender<Result<(), ServerError>>>>,
}

/// Resolves after the first attempt. `actor_gone` is cancelled if the cluster's actor panics.
pub(super) async fn join(
    cluster: Arc<Cluster>,
    actor_gone: CancellationToken,
) -> Result<(), ServerError> {
    let (start_reporter, started) = oneshot::channel();
    let keeper = Keeper {
        renewer: Renewer::new(&cluster),
        cluster,
        unrestored: RefCell::default(),
        suspended_since: Cell::new(None),
        was_declared_dead: Cell::new(false),
        known_dead: RefCell::default(),
        has_caught_up_once: Cell::new(false),
        last_complaint: RefCell::default(),
        start_reporter: Cell::new(Some(start_reporter)),
    };
    actix::spawn(async move {
        let running = AssertUnwindSafe(keeper.run()).catch_unwind();
        let outcome = actor_gone.run_until_cancelled(running).await;
        keeper.renewer.stop();
        if !matches!(outcome, Some(Ok(()))) {
            keeper.fail().await;
        }
    });
    started.await.unwrap_or(Ok(()))
}

impl Keeper {
    async fn run(&self) {
        let Cluster {
            env,
            redis,
            nodes,
            groups,
            ..
        } = &*self.cluster;
        loop {
            let next_attempt = Instant::now() + RECONNECT_INTERVAL;
            let Err(fault) = self.stay_connected().await;
            nodes.lease.suspend();
            groups.are_stale.store(true, SeqCst);
            redis.cut(fault.clone());
            let address = redis.connector.address();
            if env.shutdown.finished.is_cancelled()
                || (fault.is_permanent && self.report_start(|| Err(fault.to_error(&address))))
            {
                return;
            }
            *self.cluster.why_not_serving.lock() = fault.summary;
            let described = fault.describe(&address);
            if self.last_complaint.replace(described.clone()) != described {
                let complaint = format_args!("{described}, so calls wait and logins are refused");
                env.journal.complain(log::Level::Warn, None, complaint);
            }
            self.report_start(|| Ok(()));
            let since = self.suspended_since.get().unwrap_or_else(Instant::now);
            self.suspended_since.set(Some(since));
            if since.elapsed() >= MAX_OUTAGE {
                self.disconnect_all().await;
            }
            sleep_until(next_attempt).await;
        }
    }

    /// After a panic the node never serves again, and its lease runs out.
    async fn fail(&self) {
        log::error!("{BROKEN}");
        *self.cluster.why_not_serving.lock() = BROKEN;
        self.cluster.nodes.lease.suspend();
        self.cluster.redis.cut(BROKEN);
        self.disconnect_all().await;
    }

    async fn disconnect_all(&self) {
        self.cluster.directory().tell_all(NodeNews::CutOff);
        self.cluster
            .supervisor
            .evict(None, Evict::all(CloseReason::ClusterLost))
            .await;
    }

    /// Works over one set of connections until it fails.
    async fn stay_connected(&self) -> Result<Infallible, Fault> {
        let Cluster {
            env,
            redis,
            nodes,
            groups,
            entities,
            ..
        } = &*self.cluster;
        let joining = env.shutdown.finished.run_until_cancelled(async {
            let opened = redis.connect(on_push(self.cluster.clone())).await?;
            self.known_dead.borrow_mut().extend(nodes.dead());
            let begun = timeout(REDIS_TIMEOUT, self.renewer.begin(&opened)).await;
            Ok::<_, Fault>((opened, begun.map_err(|_| "no answer")??))
        });
        let (opened, is_alive) = joining.await.ok_or("the server has stopped")??;
        if !is_alive {
            // The others have removed this node's connections, pins and members.
            nodes.take_a_new_id();
            self.was_declared_dead.set(true);
            entities.directory.tell_all(NodeNews::Abandoned);
            return Err("the other nodes have declared this one dead".into());
        }
        groups
            .same_families
            .store(self.renewer.last.borrow().same_families, SeqCst);
        if !opened.away.is_empty() {
            log::warn!(
                "going on without the shards at {}",
                opened.away.join(" and ")
            );
        }
        let writing = redis.open(opened);
        let mut working = pin!(async {
            tokio::select! {
                // The writers are polled first, because only they know why a command failed.
                biased;
                fault = writing => Err(fault),
                fault = self.keep_watch() => fault,
                fault = self.serve() => fault,
            }
        });
        // After a lapse nothing more is written, because this node's users may have moved on.
        poll_fn(|cx| match nodes.lease.is_held() {
            true => working.as_mut().poll(cx),
            false => Poll::Ready(Err("this node's lease ran out".into())),
        })
        .await
    }

    async fn keep_watch(&self) -> Result<Infallible, Fault> {
        loop {
            *self.renewer.progress.lock() = Instant::now();
            if self.cluster.groups.same_families.load(SeqCst)
                && !self.renewer.last.borrow().same_families
            {
                return Err("a node has joined that shares other subscriptions".into());
            }
            sleep(RENEWAL_INTERVAL).await;
        }
    }

    async fn serve(&self) -> Result<Infallible, Fault> {
        let Cluster {
            nodes,
            rpc,
            bans,
            groups,
            upgrade,
            ..
        } = &*self.cluster;
        rpc.listen().await?;
        self.restore().await?;
        upgrade.check(&self.cluster).await?;
        let knows_all_bans = bans.load_changes().await? && self.has_caught_up_once.get();
        let mut catching_up =
            pin!(async { tokio::try_join!(biased; bans.load_all(), groups.reload()) });
        let is_behind = tokio::select! {
            biased;
            outcome = &mut catching_up => outcome.map(|_| false)?,
            () = sleep(MAX_CATCH_UP_PAUSE), if knows_all_bans => true,
        };
        self.begin_serving().await;
        log::info!(
            "serving as node {} beside {} others",
            nodes.me(),
            nodes.others().len()
        );
        if is_behind {
            catching_up.await?;
            self.cluster.resume_users().await;
            log::info!("caught up with the bans and pins in Redis");
        }
        tokio::select! {
            biased;
            cut = groups.keep_following_moves() => Ok(cut?),
            cut = self.keep_sweeping() => Ok(cut?),
            cut = upgrade.keep_checking(&self.cluster) => Ok(cut?),
        }
    }

    async fn begin_serving(&self) {
        let cluster = &self.cluster;
        self.has_caught_up_once.set(true);
        self.suspended_since.set(None);
        self.was_declared_dead.set(false);
        self.known_dead.take();
        self.last_complaint.take();
        *cluster.why_not_serving.lock() = super::redis::AWAY;
        cluster.nodes.lease.enter(Stage::Serving);
        cluster.rpc.announce(Message::Resynchronized);
        cluster.actor.do_send(Resynchronized(None));
        cluster.groups.publish_losses();
        cluster.resume_users().await;
        self.report_start(|| Ok(()));
    }

    /// Removes what dead nodes and earlier epochs have left in Redis.
    async fn keep_sweeping(&self) -> Result<Infallible, Unavailable> {
        let Cluster {
            redis,
            nodes,
            owners,
            groups,
            entities,
            ..
        } = &*self.cluster;
        loop {
            nodes.change(|table| table.unswept.clear());
            let unswept = nodes.wait_for_unswept().await;
            let sweep = async {
                let listed = unswept
                    .iter()
                    .map(|it| it.trim_start_matches(TIDY).as_bytes());
                for dead in listed.filter_map(parse_node) {
                    // A loss of data can bring a dead node back.
                    if nodes.is_gone(dead).await {
                        entities.sweep(dead).await?;
                    }
                }
                if unswept.iter().any(|it| !it.starts_with(TIDY)) {
                    owners.sweep().await?;
                    groups.sweep().await?;
                }
                redis
                    .query::<()>(command("SREM", (redis.names.home("unswept"), &unswept)))
                    .await
            };
            redis.unless_cut(sweep.await)?;
        }
    }

    /// Returns false if the first attempt has been reported already.
    fn report_start(&self, outcome: impl FnOnce() -> Result<(), ServerError>) -> bool {
        self.start_reporter
            .take()
            .is_some_and(|reporter| reporter.send(outcome()).is_ok())
    }
}

/// Gives up the lease, so that nobody has to wait for it to run out.
pub(super) async fn leave(cluster: &Cluster) {
    let Cluster {
        redis,
        nodes,
        owners,
        groups,
        supervisor,
        ..
    } = cluster;
    let leaving = async {
        nodes.lease.suspend();
        let has_no_users = supervisor.users(None).await.is_empty();
        redis.settle().await?;
        let is_tidy = has_no_users && owners.is_settled() && groups.unsent_pins().is_empty();
        let (names, me) = (&redis.names, nodes.me().to_string());
        let entry = format!("{}{me}", if is_tidy { TIDY } else { "" });
        redis.write(command("SADD", (names.home("unswept"), entry)));
        redis.write(command("HDEL", (names.home("nodes"), &me)));
        redis
            .query::<()>(command(
                "SPUBLISH",
                (names.deaths(), format!("exited {me}")),
            ))
            .await
    };
    let _ = timeout(REDIS_TIMEOUT, leaving).await;
}
