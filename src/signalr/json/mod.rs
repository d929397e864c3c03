//! Reading JSON: the envelope of a message, and the values inside it.

mod any_case;
mod envelope;

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Error};

use super::DecodeError;
use any_case::AnyCase;
pub(super) use envelope::parse_message;

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads a record that must be an object.
pub(super) fn object<'a, T: Deserialize<'a>>(record: &'a [u8]) -> Option<T> {
    let text = str::from_utf8(record).ok()?;
    // serde_json would fill a struct from an array too.
    let is_object = text.trim_ascii_start().starts_with('{');
    is_object.then(|| serde_json::from_str(text).ok())?
}

/// Decodes the one value that fills `bytes`.
pub(super) fn decode<'de, S: DeserializeSeed<'de>>(
    bytes: &'de [u8],
    max_depth: usize,
    seed: S,
) -> Result<S::Value, DecodeError> {
    if is_deeper(bytes, max_depth) {
        return Err(DecodeError::too_deep());
    }
    // One check of all the bytes is cheaper than serde_json's of each key and string.
    let text = str::from_utf8(bytes).map_err(DecodeError::custom)?;
    let mut json = serde_json::Deserializer::from_str(text);
    let value = seed.deserialize(AnyCase::new(&mut json));
    value
        .and_then(|value| json.end().map(|()| value))
        .map_err(DecodeError::custom)
}

fn is_deeper(json: &[u8], max_depth: usize) -> bool {
    // Most values have too few brackets to be worth walking.
    if memchr::memchr2_iter(b'[', b'{', json)
        .nth(max_depth)
        .is_none()
    {
        return false;
    }
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == max_depth => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
