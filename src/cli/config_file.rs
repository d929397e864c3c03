//! The TOML config file. Its values become the defaults of the flags of the same names, so flags
//! and variables win over it, and a new flag needs no code here.

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command, Id};
use toml::de::{DeTable, DeValue};

use super::misspelt;
use crate::config::toml_file::{self, TomlFault};
use crate::config::value;

/// The flag that names the file.
pub(super) const FLAG: &str = "config";

pub(super) fn flag() -> Arg {
    Arg::new(FLAG)
        .long(FLAG)
        .env("ONESEAT_CONFIG")
        .value_name("FILE")
        .value_parser(value::path())
        .help_heading(None)
        .help("TOML file of settings, named like these flags. Flags and variables win over it")
}

/// Gives `command` the defaults in the file at `path`. Also returns the settings that it has.
pub(super) fn apply(command: Command, path: &Path) -> Result<(Command, Vec<Id>), String> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let folder = path.parent().unwrap_or(path);
    toml_file::parse(&bytes, |text| apply_text(command, text, folder))
        .map_err(|error| format!("{name}, {error}"))
}

/// An error never quotes a value, which may be a secret.
fn apply_text(
    mut command: Command,
    text: &str,
    folder: &Path,
) -> Result<(Command, Vec<Id>), TomlFault> {
    let table = DeTable::parse(text).map_err(|error| TomlFault::from_parser(&error, text))?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);

    let mut given = Vec::new();
    for (key, value) in entries {
        let name: &str = key.get_ref();
        if value.get_ref().is_table() {
            let reason = format!("`{name}` is a section; settings all go at the top level");
            return Err(TomlFault::new(key.span().start, reason));
        }
        let Some((_, flag)) = settings(&command).find(|(long, _)| *long == name) else {
            return Err(TomlFault::new(key.span().start, unknown(name, &command)));
        };
        let items = match value.get_ref() {
            DeValue::Array(items) if matches!(flag.get_action(), ArgAction::Append) => items,
            _ => std::slice::from_ref(value),
        };
        let values = items.iter().map(|item| {
            flag_values(flag, item.get_ref(), folder)
                .map_err(|reason| TomlFault::new(item.span().start, format!("`{name}`: {reason}")))
        });
        let values = values.collect::<Result<Vec<_>, _>>()?.concat();
        let id = flag.get_id().clone();
        given.push(id.clone());
        command = command.mut_arg(id, |flag| {
            let is_secret = flag.is_hide_env_values_set();
            flag.default_values(values)
                .hide_default_value(is_secret)
                .required(false)
        });
    }
    Ok((command, given))
}

/// The flags that a file can set, by name.
pub(super) fn settings(command: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let named = command
        .get_arguments()
        .filter_map(|flag| Some((flag.get_long()?, flag)));
    named.filter(|(name, _)| *name != FLAG)
}

/// The error for an unknown key, with the closest setting if one is close.
fn unknown(key: &str, command: &Command) -> String {
    match misspelt::nearest(key, settings(command).map(|(name, _)| name)) {
        Some(name) => format!("unknown setting `{key}`; did you mean `{name}`?"),
        None => format!("unknown setting `{key}`; settings are named like the flags in --help"),
    }
}

/// Converts a value to what would be typed after `flag`, with paths relative to the file's `folder`.
/// It also checks the value, because clap's later error would not name the line.
fn flag_values(flag: &Arg, value: &DeValue, folder: &Path) -> Result<Vec<OsString>, String> {
    let text = match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Boolean(switch) => switch.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_err(|error| error.to_string())?
            .to_string(),
        other => {
            return Err(format!(
                "expected text, a number or a boolean, not this {}",
                other.type_str()
            ));
        }
    };
    let parser = match flag.get_action() {
        ArgAction::SetTrue | ArgAction::SetFalse => ValueParser::bool(),
        _ => flag.get_value_parser().clone(),
    };
    let alone = Arg::new("value")
        .value_parser(parser)
        .value_delimiter(flag.get_value_delimiter());
    let parsed = Command::new("")
        .arg(alone)
        .try_get_matches_from(["", "--", &text]);
    let parsed = parsed.map_err(|error| refusal(&error))?;
    Ok(match parsed.try_get_many::<PathBuf>("value") {
        Ok(Some(paths)) => paths.map(|path| folder.join(path).into()).collect(),
        _ => vec![text.into()],
    })
}

