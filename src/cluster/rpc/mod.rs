//! Messages from node to node, and requests that get a reply.
//!
//! Messages from one node to another keep their order. A cut can lose them, and the node that was
//! cut then announces `Resynchronized`. A request outlasts a cut: it is repeated until it is
//! answered, and its receiver carries it out once.

mod client_results;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::format::{self, Envelope, Message};
use super::nodes::{MAX_OUTAGE, Membership};
use super::redis::{Redis, command};
use crate::backplane::{Request, Unavailable};
use crate::rules::ids::NodeId;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause before a request is repeated doubles from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Rpc {
    redis: Arc<Redis>,
    nodes: Arc<Membership>,
    last_id: AtomicU64,
    /// This node's requests that wait for a response, by their ids.
    pending: Mutex<BTreeMap<u64, oneshot::Sender<ByteBuf>>>,
    /// Other nodes' requests that may come again, each with its response once there is one.
    served: Mutex<BTreeMap<(NodeId, u64), Option<ByteBuf>>>,
}

/// The request may or may not have been carried out.
pub(super) struct Unanswered;

/// Removes a pending request when its caller stops waiting.
struct Pending(Arc<Rpc>, u64);

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.pending.lock().remove(&self.1);
    }
}

impl Rpc {
    pub fn new(redis: Arc<Redis>, nodes: Arc<Membership>) -> Self {
        Self {
            redis,
            nodes,
            last_id: 0.into(),
            pending: Mutex::default(),
            served: Mutex::default(),
        }
    }

    /// Subscribes to this node's channels.
    pub async fn listen(&self) -> Result<(), Unavailable> {
        let (names, me) = (&self.redis.names, self.nodes.me());
        let channels = [
            names.everyone(),
            names.deaths(),
            names.node_at_home(me),
            names.node(me),
        ];
        let reachable = channels.iter().filter(|it| !self.redis.is_away(it));
        let subscribed = join_all(reachable.map(|it| self.redis.subscribe(it))).await;
        subscribed.into_iter().collect()
    }

    pub fn envelope(&self, message: Message) -> Vec<u8> {
        let from = self.nodes.me();
        format::encode(&Envelope { from, message })
    }

    fn send(&self, to: NodeId, message: Message) {
        self.redis.write(self.publish(to, &self.envelope(message)));
    }

    /// Resolves once Redis has the message.
    pub fn send_acked(
        &self,
        to: NodeId,
        message: Message,
    ) -> impl Future<Output = Result<(), Unavailable>> + use<> {
        self.redis.query(self.publish(to, &self.envelope(message)))
    }

    pub fn announce(&self, message: Message) {
        let everyone = self.redis.names.everyone();
        self.redis
            .write(command("SPUBLISH", (everyone, self.envelope(message))));
    }

    fn publish(&self, to: NodeId, envelope: &[u8]) -> redis::Cmd {
        let channel = match self.redis.is_whole() && !self.nodes.is_partial(to) {
            true => self.redis.names.node(to),
            false => self.redis.names.node_at_home(to),
        };
        command("SPUBLISH", (channel, envelope))
    }

    /// Sends now, whether or not the future is polled. It is repeated only while the future is.
    pub fn request<T: DeserializeOwned>(
        self: &Arc<Self>,
        to: NodeId,
        request: Request,
    ) -> impl Future<Output = Result<T, Unanswered>> + use<T> {
        self.request_within(to, request, REQUEST_TIMEOUT)
    }

    pub fn request_within<T: DeserializeOwned>(
        self: &Arc<Self>,
        to: NodeId,
        request: Request,
        patience: Duration,
    ) -> impl Future<Output = Result<T, Unanswered>> + use<T> {
        let response = self.request_bytes(to, request, patience);
        async { format::decode(&response.await?).map_err(|_| Unanswered) }
    }

    fn request_bytes(
        self: &Arc<Self>,
        to: NodeId,
        request: Request,
        patience: Duration,
    ) -> impl Future<Output = Result<ByteBuf, Unanswered>> + use<> {
        let (id, (asker, response)) = (self.last_id.fetch_add(1, Relaxed), oneshot::channel());
        self.pending.lock().insert(id, asker);
        let (rpc, pending) = (self.clone(), Pending(self.clone(), id));
        let envelope = self.envelope(Message::Request {
            id,
            patience,
            request,
        });
        self.redis.write(self.publish(to, &envelope));
        let repeat = async move {
            let mut pause = FIRST_PAUSE;
            sleep(pause).await;
            while !rpc.nodes.is_dead(to) {
                rpc.redis.write(rpc.publish(to, &envelope));
                pause = LONGEST_PAUSE.min(pause * 2);
                sleep(pause).await;
            }
        };
        async move {
            let _pending = pending;
            tokio::select! {
                biased;
                Ok(response) = response => Ok(response),
                () = sleep(patience) => Err(Unanswered),
                () = repeat => Err(Unanswered),
            }
        }
    }

    pub fn resolve(&self, id: u64, body: ByteBuf) {
        if let Some(asker) = self.pending.lock().remove(&id) {
            let _ = asker.send(body);
        }
    }

    /// Calls `respond` unless the request has come before.
    pub fn serve(
        self: &Arc<Self>,
        from: NodeId,
        id: u64,
        patience: Duration,
        respond: impl FnOnce() -> LocalBoxFuture<'static, Vec<u8>>,
    ) {
        let known = self.served.lock().get(&(from, id)).cloned();
        match known {
            Some(Some(body)) => self.send(from, Message::Response { id, body }),
            Some(None) => {}
            None => {
                self.served.lock().insert((from, id), None);
                let (rpc, response) = (self.clone(), respond());
                actix::spawn(async move {
                    let body = ByteBuf::from(response.await);
                    rpc.served.lock().insert((from, id), Some(body.clone()));
                    rpc.send(from, Message::Response { id, body });
                    sleep(patience.min(MAX_OUTAGE) + REQUEST_TIMEOUT).await;
                    rpc.served.lock().remove(&(from, id));
                });
            }
        }
    }

    /// The other nodes that have a lease now, one that has yet to make itself known included.
    async fn leased_nodes(&self) -> Vec<NodeId> {
        let listed = self
            .redis
            .query::<Vec<Vec<u8>>>(command("HKEYS", self.redis.names.home("nodes")));
        let Ok(listed) = listed.await else {
            return self.nodes.others();
        };
        let nodes = listed.iter().filter_map(|node| format::parse_node(node));
        nodes.filter(|node| *node != self.nodes.me()).collect()
    }

    /// Every other node's answer in MessagePack, or `None` for one that gave none.
    pub async fn ask_everyone(
        self: &Arc<Self>,
        request: Request,
    ) -> Vec<(NodeId, Option<Vec<u8>>)> {
        let ask = async |node| {
            let response = self
                .request_bytes(node, request.clone(), REQUEST_TIMEOUT)
                .await
                .ok();
            (
                node,
                response.and_then(|it| Some(format::body(&it).ok()?.to_vec())),
            )
        };
        join_all(self.leased_nodes().await.into_iter().map(ask)).await
    }
}
