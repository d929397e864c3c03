//! `EntityActor` owns one entity and its members.
//!
//! Hub code, the supervisor and the entity's own I/O write to it. It takes their messages as steps,
//! in order, and queues them while the entity waits for a commit. At the queue's bound commands are
//! refused. If the entity panics, its members are told and freed, and the actor stops.

mod commands;
mod departures;
mod report;
mod reservations;

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use actix::dev::channel::channel;
use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, SpawnHandle};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;

use self::reservations::Reservation;
use super::supervisor::{EntityEnded, SupervisorActor};
use crate::backplane::{Answer, Ask, Backplane, Claim, EntityMessage, Leave, NodeNews};
use crate::environment::Environment;
use crate::hub::{Ending, EntityMembers, ErasedEntity, Finished, HubError, StartEntity};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, NodeId, UserId};
use crate::telemetry::panic_message;

/// How often a timer that is due checks whether the node is serving again.
const SUSPENDED_TIMER: Duration = Duration::from_millis(250);

pub(crate) struct EntityActor {
    env: Arc<Environment>,
    backplane: Arc<dyn Backplane>,
    supervisor: Addr<SupervisorActor>,
    /// `None` once it has ended.
    entity: Option<Box<dyn ErasedEntity>>,
    claim: Option<Claim>,
    members: EntityMembers,
    reservations: BTreeMap<UserId, Reservation>,
    queue: VecDeque<Step>,
    /// The answer to the current command, which is sent when the step is over.
    reply: Option<(oneshot::Sender<Answer>, Answer)>,
    /// What the entity's `next_deadline` and `outlives_members` gave after its last step.
    deadline: Option<Instant>,
    outlives_members: bool,
    has_accepted_a_command: bool,
    is_draining: bool,
    timer: Option<(Instant, SpawnHandle)>,
}

/// Each of these runs the entity's code at most once, so a commit can hold whatever follows it.
enum Step {
    /// A command, and when it arrived.
    Ask(Ask, Instant),
    Leave(Leave),
    EndSeat(UserId, ConnectionId, CloseReason),
    NodeDied(NodeId),
    Finished(Finished),
    Timer,
    Drain(Instant),
}

impl EntityActor {
    /// Lists the entity and starts its actor. It is listed before it can admit anyone, so that
    /// every departure finds it.
    pub(super) fn launch(
        start: StartEntity,
        env: Arc<Environment>,
        backplane: Arc<dyn Backplane>,
        supervisor: Addr<SupervisorActor>,
    ) {
        let (address, mailbox) = channel(0);
        let (address, kind) = (Addr::<Self>::new(address), start.entity.kind());
        backplane.add_entity(start.id, address.clone().recipient());
        let actor = Self {
            env: env.clone(),
            backplane,
            supervisor,
            entity: Some(start.entity),
            claim: start.claim,
            members: EntityMembers::new(env, start.id, kind, start.tenure, address.recipient()),
            reservations: BTreeMap::new(),
            queue: [Step::Ask(start.first, Instant::now())].into(),
            reply: None,
            deadline: None,
            outlives_members: false,
            has_accepted_a_command: false,
            is_draining: false,
            timer: None,
        };
        let run = move || drop(Context::with_receiver(mailbox).run(actor));
        match start.arbiter {
            Some(arbiter) => drop(arbiter.spawn_fn(run)),
            None => run(),
        }
    }

    fn is_free(&self) -> bool {
        self.entity.is_some() && self.members.io.commits == 0
    }

    /// Takes the queued steps, until the entity ends or waits for a commit.
    fn run(&mut self, ctx: &mut Context<Self>) {
        while self.is_free()
            && let Some(step) = self.queue.pop_front()
        {
            self.take(step);
        }
        if self.entity.is_none() {
            ctx.stop();
        } else if self.is_free() {
            let expiry = self.members.table().next_expiry();
            let expiry = expiry.map(|(at, ..)| Instant::from_std(at));
            self.set_timer(self.deadline.into_iter().chain(expiry).min(), ctx);
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Ask(ask, arrived) => self.handle_command(ask, arrived),
            Step::Leave(leave) => self.handle_leave(leave),
            Step::EndSeat(user, id, reason) => self.handle_end_of_reservation(&user, id, reason),
            Step::NodeDied(node) => self.handle_node_death(node),
            Step::Finished(Finished::Spawn(then)) => {
                self.call(|entity, members| then(entity, members));
            }
            Step::Finished(Finished::Commit(then)) => {
                self.members.io.commits -= 1;
                let held = self.members.outgoing.len();
                if let Some(outcome) = self.call(|entity, members| then(entity, members)) {
                    self.handle_commit(&outcome, held);
                }
            }
            Step::Timer => self.handle_timer(),
            Step::Drain(deadline) => {
                self.is_draining = true;
                self.call(|entity, members| entity.draining(deadline, members));
            }
        }
        if self.is_free() {
            self.finish_step();
        }
    }

