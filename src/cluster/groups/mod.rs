//! Groups in a cluster: events go to the nodes that have a member, and pins are stored too.
//!
//! | File | Job |
//! |---|---|
//! | `names` | A group's channel and key, which share a slot |
//! | `publish`, `suppression` | Sending events and pins, unless no node follows the group |
//! | `following` | Subscribing for this node's members, and keeping a copy of other nodes' pins |
//! | `stored` | Reading and sweeping the pins that Redis holds |
//! | `admission` | Pacing logins, most of whose work is joining groups |
//!
//! A *pin* is a retained message with a last will, its *farewell*.

mod admission;
mod following;
mod names;
mod publish;
mod stored;
mod suppression;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::Addr;
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

pub(super) use self::admission::Admission;
pub(super) use self::following::Following;
use self::following::{CONCURRENCY, Follow, Join, ListGroups, Reload, Unfollow};
use self::names::{BUCKETS, bucket_of};
pub(super) use self::publish::Announce;
use self::publish::Unsent;
use self::suppression::Suppressions;
use super::Cluster;
use super::actor::ClusterActor;
use super::nodes::Membership;
use super::redis::{Redis, SLICE};
use super::rpc::Rpc;
use crate::backplane::{GroupRouting, Unavailable};
use crate::delivery::groups::{GroupKey, GroupName, Groups, Pin};
use crate::delivery::peer::Peer;
use crate::delivery::push::{Notice, Push};
use crate::delivery::question::{Answer, Question};
use crate::rules::ids::{ConnectionId, UserId};

/// Slots move in runs, so groups are loaded again this long after the first.
const MOVE_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct SharedGroups {
    redis: Arc<Redis>,
    nodes: Arc<Membership>,
    rpc: Arc<Rpc>,
    actor: Addr<ClusterActor>,
    pub table: Groups,
    /// The groups that share a subscription. Each is named by what its groups' names begin with.
    pub families: OnceLock<Vec<GroupKey>>,
    /// Every node has the same families, so their groups need no subscriptions of their own.
    pub same_families: AtomicBool,
    pub suppressions: Suppressions,
    admission: Admission,
    unsent: Arc<Mutex<Unsent>>,
    /// From a fault until every followed group has been loaded again.
    pub are_stale: AtomicBool,
    /// Whose farewells each group has had since the fault.
    farewells: Mutex<BTreeMap<GroupKey, HashSet<UserId>>>,
    /// The buckets whose subscriptions have ended because their slots have moved.
    moved: Mutex<BTreeSet<u16>>,
    has_moved: Notify,
}

#[derive(Serialize, Deserialize)]
pub(super) enum GroupMail {
    Send(Push),
    Pin(ConnectionId, Pin),
    /// A pin that may have been sent before a cut.
    PinAgain(ConnectionId, Pin),
    /// Without a last event, the group gets the pin's farewell.
    Unpin(ConnectionId, Option<Push>),
}

impl SharedGroups {
    pub fn new(
        redis: Arc<Redis>,
        nodes: Arc<Membership>,
        rpc: Arc<Rpc>,
        actor: Addr<ClusterActor>,
    ) -> Self {
        Self {
            redis,
            nodes,
            rpc,
            actor,
            table: Groups::default(),
            families: OnceLock::new(),
            same_families: AtomicBool::new(true),
            suppressions: Suppressions::default(),
            admission: Admission::new(),
            unsent: Arc::default(),
            are_stale: AtomicBool::new(false),
            farewells: Mutex::default(),
            moved: Mutex::default(),
            has_moved: Notify::new(),
        }
    }

    /// Resolves once the connection is a member and has the groups' pins, however long Redis is
    /// away.
    async fn follow(&self, groups: Vec<GroupKey>, peer: &Arc<Peer>) {
        let _counted = self.admission.count_joins(groups.len());
        let (peer, (_done, joined)) = (peer.clone(), oneshot::channel());
        self.actor
            .do_send(Follow(groups, Arc::new(Join { peer, _done })));
        let _ = joined.await;
    }

    /// Subscribes to every group and loads it again. Members get the farewells and the pins that
    /// they have missed.
    pub async fn reload(&self) -> Result<(), Unavailable> {
        self.moved.lock().clear();
        self.reload_buckets(&(0..BUCKETS).collect()).await?;
        self.are_stale.store(false, SeqCst);
        self.farewells.lock().clear();
        Ok(())
    }

