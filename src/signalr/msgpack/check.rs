//! Decides whether a value is safe to pass on: the .NET and JavaScript clients must both be able
//! to decode it, and JSON to hold it.

use std::borrow::Cow;
use std::collections::HashSet;

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};

use super::Token;
use crate::signalr::DecodeError;

/// The one extension type that MessagePack itself defines.
const TIMESTAMP: i8 = -1;

/// Takes one value off the front of `input`, nested at most `depth` deep.
pub(super) fn value(input: &mut &[u8], depth: usize) -> Result<(), DecodeError> {
    let inner_depth = || depth.checked_sub(1).ok_or_else(DecodeError::too_deep);
    match Token::read(input)? {
        Token::Ext(kind, data) => date_time(kind, data).map(drop),
        Token::Array(len) => {
            let depth = inner_depth()?;
            (0..len).try_for_each(|_| value(input, depth))
        }
        Token::Map(len) => {
            let depth = inner_depth()?;
            let mut keys = Keys::default();
            (0..len).try_for_each(|_| {
                keys.insert(Token::read(input)?)?;
                value(input, depth)
            })
        }
        _ => Ok(()),
    }
}

/// The keys of one map, as JSON would spell them.
#[derive(Default)]
pub(crate) struct Keys<'a>(HashSet<Cow<'a, str>>);

impl<'a> Keys<'a> {
    pub(crate) fn insert(&mut self, key: Token<'a>) -> Result<(), DecodeError> {
        let unfit = || DecodeError::new("a map key is neither a string nor an integer");
        let text = key.as_key().ok_or_else(unfit)?;
        // The JavaScript client drops its connection on reading this key.
        if text == "__proto__" {
            Err(DecodeError::new("a map key is __proto__"))
        } else if self.0.insert(text) {
            Ok(())
        } else {
            Err(DecodeError::new("a map key is repeated"))
        }
    }
}

/// The UTC time in an extension value, if it is a timestamp in .NET's years 1 to 9999.
pub(crate) fn date_time(kind: i8, data: &[u8]) -> Result<DateTime, DecodeError> {
    let time = timestamp(kind, data).and_then(|(seconds, nanoseconds)| {
        let since_epoch = SignedDuration::new(seconds, nanoseconds.cast_signed());
        datetime(1970, 1, 1, 0, 0, 0, 0)
            .checked_add(since_epoch)
            .ok()
    });
    time.filter(|time| time.year() >= 1)
        .ok_or_else(|| DecodeError::new("an extension value is not a valid timestamp"))
}

/// Decodes a timestamp of any of its three sizes, as seconds since 1970 and nanoseconds.
pub(crate) fn timestamp(kind: i8, data: &[u8]) -> Option<(i64, u32)> {
    let bits = || {
        data.iter()
            .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
    };
    let (seconds, nanoseconds) = match (kind, data.len()) {
        (TIMESTAMP, 4 | 8) => (bits() as i64 & ((1 << 34) - 1), bits() >> 34),
        (TIMESTAMP, 12) => (bits() as i64, bits() >> 64),
        _ => return None,
    };
    (nanoseconds < 1_000_000_000).then_some((seconds, nanoseconds as u32))
}
