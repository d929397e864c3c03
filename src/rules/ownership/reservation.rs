//! Reservations: how a user's [`Ownership`] remembers the entities that would hold their place.
//!
//! A reservation stands among the owner's connections, under a name that no hub has, with an id of
//! the entity's node. So it keeps the `ConnectionState` alive while the user is away, and every
//! release displaces, restores and sweeps it as it does a connection.

use super::Ownership;
use crate::rules::ids::{ConnectionId, EntityId, HubName, InstanceId};

/// The name of a reservation whose user was kicked while away, and has yet to be told.
const KICKED: &str = "#kicked";

impl Ownership {
    /// Does nothing unless `instance` owns the user.
    pub fn reserve(
        &mut self,
        id: ConnectionId,
        instance: &InstanceId,
        hub: &str,
        entity: EntityId,
    ) {
        if let Some(state) = self.state.as_mut().filter(|it| it.instance == *instance) {
            state.hubs.push((format!("#{} {hub}", entity.0).into(), id));
        }
    }

    /// The entities in which the owner has a reservation, each with its hub.
    pub fn reserved_entities(&self) -> Vec<(HubName, EntityId)> {
        let reservation = |(name, _): &(HubName, _)| {
            let (entity, hub) = name.strip_prefix('#')?.split_once(' ')?;
            Some((hub.into(), EntityId(entity.parse().ok()?)))
        };
        let entries = self.state.iter().flat_map(|state| &state.hubs);
        entries.filter_map(reservation).collect()
    }

    /// Whether the owner has a reservation on a hub to which it has no connection.
    pub fn awaits_return(&self) -> bool {
        let entries = || self.state.iter().flat_map(|state| &state.hubs);
        let mut reserved = self.reserved_entities().into_iter();
        reserved.any(|(hub, _)| entries().all(|(name, _)| *name != hub))
    }

    pub fn mark_kicked(&mut self, reservations: &[ConnectionId]) {
        let entries = self.state.iter_mut().flat_map(|state| &mut state.hubs);
        for (name, _) in entries.filter(|(_, id)| reservations.contains(id)) {
            *name = KICKED.into();
        }
    }

    /// The reservations that say that `instance` was kicked while away.
    pub fn untold_kicks(&self, instance: &InstanceId) -> Vec<ConnectionId> {
        let state = self.state.iter().filter(|it| it.instance == *instance);
        let kicks = state
            .flat_map(|state| &state.hubs)
            .filter(|(name, _)| **name == *KICKED);
        kicks.map(|(_, id)| *id).collect()
    }

    /// Whether nothing is left of the owner but a kick that it has yet to be told of.
    pub(super) fn owner_was_kicked(&self) -> bool {
        let mut entries = self.state.iter().flat_map(|state| &state.hubs);
        entries.all(|(name, _)| **name == *KICKED)
    }
}
