//! What an operator can see and do, whatever the request came through.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::clock::rfc3339;
use crate::close::CloseReason;
use crate::denylist::{DenylistFull, Subject, Until};
use crate::node::Node;
use crate::rules::ids::{HubName, InstanceId, UserId};
use crate::supervisor::{Awaited, BeginDrain, FindUsers, WhatIsAwaited};
use crate::telemetry::HistoryReport;
use crate::user::{ConnectionReport, Evict, Inspect};

/// This node's counts.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub node: String,
    pub version: String,
    pub uptime_seconds: u64,
    /// Why `/readyz` fails, if it does.
    pub not_ready: Option<String>,
    pub users: i64,
    /// Registered connections, by hub.
    pub connections: BTreeMap<HubName, i64>,
    /// Open websockets, retired ones and those before their handshake included.
    pub sockets: i64,
    pub rooms: i64,
    pub work: i64,
    pub groups: usize,
    pub drain: Option<DrainStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DrainStatus {
    pub seconds_left: u64,
    pub waiting_for: Awaited,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UserReport {
    pub user: UserId,
    /// The client instance that owns the user, if they are online.
    pub instance: Option<InstanceId>,
    pub ban: Option<Restriction>,
    pub connections: Vec<ConnectionReport>,
    /// Oldest first.
    pub history: Vec<HistoryReport>,
}

/// A ban or a revocation.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Restriction {
    /// Absent if it stays until lifted.
    pub until: Option<String>,
}

impl From<Until> for Restriction {
    fn from(until: Until) -> Self {
        Self {
            until: until.map(rfc3339),
        }
    }
}

/// A request that could not be carried out now, and may be repeated.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OperatorError {
    #[error(transparent)]
    Full(#[from] DenylistFull),
}

impl Node {
    /// Why new logins are refused, if they are.
    pub fn not_ready(&self) -> Option<&'static str> {
        self.is_draining().then_some("draining")
    }

    pub async fn status(&self) -> Status {
        let metrics = &self.metrics;
        let connections = self
            .hubs
            .iter()
            .map(|hub| (hub.name.clone(), hub.metrics.connections.get()));
        Status {
            drain: self.drain_status().await,
            node: self.id.to_string(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_seconds: self.clock.uptime().as_secs(),
            not_ready: self.not_ready().map(str::to_owned),
            users: metrics.users.get(),
            connections: connections.collect(),
            sockets: metrics.sockets.get(),
            rooms: metrics.rooms.get(),
            work: metrics.work.get(),
            groups: self.groups.len(),
        }
    }

    async fn drain_status(&self) -> Option<DrainStatus> {
        let left = self
            .drain_deadline
            .get()?
            .saturating_duration_since(Instant::now());
        let waiting_for = self.supervisor.send(WhatIsAwaited).await.ok()?;
        Some(DrainStatus {
            seconds_left: left.as_secs(),
            waiting_for,
        })
    }

    /// Admission is closed when this returns.
    pub async fn begin_drain(&self) {
        // The supervisor stops only with the process.
        let _ = self.supervisor.send(BeginDrain).await;
    }

    pub async fn look_up(&self, user: &UserId) -> Result<UserReport, OperatorError> {
        let connections = self.connections_of(user).await;
        let owner = connections
            .iter()
            .find(|held| held.retired.is_none() && !held.exempt);
        Ok(UserReport {
            user: user.clone(),
            instance: owner.map(|owner| owner.instance.clone()),
            ban: self
                .denylist
                .get(&Subject::User(user.clone()), self.clock.now())
                .map(Into::into),
            history: self.journal.history_of(user),
            connections,
        })
    }

    /// Gives the number of connections that were told to log out.
    pub async fn kick(&self, user: &UserId) -> Result<usize, OperatorError> {
        let evict = Evict {
            reason: CloseReason::Kicked,
            token_id: None,
        };
        Ok(self.evict(Some(user.clone()), evict).await)
    }

    /// Bans a user or revokes a token, and logs out the connections that this covers.
    pub async fn deny(
        &self,
        subject: Subject,
        duration: Option<Duration>,
    ) -> Result<(Restriction, usize), OperatorError> {
        let until = duration.map(|duration| self.clock.after(duration));
        Ok((until.into(), self.enforce(subject, until).await?))
    }

    pub async fn allow(&self, subject: Subject) -> Result<(), OperatorError> {
        self.denylist.remove(&subject);
        Ok(())
    }

    /// The entry comes first, so a login that races it is either refused or evicted.
    async fn enforce(&self, subject: Subject, until: Until) -> Result<usize, DenylistFull> {
        self.denylist
            .insert(subject.clone(), until, self.clock.now())?;
        let (user, reason, token_id) = match subject {
            Subject::User(user) => (Some(user), CloseReason::Banned, None),
            Subject::Token(id) => (None, CloseReason::TokenRevoked, Some(id)),
        };
        Ok(self.evict(user, Evict { reason, token_id }).await)
    }

    async fn evict(&self, user: Option<UserId>, evict: Evict) -> usize {
        let users = self
            .supervisor
            .send(FindUsers(user))
            .await
            .unwrap_or_default();
        let counts = join_all(users.iter().map(|user| user.send(evict.clone()))).await;
        counts.into_iter().flatten().sum()
    }

    /// The user's open sockets on this node.
    pub async fn connections_of(&self, user: &UserId) -> Vec<ConnectionReport> {
        let found = self.supervisor.send(FindUsers(Some(user.clone()))).await;
        match found.unwrap_or_default().pop() {
            Some(actor) => actor.send(Inspect).await.unwrap_or_default(),
            None => Vec::new(),
        }
    }
}
