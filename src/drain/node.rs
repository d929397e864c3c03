//! The whole node's part in a drain: tell everyone at a pace, report what is left, and end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use actix::fut::wrap_future;
use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::backplane::{Directory, Evict};
use crate::delivery::work::Workload;
use crate::environment::Environment;
use crate::rules::close::CloseReason;
use crate::rules::ids::{EntityId, UserId};

/// Users are told in batches, 2,000 a second. This paces both their reconnects and their closes.
const BATCH: usize = 100;
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
/// How often the drain checks for its end, since work can end without any actor stopping.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// How long a forced stop waits for entities and for work, whose users have gone.
const LAST_WRITES: Duration = Duration::from_secs(3);
/// How long a forced stop waits, after the cleanup, for the last Close messages to be written.
const CLOSE_GRACE: Duration = Duration::from_secs(1);
/// How many users and rooms a report names.
const SAMPLE: usize = 10;

/// It is this user's turn to hear of the drain.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct BeginUserDrain;

/// A user who has an actor on this node.
pub(crate) struct Resident<A: Actor> {
    pub id: UserId,
    pub actor: Addr<A>,
    pub workload: Arc<Workload>,
}

/// What stands between a drain and its end.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub idle_users: usize,
    pub working_users: usize,
    pub rooms: usize,
    /// The first few of the working users, and of the rooms.
    pub working_user_ids: Vec<UserId>,
    pub room_ids: Vec<EntityId>,
}

/// The actor that lists the node's users gives the first four methods, and gets the drain.
pub(crate) trait NodeDrain: Actor<Context = Context<Self>> {
    type UserActor: Actor<Context = Context<Self::UserActor>>
        + Handler<BeginUserDrain>
        + Handler<Evict>;

    fn env(&self) -> &Environment;

    fn directory(&self) -> &Directory;

    fn users(&self) -> impl ExactSizeIterator<Item = &Resident<Self::UserActor>>;

    /// Users who have left while hub code still holds a `Work` of theirs.
    fn departed(&self) -> &[Resident<Self::UserActor>];

    /// Starts the drain, unless it has begun.
    fn begin_drain(&self, ctx: &mut Context<Self>) {
        let (env, timeout) = (self.env(), self.env().config.drain_timeout);
        let deadline = Instant::now() + timeout;
        if env.shutdown.deadline.set(deadline).is_err() {
            return;
        }
        env.shutdown.begun.cancel();
        env.metrics.draining.set(1);
        log::info!(
            "draining for at most {}; waiting for {}",
            humantime::format_duration(timeout),
            self.awaited()
        );
        ctx.run_later(timeout, |node, ctx| {
            log::warn!("the drain timed out");
            node.stop_now(ctx);
        });
        ctx.run_interval(CHECK_INTERVAL, |node, _| node.finish_if_empty());
        let calls = env.shutdown.calls.clone();
        let answered = wrap_future(async move { calls.wait().await });
        ctx.spawn(answered.map(|(), node: &mut Self, _| node.finish_if_empty()));
        ctx.run_interval(REPORT_INTERVAL, |node, _| {
            log::info!("draining; still waiting for {}", node.awaited());
        });
        tell_in_batches(self.users().map(|user| user.actor.clone()).collect(), ctx);
        // Entities do not wait for their turn, since those that can move take their members along.
        self.directory().begin_drain(deadline);
        self.finish_if_empty();
    }

    /// Closes every connection, work or no work, and ends once their hub code has cleaned up.
    fn stop_now(&self, ctx: &mut Context<Self>) {
        log::warn!("stopping without waiting for {}", self.awaited());
        for user in self.users() {
            user.actor.do_send(Evict::all(CloseReason::ShuttingDown));
        }
        let latest = Instant::now() + self.env().timeouts.last_hub_code() + CLOSE_GRACE;
        ctx.run_later(LAST_WRITES, move |node, ctx| {
            let finish_if_cleaned = move |node: &mut Self, _: &mut _| {
                if node.users().len() == 0 || Instant::now() >= latest {
                    node.env().shutdown.finished.cancel();
                }
            };
            finish_if_cleaned(node, ctx);
            ctx.run_interval(BATCH_INTERVAL, finish_if_cleaned);
        });
    }

    fn finish_if_empty(&self) {
        let shutdown = &self.env().shutdown;
        let actors = || self.users().len() + self.directory().len();
        if !shutdown.is_draining() || actors() > 0 || !shutdown.work.is_empty() {
            // The last call may have brought an entity here.
            shutdown.calls.reopen();
            return;
        }
        shutdown.calls.close();
        if shutdown.calls.is_empty() {
            shutdown.finished.cancel();
        }
    }

    fn awaited(&self) -> Awaited {
        let everyone = || self.users().chain(self.departed());
        let working = || everyone().filter(|user| user.workload.is_busy());
        let idle = self.users().filter(|user| !user.workload.is_busy());
        let room_ids = self.directory().ids();
        Awaited {
            idle_users: idle.count(),
            working_users: working().count(),
            rooms: room_ids.len(),
            working_user_ids: working().take(SAMPLE).map(|user| user.id.clone()).collect(),
            room_ids: room_ids.into_iter().take(SAMPLE).collect(),
        }
    }
}

fn tell_in_batches<N: NodeDrain>(mut untold: Vec<Addr<N::UserActor>>, ctx: &mut Context<N>) {
    for user in untold.drain(untold.len().saturating_sub(BATCH)..) {
        user.do_send(BeginUserDrain);
    }
    if !untold.is_empty() {
        ctx.run_later(BATCH_INTERVAL, |_, ctx| tell_in_batches(untold, ctx));
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let users: Vec<&str> = self.working_user_ids.iter().map(UserId::as_str).collect();
        let rooms: Vec<u64> = self.room_ids.iter().map(|room| room.0).collect();
        write!(
            f,
            "idle users: {}, users with work in progress: {} {users:?}, rooms: {} {rooms:?}",
            self.idle_users, self.working_users, self.rooms
        )
    }
}
