//! This node's connections as members of entities on other nodes. An entity's node is its *host*.
//!
//! The host numbers the updates that it sends each member, and keeps the latest. After a fault the
//! member asks for a replay, so it either misses nothing or is told that the entity is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix::{AsyncContext, Context, Handler, Message as ActorMessage};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Cluster;
use super::actor::ClusterActor;
use super::member_proxy::Delivery;
use super::requests::{Destination, RETRY_PAUSE, Unanswered};
use crate::backplane::{Answer, Command, Leave, Origin, ReplayPosition, Request};
use crate::delivery::membership::Member;
use crate::delivery::peer::Peer;
use crate::hub::HubError;
use crate::rules::ids::{ConnectionId, EntityId, NodeId, Stamp};

pub(super) type RemoteMembers = BTreeMap<(EntityId, ConnectionId), RemoteMember>;

/// A connection that is a member of a remote entity, or has sent it a command.
pub(super) struct RemoteMember {
    peer: Arc<Peer>,
    /// Any unanswered command may be the one that admits this connection.
    commands_in_flight: usize,
    membership: Option<RemoteMembership>,
}

#[derive(Clone, Copy)]
struct RemoteMembership {
    host: NodeId,
    position: ReplayPosition,
}

/// A connection has a command for an entity that is not on this node.
#[derive(ActorMessage)]
#[rtype("()")]
struct AskRemote {
    peer: Arc<Peer>,
    entity: EntityId,
    command: Command,
    answer: oneshot::Sender<Answer>,
}

/// A command is no longer in flight.
#[derive(ActorMessage)]
#[rtype("()")]
struct Answered(Member);

/// A connection leaves an entity. The sender is dropped once the host has confirmed that.
#[derive(ActorMessage)]
#[rtype("()")]
struct LeaveRemote(Leave, oneshot::Sender<()>);

/// The host has replied that the membership which began at this time has ended.
#[derive(ActorMessage)]
#[rtype("()")]
struct NoLongerMember(Member, Stamp);

impl Cluster {
    pub fn ask_remote(
        &self,
        peer: Arc<Peer>,
        entity: EntityId,
        command: Command,
        answer: oneshot::Sender<Answer>,
    ) {
        self.actor.do_send(AskRemote {
            peer,
            entity,
            command,
            answer,
        });
    }

    pub fn ask_remote_as_server(
        &self,
        entity: EntityId,
        command: Command,
        answer: oneshot::Sender<Answer>,
    ) {
        let request = Request::AskAsServer { entity, command };
        let asked = self.request(Destination::Entity(entity), request);
        actix::spawn(asked.map(|asked| {
            let _ = answer.send(match asked {
                Ok(answered) => answered,
                Err(Unanswered::NobodyListens) => Ok(None),
                Err(_) => Err(HubError::unanswered().0),
            });
        }));
    }

    /// Has a host let go of a member that this node does not count as one.
    fn disown(&self, host: NodeId, member: Member) {
        let leave = Request::Leave(Leave::new(member, None));
        drop(self.request::<()>(Destination::Node(host), leave));
    }

    pub fn leave_remote(&self, leave: Leave) -> impl Future<Output = ()> + use<> {
        let (confirm, confirmed) = oneshot::channel();
        self.actor.do_send(LeaveRemote(leave, confirm));
        confirmed.map(drop)
    }
}

impl RemoteMember {
    fn route(&self, entity: EntityId) -> Destination {
        self.membership
            .map_or(Destination::Entity(entity), |membership| {
                Destination::Node(membership.host)
            })
    }
}

impl ClusterActor {
    pub(super) fn deliver(&mut self, host: NodeId, delivery: Delivery, ctx: &Context<Self>) {
        let Delivery {
            to,
            admitted,
            first,
            items,
            is_replay,
        } = delivery;
        let Some(remote) = self.remote_members.get_mut(&(to.entity, to.connection)) else {
            // The host counts a member that this node does not. Either its departure was lost, or
            // it stopped waiting for the command that admitted it.
            return self.cluster.disown(host, to);
        };
        let mut membership = match remote.membership {
            Some(membership) if membership.position.admitted > admitted => return,
            Some(membership) if membership.position.admitted == admitted => membership,
            _ => RemoteMembership {
                host,
                position: ReplayPosition { admitted, next: 0 },
            },
        };
        let Some(seen) = membership.position.next.checked_sub(first) else {
            // Updates are missing. After a fault the host sends an empty delivery, which is the cue
            // to ask for a replay. If the replay also has a gap, the host has discarded those
            // updates, so the member is removed.
            if is_replay {
                self.end_membership(&to);
                self.cluster.disown(host, to);
            } else if items.is_empty() {
                self.catch_up(to, membership, ctx);
            }
            return;
        };
        for item in items.into_iter().skip(seen as usize) {
            membership.position.next += 1;
            item.apply(to.entity, &remote.peer);
        }
        remote.membership = remote.peer.is_member_of(to.entity).then_some(membership);
        self.forget_if_unused(&to);
    }

