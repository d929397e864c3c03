//! The seats that entities would hold for the owner if its link dropped.
//!
//! A seat keeps the `ConnectionState` alive while the user is away. Its id names the entity's node,
//! as a connection's id names its own, so it is retired, restored and swept in the same way.

use serde::{Deserialize, Serialize};

use super::{ConnectionState, Ownership};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, HubName, InstanceId, Stamp};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub id: ConnectionId,
    pub hub: HubName,
    pub kind: Box<str>,
    pub entity: EntityId,
    /// Rises each time that the entity moves or is restored.
    pub epoch: u64,
    /// A displacement passes the seat to the new instance, and does not end it.
    pub follows_user: bool,
    /// The user was kicked while away. The seat has ended, and stays only until they are told.
    pub is_kicked: bool,
}

impl Ownership {
    /// Records a seat for `instance`, in place of any from before the entity moved or was restored.
    /// Gives the instance's connection to the seat's hub, or else why the seat must end.
    pub fn reserve(
        &mut self,
        seat: &Seat,
        instance: &InstanceId,
    ) -> Result<Option<ConnectionId>, CloseReason> {
        let is_displaced = self.displacer(instance).is_some();
        if is_displaced && !seat.follows_user {
            return Err(CloseReason::Displaced);
        }
        let nobody = InstanceId::nobody();
        let instance = if is_displaced { &nobody } else { instance };
        // The state was lost with the entity's node. Any claim from a real login is newer.
        let restored = || ConnectionState::new(instance, Stamp(0));
        let state = self.state.get_or_insert_with(restored);
        let is_same = |held: &Seat| held.entity == seat.entity;
        if state.instance.is_nobody() {
            state.instance = instance.clone();
        }
        if state.instance != *instance && !seat.follows_user {
            return Err(CloseReason::Displaced);
        }
        if state.seats.iter().any(|it| it.is_kicked && is_same(it)) {
            return Err(CloseReason::Kicked);
        }
        // The entity's last node may commit after its next.
        let is_newer = |held: &Seat| is_same(held) && held.epoch > seat.epoch;
        if !state.seats.iter().any(is_newer) {
            state.seats.retain(|held| !is_same(held));
            state.seats.push(seat.clone());
        }
        Ok(state.connection_to(&seat.hub))
    }

    /// The seats that have not ended.
    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        let seats = self.state.iter().flat_map(|state| &state.seats);
        seats.filter(|seat| !seat.is_kicked)
    }

    /// Whether the owner has a seat on a hub to which it has no connection.
    pub fn awaits_return(&self) -> bool {
        let connection = |seat: &Seat| self.state.as_ref()?.connection_to(&seat.hub);
        self.seats().any(|seat| connection(seat).is_none())
    }

    pub fn mark_kicked(&mut self, ids: &[ConnectionId]) {
        for seat in self.state.iter_mut().flat_map(|state| &mut state.seats) {
            seat.is_kicked |= ids.contains(&seat.id);
        }
    }

    /// The seats that `instance` was kicked from while away.
    pub fn untold_kicks(&self, instance: &InstanceId) -> Vec<ConnectionId> {
        let state = self.state.iter().filter(|it| it.instance == *instance);
        let seats = state.flat_map(|state| &state.seats);
        seats.filter(|it| it.is_kicked).map(|it| it.id).collect()
    }

    /// Whether nothing is left of the owner but a kick that it has yet to be told of.
    pub(super) fn owner_was_kicked(&self) -> bool {
        self.state.iter().all(|state| state.hubs.is_empty()) && self.seats().next().is_none()
    }
}
