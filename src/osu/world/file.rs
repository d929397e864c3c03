//! Reads a world file, and names the line of anything wrong with it.

use std::{
    collections::HashSet,
    fmt::{Debug, Display},
    fs,
    path::Path,
    str::FromStr,
};

use serde::Deserialize;
use toml::Spanned;

use super::{World, default_name};
use crate::config::toml_file::{self, TomlFault};
use crate::osu::{Beatmap, RULESETS, Relations, User};

/// Why a world file cannot be used, with the line at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorldError(String);

impl World {
    /// Reads a world file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, WorldError> {
        let path = path.as_ref();
        let in_file = |error: &dyn Display| WorldError(format!("{}: {error}", path.display()));
        let bytes = fs::read(path).map_err(|error| in_file(&error))?;
        toml_file::parse(&bytes, read).map_err(|error| in_file(&error))
    }
}

impl FromStr for World {
    type Err = WorldError;

    fn from_str(text: &str) -> Result<Self, WorldError> {
        toml_file::parse(text.as_bytes(), read).map_err(WorldError)
    }
}

fn read(text: &str) -> Result<World, TomlFault> {
    let file: File = toml::from_str(text).map_err(|error| TomlFault::from_parser(&error, text))?;
    let closed = file.open == Some(false);

    let users = distinct_ids(file.users.iter().map(|user| &user.id), "user")?;
    distinct_ids(file.beatmaps.iter().map(|beatmap| &beatmap.id), "beatmap")?;
    if closed {
        let lists = file.users.iter().flat_map(|u| [&u.friends, &u.blocks]);
        for id in lists.flatten() {
            let problem = "is not a listed user, and the world is not open";
            require(id, |id| users.contains(id), problem)?;
        }
    }

    let users = file.users.into_iter().map(UserEntry::read);
    let beatmaps = file.beatmaps.into_iter().map(BeatmapEntry::read);
    Ok(World {
        closed,
        users: users.collect::<Result<_, _>>()?,
        beatmaps: beatmaps.collect::<Result<_, _>>()?,
    })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    open: Option<bool>,
    users: Vec<UserEntry>,
    beatmaps: Vec<BeatmapEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[users]] table")]
struct UserEntry {
    id: Spanned<i32>,
    name: Option<Spanned<String>>,
    #[serde(default)]
    friends: Vec<Spanned<i32>>,
    #[serde(default)]
    blocks: Vec<Spanned<i32>>,
    #[serde(default)]
    restricted: bool,
    takes_messages_from_strangers: Option<bool>,
}

impl UserEntry {
    fn read(self) -> Result<(i32, (User, Relations)), TomlFault> {
        let id = self.id.into_inner();
        let name = optional(self.name, |name| !name.trim().is_empty(), "is not a name")?;
        let user = User {
            name: name.unwrap_or_else(|| default_name(id)),
            restricted: self.restricted,
            takes_messages_from_strangers: self.takes_messages_from_strangers.unwrap_or(true),
        };
        let relations = Relations {
            friends: self.friends.into_iter().map(Spanned::into_inner).collect(),
            blocks: self.blocks.into_iter().map(Spanned::into_inner).collect(),
        };
        Ok((id, (user, relations)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[beatmaps]] table")]
struct BeatmapEntry {
    id: Spanned<i32>,
    #[serde(default)]
    set_id: i32,
    checksum: Option<Spanned<String>>,
    ruleset: Option<Spanned<i32>>,
    stars: Option<Spanned<f64>>,
}

impl BeatmapEntry {
    fn read(self) -> Result<(i32, Beatmap), TomlFault> {
        let checksum = optional(
            self.checksum,
            |md5| md5.len() == 32 && md5.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "is not a checksum: give 32 hex digits, or leave it out to accept any",
        )?;
        let ruleset = optional(
            self.ruleset,
            |ruleset| RULESETS.contains(ruleset),
            "is not a ruleset: give 0 (osu!), 1 (taiko), 2 (catch) or 3 (mania)",
        )?;
        let stars = optional(
            self.stars,
            |stars| (0.0..f64::INFINITY).contains(stars),
            "is not a star rating: give a number from 0 up",
        )?;
        let beatmap = Beatmap {
            set_id: self.set_id,
            // The game writes checksums in lower case.
            checksum: checksum.map(|md5| md5.to_ascii_lowercase()),
            ruleset: ruleset.unwrap_or_default(),
            stars: stars.unwrap_or_default(),
        };
        Ok((self.id.into_inner(), beatmap))
    }
}

fn distinct_ids<'a>(
    ids: impl Iterator<Item = &'a Spanned<i32>>,
    kind: &str,
) -> Result<HashSet<i32>, TomlFault> {
    let problem = format!("is the id of an earlier {kind}");
    let mut seen = HashSet::new();
    for id in ids {
        require(id, |&id| seen.insert(id), &problem)?;
    }
    Ok(seen)
}

fn optional<T: Debug>(
    value: Option<Spanned<T>>,
    is_valid: impl FnOnce(&T) -> bool,
    problem: &str,
) -> Result<Option<T>, TomlFault> {
    let Some(value) = value else { return Ok(None) };
    require(&value, is_valid, problem)?;
    Ok(Some(value.into_inner()))
}

fn require<T: Debug>(
    value: &Spanned<T>,
    is_valid: impl FnOnce(&T) -> bool,
    problem: &str,
) -> Result<(), TomlFault> {
    if is_valid(value.get_ref()) {
        return Ok(());
    }
    let message = format!("{:?} {problem}", value.get_ref());
    Err(TomlFault::new(value.span().start, message))
}
