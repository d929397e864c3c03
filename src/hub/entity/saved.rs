//! Entities that outlive their process.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use tokio::time::Instant;

use super::deadline::counted_from;
use super::erased::{downcast, encode};
use super::{Entity, EntityMembers, ErasedEntity, Members};
use crate::hub::{Hub, HubError};
use crate::signalr::msgpack;
use crate::telemetry::panic_message;

/// The largest state, in bytes of MessagePack.
const MAX_STATE: usize = 1024 * 1024;

/// An [`Entity`] that survives a crash of its node, moves in a rollout and can start on any node.
/// Name it to [`Server::saved`](crate::Server::saved).
///
/// A step that changes the state is stored, in Redis or in the data folder, before its events and
/// its reply go out and before its [writes](Members::write) start. So what anybody was told has
/// happened. Members and held seats are saved too. Use [`Deadline`](crate::Deadline) for times.
///
/// A command is undone, and fails, if it cannot be stored or makes the state larger than 1 MiB. Any
/// other step that goes over that size ends the entity, as a panic does, and so does a command
/// under a [`CHECKPOINT`](Self::CHECKPOINT).
pub trait SavedEntity: Entity {
    /// What is saved. It may be `Self`, if the entity has no handles.
    type State: Serialize + DeserializeOwned;

    /// Raise this when `State` can no longer read what it saved before, and implement
    /// [`migrate`](Self::migrate). A new field with `#[serde(default)]` needs neither.
    const VERSION: u32 = 1;

    /// Above zero, the state is saved this often and when the members change, and no step waits
    /// for that. A move loses nothing, but a crash loses the steps since the last save.
    const CHECKPOINT: Duration = Duration::ZERO;

    /// The state to save. Asked after every step.
    fn state(&self) -> &Self::State;

    /// Makes the entity from its state, and gives it back its handles.
    fn restore(state: Self::State, shared: &<Self::Hub as Hub>::Shared) -> Self;

    /// Reads a state that was saved under another [`VERSION`](Self::VERSION).
    ///
    /// # Errors
    ///
    /// If it cannot be read. It is then kept, for a release that can.
    fn migrate(old: OldState<'_>) -> Result<Self::State, HubError> {
        Err(HubError::internal(format_args!(
            "its state has version {}, and this release reads version {}",
            old.version,
            Self::VERSION
        )))
    }

    /// The first step after a restore. The entity's [reads](Members::spawn) were dropped, so start
    /// again whatever the state waits for. Members who died with the old node depart afterwards.
    fn restored(&mut self, how: Restored, members: &mut Members<'_, Self::Hub>) {
        let _ = (how, members);
    }
}

/// A state that another release of the game has saved.
#[derive(Clone, Copy)]
pub struct OldState<'a> {
    /// That release's [`SavedEntity::VERSION`].
    pub version: u32,
    bytes: &'a [u8],
}

impl OldState<'_> {
    /// Reads the state as the type that it had then.
    ///
    /// # Errors
    ///
    /// If it is not a `T`.
    pub fn read<T: DeserializeOwned>(self) -> Result<T, HubError> {
        msgpack::from_slice(self.bytes).map_err(HubError::internal)
    }
}

/// How a [`SavedEntity`] came to be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// False after a planned move, which loses nothing. True after its node's death, or after a
    /// command was undone. Writes may then have been lost, and with a
    /// [checkpoint](SavedEntity::CHECKPOINT) steps too, so send the members the state afresh.
    pub crashed: bool,
}

type Restore = fn(OldState<'_>, &dyn Any) -> Result<Box<dyn ErasedEntity>, HubError>;

/// A type of [`SavedEntity`], with the type erased.
#[derive(Clone)]
pub(crate) struct SavedKind {
    pub type_id: TypeId,
    /// The name of its hub, and its kind.
    pub name: (&'static str, &'static str),
    pub version: u32,
    pub checkpoint: Duration,
    pub restored: fn(&mut dyn Any, Restored, &mut EntityMembers),
    encode: fn(&mut dyn Any) -> Result<ByteBuf, HubError>,
    restore: Restore,
    shared: Arc<dyn Any + Send + Sync>,
}

impl SavedKind {
    /// `shared` is that of the entity's hub.
    pub fn of<E: SavedEntity>(shared: Arc<dyn Any + Send + Sync>) -> Self {
        Self {
            shared,
            type_id: TypeId::of::<E>(),
            name: (E::Hub::NAME, E::KIND),
            version: E::VERSION,
            checkpoint: E::CHECKPOINT,
            restored: |entity, how, members| {
                downcast::<E>(entity).restored(how, &mut Members::new(members));
            },
            encode: |entity| encode(downcast::<E>(entity).state()),
            restore: |old, shared| {
                let state = match old.version == E::VERSION {
                    true => old.read()?,
                    false => E::migrate(old)?,
                };
                let other = || HubError::internal("another hub has the name of its hub");
                let shared = shared.downcast_ref().ok_or_else(other)?;
                Ok(Box::new(E::restore(state, shared)))
            },
        }
    }

    /// The state of an entity whose age counts from `origin`.
    pub fn encode(&self, entity: &mut dyn Any, origin: Instant) -> Result<ByteBuf, HubError> {
        let state = guarded(origin, || (self.encode)(entity))?;
        if state.len() > MAX_STATE {
            return Err(HubError::new(format!(
                "The room's state would be {} bytes, and the limit is {MAX_STATE}.",
                state.len()
            )));
        }
        Ok(state)
    }

    pub fn restore(
        &self,
        version: u32,
        bytes: &[u8],
        origin: Instant,
    ) -> Result<Box<dyn ErasedEntity>, HubError> {
        guarded(origin, || {
            (self.restore)(OldState { version, bytes }, &*self.shared)
        })
    }
}

/// Runs the author's serde code. A panic in it is an error.
fn guarded<T>(origin: Instant, code: impl FnOnce() -> Result<T, HubError>) -> Result<T, HubError> {
    counted_from(origin, code).unwrap_or_else(|panic| {
        let message = panic_message(&*panic);
        Err(HubError::internal(format_args!("it panicked: {message}")))
    })
}
