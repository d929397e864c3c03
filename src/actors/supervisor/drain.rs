//! The supervisor as the host of the drain, which `drain/node.rs` holds, and whom it still admits.

use std::sync::Arc;

use actix::{Context, Handler, Message, MessageResult};

use super::{NodeReport, Supervisor, SupervisorActor, User};
use crate::actors::user::{ExpectReturn, IsPresent, UserConnectionsActor};
use crate::backplane::{Backplane, Directory, Request};
use crate::drain::node::{Awaited, NodeDrain};
use crate::environment::Environment;
use crate::rules::ids::UserId;

#[derive(Message)]
#[rtype("()")]
struct BeginDrain;

#[derive(Message)]
#[rtype("()")]
struct StopNow;

#[derive(Message)]
#[rtype("Awaited")]
struct WhatIsAwaited;

#[derive(Message)]
#[rtype("()")]
struct Expect(UserId);

#[derive(Message)]
#[rtype("bool")]
struct IsWorking(UserId);

impl Supervisor {
    /// Admission is closed when this resolves.
    pub async fn begin_drain(&self) {
        let _ = self.0.send(BeginDrain).await;
    }

    /// Closes every connection, with or without work, and ends the drain.
    pub fn stop_now(&self) {
        self.0.do_send(StopNow);
    }

    /// What a drain is waiting for.
    pub async fn awaited(&self) -> Option<Awaited> {
        self.0.send(WhatIsAwaited).await.ok()
    }

    /// Whether the user has work on this node. A held seat is work with no connection.
    pub async fn is_working(&self, user: &UserId) -> bool {
        self.0.send(IsWorking(user.clone())).await.unwrap_or(false)
    }

    /// Whether the user is on this node to stay.
    pub async fn is_present(&self, user: &UserId) -> bool {
        self.ask(user.clone(), IsPresent).await
    }

    /// Whether a draining node lets the user in: they are present, or they are coming back to a
    /// held seat and no other node would take them.
    pub async fn still_admits(&self, user: &UserId, backplane: &Arc<dyn Backplane>) -> bool {
        self.is_present(user).await
            || (backplane.shared_ownership(user).await.awaits_return()
                && !another_is_ready(backplane).await
                && self.0.send(Expect(user.clone())).await.is_ok())
    }
}

async fn another_is_ready(backplane: &Arc<dyn Backplane>) -> bool {
    let reports = backplane.ask_others::<NodeReport>(Request::Report).await;
    let mut reports = reports.into_iter().filter_map(|(_, report)| report);
    reports.any(|report| report.not_ready.is_none())
}

impl NodeDrain for SupervisorActor {
    type UserActor = UserConnectionsActor;

    fn env(&self) -> &Environment {
        &self.node.env
    }

    fn directory(&self) -> &Directory {
        self.node.backplane.directory()
    }

    fn users(&self) -> impl ExactSizeIterator<Item = &User> {
        self.roster.actors()
    }

    fn departed(&self) -> &[User] {
        &self.departed
    }
}

impl Handler<BeginDrain> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, _: BeginDrain, ctx: &mut Context<Self>) {
        self.roster.close_admission();
        self.begin_drain(ctx);
    }
}

impl Handler<StopNow> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, _: StopNow, ctx: &mut Context<Self>) {
        self.handle(BeginDrain, ctx);
        self.stop_now(ctx);
    }
}

impl Handler<WhatIsAwaited> for SupervisorActor {
    type Result = MessageResult<WhatIsAwaited>;

    fn handle(&mut self, _: WhatIsAwaited, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.awaited())
    }
}

impl Handler<Expect> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, Expect(user): Expect, ctx: &mut Context<Self>) {
        self.hold(&user, None, ExpectReturn, ctx);
    }
}

impl Handler<IsWorking> for SupervisorActor {
    type Result = bool;

    fn handle(&mut self, IsWorking(user): IsWorking, _: &mut Context<Self>) -> bool {
        let user = self.roster.get(&user);
        user.is_some_and(|user| user.workload.is_busy())
    }
}
