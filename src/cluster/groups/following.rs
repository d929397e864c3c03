//! A node follows each group that has a member here. It subscribes to the group's channel, loads
//! the pins that Redis holds, and keeps a copy of other nodes' pins up to date.
//!
//! Only the cluster's actor adds members, and only once it has loaded their group. So the routing
//! table itself tells which groups are followed, and one that is loaded costs nothing here.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use actix::fut::LocalBoxActorFuture;
use actix::{ActorFutureExt, AsyncContext, Context, Handler, Message};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::stored::Pins;
use super::{GroupMail, SharedGroups};
use crate::backplane::Unavailable;
use crate::cluster::actor::ClusterActor;
use crate::cluster::redis::SLICE;
use crate::delivery::groups::{GroupKey, GroupName, Pin};
use crate::delivery::peer::Peer;
use crate::rules::ids::{ConnectionId, NodeId};
use crate::signalr::Protocol;

/// How many slices of groups are loaded at once.
pub(super) const CONCURRENCY: usize = 4;
/// Subscriptions that are no longer needed are ended together, this often.
const UNSUBSCRIBE_INTERVAL: Duration = Duration::from_secs(1);

pub(in crate::cluster) struct Following {
    groups: Arc<SharedGroups>,
    /// New groups are loaded together, so a login's round trips do not grow with its joins.
    loading: BTreeMap<GroupKey, Loading>,
    waiting: VecDeque<GroupKey>,
    running: usize,
    begun: u64,
    /// The groups that have lost their last member, and are still subscribed to.
    unused: BTreeSet<GroupKey>,
    /// No load begins while messages of an ended subscription may be in the mailbox, since it would
    /// take them for news.
    unsubscribing: usize,
    /// The hubs on which users have been followed.
    hubs: BTreeSet<Arc<String>>,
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
pub(super) struct Join {
    pub peer: Arc<Peer>,
    /// The caller goes on when this is dropped, which is once the last of the groups is loaded.
    pub _done: oneshot::Sender<()>,
}

#[derive(Message)]
#[rtype("()")]
pub(super) struct Follow(pub Vec<GroupKey>, pub Arc<Join>);

#[derive(Message)]
#[rtype("()")]
pub(super) struct Unfollow {
    pub group: GroupKey,
    pub peer: Arc<Peer>,
    pub was_member: bool,
}

#[derive(Message)]
#[rtype("()")]
struct StartLoads;

#[derive(Message)]
#[rtype("()")]
struct Unsubscribed;

#[derive(Message)]
#[rtype("Vec<GroupKey>")]
pub(super) struct ListGroups;

#[derive(Message)]
#[rtype("Result<(), Unavailable>")]
pub(super) struct Reload(pub Vec<GroupKey>);

impl Following {
    pub fn new(groups: Arc<SharedGroups>) -> Self {
        Self {
            groups,
            loading: BTreeMap::new(),
            waiting: VecDeque::new(),
            running: 0,
            begun: 0,
            unused: BTreeSet::new(),
            unsubscribing: 0,
            hubs: BTreeSet::new(),
        }
    }

    pub fn receive(&mut self, group: GroupKey, mail: GroupMail) {
        let owner = match &mail {
            GroupMail::Send(event) => return self.groups.table.send(&group, event, None),
            GroupMail::Pin(owner, _)
            | GroupMail::PinAgain(owner, _)
            | GroupMail::Unpin(owner, _) => *owner,
        };
        if let Some(loading) = self.loading.get_mut(&group) {
            loading.changed.insert(owner);
        }
        if !self.follows(&group) || self.groups.nodes.is_or_was_me(owner.node) {
            return;
        }
        match mail {
            GroupMail::PinAgain(_, pin) if self.has_copy(&group, owner, &pin) => {}
            GroupMail::Pin(_, pin) | GroupMail::PinAgain(_, pin) => {
                self.groups.table.pin(group, owner, pin)
            }
            GroupMail::Unpin(_, last) => {
                if let Some(pin) = self.groups.table.unpin(group.clone(), owner, last) {
                    self.groups.note_farewell(&group, pin);
                }
            }
            GroupMail::Send(_) => {}
        }
    }

