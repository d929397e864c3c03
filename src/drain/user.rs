//! One user's part in a drain: give notice, and let the user go once they have no work.

use std::sync::Arc;
use std::time::Duration;

use actix::fut::wrap_future;
use actix::{Actor, ActorFutureExt, AsyncContext, Context};
use tokio::time::sleep;

use super::watch::WatchedPins;
use crate::backplane::Backplane;
use crate::delivery::peer::Peer;
use crate::delivery::push::{Notice, Push};
use crate::delivery::work::Workload;
use crate::environment::Environment;
use crate::rules::close::CloseReason;
use crate::rules::drain::Notices;
use crate::rules::ids::{ConnectionId, UserId};

const FASTEST_CHECK: Duration = Duration::from_millis(50);
const SLOWEST_CHECK: Duration = Duration::from_secs(1);
/// How long a user who is let go has to move by themselves. The game answers a notice or a refusal
/// by reconnecting, and a Close at the same moment would cancel that, and the call that it repeats.
const TIME_TO_MOVE: Duration = Duration::from_millis(500);

/// The actor that owns a [`UserDrain`], and runs its timers.
pub(crate) trait Host: Actor<Context = Context<Self>> {
    fn user_drain(&mut self) -> Option<&mut UserDrain>;
}

pub(crate) struct UserDrain {
    env: Arc<Environment>,
    backplane: Arc<dyn Backplane>,
    user: UserId,
    workload: Arc<Workload>,
    /// The user's connections that are not cleaned up yet.
    peers: Vec<Arc<Peer>>,
    notices: Notices,
    /// Those that were open when they were told, so that their end may be an answer.
    told: Vec<ConnectionId>,
    watched: WatchedPins,
    stage: Stage,
    /// An entity has closed a connection so that it comes back through another node.
    was_sent_away: bool,
}

/// From `Asking` on, the user's new connections belong on another node.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Staying,
    /// The other nodes are being asked whether the user has work there.
    Asking,
    /// Every connection has been told, and has [`TIME_TO_MOVE`].
    Moving,
    Closed,
}

impl UserDrain {
    pub fn begin<A: Host>(
        env: Arc<Environment>,
        backplane: Arc<dyn Backplane>,
        user: UserId,
        workload: Arc<Workload>,
        peers: Vec<Arc<Peer>>,
        ctx: &mut Context<A>,
    ) -> Self {
        let (notice, connections) = (env.config.drain_notice, peers.iter().map(|it| it.id()));
        let mut drain = Self {
            notices: Notices::new(notice, connections, env.clock.now()),
            env,
            backplane,
            user,
            workload,
            peers,
            told: Vec::new(),
            watched: WatchedPins::default(),
            stage: Stage::Staying,
            was_sent_away: false,
        };
        drain.check_every((notice / 10).clamp(FASTEST_CHECK, SLOWEST_CHECK), ctx);
        drain.await_refusal(ctx);
        drain
    }

    /// Whether the user is on this node to stay, so that their new connections belong here.
    pub fn is_staying(&self) -> bool {
        let is_connected = self.peers.iter().any(|peer| peer.retired().is_none());
        self.has_work() || (is_connected && self.stage == Stage::Staying && !self.is_sent_away())
    }

    /// Whether a connection that got past the gate may register. While the user is moving it may,
    /// since the game waits for seconds after a refused handshake, and not at all after a Close.
    pub fn admits(&self) -> bool {
        self.stage != Stage::Closed || self.workload.is_busy()
    }

    pub fn handle_connection(&mut self, peer: Arc<Peer>) {
        let now = self.env.clock.now();
        self.notices.handle_connection(peer.id(), now);
        self.peers.push(peer);
        self.was_sent_away = false;
        if self.stage == Stage::Closed {
            self.stage = Stage::Staying;
        }
    }

    /// A client that closes a connection after the notice is about to open another. Its other
    /// connections go too, so that the new one is sent to another server. A user who can resume
    /// their work is waited for instead.
    pub fn handle_departure<A: Host>(
        &mut self,
        id: ConnectionId,
        reason: CloseReason,
        ctx: &mut Context<A>,
    ) {
        self.was_sent_away = self.is_sent_away();
        self.peers.retain(|peer| peer.id() != id);
        self.notices.handle_departure(id);
        let was_told = self.told.extract_if(.., |told| *told == id).count() > 0;
        if was_told && reason == CloseReason::ClientClosed && !self.workload.can_resume() {
            self.let_go(ctx);
        }
        self.check(ctx);
    }

