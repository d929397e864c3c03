//! Each entity's record is a hash, `entity:<id>`, with its `node`, `epoch`, `save` and `snapshot`.
//! The set `{home}:entities-of:<node>` lists what to look at when that node has gone.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::ClusterEntities;
use crate::backplane::{EntityMessage, NodeNews, Record, SaveError, Task, Unavailable, Version};
use crate::cluster::format::parse_node;
use crate::cluster::redis::{Lua, command};
use crate::error::hub::HubError;
use crate::rules::ids::{EntityId, NodeId};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How many records are written back at once.
const CONCURRENCY: usize = 128;
const REMEMBERED_REMOVALS: usize = 4096;

/// The records that this node removed last, with their nodes and epochs. A Redis that goes back to older
/// data would bring their entities back.
pub(super) type Removed = VecDeque<(EntityId, NodeId, u64)>;

impl ClusterEntities {
    pub(super) fn index_of(&self, node: NodeId) -> String {
        self.redis.names.home(&format!("entities-of:{node}"))
    }

    fn key_of(&self, id: EntityId) -> [String; 1] {
        [self.redis.names.key("entity", id)]
    }

    pub(super) async fn read_record(
        &self,
        id: EntityId,
        with_snapshot: bool,
    ) -> Result<Option<Record>, Unavailable> {
        // A field that is never set keeps the answer's shape.
        let last = if with_snapshot { "snapshot" } else { "-" };
        let read = command("HMGET", (&self.key_of(id), "node", "epoch", "save", last));
        type Fields = (Option<Vec<u8>>, Option<u64>, Option<u64>, Option<Vec<u8>>);
        let (node, epoch, save, snapshot): Fields = self.redis.query(read).await?;
        Ok(epoch.zip(save).map(|(epoch, save)| Record {
            node: node.and_then(|node| parse_node(&node)),
            version: Version { epoch, save },
            snapshot: snapshot.unwrap_or_default().into(),
        }))
    }

    pub(super) fn list(
        &self,
        id: EntityId,
    ) -> impl Future<Output = Result<(), Unavailable>> + use<> {
        self.redis
            .query(command("SADD", (self.index_of(self.nodes.me()), id.0)))
    }

    pub(super) fn unlist(&self, id: EntityId) {
        let remove = command("SREM", (self.index_of(self.nodes.me()), id.0));
        let still_listed = self.still_listed.clone();
        self.redis.write_soon(remove, None, move |answer| {
            still_listed.lock().extend(answer.is_none().then_some(id));
        });
    }

    /// This node may have claimed the id again. A claim that is being removed has no epoch.
    fn unlist_unless_claimed(&self, id: EntityId) {
        let claims = &self.directory.claims;
        if claims.get(&id).is_none_or(|it| it.version.epoch == 0) {
            self.unlist(id);
        }
    }

