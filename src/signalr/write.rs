//! Makes outbound messages. Each function gives one whole message, framed and ready to send.

use std::cell::Cell;

use bytes::Bytes;
use serde::Serialize;

use super::call::Call;
use super::message::{kind, outcome};
use super::msgpack::{self, Buffer, Token};
use super::{EncodeError, Layout, Protocol, RECORD_SEPARATOR};

/// The most memory that a thread keeps between messages.
const MAX_SCRATCH: usize = 64 * 1024;

thread_local! {
    /// Messages are built here and copied out, so each takes one allocation of its exact size.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub(crate) fn handshake_request(protocol: Protocol) -> Bytes {
    format!("{{\"protocol\":\"{}\",\"version\":1}}\x1e", protocol.name()).into()
}

pub(crate) fn resumable_handshake_request(protocol: Protocol) -> Bytes {
    format!("{{\"protocol\":\"{}\",\"version\":2}}\x1e", protocol.name()).into()
}

pub(crate) fn handshake_accepted() -> Bytes {
    Bytes::from_static(b"{}\x1e")
}

pub(crate) fn handshake_refused(error: &str) -> Bytes {
    format!("{}\x1e", serde_json::json!({ "error": error })).into()
}

pub(crate) fn ping(protocol: Protocol) -> Bytes {
    Bytes::from_static(match protocol {
        Protocol::Json => b"{\"type\":6}\x1e",
        Protocol::MessagePack => b"\x02\x91\x06",
    })
}

