//! Each member's view: whole when they arrive, and after that only what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::EntityActor;
use crate::backplane::Update;
use crate::delivery::membership::ViewEvent;
use crate::hub::{EntityMembers, ErasedEntity, HubError};
use crate::rules::ids::{ConnectionId, EntityId};
use crate::signalr::view;

#[derive(Default)]
pub(super) struct Views {
    /// What each connection was sent last. Members with the same view share one.
    shown: BTreeMap<ConnectionId, Arc<[u8]>>,
    /// Whether every member has one, so that a step between two ticks need not look.
    is_complete: bool,
}

/// For each new view, and each view that was before it, who gets that change.
type Changes = BTreeMap<(Arc<[u8]>, Option<Arc<[u8]>>), Vec<ConnectionId>>;

impl EntityActor {
    /// Adds the views to the step's output. Unless `to_all`, only those who have none get one.
    pub(super) fn show_views(&mut self, to_all: bool) {
        for update in &self.members.updates {
            match update {
                Update::Admit(caller, ..) => self.views.forget(caller.connection),
                Update::End(connection, _) => self.views.forget(*connection),
                Update::Event(..) => {}
            }
        }
        if self.views.is_complete && !to_all {
            return;
        }
        let (id, mut views) = (self.id, std::mem::take(&mut self.views));
        let shown = self.call(|entity, members| views.update(id, entity, members, to_all));
        views.is_complete = matches!(shown, Some(Ok(())));
        self.views = views;
        if let Some(Err(error)) = shown {
            self.members.io.complainer()(format_args!("has a view that cannot be sent: {error}"));
        }
    }
}

impl Views {
    /// If the connection is a member, it gets its whole view after this step.
    pub fn forget(&mut self, connection: ConnectionId) {
        self.shown.remove(&connection);
        self.is_complete = false;
    }

    fn update(
        &mut self,
        id: EntityId,
        entity: &dyn ErasedEntity,
        members: &mut EntityMembers,
        to_all: bool,
    ) -> Result<(), HubError> {
        let mut changes = Changes::new();
        for (user, connection) in members.table().connections() {
            let old = self.shown.get(&connection);
            if old.is_none() || to_all {
                let Some(new) = entity.view(user).transpose()? else {
                    return Ok(());
                };
                if old.is_none_or(|old| **old != *new) {
                    let receivers = changes.entry((new[..].into(), old.cloned())).or_default();
                    receivers.push(connection);
                }
            }
        }
        members.updates.reserve(changes.len());
        let mut new = Arc::default();
        for ((next, old), to) in changes {
            // Equal views come one after another, and share the first of them.
            if next != new {
                new = next;
            }
            // A client takes a view of null for the end, and keeps nothing to change.
            let event = match old.filter(|it| **it != view::NULL) {
                Some(old) => view::change(&old, &new).map(|it| Some(ViewEvent::Patch(id, it?))),
                None => view::whole(&new)
                    .map(|it| Some(ViewEvent::View(id, members.name.1.into(), Some(it)))),
            };
            let event = event.map_err(HubError::internal)?;
            self.shown.extend(to.iter().map(|it| (*it, new.clone())));
            members
                .updates
                .extend(event.map(|event| Update::Event(to, event.into())));
        }
        Ok(())
    }
}