    fn has_copy(&self, group: &GroupKey, owner: ConnectionId, pin: &Pin) -> bool {
        let mut is_same = false;
        self.groups.table.with_pin(group, owner, |copy| {
            is_same = copy.event.bytes(Protocol::Json) == pin.event.bytes(Protocol::Json);
        });
        is_same
    }

    pub fn handle_death(&self, dead: NodeId) {
        let mut pins = self.groups.table.pins_of(dead);
        pins.dedup_by(|one, other| one.0 == other.0);
        for (group, _) in pins {
            for pin in self.remove_copies(group.clone(), |owner| owner.node == dead) {
                self.groups.note_farewell(&group, pin);
            }
        }
    }

    /// Takes back the `chosen` among other nodes' pins.
    fn remove_copies(&self, group: GroupKey, chosen: impl Fn(&ConnectionId) -> bool) -> Vec<Pin> {
        let SharedGroups { table, nodes, .. } = &*self.groups;
        table.unpin_all(group, |owner| {
            !nodes.is_or_was_me(owner.node) && chosen(owner)
        })
    }

    fn follows(&self, group: &GroupKey) -> bool {
        self.loading.contains_key(group) || self.groups.table.has_members(group)
    }

    /// Whether `holds` is true of a group that has this one's channel.
    fn any_on_channel(&self, group: &GroupKey, holds: impl Fn(&GroupKey) -> bool) -> bool {
        let on = |hub: &Arc<String>| GroupKey {
            hub: hub.clone(),
            name: group.name.clone(),
        };
        match group.name {
            GroupName::User(_) => self.hubs.iter().any(|hub| holds(&on(hub))),
            _ => holds(group),
        }
    }

    /// If the load fails, its joins keep waiting for the reload that follows every cut.
    fn load(
        &mut self,
        mut groups: Vec<GroupKey>,
    ) -> LocalBoxActorFuture<ClusterActor, Result<(), Unavailable>> {
        self.begun += 1;
        let (number, shared) = (self.begun, self.groups.clone());
        groups.retain(|group| self.follows(group));
        for group in &groups {
            let loading = self.loading.entry(group.clone()).or_default();
            (loading.number, loading.changed) = (number, BTreeSet::new());
        }
        let loading = async move { (shared.load(&groups).await, groups) };
        let finish = move |(loaded, groups): (Result<Vec<_>, _>, Vec<_>),
                           actor: &mut ClusterActor,
                           _: &mut _| {
            for (group, pins) in groups.iter().zip(loaded?) {
                actor.following.finish_load(group, number, pins);
            }
            Ok(())
        };
        actix::fut::wrap_future(loading).map(finish).boxed_local()
    }

    fn finish_load(&mut self, group: &GroupKey, number: u64, pins: Option<Pins>) {
        let Loading { changed, joins, .. } = match self.loading.entry(group.clone()) {
            Entry::Occupied(loading) if loading.get().number == number => loading.remove(),
            _ => return,
        };
        let SharedGroups {
            table,
            nodes,
            farewells,
            ..
        } = &*self.groups;
        if let Some(mut pins) = pins {
            pins.retain(|(owner, _)| !changed.contains(owner) && !nodes.is_dead(owner.node));
            let stored = BTreeSet::from_iter(pins.iter().map(|(owner, _)| *owner));
            let is_gone =
                |owner: &ConnectionId| !stored.contains(owner) && !changed.contains(owner);

            let mut users = farewells.lock().remove(group).unwrap_or_default();
            let gone = self.remove_copies(group.clone(), is_gone);
            users.extend(gone.into_iter().map(|pin| pin.user));
            if !pins.is_empty() || !users.is_empty() {
                table.restore(group.clone(), pins, |pin| users.contains(&pin.user));
            }
        }
        for join in joins {
            table.join(group.clone(), &join.peer);
        }
    }