    /// Runs the entity's code. `None` after a panic, which ends the entity.
    fn call<T>(
        &mut self,
        code: impl FnOnce(&mut dyn ErasedEntity, &mut EntityMembers) -> T,
    ) -> Option<T> {
        let entity = self.entity.as_deref_mut()?;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = code(entity, &mut self.members);
            self.deadline = entity.next_deadline();
            self.outlives_members = entity.outlives_members();
            value
        }));
        if let Err(panic) = &outcome {
            let message = panic_message(&**panic);
            self.members.io.complainer()(format_args!("panicked: {message}"));
            self.end(Ending::Panicked);
        }
        outcome.ok()
    }

    /// Sends the step's events and then its reply, and ends an entity that has nobody left.
    fn finish_step(&mut self) {
        self.members.caller = None;
        self.update_reservations();
        self.members
            .outgoing
            .flush(self.members.entity, &*self.backplane);
        if let Some((asker, answer)) = self.reply.take() {
            self.has_accepted_a_command |= answer.is_ok();
            // Whoever asked may have been retired, or have given up.
            let _ = asker.send(answer);
        }
        let lives_on = self.outlives_members && self.has_accepted_a_command && !self.is_draining;
        if self.members.count() == 0 && !lives_on {
            self.end(Ending::Empty);
        }
    }

    /// The entity stays listed until its writes and its end hook are done, so a drain waits for
    /// those, and no successor with the same id writes before them.
    fn end(&mut self, why: Ending) {
        let Some(entity) = self.entity.take() else {
            return;
        };
        let EntityMembers {
            entity: id,
            outgoing,
            io,
            ..
        } = &mut self.members;
        outgoing.lose_all(*id, &*self.backplane);
        self.reservations.clear();
        if let Some((asker, _)) = self.reply.take() {
            let cause = format_args!("the entity ended during the command: {why:?}");
            let _ = asker.send(Err(HubError::internal(cause).0));
        }
        let (written, complain) = (io.finish(), io.complainer());
        let (supervisor, ended) = (self.supervisor.clone(), EntityEnded(*id, self.claim.take()));
        actix::spawn(async move {
            written.await;
            if let Err(panic) = AssertUnwindSafe(entity.ended(why)).catch_unwind().await {
                let message = panic_message(&*panic);
                complain(format_args!("panicked in its end hook: {message}"));
            }
            supervisor.do_send(ended);
        });
    }

    fn set_timer(&mut self, deadline: Option<Instant>, ctx: &mut Context<Self>) {
        if self.timer.map(|(at, _)| at) == deadline {
            return;
        }
        if let Some((_, timer)) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        self.timer = deadline.map(|at| {
            let wait = at.saturating_duration_since(Instant::now());
            (at, ctx.run_later(wait, Self::wake))
        });
    }

    fn wake(&mut self, ctx: &mut Context<Self>) {
        self.timer = None;
        if self.backplane.is_serving() {
            self.queue.push_back(Step::Timer);
            self.run(ctx);
        } else {
            // Members cannot act while the node is not serving, so their time must not run out.
            self.set_timer(Some(Instant::now() + SUSPENDED_TIMER), ctx);
        }
    }

    fn handle_timer(&mut self) {
        let now = Instant::now();
        if self.end_expired_seat(now) {
            self.queue.push_front(Step::Timer);
        } else if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.call(|entity, members| entity.timer(members));
        }
    }
}

impl Actor for EntityActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.run(ctx);
    }
}

impl Handler<EntityMessage> for EntityActor {
    type Result = ();

    fn handle(&mut self, message: EntityMessage, ctx: &mut Context<Self>) {
        let links = &self.members.outgoing.links;
        match message {
            EntityMessage::Ask(ask) => self.queue_command(ask),
            EntityMessage::Leave(leave, _confirm) => {
                // Behind a commit this is confirmed before it is taken, so that no cleanup waits
                // for a database. A successor's commands still come after it.
                self.queue.push_back(Step::Leave(leave));
                return self.run(ctx);
            }
            EntityMessage::EndSeat(user, id, reason) => {
                self.queue.push_back(Step::EndSeat(user, id, reason));
            }
            EntityMessage::CatchUp(member, from, answer) => {
                let link = links.get(&member.connection);
                let _ = answer.send(link.inspect(|link| link.replay(from)).is_some());
            }
            EntityMessage::Report(query, answer) => {
                if let Some(report) = self.report(&query) {
                    let _ = answer.send(report);
                }
            }
            EntityMessage::NodeNews(NodeNews::Died(node)) => {
                self.queue.push_back(Step::NodeDied(node));
            }
            EntityMessage::NodeNews(NodeNews::Resynchronized(node)) => links
                .values()
                .filter(|link| node.is_none_or(|node| node == link.connection().node))
                .for_each(|link| link.probe()),
            EntityMessage::NodeNews(NodeNews::Abandoned) => self.end(Ending::ClusterLost),
            EntityMessage::BeginDrain(deadline) => self.queue.push_back(Step::Drain(deadline)),
        }
        self.run(ctx);
    }
}

impl Handler<Finished> for EntityActor {
    type Result = ();

    fn handle(&mut self, finished: Finished, ctx: &mut Context<Self>) {
        match finished {
            Finished::Commit(_) => self.take(Step::Finished(finished)),
            Finished::Spawn(_) => self.queue.push_back(Step::Finished(finished)),
        }
        self.run(ctx);
    }
}
