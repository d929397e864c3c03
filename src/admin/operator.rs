//! What an operator can see and do, whatever the request came through.
//!
//! A change is logged before the nodes confirm it, since it holds even if one of them is silent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix_web::web::ServiceConfig;
use futures_util::future::join;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;
use tokio::time::timeout;

use super::logout::{self, Logout};
use crate::actors::supervisor::{NodeReport, Supervisor, not_ready};
use crate::actors::user::ConnectionReport;
use crate::auth::denylist::{Denylist, DenylistFull, Subject, Until};
use crate::backplane::{Backplane, Evict, NotStored, Request, Unavailable};
use crate::clock::rfc3339;
use crate::environment::Environment;
use crate::hub::Endpoint;
use crate::rules::close::CloseReason;
use crate::rules::ids::{HubName, InstanceId, NodeId, Stamp, UserId};
use crate::telemetry::{DepartedNode, HistoryReport};

/// This node's own actors can be stuck too, as behind a Redis that hangs.
const OWN_ANSWER_DEADLINE: Duration = Duration::from_secs(5);

/// Adds a game's own routes to a listener.
pub(crate) type Routes = Arc<dyn Fn(&mut ServiceConfig) + Send + Sync>;

pub(crate) struct Operator {
    pub env: Arc<Environment>,
    pub backplane: Arc<dyn Backplane>,
    pub supervisor: Supervisor,
    pub denylist: Arc<Denylist>,
    /// Shared by the changes that are stored and not yet in `denylist`. The poll of the store takes
    /// it alone, or it would take one of them for another process's, or undo it with an older one.
    pub changing_denials: RwLock<()>,
    pub hubs: Vec<Arc<Endpoint>>,
    pub routes: Vec<Routes>,
}

/// This node's report, and what only its own admin listener tells.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    #[serde(flatten)]
    pub report: NodeReport,
    /// The other live nodes of its cluster.
    pub other_nodes: Vec<String>,
    /// Those that left most recently, newest first.
    pub departed_nodes: Vec<DepartedNode>,
    /// Registered connections, by hub.
    pub connections: BTreeMap<HubName, i64>,
    pub groups: usize,
    /// Whether its drain has ended, so that this is its last answer.
    pub exiting: bool,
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
    /// When a node last left the cluster, and took its part of the history with it.
    pub history_incomplete_before: Option<String>,
    /// Nodes whose part is missing.
    pub unanswered_nodes: Vec<String>,
    pub last_logout: Option<Logout>,
}

/// A ban or a revocation.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Restriction {
    /// Absent if it stays until lifted.
    pub until: Option<String>,
}

impl Restriction {
    /// What follows the word "until".
    pub fn end(&self) -> &str {
        self.until.as_deref().unwrap_or("lifted")
    }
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
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    NotStored(#[from] NotStored),
    #[error("node {0} did not answer; the other nodes have carried the request out")]
    Unanswered(String),
    #[error("node {0} did not answer, so it may not be draining")]
    DrainUnconfirmed(NodeId),
    #[error("no node that answered has this room; nodes that did not answer: {0}")]
    RoomUnknown(String),
    #[error(
        "the connection to Redis broke, so clients on other nodes may have missed these events"
    )]
    PartlyPublished,
}

impl Operator {
    /// The answers of this node and of the others, and the nodes that gave none.
    pub(super) async fn ask_all<T: DeserializeOwned>(
        &self,
        here: impl Future<Output = T>,
        request: Request,
    ) -> (Vec<T>, Vec<String>) {
        let here = timeout(OWN_ANSWER_DEADLINE, here);
        let (here, mut others) = join(here, self.backplane.ask_others(request)).await;
        others.sort_by_key(|(node, _)| *node);
        let here = (self.backplane.node_id(), here.ok());
        let (mut answers, mut unanswered) = (Vec::new(), Vec::new());
        for (node, answer) in [here].into_iter().chain(others) {
            match answer {
                Some(answer) => answers.push(answer),
                None => unanswered.push(node.to_string()),
            }
        }
        (answers, unanswered)
    }

