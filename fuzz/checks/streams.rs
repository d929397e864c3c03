//! A stream reads the same however it is cut, and a message that is read can be written again.

use std::convert::Infallible;
use std::fmt::Debug;

use bytes::Bytes;

use crate::signalr::{Invocation, Layout, Message, Payload, Protocol, RawValue, Reader, write};

/// Low enough for short inputs to reach them.
const MAX_SIZE: usize = 300;
const MAX_DEPTH: usize = 8;

pub fn handshake(data: &[u8]) {
    read_however_cut(data, |reader| reader.handshake(MAX_SIZE));
    read_however_cut(data, Reader::handshake_reply);
}

pub fn json(data: &[u8]) {
    messages(Protocol::Json, data);
}

pub fn messagepack(data: &[u8]) {
    messages(Protocol::MessagePack, data);
}

fn messages(protocol: Protocol, data: &[u8]) {
    framing(protocol, data);
    let results = read_however_cut(data, |reader| reader.message(protocol, MAX_SIZE));
    for message in results.into_iter().flatten() {
        relay(protocol, &message);
    }
}

/// Stateful reconnect keeps messages as bytes. Each must be one whole message, and none be lost.
fn framing(protocol: Protocol, data: &[u8]) {
    let next = |reader: &mut Reader| Ok::<_, Infallible>(reader.framed_message(protocol));
    let mut rest = data;
    for framed in read_however_cut(data, next).into_iter().flatten() {
        rest = rest.strip_prefix(&framed[..]).unwrap();
        let mut reader = Reader::default();
        reader.push(framed.clone());
        assert_eq!(reader.framed_message(protocol), Some(framed));
    }
}

fn relay(protocol: Protocol, message: &Message) {
    let written = match message {
        Message::Invocation(call) => return relay_call(protocol, call),
        Message::Item { item: payload, .. }
        | Message::Completion {
            outcome: Ok(payload),
            ..
        } => return relay_payload(protocol, payload),
        Message::Completion {
            id,
            outcome: Err(error),
        } => write::failure(protocol, id, error),
        Message::Close {
            error,
            allow_reconnect,
        } => write::close(protocol, error.as_deref(), *allow_reconnect),
        Message::Cancel(id) => write::cancellation(protocol, id),
        Message::Ack(id) => write::ack(protocol, *id),
        Message::Sequence(id) => write::sequence(protocol, *id),
        Message::Ping => write::ping(protocol),
        Message::Ignored => return,
    };
    let copy = read_back(protocol, written);
    assert_eq!(format!("{copy:?}"), format!("{message:?}"));
}

fn relay_call(protocol: Protocol, call: &Invocation) {
    let decoded = call
        .arguments
        .decode_with_streams::<Vec<RawValue>>(MAX_DEPTH);
    let Ok((arguments, _stream_ids)) = decoded else {
        return;
    };
    let id = call.id.as_deref();
    let written = write::invocation(protocol, Layout::Named, id, &call.target, &arguments);
    let Message::Invocation(copy) = read_back(protocol, written.unwrap()) else {
        panic!("a written invocation was read back as another message");
    };
    assert_eq!((&copy.id, &copy.target), (&call.id, &call.target));
    assert_eq!(copy.arguments.decode(MAX_DEPTH), Ok(arguments));
}

fn relay_payload(protocol: Protocol, payload: &Payload) {
    let Ok(value) = payload.decode::<RawValue>() else {
        return;
    };
    let written = write::item(protocol, Layout::Named, "1", &value);
    let Message::Item { item, .. } = read_back(protocol, written.unwrap()) else {
        panic!("a written item was read back as another message");
    };
    assert_eq!(item.decode::<RawValue>(), Ok(value));
}

fn read_back(protocol: Protocol, written: Bytes) -> Message {
    let mut reader = Reader::default();
    reader.push(written);
    reader.message(protocol, usize::MAX).unwrap().unwrap()
}

/// Everything that `next` gives, up to and including its first error.
fn read_however_cut<T: Debug, E: Debug>(
    data: &[u8],
    next: impl Fn(&mut Reader) -> Result<Option<T>, E>,
) -> Vec<Result<T, E>> {
    let read = |piece_size: usize| {
        let (mut reader, mut results) = (Reader::default(), Vec::new());
        for piece in data.chunks(piece_size) {
            reader.push(Bytes::copy_from_slice(piece));
            while let Some(result) = next(&mut reader).transpose() {
                results.push(result);
                if let Some(Err(_)) = results.last() {
                    return results;
                }
            }
        }
        results
    };
    let whole = read(usize::MAX);
    for piece_size in [1, 7] {
        assert_eq!(format!("{:?}", read(piece_size)), format!("{whole:?}"));
    }
    whole
}
