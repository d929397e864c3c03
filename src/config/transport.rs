//! How clients may reach a hub: the transports, resuming, and TLS.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::value::{duration, key_file, plain, switch};

/// How clients may reach a hub.
#[derive(Args, Clone, Debug)]
#[non_exhaustive]
pub struct TransportConfig {
    /// The transports that clients may use; all but websockets need sticky sessions in a cluster
    #[arg(long, env = "ONESEAT_TRANSPORTS", value_name = "NAME", value_delimiter = ',', default_value = "websockets", value_parser = transport)]
    pub transports: Vec<Transport>,

    /// Let clients that ask for it resume a websocket that was cut, and lose no message
    #[arg(long, env = "ONESEAT_STATEFUL_RECONNECT", value_parser = switch)]
    pub stateful_reconnect: bool,

    /// How long a connection that was cut waits for its client to resume
    #[arg(long, env = "ONESEAT_STATEFUL_RECONNECT_GRACE", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub stateful_reconnect_grace: Duration,

    /// PEM certificate chain with which --listen speaks TLS; it is read again when it changes
    #[arg(long, env = "ONESEAT_TLS_CERT", value_name = "FILE", hide_env_values = true, value_parser = key_file())]
    pub tls_cert: Option<PathBuf>,

    /// PEM private key of --tls-cert
    #[arg(long, env = "ONESEAT_TLS_KEY", value_name = "FILE", hide_env_values = true, value_parser = key_file())]
    pub tls_key: Option<PathBuf>,
}

/// One of SignalR's transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Transport {
    /// One websocket for both directions.
    #[value(name = "websockets", aliases = ["websocket", "web-sockets"])]
    WebSockets,
    /// Server-sent events from the server, and POST requests to it. JSON only.
    #[value(aliases = ["server-sent-events", "ServerSentEvents"])]
    Sse,
    /// One GET request after another from the server, and POST requests to it.
    #[value(alias = "LongPolling")]
    LongPolling,
}

impl TransportConfig {
    pub(crate) fn allows(&self, transport: Transport) -> bool {
        self.transports.contains(&transport)
    }

    /// Whether a connection may be made of many HTTP requests.
    pub(crate) fn has_http_transport(&self) -> bool {
        self.allows(Transport::Sse) || self.allows(Transport::LongPolling)
    }
}

fn transport(text: &str) -> Result<Transport, String> {
    Transport::from_str(plain(text)?, true)
        .map_err(|_| "write websockets, sse or long-polling".into())
}
