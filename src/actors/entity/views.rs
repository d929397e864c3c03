//! Each member's view: whole when they arrive, and after that only what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_bytes::ByteBuf;

use super::EntityActor;
use crate::delivery::membership::ViewEvent;
use crate::hub::{EntityMembers, ErasedEntity, HubError, Update};
use crate::rules::ids::{ConnectionId, EntityId};
use crate::rules::patch::Tree;
use crate::signalr::msgpack;

/// What each connection was sent last. Members with the same view share one.
#[derive(Default)]
pub(super) struct Views(pub BTreeMap<ConnectionId, Arc<Shown>>);

pub(super) struct Shown {
    bytes: ByteBuf,
    tree: Arc<Tree>,
}

/// For each new view, who gets it, by the view that they had.
type Changes<'a> = BTreeMap<ByteBuf, BTreeMap<Option<&'a ByteBuf>, Vec<ConnectionId>>>;

impl EntityActor {
    /// Adds the views to the step's output. Unless `to_all`, only those who have none get one.
    pub(super) fn show_views(&mut self, to_all: bool) {
        for update in &self.members.updates {
            match update {
                Update::Admit(caller, ..) => self.views.0.remove(&caller.connection),
                Update::End(connection, _) => self.views.0.remove(connection),
                Update::Event(..) => None,
            };
        }
        let (id, mut views) = (self.id, std::mem::take(&mut self.views));
        let shown = self.call(|entity, members| views.update(id, entity, members, to_all));
        self.views = views;
        if let Some(Err(error)) = shown {
            self.members.io.complainer()(format_args!("has a view that cannot be sent: {error}"));
        }
    }
}

impl Views {
    fn update(
        &mut self,
        id: EntityId,
        entity: &dyn ErasedEntity,
        members: &mut EntityMembers,
        to_all: bool,
    ) -> Result<(), HubError> {
        let mut changes = Changes::new();
        for (user, connection) in members.table().connections() {
            let old = self.0.get(&connection).map(|old| &old.bytes);
            if old.is_none() || to_all {
                let Some(new) = entity.view(user).transpose()? else {
                    return Ok(());
                };
                if old != Some(&new) {
                    changes
                        .entry(new)
                        .or_default()
                        .entry(old)
                        .or_default()
                        .push(connection);
                }
            }
        }
        let changes = changes
            .into_iter()
            .map(|(new, groups)| (new, Vec::from_iter(groups.into_values())));
        for (bytes, groups) in Vec::from_iter(changes) {
            let tree = msgpack::from_slice(&bytes).map_err(HubError::internal)?;
            let new = Arc::new(Shown { bytes, tree });
            for to in groups {
                let event = match to.first().and_then(|it| self.0.get(it)) {
                    Some(old) => old.tree.diff(&new.tree).map(|it| ViewEvent::Patch(id, it)),
                    None => Some(ViewEvent::View(id, members.name.1.into(), new.tree.clone())),
                };
                self.0.extend(to.iter().map(|it| (*it, new.clone())));
                members
                    .updates
                    .extend(event.map(|event| Update::Event(to, event.into())));
            }
        }
        Ok(())
    }
}
