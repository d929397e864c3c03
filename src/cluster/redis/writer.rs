//! Writes one shard's queue, a batch at a time.

use std::convert::Infallible;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, Pipeline, RedisError, Value};
use tokio::time::{Instant, timeout_at};

use super::fault::{EVICTS, FULL};
use super::health::Info;
use super::queues::Queued;
use super::slots::{verb, words};
use super::{Answers, Fault, Lua, Redis, RedisConnection, command, one};
use crate::telemetry::STRAY_ERRORS;

/// A shard is checked this often, however little there is to write.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Every so many checks also read the eviction policy, and renew the counter's lifetime.
const THOROUGH_EVERY: u32 = 5;
/// In seconds. A count outlasts the lease, because a node that was declared dead may come back.
const COUNTER_LIFETIME: u32 = 24 * 60 * 60;

pub(super) struct Writer {
    pub index: usize,
    pub connection: Box<dyn RedisConnection>,
    /// A shard without a slot can hold none.
    pub counter: Option<Counter>,
}

pub(super) struct Counter {
    pub key: String,
    /// Where the eviction policy cannot be read: keys that are never used, and so go first.
    pub canaries: Vec<String>,
}

impl Counter {
    /// Changes nothing, and is refused by a Redis that is full.
    pub fn probe(key: &str) -> Cmd {
        command("SET", (format!("{key}:probe"), "", "XX"))
    }
}

impl Writer {
    pub async fn run(mut self, redis: &Redis) -> Result<Infallible, Fault> {
        let queue = redis
            .queues
            .lock()
            .shards
            .get(self.index)
            .map(|it| it.has_work.clone());
        let has_work = queue.ok_or("the connection was closed")?;
        let (mut checks, mut next_check) = (0, Instant::now());
        let (linger, mut next_events) = (redis.connector.linger(), Instant::now());
        loop {
            if next_check <= Instant::now() {
                self.check(redis, checks % THOROUGH_EVERY == 0).await?;
                (checks, next_check) = (checks.wrapping_add(1), Instant::now() + CHECK_INTERVAL);
            }
            if Instant::now() < next_events && redis.queues.lock().can_wait(self.index) {
                let _ = timeout_at(next_events, has_work.notified()).await;
                continue;
            }
            let batch = redis.queues.lock().next_batch(self.index);
            if batch.iter().any(|queued| queued.can_wait) {
                next_events = Instant::now() + linger;
            }
            let channels =
                Vec::from_iter(batch.iter().filter_map(Queued::unsubscribes_from).cloned());
            if batch.is_empty() {
                let _ = timeout_at(next_check, has_work.notified()).await;
            } else if channels.is_empty() {
                self.write(redis, batch).await?;
            } else {
                self.connection.unsubscribe(&channels).await?;
                batch.into_iter().for_each(|it| it.answer(Value::Nil));
            }
        }
    }

    async fn check(&mut self, redis: &Redis, is_thorough: bool) -> Result<(), Fault> {
        let Some(Counter { key, canaries }) = &self.counter else {
            return Ok(());
        };
        let mut check = redis::pipe();
        if redis.health.is_full() {
            check.add_command(Counter::probe(key));
        }
        let reads_policy = is_thorough && canaries.is_empty();
        if is_thorough {
            check.add_command(command("EXPIRE", (key, COUNTER_LIFETIME)));
        }
        if reads_policy {
            check.add_command(command("INFO", "memory"));
        }
        let mut answers = self.exchange(redis, check, true).await?;
        Info::read(answers.pop_if(|_| reads_policy)).check_policy()?;
        for answer in &answers {
            redis.health.is_out_of_memory(answer);
        }
        Ok(())
    }

