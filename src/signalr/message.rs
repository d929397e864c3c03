//! The messages that a peer can send, with their values still encoded.

use std::fmt;
use std::marker::PhantomData;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::bind::Bind;
use super::respell::decode_in_any_case;
use super::{BindError, MAX_DEPTH, Protocol, from_slice_nested, json, msgpack};

/// The numbers of the message types that we read or write.
pub(super) mod kind {
    pub(crate) const INVOCATION: u64 = 1;
    pub(crate) const STREAM_ITEM: u64 = 2;
    pub(crate) const COMPLETION: u64 = 3;
    pub(crate) const STREAM_INVOCATION: u64 = 4;
    pub(crate) const CANCEL_INVOCATION: u64 = 5;
    pub(crate) const PING: u64 = 6;
    pub(crate) const CLOSE: u64 = 7;
    pub(crate) const ACK: u64 = 8;
    pub(crate) const SEQUENCE: u64 = 9;
}

/// The numbers that say what a MessagePack completion holds.
pub(super) mod outcome {
    pub(crate) const ERROR: u64 = 1;
    pub(crate) const VOID: u64 = 2;
    pub(crate) const RESULT: u64 = 3;
}

/// One SignalR message.
#[derive(Clone, Debug)]
pub(crate) enum Message {
    Invocation(Invocation),
    /// The answer to a call. If it has no result, the result is null.
    Completion {
        id: ByteString,
        outcome: Result<Payload, String>,
    },
    Ping,
    Close {
        error: Option<String>,
        allow_reconnect: bool,
    },
    /// One item of the stream with this id.
    Item {
        id: ByteString,
        item: Payload,
    },
    /// The sender wants no more items of the call with this id.
    Cancel(ByteString),
    /// The sender has every message up to this number.
    Ack(u64),
    /// The sender has resumed, and its next message has this number.
    Sequence(u64),
    /// Of a type yet to be invented.
    Ignored,
}

impl Message {
    /// Whether stateful reconnect counts the message, and repeats it after a cut.
    pub(crate) fn is_numbered(&self) -> bool {
        use Message::{Ack, Close, Ignored, Ping, Sequence};
        !matches!(self, Ping | Close { .. } | Ack(_) | Sequence(_) | Ignored)
    }
}

/// A call of a method, or an event.
#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    /// `None` if the sender wants no completion.
    pub(crate) id: Option<ByteString>,
    pub(crate) target: ByteString,
    pub(crate) arguments: Arguments,
    /// Whether the sender expects a stream of results.
    pub(crate) streaming: bool,
}

impl Invocation {
    /// The memory that the call holds, once it is [detached](Self::detach).
    pub(crate) fn size(&self) -> usize {
        let id = self.id.as_ref().map_or(0, |id| id.len());
        let stream_ids = match &self.arguments.form {
            Form::Json {
                stream_ids: Some(ids),
            } => ids.len(),
            _ => 0,
        };
        size_of::<Self>() + id + stream_ids + self.target.len() + self.arguments.bytes.len()
    }

    /// Copies the call out of the frame that it came in, which can then be freed.
    pub(crate) fn detach(&mut self) {
        self.id = self.id.as_deref().map(ByteString::from);
        self.target = ByteString::from(&*self.target);
        self.arguments.bytes = Bytes::copy_from_slice(&self.arguments.bytes);
    }

    /// Decodes the invocation as an enum's variant: the inverse of
    /// [`write::event`](super::write::event).
    pub(crate) fn decode_event<E: DeserializeOwned>(&self) -> Result<E, BindError> {
        without_streams(self.arguments.bind(&self.target, MAX_DEPTH)?)
    }
}

/// An invocation's undecoded arguments.
#[derive(Clone)]
pub(crate) struct Arguments {
    pub(super) bytes: Bytes,
    pub(super) form: Form,
}

