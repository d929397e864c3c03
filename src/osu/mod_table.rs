//! The game's table of mods: which exist in each ruleset, which clash, and where each may be used.

use std::{fmt::Display, fs, path::Path, str::FromStr};

use serde::Deserialize;

use super::RULESETS;

/// Without a table: mods that play by themselves, or that the game applies on its own.
const NEVER: &[&str] = &["AT", "CN", "SV2", "TD", "AS"];
/// Without a table: mods that change the song's speed, and so must be the same for everyone.
const SPEED: &[&str] = &["DT", "NC", "HT", "DC", "WU", "WD"];
/// Without a table: with [`SPEED`], the mods that a freestyle item can require of every ruleset.
const UNIVERSAL: &[&str] = &["DA", "EZ", "HR", "MU", "NF", "PF", "SD"];

const CATCH: i32 = 2;

/// The mods that rooms accept, in the format of osu-web's `database/mods.json`.
///
/// The default has no table. Every acronym then exists, and none clashes with another.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModTable(Option<Vec<Ruleset>>);

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "a ruleset, with RulesetID and Mods")]
struct Ruleset {
    #[serde(rename = "RulesetID")]
    id: i32,
    #[serde(rename = "Mods")]
    mods: Vec<Mod>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a mod")]
struct Mod {
    acronym: String,
    r#type: String,
    incompatible_mods: Vec<String>,
    user_playable: bool,
    valid_for_multiplayer: bool,
    valid_for_freestyle_as_required_mod: bool,
    valid_for_multiplayer_as_free_mod: bool,
}

/// The ways in which a room can use a mod.
#[derive(Clone, Copy)]
pub(super) enum ModUse {
    Required,
    RequiredInFreestyle,
    /// Each member may choose it or not.
    Free,
}

impl ModTable {
    /// Reads a table from a file.
    pub(crate) fn load(path: impl AsRef<Path>) -> Result<Self, String> {
        let path = path.as_ref();
        let in_file = |error: &dyn Display| format!("{}: {error}", path.display());
        let bytes = fs::read(path).map_err(|error| in_file(&error))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        text.parse().map_err(|error| in_file(&error))
    }

    pub(super) fn has(&self, ruleset: i32, acronym: &str) -> bool {
        self.0.is_none() || self.find(ruleset, acronym).is_some()
    }

    pub(super) fn permits(&self, ruleset: i32, acronym: &str, usage: ModUse) -> bool {
        if self.0.is_none() {
            let changes_speed = is_listed(acronym, SPEED);
            return match usage {
                ModUse::Required => !is_listed(acronym, NEVER),
                ModUse::RequiredInFreestyle => changes_speed || is_listed(acronym, UNIVERSAL),
                ModUse::Free => !changes_speed && !is_listed(acronym, NEVER),
            };
        }
        self.find(ruleset, acronym).is_some_and(|it| {
            // osu-web's file marks catch's Classic as playable, but the game does not offer it.
            let is_missing = ruleset == CATCH && is_listed(acronym, &["CL"]);
            let is_usable = it.user_playable && it.r#type != "System" && !is_missing;
            is_usable
                && match usage {
                    ModUse::Required => it.valid_for_multiplayer,
                    ModUse::RequiredInFreestyle => {
                        it.valid_for_multiplayer && it.valid_for_freestyle_as_required_mod
                    }
                    ModUse::Free => it.valid_for_multiplayer_as_free_mod,
                }
        })
    }

    /// Whether either mod excludes the other. Some mods list themselves, which means nothing.
    pub(super) fn clash(&self, ruleset: i32, one: &str, other: &str) -> bool {
        let excludes = |one, other| {
            let found = self.find(ruleset, one);
            found.is_some_and(|it| is_listed(other, &it.incompatible_mods))
        };
        !one.eq_ignore_ascii_case(other) && (excludes(one, other) || excludes(other, one))
    }

    fn find(&self, ruleset: i32, acronym: &str) -> Option<&Mod> {
        let ruleset = self.0.iter().flatten().find(|it| it.id == ruleset)?;
        let mut mods = ruleset.mods.iter();
        mods.find(|it| it.acronym.eq_ignore_ascii_case(acronym))
    }
}

impl FromStr for ModTable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rulesets: Vec<Ruleset> = serde_json::from_str(text)
            .map_err(|error| format!("not a table like osu-web's mods.json: {error}"))?;
        if rulesets.is_empty() {
            return Err("the table lists no ruleset".into());
        }
        for (index, Ruleset { id, mods }) in rulesets.iter().enumerate() {
            if !RULESETS.contains(id) {
                return Err(format!("RulesetID {id} is not from 0 to 3"));
            }
            if rulesets[..index].iter().any(|earlier| earlier.id == *id) {
                return Err(format!("ruleset {id} is listed twice"));
            }
            let acronyms: Vec<_> = mods.iter().map(|it| &it.acronym).collect();
            for (index, acronym) in acronyms.iter().enumerate() {
                if is_listed(acronym, &acronyms[..index]) {
                    return Err(format!("ruleset {id} lists the mod {acronym:?} twice"));
                }
            }
        }
        Ok(Self(Some(rulesets)))
    }
}

/// Whether an acronym is in a list, in any case.
pub(super) fn is_listed(acronym: &str, list: &[impl AsRef<str>]) -> bool {
    list.iter()
        .any(|listed| listed.as_ref().eq_ignore_ascii_case(acronym))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../examples/mods.json");

    #[test]
    fn a_file_reads_the_same_as_windows_saves_it() {
        let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [windows.into_bytes(), utf16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, bytes).unwrap();
            let table = ModTable::load(&file).unwrap();
            assert!(table.clash(0, "hr", "EZ") && !table.has(0, "4K"));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let id = |new: &str| SAMPLE.replace(r#""RulesetID": 3"#, new);
        for (text, reason) in [
            ("<html>".into(), "mods.json: expected value at line 1"),
            ("[]".into(), "lists no ruleset"),
            (id(r#""RulesetID": 7"#), "RulesetID 7 is not from 0 to 3"),
            (id(r#""RulesetID": 0"#), "ruleset 0 is listed twice"),
            (id(r#""Ruleset": 3"#), "missing field `RulesetID` at line"),
            (SAMPLE.replace("4K", "hd"), r#"lists the mod "hd" twice"#),
        ] {
            let error = text.parse::<ModTable>().unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
