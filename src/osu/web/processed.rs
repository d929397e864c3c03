//! Hears from osu-web's score processor, which announces each score on a channel of Redis.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use redis::Msg;
use redis::aio::PubSub;
use serde::Deserialize;
use tokio::sync::{broadcast, oneshot};
use tokio::task::coop::unconstrained;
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
    redis: Arc<Redis>,
    health: Health,
    awaited: Mutex<HashMap<i64, oneshot::Sender<()>>>,
    all: broadcast::Sender<i64>,
}

impl ProcessedScores {
    pub fn new(database: Database, redis: Arc<Redis>, health: Health) -> Arc<Self> {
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
            self.health.report(self.subscribe().await.err());
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn subscription(&self) -> Result<PubSub, BackendError> {
        let mut connection = timeout(REDIS_DEADLINE, self.redis.subscriber()).await??;
        timeout(REDIS_DEADLINE, connection.subscribe(CHANNEL)).await??;
        Ok(connection)
    }

    /// Listens until a subscription fails. Whenever Redis may have changed, a new one takes over.
    async fn subscribe(&self) -> Result<(), BackendError> {
        let mut old = None;
        loop {
            let reconnected = self.redis.reconnected();
            // The old subscription ends after the new one begins, so no score falls between them.
            let new = self.subscription().await;
            let heard = match old.take() {
                Some(old) => self.hear_out(old).await,
                None => HashSet::new(),
            };
            let mut new = new?;
            self.health.report(None::<&str>);
            tokio::select! {
                () = reconnected => {}
                Err(error) = self.hear(&mut new, heard) => return Err(error),
            }
            old = Some(new);
        }
    }

    /// Passes on every score but those that the previous subscription has `heard` too.
    async fn hear(&self, from: &mut PubSub, mut heard: HashSet<i64>) -> Result<(), BackendError> {
        loop {
            let Ok(message) = timeout(REDIS_DEADLINE, from.on_message().next()).await else {
                timeout(REDIS_DEADLINE, from.ping::<()>()).await??;
                continue;
            };
            let message = message.ok_or("the connection was closed")?;
            if let Some(score) = score_in(&message)
                && !heard.remove(&score)
            {
                self.pass_on(score);
            }
        }
    }

    /// Ends a subscription. Passes on the scores that it still had, and returns them.
    async fn hear_out(&self, mut old: PubSub) -> HashSet<i64> {
        // The answer comes after all that was published before.
        let _ = timeout(REDIS_DEADLINE, old.ping::<()>()).await;
        let (mut messages, mut heard) = (old.into_on_message(), HashSet::new());
        while let Some(Some(message)) = unconstrained(messages.next()).now_or_never() {
            if let Some(score) = score_in(&message) {
                heard.insert(score);
                self.pass_on(score);
            }
        }
        heard
    }

    fn pass_on(&self, score: i64) {
        if let Some(waiter) = self.awaited.lock().remove(&score) {
            let _ = waiter.send(());
        }
        let _ = self.all.send(score);
    }
}

fn score_in(message: &Msg) -> Option<i64> {
    let Announcement { score } = serde_json::from_slice(message.get_payload_bytes()).ok()?;
    Some(score)
}
