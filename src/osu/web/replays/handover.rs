//! Brings together the stretches of a play that reconnects split, on one node or on several.
//!
//! Each stretch adds its id to a set in osu-web's Redis, and so learns which came before it. An
//! interrupted stretch leaves its track, joined to all earlier ones, both on its node and in Redis.
//! The next stretch takes whichever copy covers the whole set. If none does, a node died with
//! frames, and the play gets no replay. Without Redis, only the node's own copy is known.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::Pipeline;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::PlayId;
use super::track::{Budget, Loss, Track};
use crate::encoding::{self, Layout, Protocol};
use crate::osu::BackendError;
use crate::osu::web::redis::Redis;

/// How long an interrupted play waits for its player.
pub(super) const RETURN_WITHIN: Duration = Duration::from_secs(5 * 60);

/// How long Redis remembers a play's stretches. It is longer than any play that can be recorded.
const REMEMBERED_SECONDS: i64 = 6 * 60 * 60;

/// How long a stretch that is already over still waits for the track before it.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Handover {
    redis: Redis,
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
}

impl Handover {
    pub fn new(redis: Redis) -> Arc<Self> {
        Arc::new(Self {
            redis,
            latest: Mutex::default(),
        })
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
        }
    }
}

impl Stretch {
    /// The track of all earlier stretches, if there were any. `is_over` tells whether this one has
    /// ended, which cuts the wait short.
    pub async fn earlier(
        &mut self,
        is_over: impl Fn() -> bool,
        budget: &Arc<Budget>,
    ) -> Option<Track> {
        let mut local = match self.from_previous.take() {
            Some(track) => track.await.ok(),
            None => None,
        };
        let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
        let mut others = None;
        loop {
            if others.is_none() {
                others = self.register().await.ok();
            }
            if let Some(others) = &others {
                if others.is_empty() {
                    return local;
                }
                let covers =
                    |track: &mut Track| others.iter().all(|it| track.stretches.contains(it));
                let found = match local.take_if(covers) {
                    None => self.fetch().await.take_if(covers),
                    found => found,
                };
                if let Some(mut track) = found {
                    track.make_room(0, budget);
                    self.delete(&[self.key("track")]).await;
                    return Some(track);
                }
            }
            let patience = match (is_over(), &others) {
                (false, _) => RETURN_WITHIN,
                (true, Some(_)) => SHORTEST_WAIT,
                (true, None) => Duration::ZERO,
            };
            if began.elapsed() >= patience {
                break;
            }
            sleep(pause).await;
            pause = (2 * pause).min(Duration::from_secs(2));
        }
        let Some(others) = others else { return local };
        let mut track = Track::new(others);
        track.lose(Loss::Gap);
        Some(track)
    }

    /// Leaves an interrupted play's track for the next stretch.
    pub async fn leave(&mut self, track: Track) -> Result<(), BackendError> {
        let bytes = encoding::to_vec(Protocol::MessagePack, Layout::Named, &track);
        // The set is written again, in case Redis has restarted during the play.
        let mut commands = self.adding(&track.stretches);
        if let Some(next) = self.to_next.take() {
            let _ = next.send(track);
        }
        commands.set_ex(self.key("track"), bytes?, RETURN_WITHIN.as_secs());
        Ok(self.handover.redis.pipeline(&commands).await?)
    }

    /// Forgets a play that has ended.
    pub async fn close(self) {
        self.delete(&[self.key("stretches"), self.key("track")])
            .await;
    }

    /// Adds this stretch to the play's set, and gives the others in it.
    async fn register(&self) -> Result<Vec<u64>, BackendError> {
        let mut commands = self.adding(&[self.id]);
        commands.smembers(self.key("stretches"));
        let (mut all,): (Vec<u64>,) = self.handover.redis.pipeline(&commands).await?;
        all.retain(|&id| id != self.id);
        Ok(all)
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
        let _ = self
            .handover
            .redis
            .pipeline::<()>(redis::pipe().del(keys))
            .await;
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