/// How [`Arguments`] are encoded.
#[derive(Clone)]
pub(super) enum Form {
    /// The bytes are the array of arguments. `stream_ids` is another array, if there is one.
    Json { stream_ids: Option<Box<str>> },
    /// The bytes run to the end of the message: only a typed decode finds where arguments end.
    MessagePack { later_fields: usize },
}

impl Arguments {
    /// Decodes a tuple of exactly as many values as were sent, or `()` for none.
    /// The list of arguments is itself the first level of `max_depth`.
    pub(crate) fn decode<T: DeserializeOwned>(&self, max_depth: usize) -> Result<T, BindError> {
        without_streams(self.decode_with_streams(max_depth)?)
    }

    /// Also gives the ids of the streams that the sender uploads with the call.
    pub(crate) fn decode_with_streams<T: DeserializeOwned>(
        &self,
        max_depth: usize,
    ) -> Result<(T, Vec<String>), BindError> {
        self.bind("", max_depth.min(MAX_DEPTH))
    }

    /// `variant` is the one to make if `T` is an enum.
    fn bind<T: DeserializeOwned>(
        &self,
        variant: &str,
        max_depth: usize,
    ) -> Result<(T, Vec<String>), BindError> {
        let bind = || Bind(variant, PhantomData);
        Ok(match &self.form {
            Form::Json { stream_ids } => {
                let value = decode_in_any_case(Protocol::Json, &self.bytes, |bytes| {
                    json::decode(bytes, max_depth, bind())
                })?;
                let ids = stream_ids
                    .as_ref()
                    .map(|ids| from_slice_nested(Protocol::Json, ids.as_bytes(), 1));
                (value, ids.transpose()?.unwrap_or_default())
            }
            Form::MessagePack { later_fields } => {
                decode_in_any_case(Protocol::MessagePack, &self.bytes, |bytes| {
                    msgpack::Decoder::read_all(bytes, max_depth, |decoder| {
                        let value = bind().deserialize(&mut *decoder)?;
                        let mut stream_ids = None;
                        if let Some(unknown_fields) = later_fields.checked_sub(1) {
                            stream_ids = Deserialize::deserialize(&mut *decoder)?;
                            decoder.skip(unknown_fields)?;
                        }
                        Ok((value, stream_ids.unwrap_or_default()))
                    })
                })?
            }
        })
    }
}

fn without_streams<T>((value, stream_ids): (T, Vec<String>)) -> Result<T, BindError> {
    match stream_ids.len() {
        0 => Ok(value),
        count => Err(BindError::Streams(count)),
    }
}

/// A completion's undecoded result, or a stream's undecoded item.
#[derive(Clone)]
pub(crate) struct Payload {
    pub(super) protocol: Protocol,
    pub(super) bytes: Bytes,
}

impl Payload {
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, BindError> {
        self.decode_nested(MAX_DEPTH)
    }

    pub(crate) fn decode_nested<T: DeserializeOwned>(
        &self,
        max_depth: usize,
    ) -> Result<T, BindError> {
        Ok(from_slice_nested(self.protocol, &self.bytes, max_depth)?)
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// A copy that does not keep the frame it came in alive.
    pub(crate) fn detached(&self) -> Self {
        let bytes = Bytes::copy_from_slice(&self.bytes);
        Self { bytes, ..*self }
    }
}

/// Between nodes a value travels as its client wrote it, after whether that was in JSON.
impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (
            self.protocol == Protocol::Json,
            serde_bytes::Bytes::new(&self.bytes),
        )
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (is_json, bytes) = <(bool, ByteBuf)>::deserialize(deserializer)?;
        let protocol = if is_json {
            Protocol::Json
        } else {
            Protocol::MessagePack
        };
        Ok(Self {
            protocol,
            bytes: bytes.into_vec().into(),
        })
    }
}

// Values may be passwords, so these two show only their size.

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Arguments({} bytes)", self.bytes.len())
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Payload({} bytes)", self.bytes.len())
    }
}
