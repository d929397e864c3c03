//! Connects to every shard that answers, and checks what has become of its data.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use redis::{FromRedisValue, RedisError, RedisResult, Value};
use tokio::time::{sleep, timeout};

use super::health::Info;
use super::queues::ShardQueue;
use super::slots::SlotMap;
use super::writer::{Counter, Writer};
use super::{Fault, Lua, OnPush, REDIS_TIMEOUT, Redis, RedisConnection, SLOTS, Shard, command};

/// How often a node looks for a shard that is away.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);
/// How many slots are tried for a shard's counter. Redis's own tools move one at a time.
const COUNTER_CHOICES: usize = 8;

/// Connections that carry no commands yet.
pub(in crate::cluster) struct Opened {
    /// The address of the shard that holds the leases.
    pub home: String,
    /// Each shard's `run_id`, as far as it may be read.
    pub run_ids: Vec<String>,
    /// The addresses of the shards that did not answer.
    pub away: Vec<String>,
    shards: Vec<Shard>,
    writers: Vec<Writer>,
}

impl Opened {
    /// Whether a shard's eviction policy cannot be read.
    pub fn may_evict(&self) -> bool {
        let mut counters = self.writers.iter().flat_map(|writer| &writer.counter);
        counters.any(|counter| !counter.canaries.is_empty())
    }
}

impl Redis {
    /// Fails if the home shard is away, or if any shard is set up wrongly.
    pub async fn connect(&self, on_push: OnPush) -> Result<Opened, Fault> {
        let mut shards = in_time(self.connector.find_shards()).await?;
        for address in std::mem::take(&mut self.queues.lock().named) {
            if shards.iter().all(|shard| shard.address != address) {
                let slots = Vec::new();
                shards.push(Shard { address, slots });
            }
        }
        let slots = SlotMap::new(&shards);
        let home = slots.shard_of(self.names.home("").as_bytes());
        let opening = shards
            .iter()
            .enumerate()
            .map(|(index, shard)| in_time(self.open_shard(index, shard, &slots, on_push.clone())));
        let (mut run_ids, mut away, mut writers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, outcome) in join_all(opening).await.into_iter().enumerate() {
            match outcome.map_err(Fault::from) {
                Ok((writer, info)) => {
                    writers.push(writer);
                    run_ids.extend(info.run_id());
                }
                Err(fault) if index == home || fault.is_permanent => return Err(fault),
                // The shard is there, and the list of slots is out of date.
                Err(fault) if fault.is_redirection() => return Err(fault),
                // Without a slot it holds nothing, and it may have been removed.
                Err(_) if shards[index].slots.is_empty() => {}
                Err(_) => away.push(shards[index].address.clone()),
            }
        }
        let home = shards
            .get(home)
            .ok_or("the cluster's slots are not all served")?;
        Ok(Opened {
            home: home.address.clone(),
            run_ids,
            away,
            shards,
            writers,
        })
    }

    async fn open_shard(
        &self,
        index: usize,
        shard: &Shard,
        slots: &SlotMap,
        on_push: OnPush,
    ) -> RedisResult<(Writer, Info)> {
        let mut connection = self
            .connector
            .connect(&shard.address, Some(on_push))
            .await?;
        let mut setup = redis::pipe();
        for lua in Lua::ALL {
            setup.load_script(lua.script());
        }
        setup.add_command(command("INFO", ("server", "memory")));
        let mut answers = connection.run(&setup).await?;
        let info = Info::read(answers.pop());
        answers
            .into_iter()
            .try_for_each(|loaded| loaded.map(drop))?;
        let needs_canaries = !info.check_policy()?;

        let is_here = |key: &String| slots.shard_of(key.as_bytes()) == index;
        let tags = (0..u32::from(SLOTS) * 16).filter(|_| !shard.slots.is_empty());
        let choices = tags
            .map(|tag| (tag, self.names.writes(tag, self.process)))
            .filter(|(_, key)| is_here(key))
            .map(|(tag, key)| Counter {
                key,
                canaries: Vec::from_iter(self.names.canaries(tag).filter(|_| needs_canaries)),
            });
        let counter = self.choose_counter(&mut *connection, choices).await?;
        // A counter follows its slot, and so tells what has become of the data that moved with it.
        for old in self.health.counters().into_iter().filter(is_here) {
            if counter.as_ref().is_none_or(|counter| counter.key != old) {
                let count = match one::<Option<u64>>(&mut *connection, command("GET", &old)).await {
                    // It has gone ahead of its slot, and tells nothing of this shard.
                    Err(error) if is_moving(&error) => u64::MAX,
                    count => count?.unwrap_or(0),
                };
                self.health.retire_counter(&old, count);
            }
        }
        if let Some(Counter { key, canaries }) = &counter {
            let mut first = redis::pipe();
            for canary in canaries {
                first.add_command(Lua::force(&command("SET", (canary, "", "NX"))));
            }
            // A count of zero would look the same after a loss.
            first.add_command(Lua::force(&command("INCR", key)));
            let answers = connection.run(&first).await?.into_iter();
            let mut answers = answers.collect::<RedisResult<Vec<Value>>>()?;
            let count = u64::from_redis_value(answers.pop().unwrap_or(Value::Nil))?;
            self.health.handle_count(key, count);
            // Unless this node is the first, a canary that is new again was evicted.
            let was_evicted = answers.iter().any(|set| *set != Value::Nil);
            self.health.has_lost_data.fetch_or(was_evicted, SeqCst);
        }
        let writer = Writer {
            index,
            connection,
            counter,
        };
        Ok((writer, info))
    }

