//! The entity's one timer. Time in which the node could not serve is not charged to the members.

use std::time::Duration;

use actix::{AsyncContext, Context, SpawnHandle};
use tokio::time::Instant;

use super::{EntityActor, Phase, Step};

/// How often an entity that is held up, or wants to move, looks whether it can go on.
const POLL: Duration = Duration::from_millis(100);

pub(super) struct Timer {
    /// What the entity's `next_deadline` gave after its last step.
    deadline: Option<Instant>,
    /// The time that the node has lost since that deadline was set.
    postponed: Duration,
    /// All that the node had lost when the entity last looked.
    lost_time: Duration,
    /// When the entity last found that the node had lost time.
    pub resumed: Instant,
    alarm: Option<(Instant, SpawnHandle)>,
}

impl Timer {
    pub fn new(lost_time: Duration) -> Self {
        Self {
            deadline: None,
            postponed: Duration::ZERO,
            lost_time,
            resumed: Instant::now(),
            alarm: None,
        }
    }

    pub fn follow(&mut self, deadline: Option<Instant>) {
        if self.deadline != deadline {
            (self.deadline, self.postponed) = (deadline, Duration::ZERO);
        }
    }

    fn due(&self) -> Option<Instant> {
        self.deadline?.checked_add(self.postponed)
    }
}

impl EntityActor {
    pub(super) fn make_up_lost_time(&mut self) {
        let lost_time = self.backplane().lost_time();
        let lost = lost_time.saturating_sub(self.timer.lost_time);
        if !lost.is_zero() {
            (self.timer.lost_time, self.timer.resumed) = (lost_time, Instant::now());
            self.timer.postponed += lost;
            self.members.origin += lost;
            // Their reservations last longer too.
            let table = self.members.table();
            let away = table
                .users()
                .filter(|user| table.away_until(user).is_some());
            self.members.changed.extend(Vec::from_iter(away.cloned()));
        }
    }

    /// When the next step is due that nobody has asked for.
    fn next_step(&self) -> Option<Instant> {
        let expiry = self.members.table().next_expiry();
        let expiry = expiry.map(|(age, ..)| self.members.origin + age);
        let first_command = match self.phase {
            Phase::New(by) => Some(by),
            _ => None,
        };
        [self.timer.due(), expiry, first_command]
            .into_iter()
            .flatten()
            .min()
    }

    /// An alarm that is early does no harm, so one is replaced only by an earlier one.
    pub(super) fn set_timer(&mut self, ctx: &mut Context<Self>) {
        let poll = || Instant::now() + POLL;
        let save = self.saving.as_ref().and_then(|it| it.next_due());
        let step = self
            .next_step()
            .or_else(|| self.queue.front().map(|_| poll()));
        let mut next = step.into_iter().chain(save).min();
        if !self.may_step() || !self.backplane().is_serving() {
            next = next.map(|_| poll());
        }
        let moving = (self.drain.is_some() && self.saving.is_some()).then(poll);
        let next = next.into_iter().chain(moving).min();
        if let Some(at) = next.filter(|at| self.timer.alarm.is_none_or(|(set, _)| *at < set)) {
            let alarm = ctx.run_later(at.saturating_duration_since(Instant::now()), Self::wake);
            if let Some((_, later)) = self.timer.alarm.replace((at, alarm)) {
                ctx.cancel_future(later);
            }
        }
    }

    fn wake(&mut self, ctx: &mut Context<Self>) {
        self.timer.alarm = None;
        self.make_up_lost_time();
        let is_due = self.next_step().is_some_and(|at| at <= Instant::now());
        let is_queued = || self.queue.iter().any(|step| matches!(step, Step::Timer));
        if is_due && self.backplane().is_serving() && !is_queued() {
            self.queue.push_back(Step::Timer);
        }
        self.run(ctx);
    }

    pub(super) fn handle_timer(&mut self) {
        let now = Instant::now();
        if matches!(self.phase, Phase::New(by) if by <= now) {
            (self.phase, self.outlives_members) = (Phase::Running, false);
        } else if self.end_expired_seat() {
            self.queue.push_front(Step::Timer);
        } else if self.timer.due().is_some_and(|due| due <= now) {
            self.call(|entity, members| entity.timer(members));
        }
    }
}
