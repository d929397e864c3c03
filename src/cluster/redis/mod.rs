//! The node's connections to Redis, one for each shard, behind one bounded queue.
//!
//! A command goes to the shard of its first key or channel. Commands keep their order within a
//! hash slot, even while it moves, and in no other way: [`Redis::settle`] orders the rest.
//!
//! A refused command fails its own caller. A broken connection, or a refusal that concerns the
//! whole node, *cuts* every connection and drops what is queued. Nothing is retried here, because a
//! command without an answer may have run. The node connects again to the shards that answer, and
//! resynchronises. Commands for a shard that is away fail at once.
//!
//! The `redis` crate's cluster client cannot stand in for this: it repeats and reorders commands,
//! and reconnects without telling the caller that messages were lost.

mod connection;
mod dialer;
mod fault;
mod health;
mod opening;
mod queues;
mod scripts;
mod sentinel;
mod slots;
mod tcp;
mod writer;

use std::sync::Arc;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, ToRedisArgs, Value};
use tokio::sync::{Notify, oneshot};

pub(crate) use self::connection::{
    Answers, Connector, OnPush, REDIS_TIMEOUT, RedisConnection, Shard,
};
pub(super) use self::fault::{AWAY, FULL, Fault};
use self::health::Health;
pub(super) use self::opening::{Opened, one};
use self::queues::{Operation, Queued, Queues, ShardQueue};
pub(crate) use self::scripts::Lua;
pub(crate) use self::slots::{SLOTS, slot_of, words};
pub(crate) use self::tcp::client;
use super::format::Names;
use crate::backplane::Unavailable;
use crate::rules::ids::NodeId;

/// The most bytes that may wait in each direction: to be written to Redis, or to be handled by this
/// node.
pub(super) const MAX_BACKLOG: usize = 256 * 1024 * 1024;
/// How many keys, pins or bans one step of a bulk job takes. The next waits for Redis to answer.
pub(super) const SLICE: usize = 500;

pub(super) struct Redis {
    pub names: Names,
    pub connector: Arc<dyn Connector>,
    /// Names this node's counts of writes, whatever id it has by now.
    process: NodeId,
    pub health: Health,
    queues: Mutex<Queues>,
    was_cut: Notify,
}

pub(crate) fn command(verb: &str, arguments: impl ToRedisArgs) -> Cmd {
    let mut command = redis::cmd(verb);
    command.arg(arguments);
    command
}

impl Redis {
    pub fn new(connector: Arc<dyn Connector>, prefix: &str, process: NodeId) -> Self {
        Self {
            names: Names::new(prefix, connector.database()),
            connector,
            process,
            health: Health::default(),
            queues: Mutex::default(),
            was_cut: Notify::new(),
        }
    }

    pub fn write(&self, command: Cmd) {
        self.enqueue(None, Queued::new(Operation::Command(command)));
    }

    /// For groups' events, which may wait a moment to share a batch. A `second` command for the
    /// same slot is never carried out without the first.
    ///
    /// Calls `then` with the answer, or with `None` if the command was refused or may have been
    /// lost. It must not send another command.
    pub fn write_soon(
        &self,
        command: Cmd,
        second: Option<Cmd>,
        then: impl FnOnce(Option<Value>) + Send + 'static,
    ) {
        let mut queued = Queued::new(Operation::Command(command)).then(then);
        (queued.second, queued.can_wait) = (second, true);
        self.enqueue(None, queued);
    }

    /// Queues the command now, whether or not the future is polled.
    pub fn query<T: FromRedisValue>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Unavailable>> + use<T> {
        self.ask(None, Operation::Command(command))
    }

    /// The subscription lasts until the next cut, or until the channel's slot moves.
    pub fn subscribe(
        &self,
        channel: &str,
    ) -> impl Future<Output = Result<(), Unavailable>> + use<> {
        self.query(command("SSUBSCRIBE", channel))
    }

    /// Resolves once every message of the channel has been passed on.
    pub fn unsubscribe(
        &self,
        channel: String,
    ) -> impl Future<Output = Result<(), Unavailable>> + use<> {
        self.ask(None, Operation::Unsubscribe(channel))
    }

