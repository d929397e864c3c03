//! Entities: state that several users share, such as a room, each in an actor of its own.

mod asker;
mod deadline;
mod erased;
mod inputs;
mod io;
mod members;
mod saved;
mod server;
mod snapshot;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

pub(super) use self::asker::{Asked, Asker};
pub use self::deadline::Deadline;
pub(crate) use self::erased::{ErasedEntity, Hook, StartEntity};
pub(super) use self::inputs::{inputs_sent, tell};
pub(crate) use self::io::{COMMIT_DEADLINE, Continuation, Finished, Io};
pub use self::members::Members;
pub(crate) use self::members::{EntityMembers, HubMembers};
pub(crate) use self::saved::SavedKind;
pub use self::saved::{OldState, Restored, SavedEntity};
pub use self::server::{EntityPage, ListedEntity};
pub(crate) use self::snapshot::{Answers, Image, Snapshot, Stage};
use super::{Hub, HubError};
use crate::rules::close::CloseReason;
use crate::rules::ids::UserId;

/// A plain state machine that lives on one node and can be reached from any.
///
/// It takes one *step* at a time, such as a command, a departure or a timer, and never awaits. A
/// hub looks up what it needs first and passes the facts in the command, or the entity starts I/O
/// through its [`Members`] and gets the answer as a later step. It ends when it has no members, and
/// a drain waits for that. It ends with its process too, unless it is a [`SavedEntity`].
///
/// A user is a member through one connection. When that connection ends, or a newer one of the
/// same user sends a command, [`left`](Self::left) runs exactly once, unless the entity
/// [holds their seat](Self::hold_time).
// The end hook stays on its entity's thread, so it needs no `Send` bound.
#[allow(async_fn_in_trait)]
pub trait Entity: Send + Sized + 'static {
    /// Tells this kind of entity from the hub's others, such as `room`.
    const KIND: &'static str;

    /// Whether a [held seat](Self::hold_time) passes to the user's newer client instance, so that a
    /// match goes on in another tab or on another device. The entity then hears of a displacement
    /// as [`away`](Self::away) and [`back`](Self::back).
    const SEAT_FOLLOWS_USER: bool = false;

    /// The hub whose connections use it, and whose events it sends. [`Members::on`] serves others.
    type Hub: Hub;

    /// What it is asked. Commands and replies are serialised, as they may cross nodes.
    type Command: Serialize + DeserializeOwned;

    /// What it answers.
    type Reply: Serialize + DeserializeOwned;

    /// Handles a command from `caller`, who need not be a member. Events sent here reach the
    /// caller before the reply does.
    fn handle(
        &mut self,
        caller: &UserId,
        command: Self::Command,
        members: &mut Members<'_, Self::Hub>,
    ) -> Result<Self::Reply, HubError>;

    /// Handles a command from a [`ServerHandle`](crate::ServerHandle). The default refuses it.
    fn handle_server(
        &mut self,
        command: Self::Command,
        members: &mut Members<'_, Self::Hub>,
    ) -> Result<Self::Reply, HubError> {
        let _ = (command, members);
        Err(HubError::internal(format_args!(
            "the server asked a {}, which does not implement Entity::handle_server",
            Self::KIND
        )))
    }

    /// A member's connection has ended, and they are no longer among `members`.
    fn left(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        let _ = (user, members);
    }

    /// Like [`left`](Self::left), with the [name](Hub::NAME) of the member's hub and the reason.
    /// When a held seat runs out, the reason is why their last connection ended. The default calls
    /// `left` for members of the entity's own hub.
    fn departed(
        &mut self,
        user: &UserId,
        hub: &str,
        reason: CloseReason,
        members: &mut Members<'_, Self::Hub>,
    ) {
        let _ = reason;
        if hub == Self::Hub::NAME {
            self.left(user, members);
        }
    }

    /// How long a member whose link drops keeps their seat, up to a day. Asked once, at the start.
    ///
    /// The seat is held for the same client instance, which has it back as soon as it connects. A
    /// displacement, a kick or a ban ends it at once. Seats are held on the entity's own hub, and
    /// not if that is [exempt](Hub::EXEMPT).
    fn hold_time(&self) -> Duration {
        Duration::ZERO
    }

    /// A member's link has dropped, and their seat is held. They miss every event until they are
    /// [`back`](Self::back). [Removing](Members::remove) them gives the seat up.
    fn away(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        let _ = (user, members);
    }

    /// A member who was [`away`](Self::away) has connected again, and needs the present state.
    fn back(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        let _ = (user, members);
    }

    /// Whether the entity lives on with no members. Asked after every step. It ends all the same
    /// if it refuses its first command, and in a drain unless it is a [`SavedEntity`].
    fn outlives_members(&self) -> bool {
        false
    }

    /// What [`ServerHandle::list`](crate::ServerHandle::list) and the admin API show of it, so it
    /// must hold no secret. An entity whose summary is `()` or `None` is left out of `list`.
    fn summary(&self) -> impl Serialize {}

    /// What one member on the entity's own hub may see. Their client gets the whole view when they
    /// arrive, and then what has changed after each step, or if the entity ticks, after each tick.
    /// A client that reads slowly skips to the present. The default, `()`, sends nothing.
    ///
    /// Key what comes and goes by a map: removing from the middle of a list changes all that follows.
    /// Types have their JSON forms in both protocols, and the key `__proto__` is left out.
    fn view(&self, user: &UserId) -> impl Serialize {
        let _ = user;
    }

    /// How often [`tick`](Self::tick) runs, if it does. Asked after every step. Ticks keep their
    /// pace without drift, and one that is a whole interval late is skipped and counted.
    fn tick_interval(&self) -> Option<Duration> {
        None
    }

    /// Advances the game by one [`tick_interval`](Self::tick_interval).
    fn tick(&mut self, members: &mut Members<'_, Self::Hub>) {
        let _ = members;
    }

    /// When [`timer`](Self::timer) should run next. Asked after every step. The time for which the
    /// node is out of touch with its cluster is added to it.
    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    /// The time given by [`next_deadline`](Self::next_deadline) has come.
    fn timer(&mut self, members: &mut Members<'_, Self::Hub>) {
        let _ = members;
    }

    /// The entity's node has begun to drain, and exits at `deadline` at the latest. A
    /// [`SavedEntity`] hears this only if it has members and no other node can take it.
    fn draining(&mut self, deadline: Instant, members: &mut Members<'_, Self::Hub>) {
        let _ = (deadline, members);
    }

    /// Runs once the entity has ended and its [writes](Members::write) are done. A drain waits for
    /// it, and the entity's id stays taken until it returns. If the node dies meanwhile, a
    /// [`SavedEntity`] is restored, and this runs again.
    async fn ended(self, why: Ending) {
        let _ = why;
    }
}

/// Why an [`Entity`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It had no members, and did not outlive them.
    Empty,
    /// One of its steps panicked, so its state may be half changed.
    Panicked,
    /// Its node lost its place in the cluster. Another node may have started the same id afresh.
    ClusterLost,
}
