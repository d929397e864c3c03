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
use super::user::{NodeParts, Register, Release, Reserve, UserConnectionsActor};
use crate::auth::denylist::Denylist;
use crate::backplane::Backplane;
use crate::drain::node::{NodeDrain, Resident};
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
    node: NodeParts,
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
            node: NodeParts {
                env,
                backplane,
                denylist,
            },
            roster: Roster::new(),
            departed: Vec::new(),
        }
    }

    /// Sends a user's actor something that keeps the user here, which a drain does not refuse.
    fn hold<M>(&mut self, id: &UserId, arbiter: Option<ArbiterHandle>, hold: M, ctx: &Context<Self>)
    where
        M: Message<Result = ()> + Send + 'static,
        UserConnectionsActor: Handler<M>,
    {
        let start = || self.node.start_user(id, arbiter, ctx.address());
        self.roster.enter(id, start).actor.do_send(hold);
        self.recount();
    }

    fn recount(&mut self) {
        let metrics = &self.node.env.metrics;
        metrics.users.set(self.roster.actors().len() as i64);
        self.finish_if_empty();
    }
}

impl Actor for SupervisorActor {
    type Context = Context<Self>;
}

impl Handler<Admit> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, Admit { register, arbiter }: Admit, ctx: &mut Context<Self>) {
        let id = register.login.user();
        let start = || self.node.start_user(id, arbiter, ctx.address());
        match self.roster.admit(id, start) {
            Ok(user) => user.actor.do_send(register),
            Err(denial) => register.session.do_send(Admission(Err(denial.into()))),
        }
        self.recount();
    }
}

impl Handler<Reserve> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, reserve: Reserve, ctx: &mut Context<Self>) {
        self.hold(&reserve.user.clone(), reserve.arbiter.clone(), reserve, ctx);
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
