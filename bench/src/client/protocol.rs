//! SignalR's two encodings and the peers' protocols: what to send, and just enough reading to check what arrives.

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use super::{centrifuge, colyseus, websocket};

const RECORD_SEPARATOR: u8 = 0x1e;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Json,
    MessagePack,
    /// These two carry the same arguments as MessagePack.
    Centrifuge,
    Colyseus,
}

/// What a server said. A failed call and a Close are errors instead.
pub enum Message {
    Event(Event),
    Completion,
    Ping,
}

pub struct Event {
    pub target: Bytes,
    /// The rest of the message, from its first argument on.
    pub arguments: Bytes,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonCall<'a, A> {
    r#type: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    invocation_id: Option<&'a str>,
    target: &'a str,
    arguments: A,
}

/// Writing. Each method gives a websocket frame, and frames can be joined into one write.
impl Protocol {
    pub fn handshake(self, token: &str, instance: &str) -> Vec<u8> {
        let name = match self {
            Self::Json => "json",
            Self::MessagePack => "messagepack",
            Self::Centrifuge => return self.frame(centrifuge::connect(token, instance)),
            Self::Colyseus => return self.frame(vec![colyseus::JOIN_ROOM]),
        };
        Self::Json.frame(format!(r#"{{"protocol":"{name}","version":1}}"#).into())
    }

    /// The peers' clients send none.
    pub fn ping(self) -> Vec<u8> {
        match self {
            Self::Json => self.frame(br#"{"type":6}"#.into()),
            Self::MessagePack => self.frame(vec![0x91, 6]),
            Self::Centrifuge | Self::Colyseus => Vec::new(),
        }
    }

    /// `arguments` is a tuple or an array. Without an `id`, nothing comes back.
    pub fn call(self, id: Option<&str>, target: &str, arguments: impl Serialize) -> Vec<u8> {
        let message = match self {
            Self::Json => serde_json::to_vec(&JsonCall {
                r#type: 1,
                invocation_id: id,
                target,
                arguments,
            })
            .ok(),
            Self::MessagePack => {
                let headers = serde_json::Map::new();
                rmp_serde::to_vec(&(1, headers, id, target, arguments, [(); 0])).ok()
            }
            Self::Centrifuge => (rmp_serde::to_vec(&arguments).ok())
                .map(|data| centrifuge::call(id.is_some(), target, data)),
            Self::Colyseus => {
                (rmp_serde::to_vec(&arguments).ok()).map(|data| colyseus::call(target, &data))
            }
        };
        self.frame(message.expect("the generator's own arguments can be encoded"))
    }

    fn frame(self, mut message: Vec<u8>) -> Vec<u8> {
        if self == Self::Json {
            message.push(RECORD_SEPARATOR);
            return websocket::from_client(websocket::TEXT, &message);
        } else if self != Self::MessagePack {
            return websocket::from_client(websocket::BINARY, &message);
        }
        let mut framed = Vec::with_capacity(message.len() + 5);
        let mut length = message.len();
        while length >= 0x80 {
            framed.push(length as u8 | 0x80);
            length >>= 7;
        }
        framed.push(length as u8);
        framed.append(&mut message);
        websocket::from_client(websocket::BINARY, &framed)
    }
}

/// Reading.
impl Protocol {
    /// Takes the first message out of `input`, once all of it is there.
    pub fn take(self, input: &mut BytesMut) -> Option<BytesMut> {
        if self == Self::Json {
            let message = input.split_to(memchr::memchr(RECORD_SEPARATOR, input)?);
            input.advance(1);
            return Some(message);
        } else if self == Self::Colyseus {
            return (!input.is_empty()).then(|| input.split());
        }
        let prefix = 1 + input.iter().position(|byte| byte & 0x80 == 0)?;
        let length = input[..prefix]
            .iter()
            .rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
        (input.len() >= prefix + length).then(|| {
            input.advance(prefix);
            input.split_to(length)
        })
    }

    pub fn read(self, message: BytesMut) -> Result<Message> {
        match self {
            Self::Json => read_json(message),
            Self::MessagePack => read_message_pack(message),
            Self::Centrifuge => centrifuge::read(message),
            Self::Colyseus => colyseus::read(message),
        }
    }

    /// Reads the integer that `input` starts with, and moves past it.
    pub fn integer(self, input: &mut &[u8]) -> Option<u64> {
        match self {
            Self::Json => {
                let digits = input.iter().position(|byte| !byte.is_ascii_digit())?;
                str::from_utf8(input.split_off(..digits)?)
                    .ok()?
                    .parse()
                    .ok()
            }
            _ => rmp::decode::read_int(input).ok(),
        }
    }
}

/// Events are not parsed, which would cost more than sending them did. Both servers write their
/// keys in this order, and any other is an error.
fn read_json(mut message: BytesMut) -> Result<Message> {
    const BEFORE_TARGET: &[u8] = br#"{"type":1,"target":""#;
    const AFTER_TARGET: &[u8] = br#"","arguments":["#;

    #[derive(Deserialize)]
    struct Reply {
        r#type: u8,
        error: Option<String>,
    }

    if let Some(rest) = message.strip_prefix(BEFORE_TARGET)
        && let Some(length) = memchr::memchr(b'"', rest)
        && rest[length..].starts_with(AFTER_TARGET)
    {
        message.advance(BEFORE_TARGET.len());
        let target = message.split_to(length).freeze();
        message.advance(AFTER_TARGET.len());
        return Ok(Message::Event(Event {
            target,
            arguments: message.freeze(),
        }));
    }
    let Reply { r#type, error } = serde_json::from_slice(&message)?;
    match (r#type, error) {
        (3, None) => Ok(Message::Completion),
        (6, _) => Ok(Message::Ping),
        _ => bail!("the server sent {message:?}"),
    }
}

fn read_message_pack(mut message: BytesMut) -> Result<Message> {
    match &message[..] {
        [_, 1, 0x80, 0xc0, rest @ ..] => {
            let mut rest = rest;
            let length = rmp::decode::read_str_len(&mut rest)? as usize;
            let start = message.len() - rest.len();
            rest = rest.get(length..).context("an event ends in its target")?;
            rmp::decode::read_array_len(&mut rest)?;
            let arguments = message.split_off(message.len() - rest.len());
            message.advance(start);
            message.truncate(length);
            Ok(Message::Event(Event {
                target: message.freeze(),
                arguments: arguments.freeze(),
            }))
        }
        [_, 3, 0x80, .., 3, 0xc0] => Ok(Message::Completion),
        [_, 6] => Ok(Message::Ping),
        _ => bail!("the server sent {message:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_read_as_it_was_written() {
        for protocol in [Protocol::Json, Protocol::MessagePack] {
            let frame = protocol.call(None, "Hello", (70_000, "x".repeat(200)));
            let (_, mut stream) = websocket::take(&mut frame[..].into()).unwrap();
            assert_eq!(protocol.take(&mut stream[..200].into()), None);

            let message = protocol.take(&mut stream).unwrap();
            let Ok(Message::Event(event)) = protocol.read(message) else {
                panic!("not an event");
            };
            assert_eq!(event.target, "Hello");
            assert_eq!(protocol.integer(&mut &event.arguments[..]), Some(70_000));
        }
    }

    #[test]
    fn a_failed_call_and_a_close_are_errors() {
        let cases: [(_, &[u8]); 4] = [
            (
                Protocol::Json,
                br#"{"type":3,"invocationId":"1","error":"no"}"#,
            ),
            (Protocol::Json, br#"{"type":7}"#),
            (Protocol::MessagePack, b"\x95\x03\x80\xa11\x01\xa2no"),
            (Protocol::MessagePack, b"\x93\x07\xc0\xc2"),
        ];
        for (protocol, message) in cases {
            assert!(protocol.read(message.into()).is_err(), "{message:?}");
        }
    }
}
