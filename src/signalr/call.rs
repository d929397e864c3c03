//! Writes a tuple, or an enum's variant, as an invocation: its fields become the arguments.

use bytes::Bytes;
use serde::ser::{self, Error, Impossible, Serialize, Serializer};

use super::message::kind;
use super::msgpack::{Header, Token};
use super::write::Draft;
use super::{EncodeError, Layout, Protocol};

/// A serializer whose output is a whole message.
pub(super) struct Call<'a> {
    pub(super) protocol: Protocol,
    pub(super) layout: Layout,
    pub(super) id: Option<&'a str>,
    /// `None` for an event, which is named by its variant.
    pub(super) target: Option<&'a str>,
    /// Whether it asks for a stream of results.
    pub(super) streaming: bool,
    /// The id of a stream that it uploads.
    pub(super) upload: Option<String>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        protocol: Protocol,
        layout: Layout,
        id: Option<&'a str>,
        target: Option<&'a str>,
    ) -> Self {
        Self {
            protocol,
            layout,
            id,
            target,
            streaming: false,
            upload: None,
        }
    }

    /// Writes everything that comes before the first argument.
    fn begin(self, variant: Option<&str>, len: usize) -> Result<ArgumentList, EncodeError> {
        let target = self.target.xor(variant).ok_or_else(|| self.wrong_shape())?;
        let kind = match self.streaming {
            false => kind::INVOCATION,
            true => kind::STREAM_INVOCATION,
        };
        let mut draft = Draft::with_id(self.protocol, kind, self.id, 3);
        draft.scalar(r#","target":"#, target);
        draft.json(r#","arguments":["#);
        let header = (self.protocol == Protocol::MessagePack)
            .then(|| Header::write(&mut draft.body, Token::Array, len));
        Ok(ArgumentList {
            draft,
            layout: self.layout,
            header,
            count: 0,
            upload: self.upload,
        })
    }

    fn wrong_shape(&self) -> EncodeError {
        EncodeError::custom(match self.target {
            Some(_) => "arguments must be a tuple, an array, a Vec or ()",
            None => "an event must be an enum without serde's `tag` or `untagged`",
        })
    }
}

macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$output, EncodeError> {
            Err(self.wrong_shape())
        }
    )*};
}

impl Serializer for Call<'_> {
    type Ok = Bytes;
    type Error = EncodeError;
    type SerializeSeq = ArgumentList;
    type SerializeTuple = ArgumentList;
    type SerializeTupleStruct = ArgumentList;
    type SerializeTupleVariant = ArgumentList;
    type SerializeStructVariant = ArgumentList;
    type SerializeMap = Impossible<Bytes, EncodeError>;
    type SerializeStruct = Impossible<Bytes, EncodeError>;

    fn is_human_readable(&self) -> bool {
        self.protocol == Protocol::Json
    }

    fn serialize_unit(self) -> Result<Bytes, EncodeError> {
        Ok(self.begin(None, 0)?.finish())
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<ArgumentList, EncodeError> {
        self.begin(None, len.unwrap_or(0))
    }

    fn serialize_tuple(self, len: usize) -> Result<ArgumentList, EncodeError> {
        self.begin(None, len)
    }

    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<ArgumentList, EncodeError> {
        self.begin(None, len)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<Bytes, EncodeError> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<Bytes, EncodeError> {
        Ok(self.begin(Some(variant), 0)?.finish())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<Bytes, EncodeError> {
        let mut arguments = self.begin(Some(variant), 1)?;
        arguments.push(value)?;
        Ok(arguments.finish())
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        len: usize,
    ) -> Result<ArgumentList, EncodeError> {
        self.begin(Some(variant), len)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        len: usize,
    ) -> Result<ArgumentList, EncodeError> {
        self.begin(Some(variant), len)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, _: &T) -> Result<Bytes, EncodeError> {
        Err(self.wrong_shape())
    }

    refuse! {
        serialize_bool(bool) -> Bytes; serialize_char(char) -> Bytes;
        serialize_i8(i8) -> Bytes; serialize_i16(i16) -> Bytes;
        serialize_i32(i32) -> Bytes; serialize_i64(i64) -> Bytes;
        serialize_u8(u8) -> Bytes; serialize_u16(u16) -> Bytes;
        serialize_u32(u32) -> Bytes; serialize_u64(u64) -> Bytes;
        serialize_f32(f32) -> Bytes; serialize_f64(f64) -> Bytes;
        serialize_str(&str) -> Bytes; serialize_bytes(&[u8]) -> Bytes;
        serialize_none() -> Bytes; serialize_unit_struct(&str) -> Bytes;
        serialize_map(Option<usize>) -> Self::SerializeMap;
        serialize_struct(&str, usize) -> Self::SerializeStruct;
    }
}

/// An invocation whose arguments are being written.
pub(super) struct ArgumentList {
    draft: Draft,
    layout: Layout,
    /// The header of the arguments' array in MessagePack, or `None` in JSON.
    header: Option<Header>,
    count: usize,
    upload: Option<String>,
}

impl ArgumentList {
    fn push(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError> {
        let separator = if self.count > 0 { "," } else { "" };
        self.count += 1;
        self.draft.value(separator, self.layout, value)
    }

    fn finish(mut self) -> Bytes {
        if let Some(header) = self.header {
            header.correct(&mut self.draft.body, self.count);
        }
        self.draft.token(Token::Array(self.upload.iter().len()));
        if let Some(id) = &self.upload {
            self.draft.scalar(r#"],"streamIds":["#, id);
        }
        self.draft.json("]");
        self.draft.finish()
    }
}

macro_rules! unnamed_fields {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for ArgumentList {
            type Ok = Bytes;
            type Error = EncodeError;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
                self.push(value)
            }

            fn end(self) -> Result<Bytes, EncodeError> {
                Ok(self.finish())
            }
        }
    )*};
}

unnamed_fields!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

impl ser::SerializeStructVariant for ArgumentList {
    type Ok = Bytes;
    type Error = EncodeError;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        _: &str,
        value: &T,
    ) -> Result<(), EncodeError> {
        self.push(value)
    }

    /// Clients count the arguments, so one that is left out still takes its place.
    fn skip_field(&mut self, _: &str) -> Result<(), EncodeError> {
        self.push(&())
    }

    fn end(self) -> Result<Bytes, EncodeError> {
        Ok(self.finish())
    }
}
