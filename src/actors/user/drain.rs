//! A user's actor during a drain: it gives notice, and lets the user go once they have no work.

use std::time::Duration;

use actix::{ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};

use super::UserConnectionsActor;
use crate::delivery::push::{Notice, Push};
use crate::delivery::watch::WatchedPins;
use crate::rules::close::CloseReason;
use crate::rules::drain::UserDrain;
use crate::rules::ids::ConnectionId;

const FASTEST_CHECK: Duration = Duration::from_millis(50);
const SLOWEST_CHECK: Duration = Duration::from_secs(1);
/// How long a draining node stays open to a user whose seat is held on another node.
const RETURN_WINDOW: Duration = Duration::from_secs(10);

#[derive(Message)]
#[rtype("()")]
pub(crate) struct BeginUserDrain;

/// Replies with whether the user is on this node to stay.
#[derive(Message)]
#[rtype("bool")]
pub(crate) struct IsPresent;

/// The user is connecting to this draining node, and another node holds a seat for them.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct ExpectReturn;

/// Replies with whether the user has work on this node. A held seat is work with no connection.
#[derive(Message)]
#[rtype("bool")]
pub(crate) struct IsWorking;

pub(super) struct Drain {
    pub rules: UserDrain,
    watched: WatchedPins,
    /// The user is let go unless another node reports work, so new connections belong elsewhere.
    is_leaving: bool,
}

impl Handler<BeginUserDrain> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, _: BeginUserDrain, ctx: &mut Context<Self>) {
        let notice = self.env.config.drain_notice;
        let connections = self.peers().map(|peer| peer.id());
        self.drain = Some(Box::new(Drain {
            rules: UserDrain::new(notice, connections, self.env.clock.now()),
            watched: WatchedPins::default(),
            is_leaving: false,
        }));
        self.forget_kicks(ctx);
        self.check_drain(ctx);
        let interval = (notice / 10).clamp(FASTEST_CHECK, SLOWEST_CHECK);
        ctx.run_interval(interval, Self::check_drain);

        let workload = self.workload.clone();
        let refused = async move { workload.refused.notified().await };
        ctx.spawn(refused.into_actor(self).map(|(), actor, ctx| {
            if let Some(drain) = &mut actor.drain {
                drain.rules.handle_refusal();
            }
            actor.check_drain(ctx);
        }));
    }
}

impl Handler<IsPresent> for UserConnectionsActor {
    type Result = bool;

    fn handle(&mut self, _: IsPresent, _: &mut Context<Self>) -> bool {
        let is_connected = self.peers().any(|peer| peer.retired().is_none());
        self.workload.is_busy() || (is_connected && !self.is_leaving())
    }
}

impl Handler<ExpectReturn> for UserConnectionsActor {
    type Result = ();

    /// Makes the user present here, and gives them work, for a while.
    fn handle(&mut self, _: ExpectReturn, ctx: &mut Context<Self>) {
        let (opened, node) = (self.env.clock.now(), self.backplane.node_id());
        let work = self.workload.begin(ConnectionId { opened, node });
        self.handover.handle_hold();
        ctx.run_later(RETURN_WINDOW, move |actor, ctx| {
            drop(work);
            actor.release_hold(ctx);
        });
    }
}

impl Handler<IsWorking> for UserConnectionsActor {
    type Result = bool;

    fn handle(&mut self, _: IsWorking, _: &mut Context<Self>) -> bool {
        self.workload.is_busy()
    }
}

impl UserConnectionsActor {
    pub(super) fn is_leaving(&self) -> bool {
        self.drain.as_ref().is_some_and(|drain| drain.is_leaving)
    }

    fn check_drain(&mut self, ctx: &mut Context<Self>) {
        let Some(drain) = &mut self.drain else {
            return;
        };
        drain
            .watched
            .update(&self.workload, self.backplane.groups());
        let (working, now) = (self.workload.holders(), self.env.clock.now());
        if !working.is_empty() {
            drain.rules.handle_work(now);
        }
        let due = drain.rules.poll_notices(&working, now);
        if working.is_empty() && drain.rules.has_idled_out(now) {
            self.let_go(ctx);
        }
        self.tell(due);
    }

    /// A client that closes a connection after the notice is about to open another. Its other
    /// connections go too, so that the new one is sent to another server. A user who can resume
    /// their work is waited for instead.
    pub(super) fn drain_departure(
        &mut self,
        id: ConnectionId,
        reason: CloseReason,
        ctx: &mut Context<Self>,
    ) {
        let Some(drain) = &mut self.drain else {
            return;
        };
        let was_told = drain.rules.handle_departure(id);
        if was_told && reason == CloseReason::ClientClosed && !self.workload.can_resume() {
            self.let_go(ctx);
        } else {
            self.check_drain(ctx);
        }
    }

    /// Closes all of the user's connections, unless they have work on this node or another.
    fn let_go(&mut self, ctx: &mut Context<Self>) {
        let Some(drain) = self.drain.as_mut().filter(|_| !self.workload.is_busy()) else {
            return;
        };
        if std::mem::replace(&mut drain.is_leaving, true) {
            return;
        }
        let (backplane, user) = (self.backplane.clone(), self.user.clone());
        let elsewhere = async move { backplane.works_elsewhere(&user).await };
        ctx.spawn(elsewhere.into_actor(self).map(|works_elsewhere, actor, _| {
            let Some(drain) = &mut actor.drain else {
                return;
            };
            if works_elsewhere || actor.workload.is_busy() {
                drain.is_leaving = false;
                return drain.rules.handle_work(actor.env.clock.now());
            }
            // The game reconnects at once after the notice, and only after a delay without it.
            let untold = drain.rules.take_untold();
            actor.tell(untold);
            for peer in actor.peers() {
                peer.retire(CloseReason::ShuttingDown);
            }
        }));
    }

    fn tell(&self, connections: Vec<ConnectionId>) {
        for attached in connections.into_iter().filter_map(|id| self.attached(id)) {
            attached.peer.send(&Push::from(Notice::ServerShuttingDown));
        }
    }
}
