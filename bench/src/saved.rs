//! Saved rooms with 1 KiB of state, on Redis and on SQLite. The server is examples/counters.rs.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{
    time::{Instant, sleep},
    try_join,
};

use crate::{
    client::{Connection, Hub, Instance, Protocol},
    process::{Cost, Process},
    rig::{Rig, Server, empty_data_folder, in_time},
    tokens::Account,
    work::{concurrently, crowd::STORM, percentile, together},
};

const STATE_BYTES: usize = 1024;
const TIMED_STEPS: usize = 3_000;
const BUSY_ROOMS: usize = 500;
const BUSY_TIME: Duration = Duration::from_secs(5);
const MOVED_ROOMS: usize = 1_000;
const KILLED_ROOMS: usize = 10_000;
/// The rooms whose calls are timed during a move or a take-over, and how often each is called.
const PROBES: usize = 20;
const PROBE_PAUSE: Duration = Duration::from_millis(10);

pub async fn run(rig: &Rig) -> Result<()> {
    rig.pin()?;
    for on_redis in [true, false] {
        println!("{}", if on_redis { "On Redis" } else { "On SQLite" });
        let store = || Store::new(rig, on_redis);
        in_time(steps(&store().await?)).await?;
        if on_redis {
            in_time(rollout(&store().await?)).await?;
        }
        in_time(death(&store().await?)).await?;
    }
    Ok(())
}

/// An empty Redis or data folder.
struct Store<'a> {
    rig: &'a Rig,
    redis: Option<(Process, String)>,
    folder: String,
    last_user: Cell<u64>,
}

impl<'a> Store<'a> {
    async fn new(rig: &'a Rig, on_redis: bool) -> Result<Self> {
        let folder = empty_data_folder();
        let redis = if on_redis {
            Some(rig.redis().await?)
        } else {
            None
        };
        Ok(Self {
            rig,
            redis,
            folder,
            last_user: Cell::new(0),
        })
    }

    async fn start_node(&self) -> Result<Server> {
        let store = match &self.redis {
            Some((_, url)) => ["--redis-url", url],
            None => ["--data-dir", &self.folder],
        };
        let limits = ["--max-rooms", "100000", "--max-calls-per-second", "100000"];
        let flags = [&store[..], &limits].concat();
        self.rig.example("counters", Protocol::Json, &flags).await
    }

    async fn log_in(&self, node: &Server) -> Result<Player> {
        self.last_user.update(|user| user + 1);
        let instance = Instance::new(node.endpoint, &Account::with_secret(self.last_user.get()));
        let connection = instance.connect(Hub::Counters).await?;
        Ok(Player {
            instance,
            connection,
            room: 0,
            count: 1,
        })
    }

    /// A player in a new room. `method` says whether it is saved.
    async fn open(&self, node: &Server, method: &str) -> Result<Player> {
        let mut player = self.log_in(node).await?;
        let room = player
            .connection
            .ask(method, ["x".repeat(STATE_BYTES)])
            .await?;
        player.room = room.as_u64().context("a room's id is a number")?;
        Ok(player)
    }

    async fn open_many(&self, node: &Server, count: usize) -> Result<Vec<Player>> {
        concurrently(STORM, (0..count).map(|_| self.open(node, "Open"))).await
    }

    /// A new player, who takes over the counting in `host`'s room.
    async fn join(&self, node: &Server, host: &Player) -> Result<Player> {
        let mut guest = self.log_in(node).await?;
        (guest.room, guest.count) = (host.room, host.count);
        guest.step("Count").await?;
        Ok(guest)
    }
}

struct Player {
    instance: Instance,
    connection: Connection,
    room: u64,
    count: u64,
}

impl Player {
    /// Gives how long the call took. It fails if any step has been lost or doubled.
    async fn step(&mut self, method: &str) -> Result<Duration> {
        let began = Instant::now();
        let count = self.connection.ask(method, [self.room]).await?;
        self.count += 1;
        ensure!(
            count == self.count,
            "a room counted {count}, not {}",
            self.count
        );
        Ok(began.elapsed())
    }

    /// Comes back through `node` as soon as its connection ends.
    async fn follow(&mut self, node: &Server) -> Result<()> {
        self.connection.end().await;
        self.instance.endpoint = node.endpoint;
        loop {
            match self.instance.connect(Hub::Counters).await {
                Ok(connection) => break self.connection = connection,
                // A busy node sheds logins.
                Err(_) => sleep(Duration::from_millis(500)).await,
            }
        }
        Ok(())
    }
}

