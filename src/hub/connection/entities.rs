//! A connection's commands to entities, and its memberships.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::Connection;
use crate::backplane::Command;
use crate::hub::entity::{Asker, inputs_sent, tell};
use crate::hub::{Entity, Hub, HubError};
use crate::rules::ids::EntityId;

/// How long a returning member waits for one seat before asking for the next. With no limit, a seat
/// could run out while another's entity is slow. With no wait, all their views would come in one
/// burst, as if the client were slow to read.
const HEAD_START: Duration = Duration::from_millis(10);

/// Entities. One of another hub is asked in the same way, and admits this connection through
/// [`Members::on`](crate::Members::on). A retired connection can ask nothing, so all of these fail
/// in [`Hub::disconnected`].
impl<H: Hub> Connection<H> {
    /// Starts the entity that `make` builds for a fresh id, and gives it its first command. It
    /// ends at once unless that command admits the caller, or it
    /// [outlives its members](Entity::outlives_members).
    ///
    /// # Errors
    ///
    /// What the entity refuses the command with, `Server is shutting down.` during a drain, or a
    /// refusal at `--max-rooms`.
    pub async fn create<E: Entity>(
        &self,
        make: impl FnOnce(EntityId) -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        self.asker().create(make, command).await
    }

    /// Gives an entity a command, on whichever node it lives. `None` if there is no such entity.
    ///
    /// # Errors
    ///
    /// What the entity refuses the command with, or a failure to reach it.
    pub async fn ask<E: Entity>(
        &self,
        id: EntityId,
        command: E::Command,
    ) -> Result<Option<E::Reply>, HubError> {
        self.asker().ask::<E>(id, command).await
    }

    /// Gives the entity with this id a command, and starts it first if no node has it. However
    /// many ask at once, the entity exists once in a cluster. See [`EntityId::named`].
    ///
    /// # Errors
    ///
    /// As [`create`](Self::create) and [`ask`](Self::ask), or if an entity of another kind has
    /// the id.
    pub async fn ask_or_create<E: Entity>(
        &self,
        id: EntityId,
        make: impl FnOnce() -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        self.asker().ask_or_create(id, make, command).await
    }

    /// Gives an entity a command, and waits for nothing. Its reply or refusal is dropped. Inputs
    /// keep their order, also with this connection's [`ask`](Self::ask)s.
    ///
    /// # Errors
    ///
    /// If the connection is not a member, the input is over 1 KiB, or 512 are waiting already.
    pub fn tell<E: Entity>(&self, id: EntityId, input: E::Command) -> Result<(), HubError> {
        tell::<E>(self.backplane().entities(), &self.peer, id, &input)
    }

    /// The entity of this kind in which the user has a seat, on any node. Unlike
    /// [`member_of`](Self::member_of), it also finds one that this connection has yet to take.
    pub async fn seat_of<E: Entity>(&self) -> Option<EntityId> {
        match self.member_of::<E>() {
            None => self.server().seat_of::<E>(self.user()).await,
            taken => taken,
        }
    }

    /// The entity of this kind that admitted this connection last, if it is still a member.
    pub fn member_of<E: Entity>(&self) -> Option<EntityId> {
        self.peer
            .memberships(|membership| membership.kind == E::KIND)
            .pop()
    }

    /// If an entity cannot be reached, the connection's first command to it takes the seat back.
    pub(in crate::hub) async fn return_to_held_seats(&self) {
        let seats = self.peer.workload.held_seats.lock().clone();
        if seats.is_empty() {
            return;
        }
        let (asker, mut returns) = (self.asker(), FuturesUnordered::new());
        for (_, id) in seats.iter().filter(|(hub, _)| **hub == *H::NAME) {
            returns.push(asker.send(*id, Command::default()));
            let _ = timeout(HEAD_START, returns.next()).await;
        }
        returns.count().await;
        // `member_of` gives the latest seat, and not the one whose entity answered last.
        self.peer
            .sort_memberships(|entity| seats.iter().position(|(_, id)| *id == entity));
    }

    /// Resolves once the entities have run every input that the connection has given them.
    pub(in crate::hub) async fn finish_inputs(&self) {
        for id in self.peer.memberships(|it| it.sending.is_some()) {
            inputs_sent(&self.peer, id).await;
        }
    }

    /// Tells the entities now. The future is their confirmation. Once it has been polled, they are
    /// told however long that takes.
    pub(in crate::hub) fn leave_entities(&self) -> impl Future + use<H> {
        let mut entities = self.peer.memberships(|_| true);
        entities.extend(self.asked.take().into_iter().map(|(id, _)| id));
        let leave = |id| self.backplane().entities().leave(&self.peer, id);
        let leaving = Vec::from_iter(entities.into_iter().map(leave));
        async { join_all(leaving.into_iter().map(actix::spawn)).await }
    }

    fn asker(&self) -> Asker<'_> {
        Asker {
            context: &self.definition.server.context,
            connection: Some((&self.peer, &self.asked)),
        }
    }
}
