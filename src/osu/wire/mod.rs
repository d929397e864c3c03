//! The game's values as they travel, in MessagePack and in JSON.
//!
//! A record is an array in MessagePack, so the order of a struct's fields is part of the protocol.
//! In JSON it is an object with camelCase names.

mod int_enum;
pub(crate) mod metadata;
mod mods;
pub(crate) mod ranked;
pub(crate) mod spectator;
mod time;
pub(crate) mod union;
mod unique_map;

#[cfg(test)]
mod tests;

pub(crate) use int_enum::int_enum;
pub(crate) use mods::ApiMod;
pub(crate) use time::{DateTimeOffset, TimeSpan};
pub(crate) use union::{NoFields, OrNil, tagged_union};
pub(crate) use unique_map::UniqueMap;

/// The default of a field that may be nil, but is empty when a short record leaves it out.
pub(crate) fn empty<T: Default>() -> Option<T> {
    Some(T::default())
}
