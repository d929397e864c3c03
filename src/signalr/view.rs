//! A view as clients get it: whole, or as the change from the one before. docs/real-time.md has the
//! format.
//!
//! Views are kept and compared as MessagePack. A tree of each would take dozens of allocations,
//! which cost more than the rest of a tick.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::Serialize;

use super::msgpack::{self, Buffer, Header, Token};
use super::{DecodeError, EncodeError, MAX_DEPTH, RawValue};

type Result<T> = std::result::Result<T, DecodeError>;

/// JavaScript adds and subtracts integers below this exactly.
const EXACT: u64 = 1 << 52;

pub(crate) const NULL: [u8; 1] = [0xc0];

/// Types have their JSON forms, as a UUID has its text, since every client gets the same view.
pub(crate) fn encode(view: &impl Serialize) -> std::result::Result<Vec<u8>, EncodeError> {
    msgpack::to_readable_vec(view)
}

/// A view with only what JSON can hold: text for keys, and lists for binary data.
pub(crate) fn whole(view: &[u8]) -> Result<RawValue> {
    let mut out = Buffer::with_capacity(view.len());
    Value::read(view, 0)?.write(&mut out, 0)?;
    Ok(RawValue::trusted(out.into_vec()))
}

/// `None` if the views are equal.
pub(crate) fn change(old: &[u8], new: &[u8]) -> Result<Option<RawValue>> {
    let mut out = Buffer::with_capacity(new.len());
    let has_changed = write_change(old, new, &mut out, 0)?;
    Ok(has_changed.then(|| RawValue::trusted(out.into_vec())))
}

/// The top level of a value. Its parts stay encoded.
enum Value<'a> {
    Scalar(Token<'a>),
    List(Vec<&'a [u8]>),
    /// In the [`order`] of the keys.
    Object(Vec<(Cow<'a, str>, &'a [u8])>),
}

/// By UTF-16, in which JavaScript, Java and C# sort strings. Beside ASCII, bytes give the same.
fn order(one: &str, other: &str) -> Ordering {
    match one.is_ascii() {
        true => one.bytes().cmp(other.bytes()),
        false => one.encode_utf16().cmp(other.encode_utf16()),
    }
}

/// Takes one whole value off the front of `input`.
fn take_value<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let (all, mut missing) = (*input, 1);
    while missing > 0 {
        missing += match Token::read(input)? {
            Token::Array(len) => len,
            Token::Map(len) => 2 * len,
            _ => 0,
        };
        missing -= 1;
    }
    Ok(&all[..all.len() - input.len()])
}

fn take_key<'a>(input: &mut &'a [u8]) -> Result<Cow<'a, str>> {
    let key = Token::read(input)?.as_key();
    key.ok_or_else(|| DecodeError::new("a map's key must be text or an integer"))
}

impl<'a> Value<'a> {
    // Returned through memory, the value takes longer to fetch than to read.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(mut bytes: &'a [u8], depth: usize) -> Result<Self> {
        let value = match Token::read(&mut bytes)? {
            _ if depth > MAX_DEPTH => return Err(DecodeError::too_deep()),
            Token::Ext(..) => return Err(DecodeError::new("JSON cannot hold an extension")),
            Token::Array(len) => {
                let items = (0..len).map(|_| take_value(&mut bytes));
                Self::List(items.collect::<Result<_>>()?)
            }
            Token::Map(len) => {
                let mut fields = Vec::with_capacity(len);
                for _ in 0..len {
                    fields.push((take_key(&mut bytes)?, take_value(&mut bytes)?));
                }
                // JavaScript's MessagePack decoder throws at this key, and players may choose keys.
                fields.retain(|(key, _)| key != "__proto__");
                fields.sort_by(|one, other| order(&one.0, &other.0));
                fields.dedup_by(|one, other| one.0.bytes().eq(other.0.bytes()));
                Self::Object(fields)
            }
            scalar => Self::Scalar(scalar),
        };
        let is_all = bytes.is_empty().then_some(value);
        is_all.ok_or_else(|| DecodeError::new("a view cannot hold a FlatMap"))
    }

    fn write(&self, out: &mut Buffer, depth: usize) -> Result<()> {
        let write_part = |part, out: &mut _| Self::read(part, depth + 1)?.write(out, depth + 1);
        match self {
            Self::Scalar(Token::Bin(bytes)) => {
                Token::Array(bytes.len()).write(out);
                for byte in *bytes {
                    Token::Unsigned((*byte).into()).write(out);
                }
            }
            Self::Scalar(scalar) => scalar.write(out),
            Self::List(items) => {
                Token::Array(items.len()).write(out);
                for item in items {
                    write_part(item, out)?;
                }
            }
            Self::Object(fields) => {
                Token::Map(fields.len()).write(out);
                for (key, value) in fields {
                    Token::Str(key).write(out);
                    write_part(value, out)?;
                }
            }
        }
        Ok(())
    }

    /// Writes the change that puts this in the place of `old`.
    fn write_over(&self, old: &Self, out: &mut Buffer, depth: usize) -> Result<()> {
        let is_list = matches!(self, Self::List(_) | Self::Scalar(Token::Bin(_)));
        if let Some((old, new)) = old.integer().zip(self.integer()) {
            Token::Signed(new - old).write(out);
            return Ok(());
        } else if is_list || (self.is_number() && old.is_number()) {
            Token::Array(1).write(out);
        }
        self.write(out, depth)
    }

    fn is_number(&self) -> bool {
        use Token::{F32, F64, Signed, Unsigned};
        matches!(
            self,
            Self::Scalar(Unsigned(_) | Signed(_) | F32(_) | F64(_))
        )
    }

    fn integer(&self) -> Option<i64> {
        match *self {
            Self::Scalar(Token::Unsigned(value)) if value < EXACT => Some(value as i64),
            Self::Scalar(Token::Signed(value)) if value.unsigned_abs() < EXACT => Some(value),
            _ => None,
        }
    }
}

