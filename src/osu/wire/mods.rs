//! A mod and its settings, the one place where the game departs from MessagePack.

use serde::{Deserialize, Serialize};

use crate::encoding::{FlatMap, RawValue};

/// A gameplay modifier, such as `DT` at 1.25 times the speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ApiMod {
    pub acronym: String,
    /// Values keep their bytes, since widening an f32 would change the number that the game shows.
    pub settings: FlatMap<String, RawValue>,
}
