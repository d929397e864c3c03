//! The embedded backend: an open world, with whatever a TOML file adds to it.

mod file;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, future::ready};

pub use file::WorldError;

use super::{Answer, Backend, Beatmap, Relations, User};

/// A [`Backend`] that needs no web service.
///
/// By default every user exists as `user<ID>`, and every beatmap from 1 up exists with ruleset 0
/// and any checksum. A world file adds names, friends, blocks, restrictions and beatmaps.
///
/// ```
/// let world: oneseat::osu::World = r#"
///     [[users]]
///     id = 1
///     name = "player"
///     friends = [2]
/// "#
/// .parse()?;
/// # Ok::<(), oneseat::osu::WorldError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct World {
    /// Whether only what is listed exists.
    closed: bool,
    users: HashMap<i32, (User, Relations)>,
    beatmaps: HashMap<i32, Beatmap>,
}

impl World {
    fn is_restricted(&self, id: i32) -> bool {
        self.users.get(&id).is_some_and(|(user, _)| user.restricted)
    }
}

impl Backend for World {
    fn user(&self, id: i32) -> Answer<'_, Option<User>> {
        let listed = self.users.get(&id).map(|(user, _)| user.clone());
        at_once(listed.or_else(|| (!self.closed).then(|| User::new(default_name(id)))))
    }

    fn relations(&self, id: i32) -> Answer<'_, Relations> {
        let listed = self.users.get(&id).map(|(_, relations)| relations.clone());
        let mut relations = listed.unwrap_or_default();
        relations.friends.retain(|&id| !self.is_restricted(id));
        at_once(relations)
    }

    fn beatmap(&self, id: i32) -> Answer<'_, Option<Beatmap>> {
        let listed = self.beatmaps.get(&id).cloned();
        // The game gives a beatmap that is not online an id under 1.
        at_once(listed.or_else(|| (!self.closed && id > 0).then(Beatmap::default)))
    }
}

fn default_name(id: i32) -> String {
    format!("user{id}")
}

fn at_once<T: 'static>(answer: T) -> Answer<'static, T> {
    Box::pin(ready(Ok(answer)))
}
