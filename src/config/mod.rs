//! Every setting of a server, declared once for flags, variables, files and code.

mod address;
mod admin;
mod cluster;
mod origin;
mod tokens;
pub(crate) mod toml_file;
mod transport;
pub(crate) mod value;

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Command, FromArgMatches};
use ipnet::IpNet;

use self::address::{listener, network, path_prefix};
pub use self::admin::AdminConfig;
pub use self::cluster::ClusterConfig;
use self::origin::origin_pattern;
pub(crate) use self::origin::{allows_origin, origin};
pub use self::tokens::TokenConfig;
pub use self::transport::{Transport, TransportConfig};
pub(crate) use self::value::duration;
use self::value::{LONGEST_DURATION, Plain, number, path, size, switch};
use crate::rules::ownership::SecondLogin;
use crate::rules::session::Timeouts;

/// A server's settings. Start from `Config::default()`, or flatten it into a clap command.
#[derive(Args, Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where game clients connect [default: 0.0.0.0:8080, or 127.0.0.1:8080 with --dev]
    #[arg(long, env = "ONESEAT_LISTEN", value_name = "ADDR", value_parser = listener)]
    pub listen: Option<SocketAddr>,

    /// Where health checks, metrics, the admin API and the console are served
    #[arg(
        long,
        env = "ONESEAT_ADMIN_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:8081",
        value_parser = listener
    )]
    pub admin_listen: SocketAddr,

    /// Who may use the admin API.
    #[command(flatten)]
    pub admin: AdminConfig,

    /// Where the server keeps what must outlast it, such as bans. Created at the first write
    #[arg(long, env = "ONESEAT_DATA_DIR", value_name = "FOLDER", default_value = "oneseat-data", value_parser = path())]
    pub data_dir: PathBuf,

    /// Try things out: loopback only, a throwaway key, and a route that hands out tokens
    #[arg(long, env = "ONESEAT_DEV", value_parser = switch)]
    pub dev: bool,

    /// A web origin that may connect, such as `https://game.example`, `https://*.game.example` or `file://`, or `*` for any
    #[arg(long, env = "ONESEAT_ALLOW_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = origin_pattern)]
    pub allow_origin: Vec<String>,

    /// An address or network whose X-Forwarded-For header is believed
    #[arg(long, env = "ONESEAT_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    pub trusted_proxy: Vec<IpNet>,

    /// A path that a proxy leaves in front of the hubs' paths, such as /signalr. They work without it too
    #[arg(long, env = "ONESEAT_PATH_PREFIX", value_name = "PATH", value_parser = path_prefix)]
    pub path_prefix: Option<String>,

    /// How long an idle HTTP connection stays open. Set it above a balancer's own idle time
    #[arg(long, env = "ONESEAT_HTTP_KEEP_ALIVE", value_name = "TIME", default_value = "2s", value_parser = duration)]
    pub http_keep_alive: Duration,

    /// Threads that serve connections [default: one per core]
    #[arg(long, env = "ONESEAT_WORKERS", value_name = "N", value_parser = number::<NonZeroUsize>)]
    pub workers: Option<NonZeroUsize>,

    /// What happens when a user who is logged in connects from another client instance
    #[arg(long, env = "ONESEAT_SECOND_LOGIN", value_name = "POLICY", default_value = "displace", value_parser = second_login())]
    pub second_login: SecondLogin,

    /// How long a user may be idle during a drain before being closed
    #[arg(long, env = "ONESEAT_DRAIN_NOTICE", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub drain_notice: Duration,

    /// How long a drain may last before the server exits anyway
    #[arg(long, env = "ONESEAT_DRAIN_TIMEOUT", value_name = "TIME", default_value = "6h", value_parser = duration)]
    pub drain_timeout: Duration,

    /// Close a connection when its token expires (exp plus --jwt-leeway), allowing it to reconnect
    #[arg(long, env = "ONESEAT_CLOSE_ON_TOKEN_EXPIRY", value_parser = switch)]
    pub close_on_token_expiry: bool,

    /// How clients may reach a hub.
    #[command(flatten, next_help_heading = "Transports")]
    pub transport: TransportConfig,

    /// Which tokens are accepted.
    #[command(flatten, next_help_heading = "Tokens")]
    pub tokens: TokenConfig,

    /// The cluster to join, if any.
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterConfig,

    /// The bounds on what clients may use.
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
}

