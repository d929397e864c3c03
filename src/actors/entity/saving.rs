//! A saved entity's steps are stored before anybody hears of them.
//!
//! Steps do not wait for the store: their output is held, and one save covers all that were taken
//! while the save before was under way. A step that changed nothing saves nothing.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::time::Instant;

use super::commands::MAX_QUEUE;
use super::output::Output;
use super::views::Views;
use super::{EntityActor, Phase, Step};
use crate::backplane::{SaveError, Update};
use crate::hub::{Ending, HubError, Image, Restored, SavedKind, Snapshot, Stage};
use crate::rules::ids::{ConnectionId, Stamp};

/// The pause after a save has been refused, if there was no command to fail.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A crash gives back the time since the last save, so an idle entity that waits for a deadline is
/// saved this often.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
/// When a save or a move holds steps back for this long, the entity and its clock stand still.
pub(super) const STALL: Duration = Duration::from_millis(250);

pub(super) struct Saving {
    pub kind: SavedKind,
    /// The entity after its latest step, or with a checkpoint, as it was last saved.
    latest: Point,
    /// `None` until the first command is saved.
    stored: Option<Point>,
    pub has_changed: bool,
    /// The output of the steps that are not stored yet.
    pub held: VecDeque<Output>,
    /// The departures among those steps, which are taken again if the steps are undone.
    departures: Vec<Step>,
    /// When the save began that is under way.
    began: Option<Instant>,
    /// The earliest time for the next save.
    pub not_before: Instant,
    /// The next save waits for these parcels, since it no longer holds their updates.
    pub sending: Option<BoxFuture<'static, ()>>,
    pub saved_at: Option<Stamp>,
    pub moved_at: Option<Stamp>,
}

/// Something to go back to: an image, and the origin that its times count from.
#[derive(Clone)]
struct Point(Image, Instant);

impl Saving {
    pub fn new(kind: SavedKind, image: Image, is_stored: bool, origin: Instant) -> Self {
        Self {
            kind,
            latest: Point(image.clone(), origin),
            stored: is_stored.then_some(Point(image, origin)),
            has_changed: is_stored,
            held: VecDeque::new(),
            departures: Vec::new(),
            began: None,
            not_before: Instant::now(),
            sending: None,
            saved_at: None,
            moved_at: None,
        }
    }

    pub fn save_now(&mut self) {
        (self.has_changed, self.not_before) = (true, Instant::now());
    }

    pub fn has_room(&self) -> bool {
        self.held.len() < MAX_QUEUE && self.stalled_since().is_none()
    }

    pub fn stalled_since(&self) -> Option<Instant> {
        let since = self.began.filter(|_| self.saves_each_step())? + STALL;
        (since <= Instant::now()).then_some(since)
    }

    pub fn is_settled(&self) -> bool {
        !self.has_changed && self.began.is_none() && self.held.is_empty()
    }

    /// When there is something to save or to send, unless a save is under way.
    pub fn next_due(&self, has_deadline: bool) -> Option<Instant> {
        match self.is_settled() {
            true => has_deadline.then(|| self.not_before + IDLE_INTERVAL),
            false => self.began.is_none().then_some(self.not_before),
        }
    }

    pub fn remember(&mut self, step: &Step) {
        let again = match step {
            _ if !self.saves_each_step() => return,
            Step::Leave(leave, _) => Step::Leave(leave.clone(), None),
            Step::EndSeat(user, id, reason) => Step::EndSeat(user.clone(), *id, *reason),
            _ => return,
        };
        self.departures.push(again);
    }

    fn saves_each_step(&self) -> bool {
        self.kind.checkpoint.is_zero()
    }
}

impl EntityActor {
    /// Finds out whether the step that has just run must be saved. False if it cannot be, and has
    /// been undone.
    pub(super) fn note_changes(&mut self) -> bool {
        let Some(saving) = &mut self.saving else {
            return true;
        };
        let members = &self.members;
        if !saving.saves_each_step() {
            if !members.changed.is_empty() {
                saving.not_before = Instant::now();
            }
            saving.has_changed = true;
            return true;
        }
        // Another node would repeat such a command after a crash, and its effects with it.
        let is_repeatable = self.reply.as_ref().is_some_and(|it| it.ticket.is_some());
        let has_effects = !members.updates.is_empty() || !members.io.unstarted.is_empty();
        saving.has_changed |= !members.changed.is_empty() || (is_repeatable && has_effects);
        let Err(error) = self.take_image(!members.changed.is_empty()) else {
            return true;
        };
        self.complain_unsaved(&error);
        let output = self.take_output();
        let is_command = is_command(&output);
        let latest = self.saving.as_ref().map(|it| it.latest.clone());
        self.fail([output], &error);
        match is_command {
            true => self.go_back(latest.filter(|_| !matches!(self.phase, Phase::New(_)))),
            false => self.end(Ending::Panicked),
        }
        false
    }

