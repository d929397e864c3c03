//! The serde deserializer.

use serde::de::value::SeqDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Unexpected,
    Visitor,
};

use super::{Token, check, special};
use crate::signalr::variant::EnumVisitor;
use crate::signalr::{DecodeError, declared_spelling};

type Result<T> = std::result::Result<T, DecodeError>;
type Names = &'static [&'static str];

/// The most elements that a collection reserves room for before they have been read.
const MAX_SIZE_HINT: usize = 64;

pub(crate) struct Decoder<'de> {
    input: &'de [u8],
    /// How many more arrays and maps may be opened inside the current one.
    depth: usize,
}

impl<'de> Decoder<'de> {
    /// Runs `read`, and fails if it leaves any input.
    #[inline]
    pub(crate) fn read_all<T>(
        input: &'de [u8],
        depth: usize,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut decoder = Self { input, depth };
        let value = read(&mut decoder)?;
        match decoder.input {
            [] => Ok(value),
            _ => Err(DecodeError::new("bytes are left over after the value")),
        }
    }

    /// Steps over values, which must be standard MessagePack.
    pub(crate) fn skip(&mut self, values: usize) -> Result<()> {
        (0..values).try_for_each(|_| match self.token()? {
            Token::Array(len) => self.nested(|inner| inner.skip(len)),
            Token::Map(len) => self.nested(|inner| inner.skip(2 * len)),
            _ => Ok(()),
        })
    }

    // Or every type that is ever decoded would carry a copy of it.
    #[inline(never)]
    fn token(&mut self) -> Result<Token<'de>> {
        Token::read(&mut self.input)
    }

    fn eat_nil(&mut self) -> bool {
        let rest = self.input.strip_prefix(&[rmp::Marker::Null.to_u8()]);
        rest.map(|rest| self.input = rest).is_some()
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth = self
            .depth
            .checked_sub(1)
            .ok_or_else(DecodeError::too_deep)?;
        let value = read(self);
        self.depth += 1;
        value
    }

    /// Runs `read` on the contents of an array or map, and fails unless it reads all of them.
    fn contents<T>(
        &mut self,
        len: usize,
        fields: Names,
        read: impl FnOnce(&mut Contents<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.nested(|decoder| {
            let mut contents = Contents {
                decoder,
                left: len,
                fields,
            };
            let value = read(&mut contents)?;
            match contents.left {
                0 => Ok(value),
                _ => Err(Error::invalid_length(len, &"fewer elements")),
            }
        })
    }

    fn visit<V: Visitor<'de>>(&mut self, token: Token<'de>, visitor: V) -> Result<V::Value> {
        match token {
            Token::Nil => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Signed(value) => visitor.visit_i64(value),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Str(text) => visitor.visit_borrowed_str(text),
            Token::Bin(data) => visitor.visit_borrowed_bytes(data),
            Token::Ext(..) => Err(Error::invalid_type(
                Unexpected::Other("extension"),
                &visitor,
            )),
            Token::Array(len) => self.contents(len, &[], |array| visitor.visit_seq(array)),
            Token::Map(len) => self.contents(len, &[], |map| visitor.visit_map(map)),
        }
    }

    /// Runs `read`, and returns the bytes that it consumed.
    fn bytes_of(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<&'de [u8]> {
        let before = self.input;
        read(self)?;
        Ok(&before[..before.len() - self.input.len()])
    }
}

/// Reads a 128-bit integer, which is 16 big-endian bytes if no MessagePack integer holds it.
macro_rules! wide_integer {
    ($method:ident, $visit:ident, $type:ty) => {
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let token = self.token()?;
            if let Token::Bin(data) = token
                && let Ok(bytes) = data.try_into()
            {
                return visitor.$visit(<$type>::from_be_bytes(bytes));
            }
            self.visit(token, visitor)
        }
    };
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = DecodeError;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let token = self.token()?;
        self.visit(token, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit tuple tuple_struct map
        identifier
    }

    wide_integer!(deserialize_i128, visit_i128, i128);
    wide_integer!(deserialize_u128, visit_u128, u128);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token()? {
            // serde's strings would take bytes, and .NET's do not.
            Token::Bin(data) => Err(Error::invalid_type(Unexpected::Bytes(data), &visitor)),
            token => self.visit(token, visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.eat_nil() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token()? {
            // What clients send for a `Vec<u8>`.
            Token::Bin(data) => SeqDeserializer::new(data.iter().copied()).deserialize_any(visitor),
            token => self.visit(token, visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value> {
        match self.token()? {
            Token::Array(len) => self.contents(len, &[], |record| {
                let value = visitor.visit_seq(&mut *record)?;
                record.decoder.skip(std::mem::take(&mut record.left))?;
                Ok(value)
            }),
            Token::Map(len) => self.contents(len, fields, |map| visitor.visit_map(map)),
            token => self.visit(token, visitor),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        match Token::read(&mut { self.input })? {
            Token::Array(_) | Token::Map(_) => self.deserialize_ignored_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        match name {
            special::RAW => {
                let checked = self.bytes_of(|raw| check::value(&mut raw.input, raw.depth))?;
                visitor.visit_borrowed_bytes(checked)
            }
            special::EXTENSION => visitor.visit_borrowed_bytes(self.bytes_of(|raw| raw.skip(1))?),
            special::FLAT_MAP => match self.token()? {
                Token::Array(len) => self.contents(len, &[], |pairs| visitor.visit_map(pairs)),
                _ => Err(DecodeError::new(
                    "a flat map does not start with an array header",
                )),
            },
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value> {
        self.deserialize_any(EnumVisitor(visitor))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.skip(1)?;
        visitor.visit_unit()
    }
}

/// The unread elements of an array, or pairs of a map.
struct Contents<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
    /// The fields of the struct being read from a map. Empty for anything else.
    fields: Names,
}

impl<'de> SeqAccess<'de> for Contents<'_, 'de> {
    type Error = DecodeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left.min(MAX_SIZE_HINT))
    }
}

impl<'de> MapAccess<'de> for Contents<'_, 'de> {
    type Error = DecodeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.left == 0 || self.fields.is_empty() {
            return self.next_element_seed(seed);
        }
        self.left -= 1;
        let Token::Str(key) = self.decoder.token()? else {
            return Err(DecodeError::new("a field name is not a string"));
        };
        seed.deserialize(declared_spelling(self.fields, key).into_deserializer())
            .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }

    fn size_hint(&self) -> Option<usize> {
        SeqAccess::size_hint(self)
    }
}
