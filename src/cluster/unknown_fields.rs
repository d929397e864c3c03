//! Keeps the fields that a newer release has put in a seat, when this node changes that seat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::format;

/// Any MessagePack whose maps have names for keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Tree {
    Record(BTreeMap<String, Tree>),
    List(Vec<Tree>),
    Plain(serde_json::Value),
    Bytes(ByteBuf),
}

/// `known` is `stored` as this release would write it, and `changed` is that after the change.
pub(super) fn keep(stored: &[u8], known: &[u8], changed: Vec<u8>) -> Result<Vec<u8>, String> {
    if stored == known {
        return Ok(changed);
    }
    let mut changed = format::decode(&changed)?;
    copy_unknown(
        &format::decode(stored)?,
        &format::decode(known)?,
        &mut changed,
    );
    Ok(format::encode(&changed))
}

fn copy_unknown(stored: &Tree, known: &Tree, changed: &mut Tree) {
    if !known.is_about_the_same(changed) {
        return;
    }
    match (stored, known, changed) {
        (Tree::Record(stored), Tree::Record(known), Tree::Record(changed)) => {
            for (name, value) in stored {
                // Names are read in any case, so a second spelling would be a repeated field.
                let is_known = known.keys().any(|it| it.eq_ignore_ascii_case(name));
                match (known.get(name), changed.get_mut(name)) {
                    (Some(known), Some(changed)) => copy_unknown(value, known, changed),
                    (_, None) if !is_known => drop(changed.insert(name.clone(), value.clone())),
                    _ => {}
                }
            }
        }
        (Tree::List(stored), Tree::List(known), Tree::List(changed)) => {
            for item in changed {
                let is_it = |known: &Tree| {
                    known == item || (known.subject().is_some() && known.is_about_the_same(item))
                };
                if let Some((stored, known)) =
                    stored.iter().zip(known).find(|(_, known)| is_it(known))
                {
                    copy_unknown(stored, known, item);
                }
            }
        }
        _ => {}
    }
}

impl Tree {
    /// The client instance that a record describes. Another instance does not inherit its fields.
    fn subject(&self) -> Option<&Self> {
        match self {
            Self::Record(fields) => fields.get("instance"),
            _ => None,
        }
    }

    fn is_about_the_same(&self, other: &Self) -> bool {
        self.subject() == other.subject()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kept(stored: &Value, known: &Value, changed: &Value) -> Value {
        let [stored, known, changed] = [stored, known, changed].map(format::encode);
        format::decode(&keep(&stored, &known, changed).unwrap()).unwrap()
    }

    #[test]
    fn a_known_field_in_another_case_is_not_kept_beside_it() {
        let (stored, changed) = (json!({"Fence": 1}), json!({"fence": 2}));
        assert_eq!(kept(&stored, &json!({"fence": 1}), &changed), changed);
    }

    #[test]
    fn a_field_stays_with_what_it_describes() {
        let stored = json!({"new": 1, "state": {"instance": "a", "new": u64::MAX}, "retiring": [{"id": 1}, {"id": 2, "new": []}]});
        let known = json!({"state": {"instance": "a"}, "retiring": [{"id": 1}, {"id": 2}]});

        let same_owner = json!({"state": {"instance": "a"}, "retiring": [{"id": 2}, {"id": 3}]});
        assert_eq!(
            kept(&stored, &known, &same_owner),
            json!({"new": 1, "state": {"instance": "a", "new": u64::MAX}, "retiring": [{"id": 2, "new": []}, {"id": 3}]})
        );
        let new_owner = json!({"state": {"instance": "b"}, "retiring": []});
        assert_eq!(
            kept(&stored, &known, &new_owner),
            json!({"new": 1, "state": {"instance": "b"}, "retiring": []})
        );
    }
}
