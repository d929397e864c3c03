//! Connections over TCP to the Redis that `--redis-url` names.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection, SendError};
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, IntoConnectionInfo, Pipeline, ProtocolVersion,
    PushInfo, PushKind, RedisResult, Value,
};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{Answers, Connector, OnPush, REDIS_TIMEOUT, RedisConnection};
use super::sentinel::Sentinels;
use crate::config::ClusterConfig;
use crate::error::server::ServerError;
use crate::outbound::http_client::choose_tls_provider;

pub(crate) struct TcpConnector {
    primary: Mutex<ConnectionInfo>,
    sentinels: Option<Arc<Sentinels>>,
}

struct TcpConnection {
    connection: MultiplexedConnection,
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
        // What a cut link had not sent must not arrive after the next link's commands.
        let tcp = TcpSettings::default()
            .set_nodelay(true)
            .set_linger_time(Duration::ZERO);
        let primary = Mutex::new(primary.set_redis_settings(settings).set_tcp_settings(tcp));
        Some(TcpConnector { primary, sentinels })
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

/// The connection is read by a task on the caller's thread.
pub(super) async fn open(
    info: ConnectionInfo,
    on_push: Option<Arc<OnPush>>,
) -> RedisResult<MultiplexedConnection> {
    choose_tls_provider();
    let mut config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(REDIS_TIMEOUT))
        .set_response_timeout(Some(REDIS_TIMEOUT));
    if let Some(on_push) = on_push {
        config = config.set_push_sender(move |push| -> Result<(), SendError> {
            on_push(push);
            Ok(())
        });
    }
    Client::open(info)?
        .get_multiplexed_async_connection_with_config(&config)
        .await
}

impl Connector for TcpConnector {
    fn address(&self) -> String {
        self.primary.lock().addr().to_string()
    }

    fn database(&self) -> i64 {
        self.primary.lock().redis_settings().db()
    }

    /// Redis drops a subscriber that falls behind, so this connection has a thread to read it.
    fn connect(&self, on_push: OnPush) -> BoxFuture<'_, RedisResult<Box<dyn RedisConnection>>> {
        Box::pin(async move {
            let mut primary = self.primary.lock().clone();
            if let Some(sentinels) = &self.sentinels {
                primary = primary.set_addr(sentinels.find_primary().await?);
                *self.primary.lock() = primary.clone();
            }
            let (sentinels, on_push) = (self.sentinels.clone(), Arc::new(on_push));
            let (report, opened) = oneshot::channel();
            let reading = async move {
                let _ = report.send(open(primary.clone(), Some(on_push.clone())).await);
                if let Some(sentinels) = sentinels {
                    // The old primary may go on accepting writes, which would all be lost.
                    sentinels.wait_for_fail_over(primary.addr()).await;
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
                _reader,
            }) as _)
        })
    }

    fn connect_again(&self) -> BoxFuture<'_, RedisResult<Box<dyn RedisConnection>>> {
        let primary = self.primary.lock().clone();
        Box::pin(async {
            let connection = open(primary, None).await?;
            Ok(Box::new(TcpConnection {
                connection,
                _reader: None,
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

impl RedisConnection for TcpConnection {
    fn subscribe<'a>(&'a mut self, channels: &'a [&str]) -> BoxFuture<'a, RedisResult<()>> {
        self.connection.subscribe(channels).boxed()
    }

    fn subscribe_to_prefixes<'a>(
        &'a mut self,
        prefixes: &'a [String],
    ) -> BoxFuture<'a, RedisResult<()>> {
        let escape = |text: String, special| text.replace(special, &format!("\\{special}"));
        let pattern = |prefix: &String| "\\*?[".chars().fold(prefix.clone(), escape) + "*";
        let patterns = Vec::from_iter(prefixes.iter().map(pattern));
        self.connection.psubscribe(patterns).boxed()
    }

    fn unsubscribe<'a>(&'a mut self, channels: &'a [&str]) -> BoxFuture<'a, RedisResult<()>> {
        self.connection.unsubscribe(channels).boxed()
    }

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
}

/// Such a URL may still parse, with the start of the password as its port, which is then logged.
fn has_unencoded_password(url: &str) -> bool {
    let credentials = url
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once('@'));
    // A Unix socket's URL has no host, and its password is in the query.
    credentials.is_some_and(|(it, _)| !it.starts_with('/') && it.contains(['#', '/', '?']))
}
