//! The SignalR hub protocol: bytes to messages and back, with no I/O.
//!
//! A [`Reader`] cuts the inbound stream into [`Message`]s, and [`write`](mod@write) makes outbound
//! ones. Arguments stay undecoded until a method names their types, because a [`FlatMap`] among
//! them cannot be stepped over by a reader that does not expect it.

mod bind;
mod call;
mod error;
mod handshake;
mod json;
mod message;
pub(crate) mod msgpack;
mod reader;
mod respell;
#[cfg(test)]
mod tests;
mod values;
mod variant;
pub(crate) mod view;
pub(crate) mod write;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use error::{BindError, MessageError};
pub use error::{DecodeError, EncodeError};
pub(crate) use handshake::{Handshake, HandshakeError};
pub(crate) use message::{Arguments, Invocation, Message, Payload};
pub(crate) use reader::Reader;
pub use values::{Binary, Extension, FlatMap, RawValue};

/// The deepest nesting ever read, whatever limit is asked for. It is serde_json's own.
pub(crate) const MAX_DEPTH: usize = 127;

/// Ends every JSON message, the handshake included.
const RECORD_SEPARATOR: u8 = 0x1e;

/// The encoding that a client chose in its handshake.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Protocol {
    /// Text, and every SignalR client's default.
    Json,
    /// Binary, and smaller.
    MessagePack,
}

impl Protocol {
    /// The name used in a handshake.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::MessagePack => "messagepack",
        }
    }
}

/// How structs are written in MessagePack. Either is read, and JSON always has objects.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Layout {
    /// As maps from field name to value.
    #[default]
    Named,
    /// As arrays of the fields in order.
    Positional,
}

/// Encodes one value as it would appear inside a message.
pub fn to_vec(
    protocol: Protocol,
    layout: Layout,
    value: &(impl Serialize + ?Sized),
) -> Result<Vec<u8>, EncodeError> {
    match protocol {
        Protocol::Json => serde_json::to_vec(value).map_err(serde::ser::Error::custom),
        Protocol::MessagePack => msgpack::to_vec(value, layout),
    }
}

/// Decodes one value, which must fill `bytes`, as it would be decoded from a message.
pub fn from_slice<T: DeserializeOwned>(protocol: Protocol, bytes: &[u8]) -> Result<T, DecodeError> {
    from_slice_nested(protocol, bytes, MAX_DEPTH)
}

fn from_slice_nested<T: DeserializeOwned>(
    protocol: Protocol,
    bytes: &[u8],
    max_depth: usize,
) -> Result<T, DecodeError> {
    respell::decode_in_any_case(protocol, bytes, |bytes| match protocol {
        Protocol::Json => json::decode(bytes, max_depth, std::marker::PhantomData),
        Protocol::MessagePack => {
            msgpack::Decoder::read_all(bytes, max_depth, |decoder| T::deserialize(decoder))
        }
    })
}

/// The field that `key` names in any case, or else `key`. An exact match comes first.
fn declared_spelling<'a>(fields: &[&'a str], key: &'a str) -> &'a str {
    if fields.contains(&key) {
        return key;
    }
    fields
        .iter()
        .find(|field| field.eq_ignore_ascii_case(key))
        .unwrap_or(&key)
}
