//! What a node does for each request of another.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::Cluster;
use super::format::encode;
use super::nodes::Stage;
use crate::backplane::Request;
use crate::delivery::question::{Answer, InvokeError};

pub(super) fn respond(cluster: Arc<Cluster>, request: Request) -> LocalBoxFuture<'static, Vec<u8>> {
    // These take effect before the next message from Redis is handled.
    match &request {
        Request::ResumePublishing(group) => cluster.groups.suppressions.handle_follower(group),
        Request::Allow(subject, at) => _ = cluster.bans.apply(subject, None, *at),
        _ => {}
    }
    Box::pin(async move { reply(&cluster, request).await })
}

async fn reply(cluster: &Cluster, request: Request) -> Vec<u8> {
    let (env, supervisor) = (&cluster.env, &cluster.supervisor);
    match request {
        Request::ListEntities(query) => encode(&cluster.entities.directory.list(query).await),
        Request::Replace { user, old } => {
            supervisor.replace(user, old).await;
            // The farewells may be for other shards than the reply.
            let is_settled = !cluster.redis.is_sharded() || cluster.redis.settle().await.is_ok();
            encode(&(is_settled && cluster.nodes.lease.has_reached(Stage::FarewellsSent)))
        }
        Request::TakeSeat(user, connection, seat) => {
            encode(&supervisor.take_seat(user, connection, seat).await)
        }
        Request::IsWorking(user) => encode(&supervisor.is_working(&user).await),
        Request::Refresh(refresh) => encode(&supervisor.refresh(refresh).await),
        Request::Evict { user, evict } => encode(&supervisor.evict(Some(user), evict).await),
        Request::LookUp(user) => {
            let connections = supervisor.connections_of(&user).await;
            encode(&(connections, env.journal.history_of(&user)))
        }
        Request::ListUsers(page) => encode(&supervisor.page_of_users(&page).await),
        Request::Report => encode(&supervisor.report(env, cluster).await),
        Request::Drain(node) if node == cluster.nodes.me() => {
            supervisor.begin_drain().await;
            encode(&())
        }
        Request::Deny(subject, until, at) if cluster.bans.apply(&subject, Some(until), at) => {
            encode(&supervisor.evict_denied(subject).await)
        }
        Request::Deny(..) => encode(&0_usize),
        Request::Count(group) => encode(&cluster.groups.table.count(&group)),
        Request::AskMember { group, question } => match cluster.groups.table.any_member(&group) {
            Some(member) => encode(&question.put_to(&member).await),
            None => encode(&Answer::Err(InvokeError::Offline)),
        },
        Request::Drain(_) | Request::ResumePublishing(_) | Request::Allow(..) => encode(&()),
    }
}
