//! A player's calls: beginning a play, sending its frames, and ending it.

use std::sync::Arc;
use std::time::Duration;

use super::{Shared, SpectatorHub, stream_of};
use crate::osu::RULESETS;
use crate::osu::recordings::{PlaySetup, Recordings, ScoreToken};
use crate::osu::wire::spectator::SpectatorEvent::{
    self, UserBeganPlaying, UserFinishedPlaying, UserSentFrames,
};
use crate::osu::wire::spectator::{FrameDataBundle, PlayState, SpectatorState};
use crate::{Connection, HubError, TokenBucket, Work};

/// How many score tokens a connection keeps. The game may begin a retry before it has ended the
/// previous attempt.
const MAX_OPEN_TOKENS: usize = 2;

/// The rate limit on bytes sent to each watcher. The burst is a quarter of an outbound queue.
pub(super) const STREAM: TokenBucket = TokenBucket::new(256 * 1024, Duration::from_nanos(800));

/// What only a connection that plays needs.
pub(super) struct Plays {
    current: Option<Play>,
    /// The tokens of plays that have begun and not ended, oldest first. Each connection keeps its
    /// own, so nobody can act on another's token.
    open_tokens: Vec<ScoreToken>,
    /// The token of an older game's play. Its other calls name none.
    implied_token: Option<ScoreToken>,
    pub recordings: Recordings,
}

/// A play that watchers have been told of.
struct Play {
    state: Arc<SpectatorState>,
    work: Work,
}

impl SpectatorHub {
    fn plays(&mut self) -> &mut Plays {
        let user = self.user;
        self.plays.get_or_insert_with(|| {
            Box::new(Plays {
                current: None,
                open_tokens: Vec::new(),
                implied_token: None,
                recordings: Recordings::new(user),
            })
        })
    }

    pub(super) async fn begin(
        &mut self,
        connection: &Connection<Self>,
        token: Option<ScoreToken>,
        state: Option<SpectatorState>,
    ) -> Result<(), HubError> {
        self.begin_play(connection, token, state).await?;
        let plays = self.plays();
        if let Some(token) = token
            && plays.current.is_some()
            && !plays.open_tokens.contains(&token)
        {
            if plays.open_tokens.len() == MAX_OPEN_TOKENS {
                let oldest = plays.open_tokens.remove(0);
                plays.recordings.finish(connection, oldest);
            }
            plays.open_tokens.push(token);
        }
        Ok(())
    }

    pub(super) async fn begin_v1(
        &mut self,
        connection: &Connection<Self>,
        token: Option<ScoreToken>,
        state: Option<SpectatorState>,
    ) -> Result<(), HubError> {
        self.begin_play(connection, token, state).await?;
        let plays = self.plays();
        let token = token.filter(|_| plays.current.is_some());
        plays.set_implied_token(connection, token);
        Ok(())
    }

    async fn begin_play(
        &mut self,
        connection: &Connection<Self>,
        token: Option<ScoreToken>,
        state: Option<SpectatorState>,
    ) -> Result<(), HubError> {
        let state = state
            .filter(|state| state.is_valid() && state.has_only_known_judgements())
            .ok_or_else(|| invalid("state"))?;
        // The state counts twice: the play's end repeats it, and a disconnect cannot be delayed.
        pace_stream(connection, 2 * state.size_bound()).await;
        let Some(setup) = self.look_up(connection.shared(), &state).await? else {
            // No new play takes the old one's place, so watchers must be told that it is over.
            self.finish(connection, None);
            return Ok(());
        };
        self.plays().recordings.prepare(connection).await?;

        // The work is named by its token, so that a drain lets it resume after a reconnect.
        let name = token.map(|token| format!("play:{token}"));
        let work = match &self.plays().current {
            Some(play) => {
                connection
                    .begin_work_after(&play.work, name.as_deref())
                    .await?
            }
            None => connection.begin_work(name.as_deref()).await?,
        };
        let state = Arc::new(state);
        let began = UserBeganPlaying(self.user, state.clone());
        let farewell = self.finished(SpectatorState::clone(&state));
        connection.pin(&stream_of(self.user), began, farewell)?;
        let plays = self.plays();
        plays.current = Some(Play { state, work });
        if let Some(token) = token {
            plays.recordings.begin(connection, token, setup);
        }
        Ok(())
    }

