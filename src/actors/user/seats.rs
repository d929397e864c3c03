//! The user's seats in entities of this node. `rules/ownership/seats.rs` says what one is.
//!
//! The user's actor on the entity's node keeps the seat in the ownership record, and ends it when
//! the user is displaced, kicked or banned.

use std::sync::Arc;

use actix::{ActorFutureExt, ArbiterHandle, AsyncContext, Context, Handler, Message, WrapFuture};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::UserConnectionsActor;
use crate::auth::denylist::Subject;
use crate::backplane::{EntityMessage, Request};
use crate::delivery::peer::Peer;
use crate::delivery::work::Workload;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, InstanceId, UserId};
use crate::rules::ownership::{Ownership, Retirement, Retiring, Seat};

/// An entity that holds seats has admitted the user, or was restored with them as a member.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Reserve {
    pub user: UserId,
    pub arbiter: Option<ArbiterHandle>,
    pub reservation: Reservation,
}

pub(crate) struct Reservation {
    pub seat: Seat,
    pub instance: InstanceId,
    /// The connection through which the user is a member, unless they are away.
    pub member: Option<ConnectionId>,
    /// Until when the seat is held, while the user is away. It closes as the membership ends.
    pub away_until: watch::Receiver<Option<Instant>>,
    /// It is new, or its commit failed and is made again when the node has recovered.
    pub is_unrecorded: bool,
    /// Is dropped once the seat is in the record, and the user's newest connection knows of it.
    pub recording: Option<DropGuard>,
}

/// This connection came back before its seat's entity did, and is to take the seat now.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct TakeSeat(pub ConnectionId, pub Seat);

impl Handler<Reserve> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, Reserve { reservation, .. }: Reserve, ctx: &mut Context<Self>) {
        let (id, away_until) = (reservation.seat.id, reservation.away_until.clone());
        let membership = work_while_away(self.workload.clone(), id, away_until);
        ctx.spawn(membership.into_actor(self).map(move |(), actor, ctx| {
            if actor.reservation(id).is_some_and(|it| !it.seat.is_kicked) {
                actor.release_seat(id, ctx);
            }
        }));
        self.handover.handle_hold();
        self.reservations.push(reservation);
        self.record_seats(ctx);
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

/// Replies with the user's seats in entities of this node.
#[derive(Message)]
#[rtype("Vec<Seat>")]
pub(crate) struct ListSeats;

impl Handler<ListSeats> for UserConnectionsActor {
    type Result = Vec<Seat>;

    fn handle(&mut self, _: ListSeats, _: &mut Context<Self>) -> Vec<Seat> {
        let is_held = |it: &&Reservation| it.away_until.has_changed().is_ok();
        self.reservations
            .iter()
            .filter(is_held)
            .map(|it| it.seat.clone())
            .collect()
    }
}

impl Handler<TakeSeat> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, TakeSeat(connection, seat): TakeSeat, _: &mut Context<Self>) {
        let Some(peer) = self.attached(connection).map(|it| it.peer.clone()) else {
            return;
        };
        if !self.handover.is_served(connection) {
            // It takes the seat as it connects.
            return (self.workload.held_seats.lock()).push((seat.hub, seat.entity));
        }
        let entities = self.backplane.entities();
        let answered = entities.return_to_seat(&peer, seat.entity);
        actix::spawn(async move {
            let _ = answered.await;
            // Its cleanup may have run before it was a member.
            if peer.retired().is_some() {
                let _ = entities.leave(&peer, seat.entity).await;
            }
        });
    }
}

impl UserConnectionsActor {
    fn reservation(&self, id: ConnectionId) -> Option<&Reservation> {
        self.reservations.iter().find(|it| it.seat.id == id)
    }

    /// Commits the seats that are not in the record yet.
    pub(super) fn record_seats(&mut self, ctx: &mut Context<Self>) {
        let mut unrecorded = Vec::new();
        for it in &mut self.reservations {
            if std::mem::take(&mut it.is_unrecorded) {
                let recording = it.recording.take();
                unrecorded.push((it.seat.clone(), it.instance.clone(), it.member, recording));
            }
        }
        for (seat, instance, member, recording) in unrecorded {
            let reserved = seat.clone();
            let change = move |record: &mut Ownership| record.reserve(&reserved, &instance);
            self.change_ownership(ctx, change, move |actor, outcome, ctx| {
                match outcome {
                    Ok(Ok(connection)) if connection == member => {}
                    Ok(Ok(None)) => {}
                    Ok(Ok(Some(connection))) => actor.offer_seat(connection, seat, recording, ctx),
                    Ok(Err(why)) => actor.end_seat(seat.id, why, ctx),
                    Err(_) => (actor.reservations.iter_mut())
                        .for_each(|it| it.is_unrecorded |= it.seat.id == seat.id),
                }
                actor.end_denied_seats(None, ctx);
            });
        }
    }

