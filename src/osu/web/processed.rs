//! Hears from osu-web's score processor, which announces each score on a channel of Redis.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{broadcast, oneshot};
use tokio::time::{sleep, timeout};

use super::database::{Database, sql};
use super::redis::Redis;
use super::service::Health;
use crate::osu::BackendError;

const CHANNEL: &str = "osu-channel:score:processed";

/// How long a player waits to hear that their score was processed.
const PROCESSED_WITHIN: Duration = Duration::from_secs(30);

/// How long Redis may take to answer, and how long it may be silent before it is asked to.
const REDIS_DEADLINE: Duration = Duration::from_secs(5);

/// How many scores a listener may fall behind before it misses some.
const BACKLOG: usize = 4096;

#[derive(Deserialize)]
pub(super) struct Announcement {
    #[serde(rename = "ScoreId")]
    score: i64,
}

pub(super) struct ProcessedScores {
    database: Database,
    redis: Redis,
    health: Health,
    awaited: Mutex<HashMap<i64, oneshot::Sender<()>>>,
    all: broadcast::Sender<i64>,
}

impl ProcessedScores {
    pub fn new(database: Database, redis: Redis, health: Health) -> Arc<Self> {
        Arc::new(Self {
            database,
            redis,
            health,
            awaited: Mutex::default(),
            all: broadcast::Sender::new(BACKLOG),
        })
    }

    /// The id of every score that is processed from now on.
    pub fn all(&self) -> broadcast::Receiver<i64> {
        self.all.subscribe()
    }

    /// Waits until a score is processed. Returns false after [`PROCESSED_WITHIN`], or when a later
    /// call waits for the same score.
    pub async fn wait_for(&self, score: i64) -> bool {
        // Register before the first query, so that no announcement is missed between the two.
        let (sender, announced) = oneshot::channel();
        self.awaited.lock().insert(score, sender);
        let in_history = async {
            // The later queries find a score whose announcement was lost.
            for pause in [0, 2, 4, 8, 15] {
                sleep(Duration::from_secs(pause)).await;
                let sql = sql!("SELECT 1 FROM score_process_history WHERE score_id = ?");
                if let Ok(Some(_)) = self.database.row::<i64>(sql, (score,)).await {
                    return Some(true);
                }
            }
            None
        };
        let is_processed = tokio::select! {
            announced = announced => announced.is_ok(),
            Some(found) = in_history => found,
            () = sleep(PROCESSED_WITHIN) => false,
        };
        let mut awaited = self.awaited.lock();
        if awaited.get(&score).is_some_and(oneshot::Sender::is_closed) {
            awaited.remove(&score);
        }
        is_processed
    }

    /// Keeps the subscription, for ever.
    pub async fn listen(&self) {
        loop {
            tokio::select! {
                () = self.redis.reconnected() => {}
                Err(error) = self.subscribe() => {
                    self.health.report(Some(error));
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    pub async fn subscription(&self) -> Result<redis::aio::PubSub, BackendError> {
        let mut connection = timeout(REDIS_DEADLINE, self.redis.subscriber()).await??;
        timeout(REDIS_DEADLINE, connection.subscribe(CHANNEL)).await??;
        Ok(connection)
    }

    async fn subscribe(&self) -> Result<(), BackendError> {
        let (mut commands, mut messages) = self.subscription().await?.split();
        self.health.report(None::<&str>);
        loop {
            let Ok(message) = timeout(REDIS_DEADLINE, messages.next()).await else {
                timeout(REDIS_DEADLINE, commands.ping::<()>()).await??;
                continue;
            };
            let message = message.ok_or("the connection was closed")?;
            if let Ok(Announcement { score }) = serde_json::from_slice(message.get_payload_bytes())
            {
                if let Some(waiter) = self.awaited.lock().remove(&score) {
                    let _ = waiter.send(());
                }
                let _ = self.all.send(score);
            }
        }
    }
}
