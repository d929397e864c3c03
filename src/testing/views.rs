//! The views that a test's client has been sent.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Client, Event};
use crate::rules::ids::EntityId;

/// Keeps a client's [views](crate::Entity::view) up to date, as a game's client would.
#[derive(Default)]
pub struct Views(BTreeMap<EntityId, Value>);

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
            "View" => match event.arguments::<(EntityId, String, Value)>() {
                (id, _, Value::Null) => drop(self.0.remove(&id)),
                (id, _, view) => drop(self.0.insert(id, view)),
            },
            "Patch" => {
                let (id, change) = event.arguments::<(EntityId, Value)>();
                let applied = self.0.get_mut(&id).and_then(|view| apply(view, &change));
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
        let json = serde_json::from_value(self.0.get(&id)?.clone());
        Some(json.expect("the view has this type"))
    }
}

/// `None` if the change was not made for this value.
fn apply(value: &mut Value, change: &Value) -> Option<()> {
    match (&mut *value, change) {
        (Value::Number(old), Value::Number(step)) => {
            *old = old.as_i64()?.checked_add(step.as_i64()?)?.into();
        }
        (_, Value::Array(list)) if list.len() == 1 => *value = list[0].clone(),
        (Value::Array(items), Value::Array(pairs)) => {
            for [place, change] in pairs.as_chunks().0 {
                let Some(index) = place.as_u64().map(|it| it as usize) else {
                    items.truncate((-1 - place.as_i64()?) as usize);
                    continue;
                };
                items.extend((index == items.len()).then_some(Value::Null));
                apply(items.get_mut(index)?, change)?;
            }
        }
        (Value::Object(fields), Value::Array(pairs)) => {
            let mut keys = Vec::from_iter(fields.keys().cloned());
            keys.sort_by(|one, other| one.encode_utf16().cmp(other.encode_utf16()));
            for [place, change] in pairs.as_chunks().0 {
                match (place.as_str(), place.as_i64()) {
                    (Some(new), _) => apply(fields.entry(new).or_insert(Value::Null), change)?,
                    (_, Some(gone @ ..0)) => drop(fields.remove(keys.get((-1 - gone) as usize)?)),
                    (_, index) => apply(fields.get_mut(keys.get(index? as usize)?)?, change)?,
                }
            }
        }
        (_, Value::Array(_)) => return None,
        _ => *value = change.clone(),
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_documented_change_gives_its_new_view() {
        for line in include_str!("../../tests/support/patches.jsonl").lines() {
            let [mut view, change, new]: [Value; 3] = serde_json::from_str(line).unwrap();
            assert_eq!(apply(&mut view, &change), Some(()), "{line}");
            assert_eq!(view, new, "{line}");
        }
    }
}
