//! osu!'s realtime hubs, written on this crate's public API like any other game's.

mod backend;
mod multiplayer;
mod wire;
mod world;

use std::ops::RangeInclusive;

pub use backend::{Answer, Backend, BackendError, Beatmap, Relations, User};
pub use world::{World, WorldError};

/// The ids of the rulesets that can be played online: osu!, taiko, catch and mania.
const RULESETS: RangeInclusive<i32> = 0..=3;
