//! One run: who logs in when, and the proof at its end that nothing is left.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use oneseat::testing::{Client, Device, TestServer};
use oneseat::{Config, Server};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle, LocalOptions};

use crate::history::{Fact, Record, Time, wait};
use crate::player::Player;

/// Users who log in again and again, from several devices.
pub const PLAYERS: Range<u64> = 1..4;
/// Users who come once, and so have no state when they do.
const STRANGERS: Range<u64> = 100..106;
/// Logs in from several devices at once, which behave as the game does.
const RACER: u64 = 8;
/// Watches everyone, reads everything and leaves last.
const OBSERVER: u64 = 9;

/// Until when players play. Then each leaves, or stays frozen with its socket open.
pub const PLAY_ENDS: Time = 20_000;
/// By when the frozen have timed out. That counts from when their last call is read, which may
/// have waited behind slow ones.
pub const ALL_QUIET: Time = PLAY_ENDS + 120_000;
pub const DRAIN_NOTICE: Time = 5_000;

/// A method and its arguments.
pub type Call = (&'static str, Value);

/// A set of hubs, and what clients say to them.
pub struct Game {
    pub name: &'static str,
    pub hubs: &'static [&'static str],
    pub add_hubs: fn(Server, Record) -> Server,
    /// A player's next calls on a hub.
    pub play: fn(&Record, &str) -> Vec<Call>,
    /// The calls that subscribe to everything on a hub.
    pub observe: fn(&str) -> Vec<Call>,
}

/// Hub code may be slow for these users, but never fails.
pub fn has_calm_hubs(user: u64) -> bool {
    user == RACER || user == OBSERVER
}

pub fn run(game: &'static Game, seed: u64, record: &Record) {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build_local(LocalOptions::default());
    runtime.unwrap().block_on(async {
        let mut config = Config::default();
        config.drain_notice = Duration::from_millis(DRAIN_NOTICE);
        config.limits.max_outbound_queue = 16 * 1024;
        config.limits.max_calls_in_flight = 4.try_into().unwrap();
        // A burst of logins would reach this limit, which cuts short the time to leave.
        config.limits.max_retired_sockets = usize::MAX;
        let server = (game.add_hubs)(Server::new(config), record.clone());
        let run = Run {
            server: TestServer::start(server).await,
            game,
            record,
            drains: seed.is_multiple_of(3),
        };
        run.play_out().await;
    });
}

struct Run<'a> {
    server: TestServer,
    game: &'static Game,
    record: &'a Record,
    drains: bool,
}

/// Gives the client that it leaves frozen, if any.
type Part<'a> = LocalBoxFuture<'a, Option<Client>>;

impl Run<'_> {
    async fn play_out(&self) {
        let tasks = || Handle::current().metrics().num_alive_tasks();
        let at_start = tasks();
        let mut parts = FuturesUnordered::from_iter(self.parts());
        let (mut frozen, mut most) = (Vec::new(), 0);
        while let Some(client) = parts.next().await {
            frozen.extend(client);
            most = most.max(tasks());
        }
        self.record.until(ALL_QUIET).await;
        self.server.expect_nothing_left().await;
        assert_eq!(self.server.has_exited().await, self.drains, "exited");

        // Every timer belongs to a task, so none is left either.
        drop(frozen);
        wait(1).await;
        assert!(most > at_start, "the runtime counts the server's tasks");
        assert_eq!(tasks(), at_start, "tasks are left");
    }

    fn parts(&self) -> Vec<Part<'_>> {
        let dice = self.record;
        let mut parts = vec![self.race().boxed_local(), self.sample().boxed_local()];
        if self.drains {
            parts.push(self.drain().boxed_local());
        }
        let observer = self.device(OBSERVER);
        for hub in self.game.hubs {
            let player = self.player(&observer, OBSERVER, hub);
            parts.push(player.observe().map(|()| None).boxed_local());
        }
        for user in PLAYERS {
            let mut devices = [(); 3].map(|()| self.device(user));
            let (mut at, mut current) = (0, 0);
            while at < PLAY_ENDS - 2_000 {
                if dice.chance(35) {
                    current = dice.roll(0..3) as usize;
                }
                let device = &mut devices[current];
                if dice.chance(25) {
                    *device = device.with_new_token();
                }
                for hub in self.game.hubs.iter().filter(|_| dice.chance(65)) {
                    parts.push(self.player(device, user, hub).play(at, 300).boxed_local());
                }
                at += dice.delay(7_000);
            }
        }
        for user in STRANGERS {
            let player = self.player(&self.device(user), user, self.game.hubs[0]);
            let at = dice.roll(0..PLAY_ENDS - 6_000);
            parts.push(player.play(at, 3_000).boxed_local());
        }
        parts
    }

    fn device(&self, user: u64) -> Instance {
        let instance = Instance {
            device: self.server.login(&user.to_string()),
            number: self.record.next_number(),
        };
        instance.with_new_token()
    }

    fn player(&self, instance: &Instance, user: u64, hub: &'static str) -> Player<'_> {
        Player::new(self.game, self.record, instance.device.clone(), user, hub)
    }

    async fn drain(&self) -> Option<Client> {
        self.record.until(self.record.roll(30..130) * 100).await;
        self.record.note(Fact::DrainBegan);
        self.server.drain().await;
        None
    }

    async fn sample(&self) -> Option<Client> {
        while self.record.now() < PLAY_ENDS + 6_000 {
            wait(2_000).await;
            let exited = self.server.has_exited().await;
            let metrics = self.server.metrics();
            let gauge = |line: &str| line.strip_prefix("oneseat_sockets ")?.parse().ok();
            let sockets = metrics.lines().find_map(gauge).expect("a gauge of sockets");
            self.record.note(Fact::Sample { sockets, exited });
        }
        None
    }

    async fn race(&self) -> Option<Client> {
        let hubs = self.game.hubs;
        let instances = (0..self.record.roll(2..4)).map(|_| async {
            let instance = self.device(RACER);
            let join = |hub: &&'static str| self.player(&instance, RACER, hub).race();
            let kept = join_all(hubs.iter().map(join)).await;
            kept.into_iter().flatten().collect::<Vec<Client>>()
        });
        let kept = join_all(instances).await;
        self.record.note(Fact::RaceEnded {
            kept: kept.iter().map(Vec::len).collect(),
            hubs: hubs.len(),
        });
        None
    }
}

/// A device whose tokens tell the probe hubs its number.
struct Instance {
    device: Device,
    number: u64,
}

impl Instance {
    fn with_new_token(&self) -> Self {
        let (number, device) = (self.number, self.device.clone());
        let device = device.with_new_token(json!({ "instance": number }));
        Self { device, number }
    }
}
