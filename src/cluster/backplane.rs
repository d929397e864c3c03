//! The backplane's traits for users and nodes. `groups` and `entities` implement their own.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::time::timeout;

use super::Cluster;
use super::groups::Admission;
use super::redis::{FULL, REDIS_TIMEOUT};
use super::upgrade::WAITING;
use crate::auth::denylist::{Subject, Until};
use crate::auth::refusal::Refusal;
use crate::backplane::{
    Backplane, Directory, Entities, Nodes, NotStored, OwnershipStore, Request, StoredOwnership,
    Unavailable,
};
use crate::rules::ids::{ConnectionId, NodeId, Stamp, UserId};
use crate::rules::ownership::{Ownership, Retiring};

impl Backplane for Cluster {
    fn entities(&self) -> Arc<dyn Entities> {
        self.entities.clone()
    }

    fn directory(&self) -> &Directory {
        &self.entities.directory
    }
}

impl OwnershipStore for Cluster {
    fn change_ownership<'a>(
        &'a self,
        user: &'a UserId,
        known: StoredOwnership,
        live: &'a [ConnectionId],
        change: &'a mut dyn FnMut(&mut Ownership),
    ) -> LocalBoxFuture<'a, Result<StoredOwnership, Unavailable>> {
        Box::pin(async move {
            let is_free = self.upgrade.take_user(&self.redis, user).await;
            if live.is_empty() && known.record.connections().next().is_none() && !is_free? {
                let complaint =
                    format_args!("user {user} is still on a node of the previous release");
                self.env.journal.complain(log::Level::Info, None, complaint);
                return Err(Unavailable);
            }
            self.owners.change(user, known, live, change).await
        })
    }

    fn shared_ownership<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, Ownership> {
        self.owners
            .read(user)
            .map(Result::unwrap_or_default)
            .boxed_local()
    }

    fn replace_remote(&self, user: UserId, old: Retiring) -> LocalBoxFuture<'_, ()> {
        self.owners.replace(user, old).boxed_local()
    }
}

impl Nodes for Cluster {
    fn node_id(&self) -> NodeId {
        self.nodes.me()
    }

    fn is_serving(&self) -> bool {
        self.nodes.is_serving()
    }

    fn not_ready(&self) -> Option<&'static str> {
        if !self.is_serving() {
            Some(*self.why_not_serving.lock())
        } else if self.upgrade.is_waiting() {
            Some(WAITING)
        } else {
            self.redis.health.is_full().then_some(FULL)
        }
    }

    fn admits_new_users(&self, arriving_users: usize) -> Result<(), Refusal> {
        match self.upgrade.is_waiting() {
            true => Err(Refusal::ClusterAway),
            false => Admission::check_room(&self.redis, arriving_users),
        }
    }

    fn has_lapsed(&self) -> bool {
        self.nodes.lease.has_lapsed()
    }

    fn lost_time(&self) -> Duration {
        self.nodes.lease.lost_time()
    }

    fn may_run_tasks(&self) -> bool {
        self.is_serving() && !self.upgrade.is_waiting()
    }

    fn other_nodes(&self) -> Vec<NodeId> {
        self.nodes.others()
    }

    fn works_elsewhere<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, bool> {
        self.owners.works_elsewhere(user).boxed_local()
    }

    fn broadcast(&self, request: Request) -> LocalBoxFuture<'_, Vec<(NodeId, Option<Vec<u8>>)>> {
        self.rpc.ask_everyone(request).boxed_local()
    }

    fn change_denial<'a>(
        &'a self,
        subject: &'a Subject,
        until: Option<Until>,
    ) -> LocalBoxFuture<'a, Result<Stamp, NotStored>> {
        self.bans.change(subject, until).err_into().boxed_local()
    }

    fn note_denial(&self, subject: &Subject, at: Stamp) -> bool {
        self.bans.note_change(subject, at)
    }

    fn exit(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(timeout(REDIS_TIMEOUT, self.give_up_lease()).map(drop))
    }
}