    fn is_sent_away(&self) -> bool {
        let is_closed = |peer: &Arc<Peer>| peer.retired() == Some(CloseReason::ShuttingDown);
        self.was_sent_away || (self.stage != Stage::Closed && self.peers.iter().any(is_closed))
    }

    /// The seat that is held for a user who was sent away is no reason to keep them.
    fn has_work(&self) -> bool {
        if !self.is_sent_away() {
            return self.workload.is_busy();
        }
        let working = self.workload.holders();
        let mut open = self.peers.iter().filter(|peer| peer.retired().is_none());
        open.any(|peer| working.contains(&peer.id()))
    }

    fn check_every<A: Host>(&mut self, interval: Duration, ctx: &mut Context<A>) {
        self.check(ctx);
        after(sleep(interval), ctx, move |drain, (), ctx| {
            drain.check_every(interval, ctx);
        });
    }

    fn await_refusal<A: Host>(&self, ctx: &mut Context<A>) {
        let workload = self.workload.clone();
        let refused = async move { workload.refused.notified().await };
        after(refused, ctx, |drain, (), ctx| {
            drain.notices.handle_refusal();
            drain.check(ctx);
            if drain.stage == Stage::Moving {
                drain.workload.let_go.notify_waiters();
            }
            drain.await_refusal(ctx);
        });
    }

    fn check<A: Host>(&mut self, ctx: &mut Context<A>) {
        self.watched.update(&self.workload, self.backplane.groups());
        let (working, now) = (self.workload.holders(), self.env.clock.now());
        if !working.is_empty() {
            self.notices.handle_work(now);
        }
        if self.is_sent_away() || self.notices.has_idled_out(now) {
            self.let_go(ctx);
        }
        let due = self.notices.poll(&working, now);
        self.tell(&due);
    }

    /// Moves all of the user's connections, unless they have work on this node or another.
    fn let_go<A: Host>(&mut self, ctx: &mut Context<A>) {
        if self.stage != Stage::Staying || self.has_work() {
            return;
        }
        self.stage = Stage::Asking;
        self.unless_working(ctx, |drain, ctx| {
            drain.stage = Stage::Moving;
            drain.workload.let_go.notify_waiters();
            let untold = drain.notices.take_untold();
            drain.tell(&untold);
            after(sleep(TIME_TO_MOVE), ctx, |drain, (), ctx| {
                drain.unless_working(ctx, |drain, _| drain.close());
            });
        });
    }

    /// Goes on with `then`, or keeps the user if they have work on any node.
    fn unless_working<A: Host>(&self, ctx: &mut Context<A>, then: fn(&mut Self, &mut Context<A>)) {
        let (backplane, user) = (self.backplane.clone(), self.user.clone());
        let must_ask = !self.is_sent_away();
        let elsewhere = async move { must_ask && backplane.works_elsewhere(&user).await };
        after(elsewhere, ctx, move |drain, works_elsewhere, ctx| {
            match works_elsewhere || drain.has_work() {
                true => drain.keep(),
                false => then(drain, ctx),
            }
        });
    }

    fn close(&mut self) {
        self.stage = Stage::Closed;
        for peer in &self.peers {
            peer.retire(CloseReason::ShuttingDown);
        }
    }

    fn keep(&mut self) {
        self.stage = Stage::Staying;
        self.notices.handle_work(self.env.clock.now());
    }

    fn tell(&mut self, connections: &[ConnectionId]) {
        let is_due =
            |peer: &&Arc<Peer>| connections.contains(&peer.id()) && peer.retired().is_none();
        for peer in self.peers.iter().filter(is_due) {
            peer.send(&Push::from(Notice::ServerShuttingDown));
            self.told.push(peer.id());
        }
    }
}

/// Goes on with the outcome of `future`, while the host handles other messages.
fn after<A: Host, T>(
    future: impl Future<Output = T> + 'static,
    ctx: &mut Context<A>,
    then: impl FnOnce(&mut UserDrain, T, &mut Context<A>) + 'static,
) {
    ctx.spawn(wrap_future(future).map(|outcome, host: &mut A, ctx| {
        if let Some(drain) = host.user_drain() {
            then(drain, outcome, ctx);
        }
    }));
}