    async fn write(&mut self, redis: &Redis, batch: Vec<Queued>) -> Result<(), Fault> {
        let (mut pipeline, is_full) = (redis::pipe(), redis.health.is_full());
        let is_sharded = redis.is_sharded();
        let lengths = Vec::from_iter(
            batch
                .iter()
                .map(|it| append(&mut pipeline, it, is_full, is_sharded)),
        );
        let is_counted = batch.iter().filter_map(Queued::command).any(uses_data);
        let mut answers = self
            .exchange(redis, pipeline, is_counted)
            .await?
            .into_iter();
        let (mut redirected, mut barriers) = (Vec::new(), Vec::new());
        for (queued, length) in batch.into_iter().zip(lengths) {
            let Some(command) = queued.command() else {
                barriers.push(queued);
                continue;
            };
            // The first refusal counts, or else the last answer.
            let answer = answers.by_ref().take(length).reduce(Result::and);
            let answer = answer.ok_or("an answer is missing")?;
            // Later commands have overtaken this one, so only resynchronising can repeat it.
            if redis.health.is_out_of_memory(&answer) && must_pass(command) {
                return Err(Fault::found(FULL, "it has refused a write"));
            }
            match answer {
                Ok(answer) => queued.answer(answer),
                Err(error) if error.redirect_node().is_some() => redirected.push((queued, error)),
                Err(refusal) if refusal.code() == Some("OOM") => {}
                Err(refusal) => {
                    let complaint =
                        STRAY_ERRORS.spend(format_args!("Redis refused a command: {refusal}"));
                    complaint.inspect(|text| log::error!("{text}"));
                }
            }
        }
        if !redirected.is_empty() {
            redis.queues.lock().redirect(self.index, redirected)?;
        }
        barriers.into_iter().for_each(|it| it.answer(Value::Nil));
        Ok(())
    }

    /// Gives no answers if the shard has lost data, or has refused something that concerns the
    /// whole node.
    async fn exchange(
        &mut self,
        redis: &Redis,
        mut pipeline: Pipeline,
        is_counted: bool,
    ) -> Result<Answers, Fault> {
        let counter = self.counter.as_ref().filter(|_| is_counted);
        if let Some(Counter { key, canaries }) = counter {
            if !canaries.is_empty() {
                pipeline.add_command(command("EXISTS", canaries));
            }
            let count = command("INCR", key);
            pipeline.add_command(if redis.health.is_full() {
                Lua::force(&count)
            } else {
                count
            });
        }
        if pipeline.is_empty() {
            return Ok(Vec::new());
        }
        let mut answers = self.connection.run(&pipeline).await?;
        let mut refusals = answers.iter().filter_map(|answer| answer.as_ref().err());
        if let Some(fault) = refusals.find_map(Fault::of_refusal) {
            return Err(fault);
        }
        if let Some(Counter { key, canaries }) = counter {
            let mut number = || answers.pop().unwrap_or(Ok(Value::Nil));
            let count = match number() {
                refusal if redis.health.is_out_of_memory(&refusal) => {
                    one(&mut *self.connection, Lua::force(&command("INCR", key))).await?
                }
                count => u64::from_redis_value(count?).map_err(RedisError::from)?,
            };
            if !redis.health.handle_count(key, count) {
                return Err("Redis has lost data".into());
            }
            if !canaries.is_empty() && number()? != Value::Int(canaries.len() as i64) {
                redis.health.has_lost_data.store(true, SeqCst);
                return Err(Fault::found(EVICTS, "a key has vanished"));
            }
        }
        Ok(answers)
    }
}

/// Returns the number of commands that it has added.
///
/// While a slot moves, a key and a channel of it are on different shards, and only a script keeps
/// two commands together. `MULTI` would be cheaper, but Redis 7.0 garbles its answer if it
/// publishes to its own connection.
fn append(pipeline: &mut Pipeline, queued: &Queued, is_full: bool, is_sharded: bool) -> usize {
    let (before, Some(first)) = (pipeline.len(), queued.command()) else {
        return 0;
    };
    if queued.is_asking {
        pipeline.cmd("ASKING");
    }
    if (is_full && must_pass(first)) || (is_sharded && queued.second.is_some()) {
        let second = Vec::from_iter(queued.second.iter().flat_map(words));
        pipeline.add_command(Lua::force(first)).arg(second);
    } else {
        for command in [first].into_iter().chain(&queued.second) {
            pipeline.add_command(command.clone());
        }
    }
    pipeline.len() - before
}

/// Whether a command's effect or answer would be wrong if the shard had gone back to older data.
fn uses_data(command: &Cmd) -> bool {
    !matches!(verb(command), b"SPUBLISH" | b"SSUBSCRIBE")
}

/// The writes that established connections need, which go over `maxmemory` if they must.
fn must_pass(command: &Cmd) -> bool {
    matches!(verb(command), b"SET" | b"HSET" | b"SADD")
}
