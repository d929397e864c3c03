//! What a user's actor does after its node has lost touch with the others.

use actix::{Context, Handler, Message};
use tokio::sync::oneshot;

use super::UserConnectionsActor;
use crate::auth::refusal::Refusal;
use crate::backplane::Unavailable;
use crate::delivery::push::{Notice, Push};
use crate::rules::close::CloseReason;
use crate::rules::ids::UserId;
use crate::rules::ownership::Retiring;

/// The stored record may be lost or changed: put this node's connections back in it, or retire them.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Reclaim {
    /// The cluster has given this node up, so a successor may have come and gone without a trace.
    pub was_dead: bool,
    /// Gets the connections, on any node, that have lost a rival claim and are not cleaned up yet.
    pub done: oneshot::Sender<(UserId, Result<Vec<Retiring>, Unavailable>)>,
}

/// The node is serving again after a fault, or has since finished reading the bans and pins.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Resume;

impl Handler<Reclaim> for UserConnectionsActor {
    type Result = ();

    /// Committing a record repairs it, so the change itself is empty.
    fn handle(&mut self, Reclaim { was_dead, done }: Reclaim, ctx: &mut Context<Self>) {
        if was_dead {
            self.peers().for_each(|peer| peer.end_calls());
        }
        let then = move |actor: &mut Self, reclaimed: Result<(), _>, ctx: &mut Context<Self>| {
            if reclaimed.is_ok() {
                for old in actor.retiring() {
                    actor.replace(old, ctx);
                }
                let orphans = actor.peers().filter(|_| was_dead);
                orphans.for_each(|peer| peer.retire(CloseReason::ClusterLost));
            }
            let losers = reclaimed.map(|()| actor.stored.record.rivals().to_vec());
            let _ = done.send((actor.user.clone(), losers));
        };
        self.change_ownership(ctx, |_| (), then);
    }
}

impl Handler<Resume> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, _: Resume, ctx: &mut Context<Self>) {
        self.record_seats(ctx);
        self.review_seats(None, ctx);
        let (now, notice) = (self.env.clock.now(), Push::from(Notice::Resynchronized));
        for peer in self.peers() {
            match self.denylist.check(&peer.login.claims(), now) {
                // This also wakes the session, whose calls have been waiting.
                Ok(()) => peer.send(&notice),
                Err(Refusal::Banned) => peer.retire(CloseReason::Banned),
                Err(_) => peer.retire(CloseReason::TokenRevoked),
            }
        }
    }
}
