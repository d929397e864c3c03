//! A rollout under clients that react as the game does, whenever they retry or make a room.

use std::time::Duration;

use futures_util::future::join_all;
use oneseat::testing::{Device, TestCluster};
use oneseat::{Config, Server, osu};
use tokio::time::{Instant, sleep};

use super::*;

const HUBS: [&str; 3] = ["spectator", "multiplayer", "metadata"];
const SPECTATOR: usize = 0;
const MULTIPLAYER: usize = 1;
const STEP: Duration = Duration::from_millis(100);
const AFTER_AN_ERROR: Duration = Duration::from_secs(3);
const IDLE_CHECK: Duration = Duration::from_secs(10);

/// Each hub reconnects by itself, through a balancer that asks the old server first.
struct Game {
    devices: [Device; 2],
    hubs: [Hub; 3],
    time_to_connect: Duration,
    /// The hub on which it is playing or in a room.
    busy: Option<usize>,
}

enum Hub {
    /// With the time of its next idle check, once it has had the notice.
    Open(Client, Option<Instant>),
    ConnectsAt(Instant),
}

impl Game {
    async fn connect(&mut self, hub: usize) {
        let client = match self.devices[0].try_join(HUBS[hub]).await {
            Ok(client) => client,
            Err(_) => self.devices[1].join(HUBS[hub]).await,
        };
        self.hubs[hub] = Hub::Open(client, None);
    }

    async fn disconnect(&mut self, hub: usize, wait: Duration) {
        let next = Hub::ConnectsAt(Instant::now() + wait + self.time_to_connect);
        if let Hub::Open(client, _) = std::mem::replace(&mut self.hubs[hub], next) {
            client.close().await;
        }
    }

    async fn react(&mut self, hub: usize) {
        if let Hub::Open(client, check) = &mut self.hubs[hub] {
            let heard = String::from_utf8(client.take_bytes().await).unwrap();
            if heard.contains(r#""target":"ServerShuttingDown""#) {
                *check = Some(Instant::now());
            }
            if let Some((_, close)) = heard.split_once(r#"{"type":7"#) {
                let wait = AFTER_AN_ERROR * u32::from(close.contains("error"));
                self.disconnect(hub, wait).await;
            } else if let Some(check) = check.as_mut().filter(|at| **at <= Instant::now()) {
                *check += IDLE_CHECK;
                if self.busy != Some(hub) {
                    self.disconnect(hub, Duration::ZERO).await;
                }
            }
        }
        if matches!(self.hubs[hub], Hub::ConnectsAt(at) if at <= Instant::now()) {
            self.connect(hub).await;
        }
    }

    async fn run_until(&mut self, end: Instant) {
        while Instant::now() < end {
            sleep(STEP).await;
            for hub in 0..HUBS.len() {
                self.react(hub).await;
            }
        }
    }

    /// A call is lost if its hub is between connections. A drain's refusal is repeated.
    async fn call(&mut self, hub: usize, method: &str, arguments: Value) -> Result<(), String> {
        loop {
            let Hub::Open(client, _) = &mut self.hubs[hub] else {
                return Err(format!("{method} found no connection"));
            };
            match client.call::<Value>(method, &arguments).await {
                Err(error) if error.ends_with(": Server is shutting down.") => {
                    self.disconnect(hub, Duration::ZERO).await;
                    sleep(self.time_to_connect).await;
                    self.connect(hub).await;
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn begin(&mut self, hub: usize, token: usize) -> Result<(), String> {
        self.busy = Some(hub);
        let settings = json!({"name": "Again", "matchType": 1});
        let room = json!([{"settings": settings, "playlist": [{"beatmapId": 7}]}]);
        match hub {
            SPECTATOR => self.call(hub, BEGIN, json!([token, playing(7)])).await,
            _ => self.call(hub, "CreateRoom", room).await,
        }
    }

    /// Frames and an end are taken only on the connection that began the play, so it is whole.
    async fn end(&mut self, hub: usize, token: usize) -> Result<(), String> {
        self.busy = None;
        if hub == MULTIPLAYER {
            self.call(hub, "ChangeState", json!([1])).await?;
            return self.call(hub, "LeaveRoom", json!([])).await;
        }
        self.call(hub, SEND, json!([token, bundle(1)])).await?;
        self.call(hub, END, json!([token, PASSED])).await
    }
}

/// Each of `moments` is a player: how many milliseconds into the drain they end their play or leave
/// their room, and how many later they begin the next.
async fn sweep(is_cluster: bool, time_to_connect: Duration, moments: &[(u64, u64)]) {
    let cluster = TestCluster::new();
    let start = async || {
        let server = osu::add_hubs(Server::new(Config::default()), osu::World::default());
        match is_cluster {
            true => cluster.start(server).await,
            false => TestServer::start(server).await,
        }
    };
    let (old, new) = (start().await, start().await);
    let mut games = Vec::new();
    for (moment, hub) in moments
        .iter()
        .flat_map(|it| [(it, SPECTATOR), (it, MULTIPLAYER)])
    {
        let user = games.len() + 1;
        let device =
            |server: &TestServer| server.login(&user.to_string()).with_instance(Some("pc"));
        let mut game = Game {
            devices: [device(&old), device(&new)],
            hubs: HUBS.map(|_| Hub::ConnectsAt(Instant::now())),
            time_to_connect,
            busy: None,
        };
        for hub in 0..HUBS.len() {
            game.connect(hub).await;
        }
        game.begin(hub, 2 * user).await.unwrap();
        games.push((game, hub, 2 * user, *moment));
    }

    old.drain().await;
    let began = Instant::now();
    let at = |millis| began + Duration::from_millis(millis);
    let stories = games
        .iter_mut()
        .map(async |(game, hub, token, (end, gap))| {
            let story = async {
                game.run_until(at(*end)).await;
                game.end(*hub, *token).await?;
                game.run_until(at(*end + *gap)).await;
                game.begin(*hub, *token + 1).await?;
                game.run_until(at(*end + *gap + 2000)).await;
                game.end(*hub, *token + 1).await
            };
            let lost = story.await.err()?;
            Some(format!("{gap} ms after {end} ms: {lost}"))
        });
    let lost = Vec::from_iter(join_all(stories).await.into_iter().flatten());
    assert!(lost.is_empty(), "{lost:#?}");
    old.advance(Duration::from_secs(2)).await;
    assert!(old.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn no_play_and_no_room_is_lost_wherever_it_begins_in_the_drain() {
    let gaps = |end| (0..12_000).step_by(400).map(move |gap| (end, gap));
    let moments = Vec::from_iter([300, 7_700].into_iter().flat_map(gaps));
    for is_cluster in [false, true] {
        sweep(is_cluster, Duration::ZERO, &moments).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_quick_retry_never_meets_a_slow_reconnect() {
    let moments = Vec::from_iter((0..4_000).step_by(200).map(|gap| (1_300, gap)));
    sweep(false, Duration::from_millis(600), &moments).await;
}
