//! What makes a room take a step, and which mode takes it first.

use tokio::time::Instant;

use super::{Now, Outcome, Room, StoreAnswer, ranked::Findings};
use crate::osu::multiplayer::command::{Command, Reply};

#[derive(Clone)]
pub(in crate::osu::multiplayer) enum Input {
    /// The first command, from this host.
    Open(i32),
    Command(i32, Command),
    /// This member's server has failed or stopped.
    Lost(i32),
    Timer,
    /// Another attempt at what could not be done without the store.
    Retry,
    /// The room has come from another process.
    Restored {
        crashed: bool,
    },
    /// The room's server exits at this time.
    Drain(Instant),
    /// What the store has of a round of ranked play, or `None` if it could not be read.
    Scores(Option<Findings>),
}

impl Input {
    pub fn caller(&self) -> Option<i32> {
        match self {
            Self::Open(caller) | Self::Command(caller, _) | Self::Lost(caller) => Some(*caller),
            _ => None,
        }
    }
}

impl Room {
    /// Takes one step. `answer` is what the store said of it.
    pub fn run(&mut self, input: Input, now: Now, answer: StoreAnswer) -> Outcome<Reply> {
        (self.now, self.answer) = (now, answer);
        if let Some(mut game) = self.ranked.take() {
            let outcome = game.run(self, input);
            game.follow_room(self);
            self.ranked = Some(game);
            outcome
        } else if let Some(mut tournament) = self.tournament.take() {
            let outcome = tournament.run(self, input);
            self.tournament = Some(tournament);
            outcome
        } else {
            self.run_standard(input)
        }
    }

    pub(super) fn run_standard(&mut self, input: Input) -> Outcome<Reply> {
        match input {
            Input::Command(caller, command) => return self.handle(caller, command),
            Input::Open(host) => return self.handle(host, Command::Describe),
            Input::Lost(user) => return self.handle(user, Command::Leave),
            Input::Timer => self.handle_timer(),
            // This makes up for a repeat of the last item that the store could not take.
            Input::Retry => self.apply_queue_mode(),
            Input::Restored { crashed } => self.handle_restore(crashed),
            Input::Drain(deadline) => self.handle_drain(deadline),
            Input::Scores(_) => {}
        }
        Ok(Reply::Done)
    }
}
