//! What one node tells operators about itself: its counts, and its page of the users online.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use actix::{Context, Handler, Message};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::task::yield_now;
use tokio::time::Instant;

use super::{Supervisor, SupervisorActor};
use crate::actors::user::ConnectionReport;
use crate::backplane::Backplane;
use crate::backplane::page::{Listed, Page, PageRequest};
use crate::drain::node::Awaited;
use crate::environment::Environment;
use crate::rules::ids::{EntityId, HubName, InstanceId, UserId};
use crate::telemetry::{Service, ServiceReport};

/// How many users of a page are asked at once. Calls get their turn between two slices.
const SLICE: usize = 20;

/// One node's state and counts.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NodeReport {
    pub node: String,
    /// The `HOSTNAME` variable, which Docker and Kubernetes set.
    pub host: Option<String>,
    /// Where game clients connect.
    pub listen: SocketAddr,
    pub version: String,
    pub uptime_seconds: u64,
    /// Why `/readyz` fails, if it does.
    pub not_ready: Option<String>,
    pub users: i64,
    /// Open websockets, retired ones and those before their handshake included.
    pub sockets: i64,
    pub rooms: i64,
    pub work: i64,
    pub services: Vec<ServiceReport>,
    pub drain: Option<DrainStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DrainStatus {
    pub seconds_left: u64,
    pub waiting_for: Awaited,
}

/// A row of the list of users. One whose last sockets are closing has no hubs.
#[derive(Serialize, Deserialize)]
pub(crate) struct UserSummary {
    pub user: UserId,
    /// The client instance that owns the user.
    pub instance: Option<InstanceId>,
    /// The address and the time of the oldest connection.
    pub address: Option<IpAddr>,
    pub since: Option<String>,
    pub hubs: BTreeSet<HubName>,
    pub nodes: BTreeSet<String>,
    pub working: bool,
    pub rooms: BTreeSet<EntityId>,
}

/// Replies with the id of every user who has an actor.
#[derive(Message)]
#[rtype("Vec<UserId>")]
struct ListUserIds;

impl Handler<ListUserIds> for SupervisorActor {
    type Result = Vec<UserId>;

    fn handle(&mut self, _: ListUserIds, _: &mut Context<Self>) -> Vec<UserId> {
        self.roster.actors().map(|user| user.id.clone()).collect()
    }
}

/// Why new logins are refused, if they are.
pub(crate) fn not_ready(env: &Environment, backplane: &dyn Backplane) -> Option<&'static str> {
    if env.shutdown.is_draining() {
        Some("draining")
    } else {
        backplane.not_ready()
    }
}

impl Supervisor {
    pub async fn report(&self, env: &Environment, backplane: &dyn Backplane) -> NodeReport {
        NodeReport {
            drain: self.drain_status(env).await,
            node: backplane.node_id().to_string(),
            host: std::env::var("HOSTNAME").ok(),
            listen: env.config.listen_address(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_seconds: env.clock.uptime().as_secs(),
            not_ready: not_ready(env, backplane).map(str::to_owned),
            users: env.metrics.users.get(),
            sockets: env.metrics.sockets.get(),
            rooms: env.metrics.rooms.get(),
            work: env.metrics.work.get(),
            services: env.services.iter().map(Service::report).collect(),
        }
    }

    async fn drain_status(&self, env: &Environment) -> Option<DrainStatus> {
        let deadline = env.shutdown.deadline.get()?;
        Some(DrainStatus {
            seconds_left: deadline.saturating_duration_since(Instant::now()).as_secs(),
            waiting_for: self.awaited().await?,
        })
    }

    /// Only the actors of the users on the page are asked anything.
    pub async fn page_of_users(&self, request: &PageRequest) -> Page<UserSummary> {
        let ids = self.0.send(ListUserIds).await.unwrap_or_default();
        let page = request
            .select(|offer| ids.into_iter().for_each(offer))
            .await;
        let summarize =
            async |user: &UserId| UserSummary::new(user.clone(), self.connections_of(user).await);
        let mut items = Vec::with_capacity(page.items.len());
        for slice in page.items.chunks(SLICE) {
            yield_now().await;
            items.extend(join_all(slice.iter().map(summarize)).await);
        }
        let Page { total, next, .. } = page;
        Page { items, total, next }
    }
}

impl UserSummary {
    fn new(user: UserId, mut connections: Vec<ConnectionReport>) -> Self {
        connections.retain(|it| it.retired.is_none());
        let open = || connections.iter();
        let oldest = open().min_by_key(|it| &it.since);
        Self {
            user,
            instance: open().find(|it| !it.exempt).map(|it| it.instance.clone()),
            address: oldest.map(|it| it.address),
            since: oldest.map(|it| it.since.clone()),
            hubs: open().map(|it| it.hub.clone()).collect(),
            nodes: open().map(|it| it.node.clone()).collect(),
            working: open().any(|it| it.working),
            rooms: open().flat_map(|it| it.rooms.clone()).collect(),
        }
    }

    /// Adds what another node holds of the same user.
    pub fn absorb(&mut self, other: &mut Self) {
        if self.since.is_none() || (other.since.is_some() && other.since < self.since) {
            (self.since, self.address) = (other.since.take(), other.address);
        }
        self.instance = self.instance.take().or(other.instance.take());
        self.hubs.append(&mut other.hubs);
        self.nodes.append(&mut other.nodes);
        self.rooms.append(&mut other.rooms);
        self.working |= other.working;
    }
}

impl Listed for UserId {
    fn key(&self) -> &str {
        self.as_str()
    }
}

impl Listed for UserSummary {
    fn key(&self) -> &str {
        self.user.as_str()
    }
}
