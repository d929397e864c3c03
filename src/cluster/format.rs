//! Everything that nodes agree on: the names in Redis, and the messages between them.
//!
//! Two releases run side by side in every rollout. Within one version, a change may only add
//! fields that have a default and messages that can be ignored.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entities::EntityMail;
use crate::backplane::Request;
use crate::delivery::groups::{GroupKey, GroupName, Pin};
use crate::delivery::push::Push;
use crate::rules::ids::{ConnectionId, NodeId, UserId};
use crate::signalr::{Layout, msgpack};

/// The format's version, which is in every name and is the first byte of every value and message.
const VERSION: u8 = 1;
/// Counts the additions within a version that a sender must know its receiver to understand.
pub(super) const REVISION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope<M = Message> {
    pub from: NodeId,
    /// The sender's [`REVISION`]. The first release sends none.
    #[serde(default)]
    pub revision: u8,
    pub message: M,
}

/// What can be read of a request from a newer release, which is enough to answer it.
#[derive(Deserialize)]
pub(super) enum UnknownMessage {
    Request { id: u64 },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Send {
        group: GroupKey,
        event: Push,
    },
    Pin {
        group: GroupKey,
        owner: ConnectionId,
        pin: Pin,
    },
    Unpin {
        group: GroupKey,
        owner: ConnectionId,
        last: Option<Push>,
    },
    Entity(EntityMail),
    Request {
        id: u64,
        request: Request,
    },
    Response {
        id: u64,
        /// Empty if the request was not understood.
        body: ByteBuf,
    },
    /// The sender is back after losing its link, so messages to and from it may have been lost.
    Resynchronized,
    /// The sender has begun or finished writing back its seats, pins and bans after a loss of data.
    Restored,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    match msgpack::to_vec(value, Layout::Named) {
        Ok(body) => [&[VERSION], &body[..]].concat(),
        Err(error) => {
            log::error!("cannot encode a value for the cluster: {error}");
            Vec::new()
        }
    }
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    msgpack::from_slice(body(bytes)?).map_err(|error| error.to_string())
}

/// The MessagePack after the version.
pub(super) fn body(bytes: &[u8]) -> Result<&[u8], String> {
    let body = bytes.strip_prefix(&[VERSION]);
    body.ok_or_else(|| format!("its format version is not {VERSION}"))
}

/// The names of keys and channels. Text from users always comes last in a name, so no user can make
/// one name equal another.
pub(super) struct Names {
    keys: String,
    /// Redis shares channels between its databases, so this prefix includes the database's number.
    channels: String,
}

impl Names {
    pub fn new(prefix: &str, database: i64) -> Self {
        Self {
            keys: format!("{prefix}:v{VERSION}"),
            channels: format!("{prefix}:v{VERSION}:db{database}"),
        }
    }

    /// A key of the whole cluster: `cluster`, `nodes`, `unswept`, `denied` or `entity-id`.
    pub fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.keys)
    }

    pub fn seat(&self, user: &UserId) -> String {
        format!("{}:seat:{user}", self.keys)
    }

    pub fn pins(&self, group: &GroupKey) -> String {
        format!("{}:pins:{}", self.keys, group_name(group))
    }

    /// The set of users in whose seats a node has a connection.
    pub fn seats_of(&self, node: NodeId) -> String {
        format!("{}:seats-of:{node}", self.keys)
    }

    pub fn pins_of(&self, node: NodeId) -> String {
        format!("{}:pins-of:{node}", self.keys)
    }

    /// The count of a node's writes.
    pub fn writes(&self, node: NodeId) -> String {
        format!("{}:writes:{node}", self.keys)
    }

    pub fn everyone(&self) -> String {
        format!("{}:everyone", self.channels)
    }

    /// The channel that announces dead nodes. It carries an id as plain text, because the Lua
    /// script that renews leases publishes to it.
    pub fn deaths(&self) -> String {
        format!("{}:deaths", self.channels)
    }

    pub fn node(&self, node: NodeId) -> String {
        format!("{}{node}", self.node_prefix())
    }

    pub fn node_prefix(&self) -> String {
        format!("{}:node:", self.channels)
    }

    pub fn group(&self, group: &GroupKey) -> String {
        format!("{}:group:{}", self.channels, group_name(group))
    }
}

fn group_name(GroupKey { hub, name }: &GroupKey) -> String {
    match name {
        GroupName::All => format!("{hub}:all"),
        GroupName::User(user) => format!("{hub}:user:{user}"),
        GroupName::Named(name) => format!("{hub}:named:{name}"),
    }
}

pub(super) fn parse_node(text: &[u8]) -> Option<NodeId> {
    u64::from_str_radix(str::from_utf8(text).ok()?, 16)
        .ok()
        .map(NodeId)
}
