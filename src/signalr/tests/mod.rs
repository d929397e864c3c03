//! Tables of bytes in and messages out, and the helpers that they share.

mod binding;
mod dotnet;
mod framing;
mod messages;
mod records;
mod round_trip;
mod values;
mod views;
mod writing;

use bytes::Bytes;

use super::Protocol::{Json, MessagePack};
use super::*;

const LIMIT: usize = 32 * 1024;

/// Bytes in hex, where a word in single quotes stands for a short MessagePack string.
fn hex(text: &str) -> Vec<u8> {
    let word = |word: &str| match word.strip_prefix('\'').and_then(|w| w.strip_suffix('\'')) {
        Some(text) => [&[0xa0 + text.len() as u8], text.as_bytes()].concat(),
        None => (0..word.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&word[at..at + 2], 16).unwrap())
            .collect(),
    };
    text.split_whitespace().flat_map(word).collect()
}

/// A value given as JSON text or in hex.
fn encoded(protocol: Protocol, text: &str) -> Vec<u8> {
    match protocol {
        Json => text.into(),
        MessagePack => hex(text),
    }
}

/// A short message with its delimiter or length prefix.
fn framed(protocol: Protocol, body: &str) -> Vec<u8> {
    let mut bytes = encoded(protocol, body);
    match protocol {
        Json => bytes.push(0x1e),
        MessagePack => bytes.insert(0, i8::try_from(bytes.len()).unwrap().cast_unsigned()),
    }
    bytes
}

fn reader(bytes: impl AsRef<[u8]>) -> Reader {
    let mut reader = Reader::default();
    reader.push(Bytes::copy_from_slice(bytes.as_ref()));
    reader
}

fn parse(protocol: Protocol, body: &str) -> Result<Message, MessageError> {
    reader(framed(protocol, body))
        .message(protocol, LIMIT)
        .map(Option::unwrap)
}

/// `value` as it arrives when it is a call's only argument.
fn argument(protocol: Protocol, value: &serde_json::Value) -> Arguments {
    let call = write::invocation(protocol, Layout::Named, None, "M", &[value]).unwrap();
    invocation(reader(call).message(protocol, LIMIT).unwrap().unwrap()).arguments
}

fn invocation(message: Message) -> Invocation {
    match message {
        Message::Invocation(invocation) => invocation,
        other => panic!("not an invocation: {other:?}"),
    }
}
