//! `ClusterActor` handles the messages from Redis one at a time, in Redis's order. It keeps this
//! node's copies of other nodes' pins current, and owns its connections' memberships in other
//! nodes' entities.
//!
//! Messages that wait for it have a byte cap. At the cap the link is cut, and the node
//! resynchronises.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message as ActorMessage, WrapFuture};
use redis::{Msg, PushInfo, PushKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::Cluster;
use super::connection::OnPush;
use super::followed_groups::Loads;
use super::format::{self, Envelope, Message, UnknownMessage};
use super::lease::Stage;
use super::link::MAX_BACKLOG;
use crate::rules::ids::NodeId;

/// How long the actor handles messages before the other tasks on its thread get a turn.
const TURN: Duration = Duration::from_millis(50);

pub(super) struct ClusterActor {
    pub cluster: Arc<Cluster>,
    pub loads: Loads,
    deaths_channel: String,
    /// The time spent on messages since the actor last gave way.
    busy: Duration,
}

/// A message on a subscribed channel.
#[derive(ActorMessage)]
#[rtype("()")]
pub(super) struct Inbound {
    message: Msg,
    _backlog: OwnedSemaphorePermit,
}

/// The nodes that had a lease when this node last renewed its own.
#[derive(ActorMessage)]
#[rtype("()")]
pub(super) struct LiveNodes {
    pub live: Vec<NodeId>,
    pub as_of: Instant,
}

/// Messages to and from one node may have been lost, or with `None`, to and from all.
#[derive(ActorMessage)]
#[rtype("()")]
pub(super) struct Resynchronized(pub Option<NodeId>);

impl Inbound {
    pub fn sender(cluster: Arc<Cluster>) -> OnPush {
        let backlog = Arc::new(Semaphore::new(MAX_BACKLOG));
        Box::new(move |push: PushInfo| {
            if push.kind == PushKind::Disconnection {
                cluster.link.cut("the connection was closed");
            } else if let Some(message) = Msg::from_push_info(push) {
                let size = u32::try_from(message.get_payload_bytes().len()).unwrap_or(u32::MAX);
                match backlog.clone().try_acquire_many_owned(size) {
                    Ok(_backlog) => cluster.actor.do_send(Self { message, _backlog }),
                    Err(_) => cluster.link.cut("this node does not keep up with Redis"),
                }
            }
        })
    }
}

impl ClusterActor {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let deaths_channel = cluster.names.deaths();
        Self {
            cluster,
            loads: Loads::default(),
            deaths_channel,
            busy: Duration::ZERO,
        }
    }

    fn receive(&mut self, envelope: Envelope, ctx: &mut Context<Self>) {
        let Envelope {
            from,
            revision,
            message,
        } = envelope;
        if revision == 0 && !self.cluster.is_first_release(from) {
            self.cluster.nodes.write().first_release.push(from);
        }
        let Cluster { lease, link, .. } = &*self.cluster;
        match message {
            _ if from == self.cluster.me.get() => {}
            // This node has not noticed the loss yet, or has read Redis without waiting for the
            // sender's data, taking it for dead. Cutting the link makes it read again.
            Message::Restored if lease.has_reached(Stage::AllRestored) => {
                link.cut("another node is writing back what Redis has lost")
            }
            Message::Restored => {}
            _ if self.cluster.is_dead(from) => {}
            Message::Entity(mail) => self.cluster.entities.receive_mail(from, mail),
            Message::Request { id, request } => self.cluster.serve(from, id, request),
            Message::Response { id, body } => self.cluster.pending.resolve(id, body),
            // This node's connections may have been displaced, so they get no events yet.
            // Resynchronising makes up for what they miss.
            _ if !lease.may_deliver() => {}
            Message::Send { group, event } => self.cluster.groups.send(&group, &event, None),
            Message::Pin { group, owner, pin } => self.copy_pin(group, owner, pin),
            Message::Unpin { group, owner, last } => self.copy_unpin(group, owner, last),
            Message::Resynchronized => self.handle(Resynchronized(Some(from)), ctx),
        }
    }

    fn handle_node_death(&mut self, dead: NodeId, exited: bool) {
        if dead == self.cluster.me.get() {
            return self
                .cluster
                .link
                .cut("the other nodes have declared this one dead");
        }
        if self.cluster.is_dead(dead) {
            return;
        }
        self.cluster.env.journal.node_left(dead, exited);
        self.remove_pins_of(dead);
        self.cluster
            .change_nodes(|nodes| nodes.handle_death(dead, Instant::now()));
        self.cluster.entities.handle_death(dead);
    }
}

impl Actor for ClusterActor {
    type Context = Context<Self>;
}

impl Handler<Inbound> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Inbound { message, .. }: Inbound, ctx: &mut Context<Self>) {
        let payload = message.get_payload_bytes();
        if message.get_channel_name() == self.deaths_channel {
            let exited = payload.strip_prefix(b"exited ");
            return format::parse_node(exited.unwrap_or(payload))
                .into_iter()
                .for_each(|dead| self.handle_node_death(dead, exited.is_some()));
        }
        let began = Instant::now();
        match format::decode(payload) {
            Ok(envelope) => self.receive(envelope, ctx),
            Err(error) => {
                if let Ok(Envelope {
                    from,
                    message: UnknownMessage::Request { id },
                    ..
                }) = format::decode(payload)
                {
                    self.cluster.send_response(from, id, Default::default());
                }
                let complaint = format_args!("ignored a message from another node: {error}");
                self.cluster
                    .env
                    .journal
                    .complain(log::Level::Warn, None, complaint);
            }
        }
        self.busy += began.elapsed();
        if self.busy >= TURN {
            self.busy = Duration::ZERO;
            ctx.wait(tokio::task::yield_now().into_actor(self));
        }
    }
}

impl Handler<LiveNodes> for ClusterActor {
    type Result = ();

    fn handle(&mut self, LiveNodes { live, as_of }: LiveNodes, _: &mut Context<Self>) {
        let died = self
            .cluster
            .change_nodes(|nodes| nodes.handle_live_nodes(&live, as_of));
        // A node whose link was down has missed the announcement of these deaths.
        for dead in died {
            self.handle_node_death(dead, false);
        }
    }
}

impl Handler<Resynchronized> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Resynchronized(node): Resynchronized, _: &mut Context<Self>) {
        if let Some(node) = node {
            // A new node sends this message too, and so is known before the next renewal.
            self.cluster
                .change_nodes(|nodes| nodes.handle_arrival(node, Instant::now()));
        }
        self.cluster.entities.resynchronized(node);
    }
}
