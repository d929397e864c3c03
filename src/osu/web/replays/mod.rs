//! Records plays, stores the replays of those that passed, and tells players of their scores.
//!
//! The hub only appends frames to a [`Track`]. Each recording has a task that does its I/O: it
//! fetches what earlier connections recorded, and then hands the play over or ends it.

mod ending;
#[cfg(oneseat_fuzz)]
#[path = "../../../../fuzz/checks/replays.rs"]
pub(crate) mod fuzz;
mod handover;
mod missing;
mod osr;
mod scoring;
mod storage;
mod track;

use std::sync::Arc;
use std::{fmt, mem};

use futures_util::future::{OptionFuture, join};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::sleep;

use self::ending::{Archive, FinishedPlay};
use self::handover::{Handover, RETURN_WITHIN, Stretch};
use self::storage::Storage;
use self::track::{Budget, Loss, Track};
use super::check::Finding;
use super::database::Database;
use super::processed::ProcessedScores;
use super::redis::Redis;
use super::service::Healths;
use super::variables::Variables;
use super::writes::{Writer, Writes};
use crate::osu::recordings::{OnProcessed, PlaySetup, Recording, ScoreStore, ScoreToken};
use crate::osu::wire::spectator::FrameDataBundle;
use crate::{Server, ServerHandle, Work};

/// Identifies a play. It includes the user, so that nobody can add frames to another's play.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct PlayId {
    user: i32,
    token: ScoreToken,
}

impl fmt::Display for PlayId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "a play of user {} (score token {})",
            self.user, self.token
        )
    }
}

pub(super) struct Replays {
    database: Database,
    processed: Arc<ProcessedScores>,
    /// `None` without `SAVE_REPLAYS`, and then no frame is kept.
    archive: Option<(Arc<Archive>, Writer<FinishedPlay>)>,
    handover: Arc<Handover>,
    budget: Arc<Budget>,
    stored: Counter,
    lost: Counter,
}

impl Replays {
    pub fn new(
        variables: &Variables,
        database: Database,
        redis: Arc<Redis>,
        processed: Arc<ProcessedScores>,
        healths: &Healths,
        writes: &Arc<Writes>,
    ) -> Result<Arc<Self>, String> {
        let at_least_one = |name, default: i32| match variables.number(name).unwrap_or(default) {
            number @ 1.. => Ok(number as usize),
            number => Err(format!("{name} is {number}, and must be at least 1")),
        };
        let uploads = Semaphore::new(at_least_one("REPLAY_UPLOAD_THREADS", 1)?);
        let (stored, lost) = (Counter::default(), Counter::default());
        let saves = variables.switch("SAVE_REPLAYS");
        let storage = saves.then(|| Storage::new(variables)).transpose()?;
        let archive = storage.map(|storage| {
            let archive = Arc::new(Archive {
                database: database.clone(),
                storage,
                health: healths.add("storage", "the replay storage"),
                uploads,
                stored: stored.clone(),
                lost: lost.clone(),
            });
            (archive.clone(), writes.writer(archive))
        });
        Ok(Arc::new(Self {
            database,
            processed,
            archive,
            handover: Handover::new(redis),
            budget: Budget::new(at_least_one("REPLAY_MEMORY_MB", 1024)?.saturating_mul(1 << 20)),
            stored,
            lost,
        }))
    }

    pub fn add_metrics(&self, mut server: Server) -> Server {
        if self.archive.is_some() {
            let (database, missing): (_, Gauge) = (self.database.clone(), Gauge::default());
            let help = "Of the latest 10,000 scores, those that should have a replay and have none";
            server = server
                .metric("oneseat_replays_missing", help, missing.clone())
                .task("missing replays", async move |_| {
                    missing::keep_counting(&database, &missing).await
                });
        }
        let (bytes, stored, lost) = (
            self.budget.gauge.clone(),
            self.stored.clone(),
            self.lost.clone(),
        );
        server
            .metric(
                "oneseat_recording_bytes",
                "Memory that holds the frames of plays",
                bytes,
            )
            .metric("oneseat_replays_stored", "Replays stored", stored)
            .metric(
                "oneseat_replays_lost",
                "Plays that were given up without a replay",
                lost,
            )
    }