pub(crate) fn close(protocol: Protocol, error: Option<&str>, allow_reconnect: bool) -> Bytes {
    let mut draft = Draft::new(protocol, kind::CLOSE, 2);
    draft.optional(r#","error":"#, error);
    draft.token(Token::Bool(allow_reconnect));
    if allow_reconnect {
        draft.json(r#","allowReconnect":true"#);
    }
    draft.finish()
}

/// Tells the peer that every message up to number `id` has arrived.
pub(crate) fn ack(protocol: Protocol, id: u64) -> Bytes {
    with_sequence_id(protocol, kind::ACK, id)
}

/// The first message after a resume, which gives the number of the next.
pub(crate) fn sequence(protocol: Protocol, id: u64) -> Bytes {
    with_sequence_id(protocol, kind::SEQUENCE, id)
}

fn with_sequence_id(protocol: Protocol, kind: u64, id: u64) -> Bytes {
    let mut draft = Draft::new(protocol, kind, 1);
    draft.scalar(r#","sequenceId":"#, &id);
    draft.finish()
}

/// A call's result. `()` is null.
pub(crate) fn completion(
    protocol: Protocol,
    layout: Layout,
    id: &str,
    result: &(impl Serialize + ?Sized),
) -> Result<Bytes, EncodeError> {
    let mut draft = Draft::with_id(protocol, kind::COMPLETION, Some(id), 2);
    draft.token(Token::Unsigned(outcome::RESULT));
    draft.value(r#","result":"#, layout, result)?;
    Ok(draft.finish())
}

/// A call's error.
pub(crate) fn failure(protocol: Protocol, id: &str, error: &str) -> Bytes {
    let mut draft = Draft::with_id(protocol, kind::COMPLETION, Some(id), 2);
    draft.token(Token::Unsigned(outcome::ERROR));
    draft.scalar(r#","error":"#, error);
    draft.finish()
}

/// A call whose `arguments` are a tuple, array or `Vec`, or `()` for none.
pub(crate) fn invocation(
    protocol: Protocol,
    layout: Layout,
    id: Option<&str>,
    target: &str,
    arguments: &(impl Serialize + ?Sized),
) -> Result<Bytes, EncodeError> {
    arguments.serialize(Call::new(protocol, layout, id, Some(target)))
}

/// An event, given as an enum: the variant's name is the target, and its fields are the arguments.
pub(crate) fn event(
    protocol: Protocol,
    layout: Layout,
    event: &(impl Serialize + ?Sized),
) -> Result<Bytes, EncodeError> {
    event.serialize(Call::new(protocol, layout, None, None))
}

/// An event that the client must answer under `id`.
pub(crate) fn question(
    protocol: Protocol,
    layout: Layout,
    id: &str,
    event: &impl Serialize,
) -> Result<Bytes, EncodeError> {
    event.serialize(Call::new(protocol, layout, Some(id), None))
}

/// A client's call that asks for a stream of results if `streaming`, and may upload one.
pub(crate) fn stream_call(
    protocol: Protocol,
    id: &str,
    target: &str,
    arguments: &impl Serialize,
    streaming: bool,
    upload: Option<String>,
) -> Result<Bytes, EncodeError> {
    let call = Call::new(protocol, Layout::Named, Some(id), Some(target));
    arguments.serialize(Call {
        streaming,
        upload,
        ..call
    })
}

pub(crate) fn item(
    protocol: Protocol,
    layout: Layout,
    id: &str,
    item: &(impl Serialize + ?Sized),
) -> Result<Bytes, EncodeError> {
    let mut draft = Draft::with_id(protocol, kind::STREAM_ITEM, Some(id), 1);
    draft.value(r#","item":"#, layout, item)?;
    Ok(draft.finish())
}

/// A completion with neither a result nor an error.
pub(crate) fn end_of_stream(protocol: Protocol, id: &str) -> Bytes {
    let mut draft = Draft::with_id(protocol, kind::COMPLETION, Some(id), 1);
    draft.token(Token::Unsigned(outcome::VOID));
    draft.finish()
}

pub(crate) fn cancellation(protocol: Protocol, id: &str) -> Bytes {
    Draft::with_id(protocol, kind::CANCEL_INVOCATION, Some(id), 0).finish()
}

/// A message being written. It is given the parts of both protocols, and keeps those of its own.
pub(super) struct Draft {
    protocol: Protocol,
    pub(super) body: Buffer,
}

impl Draft {
    /// `fields` is how many follow the type in MessagePack.
    fn new(protocol: Protocol, kind: u64, fields: usize) -> Self {
        let body = SCRATCH.take().into();
        let mut draft = Self { protocol, body };
        draft.token(Token::Array(1 + fields));
        draft.scalar(r#"{"type":"#, &kind);
        draft
    }

    /// Begins a message for the call or stream `id`. `fields` is how many follow the id.
    pub(super) fn with_id(protocol: Protocol, kind: u64, id: Option<&str>, fields: usize) -> Self {
        let mut draft = Self::new(protocol, kind, 2 + fields);
        // There are no headers.
        draft.token(Token::Map(0));
        draft.optional(r#","invocationId":"#, id);
        draft
    }

    /// Text that only JSON has.
    #[inline]
    pub(super) fn json(&mut self, text: &str) {
        if self.protocol == Protocol::Json {
            self.body.as_mut_vec().extend_from_slice(text.as_bytes());
        }
    }

    /// A token that only MessagePack has.
    #[inline]
    pub(super) fn token(&mut self, token: Token) {
        if self.protocol == Protocol::MessagePack {
            token.write(&mut self.body);
        }
    }

    /// A value that both have. In JSON it comes after `prefix`.
    #[inline]
    pub(super) fn value(
        &mut self,
        prefix: &str,
        layout: Layout,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EncodeError> {
        self.json(prefix);
        match self.protocol {
            Protocol::Json => serde_json::to_writer(self.body.as_mut_vec(), value)
                .map_err(serde::ser::Error::custom),
            Protocol::MessagePack => msgpack::append(&mut self.body, value, layout),
        }
    }

    #[inline]
    pub(super) fn scalar(&mut self, prefix: &str, value: &(impl Serialize + ?Sized)) {
        self.value(prefix, Layout::Named, value)
            .expect("any string or integer can be written to memory");
    }

    /// A missing string is left out of JSON, and is nil in MessagePack.
    fn optional(&mut self, prefix: &str, text: Option<&str>) {
        match text {
            Some(text) => self.scalar(prefix, text),
            None => self.token(Token::Nil),
        }
    }

    /// Adds the end of the object and the delimiter, or the length prefix.
    pub(super) fn finish(self) -> Bytes {
        let mut body = self.body.into_vec();
        let message = match self.protocol {
            Protocol::Json => [&body[..], &[b'}', RECORD_SEPARATOR]].concat(),
            Protocol::MessagePack => with_length_prefix(&body),
        };
        if body.capacity() <= MAX_SCRATCH {
            body.clear();
            SCRATCH.set(body);
        }
        message.into()
    }
}

/// Puts the body's length in front of it: seven bits a byte, low bits first, with the top bit set
/// if more bytes follow.
fn with_length_prefix(body: &[u8]) -> Vec<u8> {
    let mut length = body.len();
    let prefix = length.max(1).ilog2() as usize / 7 + 1;
    let mut message = Vec::with_capacity(prefix + length);
    while length > 0x7f {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend_from_slice(body);
    message
}
