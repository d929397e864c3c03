//! MessagePack's smallest pieces: a scalar, or the header of an array or map.

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use rmp::encode::ByteBuf as Buffer;
use rmp::{Marker, encode};

use crate::signalr::DecodeError;

#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    /// When read, always below zero.
    Signed(i64),
    F32(f32),
    F64(f64),
    Str(&'a str),
    Bin(&'a [u8]),
    Ext(i8, &'a [u8]),
    /// This many values follow.
    Array(usize),
    /// This many pairs follow.
    Map(usize),
}

impl<'a> Token<'a> {
    /// Takes a token off the front of `input`. A length is never more than the bytes left.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn read(input: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let [marker] = fixed(input)?;
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Self::Nil,
            Marker::True => Self::Bool(true),
            Marker::False => Self::Bool(false),
            Marker::FixPos(n) => Self::Unsigned(n.into()),
            Marker::U8 => Self::Unsigned(u8::from_be_bytes(fixed(input)?).into()),
            Marker::U16 => Self::Unsigned(u16::from_be_bytes(fixed(input)?).into()),
            Marker::U32 => Self::Unsigned(u32::from_be_bytes(fixed(input)?).into()),
            Marker::U64 => Self::Unsigned(u64::from_be_bytes(fixed(input)?)),
            Marker::FixNeg(n) => Self::Signed(n.into()),
            Marker::I8 => Self::integer(i8::from_be_bytes(fixed(input)?).into()),
            Marker::I16 => Self::integer(i16::from_be_bytes(fixed(input)?).into()),
            Marker::I32 => Self::integer(i32::from_be_bytes(fixed(input)?).into()),
            Marker::I64 => Self::integer(i64::from_be_bytes(fixed(input)?)),
            Marker::F32 => Self::F32(f32::from_be_bytes(fixed(input)?)),
            Marker::F64 => Self::F64(f64::from_be_bytes(fixed(input)?)),
            Marker::FixStr(len) => Self::string(len.into(), input)?,
            Marker::Str8 => Self::string(length::<1>(input)?, input)?,
            Marker::Str16 => Self::string(length::<2>(input)?, input)?,
            Marker::Str32 => Self::string(length::<4>(input)?, input)?,
            Marker::Bin8 => Self::Bin(take(length::<1>(input)?, input)?),
            Marker::Bin16 => Self::Bin(take(length::<2>(input)?, input)?),
            Marker::Bin32 => Self::Bin(take(length::<4>(input)?, input)?),
            Marker::FixExt1 => Self::extension(1, input)?,
            Marker::FixExt2 => Self::extension(2, input)?,
            Marker::FixExt4 => Self::extension(4, input)?,
            Marker::FixExt8 => Self::extension(8, input)?,
            Marker::FixExt16 => Self::extension(16, input)?,
            Marker::Ext8 => Self::extension(length::<1>(input)?, input)?,
            Marker::Ext16 => Self::extension(length::<2>(input)?, input)?,
            Marker::Ext32 => Self::extension(length::<4>(input)?, input)?,
            Marker::FixArray(len) => Self::Array(possible(len.into(), input)?),
            Marker::Array16 => Self::Array(length::<2>(input)?),
            Marker::Array32 => Self::Array(length::<4>(input)?),
            Marker::FixMap(len) => Self::Map(possible(len.into(), input)?),
            Marker::Map16 => Self::Map(length::<2>(input)?),
            Marker::Map32 => Self::Map(length::<4>(input)?),
            Marker::Reserved => return Err(DecodeError::new("the reserved byte c1")),
        })
    }

    fn integer(value: i64) -> Self {
        u64::try_from(value).map_or(Self::Signed(value), Self::Unsigned)
    }

    fn string(len: usize, input: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let text = str::from_utf8(take(len, input)?);
        text.map(Self::Str)
            .map_err(|_| DecodeError::new("a string is not UTF-8"))
    }

    fn extension(len: usize, input: &mut &'a [u8]) -> Result<Self, DecodeError> {
        Ok(Self::Ext(
            i8::from_be_bytes(fixed(input)?),
            take(len, input)?,
        ))
    }

    /// The token as JSON would spell it, if it can be a key there.
    #[inline]
    pub(crate) fn as_key(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Str(text) => Some(text.into()),
            Self::Unsigned(number) => Some(number.to_string().into()),
            Self::Signed(number) => Some(number.to_string().into()),
            _ => None,
        }
    }

    /// Appends the token in its shortest form. Floats keep their width.
    #[inline]
    pub(crate) fn write(self, out: &mut Buffer) {
        // No peer takes a message that comes near 4 GiB.
        let length = |len: usize| u32::try_from(len).unwrap_or(u32::MAX);
        let Ok(()) = match self {
            Self::Nil => encode::write_nil(out).map_err(|never| match never {}),
            Self::Bool(value) => encode::write_bool(out, value).map_err(|never| match never {}),
            Self::Unsigned(value) => encode::write_uint(out, value).map(drop),
            Self::Signed(value) => encode::write_sint(out, value).map(drop),
            Self::F32(value) => encode::write_f32(out, value),
            Self::F64(value) => encode::write_f64(out, value),
            Self::Str(text) => encode::write_str(out, text),
            Self::Bin(data) => encode::write_bin(out, data),
            Self::Ext(kind, data) => encode::write_ext_meta(out, length(data.len()), kind)
                .map(|_| out.as_mut_vec().extend_from_slice(data)),
            Self::Array(len) => encode::write_array_len(out, length(len)).map(drop),
            Self::Map(len) => encode::write_map_len(out, length(len)).map(drop),
        };
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        let mut out = Buffer::new();
        self.write(&mut out);
        out.into_vec()
    }
}

fn fixed<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*bytes)
}

fn take<'a>(len: usize, input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    input.split_off(..len).ok_or_else(cut_short)
}

/// A big-endian length of `N` bytes.
fn length<const N: usize>(input: &mut &[u8]) -> Result<usize, DecodeError> {
    let len = fixed::<N>(input)?
        .iter()
        .fold(0, |len, &byte| len << 8 | usize::from(byte));
    possible(len, input)
}

/// Refuses a length that the input cannot hold, since each element takes at least one byte.
fn possible(len: usize, input: &[u8]) -> Result<usize, DecodeError> {
    if len <= input.len() {
        Ok(len)
    } else {
        Err(cut_short())
    }
}

fn cut_short() -> DecodeError {
    DecodeError::new("the input ends inside a value")
}

/// The header of an array or map whose length serde may not know in advance.
pub(crate) struct Header {
    token: fn(usize) -> Token<'static>,
    stated: usize,
    place: Range<usize>,
}

impl Header {
    #[inline]
    pub(crate) fn write(
        out: &mut Buffer,
        token: fn(usize) -> Token<'static>,
        stated: usize,
    ) -> Self {
        let start = out.as_slice().len();
        token(stated).write(out);
        Self {
            token,
            stated,
            place: start..out.as_slice().len(),
        }
    }

    /// Rewrites the header if it stated another length.
    #[inline]
    pub(crate) fn correct(self, out: &mut Buffer, actual: usize) {
        if actual != self.stated {
            out.as_mut_vec()
                .splice(self.place, (self.token)(actual).to_vec());
        }
    }
}