    fn complain_unsaved(&self, error: &HubError) {
        self.members.io.complainer()(format_args!("cannot be saved: {error}"));
    }

    /// Makes `latest` the entity as it is now.
    pub(super) fn take_image(&mut self, with_members: bool) -> Result<(), HubError> {
        let (Some(saving), Some(entity)) = (&mut self.saving, self.entity.as_deref_mut()) else {
            return Ok(());
        };
        let state = saving.kind.encode(entity, self.members.origin)?;
        let (Point(image, origin), has_changed) = (&mut saving.latest, &mut saving.has_changed);
        *origin = self.members.origin;
        if *image.state != state {
            (image.state, *has_changed) = (Arc::new(state), true);
        }
        if with_members {
            image.members = Arc::new(self.members.hubs.clone());
        }
        Ok(())
    }

    /// Starts a save if one is due, or releases the output that needs none.
    pub(super) fn save(&mut self, ctx: &mut Context<Self>) {
        let may_act = self.entity.is_some() && self.backplane().is_serving();
        let has_deadline = self.saving.is_some() && self.next_step().is_some();
        let Some(saving) = self.saving.as_mut().filter(|_| may_act) else {
            return;
        };
        saving.has_changed |= has_deadline && saving.not_before.elapsed() >= IDLE_INTERVAL;
        let saves_each_step = saving.saves_each_step();
        let is_due =
            saving.has_changed && saving.began.is_none() && saving.not_before <= Instant::now();
        if !saves_each_step || !(saving.has_changed || saving.began.is_some()) {
            saving.departures.clear();
            let held = take(&mut saving.held);
            self.release(held);
        }
        // In the middle of a commit, only the image of an earlier step can be saved.
        if is_due && (saves_each_step || self.members.io.commits == 0) {
            self.begin_save(ctx);
        }
    }

    fn begin_save(&mut self, ctx: &mut Context<Self>) {
        // An entity that saves each step has its image already.
        let has_image = self.saving.as_deref().is_none_or(Saving::saves_each_step);
        if !has_image && let Err(error) = self.take_image(true) {
            self.complain_unsaved(&error);
            return self.end(Ending::Panicked);
        }
        let stage = match self.phase {
            Phase::New(_) => Stage::New,
            _ => Stage::Running,
        };
        let snapshot = self.snapshot(stage);
        let (Some(saving), Some(claim)) = (&mut self.saving, &mut self.claim) else {
            return;
        };
        (saving.has_changed, saving.began) = (false, Some(Instant::now()));
        saving.not_before = Instant::now() + saving.kind.checkpoint;
        let may_fail = saving.held.iter().any(can_be_refused);
        let saved = snapshot.map(|snapshot| claim.save(snapshot, may_fail));
        let sending = OptionFuture::from(saving.sending.take());
        let saved = async {
            sending.await;
            saved.map_err(SaveError::Refused)?.await
        };
        let covered = (
            saving.latest.clone(),
            saving.held.len(),
            saving.departures.len(),
        );
        ctx.spawn(saved.into_actor(self).map(|saved, actor, ctx| {
            actor.make_up_lost_time();
            match saved {
                Ok(()) => actor.handle_saved(covered),
                Err(SaveError::Refused(error)) => actor.handle_refusal(&error),
                Err(SaveError::Superseded) => actor.abandon(),
            }
            actor.run(ctx);
        }));
    }

