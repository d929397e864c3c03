//! Finds an entity by its id, and carries a connection's messages to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use actix::{Addr, Arbiter};
use dashmap::DashMap;
use tokio::sync::oneshot;

use super::actor::{Answer, Ask, EntityActor, Leave};
use super::members::Link;
use super::{Entity, EntityId};
use crate::hub::{Hub, HubError};
use crate::node::Node;
use crate::peer::Peer;
use crate::signalr::{Layout, msgpack};
use crate::supervisor::StartEntity;

/// This node's entities. The supervisor writes it and calls read it, so no call passes through
/// the supervisor.
#[derive(Default)]
pub(crate) struct Directory {
    pub actors: DashMap<EntityId, Addr<EntityActor>>,
    last_id: AtomicU64,
}

impl Directory {
    pub async fn next_id(&self) -> Result<EntityId, HubError> {
        Ok(EntityId(self.last_id.fetch_add(1, Relaxed) + 1))
    }
}

pub(crate) async fn create<E: Entity>(
    node: &Arc<Node>,
    peer: &Arc<Peer>,
    id: EntityId,
    entity: E,
    command: &E::Command,
) -> Result<E::Reply, HubError> {
    let (first, answer) = prepare::<E>(peer, command)?;
    node.supervisor.do_send(StartEntity {
        actor: EntityActor::new(node.clone(), id, entity),
        arbiter: Arbiter::try_current(),
        first,
    });
    let reply = decode::<E>(answer.await.unwrap_or(Ok(None)))?;
    reply.ok_or_else(|| HubError::internal("the entity ended before its first command"))
}

pub(crate) async fn ask<E: Entity>(
    node: &Node,
    peer: &Arc<Peer>,
    id: EntityId,
    command: &E::Command,
) -> Result<Option<E::Reply>, HubError> {
    let (ask, answer) = prepare::<E>(peer, command)?;
    match node.entities.actors.get(&id) {
        Some(actor) => actor.do_send(ask),
        None => drop(ask),
    }
    // An entity that ends drops the commands it has not reached.
    decode::<E>(answer.await.unwrap_or(Ok(None)))
}

/// Ends a connection's membership, if it has one. The receiver resolves once that is done.
pub(crate) fn leave(node: &Node, peer: &Peer, id: EntityId) -> oneshot::Receiver<()> {
    let (_done, confirmed) = oneshot::channel();
    peer.remove_membership(id);
    if let Some(actor) = node.entities.actors.get(&id) {
        let (user, connection) = (peer.login.user().clone(), peer.id());
        actor.do_send(Leave {
            user,
            connection,
            _done,
        });
    }
    confirmed
}

/// Commands are encoded even for an entity on this node, so that a hub that passes its tests on
/// one server behaves the same in a cluster.
fn prepare<E: Entity>(
    peer: &Arc<Peer>,
    command: &E::Command,
) -> Result<(Ask, oneshot::Receiver<Answer>), HubError> {
    let (answer, receiver) = oneshot::channel();
    let ask = Ask {
        caller: Link(peer.clone()),
        kind: (E::Hub::NAME.to_owned(), E::KIND.to_owned()),
        command: msgpack::to_vec(command, Layout::Named).map_err(HubError::internal)?,
        answer,
    };
    Ok((ask, receiver))
}

fn decode<E: Entity>(answer: Answer) -> Result<Option<E::Reply>, HubError> {
    let reply = answer?.map(|reply| msgpack::from_slice(&reply));
    reply.transpose().map_err(HubError::internal)
}
