//! A value of any type, kept as checked MessagePack so that it can be passed on unchanged.

use std::cell::Cell;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::Encoded;
use crate::signalr::DecodeError;
use crate::signalr::msgpack::{self, Buffer, Header, Keys, Token, special};

/// Any one value, for a hub that relays it without knowing its type.
///
/// Read from MessagePack, it is written back byte for byte. So that one client's bytes cannot break
/// another, reading refuses invalid UTF-8, nesting past the limit, an extension other than a
/// timestamp in the years 1 to 9999, and a map key that is repeated, is `__proto__`, or is neither
/// a string nor an integer.
///
/// In JSON, binary data is written as base64, a timestamp as RFC 3339, and NaN and infinity as
/// `null`. A number read from JSON becomes an `i32` in its five-byte form if it is one, else a
/// wider integer, else an `f64`.
///
/// Two values are equal if their bytes are.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct RawValue(Box<[u8]>);

impl RawValue {
    /// Checks that `bytes` are exactly one acceptable MessagePack value.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self, DecodeError> {
        msgpack::from_slice(bytes.as_ref())
    }

    /// For bytes that this crate has just written.
    pub(in crate::signalr) fn trusted(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }

    /// The value in MessagePack.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for RawValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "RawValue({:02x?})", self.0)
    }
}

impl Serialize for RawValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return AsJson(Cell::new(&self.0)).serialize(serializer);
        }
        serializer.serialize_newtype_struct(special::RAW, serde_bytes::Bytes::new(&self.0))
    }
}

impl<'de> Deserialize<'de> for RawValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let mut out = Buffer::new();
            FromJson(&mut out).deserialize(deserializer)?;
            return Ok(Self(out.into_vec().into()));
        }
        let visitor = Encoded {
            ours: |checked| Ok(Self(checked.into())),
            foreign: |unchecked| Self::from_bytes(unchecked),
        };
        deserializer.deserialize_newtype_struct(special::RAW, visitor)
    }
}

/// A cursor in MessagePack. Each time it is serialized, it gives the next value.
struct AsJson<'a>(Cell<&'a [u8]>);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let mut rest = self.0.get();
        let token = Token::read(&mut rest).map_err(ser::Error::custom)?;
        self.0.set(rest);
        match token {
            Token::Nil => json.serialize_unit(),
            Token::Bool(value) => json.serialize_bool(value),
            Token::Unsigned(value) => json.serialize_u64(value),
            Token::Signed(value) => json.serialize_i64(value),
            Token::F32(value) => json.serialize_f32(value),
            Token::F64(value) => json.serialize_f64(value),
            Token::Str(text) => json.serialize_str(text),
            Token::Bin(data) => json.serialize_str(&BASE64_STANDARD.encode(data)),
            Token::Ext(kind, data) => {
                let time = msgpack::date_time(kind, data).map_err(ser::Error::custom)?;
                json.collect_str(&format_args!("{time}Z"))
            }
            Token::Array(len) => json.collect_seq((0..len).map(|_| self)),
            Token::Map(len) => json.collect_map((0..len).map(|_| (self, self))),
        }
    }
}

/// Appends a value in MessagePack. Its parts take no memory of their own, however many they are.
struct FromJson<'a>(&'a mut Buffer);

impl FromJson<'_> {
    fn write<E>(self, token: Token<'_>) -> Result<(), E> {
        token.write(self.0);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for FromJson<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FromJson<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.write(Token::Nil)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(Token::Bool(value))
    }

    /// .NET picks an untyped integer's type by its width, and code there expects an `int`.
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        let Ok(value) = i32::try_from(value) else {
            return self.write(Token::Signed(value));
        };
        let Ok(()) = rmp::encode::write_i32(self.0, value);
        Ok(())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        match i64::try_from(value) {
            Ok(value) => self.visit_i64(value),
            Err(_) => self.write(Token::Unsigned(value)),
        }
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.write(Token::F64(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.write(Token::Str(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let (header, mut len) = (Header::write(self.0, Token::Array, 0), 0);
        while array.next_element_seed(FromJson(self.0))?.is_some() {
            len += 1;
        }
        header.correct(self.0, len);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let (header, mut key_starts) = (Header::write(self.0, Token::Map, 0), Vec::new());
        while let Some(key) = object.next_key::<String>()? {
            key_starts.push(self.0.as_slice().len());
            Token::Str(&key).write(self.0);
            object.next_value_seed(FromJson(self.0))?;
        }
        let mut keys = Keys::default();
        for start in &key_starts {
            let key = Token::read(&mut &self.0.as_slice()[*start..]);
            key.and_then(|key| keys.insert(key))
                .map_err(de::Error::custom)?;
        }
        header.correct(self.0, key_starts.len());
        Ok(())
    }
}
