//! The entities of this node.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use actix::{Arbiter, ArbiterHandle, Recipient};
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Answer, Call, Claim, EntityMessage, NodeNews, Record, Version};
use crate::clock::Clock;
use crate::error::hub::HubError;
use crate::rules::ids::EntityId;

/// Starts the entity of a snapshot that has been read.
pub(crate) type Launch = Box<dyn FnOnce(Claim)>;

/// Reads a snapshot. The actors, which are in a later layer, provide it to a server that has saved
/// kinds of entity.
pub(crate) type Restorer = Box<dyn Fn(EntityId, &[u8]) -> Result<Launch, String> + Send + Sync>;

/// Calls read the directory themselves, so none passes through the supervisor. Each method has
/// sent its message by the time it returns.
pub(crate) struct Directory {
    clock: Arc<Clock>,
    actors: DashMap<EntityId, Recipient<EntityMessage>>,
    /// What the store should hold for each id that this node has claimed, or is claiming.
    pub claims: DashMap<EntityId, Record>,
    /// The orphans that no node could read, with the cause. Their records are left as they are.
    pub unreadable: Mutex<BTreeMap<EntityId, String>>,
    pub restorer: OnceLock<Restorer>,
    /// The threads that serve connections, which take turns to run entities that have no caller.
    threads: Mutex<Vec<ArbiterHandle>>,
}

impl Directory {
    pub fn new(clock: Arc<Clock>) -> Self {
        Self {
            clock,
            actors: DashMap::new(),
            claims: DashMap::new(),
            unreadable: Mutex::default(),
            restorer: OnceLock::new(),
            threads: Mutex::default(),
        }
    }

    pub fn insert(&self, id: EntityId, actor: Recipient<EntityMessage>) {
        self.actors.insert(id, actor);
    }

    pub fn remove(&self, id: EntityId) {
        self.actors.remove(&id);
    }

    pub fn contains(&self, id: EntityId) -> bool {
        self.actors.contains_key(&id)
    }

    pub fn len(&self) -> usize {
        self.actors.len()
    }

    /// The entities that this node has or is about to have, by which new ones are placed.
    pub fn load(&self) -> usize {
        self.claims.len()
    }

    /// In order, since a simulation could not replay the map's own.
    pub fn ids(&self) -> Vec<EntityId> {
        let mut ids = Vec::from_iter(self.actors.iter().map(|entry| *entry.key()));
        ids.sort_unstable();
        ids
    }

    /// `None` if the entity is not on this node, or has left it without running the call.
    pub fn call(
        self: &Arc<Self>,
        id: EntityId,
        call: Call,
    ) -> impl Future<Output = Option<Answer>> + use<> {
        let (directory, (answer, answered)) = (self.clone(), oneshot::channel());
        let was_listed = self.send(id, EntityMessage::Call(call, answer));
        async move {
            // An entity that has ended stays listed while its end hook runs.
            let has_ended = || (was_listed && directory.contains(id)).then_some(Ok(None));
            answered.await.ok().or_else(has_ended)
        }
    }

    pub fn tell_all(&self, news: NodeNews) {
        self.send_all(|| EntityMessage::NodeNews(news));
    }

    pub fn begin_drain(&self, deadline: Instant) {
        self.send_all(|| EntityMessage::BeginDrain(deadline));
    }

    /// Says whether the entity is listed.
    pub fn send(&self, id: EntityId, message: EntityMessage) -> bool {
        self.actors.get(&id).map(|it| it.do_send(message)).is_some()
    }

    fn send_all(&self, message: impl Fn() -> EntityMessage) {
        for id in self.ids() {
            self.send(id, message());
        }
    }

    pub fn has_saved_kinds(&self) -> bool {
        self.restorer.get().is_some()
    }

    pub fn add_this_thread(&self) {
        self.threads.lock().extend(Arbiter::try_current());
    }

    pub fn next_thread(&self) -> Option<ArbiterHandle> {
        let mut threads = self.threads.lock();
        let next = threads.pop()?;
        threads.insert(0, next.clone());
        Some(next)
    }

    /// Logs an orphan that cannot be read, once, and gives the error for those who ask it.
    pub fn note_unreadable(&self, id: EntityId, cause: String) -> HubError {
        if self.unreadable.lock().insert(id, cause.clone()).is_none() {
            log::error!("the saved room {id} cannot be read, and is kept as it is: {cause:?}");
        }
        HubError::unavailable("This room cannot be restored.")
    }

    pub(super) fn read(&self, id: EntityId, snapshot: &[u8]) -> Result<Launch, String> {
        self.restorer.get().ok_or("this server saves no entities")?(id, snapshot)
    }

    pub(super) fn version_after(&self, seen: Version) -> Version {
        let epoch = self.clock.now().0.max(seen.epoch + 1);
        Version { epoch, save: 0 }
    }
}
