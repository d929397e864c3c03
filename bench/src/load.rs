//! Hostile load against the real binary. Each scenario prints its figures and then checks them.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    client::{
        Connection, Hub, Instance, Message,
        game::{self, NO_ARGUMENTS, ONLINE},
        websocket,
    },
    compare::chosen,
    overload,
    rig::{Rig, Server, in_time},
    tokens::Account,
    work::{
        concurrently,
        crowd::{STORM, trivial_call},
        percentile,
        relay::{self, Pace, Relay},
        together,
    },
};

pub const MIB: f64 = 1024.0;
const CONNECTIONS: &str = "oneseat_connections";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Scenario {
    /// A watcher that stops reading is cut, and the others keep their latency
    Stalled,
    /// A flood of pings or calls does not grow memory
    Flood,
    /// Memory returns after 1,000 clients each send the largest message
    Largest,
    /// A presence snapshot of 10,000 users reaches a healthy client whole
    Snapshot,
    /// 100,000 cycles of connect, displace and drop leave nothing
    Churn,
    /// A node with 8,000 visible users dies, and another has 4,000 presence watchers
    Death,
    /// 7,000 users with 100 friends each log in to one node at once
    Storm,
    /// A link to Redis is reset under 640,000 pins
    Pins,
    /// Redis restarts empty under 1,000,000 bans
    Bans,
    /// 48 of a room's 128 members remove an item at once, alone and across nodes
    Room,
}

impl Scenario {
    fn users(self, rig: &Rig) -> usize {
        match self {
            Self::Stalled => 22,
            Self::Flood => 5,
            Self::Largest | Self::Churn => rig.options.scaled(1_000),
            Self::Snapshot => rig.options.scaled(10_000),
            Self::Death => rig.options.scaled(12_000),
            Self::Storm => rig.options.scaled(7_000),
            Self::Pins => rig.options.scaled(5_000),
            Self::Bans => rig.options.scaled(1_000),
            Self::Room => 128,
        }
    }
}

