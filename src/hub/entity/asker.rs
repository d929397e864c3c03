//! Creating an entity and giving it commands, as a connection or as the server.

use std::any::TypeId;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::erased::{encode, tenure_of};
use super::inputs::inputs_sent;
use super::{Entity, Image, SavedKind, Snapshot, Stage, StartEntity};
use crate::backplane::{Answer, Ask, Call, Claim, Command, Intent, Unavailable};
use crate::delivery::peer::Peer;
use crate::hub::{Hub, HubContext, HubError};
use crate::rules::ids::{EntityId, NodeId};
use crate::rules::members::{MemberTable, Tenure};
use crate::signalr::msgpack;

/// How often a chosen id is tried while it is taken by an entity that does not answer. That entity is
/// starting or ending, or belongs to the other process of a single server's rollout. A time limit
/// would be used up by an outage.
const CLAIM_TRIES: usize = 100;
const CLAIM_RETRY: Duration = Duration::from_millis(100);

pub(in crate::hub) struct Asker<'a> {
    pub context: &'a HubContext,
    /// `None` for the server.
    pub connection: Option<(&'a Arc<Peer>, &'a Asked)>,
}

/// The entities that have yet to answer a connection, each with how many answers it owes.
pub(in crate::hub) type Asked = RefCell<Vec<(EntityId, usize)>>;

