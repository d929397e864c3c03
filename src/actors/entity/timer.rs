//! The entity's one timer. Time in which the node could not serve, or the store could not save,
//! is not charged to the members.

use std::time::Duration;

use actix::{AsyncContext, Context, SpawnHandle};
use tokio::time::Instant;

use super::saving::STALL;
use super::{EntityActor, Phase, Step};
use crate::hub::Hook;

/// How often an entity that is held up, or wants to move, looks whether it can go on.
const POLL: Duration = Duration::from_millis(100);
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Timer {
    /// What the entity's `next_deadline` gave after its last step.
    deadline: Option<Instant>,
    /// The time that has been lost since that deadline was set.
    pub postponed: Duration,
    /// After a restore, by how much the old copy had postponed it.
    pub first_postponed: Duration,
    /// All that the node had lost when the entity last looked.
    lost_time: Duration,
    /// When the entity last found that it had lost time.
    counted: Instant,
    /// How often the entity ticks, and when it does next.
    ticks: Option<(Duration, Instant)>,
    /// After a restore, when the tick is due that the old copy was waiting for.
    pub first_tick: Option<Instant>,
    has_ticked: bool,
    /// A seat or the deadline is due, and has waited for one tick. Late ticks would never let it go.
    has_waited: bool,
    alarm: Option<(Instant, SpawnHandle)>,
}

impl Timer {
    pub fn new(lost_time: Duration) -> Self {
        Self {
            deadline: None,
            postponed: Duration::ZERO,
            first_postponed: Duration::ZERO,
            lost_time,
            counted: Instant::now(),
            ticks: None,
            first_tick: None,
            has_ticked: false,
            has_waited: false,
            alarm: None,
        }
    }

    pub fn follow(&mut self, deadline: Option<Instant>, tick_interval: Option<Duration>) {
        let interval = tick_interval.map(|it| it.clamp(SHORTEST_TICK, LONGEST_TICK));
        let first_tick = self.first_tick.take();
        if self.ticks.map(|(interval, _)| interval) != interval {
            self.ticks = interval.map(|it| (it, first_tick.unwrap_or(Instant::now() + it)));
        }
        let postponed = std::mem::take(&mut self.first_postponed);
        if self.deadline != deadline {
            (self.deadline, self.postponed) = (deadline, postponed);
        }
    }

    /// An entity that ticks shows its views after each tick, and any other after each step.
    pub fn take_views_due(&mut self) -> bool {
        std::mem::take(&mut self.has_ticked) || self.ticks.is_none()
    }

    /// If a tick is due, moves on to the next that is not, and gives how many that skips.
    fn take_tick(&mut self, now: Instant) -> Option<u32> {
        let (interval, next) = self.ticks.as_mut().filter(|(_, next)| *next <= now)?;
        let skipped = (now - *next).div_duration_f64(*interval) as u32;
        *next += interval.saturating_mul(skipped.saturating_add(1));
        self.has_ticked = true;
        Some(skipped)
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.ticks.map(|(_, next)| next).or(self.first_tick)
    }

    fn due(&self) -> Option<Instant> {
        self.deadline?.checked_add(self.postponed)
    }
}

impl EntityActor {
    pub(super) fn make_up_lost_time(&mut self) {
        let lost_time = self.backplane().lost_time();
        let stalled = match self.phase {
            Phase::Moving(since) => Some(since + STALL),
            _ => self.saving.as_ref().and_then(|it| it.stalled_since()),
        };
        let stalled = stalled.map(|since| since.max(self.timer.counted).elapsed());
        // The two overlap, since no save ends while the node does not serve.
        let lost = lost_time.saturating_sub(self.timer.lost_time);
        let lost = lost.max(stalled.unwrap_or_default());
        if !lost.is_zero() {
            (self.timer.lost_time, self.timer.counted) = (lost_time, Instant::now());
            self.timer.postponed += lost;
            self.timer
                .ticks
                .iter_mut()
                .for_each(|(_, next)| *next += lost);
            self.members.origin += lost;
            if let Phase::New(by) = &mut self.phase {
                *by += lost;
            }
            for step in &mut self.queue {
                if let Step::Ask(.., arrived) = step {
                    *arrived = self.timer.counted.min(*arrived + lost);
                }
            }
            // Their reservations last longer too.
            let table = self.members.table();
            let away = table.users().filter(|user| {
                table.away_until(user).is_some() && !self.members.changed.contains(user)
            });
            self.members.changed.extend(Vec::from_iter(away.cloned()));
        }
    }

    /// When the next step is due that nobody has asked for.
    pub(super) fn next_step(&self) -> Option<Instant> {
        if let Phase::New(by) = self.phase {
            return Some(by);
        }
        let steps = [self.next_deadline(), self.timer.next_tick()];
        steps.into_iter().flatten().min()
    }

    /// The entity's own, or that of a held seat.
    fn next_deadline(&self) -> Option<Instant> {
        let expiry = self.members.table().next_expiry();
        let expiry = expiry.map(|(age, ..)| self.members.origin + age);
        self.timer.due().into_iter().chain(expiry).min()
    }

    /// An alarm that is early does no harm, so one is replaced only by an earlier one.
    pub(super) fn set_timer(&mut self, ctx: &mut Context<Self>) {
        let poll = || Instant::now() + POLL;
        let step = self.next_step();
        let save = self
            .saving
            .as_ref()
            .and_then(|it| it.next_due(step.is_some()));
        let step = step.or_else(|| self.queue.front().map(|_| poll()));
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
            self.phase = Phase::Ending;
        } else if !std::mem::take(&mut self.timer.has_waited)
            && let Some(skipped) = self.timer.take_tick(now)
        {
            self.timer.has_waited = self.next_deadline().is_some_and(|at| at <= now);
            if skipped > 0 {
                self.env().metrics.late_ticks.inc_by(skipped.into());
            }
            self.run_hook(Hook::Tick);
        } else if self.end_expired_seat() {
            self.queue.push_front(Step::Timer);
        } else if self.timer.due().is_some_and(|due| due <= now) {
            self.run_hook(Hook::Timer);
        }
    }
}