/// Has `players` call until `event` is over, and gives each one's longest wait.
async fn probe<T>(
    players: &mut [Player],
    event: impl Future<Output = Result<T>>,
) -> Result<(Vec<Duration>, T)> {
    let is_over = Cell::new(false);
    let calls = together(players.iter_mut().map(async |player| {
        let mut longest = Duration::ZERO;
        while !is_over.get() {
            longest = longest.max(player.step("Count").await?);
            sleep(PROBE_PAUSE).await;
        }
        Ok(longest)
    }));
    try_join!(calls, async { event.await.inspect(|_| is_over.set(true)) })
}

async fn steps(store: &Store<'_>) -> Result<()> {
    let node = store.start_node().await?;
    let mut saved = store.open(&node, "Open").await?;
    let mut unsaved = store.open(&node, "OpenUnsaved").await?;
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for _ in 0..store.rig.options.scaled(TIMED_STEPS) {
        with.push(saved.step("Count").await?);
        without.push(unsaved.step("CountUnsaved").await?);
    }
    for percent in [50, 99] {
        let [with, without] = [&with, &without].map(|it| percentile(percent, it.clone()));
        let added = with - without;
        println!(
            "  p{percent} of a step: {with:.2} ms saved, {without:.2} unsaved, so {added:.2} added"
        );
    }

    let mut players = store
        .open_many(&node, store.rig.options.scaled(BUSY_ROOMS))
        .await?;
    let busy = async {
        let end = Instant::now() + BUSY_TIME;
        let counts = together(players.iter_mut().map(async |player| {
            while Instant::now() < end {
                player.step("Count").await?;
            }
            Ok(player.count - 1)
        }));
        Ok(counts.await?.iter().sum::<u64>() as usize)
    };
    let (cost, steps) = Cost::of(&[&node.process], busy).await?;
    println!(
        "  {:.0} saved steps a second in {} rooms, at {:.0} µs of the server's CPU each; its core is {:.0}% busy",
        steps as f64 / cost.elapsed.as_secs_f64(),
        players.len(),
        cost.micros_each(steps),
        cost.percent_busy,
    );
    Ok(())
}

/// Each match has two players on the old node, but for a few whose second is on the new one.
async fn rollout(store: &Store<'_>) -> Result<()> {
    let (mut old, new) = (store.start_node().await?, store.start_node().await?);
    let mut hosts = store
        .open_many(&old, store.rig.options.scaled(MOVED_ROOMS).max(PROBES))
        .await?;
    let (probed, others) = hosts.split_at(PROBES);
    let mut probes = together(probed.iter().map(|host| store.join(&new, host))).await?;
    let mut guests = concurrently(STORM, others.iter().map(|host| store.join(&old, host))).await?;
    let rooms = hosts.len();
    ensure!(
        old.gauge("oneseat_rooms").await? == rooms as f64,
        "not all rooms began on the old node"
    );

    let began = Instant::now();
    old.process.terminate()?;
    let exit = async { old.process.exited().await.map(|()| began.elapsed()) };
    let moving = together(
        hosts
            .iter_mut()
            .chain(&mut guests)
            .map(|it| it.follow(&new)),
    );
    let (waits, (exit, _)) = probe(&mut probes, async { try_join!(exit, moving) }).await?;
    concurrently(STORM, guests.iter_mut().map(|it| it.step("Count"))).await?;

    let [median, longest] = [50, 100].map(|percent| percentile(percent, waits.clone()));
    println!("  a node with {rooms} matches exits in {exit:.1?}");
    println!(
        "  the longest call in a moving match: {median:.0} ms in the median match, {longest:.0} in the worst"
    );
    Ok(())
}

/// On Redis another node takes the rooms over while its own go on. On SQLite a new process does.
async fn death(store: &Store<'_>) -> Result<()> {
    let doomed = store.start_node().await?;
    let mut players = store
        .open_many(&doomed, store.rig.options.scaled(KILLED_ROOMS))
        .await?;
    let (mut survivor, mut probes) = (None, Vec::new());
    if store.redis.is_some() {
        let node = survivor.insert(store.start_node().await?);
        probes = store.open_many(node, PROBES).await?;
    }
    let rooms = (players.len() + probes.len()) as f64;

    let died = Instant::now();
    drop(doomed);
    let heir = match survivor {
        Some(node) => node,
        None => store.start_node().await?,
    };
    let taken_over = async {
        while heir.gauge("oneseat_rooms").await? < rooms {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(died.elapsed())
    };
    let (waits, time) = probe(&mut probes, taken_over).await?;
    println!("  {} rooms go on {time:.1?} after kill -9", players.len());
    if let Some(longest) = waits.iter().max() {
        println!("  the longest call in another room meanwhile: {longest:.0?}");
    }

    let back = players.iter_mut().map(async |player| {
        player.follow(&heir).await?;
        player.step("Count").await
    });
    concurrently(STORM, back).await.map(drop)
}