    pub(super) fn end_memberships_at(&mut self, dead: NodeId) {
        for (member, _) in self.memberships_at(Some(dead)) {
            self.end_membership(&member);
        }
    }

    pub(super) fn catch_up_with(&self, host: Option<NodeId>, ctx: &Context<Self>) {
        for (member, membership) in self.memberships_at(host) {
            self.catch_up(member, membership, ctx);
        }
    }

    /// Asks the host for a replay. A removal cannot be replayed, because the host forgets a removed
    /// member, so the response says whether this is still one.
    fn catch_up(
        &self,
        member: Member,
        RemoteMembership { host, position }: RemoteMembership,
        ctx: &Context<Self>,
    ) {
        let request = Request::CatchUp {
            member: member.clone(),
            place: position,
        };
        let (known, actor) = (
            self.cluster.request(Destination::Node(host), request),
            ctx.address(),
        );
        actix::spawn(async move {
            // No answer means another fault, which ends in another catch-up or in the host's death.
            if let Ok(false) = known.await {
                actor.do_send(NoLongerMember(member, position.admitted));
            }
        });
    }

    fn memberships_at(&self, host: Option<NodeId>) -> Vec<(Member, RemoteMembership)> {
        let memberships = self
            .remote_members
            .iter()
            .filter_map(|((entity, _), remote)| {
                Some((remote.peer.as_member(*entity), remote.membership?))
            });
        memberships
            .filter(|(_, membership)| host.is_none_or(|host| host == membership.host))
            .collect()
    }

    fn end_membership(&mut self, member: &Member) {
        if let Some(remote) = self
            .remote_members
            .get_mut(&(member.entity, member.connection))
        {
            remote.membership = None;
            remote.peer.lose_membership(member.entity);
        }
        self.forget_if_unused(member);
    }

    fn forget_if_unused(&mut self, member: &Member) {
        let key = (member.entity, member.connection);
        if self
            .remote_members
            .get(&key)
            .is_some_and(|remote| remote.commands_in_flight == 0 && remote.membership.is_none())
        {
            self.remote_members.remove(&key);
        }
    }
}

impl Handler<AskRemote> for ClusterActor {
    type Result = ();

    fn handle(&mut self, ask: AskRemote, ctx: &mut Context<Self>) {
        if !ask.peer.may_command() || ask.answer.is_closed() {
            return drop(ask.answer.send(Err(HubError::retired().0)));
        }
        let member = ask.peer.as_member(ask.entity);
        let entry = self.remote_members.entry((ask.entity, member.connection));
        let remote = entry.or_insert(RemoteMember {
            peer: ask.peer.clone(),
            commands_in_flight: 0,
            membership: None,
        });
        remote.commands_in_flight += 1;
        let (route, actor) = (remote.route(ask.entity), ctx.address());
        let request = Request::Ask {
            member: member.clone(),
            kind: ask.command.kind.clone(),
            command: ask.command.body.clone(),
            intent: ask.command.intent,
            origin: Some(Origin::of(&ask.peer)),
        };
        let asked = self.cluster.request(route, request);
        actix::spawn(async move {
            let asked = asked.await;
            actor.do_send(Answered(member));
            let answered = match (asked, route) {
                (Ok(answered), _) => answered,
                (Err(Unanswered::NobodyListens), Destination::Entity(_)) => Ok(None),
                // The command has not run, so it is safe to repeat until the host is back or is
                // declared dead.
                (Err(Unanswered::NobodyListens), Destination::Node(_)) => {
                    sleep(RETRY_PAUSE).await;
                    return actor.do_send(ask);
                }
                (Err(Unanswered::Lost | Unanswered::Unknown), _) => Err(HubError::unanswered().0),
            };
            // The caller may have been retired meanwhile.
            let _ = ask.answer.send(answered);
        });
    }
}

impl Handler<Answered> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Answered(member): Answered, _: &mut Context<Self>) {
        if let Some(remote) = self
            .remote_members
            .get_mut(&(member.entity, member.connection))
        {
            remote.commands_in_flight = remote.commands_in_flight.saturating_sub(1);
        }
        self.forget_if_unused(&member);
    }
}

impl Handler<LeaveRemote> for ClusterActor {
    type Result = ();

    fn handle(&mut self, LeaveRemote(leave, confirm): LeaveRemote, _: &mut Context<Self>) {
        if let Some(remote) = self
            .remote_members
            .remove(&(leave.entity, leave.connection))
        {
            remote.peer.remove_membership(leave.entity);
            let left = self
                .cluster
                .request::<()>(remote.route(leave.entity), Request::Leave(leave));
            actix::spawn(left.map(move |_| drop(confirm)));
        }
    }
}

impl Handler<NoLongerMember> for ClusterActor {
    type Result = ();

    fn handle(&mut self, NoLongerMember(member, admitted): NoLongerMember, _: &mut Context<Self>) {
        let membership = self
            .remote_members
            .get(&(member.entity, member.connection))
            .and_then(|remote| remote.membership);
        if membership.is_some_and(|membership| membership.position.admitted == admitted) {
            self.end_membership(&member);
        }
    }
}
