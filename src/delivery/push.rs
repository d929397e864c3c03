//! An event on its way to clients, encoded at most once per protocol however many get it.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::signalr::{Layout, Protocol, write};
use crate::telemetry::STRAY_ERRORS;

#[derive(Clone)]
pub(crate) struct Push(Arc<Encodings<dyn Encode>>);

struct Encodings<E: ?Sized> {
    json: OnceLock<Bytes>,
    message_pack: OnceLock<Bytes>,
    layout: Layout,
    event: E,
}

trait Encode: Send + Sync {
    fn encode(&self, protocol: Protocol, layout: Layout) -> Bytes;
}

impl<E: Serialize + Send + Sync> Encode for E {
    fn encode(&self, protocol: Protocol, layout: Layout) -> Bytes {
        write::event(protocol, layout, self).unwrap_or_else(|error| {
            let kind = std::any::type_name::<E>();
            let complaint =
                format_args!("an event of type {kind} cannot be encoded and is dropped: {error}");
            STRAY_ERRORS
                .spend(complaint)
                .inspect(|text| log::error!("{text}"));
            Bytes::new()
        })
    }
}

/// The events that the core itself sends, on every hub.
#[derive(Serialize)]
pub(crate) enum Notice {
    DisconnectRequested,
    ServerShuttingDown,
    /// The link between nodes was down, so events that were not pinned may have been missed.
    Resynchronized,
}

impl From<Notice> for Push {
    fn from(notice: Notice) -> Self {
        Self::new(notice, Layout::Named)
    }
}

impl Push {
    pub fn new(event: impl Serialize + Send + Sync + 'static, layout: Layout) -> Self {
        Self(Arc::new(Encodings {
            json: OnceLock::new(),
            message_pack: OnceLock::new(),
            layout,
            event,
        }))
    }

    /// Whether both are copies of one event, and not merely equal.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// An event that is already a whole message in each protocol.
    pub fn encoded(json: Bytes, message_pack: Bytes) -> Self {
        Self(Arc::new(Encodings {
            json: json.into(),
            message_pack: message_pack.into(),
            layout: Layout::Named,
            event: (),
        }))
    }

    /// One whole message, or nothing if the event cannot be encoded.
    pub fn bytes(&self, protocol: Protocol) -> &Bytes {
        let encoded = match protocol {
            Protocol::Json => &self.0.json,
            Protocol::MessagePack => &self.0.message_pack,
        };
        encoded.get_or_init(|| self.0.event.encode(protocol, self.0.layout))
    }
}

/// Between nodes an event travels as its two encodings, so the receiver needs none of its types.
impl Serialize for Push {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encodings = [Protocol::Json, Protocol::MessagePack];
        encodings
            .map(|protocol| serde_bytes::Bytes::new(self.bytes(protocol)))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Push {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let [json, message_pack] =
            <[ByteBuf; 2]>::deserialize(deserializer)?.map(|bytes| Bytes::from(bytes.into_vec()));
        Ok(Self::encoded(json, message_pack))
    }
}
