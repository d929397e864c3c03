//! Everything that nodes agree on: the names in Redis, and the messages between them.
//!
//! Two releases run side by side in every rollout. Within one version, a change may only add
//! fields that have a default and may be lost, and messages that can be ignored.

use std::fmt::Display;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entities::EntityMail;
use super::groups::GroupMail;
use crate::backplane::Request;
use crate::delivery::groups::GroupKey;
use crate::rules::ids::NodeId;
use crate::signalr::{Layout, msgpack};

/// The format's version, which is in every name and is the first byte of every value and message.
const VERSION: u8 = 2;
const CANARIES: usize = 16;

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope<M = Message> {
    pub from: NodeId,
    pub message: M,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Group(GroupKey, GroupMail),
    Entity(EntityMail),
    /// It may come more than once, for as long as `patience`.
    Request {
        id: u64,
        patience: Duration,
        request: Request,
    },
    Response {
        id: u64,
        body: ByteBuf,
    },
    /// The sender is back after a cut, so messages to and from it may have been lost.
    Resynchronized,
    /// The sender has begun or finished writing back its state after a loss of data.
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
/// one name equal another. Names with the same text in braces share a hash slot.
pub(super) struct Names {
    pub prefix: String,
    /// Redis shares channels between its databases, so their names include this number.
    pub database: i64,
}

impl Names {
    pub fn new(prefix: &str, database: i64) -> Self {
        let prefix = prefix.to_owned();
        Self { prefix, database }
    }

    pub fn key(&self, kind: &str, id: impl Display) -> String {
        format!("{}:v{VERSION}:{kind}:{id}", self.prefix)
    }

    /// A key of the whole cluster. They all share the *home* slot, without which no node serves.
    pub fn home(&self, name: &str) -> String {
        self.key("{home}", name)
    }

    pub fn channel(&self, kind: &str, id: impl Display) -> String {
        format!("{}:v{VERSION}:db{}:{kind}:{id}", self.prefix, self.database)
    }

    pub fn everyone(&self) -> String {
        self.channel("{home}", "everyone")
    }

    /// It carries a node's id as plain text, because a Lua script publishes to it. A node that
    /// gives up its lease puts `exited ` first.
    pub fn deaths(&self) -> String {
        self.channel("{home}", "deaths")
    }

    /// Exists for a while after a node was declared dead.
    pub fn dead(&self, node: NodeId) -> String {
        self.home(&format!("dead:{node}"))
    }

    pub fn node(&self, node: NodeId) -> String {
        self.channel("node", node)
    }

    /// Reaches a node while a shard is away.
    pub fn node_at_home(&self, node: impl Display) -> String {
        self.channel("{home}:node", node)
    }

    /// The count of a node's batches. `tag` is chosen to put it on a certain shard.
    pub fn writes(&self, tag: u32, node: NodeId) -> String {
        self.key("writes", format_args!("{{{tag}}}:{node}"))
    }

    pub fn canaries(&self, tag: u32) -> impl Iterator<Item = String> {
        (0..CANARIES).map(move |number| self.key("canary", format_args!("{{{tag}}}:{number}")))
    }
}

pub(super) fn parse_node(text: &[u8]) -> Option<NodeId> {
    u64::from_str_radix(str::from_utf8(text).ok()?, 16)
        .ok()
        .map(NodeId)
}
