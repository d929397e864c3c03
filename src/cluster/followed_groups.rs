//! A node follows each group that has a member here. It subscribes to the group's channel, loads
//! the pins that Redis holds, and keeps a copy of other nodes' pins up to date.
//!
//! Only the actor adds members, and only once it has loaded their group. So the routing table
//! itself tells which groups are followed, and one that is loaded costs nothing here.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use actix::fut::LocalBoxActorFuture;
use actix::{ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;

use super::actor::ClusterActor;
use super::{Cluster, SLICE, Unavailable};
use crate::delivery::groups::{GroupKey, GroupName, Pin};
use crate::delivery::peer::Peer;
use crate::delivery::push::Push;
use crate::rules::ids::{ConnectionId, NodeId, UserId};

/// How many slices of groups are loaded at once.
const CONCURRENCY: usize = 4;

/// Whose farewells each group has had since the link was cut. A pin of the first release names no
/// user.
pub(super) type Farewells = BTreeMap<GroupKey, HashSet<Option<UserId>>>;

/// New groups are loaded together, so a login's round trips do not grow with its joins.
#[derive(Default)]
pub(super) struct Loads {
    groups: BTreeMap<GroupKey, Loading>,
    waiting: VecDeque<GroupKey>,
    running: usize,
    begun: u64,
}

#[derive(Default)]
struct Loading {
    /// Distinguishes this load from an earlier one that has not finished.
    number: u64,
    /// Pins that changed during the load. These are newer than what the load may have read.
    changed: BTreeSet<ConnectionId>,
    /// The joins that wait for this load.
    joins: Vec<Arc<Join>>,
}

/// One connection's join of some groups.
struct Join {
    peer: Arc<Peer>,
    /// The caller goes on when this is dropped, which is once the last of the groups is loaded.
    _done: oneshot::Sender<()>,
}

#[derive(Message)]
#[rtype("()")]
struct Follow(Vec<GroupKey>, Arc<Join>);

#[derive(Message)]
#[rtype("()")]
struct Unfollow {
    group: GroupKey,
    connection: ConnectionId,
    was_member: bool,
}

#[derive(Message)]
#[rtype("()")]
struct StartLoads;

#[derive(Message)]
#[rtype("Vec<GroupKey>")]
struct ListGroups;

#[derive(Message)]
#[rtype("Result<(), Unavailable>")]
struct Reload(Vec<GroupKey>);

/// Redis has confirmed the subscriptions for the load with this number.
#[derive(Message)]
#[rtype("()")]
struct Subscribed(Arc<[GroupKey]>, u64);

impl Cluster {
    /// Resolves once the connection is a member and has the groups' pins, however long Redis is
    /// away.
    pub async fn follow(&self, groups: Vec<GroupKey>, peer: &Arc<Peer>) {
        let _counted = self.admission.count_joins(groups.len());
        let (peer, (_done, joined)) = (peer.clone(), oneshot::channel());
        self.actor
            .do_send(Follow(groups, Arc::new(Join { peer, _done })));
        let _ = joined.await;
    }

    /// Subscribes to every group and loads it again. Members get the farewells and the pins that
    /// they have missed.
    pub(super) async fn reload_groups(&self) -> Result<(), Unavailable> {
        let groups = self.actor.send(ListGroups).await.map_err(|_| Unavailable)?;
        let reload = async |slice: &[GroupKey]| {
            self.actor
                .send(Reload(slice.to_vec()))
                .await
                .map_err(|_| Unavailable)?
        };
        let slices = stream::iter(groups.chunks(SLICE)).map(Ok);
        slices.try_for_each_concurrent(CONCURRENCY, reload).await?;
        self.has_stale_groups.store(false, SeqCst);
        self.farewells.lock().clear();
        Ok(())
    }

    /// In a fault, the farewell of a user's old connection can come after the pin of their new one.
    /// The reload then repeats that pin, or the farewell would be the last word.
    pub(super) fn note_farewell(&self, group: &GroupKey, pin: Pin) {
        // The lease keeper marks the groups as stale only once it has noticed the fault.
        let is_in_fault = !self.lease.is_serving() || !self.link.is_open();
        if is_in_fault || self.has_stale_groups.load(SeqCst) {
            self.farewells
                .lock()
                .entry(group.clone())
                .or_default()
                .insert(pin.user);
        }
    }

    pub fn unfollow(&self, group: GroupKey, connection: ConnectionId) {
        let was_member = self.groups.leave(group.clone(), connection);
        self.actor.do_send(Unfollow {
            group,
            connection,
            was_member,
        });
    }
}

impl ClusterActor {
    pub(super) fn copy_pin(&mut self, group: GroupKey, owner: ConnectionId, pin: Pin) {
        if self.record_change(&group, owner) {
            self.cluster.groups.pin(group, owner, pin);
        }
    }

    pub(super) fn copy_unpin(&mut self, group: GroupKey, owner: ConnectionId, last: Option<Push>) {
        if self.record_change(&group, owner)
            && let Some(pin) = self.cluster.groups.unpin(group.clone(), owner, last)
        {
            self.cluster.note_farewell(&group, pin);
        }
    }

    pub(super) fn remove_pins_of(&mut self, dead: NodeId) {
        let mut pins = self.cluster.groups.pins_of(dead);
        pins.dedup_by(|one, other| one.0 == other.0);
        for (group, _) in pins {
            for pin in self.remove_copies(group.clone(), |owner| owner.node == dead) {
                self.cluster.note_farewell(&group, pin);
            }
        }
    }

    /// Takes back the `chosen` among other nodes' pins.
    fn remove_copies(&self, group: GroupKey, chosen: impl Fn(&ConnectionId) -> bool) -> Vec<Pin> {
        let Cluster { groups, me, .. } = &*self.cluster;
        groups.unpin_all(group, |owner| !me.is_or_was(owner.node) && chosen(owner))
    }

    fn follows(&self, group: &GroupKey) -> bool {
        self.loads.groups.contains_key(group) || self.cluster.groups.has_members(group)
    }

    /// Records a pin's change for a load in progress. Gives whether this node must copy it.
    fn record_change(&mut self, group: &GroupKey, owner: ConnectionId) -> bool {
        if let Some(loading) = self.loads.groups.get_mut(group) {
            loading.changed.insert(owner);
        }
        self.follows(group) && !self.cluster.me.is_or_was(owner.node)
    }

    /// If the load fails, its joins keep waiting for the reload that follows every fault.
    fn load(
        &mut self,
        groups: Vec<GroupKey>,
        ctx: &Context<Self>,
    ) -> LocalBoxActorFuture<Self, Result<(), Unavailable>> {
        self.loads.begun += 1;
        let (number, cluster, actor) = (self.loads.begun, self.cluster.clone(), ctx.address());
        for group in &groups {
            if self.follows(group) {
                self.loads.groups.entry(group.clone()).or_default().number = number;
            }
        }
        let has_pins = |group: &GroupKey| matches!(group.name, GroupName::Named(_));
        let (named, standing): (Vec<_>, Vec<_>) = groups.into_iter().partition(has_pins);
        let named = Arc::<[GroupKey]>::from(named);
        let loading = async move {
            cluster.link.flush().await?;
            if !named.is_empty() {
                let subscribed = actor.send(Subscribed(named.clone(), number));
                subscribed.await.map_err(|_| Unavailable)?;
            }
            let pins = cluster.load_pins(&named).await?;
            Ok((named, pins))
        };
        let finish = move |loaded: Result<(Arc<[GroupKey]>, Vec<_>), _>,
                           actor: &mut Self,
                           _: &mut Context<Self>| {
            let (named, pins) = loaded?;
            let pins = pins.into_iter().chain(std::iter::repeat_with(Vec::new));
            for (group, pins) in named.iter().chain(&standing).zip(pins) {
                actor.finish_load(group, number, pins);
            }
            Ok(())
        };
        loading.into_actor(self).map(finish).boxed_local()
    }

    fn finish_load(&mut self, group: &GroupKey, number: u64, mut pins: Vec<(ConnectionId, Pin)>) {
        let Loading { changed, joins, .. } = match self.loads.groups.entry(group.clone()) {
            Entry::Occupied(loading) if loading.get().number == number => loading.remove(),
            _ => return,
        };
        let cluster = &self.cluster;
        pins.retain(|(owner, _)| !changed.contains(owner) && !cluster.is_dead(owner.node));
        let stored: BTreeSet<ConnectionId> = pins.iter().map(|(owner, _)| *owner).collect();
        let is_gone = |owner: &ConnectionId| !stored.contains(owner) && !changed.contains(owner);

        let mut users = cluster.farewells.lock().remove(group).unwrap_or_default();
        let gone = self.remove_copies(group.clone(), is_gone);
        users.extend(gone.into_iter().map(|pin| pin.user));
        let may_be_undone = |pin: &Pin| match pin.user {
            Some(_) => users.contains(&pin.user) || users.contains(&None),
            None => !users.is_empty(),
        };
        if !pins.is_empty() || !users.is_empty() {
            cluster.groups.restore(group.clone(), pins, may_be_undone);
        }
        for join in joins {
            cluster.groups.join(group.clone(), &join.peer);
        }
    }
}

impl Handler<Follow> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Follow(groups, join): Follow, ctx: &mut Context<Self>) {
        let were_waiting = self.loads.waiting.len();
        let may_be_stale = self.cluster.has_stale_groups.load(SeqCst);
        for group in groups {
            match self.loads.groups.entry(group.clone()) {
                Entry::Occupied(loading) => loading.into_mut().joins.push(join.clone()),
                _ if !may_be_stale && self.cluster.groups.has_members(&group) => {
                    self.cluster.groups.join(group, &join.peer);
                }
                new => {
                    new.or_default().joins = vec![join.clone()];
                    self.cluster.listen_to(&group, true);
                    self.loads.waiting.push_back(group);
                }
            }
        }
        if were_waiting == 0 && !self.loads.waiting.is_empty() {
            // It comes behind the other joins in the mailbox.
            ctx.address().do_send(StartLoads);
        }
    }
}

