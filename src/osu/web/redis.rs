//! osu-web's Redis: one connection for commands, which is replaced after any failure. So it finds
//! the new primary after a fail-over that left the old one read-only.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, RedisResult};
use tokio::sync::futures::Notified;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};

use super::service::{Health, Outcome, ServiceError};

/// How long a single command may take, and a new connection.
const SHORT_DEADLINE: Duration = Duration::from_secs(1);
/// How long a pipeline may take, which can carry a whole play.
const DEADLINE: Duration = Duration::from_secs(3);
const PROBE_KEY: &str = "oneseat:osu-web:probe";
const PROBE_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Redis {
    client: redis::Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    reconnected: Notify,
    last_failure: parking_lot::Mutex<Option<Instant>>,
    health: Health,
}

impl Redis {
    pub fn new(client: redis::Client, health: Health) -> Arc<Self> {
        Arc::new(Self {
            client,
            connection: Mutex::default(),
            reconnected: Notify::new(),
            last_failure: Default::default(),
            health,
        })
    }

    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    /// Runs a command that is safe to repeat.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Outcome<T> {
        let mut commands = redis::pipe();
        let answer = self.pipeline(commands.add_command(command.clone()));
        let (value,) = timeout(SHORT_DEADLINE, answer).await.map_err(failure)??;
        Ok(value)
    }

    /// Runs commands that are safe to repeat. The second try is for a connection that had gone bad.
    pub async fn pipeline<T: FromRedisValue>(&self, all: &Pipeline) -> Outcome<T> {
        let note = |_: &ServiceError| *self.last_failure.lock() = Some(Instant::now());
        match self.once(all).await.inspect_err(note) {
            Err(_) => self.once(all).await.inspect_err(note),
            answer => answer,
        }
    }

    pub fn has_failed_within(&self, time: Duration) -> bool {
        (self.last_failure.lock()).is_some_and(|at| at.elapsed() < time)
    }

    /// Uses each command that rooms and replays need, on a key that it then deletes.
    pub async fn try_every_command(&self) -> Outcome {
        let key = format!("{PROBE_KEY}:{}", rand::random::<u64>());
        let mut all = redis::pipe();
        all.cmd("TIME")
            .zadd(&key, 0, 0)
            .zrangebyscore(&key, 0, 0)
            .zrem(&key, 0);
        all.sadd(&key, 0).smembers(&key).expire(&key, 1);
        all.set_ex(&key, 0, 1).get(&key).del(&key);
        self.pipeline(&all).await
    }

    /// Keeps trying a write, which a replica or a full Redis refuses.
    pub async fn keep_probing(&self) {
        let mut write = redis::pipe();
        write.set_ex(PROBE_KEY, 0, 1).del(PROBE_KEY);
        loop {
            self.health.report(self.pipeline::<()>(&write).await.err());
            sleep(PROBE_PERIOD).await;
        }
    }

    /// A connection of its own for subscribing. Replace it when [`Self::reconnected`] resolves.
    pub async fn subscriber(&self) -> RedisResult<PubSub> {
        self.client.get_async_pubsub().await
    }

    /// Resolves when commands next work on a new connection, which may lead to another server.
    /// That counts from this call, and not from the first poll.
    pub fn reconnected(&self) -> Notified<'_> {
        self.reconnected.notified()
    }

    async fn once<T: FromRedisValue>(&self, commands: &Pipeline) -> Outcome<T> {
        let connected = timeout(SHORT_DEADLINE, self.connect()).await;
        let (mut connection, is_new) = connected.map_err(failure)?.map_err(failure)?;
        let answer = commands.query_async(&mut connection).await;
        if answer.is_ok() && is_new {
            self.reconnected.notify_waiters();
        }
        if answer.is_err()
            && let Ok(mut shared) = self.connection.try_lock()
        {
            *shared = None;
        }
        answer.map_err(failure)
    }

    async fn connect(&self) -> RedisResult<(MultiplexedConnection, bool)> {
        let mut shared = self.connection.lock().await;
        if let Some(connection) = &*shared {
            return Ok((connection.clone(), false));
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(DEADLINE));
        let client = &self.client;
        let connection = (client.get_multiplexed_async_connection_with_config(&config)).await?;
        Ok((shared.insert(connection).clone(), true))
    }
}

fn failure(cause: impl std::fmt::Display) -> ServiceError {
    ServiceError::Unanswered(format!("Redis failed: {cause}"))
}
