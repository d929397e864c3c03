//! Brings together the stretches of a play that reconnects split, on one node or on several.
//!
//! Each stretch adds its id to a set in osu-web's Redis, and so learns which came before it. An
//! interrupted stretch leaves its track, joined to all earlier ones, both on its node and in Redis.
//! The next stretch takes whichever copy covers the whole set. If none does, a node died with
//! frames, and the play gets no replay. While Redis is away, a play that may have begun elsewhere
//! waits for it.
//!
//! The set has no order. So a connection's cleanup waits until its track is left, which keeps the
//! next stretch from overtaking it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::Pipeline;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::PlayId;
use super::track::{Budget, Loss, Track};
use crate::Work;
use crate::encoding::{self, Layout, Protocol};
use crate::osu::web::redis::Redis;
use crate::osu::web::service::{Outcome, ServiceError, persistently};

/// How long an interrupted play waits for its player.
pub(super) const RETURN_WITHIN: Duration = Duration::from_secs(5 * 60);

/// How long Redis remembers a play's stretches. It is longer than any play that can be recorded.
const REMEMBERED_SECONDS: i64 = 6 * 60 * 60;

/// How long a stretch that is already over still waits for the track before it. After an outage of
/// Redis, this is also the other nodes' time to leave their tracks.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Handover {
    redis: Arc<Redis>,
    /// The latest stretch of each play on this node, and its track once that is interrupted.
    latest: Mutex<HashMap<PlayId, (u64, oneshot::Receiver<Track>)>>,
}

/// One connection's part in a play. Dropping it discards the track that it left on this node.
pub(super) struct Stretch {
    pub id: u64,
    play: PlayId,
    handover: Arc<Handover>,
    from_previous: Option<oneshot::Receiver<Track>>,
    to_next: Option<oneshot::Sender<Track>>,
    /// The most that has been found of the earlier stretches.
    earlier: Option<Track>,
    coverage: Coverage,
}

/// Whether the earlier track covers all earlier stretches.
#[derive(PartialEq)]
enum Coverage {
    Unknown,
    /// It does not cover all of these.
    Partial(Vec<u64>),
    Whole,
}

impl Handover {
    pub fn new(redis: Arc<Redis>) -> Arc<Self> {
        Arc::new(Self {
            redis,
            latest: Mutex::default(),
        })
    }

    /// Whether Redis can be taken to know every stretch.
    pub fn trusts_redis(&self) -> bool {
        !self.redis.has_failed_within(SHORTEST_WAIT)
    }

    pub fn begin(self: &Arc<Self>, play: PlayId) -> Stretch {
        let (id, (to_next, from_this)) = (rand::random(), oneshot::channel());
        let previous = self.latest.lock().insert(play, (id, from_this));
        Stretch {
            id,
            play,
            handover: self.clone(),
            from_previous: previous.map(|(_, track)| track),
            to_next: Some(to_next),
            earlier: None,
            coverage: Coverage::Unknown,
        }
    }
}

impl Stretch {
    /// Looks for the earlier stretches until it has them all. It may be dropped, and called again.
    pub async fn search(&mut self, budget: &Arc<Budget>) {
        self.take_previous().await;
        let _ = persistently(async || self.look(budget).await).await;
    }

    /// Gives the play's track so far, of which `own` is this stretch's part.
    pub async fn complete(&mut self, own: Track, is_last: bool, budget: &Arc<Budget>) -> Track {
        self.take_previous().await;
        // A node that could not reach Redis may have left the beginning there since the search.
        if self.coverage == Coverage::Whole && self.earlier.is_none() && own.lacks_its_beginning() {
            self.coverage = Coverage::Unknown;
        }
        // An interrupted stretch passes on what it has, and leaves the verdict to the next.
        let needs_redis = is_last && (self.earlier.is_some() || own.has_earlier_judgements());
        let began = Instant::now();
        while self.coverage != Coverage::Whole {
            if !self.handover.trusts_redis() && !needs_redis && self.coverage == Coverage::Unknown {
                break;
            }
            let _ = timeout(SHORTEST_WAIT, self.search(budget)).await;
            let is_late = began.elapsed() >= RETURN_WITHIN;
            match &mut self.coverage {
                Coverage::Whole => break,
                Coverage::Partial(others) if is_late || self.handover.trusts_redis() => {
                    self.earlier = Some(Track::lost(std::mem::take(others), Loss::Gap));
                    break;
                }
                Coverage::Unknown if is_late => {
                    self.earlier = Some(Track::lost(Vec::new(), Loss::Unsure));
                    break;
                }
                _ => {}
            }
        }
        match self.earlier.take() {
            Some(earlier) => earlier.followed_by(own, budget),
            None => own,
        }
    }

