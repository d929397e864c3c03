//! An entity in a drain. A saved one finishes its writes, stops stepping, saves, and is restored
//! by another node. The calls that it has not reached are dropped, and so follow it there.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use futures_util::future::OptionFuture;
use tokio::time::Instant;

use super::{EntityActor, Phase, Step};
use crate::backplane::Claim;
use crate::hub::Stage;
use crate::rules::ids::NodeId;

/// How long an entity stays after a move has failed, or after a draining node has restored it.
const PAUSE: Duration = Duration::from_millis(250);
/// How long a node that did not take an entity is not asked again.
const REFUSAL_TIME: Duration = Duration::from_secs(15);

pub(super) struct Drain {
    /// When the node exits at the latest, until the entity has been told.
    untold: Option<Instant>,
    /// The nodes that did not take the entity, as when they cannot read its state.
    refused_by: BTreeMap<NodeId, Instant>,
    not_before: Instant,
}

impl EntityActor {
    pub(super) fn begin_drain(&mut self, deadline: Instant) {
        if self.drain.is_some() {
            return;
        }
        if self.saving.is_none() {
            self.queue.push_back(Step::Drain(deadline));
        }
        self.drain = Some(Box::new(Drain {
            untold: Some(deadline),
            refused_by: BTreeMap::new(),
            not_before: Instant::now() + PAUSE * u32::from(!self.queue.is_empty()),
        }));
    }

    fn next_home(&self) -> Option<NodeId> {
        let refused_by = &self.drain.as_ref()?.refused_by;
        let homes = self.backplane().entities().other_homes();
        let mut nodes = homes.into_iter().map(|(node, _)| node);
        nodes.find(|node| refused_by.get(node).is_none_or(is_long_ago))
    }

    /// With nowhere to go, an entity that has members stays, and one without is left in the store
    /// for the next process.
    pub(super) fn look_for_a_home(&mut self, ctx: &mut Context<Self>) {
        let is_due = |drain: &Drain| drain.not_before <= Instant::now();
        let may_move = self.saving.is_some() && self.drain.as_deref().is_some_and(is_due);
        if !may_move || self.phase != Phase::Running || !self.may_step() {
            return;
        }
        if self.members.count() > 0 && self.next_home().is_none() {
            if let Some(deadline) = self.drain.as_mut().and_then(|drain| drain.untold.take()) {
                self.queue.push_back(Step::Drain(deadline));
                self.run(ctx);
            }
        } else if !self.members.io.is_writing()
            && let Some(saving) = &mut self.saving
        {
            (self.phase, saving.not_before) = (Phase::Moving(Instant::now()), Instant::now());
        }
    }

    pub(super) fn move_out(&mut self, ctx: &mut Context<Self>) {
        let Some(claim) = self.claim.take() else {
            return;
        };
        let home = self.next_home();
        let may_leave = home.is_some() || self.members.count() == 0;
        if !may_leave || self.take_image(true).is_err() {
            return self.stay(claim, None);
        }
        self.detach_members();
        home.inspect(|home| self.backplane().entities().count_towards(*home));
        let (Ok(snapshot), Some(saving)) = (self.snapshot(Stage::Parted), &mut self.saving) else {
            return self.stay(claim, None);
        };
        saving.has_changed = false;
        let sending = OptionFuture::from(saving.sending.take());
        let handed_over = async move {
            sending.await;
            claim.hand_over(snapshot, home).await
        };
        ctx.spawn(handed_over.into_actor(self).map(move |kept, actor, ctx| {
            match kept {
                Some(claim) => actor.stay(claim, home),
                None => {
                    let feeds = take(&mut actor.recipients.feeds);
                    actor.recipients.ended.extend(feeds);
                    actor.leave_behind(Vec::new());
                    actor.pass_reservations_on();
                    actor.leave_node();
                }
            }
            actor.run(ctx);
        }));
    }

    /// Gives the members on this node feeds, through which the next node can reach them.
    fn detach_members(&mut self) {
        let entities = self.backplane().entities();
        for (connection, peer) in take(&mut self.recipients.peers) {
            let hub = self.members.hub_index(&peer.login.hub.name);
            let user = peer.login.user();
            let feed = self.members.feed(hub.unwrap_or_default(), user);
            entities.follow(&peer, self.id, feed.position, feed.is_portable);
            self.recipients.feeds.insert(connection, feed);
        }
    }

    fn stay(&mut self, claim: Claim, refused_by: Option<NodeId>) {
        self.make_up_lost_time();
        (self.claim, self.phase) = (Some(claim), Phase::Running);
        if let (Some(drain), Some(saving)) = (&mut self.drain, &mut self.saving) {
            let refusal = refused_by.map(|node| (node, Instant::now()));
            drain.refused_by.retain(|_, at| !is_long_ago(at));
            drain.refused_by.extend(refusal);
            // The store says that the entity has parted.
            (drain.not_before, saving.has_changed) = (Instant::now() + PAUSE, true);
        }
    }
}

fn is_long_ago(refused: &Instant) -> bool {
    refused.elapsed() >= REFUSAL_TIME
}
