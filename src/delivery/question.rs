//! Client results: an invocation that the server sends, and the wait for the client's completion.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;

use crate::delivery::peer::Peer;
use crate::error::hub::HubError;
use crate::signalr::{EncodeError, Layout, Payload, Protocol, write};

/// The questions that one connection may have unanswered.
const MAX_UNANSWERED: usize = 64;

/// Why a client gave no result. With `?` it fails a call as [`HubError::internal`] does, or in an
/// outage as [`HubError::unavailable`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum InvokeError {
    /// The user has no connection to this hub, or it ended before the answer.
    #[error("the client is not connected")]
    Offline,
    /// The deadline passed. An answer that comes later is dropped.
    #[error("the client did not answer in time")]
    TimedOut,
    /// The client answered with this error, as it does if its handler throws or is missing.
    #[error("the client failed: {0}")]
    Failed(String),
    /// The event cannot be encoded, or the answer is not of the type asked for.
    #[error("the event or the client's answer does not fit: {0}")]
    Mismatch(String),
    /// The connection has 64 invocations that it has not answered.
    #[error("the client has too many unanswered invocations")]
    Busy,
    /// Redis or another node cannot be reached. The client may have been asked.
    #[error("the client's node cannot be reached")]
    Unavailable,
}

impl From<InvokeError> for HubError {
    fn from(error: InvokeError) -> Self {
        match error {
            InvokeError::Unavailable => Self::unavailable("The client's node cannot be reached."),
            _ => Self::internal(error),
        }
    }
}

pub(crate) type Answer = Result<Payload, InvokeError>;

/// An invocation in both protocols, so that any node can put it to a client.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Question {
    id: String,
    json: ByteBuf,
    message_pack: ByteBuf,
    pub timeout: Duration,
}

impl Question {
    pub fn new(
        event: &impl Serialize,
        layout: Layout,
        timeout: Duration,
    ) -> Result<Self, EncodeError> {
        // A client's own ids are numbers or UUIDs, and one of its completions may end an upload.
        let id = format!("s{:x}", rand::random::<u64>());
        let encode = |protocol| write::question(protocol, layout, &id, event).map(ByteBuf::from);
        let (json, message_pack) = (encode(Protocol::Json)?, encode(Protocol::MessagePack)?);
        Ok(Self {
            id,
            json,
            message_pack,
            timeout,
        })
    }

    /// Sends the invocation, and waits for the answer, the connection's end or the timeout.
    pub async fn put_to(self, peer: &Peer) -> Answer {
        let (asker, answer) = oneshot::channel();
        let message = match peer.protocol {
            Protocol::Json => self.json,
            Protocol::MessagePack => self.message_pack,
        };
        peer.ask(&self.id, message.into_vec().into(), asker)?;
        let _waiting = Waiting(peer, &self.id);
        match tokio::time::timeout(self.timeout, answer).await {
            Ok(answer) => answer.unwrap_or(Err(InvokeError::Offline)),
            Err(_) => Err(InvokeError::TimedOut),
        }
    }
}

/// Withdraws a question when its asker stops waiting.
struct Waiting<'a>(&'a Peer, &'a str);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.take_asker(self.1);
    }
}

pub(crate) type Asker = oneshot::Sender<Answer>;

/// Who waits for one connection's answers, by invocation id. Dropping it tells them all.
#[derive(Default)]
pub(super) struct Unanswered(Vec<(Box<str>, Asker)>);

impl Unanswered {
    pub fn insert(&mut self, id: &str, asker: Asker) -> Result<(), InvokeError> {
        if self.0.len() >= MAX_UNANSWERED {
            return Err(InvokeError::Busy);
        }
        self.0.push((id.into(), asker));
        Ok(())
    }

    pub fn remove(&mut self, id: &str) -> Option<Asker> {
        let index = self.0.iter().position(|(asked, _)| **asked == *id)?;
        Some(self.0.swap_remove(index).1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
