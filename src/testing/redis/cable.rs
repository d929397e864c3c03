//! The network between the nodes and the in-memory Redis.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use redis::{Pipeline, PushInfo, PushKind, RedisError, RedisResult};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::store::ClientId;
use super::{MemoryRedis, Output};
use crate::cluster::redis::{Answers, Connector, OnPush, REDIS_TIMEOUT, RedisConnection, Shard};

/// The network between one node and Redis. All of that node's connections run over it.
#[derive(Clone)]
pub(in crate::testing) struct Cable(Arc<CableInner>);

struct CableInner {
    redis: Arc<Mutex<MemoryRedis>>,
    /// How long anything takes in one direction.
    latency: Duration,
    state: Mutex<CableState>,
    changed: Notify,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::testing) enum CableState {
    Working,
    /// Traffic waits in both directions, and neither end is told.
    Paused,
    /// Connections break, traffic is lost, and new connections are refused.
    Cut,
}

impl Cable {
    pub fn new(redis: Arc<Mutex<MemoryRedis>>, latency: Duration) -> Self {
        Self(Arc::new(CableInner {
            redis,
            latency,
            state: Mutex::new(CableState::Working),
            changed: Notify::new(),
        }))
    }

    pub fn set(&self, state: CableState) {
        *self.0.state.lock() = state;
        self.0.redis.lock().disconnect(|_, client| {
            Arc::ptr_eq(&client.cable.0, &self.0)
                && match state {
                    CableState::Working => client.output.is_closed(),
                    CableState::Paused => false,
                    CableState::Cut => true,
                }
        });
        self.0.changed.notify_waiters();
    }

    fn state(&self) -> CableState {
        *self.0.state.lock()
    }

    /// Resolves when something that was sent at `sent` reaches the other end.
    async fn carry(&self, sent: Instant) -> RedisResult<()> {
        if !self.0.latency.is_zero() {
            sleep_until(sent + self.0.latency).await;
        }
        loop {
            match self.state() {
                CableState::Working => return Ok(()),
                CableState::Paused => self.0.changed.notified().await,
                CableState::Cut => return Err(io_error(ErrorKind::ConnectionReset)),
            }
        }
    }

    /// Hands Redis's output to the node, in order, until the connection breaks.
    async fn deliver(self, mut output: mpsc::UnboundedReceiver<(Instant, Output)>, push: OnPush) {
        while let Some((sent, next)) = output.recv().await
            && self.carry(sent).await.is_ok()
        {
            match next {
                Output::Message(message) => push(message),
                Output::Answer(asker, answers) => drop(asker.send(answers)),
            }
        }
        // Behind a paused cable, the node does not learn that Redis has closed the connection.
        let _ = self.carry(Instant::now()).await;
        let (kind, data) = (PushKind::Disconnection, Vec::new());
        push(PushInfo { kind, data });
    }
}

impl Connector for Cable {
    fn address(&self) -> String {
        "the test cluster".to_owned()
    }

    fn database(&self) -> i64 {
        0
    }

    /// Without latency, tests expect an event as soon as the nodes are idle.
    fn linger(&self) -> Duration {
        self.0.latency
    }

    fn find_shards(&self) -> BoxFuture<'_, RedisResult<Vec<Shard>>> {
        Box::pin(async { Ok(self.0.redis.lock().shards()) })
    }

    fn connect<'a>(
        &'a self,
        address: &'a str,
        on_push: Option<OnPush>,
    ) -> BoxFuture<'a, RedisResult<Box<dyn RedisConnection>>> {
        Box::pin(async move {
            self.carry(Instant::now()).await?;
            let (output, receiver) = mpsc::unbounded_channel();
            let id = self.0.redis.lock().accept(address, self.clone(), output);
            let on_push = on_push.unwrap_or_else(|| Arc::new(drop));
            Ok(Box::new(MemoryConnection {
                id: id.ok_or_else(|| io_error(ErrorKind::ConnectionRefused))?,
                cable: self.clone(),
                delivery: actix::spawn(self.clone().deliver(receiver, on_push)),
            }) as _)
        })
    }

    /// The paused clock belongs to the test's own thread.
    fn run_apart(&self, _: &str, task: BoxFuture<'static, ()>) {
        actix::spawn(task);
    }
}

/// The node's end of a connection.
struct MemoryConnection {
    id: ClientId,
    cable: Cable,
    delivery: JoinHandle<()>,
}

impl MemoryConnection {
    /// Carries a request to Redis, and its answers back behind the messages sent before them.
    async fn round_trip(
        &self,
        request: impl FnOnce(&mut MemoryRedis) -> Answers,
    ) -> RedisResult<Answers> {
        let exchange = async {
            self.cable.carry(Instant::now()).await?;
            let (asker, answered) = oneshot::channel();
            {
                let redis = &mut *self.cable.0.redis.lock();
                if !redis.clients.contains_key(&self.id) {
                    return Err(io_error(ErrorKind::ConnectionReset));
                }
                let answers = request(redis);
                redis.send(self.id, Output::Answer(asker, answers));
            }
            let broken = |_| io_error(ErrorKind::ConnectionReset);
            answered.await.map_err(broken)
        };
        let answers = timeout(REDIS_TIMEOUT, exchange).await;
        answers.map_err(|_| io_error(ErrorKind::TimedOut))?
    }
}

impl RedisConnection for MemoryConnection {
    fn run<'a>(&'a mut self, batch: &'a Pipeline) -> BoxFuture<'a, RedisResult<Answers>> {
        let id = self.id;
        self.round_trip(move |redis| redis.run_batch(id, batch))
            .boxed()
    }

    fn unsubscribe<'a>(&'a mut self, channels: &'a [String]) -> BoxFuture<'a, RedisResult<()>> {
        let id = self.id;
        let change = move |MemoryRedis { store, .. }: &mut MemoryRedis| {
            for channel in channels {
                store.set_subscribed(id, channel.as_bytes(), false);
            }
            Vec::new()
        };
        self.round_trip(change).map(|it| it.map(drop)).boxed()
    }
}

impl Drop for MemoryConnection {
    fn drop(&mut self) {
        self.delivery.abort();
        // Behind a paused cable, Redis keeps the subscriptions until the cable works again.
        if self.cable.state() != CableState::Paused {
            self.cable.0.redis.lock().disconnect(|id, _| id == self.id);
        }
    }
}

fn io_error(kind: ErrorKind) -> RedisError {
    io::Error::from(kind).into()
}
