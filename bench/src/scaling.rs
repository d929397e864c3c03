//! How oneseat's costs change with more connections, more watchers, a wider storm, and Redis.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{
    compare::{AUDIENCE_SIZE, Bench, USERS},
    process::{Cost, Process},
    report::{Report, Table},
    rig::Server,
    work::{
        crowd::{Crowd, STORM},
        percentile,
        relay::{Pace, Relay},
    },
};

const STORM_USERS: usize = 2_000;
const WORKERS: usize = 4;

pub async fn flatness(bench: &Bench<'_>, report: &mut Report) -> Result<()> {
    let window = bench.window / 2;
    for (column, users) in [("1,500", USERS / 10), ("15,000", USERS)] {
        let Server {
            process, endpoint, ..
        } = bench.rig.primed_oneseat(&[]).await?;
        let users = bench.users(users);
        let empty = process.rss()?;
        let storm = Crowd::log_in(endpoint, users, STORM);
        let (logins, mut crowd) = Cost::of(&[&process], storm).await?;
        let memory = (process.rss()? - empty) / crowd.connections() as f64;
        crowd.go_online().await?;
        let (calls, count) = Cost::of(&[&process], crowd.call_for(window)).await?;

        let table = &mut report.connections;
        table.record("KiB a connection", column, memory);
        table.record("CPU µs a login", column, logins.micros_each(users.len()));
        table.record(
            "CPU µs a call, all users calling",
            column,
            calls.micros_each(count),
        );
    }

    for (column, size) in [("10", 10), ("100", 100), ("1,000", 1_000)] {
        let Server {
            process, endpoint, ..
        } = bench.rig.primed_oneseat(&[]).await?;
        let mut relay = Relay::set_up(endpoint, endpoint, bench.cast(size), size).await?;
        relay.stream_for(Pace::GAME, Pace::GAME.interval).await?;
        let (cost, delivered) = Cost::of(&[&process], relay.stream_for(Pace::GAME, window)).await?;
        let micros = cost.micros_each(delivered.count);
        report
            .watchers
            .record("CPU µs a delivery, 5 a second", column, micros);
    }
    Ok(())
}

/// A supervisor that held logins up would make them dearer, or leave the core idle, as the storm
/// widens. What it could cost on many cores is bounded by the work that only one thread does.
pub async fn storms(bench: &Bench<'_>, table: &mut Table) -> Result<()> {
    let users = bench.users(STORM_USERS);
    for (column, at_once) in [("16", 16), ("1,024", 1_024)] {
        let server = bench
            .rig
            .primed_oneseat(&["--workers", &WORKERS.to_string()])
            .await?;
        let before = server.process.cpu_by_thread()?;
        let storm = Crowd::log_in(server.endpoint, users, at_once);
        let (cost, _crowd) = Cost::of(&[&server.process], storm).await?;
        let after = server.process.cpu_by_thread()?;
        ensure!(
            after.len() >= WORKERS,
            "the server has fewer threads than workers"
        );
        let spent = after
            .iter()
            .zip(before)
            .map(|(after, before)| after.saturating_sub(before));

        table.record("CPU µs a login", column, cost.micros_each(users.len()));
        table.record("Core busy, %", column, cost.percent_busy);
        let serial = 100.0 * serial_share(spent.collect(), WORKERS);
        table.record("Work that only one thread does, %", column, serial);
    }
    Ok(())
}

/// The share of the threads' time that is not spread over the workers. The first thread is both a
/// worker and the supervisor; the busiest of the rest are plain workers.
fn serial_share(mut threads: Vec<Duration>, workers: usize) -> f64 {
    let total: Duration = threads.iter().sum();
    threads[1..].sort_unstable_by(|a, b| b.cmp(a));
    let plain_worker = threads[1..workers].iter().sum::<Duration>() / (workers - 1) as u32;
    1.0 - (plain_worker * workers as u32).div_duration_f64(total)
}

pub async fn redis(bench: &Bench<'_>, table: &mut Table) -> Result<()> {
    let alone = bench.rig.primed_oneseat(&[]).await?;
    cluster_costs(bench, &[&alone], None, table, "No Redis").await?;
    drop(alone);

    let (redis, url) = bench.rig.redis().await?;
    let first = bench.rig.primed_oneseat(&["--redis-url", &url]).await?;
    let second = bench.rig.primed_oneseat(&["--redis-url", &url]).await?;
    cluster_costs(bench, &[&first, &second], Some(&redis), table, "Two nodes").await
}

/// Users log in and play on the first node. They are watched from there, and then from the last.
async fn cluster_costs(
    bench: &Bench<'_>,
    nodes: &[&Server],
    redis: Option<&Process>,
    table: &mut Table,
    column: &'static str,
) -> Result<()> {
    let processes: Vec<_> = nodes.iter().map(|node| &node.process).collect();
    let redis_cpu = || redis.map_or(Ok(Duration::ZERO), Process::cpu);
    let redis_micros = |since, count| -> Result<f64> {
        Ok((redis_cpu()?.saturating_sub(since)).as_secs_f64() * 1e6 / count as f64)
    };
    let mut record = |label: String, value| table.record(&label, column, value);
    let home = nodes[0].endpoint;

    let users = bench.users(STORM_USERS);
    let (few, many) = users.split_at(users.len() / 10);
    let (one_by_one, _) = Cost::of(&processes, Crowd::log_in(home, few, 1)).await?;
    let millis = one_by_one.elapsed.as_secs_f64() * 1e3 / few.len() as f64;
    record("Login: ms, one at a time".into(), millis);

    let since = redis_cpu()?;
    let (cost, crowd) = Cost::of(&processes, Crowd::log_in(home, many, STORM)).await?;
    record(
        "Login: CPU µs in oneseat".into(),
        cost.micros_each(many.len()),
    );
    record(
        "Login: CPU µs in Redis".into(),
        redis_micros(since, many.len())?,
    );
    drop(crowd);

    for (work, node) in ["Delivery", "Delivery across nodes"].into_iter().zip(nodes) {
        let cast = bench.cast(AUDIENCE_SIZE);
        let mut relay = Relay::set_up(home, node.endpoint, cast, AUDIENCE_SIZE).await?;
        relay.stream_for(Pace::GAME, Pace::GAME.interval).await?;
        let since = redis_cpu()?;
        let stream = relay.stream_for(Pace::GAME, bench.window / 2);
        let (cost, delivered) = Cost::of(&processes, stream).await?;
        record(
            format!("{work}: CPU µs in oneseat"),
            cost.micros_each(delivered.count),
        );
        record(
            format!("{work}: CPU µs in Redis"),
            redis_micros(since, delivered.count)?,
        );
        let millis = percentile(50, delivered.latencies);
        record(
            format!("{work}: median ms to the last of 100 watchers"),
            millis,
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serial_work_is_the_main_threads_surplus_and_the_helper_threads() {
        let threads = [30, 5, 21, 19, 20, 5].map(Duration::from_secs);
        assert!((serial_share(threads.into(), 4) - 0.2).abs() < 1e-9);
    }
}
