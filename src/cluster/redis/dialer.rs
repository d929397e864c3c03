//! Opens one connection to a Redis or a Sentinel, with or without TLS.

use std::io;
use std::path::PathBuf;

use redis::aio::{MultiplexedConnection, SendError};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, RedisResult, TlsCertificates,
};

use super::{OnPush, REDIS_TIMEOUT};
use crate::config::ClusterConfig;
use crate::error::server::ServerError;
use crate::outbound::http_client::choose_tls_provider;

/// The files of the client certificate and its key, if there are any.
#[derive(Clone)]
pub(super) struct Dialer(Option<(PathBuf, PathBuf)>);

impl Dialer {
    pub fn new(config: &ClusterConfig) -> Result<Self, ServerError> {
        let dialer = Self(config.redis_cert.clone().zip(config.redis_key.clone()));
        let uses_tls = |url: &str| url.trim().starts_with("rediss");
        if config.redis_cert.is_some() != config.redis_key.is_some() {
            return Err(ServerError::new("--redis-cert and --redis-key go together"));
        }
        if dialer.0.is_some() && !config.redis_url.as_deref().is_some_and(uses_tls) {
            return Err(ServerError::new(
                "--redis-cert needs a --redis-url with rediss://",
            ));
        }
        choose_tls_provider();
        let any = "rediss://localhost".into_connection_info();
        let checked = any.and_then(|info| dialer.client(info));
        let unusable = |error| ServerError::new(format!("--redis-cert and --redis-key: {error}"));
        checked.map(|_| dialer).map_err(unusable)
    }

    /// The files are read for each connection, so a renewed certificate needs no restart.
    fn client(&self, info: ConnectionInfo) -> RedisResult<Client> {
        let Some((cert, key)) = &self.0 else {
            return Client::open(info);
        };
        let read = |path: &PathBuf| {
            let named =
                |error| io::Error::other(format!("cannot read {}: {error}", path.display()));
            std::fs::read(path).map_err(named)
        };
        let client_tls = Some(ClientTlsConfig {
            client_cert: read(cert)?,
            client_key: read(key)?,
        });
        let root_cert = None;
        Client::build_with_tls(
            info,
            TlsCertificates {
                client_tls,
                root_cert,
            },
        )
    }

    /// The connection is read by a task on the caller's thread.
    pub async fn open(
        &self,
        info: ConnectionInfo,
        on_push: Option<OnPush>,
    ) -> RedisResult<MultiplexedConnection> {
        let mut config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(REDIS_TIMEOUT))
            .set_response_timeout(Some(REDIS_TIMEOUT));
        if let Some(on_push) = on_push {
            config = config.set_push_sender(move |push| -> Result<(), SendError> {
                on_push(push);
                Ok(())
            });
        }
        let client = self.client(info)?;
        client
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }
}

/// Another host, which is reached in the same way: with or without TLS.
pub(super) fn relocate(like: &ConnectionAddr, new_host: String, new_port: u16) -> ConnectionAddr {
    let mut address = like.clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
        &mut address
    {
        // A Redis that does not know its own host leaves it out.
        if !new_host.is_empty() {
            *host = new_host;
        }
        *port = new_port;
    }
    address
}
