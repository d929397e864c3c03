//! A node's hold on an entity's id. Taking an entity over raises the epoch in its record, and every
//! save names its epoch, so an older copy can save nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Entities, Task};
use crate::error::hub::HubError;
use crate::rules::ids::{EntityId, NodeId};

/// What the store holds of an entity.
#[derive(Clone, Default)]
pub(crate) struct Record {
    /// `None` once the entity's node has let it go, and in a claim that is not confirmed yet.
    pub node: Option<NodeId>,
    pub version: Version,
    /// Empty unless the entity is saved.
    pub snapshot: Arc<[u8]>,
}

/// The default stands for no record.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// A time, so that it still orders an entity's nodes after the record itself was lost.
    pub epoch: u64,
    /// Counts the saves of the epoch.
    pub save: u64,
}

pub(crate) enum SaveError {
    /// Another node has the entity now.
    Superseded,
    /// Nothing was stored.
    Refused(HubError),
}

pub(crate) enum Unrestored {
    /// This node cannot read the snapshot, for this reason.
    Unreadable(String),
    Unavailable(HubError),
}

/// An id that no other node can claim, until this is dropped or this node dies. The record goes
/// with it, unless it holds a snapshot.
pub(crate) struct Claim {
    entities: Arc<dyn Entities>,
    id: EntityId,
    node: NodeId,
    version: Version,
    has_record: bool,
}

impl dyn Entities {
    /// Claims an id that has no record. `None` if it is taken.
    pub async fn claim(
        self: &Arc<Self>,
        id: EntityId,
        is_saved: bool,
    ) -> Result<Option<Claim>, HubError> {
        self.claim_from(id, Record::default(), is_saved).await
    }

    /// Starts an orphan on this node, and says whether it has. One that saved nothing is removed.
    pub async fn restore(
        self: &Arc<Self>,
        id: EntityId,
        record: Record,
    ) -> Result<bool, Unrestored> {
        if let Some(node) = record.node.filter(|_| record.snapshot.is_empty()) {
            self.clone().remove(id, node, record.version.epoch).await;
            return Ok(false);
        }
        let launch = self.directory().read(id, &record.snapshot);
        let launch = launch.map_err(Unrestored::Unreadable)?;
        let claim = self.claim_from(id, record, true).await;
        Ok(claim
            .map_err(Unrestored::Unavailable)?
            .map(launch)
            .is_some())
    }

    async fn claim_from(
        self: &Arc<Self>,
        id: EntityId,
        mut record: Record,
        is_saved: bool,
    ) -> Result<Option<Claim>, HubError> {
        let (seen, directory) = (record.version, self.directory());
        let version = directory.version_after(seen);
        (record.node, record.version) = (None, version);
        match directory.claims.entry(id) {
            dashmap::Entry::Occupied(_) => return Ok(None),
            dashmap::Entry::Vacant(free) => drop(free.insert(record)),
        }
        // Made first, so that a caller who stops waiting leaves nothing behind.
        let claim = Claim {
            entities: self.clone(),
            id,
            node: self.node(),
            version,
            has_record: is_saved || self.records_unsaved(),
        };
        claim.take(seen).await
    }
}

impl Claim {
    pub fn epoch(&self) -> u64 {
        self.version.epoch
    }

    pub fn save(&mut self, snapshot: Vec<u8>, may_fail: bool) -> Task<Result<(), SaveError>> {
        self.store(Some(self.node), snapshot, may_fail)
    }

    /// Saves, and offers the entity to a node, or with `None` leaves it to any. Gives the claim back
    /// if the entity is still this node's, because it could not be saved or was not taken.
    pub async fn hand_over(mut self, snapshot: Vec<u8>, to: Option<NodeId>) -> Option<Self> {
        let entities = self.entities.clone();
        match self.store(to.map(|_| self.node), snapshot, false).await {
            Ok(()) => {}
            Err(SaveError::Superseded) => return None,
            Err(SaveError::Refused(_)) => return Some(self),
        }
        let seen = self.version;
        if entities.clone().offer(self.id, seen, to?).await {
            return None;
        }
        // The offer may yet arrive, so only the store can say who has the entity.
        self.version = entities.directory().version_after(seen);
        self.take(seen).await.ok()?
    }

    async fn take(self, seen: Version) -> Result<Option<Self>, HubError> {
        let entities = self.entities.clone();
        let take = || entities.clone().take(self.id, seen, self.version.epoch);
        if self.has_record && !take().await? {
            return Ok(None);
        }
        if let Some(mut record) = entities.directory().claims.get_mut(&self.id) {
            (record.node, record.version) = (Some(self.node), self.version);
        }
        Ok(Some(self))
    }

    /// Removes the record, with its snapshot.
    pub async fn remove_record(&self) {
        let claims = &self.entities.directory().claims;
        // So that nothing writes it back meanwhile.
        claims.insert(self.id, Record::default());
        self.begin_removal().await;
    }

    fn begin_removal(&self) -> Task<()> {
        let entities = self.entities.clone();
        entities.remove(self.id, self.node, self.version.epoch)
    }

    fn store(
        &mut self,
        node: Option<NodeId>,
        snapshot: Vec<u8>,
        may_fail: bool,
    ) -> Task<Result<(), SaveError>> {
        self.version.save += 1;
        let record = Record {
            node,
            version: self.version,
            snapshot: snapshot.into(),
        };
        let (entities, id) = (self.entities.clone(), self.id);
        Box::pin(async move {
            entities.clone().save(id, record.clone(), may_fail).await?;
            let claims = &entities.directory().claims;
            let is_same_claim = |it: &Record| it.version.epoch == record.version.epoch;
            if let Some(mut stored) = claims.get_mut(&id).filter(|it| is_same_claim(it)) {
                *stored = record;
            }
            Ok(())
        })
    }
}

impl Drop for Claim {
    /// In this order, the removal cannot undo this node's next claim of the id.
    fn drop(&mut self) {
        let claims = &self.entities.directory().claims;
        let is_bare = |it: &Record| it.snapshot.is_empty() && it.version == self.version;
        if self.has_record && claims.get(&self.id).is_some_and(|it| is_bare(&it)) {
            drop(self.begin_removal());
        }
        claims.remove(&self.id);
    }
}
