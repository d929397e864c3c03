//! Decides whether a negotiate or an upgrade may come in, and starts the session of one that may.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use actix::Addr;
use actix_http::RequestHead;
use actix_http::header::{HOST, ORIGIN};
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

    /// Makes every check on a request for a new connection. A refusal is logged and counted.
    pub(super) async fn approve(&self, head: &RequestHead) -> Result<NewSession, Refusal> {
        let hub = self.hub_at(head)?;
        self.check_origin(head)?;

        let arrived = self.env.clock.now();
        let Applicant {
            claims,
            address,
            attachment,
        } = self.authorize(head, hub).await?;
        let refuse = |refusal| self.refuse(head, Some(&claims), refusal);
        let instance = request::instance(head, &claims).map_err(refuse)?;
        // A burst passes the earlier check together, before any of it is counted.
        let arriving = self.arrivals.add(claims.user()).map_err(refuse)?;
        self.check_room(claims.user()).await.map_err(refuse)?;
        let permit = self.connections.clone().try_acquire_owned();
        let permit = permit.map_err(|_| refuse(Refusal::Full))?;

        let opened = self.env.clock.now();
        let wake_queue = self.wake_queues.entry(thread::current().id());
        let login = Login {
            id: ConnectionId {
                opened,
                node: self.backplane.node_id(),
            },
            hub: hub.info.clone(),
            instance,
            address,
            began: negotiate::began(head).map_or(arrived, |began| began.min(arrived)),
            opened_with: request::parameter(head, "id")
                .map_or(0, |id| refresh::fingerprint_of(&id)),
            first_claims: claims,
            refreshed: Mutex::default(),
            attachment,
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

    /// Starts an approved session on this thread.
    pub(super) fn start(&self, session: NewSession, link: Box<dyn Link>) -> Addr<SessionActor> {
        SessionActor::spawn(self.env.clone(), self.supervisor.clone(), session, link)
    }

    pub fn hub_at(&self, head: &RequestHead) -> Result<&Arc<Endpoint>, Refusal> {
        let prefix = self.env.config.path_prefix.as_deref();
        let hub = paths::find(&self.hubs, |hub| hub.path, prefix, head.uri.path());
        hub.ok_or_else(|| self.refuse(head, None, Refusal::NoSuchHub))
    }

    pub(super) fn check_transport(
        &self,
        head: &RequestHead,
        transport: Transport,
    ) -> Result<(), Refusal> {
        match self.env.config.transport.allows(transport) {
            true => Ok(()),
            false => Err(self.refuse(head, None, Refusal::TransportOff)),
        }
    }

    pub(super) fn check_origin(&self, head: &RequestHead) -> Result<(), Refusal> {
        request::check_origin(head, &self.env.config.allow_origin)
            .map_err(|refusal| self.refuse(head, None, refusal))
    }

    /// The claims of the request's token.
    pub(super) async fn verify(
        &self,
        head: &RequestHead,
        rules: TokenRules,
    ) -> Result<Arc<Claims>, Refusal> {
        let refuse = |refusal| self.refuse(head, None, refusal);
        let token = request::bearer_token(head).ok_or_else(|| refuse(Refusal::NoToken))?;
        let verified = self.auth.verifier.verify(&token, rules).await;
        let claims = verified.map_err(|error| refuse(error.into()))?;
        if let Some(from) = head.peer_addr {
            self.pending_sockets.identify(from, claims.user());
        }
        Ok(claims)
    }

    /// Who the request's token says that it is from.
    pub(super) async fn identify(
        &self,
        head: &RequestHead,
        hub: &Endpoint,
    ) -> Result<Applicant, Refusal> {
        Ok(Applicant {
            claims: self.verify(head, hub.tokens).await?,
            address: request::client_address(head, &self.env.config.trusted_proxy),
            attachment: None,
        })
    }

    /// The checks that a negotiate and an upgrade share.
    pub(super) async fn authorize(
        &self,
        head: &RequestHead,
        hub: &Endpoint,
    ) -> Result<Applicant, Refusal> {
        let mut applicant = self.identify(head, hub).await?;
        let checks = async {
            request::instance(head, &applicant.claims)?;
            // The server's checks come first, so that a full or banned login costs the hub nothing.
            let subject = applicant.claims.user().clone();
            if !subject.as_str().is_empty() {
                self.admit(&applicant.claims).await?;
            }
            hub.authorize(&head.headers, &mut applicant).await?;
            if *applicant.claims.user() != subject {
                self.admit(&applicant.claims).await?;
            }
            Ok(())
        };
        match checks.await {
            Ok(()) => Ok(applicant),
            Err(refusal) => Err(self.refuse(head, Some(&applicant.claims), refusal)),
        }
    }

    /// The checks on a token that is to stand for an open connection. Neither a drain nor a full
    /// server refuses it, since the connection is not new.
    pub(super) async fn check_new_token(
        &self,
        head: &RequestHead,
        hub: &Endpoint,
        applicant: &mut Applicant,
    ) -> Result<(), Refusal> {
        hub.authorize(&head.headers, applicant).await?;
        self.auth
            .denylist
            .check(&applicant.claims, self.env.clock.now())
    }

    /// Registration checks again, and decides. A refusal here has a status, which balancers read.
    async fn admit(&self, claims: &Claims) -> Result<(), Refusal> {
        self.auth.denylist.check(claims, self.env.clock.now())?;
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
    pub(crate) fn refuse(
        &self,
        head: &RequestHead,
        claims: Option<&Claims>,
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
        journal.refused(refusal.label(), &cause, from, claims.map(Claims::user));
        refusal
    }
}
