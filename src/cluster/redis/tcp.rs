//! Connections over TCP to the Redis, the Sentinels or the Redis Cluster that `--redis-url` names.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_ok};
use parking_lot::Mutex;
use rand::seq::IteratorRandom;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::io::tcp::TcpSettings;
use redis::{
    ConnectionInfo, FromRedisValue, IntoConnectionInfo, Pipeline, ProtocolVersion, PushInfo,
    PushKind, RedisResult, Value,
};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::dialer::{Dialer, relocate};
use super::sentinel::Sentinels;
use super::{Answers, Connector, OnPush, RedisConnection, SLOTS, Shard, command};
use crate::config::ClusterConfig;
use crate::error::server::ServerError;

/// How many nodes of a Redis Cluster are asked for its shards, beside the one in the URL.
const PEERS_ASKED: usize = 2;
/// Stands for the shard of the slots that have none, so that a node waits for them as for any other.
const NOWHERE: &str = "no address";
const LINGER: Duration = Duration::from_millis(20);

pub(crate) struct TcpConnector {
    dialer: Dialer,
    /// The Redis in the URL, or the one that the Sentinels named last.
    primary: Mutex<ConnectionInfo>,
    sentinels: Option<Arc<Sentinels>>,
    /// The primaries and replicas of a Redis Cluster, as last listed. Empty for any other Redis.
    peers: Mutex<BTreeSet<String>>,
}

struct TcpConnection {
    connection: MultiplexedConnection,
    /// The channels whose subscriptions this node is ending itself.
    leaving: Arc<Mutex<HashSet<String>>>,
    /// Ends the thread that reads the connection, if it has its own.
    _reader: Option<DropGuard>,
}

/// Checks the URL without connecting. The error never quotes it, as it may hold a password.
pub(crate) fn client(config: &ClusterConfig) -> Result<Option<TcpConnector>, ServerError> {
    if config
        .redis_url
        .as_deref()
        .is_some_and(has_unencoded_password)
    {
        return Err(ServerError::new(
            "--redis-url has a #, / or ? in its user name or password; write them as %23, %2F and %3F",
        ));
    }
    let dialer = Dialer::new(config)?;
    let open = |url: &str| {
        let (sentinels, primary) = match url.split_once("+sentinel://") {
            Some((scheme, rest)) => {
                let (sentinels, primary) = Sentinels::parse(scheme, rest)?;
                (Some(Arc::new(sentinels)), primary)
            }
            None => (None, url.into_connection_info().ok()?),
        };
        // RESP3 carries commands and subscriptions on one connection, and so in one order.
        let settings = primary
            .redis_settings()
            .clone()
            .set_protocol(ProtocolVersion::RESP3);
        // What a cut connection had not sent must not arrive after the next one's commands.
        let tcp = TcpSettings::default()
            .set_nodelay(true)
            .set_linger_time(Duration::ZERO);
        let primary = Mutex::new(primary.set_redis_settings(settings).set_tcp_settings(tcp));
        Some(TcpConnector {
            dialer,
            primary,
            sentinels,
            peers: Mutex::default(),
        })
    };
    let invalid = || {
        ServerError::new(
            "--redis-url must look like redis://:PASSWORD@HOST:6379/0, rediss://HOST or redis+sentinel://HOST:26379,HOST:26379/NAME, with special characters in the password percent-encoded",
        )
    };
    let url = config.redis_url.as_deref();
    url.map(|url| open(url.trim()).ok_or_else(invalid))
        .transpose()
}

