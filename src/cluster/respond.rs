//! What a node does for each request of another.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_bytes::ByteBuf;

use super::nodes::Stage;
use super::{Cluster, format};
use crate::backplane::Request;
use crate::delivery::question::InvokeError;

pub(super) fn respond(cluster: Arc<Cluster>, request: Request) -> LocalBoxFuture<'static, ByteBuf> {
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
            // The farewells may be for other shards than the reply.
            let is_settled = !cluster.redis.is_sharded() || cluster.redis.settle().await.is_ok();
            is_settled && cluster.nodes.lease.has_reached(Stage::FarewellsSent)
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
            if node == cluster.nodes.me() {
                cluster.supervisor.begin_drain().await;
            }
        }),
        Request::Deny(subject, until, at) => body(async move {
            if !cluster.bans.note_change(&subject, at) {
                return 0;
            }
            let now = cluster.env.clock.now();
            cluster.bans.list.insert(subject.clone(), until, now);
            cluster.supervisor.evict_denied(subject).await
        }),
        Request::Count(group) => body(async move { cluster.groups.table.count(&group) }),
        Request::AskMember { group, question } => body(async move {
            let member = cluster.groups.table.any_member(&group);
            question.put_to(&*member.ok_or(InvokeError::Offline)?).await
        }),
        Request::ResumePublishing(group) => {
            cluster.groups.suppressions.handle_follower(&group);
            body(async {})
        }
        Request::Allow(subject, at) => {
            if cluster.bans.note_change(&subject, at) {
                cluster.bans.list.remove(&subject);
            }
            body(async {})
        }
    }
}
