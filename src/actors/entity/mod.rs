//! `EntityActor` owns one entity and its members.
//!
//! Hub code, other nodes and the entity's own I/O write to it. It takes their messages as steps, in
//! order, and queues them while the entity waits for a commit. At the queue's bound commands are
//! refused. If the entity panics, its members are told and freed, and the actor stops.
//!
//! A step's `output` goes out at once, or for a saved entity once `saving` has stored the step.
//! `starting`, `moving` and `ending` are how the entity comes and goes.

mod commands;
mod departures;
mod ending;
mod moving;
mod output;
mod report;
mod reservations;
mod saving;
mod starting;
mod timer;
mod views;

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use actix::{Actor, ActorContext, Addr, Context, Handler};
use tokio::sync::oneshot;
use tokio::time::Instant;

use self::moving::Drain;
use self::output::Reply;
use self::reservations::Reservation;
use self::saving::Saving;
pub(crate) use self::starting::restorer;
use self::timer::Timer;
use self::views::Views;
use super::supervisor::SupervisorActor;
use crate::backplane::{
    Answer, Ask, Backplane, Call, Caller, Claim, EntityMessage, Leave, NodeNews, Position,
    Recipients,
};
use crate::environment::Environment;
use crate::hub::{
    Answers, Continuation, Ending, EntityMembers, ErasedEntity, Finished, Hook, Restored,
};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, NodeId, UserId};
use crate::telemetry::panic_message;

pub(crate) struct EntityActor {
    id: EntityId,
    supervisor: Addr<SupervisorActor>,
    /// `None` once it has ended or moved.
    entity: Option<Box<dyn ErasedEntity>>,
    claim: Option<Claim>,
    phase: Phase,
    members: EntityMembers,
    recipients: Recipients,
    reservations: BTreeMap<UserId, Reservation>,
    queue: VecDeque<Step>,
    /// The answer to the current call, which is sent when the step is over.
    reply: Option<Reply>,
    answers: Answers,
    /// What the entity's `outlives_members` gave after its last step.
    outlives_members: bool,
    timer: Timer,
    views: Views,
    saving: Option<Box<Saving>>,
    drain: Option<Box<Drain>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It ends unless it accepts its first command, which has until this time to come.
    New(Instant),
    Running,
    /// In these it takes no more steps, and waits for the last to be saved.
    Ending,
    /// Since this time.
    Moving(Instant),
}

/// Each of these runs the entity's code at most once, so a commit can hold whatever follows it.
enum Step {
    /// A command, who waits for its answer, and when it arrived, plus any time lost since.
    Ask(Ask, oneshot::Sender<Answer>, Instant),
    Leave(Leave, Option<oneshot::Sender<Answer>>),
    CatchUp(Caller, Position, oneshot::Sender<Answer>),
    EndSeat(UserId, ConnectionId, CloseReason),
    NodeDied(NodeId),
    Finished(Finished),
    Timer,
    Drain(Instant),
    Restored(Restored),
}

impl EntityActor {
    fn env(&self) -> &Arc<Environment> {
        &self.members.server.context.env
    }

    fn backplane(&self) -> &Arc<dyn Backplane> {
        &self.members.server.context.backplane
    }

    fn waits_for_io(&self) -> bool {
        self.members.io.commits > 0 || self.members.io.is_full()
    }

    /// A saved entity stands still while its node cannot be sure that it has the only copy.
    fn may_step(&self) -> bool {
        let may_save = |it: &Saving| it.has_room() && self.backplane().is_serving();
        self.entity.is_some()
            && matches!(self.phase, Phase::New(_) | Phase::Running)
            && !self.waits_for_io()
            && self.saving.as_deref().is_none_or(may_save)
    }

    /// Takes the queued steps for as long as it may, and sees to what follows from them.
    fn run(&mut self, ctx: &mut Context<Self>) {
        self.make_up_lost_time();
        while self.may_step()
            && let Some(step) = self.queue.pop_front()
        {
            self.take(step);
        }
        self.look_for_a_home(ctx);
        self.save(ctx);
        if self.saving.as_ref().is_none_or(|it| it.is_settled()) {
            match self.phase {
                Phase::Ending => self.end(Ending::Empty),
                Phase::Moving(_) => self.move_out(ctx),
                Phase::New(_) | Phase::Running => {}
            }
        }
        match self.entity {
            Some(_) => self.set_timer(ctx),
            None => ctx.stop(),
        }
    }