    /// Taking over waits out an outage, since a take with no answer may have worked, and then
    /// nobody else would restore the entity.
    pub(super) async fn take_record(
        &self,
        id: EntityId,
        seen: Version,
        epoch: u64,
    ) -> Result<bool, Unavailable> {
        let me = self.nodes.me();
        let arguments = (me.to_string(), epoch, seen.epoch, seen.save);
        while self.is_still(me) {
            // The index is on another shard, and a crash must leave no record that it lacks.
            if self.nodes.is_serving() && self.list(id).await.is_ok() {
                let take = Lua::TakeEntity.call(&self.key_of(id), &arguments);
                if let Ok(is_taken) = self.redis.query::<bool>(take).await {
                    if !is_taken {
                        self.unlist(id);
                    }
                    return Ok(is_taken);
                }
            }
            if seen == Version::default() {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }
        Err(Unavailable)
    }

    fn write_record(
        &self,
        id: EntityId,
        record: &Record,
        writes_back: bool,
    ) -> impl Future<Output = Result<i64, Unavailable>> + use<> {
        let node = record.node.map(|node| node.to_string()).unwrap_or_default();
        let Version { epoch, save } = record.version;
        let arguments = (node, epoch, save, &*record.snapshot, writes_back);
        self.redis
            .query(Lua::SaveEntity.call(&self.key_of(id), arguments))
    }

    /// Redis lets a save go over `maxmemory`, so that rooms can still move and end.
    pub(super) async fn save_record(
        &self,
        id: EntityId,
        record: &Record,
        may_fail: bool,
    ) -> Result<(), SaveError> {
        if may_fail && self.redis.health.is_full() {
            let full = HubError::unavailable("The room cannot be saved, because Redis is full.");
            return Err(SaveError::Refused(full));
        }
        let (me, mut writes_back) = (record.node.unwrap_or_else(|| self.nodes.me()), false);
        while self.is_still(me) {
            let written = match self.nodes.is_serving() {
                true => self.write_record(id, record, writes_back).await,
                false => Err(Unavailable),
            };
            writes_back = match written {
                Ok(1) => return Ok(()),
                Ok(0) => true,
                Ok(_) => {
                    self.unlist(id);
                    break;
                }
                Err(_) => {
                    sleep(RETRY_PAUSE).await;
                    false
                }
            };
        }
        Err(SaveError::Superseded)
    }

    pub(super) fn remove_record(
        self: Arc<Self>,
        id: EntityId,
        node: NodeId,
        epoch: u64,
    ) -> Task<()> {
        let me = self.nodes.me();
        let remove = Lua::RemoveEntity.call(&self.key_of(id), (node.to_string(), epoch, false));
        let first = self.redis.query(remove.clone());
        let finished = self.env.shutdown.finished.clone();
        let removing = async move {
            let mut removed: Result<bool, _> = first.await;
            while removed.is_err() && self.is_still(me) {
                sleep(RETRY_PAUSE).await;
                removed = self.redis.query(remove.clone()).await;
            }
            if let Ok(true) = removed {
                let removals = &mut *self.removed.lock();
                removals.truncate(REMEMBERED_REMOVALS - 1);
                removals.push_front((id, node, epoch));
            }
            self.unlist_unless_claimed(id);
        };
        // A claim is also dropped as the process ends, when there is no runtime to spawn on.
        let runtime = tokio::runtime::Handle::try_current();
        let removing = runtime.map(|it| it.spawn(finished.run_until_cancelled_owned(removing)));
        Box::pin(async {
            if let Ok(removing) = removing {
                let _ = removing.await;
            }
        })
    }

    /// Writes back what Redis may have lost. An entity that another node has taken meanwhile goes.
    /// A shard that is away is left out: if it returns without its data, this runs again.
    pub async fn restore(&self, lost_data: bool) -> Result<(), Unavailable> {
        let still_listed = std::mem::take(&mut *self.still_listed.lock());
        for id in still_listed {
            self.unlist_unless_claimed(id);
        }
        if !lost_data {
            return Ok(());
        }
        let removed = self.removed.lock().clone();
        let remove = async |(id, node, epoch): (_, NodeId, _)| {
            let remove = Lua::RemoveEntity.call(&self.key_of(id), (node.to_string(), epoch, true));
            let removed = self.redis.query::<()>(remove).await;
            self.redis.unless_cut(removed).map(drop)
        };
        let removed = stream::iter(removed).map(Ok);
        removed.try_for_each_concurrent(CONCURRENCY, remove).await?;

        let claims = &self.directory.claims;
        let mut ids = Vec::from_iter(claims.iter().map(|claim| *claim.key()));
        // The map's own order differs from run to run, which a simulation could not replay.
        ids.sort_unstable();
        let write_back = async |id| {
            let record = claims.get(&id).map(|record| record.clone());
            let Some(record) = record.filter(|it| it.node == Some(self.nodes.me())) else {
                return Ok(());
            };
            let written = try_join(self.list(id), self.write_record(id, &record, true));
            if let Some(((), ..0)) = self.redis.unless_cut(written.await)? {
                self.unlist(id);
                self.directory
                    .send(id, EntityMessage::NodeNews(NodeNews::Abandoned));
            }
            Ok(())
        };
        let ids = stream::iter(ids).map(Ok);
        ids.try_for_each_concurrent(CONCURRENCY, write_back).await
    }
}
