//! Creating an entity and giving it commands, as a connection or as the server.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::erased::encode;
use super::{Entity, StartEntity};
use crate::backplane::{Answer, Ask, Claim, Command, Intent, Unavailable};
use crate::delivery::peer::Peer;
use crate::hub::{Hub, HubContext, HubError};
use crate::rules::ids::EntityId;
use crate::signalr::msgpack;

/// How long a chosen id may be taken by an entity that does not answer. That entity is starting or
/// ending, or its node has died and still has a lease.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(10);
const CLAIM_RETRY: Duration = Duration::from_millis(100);

pub(in crate::hub) struct Asker<'a> {
    pub context: &'a HubContext,
    /// The connection, and its list of the entities that have yet to answer it. `None` for the
    /// server.
    pub connection: Option<(&'a Arc<Peer>, &'a RefCell<Vec<EntityId>>)>,
}

impl Asker<'_> {
    pub async fn create<E: Entity>(
        &self,
        make: impl FnOnce(EntityId) -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        let command = command_for::<E>(encode(&command)?, Intent::Create);
        self.check()?;
        let id = self.context.backplane.next_entity_id().await;
        let id = id.map_err(lost_touch)?;
        self.start(id, None, make(id), command).await
    }

    pub async fn ask<E: Entity>(
        &self,
        id: EntityId,
        command: E::Command,
    ) -> Result<Option<E::Reply>, HubError> {
        let command = command_for::<E>(encode(&command)?, Intent::Ask);
        let reply = self.send(id, command).await?;
        reply.map(decode::<E>).transpose()
    }

    pub async fn ask_or_create<E: Entity>(
        &self,
        id: EntityId,
        make: impl FnOnce() -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        let command = command_for::<E>(encode(&command)?, Intent::Create);
        let deadline = Instant::now() + CLAIM_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(reply) = self.send(id, command.clone()).await? {
                return decode::<E>(reply);
            }
            let claim = self.context.backplane.claim(id).await;
            if let Some(claim) = claim.map_err(lost_touch)? {
                return self.start(id, Some(claim), make(), command).await;
            }
            sleep(CLAIM_RETRY).await;
        }
        Err(HubError::unanswered())
    }

    /// Gives the encoded reply, or `None` if there is no such entity.
    pub async fn send(&self, id: EntityId, command: Command) -> Result<Option<ByteBuf>, HubError> {
        self.check()?;
        let (answer, answered) = oneshot::channel();
        self.context.backplane.ask(self.peer(), id, command, answer);
        self.await_reply(id, answered).await
    }

    fn peer(&self) -> Option<&Arc<Peer>> {
        self.connection.map(|(peer, _)| peer)
    }

    fn check(&self) -> Result<(), HubError> {
        match self.peer() {
            Some(peer) if !peer.may_command() => Err(HubError::retired()),
            // A connection's code is suspended meanwhile, but a route's or a task's is not.
            None if !self.context.backplane.is_serving() => Err(lost_touch(Unavailable)),
            _ => Ok(()),
        }
    }

    async fn start<E: Entity>(
        &self,
        id: EntityId,
        claim: Option<Claim>,
        entity: E,
        command: Command,
    ) -> Result<E::Reply, HubError> {
        let (answer, answered) = oneshot::channel();
        let first = Ask::local(self.peer(), command, answer);
        let start = StartEntity::new(id, claim, entity, first);
        self.context.supervisor.do_send(start);
        let reply = self.await_reply(id, answered).await?;
        self.context.backplane.entities_published().await;
        let ended = || HubError::internal("the entity ended before its first command");
        decode::<E>(reply.ok_or_else(ended)?)
    }

    async fn await_reply(
        &self,
        id: EntityId,
        answered: oneshot::Receiver<Answer>,
    ) -> Result<Option<ByteBuf>, HubError> {
        let asked = self.connection.map(|(_, asked)| asked);
        if let Some(asked) = asked.filter(|asked| !asked.borrow().contains(&id)) {
            asked.borrow_mut().push(id);
        }
        // An entity that ends drops the commands it has not reached.
        let answer = answered.await.unwrap_or(Ok(None));
        if let Some(asked) = asked {
            asked.borrow_mut().retain(|asked| *asked != id);
        }
        answer.map_err(HubError)
    }
}

fn command_for<E: Entity>(body: ByteBuf, intent: Intent) -> Command {
    let kind = (E::Hub::NAME.to_owned(), E::KIND.to_owned());
    Command { kind, body, intent }
}

fn decode<E: Entity>(reply: ByteBuf) -> Result<E::Reply, HubError> {
    msgpack::from_slice(&reply).map_err(HubError::internal)
}

fn lost_touch(_: Unavailable) -> HubError {
    HubError::new("The server lost touch with its cluster. Try again.")
}
