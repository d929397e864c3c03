//! Decides whether a negotiate or an upgrade may come in, and starts the session of one that may.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use actix::Addr;
use actix_http::RequestHead;
use actix_http::header::{HOST, ORIGIN};
use actix_web::HttpResponse;
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::pending::PendingSockets;
use super::sticky::StickyConnections;
use super::{negotiate, paths, refresh, request};
use crate::actors::session::{Arrivals, Link, NewSession, SessionActor};
use crate::actors::supervisor::Supervisor;
use crate::auth::refusal::Refusal;
use crate::auth::{Authenticator, Claims, TokenRules};
use crate::backplane::Backplane;
use crate::config::Transport;
use crate::delivery::peer::Login;
use crate::delivery::wake_queue::WakeQueue;
use crate::environment::Environment;
use crate::hub::{Applicant, Endpoint};
use crate::rules::drain;
use crate::rules::ids::{ConnectionId, UserId};

pub(crate) struct Gate {
    pub env: Arc<Environment>,
    pub backplane: Arc<dyn Backplane>,
    pub(super) supervisor: Supervisor,
    pub auth: Authenticator,
    pub hubs: Vec<Arc<Endpoint>>,
    pub sticky: StickyConnections,
    /// One permit for each connection that `--max-connections` allows.
    connections: Arc<Semaphore>,
    pub pending_sockets: Arc<PendingSockets>,
    arrivals: Arrivals,
    /// For the sessions of each thread. Another thread's starts with its first session.
    wake_queues: DashMap<ThreadId, WakeQueue>,
}

pub(super) type Answer = Result<HttpResponse, Refusal>;

/// One request at the gate. Its checks only give a refusal, which [`Gate::visit`] then reports.
pub(super) struct Visit<'a> {
    pub gate: &'a Gate,
    pub head: &'a RequestHead,
    /// Whose request it is, as far as the checks have come.
    user: Option<UserId>,
}

impl Gate {
    pub fn new(
        env: Arc<Environment>,
        backplane: Arc<dyn Backplane>,
        supervisor: Supervisor,
        auth: Authenticator,
        hubs: Vec<Arc<Endpoint>>,
    ) -> Self {
        let limits = &env.config.limits;
        let connections = limits.max_connections.get().min(Semaphore::MAX_PERMITS);
        Self {
            connections: Arc::new(Semaphore::new(connections)),
            pending_sockets: PendingSockets::new(limits.max_pending_sockets.get() as usize),
            arrivals: Arrivals::new(connections),
            wake_queues: DashMap::from_iter([(thread::current().id(), WakeQueue::start())]),
            sticky: StickyConnections::new(),
            env,
            backplane,
            supervisor,
            auth,
            hubs,
        }
    }

