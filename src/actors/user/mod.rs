//! `UserConnectionsActor` owns one user's `ConnectionState`, and is the only way to change it.
//!
//! The supervisor sends it registrations, and each session sends three messages at most, so the
//! connection limit bounds its mailbox. It never waits for a session or a socket.

mod drain;
mod operator;
mod ownership;
mod recovery;
mod refresh;
mod registration;
mod seats;
mod second_login;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, ActorContext, Addr, ArbiterHandle, AsyncContext, Context, Handler, Message};
use tokio::sync::oneshot;

pub(crate) use self::drain::{ExpectReturn, IsPresent};
pub(crate) use self::operator::{ConnectionReport, Inspect};
pub(crate) use self::recovery::{Reclaim, Resume};
pub(crate) use self::registration::RegistrationGuard;
pub(crate) use self::seats::{ListSeats, Reservation, Reserve, TakeSeat};
use crate::actors::session::{Admission, Cut, SessionActor};
use crate::actors::supervisor::{SupervisorActor, UserFailed, UserIdle};
use crate::auth::denylist::Denylist;
use crate::auth::refusal::Refusal;
use crate::backplane::{Backplane, StoredOwnership};
use crate::delivery::peer::{Login, Peer};
use crate::delivery::work::Workload;
use crate::drain::node::{BeginUserDrain, Resident};
use crate::drain::user::UserDrain;
use crate::environment::Environment;
use crate::rules::close::CloseReason;
use crate::rules::handover::{Effect, Handover};
use crate::rules::ids::{ConnectionId, Stamp, UserId};
use crate::rules::ownership::{Departure, Ownership, Retirement, Retiring, Verdict};
use crate::signalr::Protocol;

/// Connections to hubs outside the rule that one user may have here.
const MAX_EXEMPT: usize = 64;

/// A connection asks to speak for the user. It is answered with an [`Admission`].
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Register {
    pub login: Arc<Login>,
    pub protocol: Protocol,
    pub session: Addr<SessionActor>,
}

/// A registration, here or on another node, has taken this connection's place.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Replace {
    pub old: Retiring,
    /// Dropped once the connection is cleaned up.
    pub confirm: Option<oneshot::Sender<()>>,
}

/// A connection has ended or was retired, and its peer says that its hub state is cleaned up.
#[derive(Message)]
#[rtype("()")]
struct Unregister;

/// The client has itself closed a retired connection, so it knows that it was displaced.
#[derive(Message)]
#[rtype("()")]
struct Acknowledge {
    connection: ConnectionId,
    at: Stamp,
}

/// An unregistered connection's socket is gone.
#[derive(Message)]
#[rtype("()")]
struct Closed(ConnectionId);

/// The supervisor has forgotten this actor, and nothing more is on its way.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Release;

pub(crate) struct UserConnectionsActor {
    env: Arc<Environment>,
    backplane: Arc<dyn Backplane>,
    denylist: Arc<Denylist>,
    supervisor: Addr<SupervisorActor>,
    /// Its sessions share one copy of its address, because each copy allocates.
    address: OnceCell<Arc<Addr<Self>>>,
    user: UserId,
    /// The ownership record, which holds the `ConnectionState`.
    stored: StoredOwnership,
    /// The changes of the record that wait for the one that is being committed.
    changes: VecDeque<ownership::Change>,
    is_committing: bool,
    handover: Handover,
    sessions: Vec<Attached>,
    reservations: Vec<Reservation>,
    workload: Arc<Workload>,
    drain: Option<Box<UserDrain>>,
    released: bool,
}

/// One of the user's sockets on this node.
struct Attached {
    peer: Arc<Peer>,
    session: Addr<SessionActor>,
    retirement: Option<Retirement>,
    is_unregistered: bool,
    /// Other nodes that wait for its cleanup.
    confirmations: Vec<oneshot::Sender<()>>,
}

/// What every user's actor on a node is given.
pub(crate) struct NodeParts {
    pub env: Arc<Environment>,
    pub backplane: Arc<dyn Backplane>,
    pub denylist: Arc<Denylist>,
}

