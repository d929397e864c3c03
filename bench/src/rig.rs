//! The test rig: two cores, the accounts, and the servers that it can start.

use std::{
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::time::{Instant, sleep};

use crate::{
    client::{Endpoint, Protocol, http},
    process::{Core, Process},
    redis, report,
    tokens::{AUDIENCE, Account, Issuer, SECRET},
    work::{
        crowd::{Crowd, Doomed, STORM},
        relay::{Pace, Relay},
    },
    world::World,
};

/// Where `bench/run` builds the peer, and where keys, tokens and reports are kept.
pub const TARGET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target");

const WARM_UP_USERS: usize = 50;

#[derive(clap::Args)]
pub struct Options {
    /// The server's binary, with the folder `examples` beside it [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    server: Option<PathBuf>,

    /// Use this share of the users and cycles, to try things out; labels keep the full numbers
    #[arg(long, value_name = "PERCENT", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    scale: u8,
}

impl Options {
    /// The server's binary, or an example in the folder `examples` beside it.
    fn program(&self, example: Option<&str>) -> Command {
        let built = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/oneseat");
        let server = self.server.clone().unwrap_or(built.into());
        Command::new(match example {
            Some(name) => server.with_file_name("examples").join(name),
            None => server,
        })
    }

    pub fn scaled(&self, count: usize) -> usize {
        (count * usize::from(self.scale)).div_ceil(100)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Side {
    Peer,
    Centrifuge,
    Colyseus,
    Json,
    Messagepack,
    Floor,
    Release,
}

impl Side {
    pub fn column(self) -> &'static str {
        match self {
            Self::Peer => report::PEER,
            Self::Centrifuge => report::CENTRIFUGE,
            Self::Colyseus => report::COLYSEUS,
            Self::Json => report::JSON,
            Self::Messagepack => report::MESSAGE_PACK,
            Self::Floor => report::FLOOR,
            Self::Release => report::RELEASE,
        }
    }
}

pub struct Rig {
    pub options: Options,
    pub issuer: Issuer,
    server_core: Core,
    generator_core: Core,
    /// Users of their own, since oneseat remembers the tokens that it has checked.
    warm_up_accounts: [Vec<Account>; 2],
}

impl Rig {
    pub fn new(options: Options) -> Result<Self> {
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        if most_files < options.scaled(16_000) as u64 {
            bail!("this needs 16,000 open files and the limit is {most_files}: see ulimit -Hn");
        }

        let issuer = Issuer::open(&PathBuf::from(TARGET).join("keys"))?;
        let (server_core, generator_core) = Core::pair()?;
        Ok(Self {
            warm_up_accounts: [
                issuer.accounts("warm-up", 1_000_000..1_000_000 + WARM_UP_USERS as u64)?,
                issuer.accounts("second-warm-up", 1_000_000..1_000_010)?,
            ],
            options,
            issuer,
            server_core,
            generator_core,
        })
    }

    /// Confines the generator to its core. Tokens are signed faster before this.
    pub fn pin(&self) -> Result<()> {
        self.generator_core.pin_this_thread()
    }

    pub async fn start(&self, side: Side, flags: &[&str]) -> Result<Server> {
        match side {
            Side::Peer => self.peer(flags).await,
            Side::Centrifuge => self.centrifuge().await,
            Side::Colyseus => self.colyseus().await,
            Side::Json => self.oneseat(Protocol::Json, flags).await,
            Side::Messagepack => self.oneseat(Protocol::MessagePack, flags).await,
            Side::Floor => self.floor().await,
            Side::Release => self.release(flags).await,
        }
    }

    pub async fn oneseat(&self, protocol: Protocol, flags: &[&str]) -> Result<Server> {
        self.serve(self.options.program(None), protocol, flags)
            .await
    }

    pub async fn on_osu_web(&self, variables: &[(&str, &str)]) -> Result<Server> {
        let mut command = self.options.program(None);
        command.envs(variables.iter().copied());
        self.serve(command, Protocol::Json, &["--osu-web"]).await
    }

    async fn release(&self, flags: &[&str]) -> Result<Server> {
        let binary = std::env::var_os("RELEASED_BIN");
        let binary =
            binary.context("RELEASED_BIN is not set; bench/run builds the release and sets it")?;
        self.serve(Command::new(binary), Protocol::Json, flags)
            .await
    }

    async fn serve(
        &self,
        mut command: Command,
        protocol: Protocol,
        flags: &[&str],
    ) -> Result<Server> {
        command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .args(["--admin-listen", "127.0.0.1:0"])
            .args(["--jwt-audience", AUDIENCE, "--jwt-public-key"])
            .arg(self.issuer.public_key())
            .args(flags)
            .env("ONESEAT_DATA_DIR", empty_data_folder())
            .env("RUST_LOG", "off");
        let mut server = self.spawn(&mut command, protocol).await?;
        server.admin = Some(
            server
                .process
                .announcement("admin on http://")
                .await?
                .parse()?,
        );
        Ok(server)
    }

    /// A server for matches, with an empty data folder.
    pub async fn arena(&self, side: Side) -> Result<Server> {
        let flags = ["--data-dir", &empty_data_folder()];
        match side {
            Side::Colyseus => self.colyseus().await,
            Side::Floor => self.floor().await,
            Side::Messagepack => self.example("arena", Protocol::MessagePack, &flags).await,
            _ => self.example("arena", Protocol::Json, &flags).await,
        }
    }

    /// A program of the library's does not print its addresses, so they are chosen for it.
    pub async fn example(&self, name: &str, protocol: Protocol, flags: &[&str]) -> Result<Server> {
        let free = || TcpListener::bind("127.0.0.1:0");
        let (public, private) = (free()?, free()?);
        let (address, admin) = (public.local_addr()?, private.local_addr()?);
        drop((public, private));
        let mut command = self.options.program(Some(name));
        command
            .args([
                "--listen",
                &address.to_string(),
                "--admin-listen",
                &admin.to_string(),
            ])
            .args(["--jwt-audience", AUDIENCE])
            .args(flags)
            .env("ONESEAT_JWT_SECRET", SECRET)
            .env("RUST_LOG", "off");
        let server = Server {
            process: Process::spawn(&mut command, self.server_core)?,
            endpoint: Endpoint { address, protocol },
            admin: Some(admin),
        };
        server.ready().await?;
        Ok(server)
    }

    async fn peer(&self, flags: &[&str]) -> Result<Server> {
        let mut command = Command::new("dotnet");
        command
            .current_dir(format!("{TARGET}/peer"))
            .args(["Peer.dll", "--urls", "http://127.0.0.1:0"])
            .args(["--audience", AUDIENCE, "--key"])
            .arg(self.issuer.public_key())
            .args(flags)
            // Otherwise a killed runtime leaves its debugging sockets behind.
            .env("DOTNET_EnableDiagnostics", "0");
        self.spawn(&mut command, Protocol::Json).await
    }

    async fn centrifuge(&self) -> Result<Server> {
        let mut command = Command::new(format!("{TARGET}/centrifuge"));
        command.args(["--audience", AUDIENCE, "--key"]);
        self.spawn(command.arg(self.issuer.public_key()), Protocol::Centrifuge)
            .await
    }

    async fn colyseus(&self) -> Result<Server> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/colyseus");
        let mut command = Command::new(format!("{folder}/node_modules/.bin/bun"));
        command
            .current_dir(folder)
            .args(["arena.js", &free_port()?.to_string()])
            .env("NODE_ENV", "production");
        self.spawn(&mut command, Protocol::Colyseus).await
    }

    async fn floor(&self) -> Result<Server> {
        let mut command = Command::new(std::env::current_exe()?);
        self.spawn(command.arg("floor"), Protocol::Json).await
    }

    pub fn beside_generator(&self, command: &mut Command) -> Result<Process> {
        Process::spawn(command, self.generator_core)
    }

    /// Starts Redis beside the generator, and gives its URL.
    pub async fn redis(&self) -> Result<(Process, String)> {
        let port = free_port()?;
        Ok((self.redis_on(port, &[]).await?, redis::url_of(port)))
    }

    pub async fn redis_on(&self, port: u16, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--save", ""])
            .args(["--port", &port.to_string()])
            .args(flags);
        let mut redis = self.beside_generator(&mut command)?;
        redis.announcement("Ready to accept connections").await?;
        Ok(redis)
    }

    async fn spawn(&self, command: &mut Command, protocol: Protocol) -> Result<Server> {
        let mut process = Process::spawn(command, self.server_core)?;
        let address = process
            .announcement("listening on http://")
            .await?
            .parse()?;
        Ok(Server {
            process,
            endpoint: Endpoint { address, protocol },
            admin: None,
        })
    }

    /// Runs each of the server's paths once, with too few users to grow its heap.
    pub async fn prime(&self, server: &Server) -> Result<()> {
        server.ready().await?;
        self.rehearse(server, 3).await
    }

    pub async fn warm_up(&self, server: &Server, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            self.rehearse(server, WARM_UP_USERS).await?;
        }
        Ok(())
    }

    /// Runs a little of every workload.
    async fn rehearse(&self, server: &Server, users: usize) -> Result<()> {
        const MOMENT: Duration = Duration::from_millis(20);
        let endpoint = server.endpoint;
        let [first, second] = &self.warm_up_accounts;
        let first = &first[..users];

        let mut crowd = Crowd::log_in(endpoint, first, STORM).await?;
        crowd.go_online().await?;
        crowd.call_for(MOMENT).await?;
        // Centrifuge is measured on neither bursts nor notices.
        let is_signalr = endpoint.protocol != Protocol::Centrifuge;
        if is_signalr {
            crowd.burst().await?;
        }
        drop(crowd);

        let mut relay = Relay::set_up(endpoint, endpoint, first, users - 1).await?;
        relay.stream_for(Pace::GAME, MOMENT).await?;
        relay.stream_for(Pace::SATURATED, MOMENT).await?;
        drop(relay);

        if is_signalr {
            let displacing = Doomed::displace_apart(endpoint, first, second, MOMENT).await;
            displacing.join().expect("the logins do not panic")?;
        }
        // The peer's JIT shares its core, and catches up while nothing else runs there.
        server.process.settle().await
    }

    pub async fn primed_oneseat(&self, flags: &[&str]) -> Result<Server> {
        let server = self.oneseat(Protocol::Json, flags).await?;
        self.prime(&server).await?;
        Ok(server)
    }

    /// A primed server whose users have the friends that `world` gives them.
    pub async fn primed_in(&self, world: &World, side: Side, flags: &[&str]) -> Result<Server> {
        let file = match side {
            Side::Peer => world.save_as_json()?,
            _ => world.save_as_toml()?,
        };
        let server = self
            .start(side, &[&["--world", &file], flags].concat())
            .await?;
        self.prime(&server).await?;
        Ok(server)
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn empty_data_folder() -> String {
    let folder = format!("{TARGET}/data");
    // It is absent on the first run.
    let _ = std::fs::remove_dir_all(&folder);
    folder
}

pub struct Server {
    pub process: Process,
    pub endpoint: Endpoint,
    admin: Option<SocketAddr>,
}

impl Server {
    /// The sum of oneseat's gauges called `name`, over all their labels.
    pub async fn gauge(&self, name: &str) -> Result<f64> {
        let admin = self.admin.context("only oneseat has metrics")?;
        let metrics = http::get(admin, "/metrics").await?;
        let values = metrics.lines().filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            (series.split('{').next() == Some(name)).then(|| value.parse::<f64>().ok())?
        });
        let sum = values.reduce(|sum, value| sum + value);
        sum.with_context(|| format!("/metrics has no {name}"))
    }

    /// A node of a cluster listens before it has reached Redis.
    async fn ready(&self) -> Result<()> {
        let Some(admin) = self.admin else {
            return Ok(());
        };
        for _ in 0..500 {
            if http::get(admin, "/readyz").await.is_ok() {
                return Ok(());
            }
            sleep(Duration::from_millis(20)).await;
        }
        bail!("the server did not become ready")
    }
}

/// Bounds a piece of work, since a message that never arrives shows only as a wait.
pub async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(Duration::from_secs(180), work).await;
    outcome.context("still waiting for the server after 3 minutes")?
}
