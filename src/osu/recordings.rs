//! What the spectator hub hands to a store of scores: the recordings of one connection's plays.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::pacing::Limiter;
use super::spectator::SpectatorHub;
use super::wire::spectator::SpectatorEvent::UserScoreProcessed;
use super::wire::spectator::{FrameDataBundle, Statistics};
use crate::{Connection, HubError, ServerHandle, TokenBucket};

/// The rate limit on plays that are recorded. Each leaves a task behind that may query for a while.
const PLAYS: TokenBucket = TokenBucket::new(100, Duration::from_millis(500));

/// How long a player's next connection waits for the plays of the previous one.
const HANDED_OVER_WITHIN: Duration = Duration::from_secs(3);

/// What the web service gave the game to submit one score with.
pub(super) type ScoreToken = i64;

/// Is called with a score's id once the web service has processed it.
pub(super) type OnProcessed = Box<dyn FnOnce(i64)>;

/// Turns plays into replays, and learns when their scores are processed.
pub(super) trait ScoreStore: Send + Sync {
    /// Starts a play's recording, or goes on with one that a disconnect interrupted.
    fn record(&self, user: i32, token: ScoreToken, server: &ServerHandle) -> Box<dyn Recording>;
}

/// One play on one connection. No method waits. Dropping it interrupts the play.
pub(super) trait Recording {
    /// Says what is being played. Only the first call has an effect.
    fn describe(&mut self, setup: PlaySetup);

    fn add(&mut self, bundle: &FrameDataBundle);

    fn finish(self: Box<Self>, on_processed: OnProcessed);

    /// Interrupts the play. The channel closes when there is no more reason to keep its player from
    /// going on with it elsewhere.
    fn interrupt(self: Box<Self>) -> oneshot::Receiver<()>;
}

/// What is known of a play when it begins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PlaySetup {
    /// Empty, as is the checksum, if the backend was away.
    pub username: String,
    pub ruleset: i32,
    pub beatmap_id: i32,
    pub checksum: String,
    pub maximum_statistics: Statistics,
}

/// A server's [`ScoreStore`], and how fast each user may add to it.
pub(super) struct Scores {
    store: Arc<dyn ScoreStore>,
    plays: Limiter,
}

impl Scores {
    pub fn new(store: Arc<dyn ScoreStore>) -> Self {
        let plays = Limiter::new(PLAYS);
        Self { store, plays }
    }
}

/// One connection's recordings. It stays empty if the server has no [`ScoreStore`].
pub(super) struct Recordings {
    user: i32,
    open: Vec<(ScoreToken, Box<dyn Recording>)>,
    has_recorded: bool,
    has_joined_group: bool,
}

type Player = Connection<SpectatorHub>;

/// A group that holds only this connection, so that a recording's task can send to it.
fn scores_of(player: &Player) -> String {
    format!("scores:{}", player.id())
}

impl Recordings {
    pub fn new(user: i32) -> Self {
        Self {
            user,
            open: Vec::new(),
            has_recorded: false,
            has_joined_group: false,
        }
    }

    /// Applies the rate limit on plays, and joins the group that is told of processed scores.
    pub async fn prepare(&mut self, player: &Player) -> Result<(), HubError> {
        let Some(scores) = &player.shared().scores else {
            return Ok(());
        };
        scores.plays.pace(player.user(), 1).await;
        if !self.has_joined_group {
            player.join(&scores_of(player)).await?;
            self.has_joined_group = true;
        }
        Ok(())
    }

    pub fn begin(&mut self, player: &Player, token: ScoreToken, setup: PlaySetup) {
        if self.get(token).is_none() {
            self.start(player, token);
        }
        if let Some(recording) = self.get(token) {
            recording.describe(setup);
        }
    }

    /// After a reconnect, the game may send a play's frames before it begins that play again. So
    /// a connection's first token is recorded even if it has not been begun.
    pub fn add(&mut self, player: &Player, token: ScoreToken, bundle: &FrameDataBundle) {
        if !self.has_recorded {
            self.start(player, token);
        }
        if let Some(recording) = self.get(token) {
            recording.add(bundle);
        }
    }

    pub fn finish(&mut self, player: &Player, token: ScoreToken) {
        let user = self.user;
        for (_, recording) in self.open.extract_if(.., |(open, _)| *open == token) {
            let (clients, group) = (player.clients().clone(), scores_of(player));
            recording.finish(Box::new(move |score| {
                clients.to_group(&group, UserScoreProcessed(user, score));
            }));
        }
    }

    /// Interrupts the open plays, and waits until any node can go on with them.
    pub async fn hand_over(self) {
        let all = self.open.into_iter().map(|(_, it)| it.interrupt());
        let _ = timeout(HANDED_OVER_WITHIN, join_all(all)).await;
    }

    fn start(&mut self, player: &Player, token: ScoreToken) {
        self.has_recorded = true;
        if let Some(scores) = &player.shared().scores {
            let recording = scores.store.record(self.user, token, player.server());
            self.open.push((token, recording));
        }
    }

    fn get(&mut self, token: ScoreToken) -> Option<&mut Box<dyn Recording>> {
        let found = self.open.iter_mut().find(|(open, _)| *open == token);
        found.map(|(_, recording)| recording)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;
    use crate::osu::{Services, World};
    use crate::testing::TestServer;
    use crate::{Config, Server};

    struct Unused;

    impl ScoreStore for Unused {
        fn record(&self, _: i32, _: ScoreToken, _: &ServerHandle) -> Box<dyn Recording> {
            unreachable!("a play with no token is not recorded")
        }
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_user_who_begins_play_after_play_is_slowed_to_two_a_second() {
        let mut services = Services::new(World::default());
        services.scores = Some(Arc::new(Unused));
        let server = TestServer::start(services.add_hubs(Server::new(Config::default()))).await;
        let mut player = server.login("7").join("spectator").await;
        let (began, state) = (Instant::now(), json!({"beatmapId": 75, "rulesetId": 0}));
        for _ in 0..110 {
            player.call_ok("BeginPlaySessionV2", ((), &state)).await;
        }
        assert_eq!(began.elapsed().as_secs_f64().round(), 5.0);
    }
}