impl Asker<'_> {
    pub async fn create<E: Entity>(
        &self,
        make: impl FnOnce(EntityId) -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        let command = command_for::<E>(encode(&command)?, Intent::Create);
        self.check()?;
        let (entities, kind) = (self.context.backplane.entities(), self.saved_kind::<E>());
        loop {
            let id = entities.fresh_id();
            if let Some(claim) = entities.claim(id, kind.is_some()).await? {
                let started = self.start(id, claim, make(id), command).await?;
                return started.map_err(|_| ended_early());
            }
        }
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
        let (entities, kind) = (self.context.backplane.entities(), self.saved_kind::<E>());
        // The entity, or until it is first needed, what makes it.
        let mut made = Err(make);
        for _ in 0..CLAIM_TRIES {
            if let Some(reply) = self.send(id, command.clone()).await? {
                return decode::<E>(reply);
            }
            if let Some(claim) = entities.claim(id, kind.is_some()).await? {
                let entity = made.unwrap_or_else(|make| make());
                match self.start(id, claim, entity, command.clone()).await? {
                    Ok(reply) => return Ok(reply),
                    Err(unused) => made = Ok(unused),
                }
            }
            sleep(CLAIM_RETRY).await;
        }
        Err(HubError::unanswered())
    }

    /// Gives the encoded reply, or `None` if there is no such entity.
    pub async fn send(&self, id: EntityId, command: Command) -> Result<Option<ByteBuf>, HubError> {
        if let Some(peer) = self.peer() {
            inputs_sent(peer, id).await;
        }
        self.check()?;
        let entities = self.context.backplane.entities();
        let answered = entities.call(id, Call::Ask(Ask::new(self.peer(), command)));
        self.await_reply(id, answered).await
    }

    fn peer(&self) -> Option<&Arc<Peer>> {
        self.connection.map(|(peer, _)| peer)
    }

    fn saved_kind<E: Entity>(&self) -> Option<&SavedKind> {
        let mut kinds = self.context.saved_kinds.iter();
        kinds.find(|kind| kind.type_id == TypeId::of::<E>())
    }

    fn check(&self) -> Result<(), HubError> {
        match self.peer() {
            Some(peer) if !peer.may_command() => Err(HubError::retired()),
            // A connection's code is suspended meanwhile, but a route's or a task's is not.
            None if !self.context.backplane.is_serving() => Err(Unavailable.into()),
            _ => Ok(()),
        }
    }

    /// Gives the entity back if its copy on another node has ended before the command came, as when
    /// another caller's came first.
    async fn start<E: Entity>(
        &self,
        id: EntityId,
        mut claim: Claim,
        mut entity: E,
        command: Command,
    ) -> Result<Result<E::Reply, E>, HubError> {
        let (kind, tenure) = (self.saved_kind::<E>(), tenure_of(&entity));
        let mut asked = Vec::new();
        while let Some(kind) = kind
            && let Some(home) = self.better_home(tenure, &asked)
        {
            asked.push(home);
            self.context.backplane.entities().count_towards(home);
            let image = Image {
                state: kind.encode(&mut entity, Instant::now())?.into(),
                members: vec![(E::Hub::NAME.into(), MemberTable::new(tenure))].into(),
            };
            let first = Snapshot::new(kind, Stage::New, image).to_bytes()?;
            // In a task, so that a caller who stops waiting does not strand the entity.
            let placed = actix::spawn(claim.hand_over(first, Some(home)));
            claim = match placed.await.map_err(HubError::internal)? {
                Some(kept) => kept,
                None => {
                    let reply = self.send(id, command).await?;
                    return Ok(reply.map(decode::<E>).transpose()?.ok_or(entity));
                }
            };
        }
        let (answer, answered) = oneshot::channel();
        self.context.supervisor.do_send(StartEntity {
            id,
            context: self.context.clone(),
            claim,
            entity: Box::new(entity),
            kind: kind.cloned(),
            tenure,
            // A connection's entity is cheapest to reach on the connection's own thread.
            arbiter: match self.peer() {
                Some(_) => actix::Arbiter::try_current(),
                None => self.context.backplane.directory().next_thread(),
            },
            first: (Ask::new(self.peer(), command), answer),
        });
        let answered = async { answered.await.unwrap_or(Ok(None)) };
        let reply = self.await_reply(id, answered).await?;
        decode::<E>(reply.ok_or_else(ended_early)?).map(Ok)
    }

    /// The other node on which a saved entity should start, if there is one. Only a draining node,
    /// which may not start it, goes on to another after those that it has `asked`.
    fn better_home(&self, tenure: Tenure, asked: &[NodeId]) -> Option<NodeId> {
        let HubContext { env, backplane, .. } = self.context;
        let may_ask = asked.is_empty() || env.shutdown.is_draining();
        let mut homes = backplane.entities().other_homes().into_iter();
        let (home, rooms) = homes.find(|(node, _)| may_ask && !asked.contains(node))?;
        let here = backplane.directory().load();
        let is_better = match self.peer() {
            None => env.shutdown.is_draining() || rooms < here,
            // A member whose seat would not be held keeps its own node from exiting.
            Some(_) if env.shutdown.is_draining() => {
                return tenure.hold_time().is_some().then_some(home);
            }
            Some(_) => false,
        };
        (is_better || here >= env.config.limits.max_rooms).then_some(home)
    }

    async fn await_reply(
        &self,
        id: EntityId,
        answered: impl Future<Output = Answer>,
    ) -> Result<Option<ByteBuf>, HubError> {
        let count = |change| {
            if let Some((_, asked)) = self.connection {
                let mut asked = asked.borrow_mut();
                let known = asked.extract_if(.., |(asked, _)| *asked == id).next();
                let owed = known
                    .map_or(0, |(_, owed)| owed)
                    .saturating_add_signed(change);
                asked.reserve_exact(1);
                asked.extend((owed > 0).then_some((id, owed)));
            }
        };
        count(1);
        let answer = answered.await;
        count(-1);
        answer.map_err(HubError)
    }
}

pub(super) fn command_for<E: Entity>(body: ByteBuf, intent: Intent) -> Command {
    let kind = (E::Hub::NAME.into(), E::KIND.into());
    Command { kind, body, intent }
}

fn ended_early() -> HubError {
    HubError::unavailable("The room ended before it had started. Try again.")
}

fn decode<E: Entity>(reply: ByteBuf) -> Result<E::Reply, HubError> {
    msgpack::from_slice(&reply).map_err(HubError::internal)
}
