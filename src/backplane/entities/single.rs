//! The entities of a server that runs alone. Only saved ones have a record, in the data folder.
//!
//! The two processes of a rollout share the records and cannot reach each other, so an entity
//! passes to the new process only once the old has let it go or has exited.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use rusqlite::OptionalExtension;
use tokio::time::{sleep, timeout};

use super::{
    Answer, Call, Directory, Entities, Intent, Record, SaveError, Task, Unrestored, Version,
};
use crate::backplane::store::{Running, Store};
use crate::environment::Environment;
use crate::error::hub::HubError;
use crate::rules::ids::{EntityId, NodeId};
use crate::telemetry::STRAY_ERRORS;

/// How often the store is searched for what the other process has left.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const RESTORES_AT_ONCE: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const ON_THE_OLD_PROCESS: &str = "The room is on a server that is shutting down. Try again later.";

pub(crate) struct LocalEntities {
    env: Arc<Environment>,
    node: NodeId,
    store: Store,
    directory: Arc<Directory>,
    last_id: AtomicU64,
    /// Present from the first saved entity on.
    running: Mutex<Option<Running>>,
    /// The records of ended entities that the store would not remove. Each keeps its id taken.
    unremoved: Mutex<HashSet<(EntityId, NodeId, u64)>>,
}

enum Whereabouts {
    /// Or about to be.
    Here,
    OtherProcess,
    Nowhere,
}

impl LocalEntities {
    pub fn new(env: Arc<Environment>, node: NodeId, store: Store) -> Self {
        Self {
            directory: Arc::new(Directory::new(env.clock.clone())),
            env,
            node,
            store,
            last_id: 0.into(),
            running: Mutex::default(),
            unremoved: Mutex::default(),
        }
    }

    /// Removes what has ended, and restores what earlier processes have left.
    async fn sweep(self: &Arc<Self>) -> Result<(), HubError> {
        let unremoved = std::mem::take(&mut *self.unremoved.lock());
        let remove = |(id, node, epoch)| self.clone().remove(id, node, epoch);
        join_all(unremoved.into_iter().map(remove)).await;

        let last_id = self.store.read(|store| {
            store.query_row("SELECT id FROM last_entity_id", [], |row| {
                row.get::<_, i64>(0)
            })
        });
        let last_id = last_id.await.map_err(unavailable)?.unwrap_or_default();
        self.last_id.fetch_max(last_id as u64, Relaxed);

        let owners = self.store.read(|store| {
            let mut owners = store.prepare("SELECT DISTINCT node FROM entities")?;
            owners.query_map([], |row| row.get(0))?.collect()
        });
        let owners: Vec<Option<i64>> = owners.await.map_err(unavailable)?.unwrap_or_default();
        for owner in owners {
            if !self.is_gone(owner.map(node_id))? {
                continue;
            }
            let ids = self.store.read(move |store| {
                let mut ids = store.prepare("SELECT id FROM entities WHERE node IS ?")?;
                ids.query_map([owner], |row| Ok(EntityId(row.get::<_, i64>(0)? as u64)))?
                    .collect()
            });
            let mut ids: Vec<EntityId> = ids.await.map_err(unavailable)?.unwrap_or_default();
            ids.retain(|id| !self.directory.unreadable.lock().contains_key(id));
            let revive = async |id| drop(self.revive(id).await);
            stream::iter(ids)
                .for_each_concurrent(RESTORES_AT_ONCE, revive)
                .await;
        }
        Ok(())
    }

    /// The answer for an entity that the other process of a rollout has.
    fn out_of_reach(&self, call: &Call) -> Answer {
        match call {
            _ if self.env.shutdown.is_draining() => Err(HubError::shutting_down().0),
            // Its asker waits for the entity to pass to this process.
            Call::Ask(ask) if ask.command.intent == Intent::Create => Ok(None),
            _ => Err(HubError::unavailable(ON_THE_OLD_PROCESS).0),
        }
    }

    fn is_gone(&self, owner: Option<NodeId>) -> Result<bool, HubError> {
        Ok(match owner {
            Some(node) if node == self.node => false,
            Some(node) => !self
                .store
                .processes
                .running()
                .map_err(unavailable)?
                .contains(&node),
            None => true,
        })
    }

