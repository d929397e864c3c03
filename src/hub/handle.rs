//! What code can ask of the running server without being a connection.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Clients, Hub, HubContext, HubError};
use crate::backplane::{Backplane, Evict, Request, Unavailable};
use crate::delivery::work::{Work, Workload};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, UserId};
use crate::rules::ownership::Seat;

/// A handle on the running server, which acts on every node of a cluster.
///
/// A [task](crate::Server::task) is given one, hub code has
/// [`Connection::server`](crate::Connection::server), and an HTTP route extracts
/// `web::Data<ServerHandle>`. It is cheap to clone.
#[derive(Clone)]
pub struct ServerHandle {
    pub(crate) context: HubContext,
}

/// This node's users. The supervisor, which is in a later layer, implements it.
pub(crate) trait LocalUsers: Send + Sync {
    /// Gives the number of connections retired.
    fn kick(&self, user: UserId, evict: Evict) -> LocalBoxFuture<'_, usize>;

    fn is_online<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, bool>;

    /// The user's seats in entities of this node.
    fn seats_of<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, Vec<Seat>>;
}

/// The part of another node's report on a connection that tells whether its user is online.
#[derive(Deserialize)]
struct RemoteConnection {
    exempt: bool,
    retired: Option<IgnoredAny>,
}

impl ServerHandle {
    /// Sends to the clients of hub `H`.
    pub fn clients<H: Hub>(&self) -> Clients<H> {
        Clients::new(self.context.backplane.clone())
    }

    /// Logs a user out of every hub with [`CloseReason::Kicked`], and gives the number of
    /// connections that this ended. The user may log in again.
    ///
    /// # Errors
    ///
    /// If Redis or a node cannot be reached. The kick may then have reached only some nodes.
    pub async fn kick(&self, user: &UserId) -> Result<usize, HubError> {
        self.evict(user.clone(), Evict::all(CloseReason::Kicked))
            .await
    }

    /// As [`kick`](Self::kick), for the connections of one token that its issuer has revoked, with
    /// [`CloseReason::TokenRevoked`]. [`Hub::authorize`] has to refuse the token from then on.
    ///
    /// # Errors
    ///
    /// As `kick`.
    pub async fn kick_token(&self, user: &UserId, token_id: &str) -> Result<usize, HubError> {
        let (reason, token_id) = (CloseReason::TokenRevoked, Some(token_id.to_owned()));
        self.evict(user.clone(), Evict { reason, token_id }).await
    }

    async fn evict(&self, user: UserId, evict: Evict) -> Result<usize, HubError> {
        let here = self.context.users.kick(user.clone(), evict.clone()).await;
        let request = Request::Evict { user, evict };
        let elsewhere: Vec<usize> = ask_all_others(&self.context.backplane, request).await?;
        Ok(here + elsewhere.iter().sum::<usize>())
    }

    /// Whether the user is connected to a hub that is not [exempt](Hub::EXEMPT).
    ///
    /// # Errors
    ///
    /// If the user is not on this node, and Redis or another node cannot be reached.
    pub async fn is_online(&self, user: &UserId) -> Result<bool, HubError> {
        if self.context.users.is_online(user).await {
            return Ok(true);
        }
        let reports: Vec<(Vec<RemoteConnection>, IgnoredAny)> =
            ask_all_others(&self.context.backplane, Request::LookUp(user.clone())).await?;
        let mut connections = reports.iter().flat_map(|(connections, _)| connections);
        Ok(connections.any(|held| !held.exempt && held.retired.is_none()))
    }

    /// Keeps this node from exiting, up to `--drain-timeout`, for as long as the result lives.
    ///
    /// An idle node exits as soon as its drain begins, so call this when you accept the work.
    pub fn hold_drain(&self) -> Work {
        let HubContext { env, backplane, .. } = &self.context;
        // The work is no user's, so it gets a workload and a connection id of its own.
        let (opened, node) = (env.clock.now(), backplane.node_id());
        Workload::new(env).begin(ConnectionId { opened, node })
    }

    /// Whether this node's drain has begun.
    pub fn is_draining(&self) -> bool {
        self.context.env.shutdown.is_draining()
    }

    /// Resolves once this node's drain has begun.
    pub async fn draining(&self) {
        self.context.env.shutdown.begun.cancelled().await;
    }
}

impl From<Unavailable> for HubError {
    fn from(_: Unavailable) -> Self {
        Self::unavailable("The server lost touch with its cluster. Try again.")
    }
}

/// Every other node's reply, or an error if one is missing.
pub(super) async fn ask_all_others<T: DeserializeOwned>(
    backplane: &Arc<dyn Backplane>,
    request: Request,
) -> Result<Vec<T>, HubError> {
    if !backplane.is_serving() {
        return Err(Unavailable.into());
    }
    let unanswered =
        |node| HubError::unavailable(format!("Node {node} did not answer. Try again."));
    let replies = backplane.ask_others(request).await.into_iter();
    replies
        .map(|(node, reply)| reply.ok_or_else(|| unanswered(node)))
        .collect()
}
