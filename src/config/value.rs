//! The parsers that every setting shares. A value means what was typed, or is refused with the
//! cause. No error quotes the value, which may be a secret.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValue, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command};

/// Keeps every deadline far from the end of the clock.
pub(super) const LONGEST_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// The value without the white space and quotes around it, which `docker --env-file` and
/// Kubernetes pass on. Every other parser begins with this one.
pub(crate) fn plain(typed: &str) -> Result<&str, String> {
    let text = unquoted(typed.trim()).unwrap_or(typed).trim();
    if has_placeholder(text) {
        return Err("this is a placeholder that nothing has filled in; give the value".into());
    }
    Ok(text)
}

fn unquoted(text: &str) -> Option<&str> {
    QUOTES.into_iter().find_map(|(open, close)| {
        let inside = text.strip_prefix(open)?.strip_suffix(close)?;
        (!inside.contains(close)).then_some(inside)
    })
}

/// Whether a shell or a template was meant to replace some of the text. A random password hardly
/// ever takes one of these forms.
fn has_placeholder(text: &str) -> bool {
    let is_variable = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let has = |open: &str, ends: &[char]| {
        let mut rests = text.split(open).skip(1);
        rests.any(|rest| rest.split_once(ends).is_some_and(|it| is_variable(it.0)))
    };
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let bare = inside("$", "").or(inside("%", "%"));
    has("${", &['}', ':'])
        || has("$(", &[')', ' '])
        || bare.is_some_and(|name| is_variable(name) && name == name.to_uppercase())
        || inside("{{", "}}").or(inside("<", ">")).is_some()
}

/// Any text, or none.
pub(crate) fn text(typed: &str) -> Result<String, String> {
    plain(typed).map(Into::into)
}

/// Text that is compared letter for letter, so that a stray character would never match.
pub(crate) fn name(typed: &str) -> Result<String, String> {
    let text = plain(typed)?;
    let is_hidden = |c: char| c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}');
    let is_quote = |c| QUOTES.iter().any(|it| c == it.0 || c == it.1);
    if text.contains(is_hidden) {
        Err("there is an invisible character in it; type it again".into())
    } else if text.contains(is_quote) || text.starts_with('[') {
        Err("write it with no quotes or brackets, and a list as a,b".into())
    } else if text.contains(" #") {
        Err("a comment must have a line of its own".into())
    } else {
        Ok(text.into())
    }
}

/// A [`name`] that is not empty and has no spaces.
pub(crate) fn word(typed: &str) -> Result<String, String> {
    let word = name(typed)?;
    if word.is_empty() || word.contains(char::is_whitespace) {
        return Err("write one word, with no spaces".into());
    }
    Ok(word)
}

/// A secret, exactly as typed. Quotes are refused: nothing tells whether they belong to it.
pub(crate) fn secret(typed: &str) -> Result<String, String> {
    if unquoted(typed.trim()).is_some() {
        return Err("the quotes would be part of the secret; remove them".into());
    }
    plain(typed).map(|_| typed.into())
}

pub(crate) fn switch(typed: &str) -> Result<bool, String> {
    match &*plain(typed)?.to_lowercase() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

pub(crate) fn number<T: FromStr<Err: Display>>(typed: &str) -> Result<T, String> {
    let number = plain(typed)?.parse();
    number.map_err(|error| format!("not a usable number: {error}"))
}

pub(crate) fn size(typed: &str) -> Result<usize, String> {
    match plain(typed)?.parse().map(|it: bytesize::ByteSize| it.0) {
        Ok(bytes @ 256..=bytesize::GIB) => usize::try_from(bytes).map_err(|it| it.to_string()),
        _ => Err("write a size from 256 bytes to 1GiB, such as 4096, 32KiB or 1MiB".into()),
    }
}

pub(crate) fn duration(typed: &str) -> Result<Duration, String> {
    match unbounded_duration(typed)? {
        duration if duration <= LONGEST_DURATION => Ok(duration),
        _ => Err("longer than 100 years".into()),
    }
}

/// Adds up terms such as `1h 30m`. humantime gets them one by one: it would read `M` as months and
/// `1 5s` as 15 s, and panic on a sum just beyond the longest `Duration`.
pub(super) fn unbounded_duration(typed: &str) -> Result<Duration, String> {
    let mut rest = plain(typed)?;
    let mut sum = Duration::ZERO;
    loop {
        let unit = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let after = unit.trim_start().trim_start_matches(char::is_alphabetic);
        let term = &rest[..rest.len() - after.len()];
        if term.ends_with('M') {
            return Err("`M` is ambiguous; write `m` for minutes, or `months`".into());
        }
        let time = humantime::parse_duration(term)
            .map_err(|error| format!("{error}; write a time such as 500ms, 15s or 6h"))?;
        (sum, rest) = (sum.saturating_add(time), after.trim_start());
        if rest.is_empty() {
            return Ok(sum);
        }
    }
}

/// A file or a folder, whose name need not be UTF-8.
pub(crate) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.to_str().map(plain).transpose()? {
        Some(text) if text.starts_with("~/") => Err(String::from(
            "only a shell expands `~`; write the whole path",
        )),
        Some(text) => Ok(text.into()),
        None => Ok(path),
    })
}