    fn unsubscribe(&mut self, ctx: &Context<ClusterActor>) {
        let unused = std::mem::take(&mut self.unused)
            .into_iter()
            .filter(|it| !self.any_on_channel(it, |it| self.follows(it)));
        let channels = BTreeSet::from_iter(unused.map(|it| self.groups.own_channel(&it)));
        let ended = join_all(
            channels
                .into_iter()
                .map(|it| self.groups.redis.unsubscribe(it)),
        );
        let actor = ctx.address();
        self.unsubscribing += 1;
        actix::spawn(async move {
            ended.await;
            actor.do_send(Unsubscribed);
        });
    }
}

impl Handler<Follow> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Follow(groups, join): Follow, ctx: &mut Context<Self>) {
        let (this, shared) = (&mut self.following, &self.cluster.groups);
        let (were_waiting, may_be_stale) = (this.waiting.len(), shared.are_stale.load(SeqCst));
        for group in groups {
            if matches!(group.name, GroupName::User(_)) {
                this.hubs.insert(group.hub.clone());
            }
            let is_loaded =
                !may_be_stale && this.any_on_channel(&group, |it| shared.table.has_members(it));
            match this.loading.entry(group.clone()) {
                Entry::Occupied(loading) => loading.into_mut().joins.push(join.clone()),
                _ if is_loaded => shared.table.join(group, &join.peer),
                new => {
                    new.or_default().joins = vec![join.clone()];
                    this.waiting.push_back(group);
                }
            }
        }
        if were_waiting == 0 && !this.waiting.is_empty() {
            // It comes behind the other joins in the mailbox.
            ctx.address().do_send(StartLoads);
        }
    }
}

impl Handler<StartLoads> for ClusterActor {
    type Result = ();

    fn handle(&mut self, _: StartLoads, ctx: &mut Context<Self>) {
        let this = &mut self.following;
        while this.running < CONCURRENCY && this.unsubscribing == 0 && !this.waiting.is_empty() {
            this.running += 1;
            let count = this.waiting.len().min(SLICE);
            let slice = this.waiting.drain(..count).collect();
            ctx.spawn(this.load(slice).map(|_, actor, ctx| {
                actor.following.running -= 1;
                ctx.address().do_send(StartLoads);
            }));
        }
    }
}

impl Handler<Unsubscribed> for ClusterActor {
    type Result = ();

    fn handle(&mut self, _: Unsubscribed, ctx: &mut Context<Self>) {
        self.following.unsubscribing -= 1;
        self.handle(StartLoads, ctx);
    }
}

impl Handler<Unfollow> for ClusterActor {
    type Result = ();

    fn handle(
        &mut self,
        Unfollow {
            group,
            peer,
            was_member,
        }: Unfollow,
        ctx: &mut Context<Self>,
    ) {
        let this = &mut self.following;
        // A join that was given up may have been completed since, or may still be waiting.
        let mut may_be_unused = this.groups.table.leave(group.clone(), &peer) || was_member;
        if let Some(Loading { joins, .. }) = this.loading.get_mut(&group) {
            joins.retain(|join| join.peer.id() != peer.id());
            may_be_unused = joins.is_empty();
        }
        if !may_be_unused || this.groups.table.has_members(&group) {
            return;
        }
        this.loading.remove(&group);
        this.remove_copies(group.clone(), |_| true);
        if this.groups.needs_own_channel(&group) {
            if this.unused.is_empty() {
                ctx.run_later(UNSUBSCRIBE_INTERVAL, |actor, ctx| {
                    actor.following.unsubscribe(ctx)
                });
            }
            this.unused.insert(group);
        }
    }
}

impl Handler<ListGroups> for ClusterActor {
    type Result = Vec<GroupKey>;

    fn handle(&mut self, _: ListGroups, _: &mut Context<Self>) -> Vec<GroupKey> {
        let Following {
            groups: shared,
            loading,
            ..
        } = &self.following;
        let mut groups = shared.table.joined();
        groups.extend(loading.keys().cloned());
        groups.sort_unstable();
        groups.dedup();
        // Users' own groups come first. The shared channels bring their groups' changes already, so
        // those come last.
        groups.sort_by_cached_key(|it| {
            (
                shared.is_in_family(it),
                matches!(it.name, GroupName::Named(_)),
            )
        });
        groups
    }
}

impl Handler<Reload> for ClusterActor {
    type Result = LocalBoxActorFuture<Self, Result<(), Unavailable>>;

    fn handle(&mut self, Reload(groups): Reload, _: &mut Context<Self>) -> Self::Result {
        self.following.load(groups)
    }
}
