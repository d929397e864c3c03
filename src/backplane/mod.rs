//! Everything that differs between a single server and a cluster.
//!
//! The layers above hold a [`Backplane`] and never ask which kind it is. Each of its four parts
//! has a file, with the trait and [`SingleNode`]'s implementation. `cluster` has the other one.

mod claims;
mod directory;
mod entities;
mod groups;
mod listing;
mod nodes;
mod ownership;
pub(crate) mod page;
pub(crate) mod store;

pub(crate) use self::claims::Claim;
pub(crate) use self::directory::{
    Answer, Ask, Caller, Command, Directory, EntityMessage, Intent, Leave, MemberLink, NodeNews,
    Origin, RemoteUpdate, ReplayPosition,
};
pub(crate) use self::entities::EntityRouting;
pub(crate) use self::groups::GroupRouting;
pub(crate) use self::listing::{EntityQuery, EntityReport, MemberReport};
pub(crate) use self::nodes::{Evict, Nodes, Request};
pub(crate) use self::ownership::{OwnershipStore, StoredOwnership};
use self::store::{Store, StoreError};
use crate::delivery::groups::Groups;
use crate::rules::ids::NodeId;

pub(crate) trait Backplane:
    OwnershipStore + GroupRouting + EntityRouting + Nodes + Send + Sync
{
}

/// The other nodes cannot be reached, or contact was lost before their answer.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the cluster's Redis cannot be reached, or refused the request")]
pub(crate) struct Unavailable;

/// Why something that must outlast this process was not stored.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum NotStored {
    #[error(transparent)]
    Cluster(#[from] Unavailable),
    #[error(transparent)]
    Disk(#[from] StoreError),
}

/// The backplane of a server that runs alone.
pub(crate) struct SingleNode {
    id: NodeId,
    store: Store,
    groups: Groups,
    directory: Directory,
    last_entity_id: std::sync::atomic::AtomicU64,
}

impl SingleNode {
    pub fn new(store: Store) -> Self {
        Self {
            id: NodeId(rand::random()),
            store,
            groups: Groups::default(),
            directory: Directory::default(),
            last_entity_id: 0.into(),
        }
    }
}

impl Backplane for SingleNode {}