/// The bounds on what clients may use. Each says what happens at the limit.
#[derive(Args, Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The largest inbound message, delimiter included; a larger one closes the connection
    #[arg(long, env = "ONESEAT_MAX_MESSAGE_SIZE", value_name = "SIZE", default_value = "32KiB", value_parser = size)]
    pub max_message_size: usize,

    /// How deeply a call's arguments may nest; a deeper call fails
    #[arg(long, env = "ONESEAT_MAX_NESTING_DEPTH", value_name = "N", default_value = "32", value_parser = Plain(clap::value_parser!(u8).range(1..=100)))]
    pub max_nesting_depth: u8,

    /// Bytes that may wait for one client; a client further behind is cut
    #[arg(long, env = "ONESEAT_MAX_OUTBOUND_QUEUE", value_name = "SIZE", default_value = "1MiB", value_parser = size)]
    pub max_outbound_queue: usize,

    /// Calls of one connection that may wait their turn; beyond that its socket is not read
    #[arg(long, env = "ONESEAT_MAX_CALLS_IN_FLIGHT", value_name = "N", default_value = "32", value_parser = number::<NonZeroUsize>)]
    pub max_calls_in_flight: NonZeroUsize,

    /// Stream methods that run at once on one connection; a further one is refused
    #[arg(long, env = "ONESEAT_MAX_STREAMS", value_name = "N", default_value = "16", value_parser = number::<usize>)]
    pub max_streams: usize,

    /// Calls a second on one connection; further calls are refused
    #[arg(long, env = "ONESEAT_MAX_CALLS_PER_SECOND", value_name = "N", default_value = "500", value_parser = number::<NonZeroU32>)]
    pub max_calls_per_second: NonZeroU32,

    /// Open connections; further ones get 503
    #[arg(long, env = "ONESEAT_MAX_CONNECTIONS", value_name = "N", default_value = "100000", value_parser = number::<NonZeroUsize>)]
    pub max_connections: NonZeroUsize,

    /// Sockets that are not a connection yet; a further one closes the oldest of whoever has most
    #[arg(long, env = "ONESEAT_MAX_PENDING_SOCKETS", value_name = "N", default_value = "8192", value_parser = number::<NonZeroU32>)]
    pub max_pending_sockets: NonZeroU32,

    /// How long a websocket may take to send its handshake before it is closed
    #[arg(long, env = "ONESEAT_HANDSHAKE_TIMEOUT", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub handshake_timeout: Duration,

    /// How long a client may send nothing before it is closed
    #[arg(long, env = "ONESEAT_CLIENT_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub client_timeout: Duration,

    /// How often each client is pinged. Keep it at half of the clients' own timeout or less
    #[arg(long, env = "ONESEAT_PING_INTERVAL", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub ping_interval: Duration,

    /// How long an ended connection's last call may go on before it is dropped, and then as long
    /// its disconnected hook. The user's next connection waits for both
    #[arg(long, env = "ONESEAT_CLEANUP_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub cleanup_timeout: Duration,

    /// Retired sockets that one user may keep open; the oldest is cut
    #[arg(long, env = "ONESEAT_MAX_RETIRED_SOCKETS", value_name = "N", default_value = "16", value_parser = number::<usize>)]
    pub max_retired_sockets: usize,

    /// Rooms on this server; creating another is refused
    #[arg(long, env = "ONESEAT_MAX_ROOMS", value_name = "N", default_value = "10000", value_parser = number::<usize>)]
    pub max_rooms: usize,
}

impl Default for Config {
    /// The flags' defaults, whatever the environment says.
    fn default() -> Self {
        let command = Self::augment_args(Command::new("defaults")).mut_args(|arg| arg.env(None));
        Self::from_arg_matches(&command.get_matches_from(["defaults"]))
            .expect("every setting has a default")
    }
}

impl Config {
    /// Does for a config that was built in code what the flags' parsers do, and checks the
    /// settings against each other.
    pub(crate) fn normalize(&mut self) -> Result<(), String> {
        let limits = &mut self.limits;
        for time in [
            &mut self.drain_notice,
            &mut self.drain_timeout,
            &mut self.http_keep_alive,
            &mut self.transport.stateful_reconnect_grace,
            &mut limits.handshake_timeout,
            &mut limits.cleanup_timeout,
        ] {
            *time = LONGEST_DURATION.min(*time);
        }
        for (flag, time) in [
            ("--client-timeout", &mut limits.client_timeout),
            ("--ping-interval", &mut limits.ping_interval),
        ] {
            if *time < SHORTEST_INTERVAL {
                return Err(format!("{flag} must be at least {SHORTEST_INTERVAL:?}"));
            }
            *time = LONGEST_DURATION.min(*time);
        }
        for (name, bytes) in [
            ("max_message_size", limits.max_message_size),
            ("max_outbound_queue", limits.max_outbound_queue),
        ] {
            if bytes < SMALLEST_SIZE {
                return Err(format!(
                    "{name} is {bytes}, and must be at least {SMALLEST_SIZE} bytes"
                ));
            }
        }
        if limits.max_nesting_depth == 0 || limits.handshake_timeout.is_zero() {
            return Err("max_nesting_depth and handshake_timeout must not be zero".into());
        }
        if self.transport.transports.is_empty() {
            return Err("--transports must name at least one".into());
        }
        for typed in &mut self.allow_origin {
            *typed = origin_pattern(typed)
                .map_err(|error| format!("allow_origin has {typed}: {error}"))?;
        }
        if self.admin.token().is_some() && self.admin.token() == self.admin.publisher_token() {
            return Err(
                "the publish token is the same as the admin token; give each its own".into(),
            );
        }
        Ok(())
    }

    pub(crate) fn listen_address(&self) -> SocketAddr {
        let host = if self.dev { [127, 0, 0, 1] } else { [0; 4] };
        self.listen.unwrap_or((host, 8080).into())
    }
}

impl Limits {
    pub(crate) fn timeouts(&self) -> Timeouts {
        Timeouts {
            handshake: self.handshake_timeout,
            cleanup: self.cleanup_timeout,
            ping: self.ping_interval,
            client: self.client_timeout,
        }
    }
}

/// A shorter ping interval or client timeout would keep every session busy with its timer.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// Room for a handshake. The flags ask for more.
const SMALLEST_SIZE: usize = 64;

fn second_login() -> impl TypedValueParser<Value = SecondLogin> {
    let names = PossibleValuesParser::new(["displace", "refuse", "refuse-if-busy"]);
    Plain(names).map(|name| match &*name {
        "displace" => SecondLogin::Displace,
        "refuse" => SecondLogin::Refuse,
        _ => SecondLogin::RefuseIfBusy,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_set_in_code_cannot_overflow_the_clock() {
        let mut config = Config::default();
        config.transport.stateful_reconnect_grace = Duration::MAX;
        config.normalize().unwrap();
        assert_eq!(config.transport.stateful_reconnect_grace, LONGEST_DURATION);
    }
}
