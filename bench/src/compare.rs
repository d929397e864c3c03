//! The comparison: which rows to measure on which sides, and how each row is measured.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tokio::time::Instant;

use crate::{
    client::{Hub, Instance},
    evening, friends, matches,
    process::Cost,
    report::{Report, Table, comparison},
    rig::{Rig, Server, Side, empty_data_folder, in_time},
    scaling,
    tokens::Account,
    visits,
    work::{
        concurrently,
        crowd::{Crowd, Doomed, STORM},
        percentile,
        population::Population,
        relay::{Pace, Relay},
    },
};

pub const USERS: usize = 5_000;
pub const WATCHERS: usize = 2_000;
pub const AUDIENCE_SIZE: usize = 100;
const CALLERS: usize = 500;
const DISPLACEMENTS: usize = 300;

#[derive(clap::Args)]
pub struct Plan {
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,

    /// Whom to measure; flat, supervisor and redis always measure oneseat in JSON
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "peer,centrifuge,colyseus,json,messagepack,floor"
    )]
    sides: Vec<Side>,

    /// How many runs each median is taken over
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,

    /// How long each steady load lasts, except presence and the evening
    #[arg(long, value_name = "SECONDS", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=30))]
    window: u64,

    /// How long the peer is warmed up
    #[arg(long, value_name = "SECONDS", default_value_t = 80)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=120))]
    warm_up: u64,

    /// Give every side this share of the evening's users and rates; all of it overloads the peer
    #[arg(long, value_name = "PERCENT", default_value_t = 25)]
    #[arg(value_parser = clap::value_parser!(u8).range(10..=100))]
    evening_scale: u8,

    /// Give evening-cluster, visits and friends a Redis Cluster of this many primaries
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=16))]
    shards: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Row {
    /// The time from the process's start to the first handshake
    Start,
    /// RSS for each of 15,000 connections, idle and after 20 calls of 1 kB each way
    Memory,
    /// 500 users repeat `UpdateStatus`, each waiting for its completion
    Call,
    /// 20 players send bundles of 14 frames to 100 watchers each: 5 a second, then saturated
    Relay,
    /// Under those two loads, the time from a second device's negotiate to the first's notice
    Notice,
    /// 5,000 users negotiate and connect to three hubs, 128 at a time
    Login,
    /// CPU and RSS for 5,000 users who open one connection each, and do not negotiate
    OneSocket,
    /// 100 matches of 8 players at 20 Hz, unsaved and with a checkpoint each second
    Matches,
    /// 50 users change their activity 150 times a second in all, and 200 watch
    Presence,
    /// 5,000 users with 50 friends each. A third play at 5 bundles a second, and a tenth of those
    /// have three spectators. Presence is as above, and 20 users a second log in and out
    Evening,
    /// The evening on one node, and then on three with Redis
    EveningCluster,
    /// What it costs Redis when 5,000 users log in, go online and leave, without friends and with 50
    Visits,
    /// What 2,000 users with 100 offline friends each cost a node and Redis
    Friends,
    /// Memory, logins and calls at 1,500 and 15,000 connections, and audiences of 10 to 1,000
    Flat,
    /// Logins to four workers, 16 and then 1,024 at a time, with the share that one thread does
    Supervisor,
    /// Logins and bundles without Redis, and on two nodes with it
    Redis,
}

impl Row {
    fn applies_to(self, side: Side) -> bool {
        match side {
            Side::Json | Side::Messagepack => true,
            Side::Release => self != Self::Matches,
            Side::Peer => !matches!(
                self,
                Self::EveningCluster | Self::Visits | Self::Friends | Self::Matches
            ),
            Side::Centrifuge => matches!(self, Self::Call | Self::Relay | Self::OneSocket),
            Side::Colyseus => self == Self::Matches,
            Side::Floor => matches!(
                self,
                Self::Call | Self::Relay | Self::Login | Self::OneSocket | Self::Matches
            ),
        }
    }
}

/// What was asked for, or else everything.
pub fn chosen<T: ValueEnum>(asked: &[T]) -> &[T] {
    if asked.is_empty() {
        T::value_variants()
    } else {
        asked
    }
}

pub async fn run(rig: &Rig, plan: &Plan) -> Result<()> {
    let users = |count| 1..1 + rig.options.scaled(count) as u64;
    let evening = evening::population(&rig.options, plan.evening_scale);
    let bench = Bench {
        rig,
        window: Duration::from_secs(plan.window),
        warm_up: Duration::from_secs(plan.warm_up),
        shards: plan.shards.into(),
        evening,
        evening_accounts: rig.issuer.accounts("first", evening.users())?,
        measures_memory: chosen(&plan.rows).contains(&Row::Memory),
        // With a play of the largest audience even at a small scale.
        accounts: rig
            .issuer
            .accounts("first", 1..users(USERS).end.max(1_002))?,
        second_devices: rig.issuer.accounts("second", users(2 * DISPLACEMENTS))?,
    };
    rig.pin()?;

    let mut report = Report::new(plan.runs);
    let is_evening = |row| matches!(row, &Row::Evening | &Row::EveningCluster);
    if chosen(&plan.rows).iter().any(is_evening) {
        report.note = format!(
            "The evening is at {}% of its size: {evening}.\n",
            plan.evening_scale
        );
    }
    let measured = bench.measure(plan, &mut report).await;
    // What was measured before a failure is still worth having.
    report.publish()?;
    measured
}

