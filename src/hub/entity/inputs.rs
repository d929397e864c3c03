//! A member's inputs, which nobody waits for.
//!
//! They queue in the connection's membership, and go to the entity one batch at a time, as a
//! command does. So they keep their order and arrive once, also through a move or a crash.

use std::sync::Arc;
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Entity;
use super::asker::command_for;
use super::erased::encode;
use crate::backplane::{Ask, Call, Entities, Intent};
use crate::delivery::peer::Peer;
use crate::hub::HubError;
use crate::rules::ids::EntityId;
use crate::signalr::msgpack;

/// The largest input, in bytes of MessagePack.
const MAX_INPUT: usize = 1024;
/// How many inputs of one connection may wait for one entity. That is 8 s at 60 a second.
const MAX_WAITING: usize = 512;
const BUSY_PAUSE: Duration = Duration::from_millis(50);

pub(in crate::hub) fn tell<E: Entity>(
    entities: Arc<dyn Entities>,
    peer: &Arc<Peer>,
    id: EntityId,
    input: &E::Command,
) -> Result<(), HubError> {
    let input = encode(input)?;
    if input.len() > MAX_INPUT {
        let size = input.len();
        return Err(HubError::new(format!(
            "An input of {size} bytes is over the limit of {MAX_INPUT}."
        )));
    }
    let queued = peer.with_membership(id, |membership| {
        if membership.inputs.len() >= MAX_WAITING {
            return Err(HubError::unavailable(format!(
                "{MAX_WAITING} inputs are waiting for the room already."
            )));
        }
        membership.inputs.push(input);
        let is_idle = membership.sending.is_none();
        Ok(is_idle.then(|| membership.sending.insert(CancellationToken::new()).clone()))
    });
    let not_a_member = || Err(HubError::new("You are not in that room."));
    if let Some(sending) = queued.unwrap_or_else(not_a_member)? {
        actix::spawn(send_batches::<E>(entities, peer.clone(), id, sending));
    }
    Ok(())
}

/// Resolves once the entity has run the inputs that the connection has given it.
pub(in crate::hub) async fn inputs_sent(peer: &Peer, id: EntityId) {
    if let Some(sending) = peer.with_membership(id, |it| it.sending.clone()).flatten() {
        sending.cancelled().await;
    }
}

async fn send_batches<E: Entity>(
    entities: Arc<dyn Entities>,
    peer: Arc<Peer>,
    id: EntityId,
    sending: CancellationToken,
) {
    let _done = sending.drop_guard();
    let next_batch = || -> Option<Vec<ByteBuf>> {
        peer.with_membership(id, |membership| {
            membership.sending.take_if(|_| membership.inputs.is_empty());
            Some(std::mem::take(&mut membership.inputs)).filter(|batch| !batch.is_empty())
        })?
    };
    while let Some(mut batch) = next_batch() {
        while !batch.is_empty()
            && peer.may_command()
            && let Ok(body) = encode(&batch)
        {
            let ask = Ask::new(Some(&peer), command_for::<E>(body, Intent::Inputs));
            match entities
                .clone()
                .call(id, Call::Ask(ask))
                .await
                .map_err(HubError)
            {
                Ok(Some(count)) => {
                    let count = msgpack::from_slice(&count).unwrap_or(usize::MAX);
                    batch.drain(..batch.len().min(count));
                }
                // A busy entity has refused the batch without running it.
                Err(error) if error == HubError::busy() => sleep(BUSY_PAUSE).await,
                Ok(None) | Err(_) => break,
            }
        }
    }
}
