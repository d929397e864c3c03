//! The views that a test's client has been sent.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::{Client, Event};
use crate::rules::ids::EntityId;
use crate::rules::patch::Tree;

/// Keeps a client's [views](crate::Entity::view) up to date, as a game's client would.
#[derive(Default)]
pub struct Views(BTreeMap<EntityId, Tree>);

impl Views {
    /// Takes the events that the client has, applies those of views, and gives the others.
    ///
    /// # Panics
    ///
    /// If a patch does not fit its view.
    pub async fn follow(&mut self, client: &mut Client) -> Vec<Event> {
        let mut events = client.take_events().await;
        events.retain(|event| !self.apply(event));
        events
    }

    /// Applies an event, and says whether it was a view's.
    ///
    /// # Panics
    ///
    /// If a patch does not fit its view.
    pub fn apply(&mut self, event: &Event) -> bool {
        match event.target() {
            "View" => match event.arguments::<(EntityId, String, Tree)>() {
                (id, _, Tree::Null) => drop(self.0.remove(&id)),
                (id, _, view) => drop(self.0.insert(id, view)),
            },
            "Patch" => {
                let (id, change) = event.arguments::<(EntityId, Tree)>();
                let applied = self.0.get_mut(&id).and_then(|view| view.apply(&change));
                applied.expect("a patch fits the view before it");
            }
            _ => return false,
        }
        true
    }

    /// The view of an entity, unless the client is not a member of it.
    ///
    /// # Panics
    ///
    /// If it is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, id: EntityId) -> Option<T> {
        let json = serde_json::to_value(self.0.get(&id)?).and_then(serde_json::from_value);
        Some(json.expect("the view has this type"))
    }
}
