//! Where users' ownership records are committed. The user's actor runs the rule and serialises it.

use futures_util::future::{FutureExt, LocalBoxFuture, ok, ready};

use super::{SingleNode, Unavailable};
use crate::rules::ids::{ConnectionId, UserId};
use crate::rules::ownership::{Ownership, Retiring};

/// A record as it was last committed or read.
#[derive(Clone, Default)]
pub(crate) struct StoredOwnership {
    pub record: Ownership,
    /// The stored form, by which a cluster tells whether another node has changed the record since.
    pub bytes: Vec<u8>,
}

pub(crate) trait OwnershipStore {
    /// Applies `change` to the user's record in one atomic step. It may run more than once, and
    /// the last run counts. `live` are the user's connections on this node that hold hub state.
    fn change_ownership<'a>(
        &'a self,
        user: &'a UserId,
        known: StoredOwnership,
        live: &'a [ConnectionId],
        change: &'a mut dyn FnMut(&mut Ownership),
    ) -> LocalBoxFuture<'a, Result<StoredOwnership, Unavailable>>;

    /// The user's record as other nodes have left it. It is empty if it cannot be read.
    fn shared_ownership<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, Ownership>;

    /// Resolves once another node has retired and cleaned up a connection, or has died.
    fn replace_remote(&self, user: UserId, old: Retiring) -> LocalBoxFuture<'_, ()>;
}

/// The actor's copy is the only one.
impl OwnershipStore for SingleNode {
    fn change_ownership<'a>(
        &'a self,
        _: &'a UserId,
        mut known: StoredOwnership,
        _: &'a [ConnectionId],
        change: &'a mut dyn FnMut(&mut Ownership),
    ) -> LocalBoxFuture<'a, Result<StoredOwnership, Unavailable>> {
        change(&mut known.record);
        ok(known).boxed_local()
    }

    fn shared_ownership<'a>(&'a self, _: &'a UserId) -> LocalBoxFuture<'a, Ownership> {
        ready(Ownership::default()).boxed_local()
    }

    fn replace_remote(&self, _: UserId, _: Retiring) -> LocalBoxFuture<'_, ()> {
        ready(()).boxed_local()
    }
}
