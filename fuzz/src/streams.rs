//! A stream reads the same however it is cut, and a message that is read can be written again.

use std::fmt::Debug;

use bytes::Bytes;

use crate::signalr::{Invocation, Layout, Message, Protocol, RawValue, Reader, write};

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
    for message in read_however_cut(data, |reader| reader.message(protocol, MAX_SIZE)) {
        match message {
            Ok(Message::Invocation(call)) => relay(protocol, &call),
            Ok(Message::Completion {
                outcome: Ok(result),
                ..
            }) => _ = result.decode::<RawValue>(),
            _ => {}
        }
    }
}

fn relay(protocol: Protocol, call: &Invocation) {
    let Ok(arguments) = call.arguments.decode::<Vec<RawValue>>(MAX_DEPTH) else {
        return;
    };
    let id = call.id.as_deref();
    let mut reader = Reader::default();
    reader.push(write::invocation(protocol, Layout::Named, id, &call.target, &arguments).unwrap());
    let Ok(Some(Message::Invocation(copy))) = reader.message(protocol, usize::MAX) else {
        panic!("a written invocation was not read back");
    };
    assert_eq!((&copy.id, &copy.target), (&call.id, &call.target));
    assert_eq!(copy.arguments.decode(MAX_DEPTH), Ok(arguments));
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
