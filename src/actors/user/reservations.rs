//! The user's reservations in entities of this node. `rules/ownership/reservation.rs` says what one is.
//!
//! To the `Handover` a reservation is a socket, so the user's actor lives as long as it has one.

use std::sync::Arc;
use std::time::Duration;

use actix::{ActorFutureExt, ArbiterHandle, AsyncContext, Context, Handler, Message, WrapFuture};
use tokio::sync::watch;
use tokio::time::Instant;

use super::UserConnectionsActor;
use crate::backplane::EntityMessage;
use crate::delivery::peer::Peer;
use crate::delivery::work::Workload;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, InstanceId, UserId};
use crate::rules::ownership::{Retirement, Retiring};

/// How long a draining node stays open to a user whose seat is held on another node.
const RETURN_WINDOW: Duration = Duration::from_secs(10);

/// An entity that holds seats has admitted the user.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Reserve {
    pub user: UserId,
    pub instance: InstanceId,
    pub hub: &'static str,
    pub id: ConnectionId,
    pub entity: EntityId,
    /// Until when the seat is held, while the user is away. It closes as the membership ends.
    pub away_until: watch::Receiver<Option<Instant>>,
    pub arbiter: Option<ArbiterHandle>,
}

/// The user is connecting to this draining node, and another node holds a seat for them.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct ExpectReturn;

/// Replies with whether the user has work on this node. A held seat is work with no connection.
#[derive(Message)]
#[rtype("bool")]
pub(crate) struct IsWorking;

#[derive(Message)]
#[rtype("()")]
struct Unreserve(ConnectionId);

pub(super) struct Reservation {
    pub id: ConnectionId,
    entity: EntityId,
    away_until: watch::Receiver<Option<Instant>>,
    /// The seat has ended, and the reservation stays only so that the user is told on return.
    is_kicked: bool,
}

impl Handler<Reserve> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, reserve: Reserve, ctx: &mut Context<Self>) {
        let Reserve {
            instance,
            hub,
            id,
            entity,
            away_until,
            ..
        } = reserve;
        let membership = work_while_away(self.workload.clone(), id, away_until.clone());
        ctx.spawn(membership.into_actor(self).map(move |(), actor, ctx| {
            if actor.reservation(id).is_some_and(|it| !it.is_kicked) {
                ctx.address().do_send(Unreserve(id));
            }
        }));
        self.reservations.push(Reservation {
            id,
            entity,
            away_until,
            is_kicked: false,
        });
        let effects = self.handover.handle_verdict(id, &[]);
        self.apply(effects, ctx);
        // If this is not committed, the user takes the seat back with their first command instead.
        self.change_ownership(
            ctx,
            move |record| record.reserve(id, &instance, hub, entity),
            |_, _, _| {},
        );
    }
}

/// Resolves when the membership ends.
async fn work_while_away(
    workload: Arc<Workload>,
    id: ConnectionId,
    mut away_until: watch::Receiver<Option<Instant>>,
) {
    while away_until.wait_for(Option::is_some).await.is_ok() {
        let _work = workload.begin(id);
        if away_until.wait_for(Option::is_none).await.is_err() {
            return;
        }
    }
}

impl Handler<Unreserve> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, Unreserve(id): Unreserve, ctx: &mut Context<Self>) {
        if self.reservation(id).is_none() {
            return;
        }
        self.reservations.retain(|it| it.id != id);
        // If this is not committed, the node's recovery removes the entry.
        self.change_ownership(
            ctx,
            move |record| record.unregister(id),
            move |actor, _, ctx| {
                actor.cleaned(id, ctx);
                let effects = actor.handover.handle_closed(id);
                actor.apply(effects, ctx);
            },
        );
    }
}

impl Handler<ExpectReturn> for UserConnectionsActor {
    type Result = ();

    /// A socket that never comes makes the user present here, and gives them work, for a while.
    fn handle(&mut self, _: ExpectReturn, ctx: &mut Context<Self>) {
        let (opened, node) = (self.env.clock.now(), self.backplane.node_id());
        let id = ConnectionId { opened, node };
        let (work, effects) = (
            self.workload.begin(id),
            self.handover.handle_verdict(id, &[]),
        );
        self.apply(effects, ctx);
        ctx.run_later(RETURN_WINDOW, move |actor, ctx| {
            drop(work);
            let effects = actor.handover.handle_closed(id);
            actor.apply(effects, ctx);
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
    pub(super) fn reservation(&self, id: ConnectionId) -> Option<&Reservation> {
        self.reservations.iter().find(|it| it.id == id)
    }

    /// The entity has this in its mailbox before any successor is served, so nobody waits for it.
    pub(super) fn end_reservation(&self, id: ConnectionId, why: CloseReason, ctx: &Context<Self>) {
        if let Some(reservation) = self.reservation(id) {
            self.end_seat(reservation, why);
            ctx.address().do_send(Unreserve(id));
        }
    }

    /// Ends every seat. Nothing else would tell a user who is away of a kick, so their reservation
    /// stays for as long as the seat would have.
    pub(super) fn evict_from_seats(&mut self, why: CloseReason, ctx: &mut Context<Self>) {
        let keeps = why == CloseReason::Kicked && self.drain.is_none();
        let mut kicked = Vec::new();
        for reservation in &self.reservations {
            let (id, away_until) = (reservation.id, *reservation.away_until.borrow());
            match away_until.filter(|_| keeps) {
                Some(until) => {
                    self.end_seat(reservation, why);
                    let time = until.saturating_duration_since(Instant::now());
                    ctx.notify_later(Unreserve(id), time);
                    kicked.push(id);
                }
                None => self.end_reservation(id, why, ctx),
            }
        }
        if !kicked.is_empty() {
            for reservation in &mut self.reservations {
                reservation.is_kicked |= kicked.contains(&reservation.id);
            }
            self.change_ownership(ctx, move |record| record.mark_kicked(&kicked), |_, _, _| {});
        }
    }

    /// A drain does not wait for those who were kicked.
    pub(super) fn forget_kicks(&self, ctx: &Context<Self>) {
        for kicked in self.reservations.iter().filter(|it| it.is_kicked) {
            ctx.address().do_send(Unreserve(kicked.id));
        }
    }

    /// Gives a connection that has just been registered the seats that are held for it, or tells
    /// it of a kick that it has missed.
    pub(super) fn welcome_back(&mut self, peer: &Peer, ctx: &mut Context<Self>) {
        let (record, login) = (&self.stored.record, &peer.login);
        *self.workload.held_seats.lock() = record.reserved_entities();
        for connection in record.untold_kicks(&login.instance) {
            peer.retire(CloseReason::Kicked);
            let why = Retirement::Reconnected;
            self.replace(Retiring { connection, why }, ctx);
        }
    }

    fn end_seat(&self, reservation: &Reservation, why: CloseReason) {
        let end = EntityMessage::EndSeat(self.user.clone(), reservation.id, why);
        self.backplane.directory().send(reservation.entity, end);
    }
}