    /// Restores an entity if it is an orphan.
    async fn revive(self: &Arc<Self>, id: EntityId) -> Result<Whereabouts, HubError> {
        let is_claimed = || {
            self.directory
                .claims
                .get(&id)
                .is_some_and(|it| !it.snapshot.is_empty())
        };
        let record = self.store.read(move |store| {
            let sql = "SELECT node, epoch, save, snapshot FROM entities WHERE id = ?";
            let record = store.query_row(sql, [id.0 as i64], |row| {
                let (epoch, save) = (row.get::<_, i64>(1)? as u64, row.get::<_, i64>(2)? as u64);
                Ok(Record {
                    node: row.get::<_, Option<i64>>(0)?.map(node_id),
                    version: Version { epoch, save },
                    snapshot: row.get::<_, Vec<u8>>(3)?.into(),
                })
            });
            record.optional()
        });
        let record = record.await.map_err(unavailable)?.flatten();
        let record = match record {
            _ if is_claimed() => return Ok(Whereabouts::Here),
            Some(record) if record.node != Some(self.node) => record,
            _ => return Ok(Whereabouts::Nowhere),
        };
        if !self.is_gone(record.node)? {
            return Ok(Whereabouts::OtherProcess);
        }
        let was_never_saved = record.snapshot.is_empty();
        let entities: Arc<dyn Entities> = self.clone();
        // In a task, so that a caller who stops waiting does not strand the entity.
        let restored = actix::spawn(async move { entities.restore(id, record).await });
        match restored.await.map_err(HubError::internal)? {
            Ok(_) if was_never_saved => Ok(Whereabouts::Nowhere),
            // If somebody else was quicker, the next look shows who.
            Ok(_) => Ok(Whereabouts::Here),
            Err(Unrestored::Unreadable(cause)) => Err(self.directory.note_unreadable(id, cause)),
            Err(Unrestored::Unavailable(error)) => Err(error),
        }
    }
}

impl Entities for LocalEntities {
    fn directory(&self) -> &Directory {
        &self.directory
    }

    fn node(&self) -> NodeId {
        self.node
    }

    fn start(self: Arc<Self>) -> Task<()> {
        Box::pin(async move {
            // A failure has been logged, and the next sweep tries again.
            let _ = self.sweep().await;
            let (entities, shutdown) = (self.clone(), &self.env.shutdown);
            let (begun, finished) = (shutdown.begun.clone(), shutdown.finished.clone());
            let keep_sweeping = async move {
                while !begun.is_cancelled() {
                    let _ = entities.sweep().await;
                    sleep(SWEEP_INTERVAL).await;
                }
                std::future::pending::<()>().await;
            };
            if self.directory.has_saved_kinds() {
                let sweeping = finished.run_until_cancelled_owned(keep_sweeping);
                actix::spawn(sweeping.map(move |_| self.running.lock().take()));
            }
        })
    }

    fn restore_orphans(self: Arc<Self>) -> Task<()> {
        Box::pin(async move {
            if self.directory.has_saved_kinds() && !self.env.shutdown.is_draining() {
                let sweep = actix::spawn(async move { self.sweep().await });
                let _ = timeout(SWEEP_INTERVAL, sweep).await;
            }
        })
    }

    fn records_unsaved(&self) -> bool {
        false
    }

    fn fresh_id(&self) -> EntityId {
        EntityId(self.last_id.fetch_add(1, Relaxed) + 1)
    }

    fn call(self: Arc<Self>, id: EntityId, call: Call) -> Task<Answer> {
        // Inputs come from a member, whose entity is here or has ended.
        let may_be_stored = self.directory.has_saved_kinds()
            && matches!(&call, Call::Ask(ask) if ask.command.intent != Intent::Inputs);
        let again = may_be_stored.then(|| call.clone());
        let first = self.directory.call(id, call);
        Box::pin(async move {
            let mut answer = first.await;
            while let (None, Some(call)) = (&answer, &again) {
                match Box::pin(self.revive(id)).await.map_err(|error| error.0)? {
                    Whereabouts::Here => {}
                    Whereabouts::Nowhere => break,
                    Whereabouts::OtherProcess => return self.out_of_reach(call),
                }
                if !self.directory.contains(id) {
                    sleep(RETRY_PAUSE).await;
                }
                answer = self.directory.call(id, call.clone()).await;
            }
            answer.unwrap_or(Ok(None))
        })
    }

