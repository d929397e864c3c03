//! What makes a room take a step, and which mode takes it first.

use tokio::time::Instant;

use crate::osu::multiplayer::{
    command::{Command, Reply},
    referee::command::{RefereeCommand, RefereeError},
    refusal::Refusal,
    room::ranked::{Findings, RankedMatch},
    room::{Now, Room},
};

#[derive(Clone)]
pub(super) enum Input {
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

    pub fn run(self, room: &mut Room, now: Now) -> Result<Reply, Refusal> {
        let outcome = if room.is_ranked() {
            room.play_ranked(now, |game, room| self.run_ranked(game, room, now))
        } else if room.referees().is_some() {
            room.run_tournament(self.caller(), now, |tournament, room| match self {
                Self::Command(caller, command) => tournament.handle(room, caller, command, dice),
                Self::Lost(user) => tournament.handle(room, user, Command::Leave, dice),
                other => other.run_standard(room, now),
            })
        } else {
            Some(self.run_standard(room, now))
        };
        outcome.unwrap_or(Ok(Reply::Done))
    }

    fn run_ranked(
        self,
        game: &mut RankedMatch,
        room: &mut Room,
        now: Now,
    ) -> Result<Reply, Refusal> {
        match self {
            Self::Command(caller, command) if !matches!(command, Command::Referee(_)) => {
                return game.handle(room, caller, command);
            }
            Self::Lost(user) => game.handle_lost_player(room, user),
            Self::Timer => game.handle_timer(room),
            Self::Retry => game.handle_retry(room),
            Self::Restored { crashed: true } => game.handle_crash(room),
            Self::Scores(found) => game.handle_findings(room, found),
            other => return other.run_standard(room, now),
        }
        Ok(Reply::Done)
    }

    fn run_standard(self, room: &mut Room, now: Now) -> Result<Reply, Refusal> {
        use RefereeCommand::{AddReferee, RemoveReferee};
        match self {
            Self::Command(_, Command::Referee(AddReferee { .. } | RemoveReferee(_))) => {
                return Err(RefereeError::NotHost.into());
            }
            Self::Command(_, Command::Referee(_)) => return Err(RefereeError::NotReferee.into()),
            Self::Command(caller, command) => return room.handle(caller, command, now, dice),
            Self::Open(host) => return room.handle(host, Command::Describe, now, dice),
            Self::Lost(user) => return room.handle(user, Command::Leave, now, dice),
            Self::Timer => room.handle_timer(now),
            Self::Retry => room.handle_retry(),
            Self::Restored { crashed } => room.handle_restore(crashed, now),
            Self::Drain(deadline) => room.handle_drain(deadline, now),
            Self::Scores(_) => {}
        }
        Ok(Reply::Done)
    }
}

fn dice(max: u32) -> u32 {
    rand::random_range(1..=max)
}
