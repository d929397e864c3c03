//! Everything that differs between a single server and a cluster.
//!
//! The layers above hold a [`Backplane`] and never ask which kind it is. Each of its four parts
//! has a file, with the trait and [`SingleNode`]'s implementation. `cluster` has the other one.
//! A method's default is what a single server does.

mod entities;
mod groups;
mod nodes;
mod ownership;
pub(crate) mod page;
mod refresh;
pub(crate) mod store;

use std::sync::Arc;

use self::entities::LocalEntities;
pub(crate) use self::entities::{
    Answer, Ask, Call, Caller, Claim, Command, Directory, Entities, EntityMessage, EntityQuery,
    EntityReport, Feed, Intent, Launch, Leave, MemberReport, NodeNews, Parcel, Position, Receiver,
    Recipients, Record, Remains, Restorer, SaveError, Task, Ticket, Unrestored, Update, Version,
};
pub(crate) use self::groups::GroupRouting;
pub(crate) use self::nodes::{Evict, Nodes, Request};
pub(crate) use self::ownership::{OwnershipStore, StoredOwnership};
pub(crate) use self::refresh::Refresh;
use self::store::{Store, StoreError};
use crate::delivery::groups::Groups;
use crate::environment::Environment;
use crate::rules::ids::NodeId;

pub(crate) trait Backplane: OwnershipStore + GroupRouting + Nodes + Send + Sync {
    fn entities(&self) -> Arc<dyn Entities>;

    /// The entities that live on this node.
    fn directory(&self) -> &Directory;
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
    entities: Arc<LocalEntities>,
}

impl SingleNode {
    pub fn new(env: &Arc<Environment>, store: Store) -> Self {
        let id = NodeId(rand::random());
        Self {
            id,
            entities: Arc::new(LocalEntities::new(env.clone(), id, store.clone())),
            store,
            groups: Groups::default(),
        }
    }
}

impl Backplane for SingleNode {
    fn entities(&self) -> Arc<dyn Entities> {
        self.entities.clone()
    }

    fn directory(&self) -> &Directory {
        self.entities.directory()
    }
}