    /// Resolves once the shards that are not away have carried out everything queued so far. It
    /// sends nothing.
    pub async fn settle(&self) -> Result<(), Unavailable> {
        loop {
            let (shards, redirections) = self.queues.lock().reachable()?;
            let passed = |shard| self.ask::<()>(Some(shard), Operation::Barrier);
            try_join_all(shards.into_iter().map(passed)).await?;
            // A redirected command goes to the back of another queue.
            if self.queues.lock().redirections == redirections {
                return Ok(());
            }
        }
    }

    /// Drops everything queued, and has the node reconnect and resynchronise.
    pub fn cut(&self, fault: impl Into<Fault>) {
        if self.queues.lock().close(fault.into()) {
            self.was_cut.notify_one();
        }
    }

    pub fn is_open(&self) -> bool {
        self.queues.lock().is_open()
    }

    pub fn is_sharded(&self) -> bool {
        self.queues.lock().shards.len() > 1
    }

    /// Whether no shard is away.
    pub fn is_whole(&self) -> bool {
        let queues = self.queues.lock();
        let is_missed = |shard: &ShardQueue| shard.is_away && shard.has_slots;
        queues.is_open() && !queues.shards.iter().any(is_missed)
    }

    /// Whether the shard of a key or a channel is away, while the node goes on with the others.
    pub fn is_away(&self, name: &str) -> bool {
        let queues = self.queues.lock();
        queues.is_open() && queues.route(name.as_bytes()).is_none()
    }

    /// The bytes that wait to be written.
    pub fn backlog(&self) -> usize {
        self.queues.lock().bytes
    }

    /// Tells a failure of one command, as `None`, from a cut.
    pub fn unless_cut<T>(&self, outcome: Result<T, Unavailable>) -> Result<Option<T>, Unavailable> {
        match outcome {
            Err(_) if self.is_open() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Visits a whole set or hash, in pages, because Redis disconnects a subscriber whose answer is
    /// too large.
    pub async fn scan<T: FromRedisValue>(
        &self,
        verb: &str,
        key: &str,
        visit: impl AsyncFnMut(Vec<T>) -> Result<(), Unavailable>,
    ) -> Result<(), Unavailable> {
        let page = |cursor| command(verb, (key, cursor, "COUNT", SLICE));
        self.visit_pages(None, page, visit).await
    }

    /// Visits every key of a kind, by what follows the kind in its name. It leaves out the shards
    /// that are away.
    pub async fn scan_keys(
        &self,
        kind: &str,
        mut visit: impl AsyncFnMut(Vec<String>) -> Result<(), Unavailable>,
    ) -> Result<(), Unavailable> {
        let prefix = self.names.key(kind, "");
        let escape = |text: String, special| text.replace(special, &format!("\\{special}"));
        let pattern = "\\*?[".chars().fold(prefix.clone(), escape) + "*";
        let page = |cursor| command("SCAN", (cursor, "MATCH", &pattern, "COUNT", SLICE));
        let mut visit_keys = async |keys: Vec<String>| {
            let rests = keys.iter().filter_map(|key| key.strip_prefix(&prefix));
            visit(rests.map(str::to_owned).collect()).await
        };
        let (shards, _) = self.queues.lock().reachable()?;
        for shard in shards {
            self.visit_pages(Some(shard), page, &mut visit_keys).await?;
        }
        Ok(())
    }

    async fn visit_pages<T: FromRedisValue>(
        &self,
        shard: Option<usize>,
        page_at: impl Fn(u64) -> Cmd,
        mut visit: impl AsyncFnMut(Vec<T>) -> Result<(), Unavailable>,
    ) -> Result<(), Unavailable> {
        let mut cursor = 0;
        loop {
            let page;
            (cursor, page) = self.ask(shard, Operation::Command(page_at(cursor))).await?;
            visit(page).await?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }

    fn ask<T: FromRedisValue>(
        &self,
        shard: Option<usize>,
        operation: Operation,
    ) -> impl Future<Output = Result<T, Unavailable>> + use<T> {
        let (sender, answer) = oneshot::channel();
        // The asker may have given up.
        let then = |answer| drop(sender.send(answer));
        self.enqueue(shard, Queued::new(operation).then(then));
        async {
            let answer = answer.await.ok().flatten().ok_or(Unavailable)?;
            T::from_redis_value(answer).map_err(|error| {
                log::error!("Redis gave an unexpected answer: {error}");
                Unavailable
            })
        }
    }

    fn enqueue(&self, shard: Option<usize>, queued: Queued) {
        if self.queues.lock().push(shard, queued) > MAX_BACKLOG {
            self.cut("Redis does not keep up with this node");
        }
    }
}
