//! A connection's side of being a member of an entity.

use serde::{Deserialize, Serialize};

use super::peer::Peer;
use super::push::Push;
use super::work::Work;
use crate::rules::ids::EntityId;

/// A connection's own record of being a member.
pub(crate) struct Membership {
    pub entity: EntityId,
    pub kind: String,
    pub if_lost: Push,
    _work: Work,
}

/// What an entity tells a member's connection.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum MemberUpdate {
    Admitted {
        kind: String,
        if_lost: Push,
    },
    Event(Push),
    /// The membership has ended, and the entity has told the client whatever it should know.
    Removed,
    /// The membership has ended, and the client gets `if_lost`.
    Lost,
}

impl MemberUpdate {
    pub fn apply(self, entity: EntityId, peer: &Peer) {
        match self {
            Self::Admitted { kind, if_lost } => peer.add_membership(Membership {
                entity,
                kind,
                if_lost,
                _work: peer.workload.begin(peer.id()),
            }),
            Self::Event(event) => peer.send(&event),
            Self::Removed => drop(peer.remove_membership(entity)),
            Self::Lost => peer.lose_membership(entity),
        }
    }
}
