//! What follows the end of a play: finding its score, storing its replay, and telling its player.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::osr::Replay;
use super::scoring::Counts;
use super::storage::Storage;
use super::track::Track;
use super::{PlayId, Replays};
use crate::Work;
use crate::osu::BackendError;
use crate::osu::recordings::OnProcessed;
use crate::osu::web::database::{Sql, sql};
use crate::osu::web::service::persistently;

/// How long after a play's end the game may still submit its score.
const SUBMITTED_WITHIN: Duration = Duration::from_secs(30);

/// How long a replay waits for the database, and then again for the storage.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// Ranked, approved, qualified and loved beatmaps have leaderboards, and so replays.
const BEATMAP: Sql = sql!(
    "SELECT osu_file_version FROM osu_beatmaps \
    WHERE beatmap_id = ? AND approved BETWEEN 1 AND 4"
);

const SCORE: Sql = sql!(
    "SELECT t.user_id, s.id, s.passed <> 0 AND s.has_replay = 0, b.version \
    FROM score_tokens t JOIN scores s ON s.id = t.score_id \
    LEFT JOIN osu_builds b ON b.build_id = s.build_id WHERE t.id = ?"
);

/// A play's score.
struct Score {
    replay: Replay,
    /// Whether it passed, and has no replay yet.
    wants_replay: bool,
}

impl Replays {
    pub(super) async fn end(
        &self,
        play: PlayId,
        mut track: Track,
        work: Work,
        on_processed: OnProcessed,
    ) {
        let found = with_deadline(self.find_score(play, &mut track)).await;
        let found = found.inspect_err(|error| self.give_up(play, error));
        let Ok(Some(Score {
            replay,
            wants_replay,
        })) = found
        else {
            return;
        };
        let score = replay.score;
        let store = async move {
            if let Some(storage) = self.storage.as_ref().filter(|_| wants_replay) {
                match with_deadline(self.store(storage, replay, track)).await {
                    Ok(()) => drop(self.stored.inc()),
                    Err(error) => self.give_up(play, &error),
                }
            }
            drop(work);
        };
        let announce = async {
            if self.processed.wait_for(score).await {
                on_processed(score);
            }
        };
        tokio::join!(store, announce);
    }

    /// `None` if the play does not count, or its player submits no score.
    async fn find_score(
        &self,
        play: PlayId,
        track: &mut Track,
    ) -> Result<Option<Score>, BackendError> {
        let header = track.header.take().filter(|it| Counts::of(it).has_a_hit());
        let (Some(setup), Some(header)) = (track.setup.take(), header) else {
            return Ok(None);
        };
        let (date, database) = (Timestamp::now(), &self.database);
        let beatmap = persistently(async || database.row(BEATMAP, (setup.beatmap_id,)).await);
        let Some(beatmap_format) = beatmap.await? else {
            return Ok(None);
        };

        let (began, mut pause) = (Instant::now(), Duration::from_millis(100));
        let (owner, score, wants_replay, version): (i64, i64, bool, Option<String>) = loop {
            match persistently(async || database.row(SCORE, (play.token,)).await).await? {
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
        let replay = Replay {
            setup,
            header,
            user: play.user,
            score,
            client_version: version.unwrap_or_default(),
            beatmap_format,
            date,
        };
        Ok(Some(Score {
            replay,
            wants_replay,
        }))
    }

    async fn store(
        &self,
        storage: &Storage,
        replay: Replay,
        track: Track,
    ) -> Result<(), BackendError> {
        if let Some(loss) = track.loss {
            return Err(loss.into());
        }
        let score = replay.score;
        let permit = self.uploads.acquire().await?;
        // The track lives on, so that its share of the budget bounds the files that wait too.
        let (file, _track) = spawn_blocking(move || (replay.encode(track.frames()), track)).await?;
        let file = Bytes::from(file?);
        drop(permit);

        for tries in 0.. {
            let permit = self.uploads.acquire().await?;
            match storage.put(score, file.clone()).await {
                Ok(()) => break,
                Err(error) if tries == 0 => {
                    log::warn!("the replay of score {score} must wait: {error}")
                }
                Err(_) => {}
            }
            drop(permit);
            sleep(Duration::from_millis(250 << tries.min(5))).await;
        }
        // osu-web offers a replay as soon as this is set, so it comes last.
        let mark = sql!("UPDATE scores SET has_replay = 1 WHERE id = ?");
        Ok(persistently(async || self.database.execute(mark, (score,)).await).await?)
    }

    fn give_up(&self, play: PlayId, error: &BackendError) {
        self.lost.inc();
        log::warn!("{play} gets no replay: {error}");
    }
}

async fn with_deadline<T>(
    work: impl Future<Output = Result<T, BackendError>>,
) -> Result<T, BackendError> {
    let late = |_| Err("the database or the storage failed for ten minutes".into());
    timeout(PATIENCE, work).await.unwrap_or_else(late)
}