impl TcpConnector {
    /// How to log in at `HOST:PORT`.
    fn info_of(&self, address: &str) -> ConnectionInfo {
        let primary = self.primary.lock().clone();
        let parts = address.rsplit_once(':');
        match parts.and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?))) {
            Some((host, port)) => {
                let address = relocate(primary.addr(), host, port);
                primary.set_addr(address)
            }
            None => primary,
        }
    }

    async fn ask_for_shards(&self, address: String) -> RedisResult<Vec<Shard>> {
        let info = self.info_of(&address);
        let mut connection = self.dialer.open(info.clone(), None).await?;
        let hello: HashMap<String, Value> =
            command("HELLO", 3).query_async(&mut connection).await?;
        if hello.get("mode") != Some(&Value::BulkString("cluster".into())) {
            return Ok(only_shard(address));
        }
        let ranges: Vec<Vec<Value>> = command("CLUSTER", "SLOTS")
            .query_async(&mut connection)
            .await?;
        let address_of = |node: &Value| {
            let [host, port, ..] = node.as_sequence()? else {
                return None;
            };
            let host = String::from_redis_value_ref(host).unwrap_or_default();
            let port = u16::from_redis_value_ref(port).ok()?;
            Some(relocate(info.addr(), host, port).to_string())
        };
        let (mut shards, mut peers) = (BTreeMap::<String, Vec<_>>::new(), BTreeSet::new());
        for range in &ranges {
            if let [Value::Int(first), Value::Int(last), nodes @ ..] = &range[..]
                && let Some(primary) = nodes.first().and_then(address_of)
            {
                shards
                    .entry(primary)
                    .or_default()
                    .push(*first as u16..=*last as u16);
                peers.extend(nodes.iter().filter_map(address_of));
            }
        }
        // It has left the cluster, or has not joined yet, so the other peers know better.
        if shards.is_empty() {
            return Err(io::Error::other(format!("{address} knows of no shard")).into());
        }
        *self.peers.lock() = peers;
        let served: usize = shards.values().flatten().map(|it| it.len()).sum();
        // A later shard's slots override an earlier one's.
        let mut all = match served < usize::from(SLOTS) {
            true => only_shard(NOWHERE.to_owned()),
            false => Vec::new(),
        };
        let shard = |(address, slots)| Shard { address, slots };
        all.extend(shards.into_iter().map(shard));
        Ok(all)
    }
}

fn only_shard(address: String) -> Vec<Shard> {
    let slots = vec![0..=SLOTS - 1];
    vec![Shard { address, slots }]
}

impl Connector for TcpConnector {
    fn address(&self) -> String {
        self.primary.lock().addr().to_string()
    }

    fn database(&self) -> i64 {
        self.primary.lock().redis_settings().db()
    }

    fn linger(&self) -> Duration {
        LINGER
    }

    fn find_shards(&self) -> BoxFuture<'_, RedisResult<Vec<Shard>>> {
        Box::pin(async move {
            if let Some(sentinels) = &self.sentinels {
                let address = sentinels.find_primary(&self.dialer).await?;
                let primary = self.primary.lock().clone().set_addr(address);
                *self.primary.lock() = primary;
                return Ok(only_shard(self.address()));
            }
            let mut asked = self
                .peers
                .lock()
                .iter()
                .cloned()
                .sample(&mut rand::rng(), PEERS_ASKED);
            asked.push(self.address());
            let asking = asked.into_iter().map(|it| self.ask_for_shards(it).boxed());
            Ok(select_ok(asking).await?.0)
        })
    }

    /// Redis drops a subscriber that falls behind, so its connection has a thread to read it.
    fn connect<'a>(
        &'a self,
        address: &'a str,
        on_push: Option<OnPush>,
    ) -> BoxFuture<'a, RedisResult<Box<dyn RedisConnection>>> {
        let (info, leaving) = (
            self.info_of(address),
            Arc::<Mutex<HashSet<String>>>::default(),
        );
        Box::pin(async move {
            if address == NOWHERE {
                return Err(io::Error::other("the cluster's slots are not all served").into());
            }
            let Some(on_push) = on_push else {
                let (connection, _reader) = (self.dialer.open(info, None).await?, None);
                return Ok(Box::new(TcpConnection {
                    connection,
                    leaving,
                    _reader,
                }) as _);
            };
            let on_push = without_confirmations(on_push, leaving.clone());
            let (sentinels, dialer) = (self.sentinels.clone(), self.dialer.clone());
            let (report, opened) = oneshot::channel();
            let reading = async move {
                let _ = report.send(dialer.open(info.clone(), Some(on_push.clone())).await);
                if let Some(sentinels) = sentinels {
                    // The old primary may go on accepting writes, which would all be lost.
                    sentinels.wait_for_fail_over(&dialer, info.addr()).await;
                    let (kind, data) = (PushKind::Disconnection, Vec::new());
                    on_push(PushInfo { kind, data });
                }
                std::future::pending::<()>().await;
            };
            let dropped = CancellationToken::new();
            let _reader = Some(dropped.clone().drop_guard());
            self.run_apart(
                "redis",
                dropped.run_until_cancelled_owned(reading).map(drop).boxed(),
            );
            let connection = opened.await.map_err(io::Error::other)??;
            Ok(Box::new(TcpConnection {
                connection,
                leaving,
                _reader,
            }) as _)
        })
    }

    fn run_apart(&self, name: &str, task: BoxFuture<'static, ()>) {
        let failed = |error: io::Error| log::error!("cannot start a thread for Redis: {error}");
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.map_or_else(failed, |runtime| runtime.block_on(task));
        };
        let thread = std::thread::Builder::new().name(name.to_owned());
        thread.spawn(run).map_or_else(failed, drop);
    }
}