    /// If this is lost, the connection's first command takes the seat instead.
    fn offer_seat(
        &mut self,
        connection: ConnectionId,
        seat: Seat,
        recording: Option<DropGuard>,
        ctx: &mut Context<Self>,
    ) {
        if self.attached(connection).is_some() {
            return self.handle(TakeSeat(connection, seat), ctx);
        }
        let backplane = self.backplane.clone();
        let request = Request::TakeSeat(self.user.clone(), connection, seat);
        actix::spawn(async move {
            backplane.broadcast(request).await;
            drop(recording);
        });
    }

    /// The entity has this in its mailbox before any successor is served, so nobody waits for it.
    pub(super) fn end_seat(&mut self, id: ConnectionId, why: CloseReason, ctx: &mut Context<Self>) {
        if let Some(reservation) = self.reservation(id) {
            self.tell_entity(&reservation.seat, why);
            self.release_seat(id, ctx);
        }
    }

    fn tell_entity(&self, seat: &Seat, why: CloseReason) {
        let end = EntityMessage::EndSeat(self.user.clone(), seat.id, why);
        self.backplane.directory().send(seat.entity, end);
    }

    fn release_seat(&mut self, id: ConnectionId, ctx: &mut Context<Self>) {
        let released = self.reservations.extract_if(.., |it| it.seat.id == id);
        if released.count() > 0 {
            // If this is not committed, the node's recovery removes the entry.
            let change = move |record: &mut Ownership| record.unregister(id);
            self.change_ownership(ctx, change, |actor, _, ctx| actor.release_hold(ctx));
        }
    }

    fn seat_ids(&self, wanted: impl Fn(&Reservation) -> bool) -> Vec<ConnectionId> {
        let reservations = self.reservations.iter().filter(|it| wanted(it));
        reservations.map(|it| it.seat.id).collect()
    }

    /// Ends every seat. Nothing else would tell a user who is away of a kick, so their seat stays in
    /// the record for as long as it would have been held.
    pub(super) fn evict_from_seats(&mut self, why: CloseReason, ctx: &mut Context<Self>) {
        let keeps = why == CloseReason::Kicked && !self.env.shutdown.is_draining();
        let mut kicked = Vec::new();
        for reservation in self.reservations.iter_mut().filter(|_| keeps) {
            if let Some(until) = *reservation.away_until.borrow() {
                let id = reservation.seat.id;
                let time = until.saturating_duration_since(Instant::now());
                ctx.run_later(time, move |actor, ctx| actor.release_seat(id, ctx));
                reservation.seat.is_kicked = true;
                kicked.push(id);
            }
        }
        for reservation in &self.reservations {
            self.tell_entity(&reservation.seat, why);
        }
        for id in self.seat_ids(|it| !kicked.contains(&it.seat.id)) {
            self.release_seat(id, ctx);
        }
        if !kicked.is_empty() {
            self.change_ownership(ctx, move |record| record.mark_kicked(&kicked), |_, _, _| {});
        }
    }

    /// A drain does not wait for those who were kicked.
    pub(super) fn forget_kicks(&mut self, ctx: &mut Context<Self>) {
        for id in self.seat_ids(|it| it.seat.is_kicked) {
            self.release_seat(id, ctx);
        }
    }

    /// Ends the seats that a ban or a revocation has reached. Only the record knows which token an
    /// absent user had last, on whichever node, so it is read afresh.
    pub(super) fn review_seats(&mut self, revoked: Option<String>, ctx: &mut Context<Self>) {
        if self.reservations.iter().any(Reservation::is_away) {
            let then = |actor: &mut Self, _, ctx: &mut _| actor.end_denied_seats(revoked, ctx);
            self.change_ownership(ctx, |_| (), then);
        }
    }

    /// A token that its issuer has `revoked` is not in the denylist.
    fn end_denied_seats(&mut self, revoked: Option<String>, ctx: &mut Context<Self>) {
        let now = self.env.clock.now();
        let is_denied = |subject| self.denylist.get(&subject, now).is_some();
        let is_revoked =
            |id: &str| revoked.as_deref() == Some(id) || is_denied(Subject::Token(id.into()));
        if is_denied(Subject::User(self.user.clone())) {
            self.evict_from_seats(CloseReason::Banned, ctx);
        } else if self.stored.record.token_id().is_some_and(is_revoked) {
            // A connected member's seat ends with their connection, if that has the token.
            for id in self.seat_ids(Reservation::is_away) {
                self.end_seat(id, CloseReason::TokenRevoked, ctx);
            }
        }
    }

    /// Gives a connection that has just been registered the seats that are held for it, or tells
    /// it of a kick that it has missed.
    pub(super) fn welcome_back(&mut self, peer: &Peer, ctx: &mut Context<Self>) {
        let record = &self.stored.record;
        let seats = record.seats().map(|seat| (seat.hub.clone(), seat.entity));
        *self.workload.held_seats.lock() = seats.collect();
        for connection in record.untold_kicks(&peer.login.instance) {
            peer.retire(CloseReason::Kicked);
            let why = Retirement::Reconnected;
            self.replace(Retiring { connection, why }, ctx);
        }
    }
}

impl Reservation {
    fn is_away(&self) -> bool {
        self.away_until.borrow().is_some()
    }
}
