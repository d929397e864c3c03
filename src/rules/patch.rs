//! A view as a tree, and the patch that turns one view into the next. docs/real-time.md has the
//! format, which clients implement.

use std::cmp::Ordering;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A JSON value that keeps a float's width. Floats are kept as bits, so that NaN equals itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tree {
    Null,
    Bool(bool),
    Negative(i64),
    Natural(u64),
    F32(u32),
    F64(u64),
    Text(String),
    List(Vec<Self>),
    /// In the order of the keys' UTF-16, in which JavaScript, Java and C# sort strings.
    Object(Vec<(String, Self)>),
}

fn order(one: &str, other: &str) -> Ordering {
    one.encode_utf16().cmp(other.encode_utf16())
}

impl Tree {
    /// The change that makes `new` of this. `None` if they are equal.
    pub fn diff(&self, new: &Self) -> Option<Self> {
        let mut pairs = Vec::new();
        let at = |index: usize| Self::Natural(index as u64);
        let remove = |index: usize| [Self::Negative(-1 - index as i64), Self::Null];
        match (self, new) {
            (Self::List(old), Self::List(new)) => {
                for (index, item) in new.iter().enumerate() {
                    let change = old
                        .get(index)
                        .map_or_else(|| Some(item.whole()), |old| old.diff(item));
                    pairs.extend(change.into_iter().flat_map(|change| [at(index), change]));
                }
                pairs.extend(
                    (new.len() < old.len())
                        .then(|| remove(new.len()))
                        .into_iter()
                        .flatten(),
                );
            }
            (Self::Object(old), Self::Object(new)) => {
                let mut old = old.iter().enumerate().peekable();
                for (key, value) in new {
                    while let Some((gone, _)) =
                        old.next_if(|(_, it)| it.0 != *key && order(&it.0, key).is_lt())
                    {
                        pairs.extend(remove(gone));
                    }
                    match old.next_if(|(_, it)| it.0 == *key) {
                        Some((index, (_, old))) => {
                            pairs
                                .extend(old.diff(value).into_iter().flat_map(|it| [at(index), it]));
                        }
                        None => pairs.extend([Self::Text(key.clone()), value.whole()]),
                    }
                }
                pairs.extend(old.flat_map(|(gone, _)| remove(gone)));
            }
            _ => return (self != new).then(|| new.whole()),
        }
        (!pairs.is_empty()).then_some(Self::List(pairs))
    }

    /// The change that replaces anything by this.
    fn whole(&self) -> Self {
        match self {
            Self::List(_) => Self::List(vec![self.clone()]),
            _ => self.clone(),
        }
    }

    fn as_whole(&self) -> &Self {
        match self {
            Self::List(list) => list.first().unwrap_or(self),
            _ => self,
        }
    }

    /// What a client does with a change. `None` if the change was not made for this tree.
    pub fn apply(&mut self, change: &Self) -> Option<()> {
        let pairs = match change {
            Self::List(list) if list.len() != 1 => list.as_chunks::<2>().0,
            _ => {
                *self = change.as_whole().clone();
                return Some(());
            }
        };
        let mut removed = Vec::new();
        for [key, change] in pairs {
            match (&mut *self, key) {
                (Self::List(items), Self::Natural(index)) => {
                    if *index as usize == items.len() {
                        items.push(Self::Null);
                    }
                    items.get_mut(*index as usize)?.apply(change)?;
                }
                (Self::List(items), Self::Negative(index)) => items.truncate((-1 - index) as usize),
                (Self::Object(fields), Self::Natural(index)) => {
                    fields.get_mut(*index as usize)?.1.apply(change)?
                }
                (Self::Object(_), Self::Negative(index)) => removed.push((-1 - index) as usize),
                (Self::Object(fields), Self::Text(key)) => {
                    fields.push((key.clone(), change.as_whole().clone()))
                }
                _ => return None,
            }
        }
        if let Self::Object(fields) = self {
            for index in removed.into_iter().rev() {
                fields.get(index)?;
                fields.remove(index);
            }
            fields.sort_by(|one, other| order(&one.0, &other.0));
        }
        Some(())
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Negative(value) => value.serialize(serializer),
            Self::Natural(value) => value.serialize(serializer),
            Self::F32(bits) => f32::from_bits(*bits).serialize(serializer),
            Self::F64(bits) => f64::from_bits(*bits).serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Object(fields) => serializer.collect_map(fields.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(u64::try_from(value).map_or(Tree::Negative(value), Tree::Natural))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Natural(value))
    }

    fn visit_f32<E>(self, value: f32) -> Result<Tree, E> {
        Ok(Tree::F32(value.to_bits()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(Tree::F64(value.to_bits()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::Text(text.to_owned()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Tree, E> {
        Ok(Tree::List(
            bytes
                .iter()
                .map(|byte| Tree::Natural((*byte).into()))
                .collect(),
        ))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tree, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = entries.next_entry()? {
            let key = match key {
                Tree::Text(text) => text,
                Tree::Natural(number) => number.to_string(),
                Tree::Negative(number) => number.to_string(),
                _ => return Err(de::Error::custom("a map's key must be text or an integer")),
            };
            fields.push((key, value));
        }
        fields.sort_by(|one, other| order(&one.0, &other.0));
        fields.dedup_by(|one, other| one.0 == other.0);
        Ok(Tree::Object(fields))
    }
}
