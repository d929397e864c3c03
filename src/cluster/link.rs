//! The node's link to Redis: a bounded queue of commands, written in order and in batches.
//!
//! A refused command fails its own caller. A broken connection, or a refusal that concerns the
//! whole node, cuts the link and drops what is queued. Nothing is retried here, because a command
//! without an answer may have run; the node resynchronises instead.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use redis::{Arg, Cmd, FromRedisValue, RedisError, RedisResult, Value};
use tokio::sync::{Notify, oneshot};

use super::connection::{Answers, RedisConnection};
use super::fault::Fault;
use super::scripts::Lua;
use crate::backplane::Unavailable;
use crate::delivery::groups::{GroupKey, PinKey};
use crate::telemetry::STRAY_ERRORS;

/// The most bytes that may wait in each direction: to be written to Redis, or to be handled by this
/// node.
pub(super) const MAX_BACKLOG: usize = 256 * 1024 * 1024;
const BATCH: usize = 512;
const MAX_LOST_GROUPS: usize = 100_000;

#[derive(Default)]
pub(super) struct RedisLink {
    state: Mutex<State>,
    has_work: Notify,
    /// The last count of this node's writes that Redis has confirmed.
    writes: AtomicU64,
}

#[derive(Default)]
struct State {
    open: bool,
    /// Why the link was cut, until the writer has seen it.
    fault: Option<Fault>,
    queue: VecDeque<Queued>,
    /// The commands that are written and not yet answered.
    in_flight: Vec<Purpose>,
    bytes: usize,
    channels: HashSet<String>,
    /// Subscriptions (true) and unsubscriptions (false) that are not yet written.
    changes: HashMap<String, bool>,
    /// The groups whose events may have been dropped.
    lost: BTreeSet<GroupKey>,
    /// The pins whose last change may have been dropped. No call runs while the link is cut, so
    /// these are no more than the pins that the node had.
    unsent_pins: BTreeSet<PinKey>,
}

struct Queued {
    command: Cmd,
    purpose: Purpose,
}

enum Purpose {
    Write,
    Query(Box<dyn FnOnce(Value) + Send>),
    /// An event that is not pinned, so resynchronising cannot repeat it. If it may have been lost,
    /// its group is told.
    Event(GroupKey),
    Pin(PinKey),
}

impl RedisLink {
    pub fn write(&self, command: Cmd) {
        self.enqueue(command, Purpose::Write);
    }

    pub fn write_event(&self, command: Cmd, group: GroupKey) {
        self.enqueue(command, Purpose::Event(group));
    }

    pub fn write_pin(&self, command: Cmd, pin: PinKey) {
        self.enqueue(command, Purpose::Pin(pin));
    }

    /// Calls `answered` on the writer's thread, unless Redis refuses the command or the link is
    /// cut.
    pub fn query_then<T: FromRedisValue>(
        &self,
        command: Cmd,
        answered: impl FnOnce(T) + Send + 'static,
    ) {
        let decode = |answer| match T::from_redis_value(answer) {
            Ok(answer) => answered(answer),
            Err(error) => log::error!("Redis gave an unexpected answer: {error}"),
        };
        self.enqueue(command, Purpose::Query(Box::new(decode)));
    }

