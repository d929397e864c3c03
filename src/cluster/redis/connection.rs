//! How a node reaches Redis. `tcp` implements these traits, and the test kit does so in memory, to
//! run several nodes on a paused clock.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use redis::{Pipeline, PushInfo, RedisResult, Value};

/// How long Redis may take to accept a connection, or to answer on one.
pub(crate) const REDIS_TIMEOUT: Duration = Duration::from_secs(3);

/// Is called with each message of a subscribed channel, when Redis ends a subscription unasked,
/// and when the connection breaks.
pub(crate) type OnPush = Arc<dyn Fn(PushInfo) + Send + Sync>;

/// Redis's answer to each command of a batch, or its refusal of that command.
pub(crate) type Answers = Vec<RedisResult<Value>>;

/// A primary and its hash slots. A Redis that is no Redis Cluster is one shard with all of them.
#[derive(Clone)]
pub(crate) struct Shard {
    /// `HOST:PORT`, as a redirection names it.
    pub address: String,
    pub slots: Vec<RangeInclusive<u16>>,
}

/// Opens connections to one Redis, or to the shards of one Redis Cluster.
pub(crate) trait Connector: Send + Sync {
    /// Names the Redis in the log, so it never holds a password.
    fn address(&self) -> String;

    /// The number of the database that connections select.
    fn database(&self) -> i64;

    /// After a batch with groups' events, the next events wait this long for company. Most of
    /// Redis's work is for each batch, however little is in it.
    fn linger(&self) -> Duration;

    fn find_shards(&self) -> BoxFuture<'_, RedisResult<Vec<Shard>>>;

    /// With `on_push`, the connection is read however busy the caller's thread is.
    fn connect<'a>(
        &'a self,
        address: &'a str,
        on_push: Option<OnPush>,
    ) -> BoxFuture<'a, RedisResult<Box<dyn RedisConnection>>>;

    /// Runs a task where no other work can delay it.
    fn run_apart(&self, name: &str, task: BoxFuture<'static, ()>);
}

/// One connection, which carries commands and subscriptions in one order.
///
/// Each method fails after [`REDIS_TIMEOUT`]. Dropping the connection discards what it has not
/// sent.
pub(crate) trait RedisConnection: Send {
    /// A batch may hold `SSUBSCRIBE`, with one channel each.
    fn run<'a>(&'a mut self, batch: &'a Pipeline) -> BoxFuture<'a, RedisResult<Answers>>;

    fn unsubscribe<'a>(&'a mut self, channels: &'a [String]) -> BoxFuture<'a, RedisResult<()>>;
}
