//! Keeps what a whole room sends within what its members can read.
//!
//! Each member has a rate limit of their own, but 128 of them together could still fill every
//! outbound queue. So a room that is over its rate refuses a command before running it, and the
//! hub repeats the command a moment later.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    command::{Command, Reply},
    entity::RoomEntity,
    referee::command::RefereeCommand,
    refusal::Refusal,
};
use crate::{Connection, EntityId, Hub, HubError, TokenBucket};

/// Bytes that a room sends to each member: 192 KiB at once, and 500 KB a second.
pub(super) const OUTPUT: TokenBucket = TokenBucket::new(192 * 1024, Duration::from_micros(2));
/// How far over that rate a room still runs the small commands that move a match on.
const MATCH_RESERVE: Duration = Duration::from_millis(750);
/// The pause before a command is repeated. It varies, so that no member is always last.
const RETRY_MILLISECONDS: std::ops::Range<u64> = 50..150;
/// After this long the member gets the refusal.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How far over its rate a room may be, and still run this command.
pub(super) fn allowance(command: &Command) -> Duration {
    match command {
        Command::Leave | Command::Nothing | Command::Describe | Command::Invite => Duration::MAX,
        Command::Referee(RefereeCommand::Leave | RefereeCommand::Close) => Duration::MAX,
        Command::PlayCard(_)
        | Command::DiscardCards(_)
        | Command::ChangeState(_)
        | Command::StartMatch
        | Command::AbortGameplay
        | Command::AbortMatch
        | Command::VoteToSkipIntro => MATCH_RESERVE,
        _ => Duration::ZERO,
    }
}

/// Asks a room, again and again while it is over its rate.
pub(super) async fn ask_room<H: Hub>(
    caller: &Connection<H>,
    room: EntityId,
    command: Command,
) -> Result<Option<Reply>, HubError> {
    let began = Instant::now();
    loop {
        match caller.ask::<RoomEntity>(room, command.clone()).await {
            Err(error) if error == Refusal::RoomBusy.into() && began.elapsed() < MAX_WAIT => {
                let pause = Duration::from_millis(rand::random_range(RETRY_MILLISECONDS));
                Box::pin(sleep(pause)).await;
            }
            Ok(Some(Reply::Closed)) => return Ok(None),
            answer => return answer,
        }
    }
}