    /// Leaves an interrupted play's track for the next stretch, on this node and in Redis.
    pub async fn leave(&mut self, track: Track) {
        // The set is written again, in case Redis has restarted during the play.
        let mut commands = self.adding(&track.stretches);
        if let Ok(bytes) = encoding::to_vec(Protocol::MessagePack, Layout::Named, &track) {
            commands.set_ex(self.key("track"), bytes, RETURN_WITHIN.as_secs());
        }
        if let Some(next) = self.to_next.take() {
            let _ = next.send(track);
        }
        let leaving = persistently(async || match self.is_latest() {
            true => self.handover.redis.pipeline(&commands).await,
            false => Ok(()),
        });
        if timeout(RETURN_WITHIN, leaving).await.is_err() {
            log::warn!("{} was not handed over: osu-web's Redis is away", self.play);
        }
    }

    /// Forgets a play that has ended, and holds a drain meanwhile.
    pub async fn close(self, _work: Arc<Work>) {
        self.delete(&[self.key("stretches"), self.key("track")])
            .await;
    }

    async fn take_previous(&mut self) {
        if let Some(track) = &mut self.from_previous {
            (self.earlier, self.from_previous) = (track.await.ok(), None);
        }
    }

    /// Adds the stretches that are known here to the play's set, and fetches the track of the
    /// others in it. It fails until the coverage is whole.
    async fn look(&mut self, budget: &Arc<Budget>) -> Outcome {
        let local = self.earlier.iter().flat_map(|it| it.stretches.clone());
        let mut commands = self.adding(&Vec::from_iter(local.chain([self.id])));
        commands.smembers(self.key("stretches"));
        let (mut others,): (Vec<u64>,) = self.handover.redis.pipeline(&commands).await?;
        others.retain(|&id| id != self.id);

        let covers = |track: &Track| others.iter().all(|it| track.stretches.contains(it));
        if !others.is_empty() && !self.earlier.as_ref().is_some_and(covers) {
            let Some(mut track) = self.fetch().await.filter(covers) else {
                self.coverage = Coverage::Partial(others);
                return Err(ServiceError::Unavailable("a track is missing".into()));
            };
            track.make_room(0, budget);
            self.earlier = Some(track);
        }
        if !self.handover.trusts_redis() {
            self.coverage = Coverage::Unknown;
            return Err(ServiceError::Unavailable("Redis has just been away".into()));
        }
        self.coverage = Coverage::Whole;
        if self.earlier.is_some() {
            self.delete(&[self.key("track")]).await;
        }
        Ok(())
    }

    /// Whether no later stretch of the play has begun on this node.
    fn is_latest(&self) -> bool {
        let latest = self.handover.latest.lock();
        latest.get(&self.play).is_some_and(|(id, _)| *id == self.id)
    }

    fn adding(&self, stretches: &[u64]) -> Pipeline {
        let (mut commands, key) = (redis::pipe(), self.key("stretches"));
        commands.sadd(&key, stretches).ignore();
        commands.expire(&key, REMEMBERED_SECONDS).ignore();
        commands
    }

    async fn fetch(&self) -> Option<Track> {
        let mut commands = redis::pipe();
        commands.get(self.key("track"));
        let (bytes,): (Option<Vec<u8>>,) = self.handover.redis.pipeline(&commands).await.ok()?;
        encoding::from_slice(Protocol::MessagePack, &bytes?).ok()
    }

    /// A key that cannot be deleted expires.
    async fn delete(&self, keys: &[String]) {
        let redis = &self.handover.redis;
        let _ = redis.pipeline::<()>(redis::pipe().del(keys)).await;
    }

    fn key(&self, kind: &str) -> String {
        let PlayId { user, token } = self.play;
        format!("oneseat:play:v1:{user}:{token}:{kind}")
    }
}

impl Drop for Stretch {
    fn drop(&mut self) {
        let mut latest = self.handover.latest.lock();
        if latest.get(&self.play).is_some_and(|(id, _)| *id == self.id) {
            latest.remove(&self.play);
        }
    }
}
