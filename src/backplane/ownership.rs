//! Where users' ownership records are committed. The user's actor runs the rule and serialises it.

use std::time::Duration;

use futures_util::future::{FutureExt, LocalBoxFuture, ready};
use rusqlite::OptionalExtension;
use tokio::time::timeout;

use super::store::StoreError;
use super::{SingleNode, Unavailable};
use crate::rules::ids::{ConnectionId, UserId};
use crate::rules::ownership::{MEMORY, Ownership, Retiring};
use crate::signalr::{Layout, msgpack};
use crate::telemetry::STRAY_ERRORS;

/// A login waits this long for the store, and then goes ahead without what it remembers.
const LOAD_DEADLINE: Duration = Duration::from_secs(5);
/// How long the store keeps the memory of a user who was still online, should the process be killed.
const ONLINE_MEMORY: Duration = Duration::from_secs(24 * 60 * 60);

/// A record as it was last committed or read.
#[derive(Clone, Default)]
pub(crate) struct StoredOwnership {
    pub record: Ownership,
    /// What the store holds of it, by which a change on either side is noticed.
    pub bytes: Box<[u8]>,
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
    fn shared_ownership<'a>(&'a self, _: &'a UserId) -> LocalBoxFuture<'a, Ownership> {
        ready(Ownership::default()).boxed_local()
    }

    /// Resolves once another node has retired and cleaned up a connection, or has died.
    fn replace_remote(&self, _: UserId, _: Retiring) -> LocalBoxFuture<'_, ()> {
        ready(()).boxed_local()
    }
}

/// The actor's copy is the only one, but for its memory of displaced instances.
impl OwnershipStore for SingleNode {
    fn change_ownership<'a>(
        &'a self,
        user: &'a UserId,
        mut known: StoredOwnership,
        _: &'a [ConnectionId],
        change: &'a mut dyn FnMut(&mut Ownership),
    ) -> LocalBoxFuture<'a, Result<StoredOwnership, Unavailable>> {
        Box::pin(async move {
            let mut record = known.record.clone();
            change(&mut record);
            let has_new_owner = record.owner().is_some() && record.owner() != known.record.owner();
            if has_new_owner && let Some((memory, bytes)) = self.load_memory(user).await {
                known.record.recall(&memory);
                (record, known.bytes) = (known.record.clone(), bytes.into());
                change(&mut record);
            }
            let bytes = self.save_memory(user, &record, &known.bytes).into();
            Ok(StoredOwnership { record, bytes })
        })
    }
}

/// The store carries [`Ownership::memory`] to the user's next actor, in this process or another.
impl SingleNode {
    async fn load_memory(&self, user: &UserId) -> Option<(Ownership, Vec<u8>)> {
        let user = user.clone();
        let read = self.store.read(move |store| {
            let query = "SELECT memory FROM displaced WHERE user = ? AND until > unixepoch()";
            let row = store.query_row(query, [user.as_str()], |row| row.get::<_, Vec<u8>>(0));
            row.optional()
        });
        let read = timeout(LOAD_DEADLINE, read).await.ok()?;
        let bytes = read.map_err(complain).ok()???;
        Some((msgpack::from_slice(&bytes).ok()?, bytes))
    }

    /// Gives what the store will hold. Nobody waits for the write.
    fn save_memory(&self, user: &UserId, record: &Ownership, stored: &[u8]) -> Vec<u8> {
        let encode = |memory| msgpack::to_vec(&memory, Layout::Named).ok();
        let bytes = record.memory().and_then(encode).unwrap_or_default();
        if bytes != stored {
            let (user, memory) = (user.clone(), bytes.clone());
            let seconds = match record.owner() {
                _ if memory.is_empty() => 0,
                Some(_) => ONLINE_MEMORY.as_secs() as i64,
                None => MEMORY.as_secs() as i64,
            };
            let written = self.store.write(move |store| {
                let insert = "REPLACE INTO displaced VALUES (?, ?, unixepoch() + ?)";
                store.execute(insert, (user.as_str(), memory, seconds))?;
                store.execute("DELETE FROM displaced WHERE until <= unixepoch()", [])
            });
            actix::spawn(written.map(|written| written.map_err(complain)));
        }
        bytes
    }
}

fn complain(error: StoreError) {
    let complaint = format_args!("a displaced game may log its user out again: {error}");
    if let Some(text) = STRAY_ERRORS.spend(complaint) {
        log::error!("{text}");
    }
}
