//! Takes the user for a new connection, as far as `--second-login` lets another instance have them.

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};

use super::{Register, UserConnectionsActor};
use crate::auth::refusal::Refusal;
use crate::rules::ownership::{Denial, Ownership, SecondLogin};

impl UserConnectionsActor {
    /// `may_be_busy` is true until the owner is known to have no work. Finding that out takes a
    /// question to every node, which is asked only when the record turns out to have another owner.
    pub(super) fn take_ownership(
        &mut self,
        register: Register,
        may_be_busy: bool,
        ctx: &mut Context<Self>,
    ) {
        let policy = self.env.config.second_login;
        let (candidate, now) = (register.login.candidate(), self.env.clock.now());
        let change = move |record: &mut Ownership| {
            record.admits(&candidate, policy, may_be_busy)?;
            record.register(&candidate, now)
        };
        self.change_ownership(ctx, change, move |actor, decided, ctx| {
            let verdict = match decided {
                Ok(Err(Denial::SecondLogin))
                    if policy == SecondLogin::RefuseIfBusy && !actor.workload.is_busy() =>
                {
                    return actor.displace_unless_busy_elsewhere(register, ctx);
                }
                Ok(verdict) => verdict.map(Some).map_err(Refusal::from),
                Err(_) => Err(Refusal::ClusterAway),
            };
            actor.finish_registration(register, verdict, ctx);
        });
    }

    fn displace_unless_busy_elsewhere(&mut self, register: Register, ctx: &mut Context<Self>) {
        let (backplane, user) = (self.backplane.clone(), self.user.clone());
        let elsewhere = async move { backplane.works_elsewhere(&user).await };
        // Not `wait`: the other nodes may be asking this actor the same question.
        ctx.spawn(
            elsewhere
                .into_actor(self)
                .map(|works_elsewhere, actor, ctx| {
                    let checked = match works_elsewhere || actor.workload.is_busy() {
                        true => Err(Refusal::SecondLogin),
                        false => actor.check_login(&register.login),
                    };
                    match checked {
                        Ok(()) => actor.take_ownership(register, false, ctx),
                        Err(refusal) => actor.finish_registration(register, Err(refusal), ctx),
                    }
                }),
        );
    }
}
