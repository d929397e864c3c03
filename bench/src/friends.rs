//! What a user's offline friends cost a cluster.

use anyhow::Result;

use crate::{
    client::{Hub, Instance, game::ONLINE},
    compare::{self, Bench, Figures},
    redis::Shards,
    rig::Side,
    work::{concurrently, crowd::Crowd},
    world::World,
};

const USERS: usize = 2_000;
const FRIENDS: u64 = 100;
/// Few enough that the logins in progress leave no mark on the heap.
const AT_ONCE: usize = 8;

/// Users log in to the metadata hub of one node of two. No two of them share a friend.
pub async fn offline(bench: &Bench<'_>, side: Side) -> Result<Figures> {
    let (accounts, friendless) = bench
        .users(compare::USERS)
        .split_at(bench.users(USERS).len());
    let world = World::new(accounts.iter().map(|account| account.user), |user| {
        (0..FRIENDS).map(move |nth| 10_000_000 + user * FRIENDS + nth)
    });
    let redis = Shards::start(bench.rig, bench.shards).await?;
    let flags = ["--redis-url", redis.url()];
    let node = bench.rig.primed_in(&world, side, &flags).await?;
    let _other = bench.rig.primed_in(&world, side, &flags).await?;

    // Parsing the world leaves free heap behind, which would hide 8 KiB a user. These use it up.
    let _friendless = Crowd::log_in(node.endpoint, friendless, AT_ONCE).await?;
    node.process.settle().await?;

    let (rss_before, before) = (node.process.rss()?, redis.statistics()?);
    let log_in = async |account| {
        let instance = Instance::new(node.endpoint, account);
        let mut user = instance.negotiate_and_connect(Hub::Metadata).await?;
        // A call is answered only once the user's friends are followed.
        user.call("UpdateStatus", [ONLINE]).await?;
        Ok(user)
    };
    let _users = concurrently(AT_ONCE, accounts.iter().map(log_in)).await?;
    node.process.settle().await?;
    let (rss, work) = (node.process.rss()?, redis.work_since(&before)?);

    let each = |growth| growth / accounts.len() as f64;
    Ok(vec![
        (
            "100 offline friends: KiB a user in the node",
            each(rss - rss_before),
        ),
        (
            "100 offline friends: KiB a user in Redis",
            each(work.growth),
        ),
        (
            "100 offline friends: Redis commands a login",
            each(work.commands),
        ),
    ])
}