    pub(super) fn snapshot(&self, stage: Stage) -> Result<Vec<u8>, HubError> {
        let saving = self.saving.as_ref();
        let saving = saving.ok_or_else(|| HubError::internal("the entity is not saved"))?;
        let (Point(image, origin), feeds) = (saving.latest.clone(), &self.recipients.feeds);
        // The members on this node would not outlive a crash of it.
        let here = self.backplane().node_id();
        let is_far = |it: &ConnectionId| it.node != here || feeds.contains_key(it);
        let is_unsent = |update: &&Update| match update {
            Update::Admit(caller, ..) => is_far(&caller.connection),
            Update::Event(to, _) => to.iter().any(is_far),
            Update::End(connection, _) => is_far(connection),
        };
        let held = saving.held.iter().flat_map(|output| &output.updates);
        let snapshot = Snapshot {
            age: origin.elapsed(),
            until_tick: self.timer.next_tick().map(|at| at - Instant::now()),
            postponed: self.timer.postponed,
            feeds: Vec::from_iter(feeds.iter().map(|(id, feed)| (*id, feed.without_backlog()))),
            unsent: held.filter(is_unsent).cloned().collect(),
            answers: self.answers.clone(),
            ..Snapshot::new(&saving.kind, stage, image)
        };
        snapshot.to_bytes()
    }

    fn handle_saved(&mut self, (point, outputs, departures): (Point, usize, usize)) {
        let now = self.env().clock.now();
        if let Some(saving) = &mut self.saving {
            (saving.began, saving.stored, saving.saved_at) = (None, Some(point), Some(now));
            saving.departures.drain(..departures);
            let saved = Vec::from_iter(saving.held.drain(..outputs));
            self.release(saved);
        }
    }

    /// Commands fail, and are undone. Other steps cannot be refused, so they wait for the store.
    fn handle_refusal(&mut self, error: &HubError) {
        self.complain_unsaved(error);
        let Some(saving) = &mut self.saving else {
            return;
        };
        (saving.began, saving.has_changed) = (None, true);
        if !saving.held.iter().any(can_be_refused) {
            saving.not_before = Instant::now() + RETRY_PAUSE;
            return;
        }
        let (held, stored) = (take(&mut saving.held), saving.stored.clone());
        for departure in take(&mut saving.departures).into_iter().rev() {
            self.queue.push_front(departure);
        }
        let unfinished = self.take_output();
        for output in held.into_iter().chain([unfinished]) {
            match is_inputs(&output) {
                // Their connection sends them again.
                true => self.fail([output], &HubError::busy()),
                false => self.fail([output], error),
            }
        }
        self.go_back(stored);
    }

    /// Drops the events and the writes of some steps, and gives their callers the error.
    pub(super) fn fail(&mut self, outputs: impl IntoIterator<Item = Output>, error: &HubError) {
        for reply in outputs.into_iter().filter_map(|output| output.reply) {
            // A repeat of a command that is stored keeps its answer.
            let known = reply.ticket.and_then(|it| self.answers.find(it));
            let answer = known
                .filter(|_| !reply.has_run)
                .unwrap_or(Err(error.0.clone()));
            if let Some(ticket) = reply.ticket {
                self.answers.insert(ticket, answer.clone());
            }
            let _ = reply.asker.send(answer);
        }
    }

    /// Restores the entity in place. With nothing to go back to, it has refused its first command.
    fn go_back(&mut self, to: Option<Point>) {
        let (Some(saving), Some(Point(image, origin))) = (&mut self.saving, to) else {
            return self.end(Ending::Empty);
        };
        let Ok(entity) = saving
            .kind
            .restore(saving.kind.version, &image.state, origin)
        else {
            return self.end(Ending::Panicked);
        };
        self.members.hubs.clone_from(&image.members);
        saving.latest = Point(image, origin);
        (self.entity, self.members.io.commits) = (Some(entity), 0);
        self.members.io.drop_reads();
        self.views = Views::default();
        if let Phase::Ending | Phase::Moving(_) = self.phase {
            self.phase = Phase::Running;
        }
        let users = self.members.table().users().chain(self.reservations.keys());
        self.members.changed = users.cloned().collect();
        self.queue
            .push_front(Step::Restored(Restored { crashed: true }));
    }
}

fn is_command(output: &Output) -> bool {
    output.reply.as_ref().is_some_and(|reply| reply.has_run)
}

fn is_inputs(output: &Output) -> bool {
    let reply = output.reply.as_ref();
    reply.is_some_and(|reply| reply.before_last_input.is_some())
}

/// Nobody waits for an input, so nobody could be told that it was lost.
fn can_be_refused(output: &Output) -> bool {
    is_command(output) && !is_inputs(output)
}