    async fn reload_buckets(&self, buckets: &BTreeSet<u16>) -> Result<Vec<GroupKey>, Unavailable> {
        let subscribe = |bucket: &u16| self.redis.subscribe(&self.shared_channel(*bucket));
        for subscribed in join_all(buckets.iter().map(subscribe)).await {
            self.redis.unless_cut(subscribed)?;
        }
        let mut groups = self.actor.send(ListGroups).await.map_err(|_| Unavailable)?;
        if buckets.len() < usize::from(BUCKETS) {
            groups.retain(|group| buckets.contains(&bucket_of(group)));
        }
        let reload = async |slice: &[GroupKey]| {
            let reloaded = self.actor.send(Reload(slice.to_vec())).await;
            reloaded.map_err(|_| Unavailable)?
        };
        let slices = stream::iter(groups.chunks(SLICE)).map(Ok);
        slices.try_for_each_concurrent(CONCURRENCY, reload).await?;
        Ok(groups)
    }

    /// Redis has ended a subscription. False if the channel is no group's.
    pub fn handle_move(&self, channel: &str) -> bool {
        let Some(bucket) = self.bucket_in(channel) else {
            return false;
        };
        self.moved.lock().insert(bucket);
        self.has_moved.notify_one();
        true
    }

    /// Follows groups to their new shard, while the node goes on serving.
    pub async fn keep_following_moves(&self) -> Result<Infallible, Unavailable> {
        loop {
            self.has_moved.notified().await;
            sleep(MOVE_PAUSE).await;
            let moved = std::mem::take(&mut *self.moved.lock());
            let notice = Notice::Resynchronized.into();
            for group in self.reload_buckets(&moved).await? {
                self.table.send(&group, &notice, None);
            }
        }
    }

    /// In a fault, the farewell of a user's old connection can come after the pin of their new one.
    /// The reload then repeats that pin, or the farewell would be the last word.
    fn note_farewell(&self, group: &GroupKey, pin: Pin) {
        // The groups are marked as stale only once the fault has been noticed.
        let is_in_fault = !self.nodes.is_serving() || !self.redis.is_open();
        if is_in_fault || self.are_stale.load(SeqCst) {
            self.farewells
                .lock()
                .entry(group.clone())
                .or_default()
                .insert(pin.user);
        }
    }
}

impl GroupRouting for Cluster {
    fn groups(&self) -> &Groups {
        &self.groups.table
    }

    fn join<'a>(&'a self, groups: Vec<GroupKey>, peer: &'a Arc<Peer>) -> LocalBoxFuture<'a, ()> {
        // A connection joins its user's group once, as the last step of its login.
        let is_login = groups
            .iter()
            .any(|it| matches!(it.name, GroupName::User(_)));
        let joined = self.groups.follow(groups, peer);
        match is_login {
            true => self.groups.admission.take_turn(joined).boxed_local(),
            false => joined.boxed_local(),
        }
    }

    fn leave(&self, group: GroupKey, peer: &Arc<Peer>) {
        let was_member = self.groups().leave(group.clone(), peer);
        self.groups.actor.do_send(Unfollow {
            group,
            peer: peer.clone(),
            was_member,
        });
    }

    fn send(&self, group: GroupKey, event: &Push, except: Option<ConnectionId>) {
        self.groups().send(&group, event, except);
        self.groups.publish(group, event);
    }

    fn events_published(&self) -> LocalBoxFuture<'_, Result<(), Unavailable>> {
        let all_there = |()| self.redis.is_whole().then_some(()).ok_or(Unavailable);
        self.redis
            .settle()
            .map(move |it| it.and_then(all_there))
            .boxed_local()
    }

    fn pin(&self, group: GroupKey, owner: ConnectionId, pin: Pin) {
        let is_new = !self.groups().has_pin(&group, owner);
        self.groups().pin(group.clone(), owner, pin.clone());
        let announce = if is_new {
            Announce::New
        } else {
            Announce::Changed
        };
        self.groups.publish_pin(&group, owner, &pin, announce);
    }

    fn unpin(&self, group: GroupKey, owner: ConnectionId, last: Option<Push>) {
        if let Some(pin) = self.groups().unpin(group.clone(), owner, last.clone()) {
            self.groups.note_farewell(&group, pin);
            self.groups.publish_unpin(&group, owner, last);
        }
    }

    fn ask_elsewhere(&self, group: GroupKey, question: Question) -> LocalBoxFuture<'_, Answer> {
        self.rpc.ask_member(group, question).boxed_local()
    }
}
