//! The serde serializer.

use std::mem;

use serde::ser::{self, Serialize, Serializer};

use super::{Buffer, Header, Token, special};
use crate::signalr::{EncodeError, Layout};

type Result<T = ()> = std::result::Result<T, EncodeError>;

pub(crate) fn append(
    out: &mut Buffer,
    value: &(impl Serialize + ?Sized),
    layout: Layout,
) -> Result {
    value.serialize(Encoder {
        out,
        layout,
        is_readable: false,
        special: false,
    })
}

/// Writes named fields, and the forms that types have in JSON.
pub(crate) fn to_readable_vec(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut out = Buffer::with_capacity(128);
    value.serialize(Encoder {
        out: &mut out,
        layout: Layout::Named,
        is_readable: true,
        special: false,
    })?;
    Ok(out.into_vec())
}

/// Writes one value.
struct Encoder<'a> {
    out: &'a mut Buffer,
    layout: Layout,
    is_readable: bool,
    /// The value is directly inside one of the [`special`] newtypes.
    special: bool,
}

impl<'a> Encoder<'a> {
    #[inline]
    fn put(self, token: Token) -> Result {
        token.write(self.out);
        Ok(())
    }

    #[inline]
    fn open(self, token: fn(usize) -> Token<'static>, len: usize) -> Result<Collection<'a>> {
        let header = Header::write(self.out, token, len);
        Ok(Collection {
            outer: self,
            header,
            count: 0,
            skipped: 0,
        })
    }

    /// Starts the map from a variant's name to its contents.
    fn variant(self, name: &str) -> Self {
        Token::Map(1).write(self.out);
        Token::Str(name).write(self.out);
        self
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty) => $token:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            self.put(Token::$token(value.into()))
        }
    )*};
}

impl<'a> Serializer for Encoder<'a> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Collection<'a>;
    type SerializeTuple = Collection<'a>;
    type SerializeTupleStruct = Collection<'a>;
    type SerializeTupleVariant = Collection<'a>;
    type SerializeMap = Collection<'a>;
    type SerializeStruct = Collection<'a>;
    type SerializeStructVariant = Collection<'a>;

    fn is_human_readable(&self) -> bool {
        self.is_readable
    }

    scalars! {
        serialize_bool(bool) => Bool, serialize_str(&str) => Str,
        serialize_i8(i8) => Signed, serialize_u8(u8) => Unsigned,
        serialize_i16(i16) => Signed, serialize_u16(u16) => Unsigned,
        serialize_i32(i32) => Signed, serialize_u32(u32) => Unsigned,
        serialize_i64(i64) => Signed, serialize_u64(u64) => Unsigned,
        serialize_f32(f32) => F32, serialize_f64(f64) => F64,
    }

    fn serialize_i128(self, value: i128) -> Result {
        match i64::try_from(value) {
            Ok(value) => self.serialize_i64(value),
            Err(_) => self.serialize_u128(value.cast_unsigned()),
        }
    }

    fn serialize_u128(self, value: u128) -> Result {
        self.put(u64::try_from(value).map_or(Token::Bin(&value.to_be_bytes()), Token::Unsigned))
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        if self.special {
            self.out.as_mut_vec().extend_from_slice(bytes);
            return Ok(());
        }
        self.put(Token::Bin(bytes))
    }

    fn serialize_none(self) -> Result {
        self.put(Token::Nil)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        self.put(Token::Nil)
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        match self.layout {
            Layout::Named => self.put(Token::Nil),
            Layout::Positional => self.put(Token::Array(0)),
        }
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Result {
        let special = matches!(name, special::RAW | special::EXTENSION | special::FLAT_MAP);
        value.serialize(Self { special, ..self })
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Collection<'a>> {
        self.open(Token::Array, len.unwrap_or(0))
    }

    fn serialize_tuple(self, len: usize) -> Result<Collection<'a>> {
        self.open(Token::Array, len)
    }

    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<Collection<'a>> {
        self.open(Token::Array, len)
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Collection<'a>> {
        let token = if self.special {
            Token::Array
        } else {
            Token::Map
        };
        self.open(token, len.unwrap_or(0))
    }

    fn serialize_struct(self, _: &str, len: usize) -> Result<Collection<'a>> {
        match self.layout {
            Layout::Named => self.open(Token::Map, len),
            Layout::Positional => self.open(Token::Array, len),
        }
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.put(Token::Str(variant))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result {
        value.serialize(self.variant(variant))
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        len: usize,
    ) -> Result<Collection<'a>> {
        self.variant(variant).serialize_tuple(len)
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &str,
        len: usize,
    ) -> Result<Collection<'a>> {
        self.variant(variant).serialize_struct(name, len)
    }
}

/// An array or map being written.
struct Collection<'a> {
    outer: Encoder<'a>,
    header: Header,
    count: usize,
    /// Fields left out since the last one written.
    skipped: usize,
}

impl Collection<'_> {
    fn encoder(&mut self) -> Encoder<'_> {
        Encoder {
            out: self.outer.out,
            special: false,
            ..self.outer
        }
    }

    fn element(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        self.count += 1;
        value.serialize(self.encoder())
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result {
        match self.outer.layout {
            Layout::Named => Token::Str(name).write(self.outer.out),
            // A nil for each field left out keeps this one at its index.
            Layout::Positional => {
                (0..mem::take(&mut self.skipped)).try_for_each(|_| self.element(&()))?
            }
        }
        self.element(value)
    }
}

macro_rules! collections {
    ($($($trait:ident),+ => $methods:tt)*) => {$($(collections!(@one $trait $methods);)+)*};
    (@one $trait:ident { $($methods:tt)* }) => {
        impl ser::$trait for Collection<'_> {
            type Ok = ();
            type Error = EncodeError;

            $($methods)*

            fn end(self) -> Result {
                self.header.correct(self.outer.out, self.count);
                Ok(())
            }
        }
    };
}

collections! {
    SerializeSeq, SerializeTuple => {
        fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
            self.element(value)
        }
    }
    SerializeTupleStruct, SerializeTupleVariant => {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
            self.element(value)
        }
    }
    SerializeMap => {
        fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
            key.serialize(self.encoder())
        }

        fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
            self.element(value)
        }
    }
    SerializeStruct, SerializeStructVariant => {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
            self.field(name, value)
        }

        fn skip_field(&mut self, _: &str) -> Result {
            self.skipped += 1;
            Ok(())
        }
    }
}
