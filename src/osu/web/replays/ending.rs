//! What follows the end of a play: finding its score, storing its replay, and telling its player.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::osr::Replay;
use super::scoring::Counts;
use super::storage::Storage;
use super::track::Track;
use super::{PlayId, Replays};
use crate::Work;
use crate::osu::recordings::OnProcessed;
use crate::osu::web::database::{Database, Sql, sql};
use crate::osu::web::service::{Health, Outcome, ServiceError, persistently};
use crate::osu::web::writes::Write;

/// How long the game has to submit a score. The time starts again after an outage of MySQL.
const SUBMITTED_WITHIN: Duration = Duration::from_secs(30);

/// How long a player is still told of their score, if MySQL is away.
const PATIENCE: Duration = Duration::from_mins(10);

/// Ranked, approved, qualified and loved beatmaps have leaderboards, and so replays.
const BEATMAP: Sql = sql!(
    "SELECT osu_file_version, COALESCE(checksum, '') FROM osu_beatmaps
     WHERE beatmap_id = ? AND approved BETWEEN 1 AND 4"
);

const SCORE: Sql = sql!(
    "SELECT t.user_id, s.id, s.passed <> 0 AND s.has_replay = 0, COALESCE(b.version, ''),
         COALESCE(u.username, '')
     FROM score_tokens t JOIN scores s ON s.id = t.score_id
     LEFT JOIN osu_builds b ON b.build_id = s.build_id
     LEFT JOIN phpbb_users u ON u.user_id = t.user_id WHERE t.id = ?"
);

/// A play that has ended. As a write, it stores the play's replay if that deserves one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FinishedPlay {
    play: PlayId,
    track: Arc<Track>,
    ended: Timestamp,
    #[serde(skip)]
    score: Arc<OnceCell<Option<Score>>>,
    #[serde(skip)]
    file: OnceCell<Bytes>,
}

struct Score {
    replay: Arc<Replay>,
    /// Whether it passed, and has no replay yet.
    wants_replay: bool,
}

/// Where replays go.
pub(super) struct Archive {
    pub database: Database,
    pub storage: Storage,
    pub health: Health,
    /// Bounds how many replays are compressed or sent at a time.
    pub uploads: Semaphore,
    pub stored: Counter,
    pub lost: Counter,
}

impl Replays {
    pub(super) async fn end(&self, play: PlayId, track: Track, work: Arc<Work>, tell: OnProcessed) {
        if !(track.header.as_ref()).is_some_and(|it| Counts::of(it).has_a_hit()) {
            return;
        }
        let finished = FinishedPlay {
            play,
            track: Arc::new(track),
            ended: Timestamp::now(),
            score: Arc::default(),
            file: OnceCell::new(),
        };
        if let Some((_, writer)) = &self.archive {
            writer.add(finished.clone());
        }
        drop(work);
        let found = persistently(async || finished.score(&self.database).await);
        let Ok(Ok(Some(score))) = timeout(PATIENCE, found).await else {
            return;
        };
        let score = score.replay.score;
        drop(finished);
        if self.processed.wait_for(score).await {
            tell(score);
        }
    }
}

impl FinishedPlay {
    /// `None` if the play does not count, or its player submits no score.
    async fn score(&self, database: &Database) -> Outcome<Option<&Score>> {
        let found = self.score.get_or_try_init(|| self.find_score(database));
        Ok(found.await?.as_ref())
    }

    async fn find_score(&self, database: &Database) -> Outcome<Option<Score>> {
        let Self { play, track, .. } = self;
        let (Some(mut setup), Some(header)) = (track.setup.clone(), track.header.clone()) else {
            return Ok(None);
        };
        let Some((format, checksum)) = database.row(BEATMAP, (setup.beatmap_id,)).await? else {
            return Ok(None);
        };

        let (began, mut pause) = (Instant::now(), Duration::from_millis(100));
        let (owner, score, wants_replay, client_version, username): (i64, _, _, _, _) = loop {
            match database.row(SCORE, (play.token,)).await? {
                Some(row) => break row,
                None if began.elapsed() >= SUBMITTED_WITHIN => return Ok(None),
                None => sleep(pause).await,
            }
            pause = (2 * pause).min(Duration::from_secs(3));
        };
        if owner != i64::from(play.user) {
            log::info!("{play} is ignored, since the token is another user's");
            return Ok(None);
        }
        if setup.username.is_empty() {
            (setup.username, setup.checksum) = (username, checksum);
        }
        let replay = Arc::new(Replay {
            setup,
            header,
            user: play.user,
            score,
            client_version,
            beatmap_format: format,
            date: self.ended,
        });
        Ok(Some(Score {
            replay,
            wants_replay,
        }))
    }

    async fn encode(&self, replay: Arc<Replay>) -> Outcome<Bytes> {
        let track = self.track.clone();
        let file = spawn_blocking(move || replay.encode(track.frames())).await;
        let file = file.unwrap_or_else(|panic| Err(panic.into()));
        file.map(Bytes::from)
            .map_err(|error| ServiceError::Refused(error.to_string()))
    }

    async fn store_replay(&self, archive: &Archive) -> Outcome {
        let score = self.score(&archive.database).await?;
        let Some(Score { replay, .. }) = score.filter(|it| it.wants_replay) else {
            return Ok(());
        };
        if let Some(loss) = self.track.loss {
            archive.lost.inc();
            log::warn!("{} gets no replay: {loss}", self.play);
            return Ok(());
        }
        let turn = archive.uploads.acquire().await;
        let file = self.file.get_or_try_init(|| self.encode(replay.clone()));
        let put = archive.storage.put(replay.score, file.await?.clone()).await;
        archive.health.report(put.as_ref().err());
        put.map_err(ServiceError::Unavailable)?;
        drop(turn);
        // osu-web offers a replay as soon as this is set, so it comes last.
        let mark = sql!("UPDATE scores SET has_replay = 1 WHERE id = ?");
        archive.database.execute(mark, (replay.score,)).await?;
        archive.stored.inc();
        Ok(())
    }
}

impl Write for FinishedPlay {
    const KIND: &str = "replay";
    const SERVICE: &str = "storage";
    /// Most of them only wait for their score.
    const AT_ONCE: usize = Self::LIMIT as usize;
    type Target = Arc<Archive>;

    fn describe(&self) -> String {
        format!("the replay of {}", self.play)
    }

    async fn store(&self, archive: &Arc<Archive>, _: bool) -> Outcome {
        let outcome = self.store_replay(archive).await;
        if let Err(ServiceError::Refused(_)) = outcome {
            archive.lost.inc();
        }
        outcome
    }
}
