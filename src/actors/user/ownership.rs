//! How the user's actor commits a change of the record, and waits for connections on other nodes.

use std::time::Duration;

use actix::{ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use tokio::time::timeout;

use super::{Replace, UserConnectionsActor};
use crate::backplane::Unavailable;
use crate::rules::close::CloseReason;
use crate::rules::ids::ConnectionId;
use crate::rules::ownership::{Ownership, Retiring};

/// The wait for another node ends this long after the waiting session has refused its handshake.
const HANDOVER_MARGIN: Duration = Duration::from_secs(1);

/// A change of the record that waits for its turn.
pub(super) type Change =
    Box<dyn FnOnce(&mut UserConnectionsActor, &mut Context<UserConnectionsActor>) + Send>;

impl UserConnectionsActor {
    /// Changes the record in one step, then goes on with the outcome. Changes take turns, and each
    /// reads the record when its turn comes, so one from a timer or a spawned future cannot commit a
    /// stale copy. This is what serialises register, replace and unregister.
    pub(super) fn change_ownership<T: 'static>(
        &mut self,
        ctx: &mut Context<Self>,
        change: impl Fn(&mut Ownership) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, Result<T, Unavailable>, &mut Context<Self>) + Send + 'static,
    ) {
        let commit: Change = Box::new(|actor, ctx| actor.commit(ctx, change, then));
        self.changes.push_back(commit);
        if !std::mem::replace(&mut self.is_committing, true) {
            self.commit_next(ctx);
        }
    }

    fn commit_next(&mut self, ctx: &mut Context<Self>) {
        match self.changes.pop_front() {
            Some(commit) => commit(self, ctx),
            None => (self.changes, self.is_committing) = Default::default(),
        }
    }

    /// No message is handled until the change is committed.
    fn commit<T: 'static>(
        &mut self,
        ctx: &mut Context<Self>,
        change: impl Fn(&mut Ownership) -> T + 'static,
        then: impl FnOnce(&mut Self, Result<T, Unavailable>, &mut Context<Self>) + 'static,
    ) {
        let (backplane, user, known) = (
            self.backplane.clone(),
            self.user.clone(),
            self.stored.clone(),
        );
        let ids = self.peers().map(|peer| peer.id());
        let ids = ids.filter(|id| self.handover.is_unclean(*id));
        let live = Vec::from_iter(ids.chain(self.reservations.iter().map(|it| it.seat.id)));
        let now = self.env.clock.now();
        let commit = async move {
            let mut outcome = None;
            let mut change = |record: &mut Ownership| {
                record.age(now);
                outcome = Some(change(record));
                record.age(now);
            };
            let stored = backplane
                .change_ownership(&user, known, &live, &mut change)
                .await?;
            Ok((stored, outcome.ok_or(Unavailable)?))
        };
        ctx.wait(commit.into_actor(self).map(|committed, actor, ctx| {
            let outcome = committed.map(|(stored, outcome)| {
                actor.stored = stored;
                outcome
            });
            then(actor, outcome, ctx);
            // Another node may have retired connections here, and its message may be late or lost.
            for old in actor.retiring() {
                if actor.is_here(old.connection) {
                    actor.handle(Replace { old, confirm: None }, ctx);
                }
            }
            actor.commit_next(ctx);
        }));
    }

    /// The user's connections, on any node, that have lost their place and are not cleaned up yet.
    pub(super) fn retiring(&self) -> Vec<Retiring> {
        self.stored.record.retiring().to_vec()
    }

    /// Whether this actor has the connection or the seat.
    fn is_here(&self, id: ConnectionId) -> bool {
        self.attached(id).is_some() || self.reservations.iter().any(|it| it.seat.id == id)
    }

    /// Has whichever node holds a connection retire it.
    pub(super) fn replace(&mut self, old: Retiring, ctx: &mut Context<Self>) {
        let backplane = self.backplane.clone();
        if old.connection.node == backplane.node_id() || self.is_here(old.connection) {
            return self.handle(Replace { old, confirm: None }, ctx);
        }
        let (user, waiting) = (self.user.clone(), self.handover.waiting_for(old.connection));
        let patience = self.env.timeouts.registration() + HANDOVER_MARGIN;
        let replaced = async move { timeout(patience, backplane.replace_remote(user, old)).await };
        ctx.spawn(replaced.into_actor(self).map(move |replaced, actor, ctx| {
            if replaced.is_ok() {
                return actor.cleaned(old.connection, ctx);
            }
            for id in waiting {
                let effects = actor.handover.handle_giving_up(id);
                if let (false, Some(attached)) = (effects.is_empty(), actor.attached(id)) {
                    attached.peer.retire(CloseReason::ClusterLost);
                }
                actor.apply(effects, ctx);
            }
        }));
    }
}
