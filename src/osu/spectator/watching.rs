//! A watcher's calls: starting and ending to watch a player.

use std::time::Duration;

use super::{SpectatorHub, audience_of, stream_of};
use crate::osu::wire::spectator::SpectatorEvent::{UserEndedWatching, UserStartedWatching};
use crate::osu::wire::spectator::SpectatorUser;
use crate::{Connection, HubError, TokenBucket};

/// How many others one user may watch at once.
const MAX_WATCHED: usize = 128;

/// The rate limit on starts and ends of watching, which the players are told of.
pub(super) const WATCHES: TokenBucket =
    TokenBucket::new(2 * MAX_WATCHED as u32, Duration::from_millis(100));

impl SpectatorHub {
    pub(super) async fn start_watching(
        &mut self,
        connection: &Connection<Self>,
        player: i32,
    ) -> Result<(), HubError> {
        pace_watching(connection).await;
        let account = connection.shared().backend.user(self.user).await?;
        if account.as_ref().is_some_and(|account| account.restricted) {
            return Err(refusal("Can't spectate a user when restricted."));
        }
        let is_new = !self.watched.contains(&player);
        if is_new && self.watched.len() >= MAX_WATCHED {
            return Err(refusal(format!(
                "Can't spectate more than {MAX_WATCHED} users at once."
            )));
        }

        connection.watch(&stream_of(player)).await?;
        if is_new {
            self.watched.push(player);
        }
        // The player is not told of a watcher who has no name to show.
        let Some(account) = account else {
            return Ok(());
        };
        let started = UserStartedWatching([SpectatorUser {
            online_id: self.user,
            username: account.name,
        }]);
        connection.pin(&audience_of(player), started, UserEndedWatching(self.user))
    }

    pub(super) async fn end_watching(
        &mut self,
        connection: &Connection<Self>,
        player: i32,
    ) -> Result<(), HubError> {
        pace_watching(connection).await;
        let audience = audience_of(player);
        if let Some(index) = self.watched.iter().position(|&user| user == player) {
            self.watched.swap_remove(index);
            connection.leave(&stream_of(player));
            connection.unpin(&audience, None);
        } else {
            let ended = UserEndedWatching(self.user);
            connection.clients().to_group(&audience, ended);
        }
        Ok(())
    }
}

async fn pace_watching(watcher: &Connection<SpectatorHub>) {
    watcher.shared().watches.pace(watcher.user(), 1).await;
}

fn refusal(message: impl Into<String>) -> HubError {
    HubError::named("InvalidStateException", message)
}