/// Redis confirms `SUNSUBSCRIBE` with the same message by which it tells that a slot has moved.
fn without_confirmations(on_push: OnPush, leaving: Arc<Mutex<HashSet<String>>>) -> OnPush {
    Arc::new(move |push: PushInfo| {
        let is_leaving = |channel| {
            String::from_redis_value_ref(channel).is_ok_and(|it| leaving.lock().contains(&it))
        };
        if push.kind != PushKind::SUnsubscribe || !push.data.first().is_some_and(is_leaving) {
            on_push(push);
        }
    })
}

impl RedisConnection for TcpConnection {
    fn run<'a>(&'a mut self, batch: &'a Pipeline) -> BoxFuture<'a, RedisResult<Answers>> {
        Box::pin(async move {
            let answers = self
                .connection
                .req_packed_commands(batch, 0, batch.len())
                .await?;
            let answers = answers.into_iter().map(|answer| match answer {
                Value::ServerError(refusal) => Err(refusal.into()),
                answer => Ok(answer),
            });
            Ok(answers.collect())
        })
    }

    /// The crate expects no answer to `SUNSUBSCRIBE`, and takes a refusal, as for a slot that has
    /// moved, for the answer to the next command. So a numbered `PING` follows, until one gets its
    /// own answer. The crate drops the answers that arrive in the pauses.
    fn unsubscribe<'a>(&'a mut self, channels: &'a [String]) -> BoxFuture<'a, RedisResult<()>> {
        Box::pin(async move {
            *self.leaving.lock() = channels.iter().cloned().collect();
            let mut batch = redis::pipe();
            for channel in channels {
                batch.add_command(command("SUNSUBSCRIBE", channel));
            }
            for pause in (0..7).map(|attempt| 10 << attempt) {
                batch.add_command(command("PING", pause));
                let answer = self
                    .connection
                    .req_packed_commands(&batch, 0, 1)
                    .await?
                    .pop();
                match answer {
                    Some(Value::ServerError(it)) if it.code() == "NOPERM" => return Err(it.into()),
                    Some(it) if u64::from_redis_value_ref(&it).is_ok_and(|it| it == pause) => {
                        *self.leaving.lock() = HashSet::new();
                        return Ok(());
                    }
                    _ => batch.clear(),
                }
                sleep(Duration::from_millis(pause)).await;
            }
            Err(io::Error::other("answers are out of step").into())
        })
    }
}

/// Such a URL may still parse, with the start of the password as its port, which is then logged.
fn has_unencoded_password(url: &str) -> bool {
    let credentials = url
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once('@'));
    // A Unix socket's URL has no host, and its password is in the query.
    credentials.is_some_and(|(it, _)| !it.starts_with('/') && it.contains(['#', '/', '?']))
}