/// The [`path`] of a key or a certificate. PEM text is refused here, or a later error would quote it
/// as the name of a missing file.
pub(super) fn key_file() -> impl TypedValueParser<Value = PathBuf> {
    Redacted(path().try_map(|path: PathBuf| {
        if path.to_string_lossy().contains("-----BEGIN ") {
            return Err("this is PEM text; give the name of a file that holds it");
        }
        Ok(path)
    }))
}

/// One of clap's own parsers, given the [`plain`] value. It must itself refuse a placeholder.
#[derive(Clone)]
pub(crate) struct Plain<P>(pub P);

impl<P: TypedValueParser> TypedValueParser for Plain<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        let text = value.to_str().and_then(|typed| plain(typed).ok());
        let value = text.map_or(value, OsStr::new);
        self.0.parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.0.possible_values()
    }
}

/// A parser whose errors do not show the value.
#[derive(Clone)]
pub(crate) struct Redacted<P>(pub P);

impl<P: TypedValueParser> TypedValueParser for Redacted<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        self.0.parse_ref(command, flag, value).map_err(|mut error| {
            let redacted = ContextValue::String("[redacted]".into());
            error.insert(ContextKind::InvalidValue, redacted);
            error
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_white_space_around_a_value_are_not_part_of_it() {
        for typed in [
            "a b",
            " a b\r\n",
            "\"a b\"\r",
            "'a b'",
            "“a b”",
            "\u{a0}a b",
        ] {
            assert_eq!(plain(typed), Ok("a b"), "{typed:?}");
        }
        assert_eq!(plain("Pwd=\"a\""), Ok("Pwd=\"a\""));
        assert_eq!(switch("\"True\"\r"), Ok(true));
        assert_eq!(number("'4'"), Ok(4));
        assert_eq!(size("32KiB\n"), Ok(32_768));
    }

    #[test]
    fn a_placeholder_is_refused_and_a_random_password_is_not() {
        for typed in [
            "${ADMIN_TOKEN}",
            "\"${token:-x}\"",
            "redis://:$(PASSWORD)@redis",
            "$(cat token)",
            "$ADMIN_TOKEN",
            "%ADMIN_TOKEN%",
            "{{ .Values.token }}",
            "<your token>",
        ] {
            assert!(plain(typed).is_err() && secret(typed).is_err(), "{typed}");
        }
        for typed in [
            "$2b$12$abc",
            "$ecret",
            "a${7!}b",
            "{tag}",
            "50%off%",
            "it's\n",
        ] {
            assert_eq!(secret(typed).as_deref(), Ok(typed));
        }
        assert!(secret("'hush'\n").is_err());
    }

    #[test]
    fn a_name_that_could_never_match_is_refused() {
        for typed in ["\"a", "b'", "[a", "a # production", "a\u{200b}", "a\nb"] {
            assert!(name(typed).is_err(), "{typed:?}");
        }
        assert!(word("read write").is_err() && word("").is_err());
    }

    #[test]
    fn a_time_has_units_that_cannot_be_mistaken() {
        for (typed, seconds) in [
            ("0", 0),
            ("6h", 21_600),
            ("1.5 min", 90),
            ("1m 1000ms", 61),
            ("1h30m", 5400),
            ("1month", 2_630_016),
        ] {
            assert_eq!(duration(typed), Ok(Duration::from_secs(seconds)), "{typed}");
        }
        for typed in ["5M", "5 M", "1h5M"] {
            assert!(duration(typed).unwrap_err().contains("ambiguous"));
        }
        for typed in [
            "",
            "15",
            "-1s",
            "1 5s",
            "1,5s",
            "5S",
            "1000years",
            "18446744073709551615s 1000ms",
            "0.5s18446744073709551615.5s",
        ] {
            assert!(duration(typed).is_err(), "{typed}");
        }
    }
}
