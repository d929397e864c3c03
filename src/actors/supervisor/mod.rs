//! `SupervisorActor` starts and releases user and entity actors, and runs the drain.
//!
//! It gets one message for each registration or reservation, each idle user and each entity's start
//! and end, and none for ordinary calls. The connection limit bounds its mailbox.

mod drain;
mod entities;
mod handle;
mod reports;

use std::sync::Arc;

use actix::{Actor, Addr, ArbiterHandle, AsyncContext, Context, Handler, Message, MessageResult};

pub(crate) use self::entities::EntityEnded;
pub(crate) use self::handle::Supervisor;
pub(crate) use self::reports::{DrainStatus, NodeReport, UserSummary, not_ready};
use super::session::Admission;
use super::user::{Register, Release, Reserve, UserConnectionsActor};
use crate::auth::denylist::Denylist;
use crate::backplane::Backplane;
use crate::delivery::work::Workload;
use crate::drain::node::{BeginUserDrain, NodeDrain, Resident};
use crate::environment::Environment;
use crate::rules::ids::UserId;
use crate::rules::roster::Roster;

/// Passes a registration to its user's actor, which is started on `arbiter` if need be.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Admit {
    pub register: Register,
    pub arbiter: Option<ArbiterHandle>,
}

/// A user's actor has no socket left, after handling `seen` registrations.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct UserIdle {
    pub user: UserId,
    pub seen: u64,
}

/// A user's actor stopped without being released.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct UserFailed(pub UserId);

/// Finds the actor of one user, or of all.
#[derive(Message)]
#[rtype("Vec<Addr<UserConnectionsActor>>")]
struct FindUsers(Option<UserId>);

pub(crate) struct SupervisorActor {
    env: Arc<Environment>,
    backplane: Arc<dyn Backplane>,
    denylist: Arc<Denylist>,
    roster: Roster<User>,
    /// Users who have left while hub code still holds a `Work` of theirs.
    departed: Vec<User>,
}

type User = Resident<UserConnectionsActor>;

impl SupervisorActor {
    pub fn new(
        env: Arc<Environment>,
        backplane: Arc<dyn Backplane>,
        denylist: Arc<Denylist>,
    ) -> Self {
        Self {
            env,
            backplane,
            denylist,
            roster: Roster::new(),
            departed: Vec::new(),
        }
    }

    /// What starts a user's actor, should the user have none.
    fn user_starter(
        &self,
        id: &UserId,
        arbiter: Option<ArbiterHandle>,
        ctx: &Context<Self>,
    ) -> impl FnOnce() -> User + use<> {
        let (env, backplane, denylist) = (
            self.env.clone(),
            self.backplane.clone(),
            self.denylist.clone(),
        );
        let (id, supervisor) = (id.clone(), ctx.address());
        move || {
            let (workload, is_draining) = (Workload::new(&env), env.shutdown.is_draining());
            let actor = UserConnectionsActor::new(
                env,
                backplane,
                denylist,
                supervisor,
                id.clone(),
                workload.clone(),
            );
            let actor = start_on(arbiter, actor);
            if is_draining {
                actor.do_send(BeginUserDrain);
            }
            User {
                id,
                actor,
                workload,
            }
        }
    }

    fn recount(&mut self) {
        let metrics = &self.env.metrics;
        metrics.users.set(self.roster.actors().len() as i64);
        self.finish_if_empty();
    }
}

impl Actor for SupervisorActor {
    type Context = Context<Self>;
}

/// A message within one thread costs a fraction of one between two, so an actor starts on the
/// thread that asked for it.
fn start_on<A: Actor<Context = Context<A>> + Send>(
    arbiter: Option<ArbiterHandle>,
    actor: A,
) -> Addr<A> {
    match arbiter {
        Some(arbiter) => A::start_in_arbiter(&arbiter, |_| actor),
        None => actor.start(),
    }
}

impl Handler<Admit> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, Admit { register, arbiter }: Admit, ctx: &mut Context<Self>) {
        let id = register.login.user();
        let start = self.user_starter(id, arbiter, ctx);
        let admitted = self.roster.admit(id, start);
        match admitted {
            Ok(user) => user.actor.do_send(register),
            Err(denial) => register.session.do_send(Admission(Err(denial.into()))),
        }
        self.recount();
    }
}

impl Handler<Reserve> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, reserve: Reserve, ctx: &mut Context<Self>) {
        let start = self.user_starter(&reserve.user, reserve.arbiter.clone(), ctx);
        self.roster
            .enter(&reserve.user, start)
            .actor
            .do_send(reserve);
        self.recount();
    }
}

impl Handler<UserIdle> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, UserIdle { user, seen }: UserIdle, _: &mut Context<Self>) {
        if let Some(user) = self.roster.release(&user, seen) {
            user.actor.do_send(Release);
            if user.workload.is_busy() {
                self.departed.retain(|user| user.workload.is_busy());
                self.departed.push(user);
            }
            self.recount();
        }
    }
}

impl Handler<UserFailed> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, UserFailed(user): UserFailed, _: &mut Context<Self>) {
        self.roster.forget(&user);
        self.recount();
    }
}

impl Handler<FindUsers> for SupervisorActor {
    type Result = MessageResult<FindUsers>;

    fn handle(&mut self, FindUsers(user): FindUsers, _: &mut Context<Self>) -> Self::Result {
        let address = |user: &User| user.actor.clone();
        MessageResult(match user {
            Some(user) => Vec::from_iter(self.roster.get(&user).map(address)),
            None => self.roster.actors().map(address).collect(),
        })
    }
}