    fn take(
        self: Arc<Self>,
        id: EntityId,
        seen: Version,
        epoch: u64,
    ) -> Task<Result<bool, HubError>> {
        Box::pin(async move {
            if let running @ None = &mut *self.running.lock() {
                let cause =
                    |error| format!("cannot write to the data folder (--data-dir): {error}");
                let entered = self.store.processes.enter(self.node);
                *running = Some(entered.map_err(|error| unavailable(cause(error)))?);
            }
            let row = [id.0, self.node.0, epoch, seen.epoch, seen.save].map(|it| it as i64);
            let last_id = self.last_id.load(Relaxed) as i64;
            let taken = self.store.write(move |store| match seen.epoch {
                0 => {
                    store.execute("UPDATE last_entity_id SET id = max(id, ?)", [last_id])?;
                    let sql = "INSERT OR IGNORE INTO entities VALUES (?, ?, ?, 0, x'')";
                    store.execute(sql, [row[0], row[1], row[2]])
                }
                _ => store.execute(
                    "UPDATE entities SET node = ?2, epoch = ?3, save = 0
                     WHERE id = ?1 AND epoch = ?4 AND save = ?5",
                    row,
                ),
            });
            Ok(taken.await.map_err(unavailable)? == 1)
        })
    }

    fn save(self: Arc<Self>, id: EntityId, record: Record, _: bool) -> Task<Result<(), SaveError>> {
        let saved = self.store.write(move |store| {
            let [id, epoch, save] =
                [id.0, record.version.epoch, record.version.save].map(|it| it as i64);
            let sql = "UPDATE entities SET save = ?3, snapshot = ?4 WHERE id = ?1 AND epoch = ?2";
            let saved = store.execute(sql, (id, epoch, save, &*record.snapshot))?;
            if saved == 1 && record.node.is_none() {
                store.execute("UPDATE entities SET node = NULL WHERE id = ?", [id])?;
            }
            Ok(saved)
        });
        Box::pin(saved.map(|saved| match saved {
            Ok(1) => Ok(()),
            Ok(_) => Err(SaveError::Superseded),
            Err(error) => Err(SaveError::Refused(unavailable(error))),
        }))
    }

    /// If no sweep succeeds either, the next process restores the entity, and it ends again.
    fn remove(self: Arc<Self>, id: EntityId, node: NodeId, epoch: u64) -> Task<()> {
        let sql = "DELETE FROM entities WHERE id = ? AND node = ? AND epoch = ?";
        let row = [id.0, node.0, epoch].map(|it| it as i64);
        let removed = self.store.write(move |store| store.execute(sql, row));
        Box::pin(async move {
            if removed.await.map_err(unavailable).is_err() {
                self.unremoved.lock().insert((id, node, epoch));
            }
        })
    }

    fn has_died(self: Arc<Self>, node: NodeId) -> Task<bool> {
        Box::pin(std::future::ready(node != self.node))
    }
}

fn node_id(stored: i64) -> NodeId {
    NodeId(stored as u64)
}

fn unavailable(cause: impl Display) -> HubError {
    // The cause names a folder, which is for the operator alone.
    let complaint = STRAY_ERRORS.spend(format_args!("{cause}"));
    complaint.inspect(|text| log::error!("{text}"));
    HubError::unavailable("The room cannot be saved or read just now. Try again later.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn an_id_is_free_again_once_the_store_takes_a_removal_that_it_refused() {
        let env = Arc::new(Environment::new(Config::default()));
        let store = Store::in_memory();
        let local = Arc::new(LocalEntities::new(env, NodeId(1), store.clone()));
        let entities: Arc<dyn Entities> = local.clone();
        let claim = async || entities.claim(EntityId(7), true).await.unwrap();
        let run = async |sql| store.write(move |it| it.execute_batch(sql)).await.unwrap();

        let ended = claim().await.unwrap();
        run("CREATE TRIGGER full BEFORE DELETE ON entities BEGIN SELECT RAISE(ABORT, 'full'); END")
            .await;
        ended.remove_record().await;
        drop(ended);
        local.sweep().await.unwrap();
        assert!(claim().await.is_none());

        run("DROP TRIGGER full").await;
        local.sweep().await.unwrap();
        assert!(claim().await.is_some());
    }
}
