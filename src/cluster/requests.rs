//! Asking another node, and answering one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Cluster;
use super::format::{self, Message};
use super::lease::Stage;
use crate::backplane::{Nodes, Request};
use crate::delivery::question::InvokeError;
use crate::rules::ids::NodeId;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) enum Destination {
    Node(NodeId),
}

pub(super) enum Unanswered {
    /// No node is subscribed to the channel, so the request was not carried out.
    NobodyListens,
    /// The node runs an older release, which does not know the request and did not carry it out.
    Unknown,
    /// The request may or may not have been carried out.
    Lost,
}

/// The requests that wait for a response, by their ids.
#[derive(Default)]
pub(super) struct PendingRequests(Arc<Mutex<BTreeMap<u64, oneshot::Sender<ByteBuf>>>>);

impl PendingRequests {
    pub fn resolve(&self, id: u64, body: ByteBuf) {
        if let Some(asker) = self.0.lock().remove(&id) {
            let _ = asker.send(body);
        }
    }

    pub fn abandon_all(&self) {
        self.0.lock().clear();
    }
}

/// Removes a pending request when its caller stops waiting.
struct ForgetOnDrop(PendingRequests, u64);

impl Drop for ForgetOnDrop {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Cluster {
    /// Sends now, whether or not the future is polled, so requests keep their order.
    pub(super) fn request<T: DeserializeOwned>(
        &self,
        to: Destination,
        request: Request,
    ) -> impl Future<Output = Result<T, Unanswered>> + use<T> {
        self.request_within(to, request, REQUEST_TIMEOUT)
    }

    pub(super) fn request_within<T: DeserializeOwned>(
        &self,
        to: Destination,
        request: Request,
        patience: Duration,
    ) -> impl Future<Output = Result<T, Unanswered>> + use<T> {
        let response = self.request_bytes(to, request, patience);
        async { format::decode(&response.await?).map_err(|_| Unanswered::Lost) }
    }

    fn request_bytes(
        &self,
        to: Destination,
        request: Request,
        patience: Duration,
    ) -> impl Future<Output = Result<ByteBuf, Unanswered>> + use<> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, (asker, response)) = (NEXT_ID.fetch_add(1, Relaxed), oneshot::channel());
        self.pending.0.lock().insert(id, asker);
        let entry = ForgetOnDrop(PendingRequests(self.pending.0.clone()), id);
        let Destination::Node(node) = to;
        let channel = self.names.node(node);
        let receivers = self
            .link
            .query::<usize>(self.publish_command(&channel, Message::Request { id, request }));
        let answered = async move {
            let _entry = entry;
            if receivers.await.map_err(|_| Unanswered::Lost)? == 0 {
                return Err(Unanswered::NobodyListens);
            }
            match response.await {
                Ok(body) if body.is_empty() => Err(Unanswered::Unknown),
                answered => answered.map_err(|_| Unanswered::Lost),
            }
        };
        async move {
            timeout(patience, answered)
                .await
                .unwrap_or(Err(Unanswered::Lost))
        }
    }

    /// Every other node's answer, or `None` for one that gave none.
    pub async fn ask_everyone(&self, request: Request) -> Vec<(NodeId, Option<Vec<u8>>)> {
        let ask = async |node| {
            // The first release is silent on what it does not know, and waiting would not help.
            if self.is_first_release(node) && !request.is_in_first_release() {
                return (node, None);
            }
            let response = self
                .request_bytes(Destination::Node(node), request.clone(), REQUEST_TIMEOUT)
                .await
                .ok();
            (
                node,
                response.and_then(|bytes| Some(format::body(&bytes).ok()?.to_vec())),
            )
        };
        // A node that has only just started may have read the bans, and not yet made itself known.
        let nodes = self
            .leased_nodes()
            .await
            .unwrap_or_else(|_| self.other_nodes());
        let others = nodes.into_iter().filter(|node| *node != self.me.get());
        join_all(others.map(ask)).await
    }

    pub(super) fn serve(self: &Arc<Self>, from: NodeId, id: u64, request: Request) {
        let (cluster, response) = (self.clone(), respond(self.clone(), request));
        actix::spawn(async move { cluster.send_response(from, id, response.await) });
    }

    pub(super) fn send_response(&self, to: NodeId, id: u64, body: ByteBuf) {
        self.send_to_node(to, Message::Response { id, body });
    }
}

/// Carries out a request. One for an entity is in the entity's mailbox before this returns, so such
/// requests keep their order.
fn respond(cluster: Arc<Cluster>, request: Request) -> LocalBoxFuture<'static, ByteBuf> {
    fn body<T: Serialize>(
        answer: impl Future<Output = T> + 'static,
    ) -> LocalBoxFuture<'static, ByteBuf> {
        answer
            .map(|answer| format::encode(&answer).into())
            .boxed_local()
    }
    match request {
        Request::ListEntities(query) => {
            body(async move { cluster.entities.directory.list(query).await })
        }
        Request::Replace { user, old } => body(async move {
            cluster.supervisor.replace(user, old).await;
            cluster.lease.has_reached(Stage::FarewellsSent)
        }),
        Request::TakeSeat(user, connection, seat) => {
            body(async move { cluster.supervisor.take_seat(user, connection, seat).await })
        }
        Request::IsWorking(user) => body(async move { cluster.supervisor.is_working(&user).await }),
        Request::Refresh(refresh) => body(async move { cluster.supervisor.refresh(refresh).await }),
        Request::Evict { user, evict } => {
            body(async move { cluster.supervisor.evict(Some(user), evict).await })
        }
        Request::LookUp(user) => body(async move {
            (
                cluster.supervisor.connections_of(&user).await,
                cluster.env.journal.history_of(&user),
            )
        }),
        Request::ListUsers(page) => {
            body(async move { cluster.supervisor.page_of_users(&page).await })
        }
        Request::Report => {
            body(async move { cluster.supervisor.report(&cluster.env, &*cluster).await })
        }
        Request::Drain(node) => body(async move {
            if node == cluster.me.get() {
                cluster.supervisor.begin_drain().await;
            }
        }),
        Request::Deny { subject, until } => body(async move {
            let (denylist, now) = (&cluster.denylist, cluster.env.clock.now());
            cluster.supervisor.deny(denylist, subject, until, now).await
        }),
        Request::Count(group) => body(async move { cluster.groups.count(&group) }),
        Request::AskMember { group, question } => body(async move {
            let member = cluster.groups.any_member(&group);
            question.put_to(&*member.ok_or(InvokeError::Offline)?).await
        }),
        Request::ResumePublishing(group) => {
            cluster.suppressions.handle_follower(&group);
            body(async {})
        }
        Request::Allow(subject) => {
            cluster.denylist.remove(&subject);
            body(async {})
        }
    }
}