    fn take(&mut self, step: Step) {
        if let Some(saving) = &mut self.saving {
            saving.remember(&step);
        }
        match step {
            Step::Ask(ask, asker, arrived) => self.handle_command(ask, asker, arrived),
            Step::Leave(leave, asker) => {
                self.reply = asker.map(Reply::confirmation);
                self.handle_leave(leave);
            }
            Step::CatchUp(caller, seen, asker) => return self.catch_up(caller, seen, asker),
            Step::EndSeat(user, id, reason) => self.handle_end_of_reservation(&user, id, reason),
            Step::NodeDied(node) => self.handle_node_death(node),
            Step::Finished(Finished { undone, .. }) if undone.is_cancelled() => return,
            Step::Finished(Finished { then, .. }) => self.handle_finished(then),
            Step::Timer => self.handle_timer(),
            Step::Drain(deadline) => self.run_hook(Hook::Draining(deadline)),
            Step::Restored(how) => {
                if let Some(restored) = self.saving.as_ref().map(|it| it.kind.restored) {
                    self.call(|entity, members| restored(entity, how, members));
                }
            }
        }
        match self.members.io.commits {
            0 => self.finish_step(),
            _ => self.start_commit(),
        }
    }

    fn handle_finished(&mut self, then: Continuation) {
        match then {
            Continuation::Spawn(then) => drop(self.call(|entity, members| then(entity, members))),
            Continuation::Commit(then) => {
                self.members.io.commits -= 1;
                let held = self.members.updates.len();
                if let Some(outcome) = self.call(|entity, members| then(entity, members)) {
                    self.handle_commit(&outcome, held);
                }
            }
        }
    }

    fn run_hook(&mut self, hook: Hook<'_>) {
        self.call(|entity, members| entity.run(hook, members));
    }

    /// Runs the entity's code. `None` after a panic, which ends the entity.
    fn call<T>(
        &mut self,
        code: impl FnOnce(&mut dyn ErasedEntity, &mut EntityMembers) -> T,
    ) -> Option<T> {
        let entity = self.entity.as_deref_mut()?;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = code(entity, &mut self.members);
            self.timer
                .follow(entity.next_deadline(), entity.tick_interval());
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
}

impl Actor for EntityActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.look_for_dead_nodes(ctx);
        self.run(ctx);
    }
}

impl Handler<EntityMessage> for EntityActor {
    type Result = ();

    fn handle(&mut self, message: EntityMessage, ctx: &mut Context<Self>) {
        match message {
            EntityMessage::Call(Call::Ask(ask), asker) => self.queue_command(ask, asker),
            EntityMessage::Call(Call::Leave(leave), asker) => {
                let mut asker = Some(self.once_recorded(&leave.user, asker));
                // No cleanup waits for a database. A successor's commands still come after this.
                if let Some(asker) = asker.take_if(|_| self.waits_for_io()) {
                    let _ = asker.send(Ok(None));
                }
                self.queue.push_back(Step::Leave(leave, asker));
            }
            EntityMessage::Call(Call::CatchUp(caller, seen), asker) => {
                self.catch_up(caller, seen, asker);
            }
            EntityMessage::EndSeat(user, id, reason) => {
                self.queue.push_back(Step::EndSeat(user, id, reason));
            }
            EntityMessage::Report(query, answer) => {
                if let Some(report) = self.report(&query) {
                    let _ = answer.send(report);
                }
            }
            EntityMessage::NodeNews(NodeNews::Died(node)) => {
                self.queue.push_back(Step::NodeDied(node));
            }
            EntityMessage::NodeNews(NodeNews::Resynchronized) => {
                self.recipients.tell_positions();
                self.send_parcels();
            }
            EntityMessage::NodeNews(news) => match (news, self.saving.is_some()) {
                (NodeNews::CutOff, true) => {}
                (_, true) => self.abandon(),
                (_, false) => self.end(Ending::ClusterLost),
            },
            EntityMessage::BeginDrain(deadline) => self.begin_drain(deadline),
        }
        self.run(ctx);
    }
}

impl Handler<Finished> for EntityActor {
    type Result = ();

    fn handle(&mut self, finished: Finished, ctx: &mut Context<Self>) {
        self.make_up_lost_time();
        match finished.then {
            Continuation::Commit(_) => self.take(Step::Finished(finished)),
            Continuation::Spawn(_) => self.queue.push_back(Step::Finished(finished)),
        }
        self.run(ctx);
    }
}