/// Figures by their label.
pub type Figures = Vec<(&'static str, f64)>;

pub struct Bench<'a> {
    pub rig: &'a Rig,
    pub window: Duration,
    pub warm_up: Duration,
    pub shards: usize,
    pub evening: Population,
    pub evening_accounts: Vec<Account>,
    /// If so, oneseat's logins are timed in that row's storm, which saves repeating it.
    measures_memory: bool,
    accounts: Vec<Account>,
    second_devices: Vec<Account>,
}

impl Bench<'_> {
    pub fn users(&self, count: usize) -> &[Account] {
        &self.accounts[..self.rig.options.scaled(count)]
    }

    /// The players and watchers for audiences of `size`: the last accounts, since the first are
    /// displaced.
    pub fn cast(&self, size: usize) -> &[Account] {
        let plays = self.rig.options.scaled(WATCHERS / size);
        &self.accounts[self.accounts.len() - plays * (1 + size)..]
    }

    async fn measure(&self, plan: &Plan, report: &mut Report) -> Result<()> {
        let began = Instant::now();
        let mut warm_peer = WarmPeer {
            server: None,
            warm_up: self.warm_up,
        };
        for &row in chosen(&plan.rows) {
            // The sides take turns, so that a slow minute of the machine falls on all of them.
            for run in 1..=plan.runs {
                let seconds = began.elapsed().as_secs();
                eprintln!("{seconds} s: {row:?}, run {run} of {}", plan.runs);
                let (sides, table) = (&plan.sides, &mut report.comparison);
                match row {
                    Row::Flat => in_time(scaling::flatness(self, report)).await,
                    Row::Supervisor => in_time(scaling::storms(self, &mut report.storms)).await,
                    Row::Redis => in_time(scaling::redis(self, &mut report.redis)).await,
                    Row::EveningCluster | Row::Visits | Row::Friends => {
                        self.compare(row, sides, &mut warm_peer, &mut report.cluster)
                            .await
                    }
                    Row::Matches => {
                        self.compare(row, sides, &mut warm_peer, &mut report.matches)
                            .await
                    }
                    _ => self.compare(row, sides, &mut warm_peer, table).await,
                }
                .with_context(|| format!("measuring {row:?}"))?;
            }
        }
        Ok(())
    }

    async fn compare(
        &self,
        row: Row,
        sides: &[Side],
        warm_peer: &mut WarmPeer,
        table: &mut Table,
    ) -> Result<()> {
        for &side in sides {
            let figures = in_time(self.figures(row, side, warm_peer)).await;
            for (label, value) in figures.context(side.column())? {
                table.record(label, side.column(), value);
            }
        }
        Ok(())
    }

    async fn figures(&self, row: Row, side: Side, warm_peer: &mut WarmPeer) -> Result<Figures> {
        let fresh;
        let server = match (side, row) {
            _ if !row.applies_to(side) => return Ok(Vec::new()),
            (Side::Json | Side::Messagepack | Side::Release, Row::Login)
                if self.measures_memory =>
            {
                return Ok(Vec::new());
            }
            (_, Row::Start) => return self.start_up(side).await,
            (_, Row::Presence) => return evening::presence(self, side).await,
            (_, Row::Evening) => return evening::alone(self, side).await,
            (_, Row::EveningCluster) => return evening::in_cluster(self, side).await,
            (_, Row::Matches) => return matches::figures(self, side).await,
            (_, Row::Visits) => return visits::figures(self, side).await,
            (_, Row::Friends) => return friends::offline(self, side).await,
            // Memory is measured on a heap that no earlier row has grown.
            (Side::Peer, _) if row != Row::Memory => warm_peer.get(self.rig).await?,
            _ => {
                fresh = self.rig.start(side, &[]).await?;
                if side != Side::Floor {
                    self.rig.prime(&fresh).await?;
                }
                &fresh
            }
        };
        let figures = match row {
            Row::Memory => self.memory(server, side).await,
            Row::OneSocket => self.one_socket(server, side).await,
            Row::Call => self.call(server).await,
            Row::Relay => self.relay(server).await,
            Row::Notice => self.notice(server).await,
            _ => self.login(server).await,
        }?;
        // The warm peer shares its core with the next side.
        if side == Side::Peer {
            server.process.settle().await?;
        }
        Ok(figures)
    }

    async fn start_up(&self, side: Side) -> Result<Figures> {
        // Removing the last server's data is no part of the start.
        empty_data_folder();
        let began = Instant::now();
        let server = self.rig.start(side, &[]).await?;
        let game = Instance::new(server.endpoint, &self.accounts[0]);
        game.negotiate_and_connect(Hub::Metadata).await?;
        Ok(vec![(
            comparison::START,
            began.elapsed().as_secs_f64() * 1e3,
        )])
    }

    async fn storm(&self, server: &Server) -> Result<(f64, Crowd)> {
        let users = self.users(USERS);
        let storm = Crowd::log_in(server.endpoint, users, STORM);
        let (cost, crowd) = Cost::of(&[&server.process], storm).await?;
        Ok((cost.micros_each(users.len()), crowd))
    }

    async fn memory(&self, server: &Server, side: Side) -> Result<Figures> {
        let empty = server.process.rss()?;
        let (login, mut crowd) = self.storm(server).await?;
        let idle = server.process.rss()?;
        crowd.burst().await?;
        server.process.settle().await?;
        let after_burst = server.process.rss()?;

        let each = |rss| (rss - empty) / crowd.connections() as f64;
        let mut figures = vec![
            (comparison::MEMORY_IDLE, each(idle)),
            (comparison::MEMORY_AFTER_BURST, each(after_burst)),
            (comparison::MEMORY_EMPTY, empty / 1024.0),
        ];
        // This peer is not warm enough to be timed.
        if side != Side::Peer {
            figures.push((comparison::LOGIN, login));
        }
        Ok(figures)
    }

    async fn login(&self, server: &Server) -> Result<Figures> {
        Ok(vec![(comparison::LOGIN, self.storm(server).await?.0)])
    }

    async fn one_socket(&self, server: &Server, side: Side) -> Result<Figures> {
        let (users, empty) = (self.users(USERS), server.process.rss()?);
        let connect = async |account| {
            let game = Instance::new(server.endpoint, account);
            game.connect(Hub::Metadata).await
        };
        let storm = concurrently(STORM, users.iter().map(connect));
        let (cost, _connections) = Cost::of(&[&server.process], storm).await?;
        let mut figures = vec![(comparison::ONE_SOCKET_LOGIN, cost.micros_each(users.len()))];
        // The warm peer's heap has grown already, and the floor keeps no state.
        if !matches!(side, Side::Peer | Side::Floor) {
            let each = (server.process.rss()? - empty) / users.len() as f64;
            figures.push((comparison::ONE_SOCKET_MEMORY, each));
        }
        Ok(figures)
    }

    async fn call(&self, server: &Server) -> Result<Figures> {
        let mut crowd = Crowd::log_in(server.endpoint, self.users(CALLERS), STORM).await?;
        crowd.go_online().await?;
        let (cost, calls) = Cost::of(&[&server.process], crowd.call_for(self.window)).await?;
        Ok(vec![(comparison::CALL, cost.micros_each(calls))])
    }

    async fn audiences(&self, server: &Server) -> Result<Relay> {
        let cast = self.cast(AUDIENCE_SIZE);
        Relay::set_up(server.endpoint, server.endpoint, cast, AUDIENCE_SIZE).await
    }

    async fn relay(&self, server: &Server) -> Result<Figures> {
        let mut relay = self.audiences(server).await?;
        let mut cost_at = async |pace| {
            // A new connection's first bundles pay for its buffers and its TCP window.
            relay.stream_for(pace, pace.interval).await?;
            Cost::of(&[&server.process], relay.stream_for(pace, self.window)).await
        };
        let (paced, few) = cost_at(Pace::GAME).await?;
        let (saturated, many) = cost_at(Pace::SATURATED).await?;
        Ok(vec![
            (comparison::DELIVERY, paced.micros_each(few.count)),
            (
                comparison::DELIVERY_SATURATED,
                saturated.micros_each(many.count),
            ),
            (comparison::BUSY_SATURATED, saturated.percent_busy),
        ])
    }

    async fn notice(&self, server: &Server) -> Result<Figures> {
        let mut relay = self.audiences(server).await?;
        let loads = [
            (comparison::NOTICE, Pace::GAME),
            (comparison::NOTICE_SATURATED, Pace::SATURATED),
        ];
        let each = self.second_devices.len() / loads.len();
        let devices = self
            .accounts
            .chunks(each)
            .zip(self.second_devices.chunks(each));

        let mut figures = Vec::new();
        for ((label, pace), (first, second)) in loads.into_iter().zip(devices) {
            let displacing =
                Doomed::displace_apart(server.endpoint, first, second, self.window).await;
            relay
                .stream_while(pace, |_| !displacing.is_finished())
                .await?;
            let times = displacing.join().expect("the logins do not panic")?;
            figures.push((label, percentile(99, times)));
        }
        Ok(figures)
    }
}

/// The one peer process whose code the JIT has had time to optimise, started when first needed.
struct WarmPeer {
    server: Option<Server>,
    warm_up: Duration,
}

impl WarmPeer {
    async fn get(&mut self, rig: &Rig) -> Result<&Server> {
        let server = match self.server.take() {
            Some(server) => server,
            None => {
                eprintln!("warming up the peer for {:?}", self.warm_up);
                let server = rig.start(Side::Peer, &[]).await?;
                rig.warm_up(&server, self.warm_up).await?;
                server
            }
        };
        Ok(self.server.insert(server))
    }
}