    /// Queues the command now, whether or not the future is polled.
    pub fn query<T: FromRedisValue + Send + 'static>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Unavailable>> + use<T> {
        let (sender, answer) = oneshot::channel();
        // The asker may have given up.
        self.query_then(command, |answer: T| drop(sender.send(answer)));
        async { answer.await.map_err(|_| Unavailable) }
    }

    /// Resolves once Redis has everything queued so far, subscriptions included.
    pub fn flush(&self) -> impl Future<Output = Result<(), Unavailable>> + use<> {
        self.query(redis::cmd("PING"))
    }

    /// Subscribes or unsubscribes before the next command is written. Subscriptions are renewed
    /// after each reconnect.
    pub fn listen(&self, channel: String, wanted: bool) {
        let mut state = self.state.lock();
        match wanted {
            true => state.channels.insert(channel.clone()),
            false => state.channels.remove(&channel),
        };
        drop(state);
        self.listen_until_cut(channel, wanted);
    }

    /// For the many channels of groups, which resynchronising subscribes to again in slices.
    pub fn listen_until_cut(&self, channel: String, wanted: bool) {
        let mut state = self.state.lock();
        if state.open {
            state.changes.insert(channel, wanted);
            self.has_work.notify_one();
        }
    }

    /// Drops everything queued, and has the node reconnect and resynchronise.
    pub fn cut(&self, fault: impl Into<Fault>) {
        let mut state = self.state.lock();
        if state.open {
            state.close();
            state.fault = Some(fault.into());
            self.has_work.notify_one();
        }
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().open
    }

    /// The bytes that wait to be written.
    pub fn backlog(&self) -> usize {
        self.state.lock().bytes
    }

    pub fn writes(&self) -> u64 {
        self.writes.load(SeqCst)
    }

    /// A node with a new id has written nothing yet.
    pub fn forget_writes(&self) {
        self.writes.store(0, SeqCst);
    }

    /// Each stays listed until it is written again.
    pub fn unsent_pins(&self) -> Vec<PinKey> {
        self.state.lock().unsent_pins.iter().cloned().collect()
    }

    /// The groups whose events may have been dropped since the last time.
    pub fn take_lost_groups(&self) -> BTreeSet<GroupKey> {
        std::mem::take(&mut self.state.lock().lost)
    }

    /// Accepts commands from now on. The future writes them, and ends with the fault that cut the
    /// link. `counter` is the key that counts this node's writes.
    pub fn open(
        &self,
        mut connection: Box<dyn RedisConnection>,
        counter: String,
    ) -> impl Future<Output = Fault> {
        let state = &mut *self.state.lock();
        (state.open, state.fault) = (true, None);
        state.changes = state
            .channels
            .iter()
            .map(|channel| (channel.clone(), true))
            .collect();
        async move {
            let Err(fault) = self.write_batches(&mut *connection, counter).await;
            fault
        }
    }

    async fn write_batches(
        &self,
        connection: &mut dyn RedisConnection,
        counter: String,
    ) -> Result<Infallible, Fault> {
        // Redis refuses most commands of a dead node, which cuts the link. So the first renewal
        // goes alone, or this node could never learn that it was declared dead.
        let mut limit = 1;
        loop {
            let (changes, mut batch) = self.state.lock().next_batch(limit)?;
            if !batch.is_empty() {
                limit = BATCH;
            }
            if changes.is_empty() && batch.is_empty() {
                self.has_work.notified().await;
                continue;
            }
            let is_counted = batch.cmd_iter().any(uses_data);
            if is_counted {
                let count = Lua::CountWrite.with_keys(std::slice::from_ref(&counter));
                batch.add_command(count).arg(self.writes());
            }
            let mut answers = exchange(connection, changes, &batch).await?;
            let mut refusals = answers.iter().filter_map(|answer| answer.as_ref().err());
            if let Some(fault) = refusals.find_map(Fault::of_refusal) {
                return Err(fault);
            }
            if let Some(count) = answers.pop_if(|_| is_counted) {
                let count = u64::from_redis_value(count?).map_err(RedisError::from)?;
                self.writes.store(count, SeqCst);
            }
            let purposes = std::mem::take(&mut self.state.lock().in_flight);
            for (purpose, answer) in purposes.into_iter().zip(answers) {
                match (purpose, answer) {
                    (Purpose::Query(asker), Ok(answer)) => asker(answer),
                    // `admission` reports a full Redis.
                    (_, Err(refusal)) if refusal.code() != Some("OOM") => {
                        let complaint = format_args!("Redis refused a command: {refusal}");
                        STRAY_ERRORS
                            .spend(complaint)
                            .inspect(|text| log::error!("{text}"));
                    }
                    _ => {}
                }
            }
        }
    }

    fn enqueue(&self, command: Cmd, purpose: Purpose) {
        let mut state = self.state.lock();
        if !state.open {
            return state.abandon(purpose);
        }
        if let Purpose::Pin(pin) = &purpose {
            state.unsent_pins.remove(pin);
        }
        state.bytes += size(&command);
        state.queue.push_back(Queued { command, purpose });
        let overflows = state.bytes > MAX_BACKLOG;
        drop(state);
        if overflows {
            self.cut("Redis does not keep up with this node");
        }
        self.has_work.notify_one();
    }
}

impl State {
    fn next_batch(
        &mut self,
        limit: usize,
    ) -> Result<(HashMap<String, bool>, redis::Pipeline), Fault> {
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let mut batch = redis::pipe();
        for Queued { command, purpose } in self.queue.drain(..self.queue.len().min(limit)) {
            self.bytes -= size(&command);
            self.in_flight.push(purpose);
            batch.add_command(command);
        }
        Ok((std::mem::take(&mut self.changes), batch))
    }

    fn close(&mut self) {
        (self.open, self.bytes) = (false, 0);
        let queued = std::mem::take(&mut self.queue)
            .into_iter()
            .map(|queued| queued.purpose);
        for purpose in std::mem::take(&mut self.in_flight)
            .into_iter()
            .chain(queued)
        {
            self.abandon(purpose);
        }
    }

    fn abandon(&mut self, purpose: Purpose) {
        match purpose {
            Purpose::Event(group) if self.lost.len() < MAX_LOST_GROUPS => self.lost.insert(group),
            Purpose::Pin(pin) => self.unsent_pins.insert(pin),
            _ => false,
        };
    }
}

/// Whether a command's effect or answer would be wrong if Redis had gone back to older data.
fn uses_data(command: &Cmd) -> bool {
    !matches!(
        command.args_iter().next(),
        Some(Arg::Simple(b"PUBLISH" | b"PING"))
    )
}

async fn exchange(
    connection: &mut dyn RedisConnection,
    changes: HashMap<String, bool>,
    batch: &redis::Pipeline,
) -> RedisResult<Answers> {
    let channels = |wanted: bool| -> Vec<&str> {
        let changed = changes.iter().filter(|(_, change)| **change == wanted);
        changed.map(|(channel, _)| channel.as_str()).collect()
    };
    for added in channels(true).chunks(BATCH) {
        connection.subscribe(added).await?;
    }
    for removed in channels(false).chunks(BATCH) {
        connection.unsubscribe(removed).await?;
    }
    if batch.is_empty() {
        return Ok(Vec::new());
    }
    connection.run(batch).await
}

fn size(command: &Cmd) -> usize {
    let lengths = command.args_iter().map(|argument| match argument {
        Arg::Simple(bytes) => bytes.len(),
        _ => 0,
    });
    size_of::<Queued>() + lengths.sum::<usize>()
}