pub async fn run(rig: &Rig, scenarios: &[Scenario]) -> Result<()> {
    let scenarios = chosen(scenarios);
    let users = scenarios.iter().map(|scenario| scenario.users(rig));
    let accounts = rig
        .issuer
        .accounts("first", 1..1 + users.max().unwrap_or(0) as u64)?;
    rig.pin()?;

    let mut failures = 0;
    for scenario in scenarios {
        println!("{scenario:?}");
        let outcome = in_time(async {
            let server = async || rig.primed_oneseat(&[]).await;
            let accounts = &accounts[..scenario.users(rig)];
            match scenario {
                Scenario::Stalled => stalled(&server().await?, accounts).await,
                Scenario::Flood => flood(&server().await?, accounts).await,
                Scenario::Largest => largest(&server().await?, accounts).await,
                Scenario::Snapshot => snapshot(&server().await?, accounts).await,
                Scenario::Churn => churn(&server().await?, accounts).await,
                Scenario::Death => overload::death(rig, accounts).await,
                Scenario::Storm => overload::storm(rig, accounts).await,
                Scenario::Pins => overload::pins(rig, accounts).await,
                Scenario::Bans => overload::bans(rig, accounts).await,
                Scenario::Room => overload::room(rig, accounts).await,
            }
        });
        match outcome.await {
            Ok(()) => println!("  passed"),
            Err(cause) => {
                println!("  FAILED: {cause:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of the scenarios failed");
    Ok(())
}

async fn connect(server: &Server, account: &Account) -> Result<Connection> {
    Instance::new(server.endpoint, account)
        .connect(Hub::Metadata)
        .await
}

/// Reads a figure until it is at most `limit`, or for five seconds. Gives the last reading.
async fn falls_to(limit: f64, figure: impl AsyncFn() -> Result<f64>) -> Result<f64> {
    let end = Instant::now() + Duration::from_secs(5);
    loop {
        let reading = figure().await?;
        if reading <= limit || Instant::now() > end {
            return Ok(reading);
        }
        sleep(Duration::from_millis(50)).await;
    }
}

/// The stalled watcher goes on pinging, so that only its full queue can be what cuts it.
async fn stalled(server: &Server, accounts: &[Account]) -> Result<()> {
    // Large bundles, since the kernel holds megabytes for a socket before the server's queue fills.
    // Any faster, and the server would hold the player back, which would count as latency.
    const PACE: Pace = Pace {
        bundles: 1,
        frames: 150,
        interval: Duration::from_millis(16),
    };
    let endpoint = server.endpoint;
    let (sleeper, cast) = (&accounts[0], &accounts[1..]);
    let mut relay = Relay::set_up(endpoint, endpoint, cast, cast.len() - 1).await?;
    let before = relay
        .stream_for(PACE, Duration::from_secs(4))
        .await?
        .latencies;

    let _stalled = relay::watch(endpoint, sleeper, &cast[0]).await?;
    let began = Instant::now();
    let mut during = Vec::new();
    while server.gauge(CONNECTIONS).await? > cast.len() as f64 {
        ensure!(
            began.elapsed().as_secs() < 64,
            "the stalled watcher was not cut"
        );
        during.extend(
            relay
                .stream_for(PACE, Duration::from_millis(250))
                .await?
                .latencies,
        );
    }
    ensure!(!during.is_empty(), "the stalled watcher was never counted");
    println!(
        "  cut after {:.1?} and {} bundles",
        began.elapsed(),
        during.len()
    );

    // A player waits for each bundle to arrive, so one long stall would hide behind the p99.
    for (percent, name, slack) in [(99, "p99", 5.0), (100, "longest", 50.0)] {
        let before = percentile(percent, before.clone());
        let during = percentile(percent, during.clone());
        println!("  {name} time to the others: {before:.2} ms before, {during:.2} ms meanwhile");
        ensure!(
            during <= 2.0 * before + slack,
            "the other watchers were held up"
        );
    }
    Ok(())
}

/// The flooders never read, and come back whenever they are cut.
async fn flood(server: &Server, accounts: &[Account]) -> Result<()> {
    const LENGTH: Duration = Duration::from_secs(3);
    let mut bystander = connect(server, &accounts[0]).await?;
    let flooders = &accounts[1..];
    // Each may fill its outbound queue, in a buffer that grew by doubling.
    let allowed = 2.0 * MIB * flooders.len() as f64 + 4.0 * MIB;
    let protocol = bystander.protocol;
    let before = server.process.rss()?;

    for (name, message) in [
        ("SignalR pings", protocol.ping()),
        (
            "websocket pings",
            websocket::from_client(websocket::PING, &[0; 100]),
        ),
        ("calls", trivial_call(&bystander, "1")),
        (
            "calls with no id",
            protocol.call(None, "UpdateStatus", [ONLINE]),
        ),
        (
            "unknown calls",
            protocol.call(Some("1"), "Nothing", NO_ARGUMENTS),
        ),
    ] {
        let batch = message.repeat(1_000);
        let end = Instant::now() + LENGTH;
        let flooder = async |account| {
            let mut batches = 0;
            while Instant::now() < end {
                let connection = connect(server, account).await?;
                while Instant::now() < end
                    && let Ok(Ok(())) = timeout_at(end, connection.send(&batch)).await
                {
                    batches += 1;
                    tokio::task::yield_now().await;
                }
            }
            Ok(batches)
        };
        let bystand = async {
            let mut longest = Duration::ZERO;
            while Instant::now() < end {
                let asked = Instant::now();
                bystander.call("UpdateStatus", [ONLINE]).await?;
                longest = longest.max(asked.elapsed());
                sleep(Duration::from_millis(20)).await;
            }
            Ok(longest)
        };
        let (batches, longest) = tokio::try_join!(together(flooders.iter().map(flooder)), bystand)?;

        let growth = server.process.peak_rss()? - before;
        println!(
            "  {} thousand {name}: peak RSS +{:.1} MiB, a bystander's longest call {longest:.1?}",
            batches.iter().sum::<usize>(),
            growth / MIB
        );
        ensure!(
            growth <= allowed,
            "memory grew by more than {} MiB",
            allowed / MIB
        );
    }
    Ok(())
}

async fn largest(server: &Server, accounts: &[Account]) -> Result<()> {
    const LARGEST: usize = 32 * 1024;
    let connecting = accounts.iter().map(|account| connect(server, account));
    let mut clients = concurrently(STORM, connecting).await?;
    together(
        clients
            .iter_mut()
            .map(|client| client.call("UpdateStatus", [ONLINE])),
    )
    .await?;
    server.process.settle().await?;
    let before = server.process.rss()?;

    // The padding is the invocation id, so the answer is as large.
    let unpadded = websocket::take(&mut trivial_call(&clients[0], "")[..].into());
    let padding = LARGEST - unpadded.map_or(0, |(_, message)| message.len());
    let call = trivial_call(&clients[0], &"7".repeat(padding));
    together(clients.iter().map(|client| client.send(&call))).await?;
    together(clients.iter_mut().map(Connection::completion)).await?;

    let kept = async || Ok((server.process.rss()? - before) / clients.len() as f64);
    let allowed = (LARGEST / 1024 / 8) as f64;
    let kept = falls_to(allowed, kept).await?;
    println!(
        "  {} clients: RSS {:.1} MiB before, {:.1} MiB at the peak, {kept:.2} KiB a client kept",
        clients.len(),
        before / MIB,
        server.process.peak_rss()? / MIB
    );
    ensure!(kept <= allowed, "more than {allowed} KiB a client is kept");
    Ok(())
}

async fn snapshot(server: &Server, accounts: &[Account]) -> Result<()> {
    let appear = async |account| {
        let mut user = connect(server, account).await?;
        let activity = game::in_solo_game(user.protocol, 75);
        user.call("UpdateActivity", [activity]).await?;
        user.call("UpdateStatus", [ONLINE]).await?;
        Ok(user)
    };
    let mut users = concurrently(STORM, accounts.iter().map(appear)).await?;
    let watcher = &mut users[0];
    let protocol = watcher.protocol;

    let began = Instant::now();
    let call = protocol.call(Some("1"), "BeginWatchingUserPresence", NO_ARGUMENTS);
    watcher.send(&call).await?;
    let mut missing: HashSet<_> = accounts.iter().map(|account| account.user).collect();
    let mut bytes = 0;
    loop {
        match watcher.next().await? {
            Message::Event(event) if event.target == "UserPresenceUpdated" => {
                let user = protocol.integer(&mut &event.arguments[..]);
                ensure!(
                    user.is_some_and(|user| missing.remove(&user))
                        && memchr::memmem::find(&event.arguments, b"InSoloGame").is_some(),
                    "a presence came twice, or without its activity: {:?}",
                    event.arguments
                );
                bytes += event.arguments.len();
            }
            Message::Completion => break,
            _ => {}
        }
    }
    println!(
        "  {} of {} presences, {:.1} MiB, in {:.1?}",
        accounts.len() - missing.len(),
        accounts.len(),
        bytes as f64 / 1024.0 / MIB,
        began.elapsed()
    );
    ensure!(
        missing.is_empty(),
        "the call completed before the snapshot was whole"
    );
    watcher.call("EndWatchingUserPresence", NO_ARGUMENTS).await
}

/// Each user goes through 100 cycles. The first 40 fill what the server keeps within bounds, such
/// as each user's history, and the rest must add nothing.
async fn churn(server: &Server, accounts: &[Account]) -> Result<()> {
    const ROUNDS: usize = 20;
    // At full scale, a leak of 27 bytes a cycle exceeds this.
    const ALLOWED: f64 = 1.5 * MIB;
    let began = Instant::now();
    let mut readings = Vec::new();
    for part in 1..=5 {
        for round in 0..ROUNDS {
            let cycles = accounts.iter().map(|account| cycle(server, account, round));
            concurrently(STORM, cycles).await?;
        }
        for name in [CONNECTIONS, "oneseat_users", "oneseat_rooms"] {
            let left = falls_to(0.0, async || server.gauge(name).await).await?;
            ensure!(left == 0.0, "{name} is {left} with no client left");
        }
        let rss = server.process.rss()?;
        let cycles = part * ROUNDS * accounts.len();
        println!(
            "  {cycles} cycles in {:.1?}: counts 0, RSS {:.1} MiB",
            began.elapsed(),
            rss / MIB
        );
        readings.push(rss);
    }
    if readings[4] - readings[1] > ALLOWED {
        bail!(
            "memory grew by more than {} MiB after the second reading",
            ALLOWED / MIB
        );
    }
    Ok(())
}

/// Over the rounds, every pair of hubs meets every way of leaving.
async fn cycle(server: &Server, account: &Account, round: usize) -> Result<()> {
    let connect = async |hub| Instance::new(server.endpoint, account).connect(hub).await;
    let mut old = connect(Hub::ALL[round % 3]).await?;
    match old.hub {
        Hub::Metadata => old.call("UpdateStatus", [ONLINE]).await?,
        Hub::Spectator => old.call("StartWatchingUser", [account.user + 1]).await?,
        _ => {}
    }
    let new = connect(Hub::ALL[round / 3 % 3]).await?;
    old.event("DisconnectRequested").await?;

    for connection in [old, new] {
        match (round + account.user as usize) % 3 {
            0 => {
                connection
                    .send(&websocket::from_client(websocket::CLOSE, &[]))
                    .await?
            }
            1 => connection.reset()?,
            _ => drop(connection),
        }
    }
    Ok(())
}
