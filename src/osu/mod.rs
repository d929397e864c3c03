//! osu!'s realtime hubs, written on this crate's public API like any other game's.

mod access;
mod backend;
mod feeds;
#[cfg(oneseat_fuzz)]
#[path = "../../fuzz/checks/osu.rs"]
pub(crate) mod fuzz;
mod metadata;
mod mod_table;
mod multiplayer;
mod pacing;
mod recordings;
mod retry;
mod spectator;
pub(crate) mod web;
mod wire;
mod world;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use backend::{Answer, Backend, BackendError, Beatmap, Relations, User};
pub(crate) use mod_table::ModTable;
pub use world::{World, WorldError};

use crate::{HubError, Server, UserId};

/// The ids of the rulesets that can be played online: osu!, taiko, catch and mania.
const RULESETS: RangeInclusive<i32> = 0..=3;

/// Serves `/multiplayer`, `/metadata`, `/spectator` and `/referee`, which put their questions to
/// `backend`.
///
/// ```no_run
/// use oneseat::{Config, Server, osu};
///
/// let world = osu::World::load("world.toml")?;
/// osu::add_hubs(Server::new(Config::default()), world).run()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn add_hubs(server: Server, backend: impl Backend) -> Server {
    Services::new(backend).add_hubs(server)
}

/// What the hubs depend on. The optional parts are there only with osu-web.
pub(crate) struct Services {
    backend: backend::Lookup,
    pub mods: Arc<ModTable>,
    accounts: Option<Arc<dyn access::Accounts>>,
    rooms: Option<Arc<dyn multiplayer::store::RoomStore>>,
    matchmaking: Option<multiplayer::matchmaking::Matchmaking>,
    scores: Option<Arc<dyn recordings::ScoreStore>>,
    feeds: Option<Arc<dyn feeds::Feeds>>,
}

impl Services {
    pub fn new(backend: impl Backend) -> Self {
        Self {
            backend: backend::Lookup::new(backend),
            mods: Arc::default(),
            accounts: None,
            rooms: None,
            matchmaking: None,
            scores: None,
            feeds: None,
        }
    }

    pub fn add_hubs(&self, server: Server) -> Server {
        multiplayer::add_hubs(server, self)
            .hub::<metadata::MetadataHub>(metadata::Shared::new(self))
            .hub::<spectator::SpectatorHub>(spectator::Shared::new(self))
    }
}

/// The game's numeric id for a user. Only the plain form is accepted: the one-instance rule treats
/// `013` and `13` as two users, so they must not share a number.
fn user_number(user: &UserId) -> Result<i32, HubError> {
    let number = user.as_str().parse::<i32>().ok();
    number
        .filter(|number| number.to_string() == user.as_str())
        .ok_or_else(|| HubError::new("The token's sub must be a plain 32-bit integer, such as 13."))
}
