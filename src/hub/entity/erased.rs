//! An entity as its actor sees it, with its types erased.

use std::any::{Any, type_name};
use std::time::Duration;

use actix::{ArbiterHandle, Message};
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_bytes::ByteBuf;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Ending, Entity, EntityMembers, Members, SavedKind};
use crate::backplane::{Answer, Ask, Claim};
use crate::hub::{Hub, HubContext, HubError};
use crate::rules::close::CloseReason;
use crate::rules::ids::{EntityId, UserId};
use crate::rules::members::Tenure;
use crate::signalr::{Layout, msgpack, view};

pub(super) const MAX_HOLD_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Asks the supervisor to start an entity's actor on `arbiter`, and give it its first command.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct StartEntity {
    pub id: EntityId,
    pub context: HubContext,
    pub claim: Claim,
    pub entity: Box<dyn ErasedEntity>,
    /// Present if the entity is saved.
    pub kind: Option<SavedKind>,
    pub tenure: Tenure,
    pub arbiter: Option<ArbiterHandle>,
    pub first: (Ask, oneshot::Sender<Answer>),
}

pub(super) fn tenure_of<E: Entity>(entity: &E) -> Tenure {
    match entity.hold_time().min(MAX_HOLD_TIME) {
        time if time.is_zero() || E::Hub::EXEMPT => Tenure::OneConnection,
        time if E::SEAT_FOLLOWS_USER => Tenure::UsersSeat(time),
        time => Tenure::HeldSeat(time),
    }
}

pub(super) fn downcast<E: Entity>(entity: &mut dyn Any) -> &mut E {
    let other = || panic!("its I/O was to end in a step of {}", type_name::<E>());
    entity.downcast_mut().unwrap_or_else(other)
}

/// A step that gives nothing back. Each is the method of [`Entity`] with the same name.
pub(crate) enum Hook<'a> {
    Departed(&'a UserId, &'a str, CloseReason),
    Away(&'a UserId),
    Back(&'a UserId),
    Tick,
    Timer,
    Draining(Instant),
}

/// The methods of [`Entity`], on encoded commands and replies.
pub(crate) trait ErasedEntity: Any + Send {
    /// The name of its hub, and its kind.
    fn kind(&self) -> (&'static str, &'static str);
    fn hub_is_exempt(&self) -> bool;
    /// With no caller, the command is the server's.
    fn handle(
        &mut self,
        caller: Option<&UserId>,
        command: &[u8],
        members: &mut EntityMembers,
    ) -> Result<ByteBuf, HubError>;
    fn run(&mut self, hook: Hook<'_>, members: &mut EntityMembers);
    fn outlives_members(&self) -> bool;
    fn summary(&self) -> serde_json::Result<Value>;
    /// `None` if the entity has no views.
    fn view(&self, user: &UserId) -> Option<Result<Vec<u8>, HubError>>;
    fn tick_interval(&self) -> Option<Duration>;
    fn next_deadline(&self) -> Option<Instant>;
    fn ended(self: Box<Self>, why: Ending) -> LocalBoxFuture<'static, ()>;
}

impl<E: Entity> ErasedEntity for E {
    fn kind(&self) -> (&'static str, &'static str) {
        (E::Hub::NAME, E::KIND)
    }

    fn hub_is_exempt(&self) -> bool {
        E::Hub::EXEMPT
    }

    fn handle(
        &mut self,
        caller: Option<&UserId>,
        command: &[u8],
        members: &mut EntityMembers,
    ) -> Result<ByteBuf, HubError> {
        let command = msgpack::from_slice(command).map_err(HubError::internal)?;
        let members = &mut Members::new(members);
        encode(&match caller {
            Some(caller) => Entity::handle(self, caller, command, members)?,
            None => self.handle_server(command, members)?,
        })
    }

    fn run(&mut self, hook: Hook<'_>, members: &mut EntityMembers) {
        let members = &mut Members::new(members);
        match hook {
            Hook::Departed(user, hub, why) => self.departed(user, hub, why, members),
            Hook::Away(user) => self.away(user, members),
            Hook::Back(user) => self.back(user, members),
            Hook::Tick => self.tick(members),
            Hook::Timer => self.timer(members),
            Hook::Draining(deadline) => self.draining(deadline, members),
        }
    }

    fn outlives_members(&self) -> bool {
        Entity::outlives_members(self)
    }

    fn summary(&self) -> serde_json::Result<Value> {
        serde_json::to_value(Entity::summary(self))
    }

    fn view(&self, user: &UserId) -> Option<Result<Vec<u8>, HubError>> {
        let view = Entity::view(self, user);
        (size_of_val(&view) > 0).then(|| view::encode(&view).map_err(HubError::internal))
    }

    fn tick_interval(&self) -> Option<Duration> {
        Entity::tick_interval(self)
    }

    fn next_deadline(&self) -> Option<Instant> {
        Entity::next_deadline(self)
    }

    fn ended(self: Box<Self>, why: Ending) -> LocalBoxFuture<'static, ()> {
        Box::pin(Entity::ended(*self, why))
    }
}

/// Commands and replies are encoded even within one node, so that a hub that passes its tests on
/// one server behaves the same in a cluster.
pub(super) fn encode(value: &impl Serialize) -> Result<ByteBuf, HubError> {
    let bytes = msgpack::to_vec(value, Layout::Named).map_err(HubError::internal)?;
    Ok(bytes.into())
}