impl NodeParts {
    /// A message within one thread costs a fraction of one between two, so an actor starts on the
    /// thread that asked for it.
    pub fn start_user(
        &self,
        id: &UserId,
        arbiter: Option<ArbiterHandle>,
        supervisor: Addr<SupervisorActor>,
    ) -> Resident<UserConnectionsActor> {
        let workload = Workload::new(&self.env);
        let actor = UserConnectionsActor {
            env: self.env.clone(),
            backplane: self.backplane.clone(),
            denylist: self.denylist.clone(),
            supervisor,
            address: OnceCell::new(),
            user: id.clone(),
            stored: StoredOwnership::default(),
            changes: VecDeque::new(),
            is_committing: false,
            handover: Handover::new(self.env.config.limits.max_retired_sockets),
            sessions: Vec::new(),
            reservations: Vec::new(),
            workload: workload.clone(),
            drain: None,
            released: false,
        };
        let actor = match arbiter {
            Some(arbiter) => Actor::start_in_arbiter(&arbiter, |_| actor),
            None => actor.start(),
        };
        if self.env.shutdown.is_draining() {
            actor.do_send(BeginUserDrain);
        }
        Resident {
            id: id.clone(),
            actor,
            workload,
        }
    }
}

impl UserConnectionsActor {
    fn attached(&self, id: ConnectionId) -> Option<&Attached> {
        self.sessions
            .iter()
            .find(|attached| attached.peer.id() == id)
    }

    fn attached_mut(&mut self, id: ConnectionId) -> Option<&mut Attached> {
        self.sessions
            .iter_mut()
            .find(|attached| attached.peer.id() == id)
    }

    fn peers(&self) -> impl Iterator<Item = &Arc<Peer>> {
        self.sessions.iter().map(|attached| &attached.peer)
    }

    /// The checks that do not depend on who owns the user.
    fn check_login(&self, login: &Login) -> Result<(), Refusal> {
        // The upgrade checked this too, but a ban may have come since.
        self.denylist.check(&login.claims(), self.env.clock.now())?;
        self.handover.admits(self.env.shutdown.is_draining())?;
        if self.drain.as_ref().is_some_and(|drain| !drain.admits()) {
            return Err(Refusal::Draining);
        }
        if !self.backplane.is_serving() || login.id.node != self.backplane.node_id() {
            return Err(Refusal::ClusterAway);
        }
        if login.hub.exempt
            && self.peers().filter(|peer| peer.login.hub.exempt).count() >= MAX_EXEMPT
        {
            return Err(Refusal::Crowded);
        }
        Ok(())
    }

    /// Carries out a registration. A hub outside the rule has no verdict.
    fn finish_registration(
        &mut self,
        register: Register,
        verdict: Result<Option<Verdict>, Refusal>,
        ctx: &mut Context<Self>,
    ) {
        let Register {
            login,
            protocol,
            session,
        } = register;
        let effects = match verdict {
            Err(refusal) => {
                if matches!(refusal, Refusal::SecondLogin) {
                    self.env.journal.refused_second_login(login.info());
                }
                session.do_send(Admission(Err(refusal)));
                self.handover.handle_denial()
            }
            Ok(verdict) => {
                let id = login.id;
                self.env.journal.registered(
                    login.info(),
                    verdict.as_ref().map(|verdict| verdict.outcome),
                );
                let queue_cap = self.env.config.limits.max_outbound_queue;
                let peer = Arc::new(Peer::new(login, protocol, self.workload.clone(), queue_cap));
                if let Some(drain) = &mut self.drain {
                    drain.handle_connection(peer.clone());
                }
                if verdict.is_some() {
                    self.welcome_back(&peer, ctx);
                }
                self.sessions.reserve_exact(1);
                self.sessions.push(Attached {
                    peer,
                    session,
                    retirement: None,
                    is_unregistered: false,
                    confirmations: Vec::new(),
                });
                self.handover.handle_verdict(
                    id,
                    &verdict.map(|verdict| verdict.retire).unwrap_or_default(),
                )
            }
        };
        self.apply(effects, ctx);
    }

    fn apply(&mut self, effects: Vec<Effect>, ctx: &mut Context<Self>) {
        for effect in effects {
            match effect {
                Effect::Replace(old) => self.replace(old, ctx),
                Effect::Retire(id, why) => self.retire(id, why),
                Effect::Answer(id) => {
                    if let Some(Attached { peer, session, .. }) = self.attached(id) {
                        let address = self.address.get_or_init(|| ctx.address().into());
                        let (peer, user) = (peer.clone(), address.clone());
                        session.do_send(Admission(Ok(RegistrationGuard { peer, user })));
                    }
                }
                Effect::Cut(id) => {
                    if let Some(attached) = self.attached(id) {
                        attached.session.do_send(Cut);
                    }
                }
                Effect::Idle { seen } => {
                    let user = self.user.clone();
                    self.supervisor.do_send(UserIdle { user, seen });
                }
            }
        }
    }

