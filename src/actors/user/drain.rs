//! The user's actor as the host of its part in a drain, which `drain/user.rs` holds.

use std::time::Duration;

use actix::{AsyncContext, Context, Handler, Message};

use super::UserConnectionsActor;
use crate::drain::node::BeginUserDrain;
use crate::drain::user::{Host, UserDrain};
use crate::rules::ids::ConnectionId;

/// How long a draining node stays open to a user whose seat is held on another node.
const RETURN_WINDOW: Duration = Duration::from_secs(10);

/// Replies with whether the user is on this node to stay.
#[derive(Message)]
#[rtype("bool")]
pub(crate) struct IsPresent;

/// The user is coming back to a seat on another node, and is to be let in on this one.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct ExpectReturn;

impl Host for UserConnectionsActor {
    fn user_drain(&mut self) -> Option<&mut UserDrain> {
        self.drain.as_deref_mut()
    }
}

impl UserConnectionsActor {
    /// `None` unless the node is draining. Users hear of that in batches, and one who connects or
    /// disconnects before their turn hears then.
    pub(super) fn drain(&mut self, ctx: &mut Context<Self>) -> Option<&mut UserDrain> {
        if self.drain.is_none() && self.env.shutdown.is_draining() {
            let peers = self.peers().filter(|it| self.handover.is_unclean(it.id()));
            self.drain = Some(Box::new(UserDrain::begin(
                self.env.clone(),
                self.backplane.clone(),
                self.user.clone(),
                self.workload.clone(),
                peers.cloned().collect(),
                ctx,
            )));
            self.forget_kicks(ctx);
        }
        self.user_drain()
    }
}

impl Handler<BeginUserDrain> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, _: BeginUserDrain, ctx: &mut Context<Self>) {
        self.drain(ctx);
    }
}

impl Handler<IsPresent> for UserConnectionsActor {
    type Result = bool;

    fn handle(&mut self, _: IsPresent, ctx: &mut Context<Self>) -> bool {
        match self.drain(ctx) {
            Some(drain) => drain.is_staying(),
            None => self.workload.is_busy() || self.peers().any(|peer| peer.retired().is_none()),
        }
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
