//! What a visit costs Redis: a user logs in to three hubs, goes online and leaves.

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::{
    client::{Connection, Instance, game::ONLINE},
    compare::{Bench, Figures, USERS},
    process::Cost,
    redis::Shards,
    rig::Side,
    tokens::Account,
    work::{concurrently, crowd::STORM, population::Population},
    world::World,
};

const FRIENDLESS: [&str; 5] = [
    "A visit: CPU µs in Redis, one at a time",
    "A visit: CPU µs in Redis, in a storm",
    "A visit: CPU µs in the busiest shard, in a storm",
    "A visit: Redis commands",
    "A visit: % of the commands in the busiest shard",
];
const WITH_FRIENDS: [&str; 5] = [
    "With 50 friends: CPU µs in Redis, one at a time",
    "With 50 friends: CPU µs in Redis, in a storm",
    "With 50 friends: CPU µs in the busiest shard, in a storm",
    "With 50 friends: Redis commands",
    "With 50 friends: % of the commands in the busiest shard",
];

pub async fn figures(bench: &Bench<'_>, side: Side) -> Result<Figures> {
    let mut figures = Vec::new();
    for (labels, friends) in [(FRIENDLESS, 0), (WITH_FRIENDS, 50)] {
        figures.extend(labels.into_iter().zip(measure(bench, side, friends).await?));
    }
    Ok(figures)
}

/// The first tenth of the users come one at a time, and the rest in a storm.
async fn measure(bench: &Bench<'_>, side: Side, friends: usize) -> Result<[f64; 5]> {
    let accounts = bench.users(USERS);
    let population = Population {
        visitors: accounts.len(),
        friends: bench.rig.options.scaled(friends),
        ..Population::default()
    };
    let world = World::new(population.users(), |user| population.friends_of(user));
    let redis = Shards::start(bench.rig, bench.shards).await?;
    let (flags, mut nodes) = (["--redis-url", redis.url()], Vec::new());
    for _ in 0..3 {
        nodes.push(bench.rig.primed_in(&world, side, &flags).await?);
    }
    let processes = Vec::from_iter(nodes.iter().map(|node| &node.process));

    let visit = async |account: &Account| {
        let node = &nodes[account.user as usize % nodes.len()];
        let mut hubs = Instance::new(node.endpoint, account).log_in().await?;
        hubs[1].call("UpdateStatus", [ONLINE]).await?;
        try_join_all(hubs.map(Connection::close)).await.map(drop)
    };
    let work_of = async |at_once, accounts: &[Account]| {
        let before = redis.statistics()?;
        Cost::of(
            &processes,
            concurrently(at_once, accounts.iter().map(visit)),
        )
        .await?;
        redis.work_since(&before)
    };
    let (few, many) = accounts.split_at(accounts.len() / 10);
    let (singly, storm) = (work_of(1, few).await?, work_of(STORM, many).await?);
    let (few, many) = (few.len() as f64, many.len() as f64);
    Ok([
        singly.cpu * 1e6 / few,
        storm.cpu * 1e6 / many,
        storm.busiest_cpu * 1e6 / many,
        storm.commands / many,
        storm.busiest_share,
    ])
}
