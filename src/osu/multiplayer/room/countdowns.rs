//! The countdowns that members see: at most one of each kind.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Outcome, Room};
use crate::Deadline;
use crate::osu::{
    multiplayer::{
        limits,
        refusal::Refusal,
        types::{Countdown, Remaining, UserState},
    },
    wire::TimeSpan,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    MatchStart,
    ForceGameplayStart,
    ServerShuttingDown,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Running {
    pub id: i32,
    pub kind: Kind,
    deadline: Deadline,
}

impl Running {
    fn as_of(self, now: Instant) -> Countdown {
        let remaining = Remaining {
            id: self.id,
            time_remaining: self.deadline.saturating_duration_since(now).into(),
        };
        match self.kind {
            Kind::MatchStart => Countdown::MatchStart(remaining),
            Kind::ForceGameplayStart => Countdown::ForceGameplayStart(remaining),
            Kind::ServerShuttingDown => Countdown::ServerShuttingDown(remaining),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Countdowns {
    running: Vec<Running>,
    last_id: i32,
}

impl Countdowns {
    pub(super) fn deadlines(&self) -> impl Iterator<Item = Deadline> {
        self.running.iter().map(|it| it.deadline)
    }

    pub(super) fn as_of(&self, now: Instant) -> Vec<Countdown> {
        self.running.iter().map(|it| it.as_of(now)).collect()
    }

    pub(super) fn find(&self, wanted: impl Fn(&Running) -> bool) -> Option<Running> {
        self.running.iter().copied().find(wanted)
    }
}

/// Checks a length that a client chose.
pub(super) fn length(span: TimeSpan) -> Outcome<Duration> {
    let length = span.to_duration().filter(|&it| it <= limits::COUNTDOWN);
    length.ok_or(Refusal::BadCountdown)
}

impl Room {
    /// Shows members how long the room has left at most. Nothing else changes.
    pub(super) fn handle_drain(&mut self, deadline: Instant) {
        let left = deadline.saturating_duration_since(self.now.instant);
        self.start_countdown(Kind::ServerShuttingDown, left);
    }

    /// The server that was shutting down no longer has the room. A crash sets the other countdowns
    /// back to the last save, so members are told what is left of them.
    pub(super) fn handle_restore(&mut self, crashed: bool) {
        self.stop_countdown(Kind::ServerShuttingDown);
        for running in self.countdowns.running.iter().filter(|_| crashed) {
            self.effects.announce_stop(running.id);
            self.effects.announce_start(running.as_of(self.now.instant));
        }
    }

    pub(super) fn count_down(&mut self, caller: i32, span: TimeSpan) -> Outcome {
        self.require_host(caller)?;
        Refusal::CountdownDuringPlay.when(!self.is_open())?;
        Refusal::CountdownWithAutoStart.when(self.auto_start().is_some())?;
        self.start_countdown(Kind::MatchStart, length(span)?);
        Ok(())
    }

    pub(super) fn cancel_countdown(&mut self, caller: i32, id: i32) -> Outcome {
        self.require_host(caller)?;
        if let Some(Running { kind, .. }) = self.countdowns.find(|it| it.id == id) {
            // A change of settings stops the countdown, so the current settings show whether it
            // was started by hand.
            let is_manual = kind == Kind::MatchStart && self.auto_start().is_none();
            Refusal::UnstoppableCountdown.when(!is_manual)?;
            self.stop_countdown(kind);
        }
        Ok(())
    }

    pub(super) fn count_down_automatically(&mut self) {
        let running = self.countdowns.find(|it| it.kind == Kind::MatchStart);
        if let Some(length) = self.auto_start()
            && running.is_none()
            && self.has_item_to_play()
            && self.count(UserState::Ready) > 0
        {
            self.start_countdown(Kind::MatchStart, length);
        }
    }

    pub(super) fn start_countdown(&mut self, kind: Kind, length: Duration) {
        self.stop_countdown(kind);
        self.countdowns.last_id = self.countdowns.last_id.wrapping_add(1);
        let running = Running {
            id: self.countdowns.last_id,
            kind,
            deadline: (self.now.instant + length).into(),
        };
        self.countdowns.running.push(running);
        self.effects.announce_start(running.as_of(self.now.instant));
    }

    pub(super) fn stop_countdown(&mut self, kind: Kind) {
        for Running { id, .. } in self.countdowns.running.extract_if(.., |it| it.kind == kind) {
            self.effects.announce_stop(id);
        }
    }

    pub(super) fn expire_countdowns(&mut self) {
        let now = self.now.instant;
        while let Some(Running { kind, .. }) = self.countdowns.find(|it| *it.deadline <= now) {
            self.stop_countdown(kind);
            match kind {
                Kind::MatchStart if !self.has_item_to_play() => {}
                Kind::MatchStart if self.count(UserState::Ready) == 0 => self.finish_item(),
                Kind::MatchStart => self.begin_loading(),
                Kind::ForceGameplayStart => self.end_loading(),
                Kind::ServerShuttingDown => {}
            }
        }
    }

    fn auto_start(&self) -> Option<Duration> {
        let length = self.settings.auto_start_duration.to_duration();
        length.filter(|length| !length.is_zero())
    }
}