    pub fn not_ready(&self) -> Option<&'static str> {
        not_ready(&self.env, &*self.backplane)
    }

    pub async fn report(&self) -> NodeReport {
        self.supervisor.report(&self.env, &*self.backplane).await
    }

    pub async fn status(&self) -> Status {
        let other_nodes = self.backplane.other_nodes();
        let connections = self
            .hubs
            .iter()
            .map(|hub| (hub.info.name.clone(), hub.info.metrics.connections.get()));
        Status {
            report: self.report().await,
            other_nodes: other_nodes.iter().map(NodeId::to_string).collect(),
            departed_nodes: self.env.journal.departed_nodes(),
            connections: connections.collect(),
            groups: self.backplane.groups().len(),
            exiting: self.env.shutdown.finished.is_cancelled(),
        }
    }

    /// Drains this node or another, by its id. Gives whether there is such a node.
    pub async fn drain(&self, id: &str) -> Result<bool, OperatorError> {
        let is_named = |node: &NodeId| node.to_string() == id;
        if is_named(&self.backplane.node_id()) {
            self.supervisor.begin_drain().await;
            return Ok(true);
        }
        let Some(node) = self.backplane.other_nodes().into_iter().find(is_named) else {
            return Ok(false);
        };
        self.check_reachable()?;
        let answers = self.backplane.ask_others(Request::Drain(node)).await;
        match answers.contains(&(node, Some(()))) {
            true => Ok(true),
            false => Err(OperatorError::DrainUnconfirmed(node)),
        }
    }

    pub async fn look_up(&self, user: &UserId) -> UserReport {
        let here = async {
            let connections = self.supervisor.connections_of(user).await;
            (connections, self.env.journal.history_of(user))
        };
        let (answers, unanswered_nodes) = self.ask_all(here, Request::LookUp(user.clone())).await;
        let (mut connections, mut history) = (Vec::new(), Vec::new());
        let mut history_incomplete_before = None;
        for (mut theirs, mut part) in answers {
            connections.append(&mut theirs);
            history.append(&mut part.events);
            history_incomplete_before = part.incomplete_before.max(history_incomplete_before);
        }
        history.sort_by(|one, other| one.at.cmp(&other.at));
        let owner = connections
            .iter()
            .find(|held| held.retired.is_none() && !held.exempt);
        UserReport {
            user: user.clone(),
            instance: owner.map(|owner| owner.instance.clone()),
            ban: self.restriction(&Subject::User(user.clone())),
            last_logout: logout::latest(&history),
            history,
            history_incomplete_before,
            unanswered_nodes,
            connections,
        }
    }

    /// Gives the number of connections that were told to log out.
    pub async fn kick(&self, user: &UserId) -> Result<usize, OperatorError> {
        self.check_reachable()?;
        log::info!(user = user.as_str(); "an operator kicked this user");
        let (user, evict) = (user.clone(), Evict::all(CloseReason::Kicked));
        let order = Request::Evict {
            user: user.clone(),
            evict: evict.clone(),
        };
        let supervisor = self.supervisor.clone();
        let here = async move { supervisor.evict(Some(user), evict).await };
        self.log_out(here, order).await
    }

    /// The ban or the revocation in force, if any.
    pub fn restriction(&self, subject: &Subject) -> Option<Restriction> {
        let until = self.denylist.get(subject, self.env.clock.now());
        until.map(Into::into)
    }

    /// Bans a user or revokes a token, and logs out the connections that this covers.
    pub async fn deny(
        &self,
        subject: Subject,
        duration: Option<Duration>,
    ) -> Result<(Restriction, usize), OperatorError> {
        self.check_reachable()?;
        let clock = &self.env.clock;
        let until = duration.map(|duration| clock.after(duration));
        self.denylist.check_room(&subject, clock.now())?;
        let at = self.change_denial(&subject, Some(until)).await?;
        let restriction = Restriction::from(until);
        let end = restriction.end();
        match &subject {
            Subject::User(user) => {
                log::info!(user = user.as_str(); "an operator banned this user until {end}");
            }
            Subject::Token(jti) => {
                log::info!(jti = jti.as_str(); "an operator revoked this token until {end}");
            }
        }
        // The entry came first, so a login that races it is either refused or evicted.
        let (supervisor, denied) = (self.supervisor.clone(), subject.clone());
        let here = async move { supervisor.evict_denied(denied).await };
        let count = self
            .log_out(here, Request::Deny(subject, until, at))
            .await?;
        Ok((restriction, count))
    }

    pub async fn allow(&self, subject: Subject) -> Result<(), OperatorError> {
        self.check_reachable()?;
        let at = self.change_denial(&subject, None).await?;
        match &subject {
            Subject::User(user) => {
                log::info!(user = user.as_str(); "an operator lifted any ban of this user");
            }
            Subject::Token(jti) => {
                log::info!(jti = jti.as_str(); "an operator lifted any revocation of this token");
            }
        }
        let (_, unanswered) = self.ask_all(async {}, Request::Allow(subject, at)).await;
        check_answered(&unanswered)
    }

    /// Stores a ban or a revocation, or with `None` its lift, and puts that in force on this node.
    async fn change_denial(
        &self,
        subject: &Subject,
        denied: Option<Until>,
    ) -> Result<Stamp, NotStored> {
        let _changing = self.changing_denials.read().await;
        let at = self.backplane.change_denial(subject, denied).await?;
        if self.backplane.note_denial(subject, at) {
            self.denylist.set(subject, denied, self.env.clock.now());
        }
        Ok(at)
    }

    /// An order that could reach only this node is refused whole.
    pub fn check_reachable(&self) -> Result<(), Unavailable> {
        self.backplane.is_serving().then_some(()).ok_or(Unavailable)
    }

    /// Ends connections on every node, and gives how many.
    async fn log_out(
        &self,
        here: impl Future<Output = usize> + 'static,
        order: Request,
    ) -> Result<usize, OperatorError> {
        // This outlasts the request, because an actor skips a message that nobody waits for.
        let here = actix::spawn(here);
        let here = async { here.await.unwrap_or_default() };
        let (counts, unanswered) = self.ask_all(here, order).await;
        check_answered(&unanswered).map(|()| counts.into_iter().sum())
    }
}

fn check_answered(unanswered: &[String]) -> Result<(), OperatorError> {
    match unanswered {
        [] => Ok(()),
        nodes => Err(OperatorError::Unanswered(nodes.join(", "))),
    }
}
