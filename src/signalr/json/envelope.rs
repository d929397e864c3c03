//! Reads the top level of a JSON message, and leaves its arguments for whoever knows their types.

use std::borrow::Cow;

use bytes::Bytes;
use bytestring::ByteString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Text;
use crate::signalr::MessageError::{self, Malformed};
use crate::signalr::message::{Form, kind};
use crate::signalr::{Arguments, Invocation, Message, Payload, Protocol};

/// The text of each key's value, for every type of message. Keys may come in any order, and the
/// last of a repeated one counts.
#[derive(Default)]
struct Envelope<'a> {
    kind: Option<&'a str>,
    invocation_id: Option<&'a str>,
    target: Option<&'a str>,
    arguments: Option<&'a str>,
    stream_ids: Option<&'a str>,
    item: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    allow_reconnect: Option<&'a str>,
    sequence_id: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    /// Checks the syntax in one pass. A derived struct of `RawValue`s would take two.
    fn split(object: &'a str) -> Option<Self> {
        let mut envelope = Self::default();
        let mut rest = object.trim_ascii().strip_prefix('{')?;
        loop {
            let (Text(key), _, after) = first_value(rest)?;
            let (IgnoredAny, value, after) = first_value(after.strip_prefix(':')?)?;
            let value = Some(value).filter(|&value| value != "null");
            match &*key {
                "type" => envelope.kind = value,
                "invocationId" => envelope.invocation_id = value,
                "target" => envelope.target = value,
                "arguments" => envelope.arguments = value,
                "streamIds" => envelope.stream_ids = value,
                "item" => envelope.item = value,
                "result" => envelope.result = value,
                "error" => envelope.error = value,
                "allowReconnect" => envelope.allow_reconnect = value,
                "sequenceId" => envelope.sequence_id = value,
                _ => {}
            }
            if after == "}" {
                return Some(envelope);
            }
            rest = after.strip_prefix(',')?;
        }
    }
}

/// The value at the start of `json`, its text, and what follows it.
fn first_value<'a, T: Deserialize<'a>>(json: &'a str) -> Option<(T, &'a str, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(json).into_iter();
    let value = values.next()?.ok()?;
    let (text, after) = json.split_at_checked(values.byte_offset())?;
    Some((value, text.trim_ascii_start(), after.trim_ascii_start()))
}

fn typed<'a, T: Deserialize<'a>>(value: Option<&'a str>) -> Result<Option<T>, MessageError> {
    let value = value.map(serde_json::from_str).transpose();
    value.map_err(|_| Malformed("a key's value has the wrong type"))
}

pub(in crate::signalr) fn parse_message(record: &Bytes) -> Result<Message, MessageError> {
    let text = ByteString::try_from(record.clone()).map_err(|_| Malformed("not UTF-8"))?;
    let envelope = Envelope::split(&text).ok_or(Malformed("not a JSON object with a type"))?;
    let string = |value| {
        Ok(typed(value)?.map(|Text(part)| match part {
            Cow::Borrowed(part) => text.slice_ref(part),
            Cow::Owned(part) => part.into(),
        }))
    };
    let encoded = |value: &str| record.slice_ref(value.as_bytes());
    let id = || string(envelope.invocation_id)?.ok_or(Malformed("no invocation id"));
    let sequence_id = || typed(envelope.sequence_id)?.ok_or(Malformed("no sequence id"));
    let payload = |value: Option<&str>| Payload {
        protocol: Protocol::Json,
        bytes: value.map_or(Bytes::from_static(b"null"), encoded),
    };

    let kind: i64 = typed(envelope.kind)?.ok_or(Malformed("no type"))?;
    Ok(match kind.cast_unsigned() {
        kind @ (kind::INVOCATION | kind::STREAM_INVOCATION) => Message::Invocation(Invocation {
            id: string(envelope.invocation_id)?.filter(|id| !id.is_empty()),
            target: string(envelope.target)?.ok_or(Malformed("no target"))?,
            arguments: Arguments {
                bytes: (envelope.arguments.map(encoded))
                    .filter(|arguments| arguments.starts_with(b"["))
                    .ok_or(Malformed("no array of arguments"))?,
                form: Form::Json {
                    stream_ids: envelope.stream_ids.filter(|&it| it != "[]").map(Box::from),
                },
            },
            streaming: kind == kind::STREAM_INVOCATION,
        }),
        kind::COMPLETION => Message::Completion {
            id: id()?,
            outcome: typed(envelope.error)?.map_or_else(|| Ok(payload(envelope.result)), Err),
        },
        kind::PING => Message::Ping,
        kind::CLOSE => Message::Close {
            error: typed(envelope.error)?,
            allow_reconnect: typed(envelope.allow_reconnect)?.unwrap_or(false),
        },
        kind::STREAM_ITEM => Message::Item {
            id: id()?,
            item: payload(envelope.item),
        },
        kind::CANCEL_INVOCATION => Message::Cancel(id()?),
        kind::ACK => Message::Ack(sequence_id()?),
        kind::SEQUENCE => Message::Sequence(sequence_id()?),
        _ => Message::Ignored,
    })
}
