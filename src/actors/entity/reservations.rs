//! The entity's side of its members' reservations. Their users' actors own the other side.
//!
//! A reservation is made at admission, and not when the link drops, because the member's node may
//! be what has failed.

use std::time::Duration;

use actix::Arbiter;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::EntityActor;
use crate::actors::user::{self, Reserve};
use crate::backplane::{Answer, Claim};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, InstanceId, UserId};
use crate::rules::ownership::Seat;

/// The pauses before each look at whether the next node has recorded a seat, in milliseconds.
const PAUSES: [u64; 5] = [20, 50, 200, 750, 2000];

/// Dropping it gives the reservation up.
pub(super) struct Reservation {
    id: ConnectionId,
    epoch: u64,
    instance: InstanceId,
    away_until: watch::Sender<Option<Instant>>,
    recorded: CancellationToken,
}

impl EntityActor {
    pub(super) fn update_reservations(&mut self) {
        for user in std::mem::take(&mut self.members.changed) {
            let table = self.members.table();
            let Some(instance) = table.holder(&user) else {
                self.reservations.remove(&user);
                continue;
            };
            let until = table.away_until(&user).map(|age| self.members.origin + age);
            if let Some(kept) = self.reservations.get(&user)
                && kept.instance == *instance
            {
                kept.away_until.send_replace(until);
            } else {
                // An older one goes only after this one is sent to take its place in the record.
                let reservation = self.reserve(&user, instance, until);
                self.reservations.insert(user, reservation);
            }
        }
    }

    fn reserve(&self, user: &UserId, instance: &InstanceId, until: Option<Instant>) -> Reservation {
        let (opened, node) = (self.env().clock.now(), self.backplane().node_id());
        let (table, (hub, kind)) = (self.members.table(), self.members.name);
        let ours = Reservation {
            id: ConnectionId { opened, node },
            epoch: self.claim.as_ref().map_or(0, Claim::epoch),
            instance: instance.clone(),
            away_until: watch::Sender::new(until),
            recorded: CancellationToken::new(),
        };
        self.supervisor.do_send(Reserve {
            user: user.clone(),
            arbiter: Arbiter::try_current(),
            reservation: user::Reservation {
                seat: Seat {
                    id: ours.id,
                    hub: hub.into(),
                    kind: kind.into(),
                    follows_user: table.follows_user(user),
                    entity: self.id,
                    epoch: ours.epoch,
                    is_kicked: false,
                },
                instance: instance.clone(),
                member: table.connections_of(user).first().copied(),
                away_until: ours.away_until.subscribe(),
                is_unrecorded: true,
                recording: Some(ours.recorded.clone().drop_guard()),
            },
        });
        ours
    }

    /// Holds back the answer to a departure until the user's seat is recorded. A successor waits
    /// for that departure, and must then find the seat.
    pub(super) fn once_recorded(
        &self,
        user: &UserId,
        asker: oneshot::Sender<Answer>,
    ) -> oneshot::Sender<Answer> {
        let recorded = self.reservations.get(user).map(|it| &it.recorded);
        let Some(recorded) = recorded.filter(|it| !it.is_cancelled()).cloned() else {
            return asker;
        };
        let (relay, answer) = oneshot::channel();
        actix::spawn(async move {
            recorded.cancelled().await;
            answer.await.map(|answer| asker.send(answer))
        });
        relay
    }

    /// After a move, keeps each reservation until the next node's has taken its place in the
    /// record. A user who connected between the two would find no seat there.
    pub(super) fn pass_reservations_on(&mut self) {
        for (user, reservation) in std::mem::take(&mut self.reservations) {
            let (backplane, entity) = (self.backplane().clone(), self.id);
            actix::spawn(async move {
                for pause in PAUSES {
                    sleep(Duration::from_millis(pause)).await;
                    let record = backplane.shared_ownership(&user).await;
                    let seat = record.seats().find(|seat| seat.entity == entity);
                    if seat.is_none_or(|seat| seat.epoch > reservation.epoch) {
                        break;
                    }
                }
                drop(reservation);
            });
        }
    }

    pub(super) fn handle_end_of_reservation(
        &mut self,
        user: &UserId,
        id: ConnectionId,
        reason: CloseReason,
    ) {
        // A forced stop lets its users go, and the next process holds a saved entity's seats.
        let is_kept = reason == CloseReason::ShuttingDown && self.saving.is_some();
        if !is_kept && self.reservations.get(user).is_some_and(|it| it.id == id) {
            self.end_seat(user, reason);
        }
    }
}
