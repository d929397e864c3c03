//! What an entity tells its members' connections, and how it reaches each.
//!
//! A member on another node has a *feed*, which numbers its updates and keeps the latest. After a
//! fault the member asks for a replay, so it either misses nothing or is known to have.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Caller, Parcel, Position, Receiver};
use crate::delivery::membership::MemberUpdate;
use crate::delivery::peer::Peer;
use crate::rules::ids::{ConnectionId, EntityId, NodeId, Stamp, UserId};
use crate::signalr::Protocol;

/// How many of a feed's latest updates can be sent again.
const BACKLOG: usize = 256;
/// A parcel takes no further event once its events are about this large.
const PARCEL_SIZE: usize = 32 * 1024;
/// What it takes to keep [`Remains`] that hold nothing, in bytes.
const OVERHEAD: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Update {
    /// The feed is used if the connection turns out to need one.
    Admit(Box<Caller>, Box<Feed>, MemberUpdate),
    Event(Vec<ConnectionId>, MemberUpdate),
    /// Ends a connection's membership with this last update.
    End(ConnectionId, MemberUpdate),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Feed {
    user: UserId,
    pub position: Position,
    pub is_portable: bool,
    /// After a restore, where the stream before this one ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    follows: Option<Position>,
    /// That stream, until the next restore.
    #[serde(skip)]
    resumes: Option<Box<Self>>,
    #[serde(skip)]
    backlog: VecDeque<MemberUpdate>,
}

/// The connections that have been told that they are members.
pub(crate) struct Recipients {
    entity: EntityId,
    pub peers: BTreeMap<ConnectionId, Arc<Peer>>,
    pub feeds: BTreeMap<ConnectionId, Feed>,
    /// The members here who have just fallen behind their views.
    pub behind: Vec<Arc<Peer>>,
    /// The feeds of those who are members no longer, until they are handed on as [`Remains`].
    pub ended: Vec<(ConnectionId, Feed)>,
    /// What has yet to be sent to each node. The last of its parcels is being filled.
    packing: BTreeMap<NodeId, Packing>,
}

/// What an entity no longer has, and other nodes may still ask for.
pub(crate) struct Remains {
    pub entity: EntityId,
    pub feeds: Vec<(ConnectionId, Feed)>,
    /// The number of each node's newest command that had run.
    pub newest: BTreeMap<NodeId, u64>,
    pub answers: Vec<(NodeId, Parcel)>,
}

#[derive(Default)]
struct Packing {
    parcels: Vec<Parcel>,
    size: usize,
    /// The index of each receiver in the last parcel.
    receivers: BTreeMap<(ConnectionId, Stamp), usize>,
}

impl Feed {
    pub fn new(user: UserId, stream: Stamp, is_portable: bool) -> Self {
        Self {
            user,
            position: Position { stream, next: 0 },
            is_portable,
            follows: None,
            resumes: None,
            backlog: VecDeque::new(),
        }
    }

    pub fn without_backlog(&self) -> Self {
        Self {
            position: self.position,
            follows: self.follows,
            ..Self::new(self.user.clone(), self.position.stream, self.is_portable)
        }
    }
}

impl Recipients {
    pub fn new(entity: EntityId) -> Self {
        Self {
            entity,
            peers: BTreeMap::new(),
            feeds: BTreeMap::new(),
            behind: Vec::new(),
            ended: Vec::new(),
            packing: BTreeMap::new(),
        }
    }

    /// Tells the members on this node, and packs the rest.
    pub fn tell(&mut self, update: Update) {
        match update {
            Update::Admit(caller, feed, admitted) => {
                let connection = caller.connection;
                // A connection that is admitted again keeps its feed, which numbers its updates.
                match caller
                    .peer
                    .filter(|_| !self.feeds.contains_key(&connection))
                {
                    Some(peer) => _ = self.peers.insert(connection, peer),
                    None => _ = self.feeds.entry(connection).or_insert(*feed),
                }
                self.tell_one(connection, admitted);
            }
            Update::Event(to, event) => {
                for connection in to {
                    self.tell_one(connection, event.clone());
                }
            }
            Update::End(connection, last) => {
                self.tell_one(connection, last);
                self.peers.remove(&connection);
                self.ended.extend(self.feeds.remove_entry(&connection));
            }
        }
    }

    /// Tells and frees everyone, because the entity cannot go on.
    pub fn lose_all(&mut self) {
        for connection in Vec::from_iter(self.peers.keys().chain(self.feeds.keys()).copied()) {
            self.tell(Update::End(connection, MemberUpdate::Lost));
        }
    }

    /// Gives each feed a new stream after a restore. The old copy may have numbered updates that
    /// it did not save.
    pub fn resume_feeds(&mut self, now: Stamp) {
        for feed in self.feeds.values_mut() {
            let stream = now.max(Stamp(feed.position.stream.0 + 1));
            let mut resumed = Feed::new(feed.user.clone(), stream, feed.is_portable);
            resumed.follows = Some(feed.position);
            feed.resumes = Some(Box::new(std::mem::replace(feed, resumed)));
        }
        self.tell_positions();
    }

    /// Has each member's node check where the member stands. One that has given it up says so.
    pub fn tell_positions(&mut self) {
        for (connection, feed) in &self.feeds {
            let packing = self.packing.entry(connection.node).or_default();
            packing.add(self.entity, *connection, feed, feed.position.next, None);
        }
    }

    /// Packs again what a member has not `seen`. False if that is no longer kept.
    pub fn replay(&mut self, connection: ConnectionId, seen: Position) -> bool {
        let Some(feed) = self.feeds.get(&connection) else {
            return self.peers.contains_key(&connection);
        };
        let packing = self.packing.entry(connection.node).or_default();
        packing.replay(self.entity, connection, feed, seen)
    }

    pub fn take_parcels(&mut self) -> Vec<(NodeId, Parcel)> {
        let packed = std::mem::take(&mut self.packing).into_iter();
        packed
            .flat_map(|(node, it)| it.parcels.into_iter().map(move |parcel| (node, parcel)))
            .collect()
    }

    fn tell_one(&mut self, connection: ConnectionId, update: MemberUpdate) {
        if let Some(peer) = self.peers.get(&connection) {
            if update.apply(self.entity, peer) {
                self.behind.push(peer.clone());
            }
        } else if let Some(feed) = self.feeds.get_mut(&connection) {
            let packing = self.packing.entry(connection.node).or_default();
            packing.add(
                self.entity,
                connection,
                feed,
                feed.position.next,
                Some(&update),
            );
            feed.position.next += 1;
            if feed.backlog.len() == BACKLOG {
                feed.backlog.pop_front();
            }
            feed.backlog.push_back(update);
        }
    }
}

impl Remains {
    /// Roughly, in bytes. An event that members share counts for each.
    pub fn size(&self) -> usize {
        let updates = self.feeds.iter().flat_map(|(_, feed)| &feed.backlog);
        let answers = self.answers.iter().flat_map(|(_, parcel)| &parcel.answers);
        let replies = answers.filter_map(|(_, answer)| answer.as_ref().ok()?.as_ref());
        let sizes = updates
            .map(size_of_update)
            .chain(replies.map(|it| it.len()));
        OVERHEAD + sizes.sum::<usize>()
    }

    pub fn nodes(&self) -> BTreeSet<NodeId> {
        let members = self.feeds.iter().map(|it| it.0.node);
        members.chain(self.answers.iter().map(|it| it.0)).collect()
    }

    /// For a node's call with this number: the updates that its caller has not seen, and then the
    /// node's answers.
    pub fn parcels(
        &self,
        to: NodeId,
        number: u64,
        caller: Option<(ConnectionId, Position)>,
    ) -> Vec<Parcel> {
        let mut packing = Packing::default();
        // A node forgets the position of a member who has left, unless a call was on its way.
        let was_on_its_way = self.newest.get(&to).is_some_and(|it| number <= *it);
        if let Some((connection, seen)) = caller
            && (seen != Position::START || was_on_its_way)
        {
            for (_, feed) in self.feeds.iter().filter(|it| it.0 == connection) {
                packing.replay(self.entity, connection, feed, seen);
            }
        }
        let answers = self.answers.iter().filter(|it| it.0 == to);
        packing.parcels.extend(answers.map(|it| it.1.clone()));
        packing.parcels
    }
}

impl Packing {
    /// False if the feed no longer has all that came after `seen`.
    fn replay(
        &mut self,
        entity: EntityId,
        connection: ConnectionId,
        feed: &Feed,
        seen: Position,
    ) -> bool {
        if Some(seen) < feed.resumes.as_deref().unwrap_or(feed).follows {
            return false;
        }
        for feed in feed.resumes.as_deref().into_iter().chain([feed]) {
            let next = match seen.stream.cmp(&feed.position.stream) {
                Ordering::Less => 0,
                Ordering::Equal => seen.next,
                Ordering::Greater => continue,
            };
            let oldest = feed.position.next - feed.backlog.len() as u64;
            if next < oldest {
                return false;
            }
            if seen.stream < feed.position.stream {
                // The member must come through each stream, even an empty one.
                self.add(entity, connection, feed, 0, None);
            }
            for (number, update) in (oldest..).zip(&feed.backlog).filter(|it| it.0 >= next) {
                self.add(entity, connection, feed, number, Some(update));
            }
        }
        true
    }

    /// `next` is the update's number. With no update, the member only learns its position.
    fn add(
        &mut self,
        entity: EntityId,
        connection: ConnectionId,
        feed: &Feed,
        next: u64,
        update: Option<&MemberUpdate>,
    ) {
        let last = self
            .parcels
            .last()
            .and_then(|it| it.updates.last()?.event());
        let is_packed =
            (last.zip(update.and_then(MemberUpdate::event))).is_some_and(|(a, b)| a.is_same(b));
        let mut parcel = match self
            .parcels
            .pop_if(|_| is_packed || self.size < PARCEL_SIZE)
        {
            Some(parcel) => parcel,
            None => {
                (self.size, self.receivers) = Default::default();
                Parcel::new(entity)
            }
        };
        let stream = feed.position.stream;
        let index = *self
            .receivers
            .entry((connection, stream))
            .or_insert_with(|| {
                parcel.receivers.push(Receiver {
                    user: feed.user.clone(),
                    connection,
                    from: Position { stream, next },
                    resumes: feed.follows,
                    is_portable: feed.is_portable,
                    indexes: Vec::new(),
                });
                parcel.receivers.len() - 1
            });
        if let Some(update) = update {
            if !is_packed {
                self.size += size_of_update(update);
                parcel.updates.push(update.clone());
            }
            parcel.receivers[index]
                .indexes
                .push(parcel.updates.len() - 1);
        }
        self.parcels.push(parcel);
    }
}

fn size_of_update(update: &MemberUpdate) -> usize {
    let event = update.event();
    size_of::<Receiver>() + event.map_or(0, |it| it.bytes(Protocol::Json).len())
}
