//! Centrifuge's Protobuf protocol, as far as the generator speaks it. The field numbers are those
//! of its client.proto.

use anyhow::{Result, bail};
use bytes::{Bytes, BytesMut};
use prost::Message as Protobuf;

use super::{Event, Message};

#[derive(Protobuf)]
struct Command {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(message, tag = "4")]
    connect: Option<Connect>,
    #[prost(message, tag = "12")]
    send: Option<Call>,
    #[prost(message, tag = "13")]
    rpc: Option<Call>,
}

#[derive(Protobuf)]
struct Connect {
    #[prost(string, tag = "1")]
    token: String,
    #[prost(string, tag = "2")]
    data: String,
}

#[derive(Protobuf)]
struct Call {
    #[prost(bytes, tag = "1")]
    data: Vec<u8>,
    #[prost(string, tag = "2")]
    method: String,
}

#[derive(Protobuf)]
struct Reply {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(bytes = "bytes", optional, tag = "2")]
    error: Option<Bytes>,
    #[prost(message, tag = "4")]
    push: Option<Push>,
}

#[derive(Protobuf)]
struct Push {
    #[prost(message, tag = "4")]
    publication: Option<Publication>,
}

#[derive(Protobuf)]
struct Publication {
    #[prost(bytes = "bytes", tag = "4")]
    data: Bytes,
}

pub fn connect(token: &str, instance: &str) -> Vec<u8> {
    let (token, data) = (token.into(), instance.into());
    let command = Command {
        id: 1,
        connect: Some(Connect { token, data }),
        ..Command::default()
    };
    command.encode_length_delimited_to_vec()
}

/// A call that wants no reply is a bundle, and names no method.
pub fn call(wants_reply: bool, method: &str, data: Vec<u8>) -> Vec<u8> {
    let mut command = Command::default();
    if wants_reply {
        let method = method.into();
        (command.id, command.rpc) = (1, Some(Call { data, method }));
    } else {
        let method = String::new();
        command.send = Some(Call { data, method });
    }
    command.encode_length_delimited_to_vec()
}

/// Every publication is a bundle. Other pushes count as pings.
pub fn read(message: BytesMut) -> Result<Message> {
    let Reply { id, error, push } = Reply::decode(message.freeze())?;
    if let Some(error) = error {
        bail!("the server sent {error:?}");
    }
    Ok(match push.and_then(|push| push.publication) {
        Some(Publication { data }) => Message::Event(Event {
            target: Bytes::from_static(b"UserSentFrames"),
            arguments: data.slice(data.len().min(1)..),
        }),
        None if id != 0 => Message::Completion,
        None => Message::Ping,
    })
}
