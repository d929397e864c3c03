//! What is stored of a saved entity. Rooms outlive releases, so a new field needs a default.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::erased::encode;
use super::{HubMembers, SavedKind};
use crate::backplane::{Answer, Feed, Ticket, Update};
use crate::hub::HubError;
use crate::rules::ids::{ConnectionId, NodeId};

#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// The name of its hub, and its kind.
    pub kind: (String, String),
    pub version: u32,
    pub stage: Stage,
    pub age: Duration,
    /// How long it was until the next tick.
    pub until_tick: Option<Duration>,
    /// How much later than its `next_deadline` the timer was due.
    #[serde(default)]
    pub postponed: Duration,
    pub image: Image,
    /// The members on other nodes, and how far their updates had come before `unsent`.
    pub feeds: Vec<(ConnectionId, Feed)>,
    /// What waits for this snapshot to be stored. A crash may come before it is sent.
    pub unsent: Vec<Update>,
    pub answers: Answers,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// It has yet to get its first command.
    New,
    Running,
    /// Its node has let it go, with nothing under way.
    Parted,
}

/// An entity between two steps.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Image {
    pub state: Arc<ByteBuf>,
    pub members: Arc<HubMembers>,
}

/// The answers that other nodes may ask for again. For each node, the lowest ticket that it still
/// waits for, and the answers from there on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Answers(pub BTreeMap<NodeId, (u64, BTreeMap<u64, Answer>)>);

impl Snapshot {
    pub fn new(kind: &SavedKind, stage: Stage, image: Image) -> Self {
        Self {
            kind: (kind.name.0.to_owned(), kind.name.1.to_owned()),
            version: kind.version,
            stage,
            age: Duration::ZERO,
            until_tick: None,
            postponed: Duration::ZERO,
            image,
            feeds: Vec::new(),
            unsent: Vec::new(),
            answers: Answers::default(),
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, HubError> {
        encode(self).map(ByteBuf::into_vec)
    }
}

impl Answers {
    /// The answer to a command that must not run, because it has run or has been given up.
    pub fn find(&self, ticket: Ticket) -> Option<Answer> {
        let (oldest, answers) = self.0.get(&ticket.node)?;
        let given_up = (ticket.number < *oldest).then_some(Ok(None));
        answers.get(&ticket.number).cloned().or(given_up)
    }

    pub fn newest(&self) -> BTreeMap<NodeId, u64> {
        let nodes = self.0.iter();
        nodes
            .filter_map(|(node, (_, answers))| Some((*node, *answers.keys().last()?)))
            .collect()
    }

    pub fn insert(&mut self, ticket: Ticket, answer: Answer) {
        let (oldest, answers) = self.0.entry(ticket.node).or_default();
        *oldest = ticket.oldest.max(*oldest);
        answers.insert(ticket.number, answer);
        answers.retain(|number, _| number >= oldest);
    }
}
