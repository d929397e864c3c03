//! A cluster under its own load. A match runs on the node throughout, and must not notice.

mod bystanders;

use std::{collections::HashSet, process::Command, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use self::bystanders::{Match, create_room, playlist_item};
use crate::{
    client::{
        Connection, Endpoint, Hub, Instance, Message, Protocol,
        game::{self, NO_ARGUMENTS, NO_SCORE_TOKEN, ONLINE},
    },
    load::MIB,
    process::Process,
    rig::{Rig, Server},
    tokens::Account,
    work::{
        concurrently,
        crowd::{STORM, trivial_call},
        together,
    },
    world::World,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RECOVERY: Duration = Duration::from_secs(10);

struct Cluster<'a> {
    rig: &'a Rig,
    redis: Process,
    url: String,
}

impl<'a> Cluster<'a> {
    async fn start(rig: &'a Rig) -> Result<Self> {
        let (redis, url) = rig.redis().await?;
        Ok(Self { rig, redis, url })
    }

    async fn node(&self, flags: &[&str]) -> Result<Server> {
        self.rig
            .primed_oneseat(&[&["--redis-url", &self.url], flags].concat())
            .await
    }

    fn tell_redis(&self, command: &[&str]) -> Result<String> {
        let output = Command::new("redis-cli")
            .args(["-e", "-u", &self.url])
            .args(command)
            .output()?;
        ensure!(
            output.status.success(),
            "Redis refused {command:?}: {output:?}"
        );
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}

async fn start_match(rig: &Rig, server: &Server) -> Result<Match> {
    Match::start(server, &rig.issuer.accounts("match", 2_000_000..2_000_002)?).await
}

async fn connect(server: &Server, account: &Account, hub: Hub) -> Result<Connection> {
    Instance::new(server.endpoint, account).connect(hub).await
}

pub async fn death(rig: &Rig, accounts: &[Account]) -> Result<()> {
    const ALLOWED: f64 = 200.0 * MIB;
    let cluster = Cluster::start(rig).await?;
    let (doomed, survivor) = (cluster.node(&[]).await?, cluster.node(&[]).await?);
    let _third = cluster.node(&[]).await?;
    let (watchers, visible) = accounts.split_at(accounts.len() / 3);
    let appear = async |account| {
        let mut user = connect(&doomed, account, Hub::Metadata).await?;
        user.call("UpdateStatus", [ONLINE]).await?;
        Ok(user)
    };
    let users = concurrently(STORM, visible.iter().map(appear)).await?;
    let endpoint = Endpoint {
        protocol: Protocol::MessagePack,
        ..survivor.endpoint
    };
    let watch = async |account| {
        let mut watcher = Instance::new(endpoint, account)
            .connect(Hub::Metadata)
            .await?;
        watcher
            .call("BeginWatchingUserPresence", NO_ARGUMENTS)
            .await?;
        Ok(watcher)
    };
    let mut watchers = concurrently(16, watchers.iter().map(watch)).await?;
    let before = survivor.process.rss()?;
    let game = start_match(rig, &survivor).await?;

    let killed = Instant::now();
    drop(doomed);
    let hear_farewells = async |watcher: &mut Connection| {
        for _ in 0..users.len() {
            watcher.event("UserPresenceUpdated").await?;
        }
        watcher.call("EndWatchingUserPresence", NO_ARGUMENTS).await
    };
    together(watchers.iter_mut().map(hear_farewells)).await?;

    let growth = survivor.process.peak_rss()? - before;
    println!(
        "  {} watchers had {} farewells each {:.1?} after the kill; peak RSS +{:.1} MiB",
        watchers.len(),
        users.len(),
        killed.elapsed(),
        growth / MIB
    );
    game.finish(LONGEST_PAUSE)?;
    ensure!(
        growth <= ALLOWED,
        "memory grew by more than {} MiB",
        ALLOWED / MIB
    );
    Ok(())
}

/// No two users share a friend, so each friend is a group that the node has yet to follow.
pub async fn storm(rig: &Rig, accounts: &[Account]) -> Result<()> {
    const RETRY_AFTER: Duration = Duration::from_secs(3);
    const ALLOWED: Duration = Duration::from_secs(30);
    let friends_of = |user| (0..100).map(move |friend| 10_000_000 + user * 100 + friend);
    let file = World::new(accounts.iter().map(|it| it.user), friends_of).save_as_toml()?;
    let cluster = Cluster::start(rig).await?;
    let (node, _other) = (
        cluster.node(&["--world", &file]).await?,
        cluster.node(&[]).await?,
    );
    let before = node.process.rss()?;
    let game = start_match(rig, &node).await?;

    let began = Instant::now();
    let log_in = async |account| {
        let (instance, mut was_shed) = (Instance::new(node.endpoint, account), false);
        let mut user = loop {
            let refusal = match instance.negotiate_and_connect(Hub::Metadata).await {
                Ok(user) => break user,
                Err(refusal) => format!("{refusal:#}").to_lowercase(),
            };
            let is_shed = refusal.contains("http/1.1 503") && refusal.contains("retry-after: 3");
            ensure!(is_shed, "a login failed: {refusal}");
            was_shed = true;
            sleep(RETRY_AFTER).await;
        };
        // A call is answered only once the user's friends are followed.
        user.call("UpdateStatus", [ONLINE]).await?;
        Ok((user, was_shed))
    };
    let users = together(accounts.iter().map(log_in)).await?;

    let (took, shed) = (
        began.elapsed(),
        users.iter().filter(|(_, shed)| *shed).count(),
    );
    println!(
        "  {} users were in after {took:.1?}, {shed} of them after a 503; RSS +{:.0} MiB",
        users.len(),
        (node.process.rss()? - before) / MIB
    );
    game.finish(LONGEST_PAUSE)?;
    ensure!(
        took <= ALLOWED,
        "the last user waited for more than {ALLOWED:?}"
    );
    Ok(())
}

/// Each spectator watches 128 users, and so has 128 pins and follows 128 groups. One of these users
/// is watched by all and is online on another node. The rest are watched by one spectator each.
pub async fn pins(rig: &Rig, accounts: &[Account]) -> Result<()> {
    let cluster = Cluster::start(rig).await?;
    let (node, other) = (cluster.node(&[]).await?, cluster.node(&[]).await?);
    let star = &rig.issuer.accounts("star", 3_000_000..3_000_001)?[0];
    let watch = async |account: &Account| {
        let mut spectator = connect(&node, account, Hub::Spectator).await?;
        let players = (1..128).map(|player| 10_000_000 + account.user * 128 + player);
        for player in players.chain([star.user]) {
            spectator.call("StartWatchingUser", [player]).await?;
        }
        Ok(spectator)
    };
    let mut clients = concurrently(4 * STORM, accounts.iter().map(watch)).await?;
    let mut star = connect(&other, star, Hub::Spectator).await?;
    for _ in accounts {
        star.event("UserStartedWatching").await?;
    }
    clients.push(star);
    let game = start_match(rig, &node).await?;

    let began = Instant::now();
    cluster.tell_redis(&["CLIENT", "KILL", "TYPE", "pubsub"])?;
    recover(&mut clients, began, game).await?;

    let game = start_match(rig, &node).await?;
    let (star, spectators) = clients.split_last_mut().context("the star")?;
    let play = (NO_SCORE_TOKEN, game::playing(star.protocol));
    star.call("BeginPlaySessionV2", play).await?;
    let watching = spectators
        .iter_mut()
        .map(|it| next_event_is(it, "UserBeganPlaying"));
    together(watching).await?;
    // The node reloads its groups in order, and the star's is the last.
    println!("  the node had caught up after {:.1?}", began.elapsed());
    game.finish(LONGEST_PAUSE)
}

pub async fn bans(rig: &Rig, accounts: &[Account]) -> Result<()> {
    const KEY: &str = "oneseat:v2:{home}:bans";
    const BAN: &str = "for user = 1, ARGV[1] do redis.call('ZADD', KEYS[1], 'inf', 'user:' .. 10000000 + user) end";
    let mut cluster = Cluster::start(rig).await?;
    let count = rig.options.scaled(1_000_000);
    cluster.tell_redis(&["EVAL", BAN, "1", KEY, &count.to_string()])?;
    let nodes = [cluster.node(&[]).await?, cluster.node(&[]).await?];
    let appear = async |account: &Account| {
        let mut user = connect(&nodes[account.user as usize % 2], account, Hub::Metadata).await?;
        user.call("UpdateStatus", [ONLINE]).await?;
        Ok(user)
    };
    let mut clients = concurrently(STORM, accounts.iter().map(appear)).await?;
    for watcher in clients.iter_mut().take(20) {
        watch_presence(watcher, accounts.len()).await?;
    }
    let cheater = &rig.issuer.accounts("star", 3_000_000..3_000_001)?[0];
    let mut banned = connect(&nodes[0], cheater, Hub::Spectator).await?;
    let game = start_match(rig, &nodes[0]).await?;

    let port = cluster.url.rsplit(':').next().context("a port")?.parse()?;
    drop(cluster.redis);
    cluster.redis = rig.redis_on(port, &[]).await?;
    let began = Instant::now();
    // Its node learns of this ban only by reading them all.
    cluster.tell_redis(&["ZADD", KEY, "inf", &format!("user:{}", cheater.user)])?;
    recover(&mut clients, began, game).await?;
    let restored: usize = cluster.tell_redis(&["ZCARD", KEY])?.parse()?;
    ensure!(restored == count + 1, "Redis has {restored} bans");

    let game = start_match(rig, &nodes[0]).await?;
    next_event_is(&mut banned, "DisconnectRequested").await?;
    println!(
        "  a ban made in the fault was enforced after {:.1?}",
        began.elapsed()
    );
    game.finish(LONGEST_PAUSE)
}

/// Takes every user's presence. One from another node may come after the call's completion.
async fn watch_presence(watcher: &mut Connection, users: usize) -> Result<()> {
    let protocol = watcher.protocol;
    let begin = protocol.call(Some("1"), "BeginWatchingUserPresence", NO_ARGUMENTS);
    watcher.send(&begin).await?;
    let (mut seen, mut is_answered) = (HashSet::new(), false);
    while !is_answered || seen.len() < users {
        match watcher.next().await? {
            Message::Event(event) => {
                let user = protocol
                    .integer(&mut &event.arguments[..])
                    .context("a user")?;
                ensure!(seen.insert(user), "a watcher heard of user {user} twice");
            }
            Message::Completion => is_answered = true,
            _ => {}
        }
    }
    Ok(())
}

/// Passes over the notices that the node has resynchronised.
async fn next_event_is(client: &mut Connection, target: &str) -> Result<()> {
    loop {
        match client.next().await? {
            Message::Event(event) if event.target == target => return Ok(()),
            Message::Event(event) if event.target != "Resynchronized" => {
                bail!("a client got {:?} again", event.target)
            }
            _ => {}
        }
    }
}

/// Waits until every client's node serves again. Fails if a client is cut or gets anything twice.
async fn recover(clients: &mut [Connection], since: Instant, game: Match) -> Result<()> {
    let resume = async |client: &mut Connection| {
        let mut has_resumed = false;
        loop {
            match client.next().await? {
                Message::Event(event) if event.target != "Resynchronized" => {
                    bail!("a client got {:?} again", event.target)
                }
                Message::Event(_) if !has_resumed => {
                    has_resumed = true;
                    client.send(&trivial_call(client, "1")).await?;
                }
                Message::Completion => return Ok(()),
                _ => {}
            }
        }
    };
    together(clients.iter_mut().map(resume)).await?;
    let took = since.elapsed();
    println!(
        "  all {} clients were served again after {took:.1?}",
        clients.len()
    );
    game.finish(LONGEST_RECOVERY)?;
    ensure!(
        took <= LONGEST_RECOVERY,
        "recovering took more than {LONGEST_RECOVERY:?}"
    );
    Ok(())
}

pub async fn room(rig: &Rig, accounts: &[Account]) -> Result<()> {
    println!("  alone");
    remove_at_once(rig, &[rig.primed_oneseat(&[]).await?], accounts).await?;
    println!("  across two nodes");
    let cluster = Cluster::start(rig).await?;
    remove_at_once(
        rig,
        &[cluster.node(&[]).await?, cluster.node(&[]).await?],
        accounts,
    )
    .await
}

/// Members take turns in the playlist, so each removal moves most of the other items.
async fn remove_at_once(rig: &Rig, nodes: &[Server], accounts: &[Account]) -> Result<()> {
    const REMOVERS: usize = 48;
    let mut members = Vec::new();
    for (account, node) in accounts.iter().zip(nodes.iter().cycle()) {
        members.push(connect(node, account, Hub::Multiplayer).await?);
    }
    let room = create_room(&mut members[0]).await?;
    for guest in &mut members[1..] {
        guest.call("JoinRoom", [room]).await?;
    }
    let add_items = async |(member, account): (&mut Connection, &Account)| {
        let add = member
            .protocol
            .call(Some("1"), "AddPlaylistItem", [playlist_item()]);
        member.send(&add.repeat(3)).await?;
        let mut own = None;
        for _ in 0..3 * accounts.len() {
            let added = member.event("PlaylistItemAdded").await?.arguments;
            let item = serde_json::Deserializer::from_slice(&added)
                .into_iter()
                .next();
            let item: Value = item.context("an item")??;
            own = own.or((item["ownerId"] == account.user).then(|| item["id"].clone()));
        }
        own.context("a member got no item")
    };
    let adding = members.iter_mut().zip(accounts).map(add_items);
    let items = futures_util::future::try_join_all(adding).await?;
    let game = start_match(rig, &nodes[0]).await?;

    let began = Instant::now();
    let remove = async |(index, (member, item)): (usize, (&mut Connection, Value))| {
        if (1..=REMOVERS).contains(&index) {
            member
                .send(
                    &member
                        .protocol
                        .call(Some("1"), "RemovePlaylistItem", [item]),
                )
                .await?;
        }
        let (mut removals, mut events) = (0, 0);
        while removals < REMOVERS {
            if let Message::Event(event) = member.next().await? {
                ensure!(
                    event.target != "UserKicked" && event.target != "UserLeft",
                    "a member was put out"
                );
                removals += usize::from(event.target == "PlaylistItemRemoved");
                events += 1;
            }
        }
        Ok(events)
    };
    let events = together(members.iter_mut().zip(items).enumerate().map(remove)).await?;
    println!(
        "  {} members read {} events in {:.1?}",
        events.len(),
        events.iter().sum::<usize>(),
        began.elapsed()
    );
    game.finish(LONGEST_PAUSE)
}