impl Handler<StartLoads> for ClusterActor {
    type Result = ();

    fn handle(&mut self, _: StartLoads, ctx: &mut Context<Self>) {
        while self.loads.running < CONCURRENCY && !self.loads.waiting.is_empty() {
            self.loads.running += 1;
            let count = self.loads.waiting.len().min(SLICE);
            let slice = self.loads.waiting.drain(..count).collect();
            let load = self.load(slice, ctx).map(|_, actor, ctx| {
                actor.loads.running -= 1;
                ctx.address().do_send(StartLoads);
            });
            ctx.spawn(load);
        }
    }
}

impl Handler<Subscribed> for ClusterActor {
    type Result = ();

    /// Changes that arrived before now may come from an earlier subscription, and later ones may
    /// have been missed. The load that follows replaces them.
    fn handle(&mut self, Subscribed(groups, number): Subscribed, _: &mut Context<Self>) {
        for group in &*groups {
            let loading = self.loads.groups.get_mut(group);
            if let Some(loading) = loading.filter(|loading| loading.number == number) {
                loading.changed.clear();
            }
        }
    }
}

impl Handler<Unfollow> for ClusterActor {
    type Result = ();

    fn handle(&mut self, unfollow: Unfollow, _: &mut Context<Self>) {
        let Unfollow {
            group,
            connection,
            was_member,
        } = unfollow;
        let groups = &self.cluster.groups;
        // A join that was given up may have been completed since, or may still be waiting.
        let mut may_be_unused = groups.leave(group.clone(), connection) || was_member;
        if let Some(Loading { joins, .. }) = self.loads.groups.get_mut(&group) {
            joins.retain(|join| join.peer.id() != connection);
            may_be_unused = joins.is_empty();
        }
        if may_be_unused && !groups.has_members(&group) {
            self.cluster.listen_to(&group, false);
            self.loads.groups.remove(&group);
            self.remove_copies(group, |_| true);
        }
    }
}

impl Handler<ListGroups> for ClusterActor {
    type Result = Vec<GroupKey>;

    fn handle(&mut self, _: ListGroups, _: &mut Context<Self>) -> Vec<GroupKey> {
        let mut groups = self.cluster.groups.joined();
        groups.extend(self.loads.groups.keys().cloned());
        groups.sort_unstable();
        groups.dedup();
        // Users' own groups come first. A shared subscription has brought its groups' changes since
        // the link came back, so those come last.
        let shared = &self.cluster.shared_subscriptions;
        groups.sort_by_cached_key(|it| (shared.cover(it), matches!(it.name, GroupName::Named(_))));
        groups
    }
}

impl Handler<Reload> for ClusterActor {
    type Result = LocalBoxActorFuture<Self, Result<(), Unavailable>>;

    fn handle(&mut self, Reload(groups): Reload, ctx: &mut Context<Self>) -> Self::Result {
        for group in groups.iter().filter(|group| self.follows(group)) {
            self.cluster.listen_to(group, true);
        }
        self.load(groups, ctx)
    }
}