/// Why clap refused a value, without clap's own message, which quotes the value.
fn refusal(error: &clap::Error) -> String {
    let choices = error
        .get(clap::error::ContextKind::ValidValue)
        .map(ToString::to_string);
    match (
        error.source(),
        choices.filter(|choices| !choices.is_empty()),
    ) {
        (Some(cause), _) => cause.to_string(),
        (None, Some(choices)) => format!("expected one of {choices}"),
        (None, None) => "this value is not allowed".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::{CommandFactory, FromArgMatches, Parser};

    use super::*;

    #[derive(Parser, Debug, PartialEq)]
    struct Flags {
        #[arg(long)]
        dev: bool,
        #[arg(long)]
        max_rooms: u32,
        #[arg(long, value_parser = value::duration)]
        drain_notice: Option<Duration>,
        #[arg(long, value_delimiter = ',')]
        jwt_key: Vec<PathBuf>,
    }

    fn parse(file: impl AsRef<[u8]>, flags: &[&str]) -> (PathBuf, Result<Flags, String>) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("oneseat.toml");
        std::fs::write(&path, file).unwrap();
        let flags = apply(Flags::command().no_binary_name(true), &path).map(|(command, _)| {
            Flags::from_arg_matches(&command.try_get_matches_from(flags).unwrap()).unwrap()
        });
        (folder.path().into(), flags)
    }

    #[test]
    fn a_file_sets_flags_of_every_kind() {
        let file = "\u{feff}dev = true\r\nmax-rooms = 1_000\r\ndrain-notice = '2m'\r\n\
                    jwt-key = ['a.pem', '/b.pem']";
        let (folder, flags) = parse(file, &[]);
        let expected = Flags {
            dev: true,
            max_rooms: 1000,
            drain_notice: Some(Duration::from_secs(120)),
            jwt_key: vec![folder.join("a.pem"), "/b.pem".into()],
        };
        assert_eq!(flags, Ok(expected));
    }

    #[test]
    fn every_path_of_a_comma_list_is_beside_the_file() {
        let (folder, flags) = parse("max-rooms = 1\njwt-key = 'a,b'", &[]);
        assert_eq!(flags.unwrap().jwt_key, [folder.join("a"), folder.join("b")]);
    }

    #[test]
    fn a_flag_replaces_the_files_whole_list() {
        let flags = parse("max-rooms = 1\njwt-key = ['a', 'b']", &["--jwt-key", "c"])
            .1
            .unwrap();
        assert_eq!((flags.max_rooms, flags.jwt_key), (1, vec!["c".into()]));
    }

    #[test]
    fn a_mistake_is_reported_with_its_line_and_without_its_value() {
        for (line, reason) in [
            (&b"drain-notise = 1"[..], "did you mean `drain-notice`?"),
            (b"ONESEAT_MAX_ROOMS = 1", "did you mean `max-rooms`?"),
            (b"key = 'hush'", "did you mean `jwt-key`?"),
            (
                b"colour = 'hush'",
                "unknown setting `colour`; settings are named",
            ),
            (b"[jwt]", "`jwt` is a section"),
            (b"max-rooms = 'hush'", "`max-rooms`: invalid digit"),
            (b"max-rooms = [1, 2]", "not this array"),
            (b"drain-notice = 15", "time unit needed"),
            (b"dev = 'hush'", "expected one of true, false"),
            ("dev =\u{a0}true".as_bytes(), "non-breaking space"),
            ("jwt-key = “hush”".as_bytes(), "curly quotes"),
            (b"jwt-key = hush", "must be quoted"),
            (b"jwt-key = 'hush\xe9'", "not UTF-8"),
        ] {
            let error = parse([b"# Production\n\n", line].concat(), &[])
                .1
                .unwrap_err();
            assert!(
                error.contains("oneseat.toml, line 3: ") && error.contains(reason),
                "{error}"
            );
            assert!(!error.contains("hush"), "{error}");
        }
    }
}
