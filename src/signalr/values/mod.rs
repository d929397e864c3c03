//! Values whose form on the wire is outside serde's data model.

mod binary;
mod extension;
mod flat_map;
mod raw;

use std::fmt;

use serde::de::{Deserializer, Error, Visitor};

pub use binary::Binary;
pub use extension::Extension;
pub use flat_map::FlatMap;
pub use raw::RawValue;

/// Receives the bytes of one whole MessagePack value and makes a `T` of them.
struct Encoded<T> {
    /// Reads bytes that come from our own decoder, which has found where the value ends.
    ours: fn(&[u8]) -> Result<T, super::DecodeError>,
    /// Reads bytes that another serde format stored, which may be anything.
    foreign: fn(&[u8]) -> Result<T, super::DecodeError>,
}

impl<'de, T> Visitor<'de> for Encoded<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a MessagePack value")
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<T, E> {
        (self.ours)(bytes).map_err(E::custom)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, stored: D) -> Result<T, D::Error> {
        stored.deserialize_bytes(Self {
            ours: self.foreign,
            ..self
        })
    }
}