/// False if nothing has changed, in which case the caller drops what was written.
fn write_change(old: &[u8], new: &[u8], out: &mut Buffer, depth: usize) -> Result<bool> {
    if old.iter().eq(new) {
        return Ok(false);
    }
    match (Value::read(old, depth)?, Value::read(new, depth)?) {
        (Value::List(old), Value::List(new)) => {
            let mut pairs = Pairs::begin(out, new.len(), depth);
            for (index, item) in new.iter().enumerate() {
                pairs.change(Token::Unsigned(index as u64), old.get(index).copied(), item)?;
            }
            if new.len() < old.len() {
                pairs.remove(new.len());
            }
            Ok(pairs.end())
        }
        (Value::Object(old), Value::Object(new)) => {
            let mut pairs = Pairs::begin(out, new.len(), depth);
            let mut old = old.iter().enumerate().peekable();
            for (key, value) in &new {
                while let Some((gone, _)) = old.next_if(|(_, it)| order(&it.0, key).is_lt()) {
                    pairs.remove(gone);
                }
                match old.next_if(|(_, it)| it.0.bytes().eq(key.bytes())) {
                    Some((index, (_, old))) => {
                        pairs.change(Token::Unsigned(index as u64), Some(old), value)?;
                    }
                    None => pairs.change(Token::Str(key), None, value)?,
                }
            }
            old.for_each(|(gone, _)| pairs.remove(gone));
            Ok(pairs.end())
        }
        (old, new) => new.write_over(&old, out, depth).map(|()| true),
    }
}

/// The change of a list or an object: places, each with the change there.
struct Pairs<'a> {
    out: &'a mut Buffer,
    header: Header,
    count: usize,
    /// That of the parts.
    depth: usize,
}

impl<'a> Pairs<'a> {
    fn begin(out: &'a mut Buffer, expected: usize, depth: usize) -> Self {
        Self {
            header: Header::write(out, Token::Array, 2 * expected),
            out,
            count: 0,
            depth: depth + 1,
        }
    }

    fn change(&mut self, place: Token<'_>, old: Option<&[u8]>, new: &[u8]) -> Result<()> {
        let start = self.out.as_slice().len();
        place.write(self.out);
        if let Some(old) = old {
            if !write_change(old, new, self.out, self.depth)? {
                self.out.as_mut_vec().truncate(start);
                return Ok(());
            }
        } else {
            let nothing = Value::Scalar(Token::Nil);
            Value::read(new, self.depth)?.write_over(&nothing, self.out, self.depth)?;
        }
        self.count += 1;
        Ok(())
    }

    fn remove(&mut self, index: usize) {
        Token::Signed(-1 - index as i64).write(self.out);
        Token::Nil.write(self.out);
        self.count += 1;
    }

    /// Whether there is any.
    fn end(self) -> bool {
        self.header.correct(self.out, 2 * self.count);
        self.count > 0
    }
}
