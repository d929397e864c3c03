//! `ClusterActor` handles the messages from Redis one at a time, in each shard's order, and hands
//! them to the parts that they concern.
//!
//! Messages that wait for it have a byte cap. At the cap the connections are cut, and the node
//! resynchronises. If it panics, the node leaves the cluster.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message as ActorMessage, WrapFuture};
use redis::{FromRedisValue, Msg, PushInfo, PushKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::Cluster;
use super::format::{self, Envelope, Message};
use super::groups::Following;
use super::nodes::Stage;
use super::redis::{MAX_BACKLOG, OnPush};
use super::respond::respond;
use crate::rules::ids::NodeId;

/// How long the actor handles messages before the other tasks on its thread get a turn.
const TURN: Duration = Duration::from_millis(50);

pub(super) struct ClusterActor {
    pub cluster: Arc<Cluster>,
    pub following: Following,
    deaths_channel: String,
    /// The time spent on messages since the actor last gave way.
    busy: Duration,
    /// Tells the keeper when the actor is gone.
    _alive: DropGuard,
}

/// A message on a subscribed channel.
#[derive(ActorMessage)]
#[rtype("()")]
struct Inbound {
    message: Msg,
    _backlog: OwnedSemaphorePermit,
}

/// The nodes that had a lease when this node last renewed its own.
#[derive(ActorMessage)]
#[rtype("()")]
pub(super) struct LiveNodes {
    pub live: Vec<NodeId>,
    /// Those that cannot reach some shard.
    pub partial: Vec<NodeId>,
    /// What this node should sweep. Only the live node with the lowest id does.
    pub unswept: Vec<String>,
    pub as_of: Instant,
}

/// Messages to and from one node may have been lost, or with `None`, to and from all.
#[derive(ActorMessage)]
#[rtype("()")]
pub(super) struct Resynchronized(pub Option<NodeId>);

/// Runs on the threads that read the connections.
pub(super) fn on_push(cluster: Arc<Cluster>) -> OnPush {
    let backlog = Arc::new(Semaphore::new(MAX_BACKLOG));
    Arc::new(move |push: PushInfo| {
        if push.kind == PushKind::Disconnection {
            cluster.redis.cut("the connection was closed");
        } else if push.kind == PushKind::SUnsubscribe {
            let channel = push
                .data
                .first()
                .and_then(|it| String::from_redis_value_ref(it).ok());
            if !cluster.groups.handle_move(&channel.unwrap_or_default()) {
                cluster.redis.cut("one of this node's own slots has moved");
            }
        } else if let Some(message) = Msg::from_push_info(push) {
            let size = u32::try_from(message.get_payload_bytes().len()).unwrap_or(u32::MAX);
            match backlog.clone().try_acquire_many_owned(size) {
                Ok(_backlog) => cluster.actor.do_send(Inbound { message, _backlog }),
                Err(_) => cluster.redis.cut("this node does not keep up with Redis"),
            }
        }
    })
}

impl ClusterActor {
    pub fn new(cluster: Arc<Cluster>, alive: DropGuard) -> Self {
        Self {
            following: Following::new(cluster.groups.clone()),
            deaths_channel: cluster.redis.names.deaths(),
            cluster,
            busy: Duration::ZERO,
            _alive: alive,
        }
    }

    fn receive(&mut self, Envelope { from, message }: Envelope, ctx: &mut Context<Self>) {
        let Cluster {
            redis, nodes, rpc, ..
        } = &*self.cluster;
        match message {
            _ if from == nodes.me() => {}
            // This node has not noticed the loss yet, or has read Redis without waiting for the
            // sender's data, taking it for dead. A cut makes it read again.
            Message::Restored if nodes.lease.has_reached(Stage::AllRestored) => {
                redis.cut("another node is writing back what Redis has lost");
            }
            Message::Restored => {}
            _ if nodes.is_dead(from) => {}
            Message::Entity(mail) => self.cluster.entities.receive_mail(from, mail),
            Message::Request {
                id,
                patience,
                request,
            } => {
                rpc.serve(from, id, patience, || {
                    respond(self.cluster.clone(), request)
                });
            }
            Message::Response { id, body } => rpc.resolve(id, body),
            // This node's connections may have been displaced, so they get no events yet.
            // Resynchronising makes up for what they miss.
            _ if !nodes.lease.may_deliver() => {}
            Message::Group(group, mail) => self.following.receive(group, mail),
            Message::Resynchronized => self.handle(Resynchronized(Some(from)), ctx),
        }
    }

    fn handle_death(&self, dead: NodeId, exited: bool) {
        let Cluster {
            env, redis, nodes, ..
        } = &*self.cluster;
        if dead == nodes.me() {
            redis.cut("the other nodes have declared this one dead");
        } else if !nodes.is_dead(dead) {
            env.journal.node_left(dead, exited);
            if !exited {
                self.cluster.store_death(dead);
            }
            self.following.handle_death(dead);
            nodes.change(|table| table.handle_death(dead, Instant::now()));
            self.cluster.entities.handle_death(dead);
        }
    }
}

impl Actor for ClusterActor {
    type Context = Context<Self>;
}

impl Handler<Inbound> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Inbound { message, .. }: Inbound, ctx: &mut Context<Self>) {
        let (payload, began) = (message.get_payload_bytes(), Instant::now());
        if message.get_channel_name() == self.deaths_channel {
            let exited = payload.strip_prefix(b"exited ");
            if let Some(dead) = format::parse_node(exited.unwrap_or(payload)) {
                self.handle_death(dead, exited.is_some());
            }
            return;
        }
        match format::decode(payload) {
            Ok(envelope) => self.receive(envelope, ctx),
            Err(error) => {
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

    fn handle(&mut self, listed: LiveNodes, _: &mut Context<Self>) {
        let (live, partial) = (listed.live, listed.partial);
        let nodes = self.cluster.nodes.clone();
        let mut rerouted = nodes.others();
        rerouted.retain(|node| partial.contains(node) != nodes.is_partial(*node));
        let died = nodes.change(|table| {
            table.partial = partial;
            table.handle_live_nodes(&live, listed.as_of)
        });
        // A node that was cut off has missed the announcement of these deaths.
        for dead in died {
            self.handle_death(dead, false);
        }
        // Only now, or the sweep would pass over a dead node that is still in the table.
        nodes.change(|table| table.unswept = listed.unswept);
        // Messages to these have been going to a channel that they may not hear.
        for node in rerouted.into_iter().filter(|node| live.contains(node)) {
            self.cluster.entities.resynchronized(Some(node));
        }
    }
}

impl Handler<Resynchronized> for ClusterActor {
    type Result = ();

    fn handle(&mut self, Resynchronized(node): Resynchronized, _: &mut Context<Self>) {
        if let Some(node) = node {
            // A new node sends this message too, and so is known before the next renewal.
            self.cluster
                .nodes
                .change(|table| table.handle_arrival(node, Instant::now()));
        }
        self.cluster.entities.resynchronized(node);
    }
}
