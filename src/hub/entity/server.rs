//! What routes and tasks can do with entities.

use serde::Serialize;
use serde_json::Value;

use super::{Asker, Entity};
use crate::backplane::EntityQuery;
use crate::hub::{Hub, HubError, ServerHandle};
use crate::rules::ids::{EntityId, UserId};
use crate::rules::ownership::Seat;

/// One page of [`ServerHandle::list`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EntityPage {
    /// In the order of their ids.
    pub entities: Vec<ListedEntity>,
    /// The `after` of the next page, if there is one.
    pub next: Option<EntityId>,
    /// Whether a node did not answer, so that its entities are missing.
    pub partial: bool,
}

/// An entity in an [`EntityPage`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedEntity {
    /// Its id.
    pub id: EntityId,
    /// How many members it has, on all hubs.
    pub members: usize,
    /// What [`Entity::summary`] gave.
    pub summary: Value,
}

/// Entities. These commands go to [`Entity::handle_server`].
impl ServerHandle {
    /// Starts on this node the entity that `make` builds for a fresh id, and gives it its first
    /// command. It ends at once unless it [outlives its members](Entity::outlives_members).
    ///
    /// # Errors
    ///
    /// As [`Connection::create`](crate::Connection::create).
    pub async fn create<E: Entity>(
        &self,
        make: impl FnOnce(EntityId) -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        self.call(self.asker().create(make, command)).await
    }

    /// Gives an entity a command, on whichever node it lives. `None` if there is no such entity.
    ///
    /// # Errors
    ///
    /// What the entity refuses the command with, or a failure to reach it. In the last moments of
    /// a drain, or if a single server's new process has it, that the server is shutting down.
    pub async fn ask<E: Entity>(
        &self,
        id: EntityId,
        command: E::Command,
    ) -> Result<Option<E::Reply>, HubError> {
        self.call(self.asker().ask::<E>(id, command)).await
    }

    /// Gives the entity with this id a command, and starts it first if no node has it.
    ///
    /// # Errors
    ///
    /// As [`Connection::ask_or_create`](crate::Connection::ask_or_create).
    pub async fn ask_or_create<E: Entity>(
        &self,
        id: EntityId,
        make: impl FnOnce() -> E,
        command: E::Command,
    ) -> Result<E::Reply, HubError> {
        self.call(self.asker().ask_or_create(id, make, command))
            .await
    }

    /// The entity of this kind, on any node, that [holds](Entity::hold_time) or has
    /// [reserved](crate::Members::reserve) a seat for the user, whether or not they are connected.
    pub async fn seat_of<E: Entity>(&self, user: &UserId) -> Option<EntityId> {
        let here = self.context.users.seats_of(user).await;
        let record = self.context.backplane.shared_ownership(user).await;
        let is_it = |seat: &&Seat| *seat.hub == *E::Hub::NAME && *seat.kind == *E::KIND;
        let seats = here.iter().chain(record.seats()).filter(is_it);
        seats.max_by_key(|seat| seat.id).map(|seat| seat.entity)
    }

    /// The entities of this kind that have a [summary](Entity::summary), on all nodes. A page has
    /// up to `limit` of those whose ids come after `after`, and `limit` is kept within 1 to 1,000.
    pub async fn list<E: Entity>(&self, after: Option<EntityId>, limit: usize) -> EntityPage {
        let query = EntityQuery {
            kind: Some((E::Hub::NAME.to_owned(), E::KIND.to_owned())),
            after,
            limit,
            ..EntityQuery::default()
        };
        self.context.backplane.entities().restore_orphans().await;
        let list = self.context.backplane.list_entities(query).await;
        let entities = list.entities.into_iter().map(|report| ListedEntity {
            id: report.id,
            members: report.member_count,
            summary: report.summary,
        });
        EntityPage {
            entities: entities.collect(),
            next: list.next,
            partial: !list.unanswered.is_empty(),
        }
    }

    /// A node that exited during the call could not say what became of it.
    async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, HubError>>,
    ) -> Result<T, HubError> {
        let calls = &self.context.env.shutdown.calls;
        let _under_way = calls.token();
        match calls.is_closed() {
            true => Err(HubError::shutting_down()),
            false => call.await,
        }
    }

    fn asker(&self) -> Asker<'_> {
        Asker {
            context: &self.context,
            connection: None,
        }
    }
}