    /// Says where replays go, or what to mend.
    pub async fn check(&self) -> Finding {
        match &self.archive {
            Some((archive, _)) => archive.storage.check().await,
            None => Ok("Replays are not stored, since SAVE_REPLAYS is off.".into()),
        }
    }

    /// A recording's task. It waits for the hub to drop the [`Recorder`], and then ends the play,
    /// or keeps its track for a reconnect.
    async fn run_recording(
        self: Arc<Self>,
        play: PlayId,
        mut stretch: Option<Stretch>,
        mut end: oneshot::Receiver<End>,
    ) {
        // All that waits is boxed, so that the task is small for as long as the play lasts.
        let search = stretch.as_mut().map(|it| Box::pin(it.search(&self.budget)));
        let ended = tokio::select! {
            _ = OptionFuture::from(search) => end.await,
            ended = &mut end => ended,
        };
        if let Ok(end) = ended {
            Box::pin(self.wind_up(play, stretch, end)).await;
        }
    }

    async fn wind_up(&self, play: PlayId, mut stretch: Option<Stretch>, end: End) {
        let End {
            mut track,
            work,
            on_processed,
            waiter,
        } = end;
        // Nobody is kept waiting for a Redis that is away.
        let waiter = waiter.filter(|_| self.handover.trusts_redis());
        if let Some(stretch) = &mut stretch {
            let is_last = on_processed.is_some();
            track = stretch.complete(track, is_last, &self.budget).await;
        }
        if let Some(on_processed) = on_processed {
            if track.lacks_its_beginning() {
                track.lose(Loss::Gap);
            }
            let work = Arc::new(work);
            let closing = OptionFuture::from(stretch.map(|it| it.close(work.clone())));
            join(closing, self.end(play, track, work, on_processed)).await;
        } else if let Some(mut stretch) = stretch {
            stretch.leave(track).await;
            drop((work, waiter));
            sleep(RETURN_WITHIN).await;
        }
    }
}

/// How a recording ended.
struct End {
    track: Track,
    /// Holds a drain until the track is handed over, or is stored and forgotten by Redis.
    work: Work,
    /// `None` if the play was interrupted.
    on_processed: Option<OnProcessed>,
    /// Holds the player's next connection until the track is handed over.
    waiter: Option<oneshot::Sender<()>>,
}

impl ScoreStore for Arc<Replays> {
    fn record(&self, user: i32, token: ScoreToken, server: &ServerHandle) -> Box<dyn Recording> {
        let (play, (end, ended)) = (PlayId { user, token }, oneshot::channel());
        let saves = self.archive.is_some();
        let stretch = saves.then(|| self.handover.begin(play));
        let track = Track::new(stretch.iter().map(|it| it.id).collect());
        actix_web::rt::spawn(self.clone().run_recording(play, stretch, ended));
        Box::new(Recorder {
            track,
            budget: saves.then(|| self.budget.clone()),
            server: server.clone(),
            end: Some(end),
            on_processed: None,
            waiter: None,
        })
    }
}

/// The hub's side of a recording. Dropping it gives the track to the recording's task.
struct Recorder {
    track: Track,
    /// `None` if frames are not kept.
    budget: Option<Arc<Budget>>,
    server: ServerHandle,
    end: Option<oneshot::Sender<End>>,
    on_processed: Option<OnProcessed>,
    waiter: Option<oneshot::Sender<()>>,
}

impl Recording for Recorder {
    fn describe(&mut self, setup: PlaySetup) {
        self.track.setup.get_or_insert(setup);
    }

    fn add(&mut self, bundle: &FrameDataBundle) {
        if let Some(header) = &bundle.header {
            self.track.set_header(header.clone());
        }
        if let (Some(frames), Some(budget)) = (&bundle.frames, &self.budget) {
            self.track.add_frames(frames, budget);
        }
    }

    fn finish(mut self: Box<Self>, on_processed: OnProcessed) {
        self.on_processed = Some(on_processed);
    }

    fn interrupt(mut self: Box<Self>) -> oneshot::Receiver<()> {
        let (waiter, handed_over) = oneshot::channel();
        self.waiter = Some(waiter);
        handed_over
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(end) = self.end.take() {
            let _ = end.send(End {
                track: mem::take(&mut self.track),
                work: self.server.hold_drain(),
                on_processed: self.on_processed.take(),
                waiter: self.waiter.take(),
            });
        }
    }
}