    /// Picks a counter whose slot is not moving. A shard that is giving up its last slots has none.
    ///
    /// Redis ends a subscription when its slot has moved, which makes this node connect again at
    /// once. Until then a loss of the shard's other data would go unnoticed.
    async fn choose_counter(
        &self,
        connection: &mut dyn RedisConnection,
        choices: impl Iterator<Item = Counter>,
    ) -> RedisResult<Option<Counter>> {
        let mut last = None;
        for counter in choices.take(COUNTER_CHOICES) {
            let stays = match one::<Value>(connection, Counter::probe(&counter.key)).await {
                Err(error) if is_moving(&error) => false,
                probe if self.health.is_out_of_memory(&probe) => true,
                probe => probe.map(|_| true)?,
            };
            last = Some((counter, stays));
            if stays {
                break;
            }
        }
        let Some((counter, stays)) = last else {
            return Ok(None);
        };
        one::<Value>(connection, command("SSUBSCRIBE", &counter.key)).await?;
        Ok(stays.then_some(counter))
    }

    /// Accepts commands from now on. The future writes them, and ends with the cause of the cut.
    pub fn open(&self, opened: Opened) -> impl Future<Output = Fault> {
        let (away, shards, writers) = (opened.away, opened.shards, opened.writers);
        let queues = &mut *self.queues.lock();
        (queues.slots, queues.fault) = (SlotMap::new(&shards), None);
        let queue = |(index, shard): (usize, &Shard)| ShardQueue {
            address: shard.address.clone(),
            is_away: writers.iter().all(|writer| writer.index != index),
            has_slots: !shard.slots.is_empty(),
            ..ShardQueue::default()
        };
        queues.shards = shards.iter().enumerate().map(queue).collect();
        async move {
            let writing = try_join_all(writers.into_iter().map(|writer| writer.run(self)));
            tokio::select! {
                biased;
                fault = self.wait_for_cut() => fault,
                Err(fault) = writing => fault,
                Err(fault) = self.wait_for_return(&shards, &away), if !away.is_empty() => fault,
            }
        }
    }

    async fn wait_for_cut(&self) -> Fault {
        loop {
            if let Some(fault) = self.queues.lock().fault.take() {
                return fault;
            }
            self.was_cut.notified().await;
        }
    }

    /// Fails once a shard that was away takes a write, or another has taken its place.
    async fn wait_for_return(&self, known: &[Shard], away: &[String]) -> Result<Infallible, Fault> {
        let answers = async |shard: &Shard| {
            let mut connection = self.connector.connect(&shard.address, None).await?;
            let slots = SlotMap::new(std::slice::from_ref(shard));
            let mut keys = (0..u32::from(SLOTS) * 16).map(|tag| self.names.key("probe", tag));
            let key = keys.find(|key| slots.shard_of(key.as_bytes()) == 0);
            // A write, since a shard that cannot save or lacks replicas still answers reads.
            one::<Value>(&mut *connection, command("DEL", key.unwrap_or_default())).await
        };
        let is_missed = |shard: &&Shard| {
            away.contains(&shard.address) || known.iter().all(|it| it.address != shard.address)
        };
        loop {
            sleep(SEARCH_INTERVAL).await;
            let Ok(shards) = in_time(self.connector.find_shards()).await else {
                continue;
            };
            let missed = shards.iter().filter(is_missed);
            let tried = join_all(missed.map(|shard| in_time(answers(shard)))).await;
            if tried.is_empty() || tried.iter().any(Result::is_ok) {
                return Err("a shard is back".into());
            }
        }
    }
}

/// Whether the refusal says that a slot's keys are on their way to another shard.
fn is_moving(refusal: &RedisError) -> bool {
    refusal.code() == Some("ASK")
}

async fn in_time<T>(attempt: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let outcome = timeout(REDIS_TIMEOUT, attempt).await;
    outcome.map_err(|_| io::Error::other("no answer"))?
}

/// Runs a command on a connection that no queue feeds.
pub(in crate::cluster) async fn one<T: FromRedisValue>(
    connection: &mut dyn RedisConnection,
    command: redis::Cmd,
) -> RedisResult<T> {
    let answer = connection
        .run(redis::pipe().add_command(command))
        .await?
        .pop();
    Ok(T::from_redis_value(answer.unwrap_or(Ok(Value::Nil))?)?)
}
