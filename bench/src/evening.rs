//! The rows with a steady load: presence alone, and a whole evening on one server and on three.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use crate::{
    compare::{Bench, Figures, USERS},
    load::MIB,
    process::Process,
    redis::{Shards, Work},
    report::comparison,
    rig::{Options, Server, Side},
    work::{
        evening::{Evening, Outcome},
        population::Population,
    },
    world::World,
};

const WATCHERS: usize = 200;
const CHANGES_A_SECOND: usize = 150;
const NODES: usize = 3;

/// The measured stretch is one ping interval, so that it holds a ping of every connection.
const SECONDS: usize = 15;
/// The stretch that comes before it, and that the peer repeats until it is warm.
const REHEARSAL_SECONDS: usize = 2;

/// The evening at `percent` of its users and rates. Each user's friends and the presence watchers
/// stay as many, so that the deliveries shrink by the same factor as the calls.
pub fn population(options: &Options, percent: u8) -> Population {
    let share = |count: usize| options.scaled(count * usize::from(percent) / 100);
    let logins_a_second = share(20);
    Population {
        residents: share(USERS),
        visitors: logins_a_second * (REHEARSAL_SECONDS + SECONDS),
        friends: options.scaled(50),
        watchers: options.scaled(WATCHERS),
        players: share(USERS / 3),
        changes_a_second: share(CHANGES_A_SECOND),
        logins_a_second,
    }
}

pub async fn presence(bench: &Bench<'_>, side: Side) -> Result<Figures> {
    let scaled = |count| bench.rig.options.scaled(count);
    let population = Population {
        // Three changes a second from each is under oneseat's limit of four.
        residents: scaled(WATCHERS) + scaled(CHANGES_A_SECOND / 3),
        watchers: scaled(WATCHERS),
        changes_a_second: scaled(CHANGES_A_SECOND),
        ..Population::default()
    };
    let Usage { cpu, outcome, .. } = measure(bench, side, population, None).await?;
    let micros = cpu / 100.0 * SECONDS as f64 * 1e6;
    Ok(vec![
        (comparison::PRESENCE_CPU, cpu),
        (
            comparison::PRESENCE_DELIVERY,
            micros / outcome.presence_deliveries as f64,
        ),
        (comparison::PRESENCE_DELAY, outcome.presence_p99),
    ])
}

pub async fn alone(bench: &Bench<'_>, side: Side) -> Result<Figures> {
    let idle = idle_rss(bench, side).await?;
    let usage = measure(bench, side, bench.evening, None).await?;
    Ok(vec![
        (comparison::EVENING_CPU, usage.cpu),
        (comparison::EVENING_MEMORY, usage.rss / MIB),
        (comparison::EVENING_GROWTH, (usage.rss - idle) / MIB),
        (comparison::EVENING_DELAY, usage.outcome.presence_p99),
    ])
}

/// One server is measured again just before, so that the ratio is of two runs close in time.
pub async fn in_cluster(bench: &Bench<'_>, side: Side) -> Result<Figures> {
    let idle = NODES as f64 * idle_rss(bench, side).await?;
    let one = measure(bench, side, bench.evening, None).await?;
    let shards = Shards::start(bench.rig, bench.shards).await?;
    let three = measure(bench, side, bench.evening, Some(&shards)).await?;
    let (redis, a_second) = (&three.redis, |amount| amount / SECONDS as f64);
    let total = three.cpu + 100.0 * a_second(redis.cpu);
    Ok(vec![
        ("Evening: CPU % of one node alone", one.cpu),
        ("Evening: CPU % of three nodes and Redis", total),
        ("Evening: times the CPU of one node", total / one.cpu),
        ("Evening: MiB in three nodes", three.rss / MIB),
        (
            "Evening: MiB in three nodes, over idle",
            (three.rss - idle) / MIB,
        ),
        ("Evening: CPU % of Redis", 100.0 * a_second(redis.cpu)),
        (
            "Evening: CPU % of the busiest shard",
            100.0 * a_second(redis.busiest_cpu),
        ),
        ("Evening: Redis commands a second", a_second(redis.commands)),
        (
            "Evening: % of the commands in the busiest shard",
            redis.busiest_share,
        ),
        ("Evening: MiB in Redis", redis.memory / MIB),
    ])
}

/// Of a server with no world, since parsing one leaves free heap behind that would hide growth.
async fn idle_rss(bench: &Bench<'_>, side: Side) -> Result<f64> {
    let server = bench.rig.start(side, &[]).await?;
    bench.rig.prime(&server).await?;
    server.process.rss()
}

/// What the measured stretch took. CPU is in percent of a core, and memory in KiB at its end.
struct Usage {
    cpu: f64,
    rss: f64,
    redis: Work,
    outcome: Outcome,
}

/// Runs `population` on one new server, or on a new cluster around `redis`.
async fn measure(
    bench: &Bench<'_>,
    side: Side,
    population: Population,
    redis: Option<&Shards>,
) -> Result<Usage> {
    let world = World::new(population.users(), |user| population.friends_of(user));
    let (count, flags) = match redis {
        Some(shards) => (NODES, vec!["--redis-url", shards.url()]),
        None => (1, Vec::new()),
    };
    let mut nodes: Vec<Server> = Vec::new();
    for _ in 0..count {
        nodes.push(bench.rig.primed_in(&world, side, &flags).await?);
    }
    let processes = || nodes.iter().map(|node| &node.process);
    let cpu = || processes().map(Process::cpu).sum::<Result<Duration>>();

    let endpoints: Vec<_> = nodes.iter().map(|node| node.endpoint).collect();
    let accounts = &bench.evening_accounts;
    let mut evening = Evening::set_up(population, &endpoints, accounts).await?;
    // The measured visitors are new, since oneseat remembers the tokens that it has checked.
    let (rehearsing, visitors) =
        accounts[population.residents..].split_at(population.logins_a_second * REHEARSAL_SECONDS);
    let warm = Instant::now() + bench.warm_up;
    loop {
        let rehearsal = evening.run_for(REHEARSAL_SECONDS, rehearsing).await;
        rehearsal.context("rehearsing")?;
        if side != Side::Peer || Instant::now() >= warm {
            break;
        }
        // The JIT gives way to other work, and without these pauses takes minutes to finish.
        nodes[0].process.settle().await?;
    }

    let (redis_before, cpu_before) = (redis.map(Shards::statistics).transpose()?, cpu()?);
    let outcome = evening.run_for(SECONDS, visitors).await?;
    let percent = |cpu: Duration| 100.0 * cpu.as_secs_f64() / SECONDS as f64;
    let cpu = percent(cpu()? - cpu_before);
    let rss = processes().map(Process::rss).sum::<Result<f64>>()?;
    let redis = match redis.zip(redis_before) {
        Some((shards, before)) => shards.work_since(&before)?,
        None => Work::default(),
    };
    let kept_up = outcome.ensure_rates_were_met();
    kept_up.with_context(|| format!("with the server at {cpu:.0}% of its core"))?;
    Ok(Usage {
        cpu,
        rss,
        redis,
        outcome,
    })
}
