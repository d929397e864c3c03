//! Unions: `[tag, record]` in MessagePack, and the record's fields beside a `"type"` in JSON.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error, IgnoredAny, SeqAccess, Visitor},
};

use crate::encoding::{self, Layout, Protocol, RawValue};

/// Declares a union as `Variant(Record) = tag`. The variant's name is its `"type"` in JSON.
///
/// Reading an unknown variant is an error, unless it is read as [`OrNil`]. The name `union` (this
/// module) must be in scope.
macro_rules! tagged_union {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident($record:ty) = $tag:literal),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        $vis enum $name {
            $($(#[$variant_meta])* $variant($record),)+
        }

        impl union::Union for $name {
            const VARIANTS: &[(i32, &str)] = &[$(($tag, stringify!($variant))),+];

            fn read<S: union::Source>(tag: i32, source: S) -> Result<Option<Self>, S::Error> {
                match tag {
                    $($tag => source.record().map(Self::$variant).map(Some),)+
                    _ => source.record().map(|serde::de::IgnoredAny| None),
                }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$variant(record) => {
                        union::write(serializer, $tag, stringify!($variant), record)
                    })+
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let union::OrNil(known) = serde::Deserialize::deserialize(deserializer)?;
                known.ok_or_else(|| {
                    serde::de::Error::custom(concat!("not a known ", stringify!($name)))
                })
            }
        }
    };
}

pub(crate) use tagged_union;

/// The record of a variant that has no fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NoFields {}

/// A union that may be nil. A variant that only a newer game knows reads as nil too.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct OrNil<U>(pub Option<U>);

impl<U> Default for OrNil<U> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, U: Union> Deserialize<'de> for OrNil<U> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_option(UnionVisitor(PhantomData))
            .map(Self)
    }
}

/// Implemented by [`tagged_union`].
pub(crate) trait Union: Sized {
    /// Each variant's tag and name.
    const VARIANTS: &[(i32, &str)];

    /// Reads the record that goes with `tag`, or skips it if the tag is unknown.
    fn read<S: Source>(tag: i32, source: S) -> Result<Option<Self>, S::Error>;
}

/// Where a variant's record is read from, once the tag has settled its type.
pub(crate) trait Source {
    type Error;

    fn record<R: DeserializeOwned>(self) -> Result<R, Self::Error>;
}

pub(crate) fn write<S: Serializer>(
    serializer: S,
    tag: i32,
    name: &str,
    record: &impl Serialize,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Typed<'a, R> {
        r#type: &'a str,
        #[serde(flatten)]
        record: R,
    }

    if serializer.is_human_readable() {
        let r#type = name;
        Typed { r#type, record }.serialize(serializer)
    } else {
        (tag, record).serialize(serializer)
    }
}

struct UnionVisitor<U>(PhantomData<U>);

impl<'de, U: Union> Visitor<'de> for UnionVisitor<U> {
    type Value = Option<U>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a tag and a record")
    }

    fn visit_none<E: Error>(self) -> Result<Option<U>, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<U>, D::Error> {
        if !deserializer.is_human_readable() {
            return deserializer.deserialize_seq(self);
        }
        // The type may come after the fields, so the object is kept and read twice.
        let object = RawValue::deserialize(deserializer)?;
        let json = encoding::to_vec(Protocol::Json, Layout::Named, &object);
        from_json(&json.map_err(D::Error::custom)?).map_err(D::Error::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Option<U>, A::Error> {
        let tag = Next(&mut pair, PhantomData).record()?;
        let union = U::read(tag, Next(&mut pair, PhantomData))?;
        match pair.next_element()? {
            None => Ok(union),
            Some(IgnoredAny) => Err(A::Error::invalid_length(3, &self)),
        }
    }
}

fn from_json<U: Union>(json: &[u8]) -> Result<Option<U>, String> {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }

    let Typed { r#type } = json.record()?;
    U::VARIANTS
        .iter()
        .find(|(_, name)| name.eq_ignore_ascii_case(&r#type))
        .map_or(Ok(None), |&(tag, _)| U::read(tag, json))
}

/// The text of a JSON object.
impl Source for &[u8] {
    type Error = String;

    fn record<R: DeserializeOwned>(self) -> Result<R, String> {
        encoding::from_slice(Protocol::Json, self).map_err(|error| error.to_string())
    }
}

/// The next element of a MessagePack array.
struct Next<'de, A>(A, PhantomData<&'de ()>);

impl<'de, A: SeqAccess<'de>> Source for Next<'de, A> {
    type Error = A::Error;

    fn record<R: DeserializeOwned>(mut self) -> Result<R, A::Error> {
        let element = self.0.next_element()?;
        element.ok_or_else(|| A::Error::custom("a union needs a tag and a record"))
    }
}