    fn unregistered(&mut self, id: ConnectionId, departure: Departure, ctx: &mut Context<Self>) {
        if let Some(Attached { peer, .. }) = self.attached(id) {
            let reason = peer.retired().unwrap_or(CloseReason::ConnectionLost);
            let journal = &self.env.journal;
            journal.unregistered(peer.login.info(), reason, departure);
            if let Some(drain) = self.drain(ctx) {
                drain.handle_departure(id, reason, ctx);
            }
        }
        self.cleaned(id, ctx);
    }

    fn cleaned(&mut self, id: ConnectionId, ctx: &mut Context<Self>) {
        if let Some(attached) = self.attached_mut(id) {
            attached.confirmations.clear();
        }
        let effects = self.handover.handle_cleaned(id);
        self.apply(effects, ctx);
    }

    fn release_hold(&mut self, ctx: &mut Context<Self>) {
        let effects = self.handover.handle_release();
        self.apply(effects, ctx);
    }

    fn retire(&mut self, id: ConnectionId, why: Retirement) {
        let has_lapsed = self.backplane.has_lapsed();
        if let Some(attached) = self.attached_mut(id) {
            if has_lapsed {
                // Its successor may be served already, even if Redis has since forgotten why.
                attached.peer.end_calls();
            }
            attached.retirement = Some(why);
            attached.peer.retire(why.reason());
        }
    }
}

impl Actor for UserConnectionsActor {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        if !self.released {
            // Nobody would enforce the rule for these connections any more.
            self.peers()
                .for_each(|peer| peer.retire(CloseReason::HubFailed));
            self.supervisor.do_send(UserFailed(self.user.clone()));
        }
    }
}

impl Handler<Register> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, register: Register, ctx: &mut Context<Self>) {
        if let Err(refusal) = self.check_login(&register.login) {
            return self.finish_registration(register, Err(refusal), ctx);
        }
        if register.login.hub.exempt {
            return self.finish_registration(register, Ok(None), ctx);
        }
        self.take_ownership(register, true, ctx);
    }
}

impl Handler<Replace> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, Replace { old, confirm }: Replace, ctx: &mut Context<Self>) {
        self.stored.record.note_retirement(old);
        self.end_seat(old.connection, old.why.reason(), ctx);
        let is_unclean = self.handover.is_unclean(old.connection);
        if let Some(attached) = self.attached_mut(old.connection).filter(|_| is_unclean) {
            attached.confirmations.extend(confirm);
        }
        let effects = self.handover.handle_replace(old);
        self.apply(effects, ctx);
    }
}

impl Handler<Unregister> for UserConnectionsActor {
    type Result = ();

    /// A user's hubs close together, so one change takes all that are cleaned up by now.
    fn handle(&mut self, _: Unregister, ctx: &mut Context<Self>) {
        let mut ids = Vec::new();
        for attached in self
            .sessions
            .iter_mut()
            .filter(|it| it.peer.is_cleaned_up())
        {
            if !std::mem::replace(&mut attached.is_unregistered, true) {
                ids.push(attached.peer.id());
            }
        }
        if ids.is_empty() {
            return;
        }
        let leaving = ids.clone();
        let change = move |record: &mut Ownership| {
            Vec::from_iter(leaving.iter().map(|id| record.unregister(*id)))
        };
        self.change_ownership(ctx, change, move |actor, departures, ctx| {
            let mut departures = departures.into_iter().flatten();
            for id in ids {
                // If the change was not committed, the node's recovery removes the entry.
                actor.unregistered(id, departures.next().unwrap_or(Departure::Hub), ctx);
            }
        });
    }
}

impl Handler<Acknowledge> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, Acknowledge { connection, at }: Acknowledge, ctx: &mut Context<Self>) {
        if let Some(Retirement::Displaced { by }) =
            self.attached(connection).and_then(|told| told.retirement)
        {
            // If this is lost, the instance is merely told once more.
            self.change_ownership(ctx, move |record| record.acknowledge(by, at), |_, _, _| {});
        }
    }
}

impl Handler<Closed> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, Closed(id): Closed, ctx: &mut Context<Self>) {
        self.sessions.retain(|attached| attached.peer.id() != id);
        let effects = self.handover.handle_closed(id);
        self.apply(effects, ctx);
    }
}

impl Handler<Release> for UserConnectionsActor {
    type Result = ();

    fn handle(&mut self, _: Release, ctx: &mut Context<Self>) {
        self.released = true;
        ctx.stop();
    }
}