    /// Serves a request. A refusal is logged and counted.
    pub(super) async fn visit<T>(
        &self,
        head: &RequestHead,
        serve: impl AsyncFnOnce(&mut Visit<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (gate, user) = (self, None);
        let mut visit = Visit { gate, head, user };
        let served = serve(&mut visit).await;
        served.map_err(|refusal| self.refuse(head, visit.user.as_ref(), refusal))
    }

    /// Starts an approved session on this thread.
    pub(super) fn start(&self, session: NewSession, link: Box<dyn Link>) -> Addr<SessionActor> {
        SessionActor::spawn(self.env.clone(), self.supervisor.clone(), session, link)
    }

    pub(super) fn check_denylist(&self, claims: &Claims) -> Result<(), Refusal> {
        self.auth.denylist.check(claims, self.env.clock.now())
    }

    /// Registration checks again, and decides. A refusal here has a status, which balancers read.
    async fn admit(&self, claims: &Claims) -> Result<(), Refusal> {
        self.check_denylist(claims)?;
        if self.connections.available_permits() == 0 {
            return Err(Refusal::Full);
        }
        let shutdown = &self.env.shutdown;
        // A node that has drained gives up its lease, which is no fault of Redis.
        if shutdown.is_draining() && shutdown.finished.is_cancelled() {
            return Err(Refusal::Draining);
        }
        if !self.backplane.is_serving() {
            return Err(Refusal::ClusterAway);
        }
        self.check_room(claims.user()).await?;
        // Outside a drain the answer does not matter, and asking would cost every login two hops.
        let draining = shutdown.is_draining();
        let is_present = draining
            && self
                .supervisor
                .still_admits(claims.user(), &self.backplane)
                .await;
        Ok(drain::admit(draining, is_present)?)
    }

    /// Under overload, only users who are here already may open connections.
    async fn check_room(&self, user: &UserId) -> Result<(), Refusal> {
        match self.backplane.admits_new_users(self.arrivals.users()) {
            Err(refusal) if !self.supervisor.is_present(user).await => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Logs and counts a refusal, and gives it back. The log also gets what a proxy may have
    /// changed.
    pub(super) fn refuse(
        &self,
        head: &RequestHead,
        user: Option<&UserId>,
        refusal: Refusal,
    ) -> Refusal {
        let from = request::client_address(head, &self.env.config.trusted_proxy);
        let shown = |name| request::header(head, name).unwrap_or("none");
        let cause = match refusal {
            Refusal::NoSuchHub => {
                format!("{refusal}: {:.200} (see --path-prefix)", head.uri.path())
            }
            Refusal::Origin => {
                format!(
                    "{refusal} (Origin {:.150}, Host {:.150})",
                    shown(ORIGIN),
                    shown(HOST)
                )
            }
            _ => refusal.to_string(),
        };
        let journal = &self.env.journal;
        journal.refused(refusal.label(), &cause, from, user);
        refusal
    }
}

impl<'a> Visit<'a> {
    /// Makes every check on a request for a new connection.
    pub async fn approve(&mut self) -> Result<NewSession, Refusal> {
        let (gate, head, hub) = (self.gate, self.head, self.hub()?);
        self.check_origin()?;

        let arrived = gate.env.clock.now();
        let applicant = self.authorize(hub).await?;
        let instance = request::instance(head, &applicant.claims)?;
        // A burst passes the earlier check together, before any of it is counted.
        let arriving = gate.arrivals.add(applicant.claims.user())?;
        gate.check_room(applicant.claims.user()).await?;
        let permit = gate.connections.clone().try_acquire_owned();
        let permit = permit.map_err(|_| Refusal::Full)?;

        let opened = gate.env.clock.now();
        let wake_queue = gate.wake_queues.entry(thread::current().id());
        let login = Login {
            id: ConnectionId {
                opened,
                node: gate.backplane.node_id(),
            },
            hub: hub.info.clone(),
            instance,
            address: applicant.address,
            began: negotiate::began(head).map_or(arrived, |began| began.min(arrived)),
            opened_with: request::parameter(head, "id")
                .map_or(0, |id| refresh::fingerprint_of(&id)),
            first_claims: applicant.claims,
            refreshed: Mutex::default(),
            attachment: applicant.attachment,
            wake_queue: wake_queue.or_insert_with(WakeQueue::start).clone(),
        };
        Ok(NewSession {
            hub: hub.clone(),
            login: Arc::new(login),
            permit,
            resumable: false,
            sticky_entry: None,
            arriving,
        })
    }

    /// The hub whose own path this is.
    pub fn hub(&self) -> Result<&'a Arc<Endpoint>, Refusal> {
        let prefix = self.gate.env.config.path_prefix.as_deref();
        let (hubs, path) = (&self.gate.hubs, self.head.uri.path());
        paths::find(hubs, |hub| hub.path, prefix, path).ok_or(Refusal::NoSuchHub)
    }

    pub fn check_transport(&self, transport: Transport) -> Result<(), Refusal> {
        let is_allowed = self.gate.env.config.transport.allows(transport);
        is_allowed.then_some(()).ok_or(Refusal::TransportOff)
    }

    pub fn check_origin(&self) -> Result<(), Refusal> {
        request::check_origin(self.head, &self.gate.env.config.allow_origin)
    }

    /// Who the request's token says that it is from.
    pub async fn identify(&mut self, rules: TokenRules) -> Result<Applicant, Refusal> {
        let (gate, head) = (self.gate, self.head);
        let token = request::bearer_token(head).ok_or(Refusal::NoToken)?;
        let claims = gate.auth.verifier.verify(&token, rules).await?;
        self.user = Some(claims.user().clone());
        if let Some(from) = head.peer_addr {
            gate.pending_sockets.identify(from, claims.user());
        }
        Ok(Applicant {
            claims,
            address: request::client_address(head, &gate.env.config.trusted_proxy),
            attachment: None,
        })
    }

    /// The checks that a negotiate and an upgrade share.
    pub async fn authorize(&mut self, hub: &Endpoint) -> Result<Applicant, Refusal> {
        let mut applicant = self.identify(hub.tokens).await?;
        request::instance(self.head, &applicant.claims)?;
        // The server's checks come first, so that a full or banned login costs the hub nothing.
        let subject = applicant.claims.user().clone();
        if !subject.as_str().is_empty() {
            self.gate.admit(&applicant.claims).await?;
        }
        self.ask_hub(hub, &mut applicant).await?;
        if *applicant.claims.user() != subject {
            self.gate.admit(&applicant.claims).await?;
        }
        Ok(applicant)
    }

    /// The checks on a token that is to stand for an open connection. Neither a drain nor a full
    /// server refuses it, since the connection is not new.
    pub async fn check_new_token(
        &mut self,
        hub: &Endpoint,
        applicant: &mut Applicant,
    ) -> Result<(), Refusal> {
        self.ask_hub(hub, applicant).await?;
        self.gate.check_denylist(&applicant.claims)
    }

    /// The hub may name another user, even when it goes on to refuse.
    async fn ask_hub(&mut self, hub: &Endpoint, applicant: &mut Applicant) -> Result<(), Refusal> {
        let verdict = hub.authorize(&self.head.headers, applicant).await;
        self.user = Some(applicant.claims.user().clone());
        verdict
    }
}