    /// What is being played, or `None` if others could not watch it. A beatmap that is not online
    /// is no error, but watchers could not load it.
    async fn look_up(
        &self,
        Shared {
            backend, scores, ..
        }: &Shared,
        state: &SpectatorState,
    ) -> Result<Option<PlaySetup>, HubError> {
        let (Some(beatmap_id), Some(ruleset)) = (state.beatmap_id, state.ruleset_id) else {
            return Ok(None);
        };
        let found = tokio::try_join!(backend.user(self.user), backend.beatmap(beatmap_id));
        let (username, checksum) = match found {
            Ok((None, _)) => return Err(HubError::internal("the backend does not know this user")),
            Ok((_, None)) => return Ok(None),
            Ok((Some(user), Some(beatmap))) => (user.name, beatmap.checksum.unwrap_or_default()),
            // The game begins a play only once, so a refusal would cost it its replay.
            Err(_) if scores.is_some() => Default::default(),
            Err(error) => return Err(error),
        };
        if !RULESETS.contains(&ruleset) {
            return Err(invalid("ruleset"));
        }
        Ok(Some(PlaySetup {
            username,
            ruleset,
            beatmap_id,
            checksum,
            maximum_statistics: state.maximum_statistics.clone().unwrap_or_default(),
        }))
    }

    pub(super) async fn send_frames(
        &mut self,
        connection: &Connection<Self>,
        token: Option<ScoreToken>,
        bundle: Option<Box<FrameDataBundle>>,
    ) -> Result<(), HubError> {
        let bundle = bundle.filter(|bundle| bundle.is_valid());
        let bundle = bundle.ok_or_else(|| invalid("frame bundle"))?;
        pace_stream(connection, bundle.size_bound()).await;
        let plays = self.plays();
        if let Some(token) = token.or(plays.implied_token) {
            plays.recordings.add(connection, token, &bundle);
        }
        plays.require_open(token)?;
        let event = UserSentFrames(self.user, bundle);
        connection.clients().to_group(&stream_of(self.user), event);
        Ok(())
    }

    pub(super) async fn send_frames_v1(
        &mut self,
        connection: &Connection<Self>,
        bundle: Option<Box<FrameDataBundle>>,
    ) -> Result<(), HubError> {
        self.send_frames(connection, None, bundle).await
    }

    pub(super) async fn end(
        &mut self,
        connection: &Connection<Self>,
        token: Option<ScoreToken>,
        outcome: PlayState,
    ) -> Result<(), HubError> {
        let plays = self.plays();
        plays.require_open(token)?;
        if let PlayState::Undefined(_) = outcome {
            return Err(invalid("state"));
        }
        let is_current = token.is_none() || token == plays.open_tokens.last().copied();
        plays.open_tokens.retain(|&open| Some(open) != token);
        if let Some(token) = token {
            plays.recordings.finish(connection, token);
        }
        if is_current && let Some(play) = &plays.current {
            let mut last = SpectatorState::clone(&play.state);
            last.state = outcome;
            self.finish(connection, Some(last));
        }
        Ok(())
    }

    pub(super) async fn end_v1(
        &mut self,
        connection: &Connection<Self>,
        last: Option<SpectatorState>,
    ) -> Result<(), HubError> {
        let last = last.filter(SpectatorState::is_valid);
        let last = last.ok_or_else(|| invalid("state"))?;
        pace_stream(connection, last.size_bound()).await;
        self.plays().set_implied_token(connection, None);
        self.finish(connection, Some(last));
        Ok(())
    }

    /// Ends the play, if there is one, in its `last` state or else as a disconnect would.
    fn finish(&mut self, connection: &Connection<Self>, last: Option<SpectatorState>) {
        if let Some(play) = self.plays().current.take() {
            connection.unpin(&stream_of(self.user), last.map(|last| self.finished(last)));
            play.work.finish();
        }
    }

    fn finished(&self, mut last: SpectatorState) -> SpectatorEvent {
        if last.state == PlayState::Playing {
            last.state = PlayState::Quit;
        }
        UserFinishedPlaying(self.user, Box::new(last))
    }
}

impl Plays {
    /// Also finishes the recording of the previous implied token, unless it is the same one.
    fn set_implied_token(&mut self, player: &Connection<SpectatorHub>, token: Option<ScoreToken>) {
        if let Some(old) = self.implied_token.filter(|&old| Some(old) != token) {
            self.recordings.finish(player, old);
        }
        self.implied_token = token;
    }

    fn require_open(&self, token: Option<ScoreToken>) -> Result<(), HubError> {
        if token.is_some_and(|token| !self.open_tokens.contains(&token)) {
            return Err(HubError::internal("the score token is not open"));
        }
        Ok(())
    }
}

async fn pace_stream(player: &Connection<SpectatorHub>, bytes: usize) {
    player.shared().stream.pace(player.user(), bytes).await;
}

/// The error for an argument that the game should never send. The reason goes to the log only,
/// because the game would show it to the player.
fn invalid(what: &str) -> HubError {
    HubError::internal(format!("the {what} is not valid"))
}
