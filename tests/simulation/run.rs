//! One run: who logs in when, and the proof at its end that nothing is left.

use std::ops::Range;

use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use oneseat::Server;
use oneseat::testing::{Client, Device};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle, LocalOptions};

use crate::history::{Fact, Fault, Record, Time, wait};
use crate::nodes::{Nodes, Setup};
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
/// Its supervisor, its cluster actor and its wake queue, which only the end of a process stops.
const TASKS_OF_A_KILLED_NODE: usize = 3;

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

pub fn run(game: &'static Game, setup: Setup, seed: u64, record: &Record) {
    on_paused_clock(async {
        let run = Run {
            nodes: Nodes::start(game, setup, record).await,
            game,
            record,
            drains: setup == Setup::OneServer && seed.is_multiple_of(3),
            has_faults: setup == Setup::Cluster && !seed.is_multiple_of(5),
        };
        run.play_out().await;
    });
}

struct Run<'a> {
    nodes: Nodes,
    game: &'static Game,
    record: &'a Record,
    drains: bool,
    has_faults: bool,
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
        self.nodes.expect_nothing_left().await;
        assert_eq!(self.nodes.first().has_exited().await, self.drains, "exited");

        // Every timer belongs to a task, so none is left either.
        drop(frozen);
        wait(1).await;
        assert!(most > at_start, "the runtime counts the server's tasks");
        let killed = self
            .record
            .count(|it| *it == Fact::Fault(Fault::NodeKilled));
        let at_start = at_start + killed as usize * TASKS_OF_A_KILLED_NODE;
        assert_eq!(tasks(), at_start, "tasks are left");
    }

    fn parts(&self) -> Vec<Part<'_>> {
        let dice = self.record;
        let mut parts = vec![self.race().boxed_local(), self.sample().boxed_local()];
        if self.drains {
            parts.push(self.drain().boxed_local());
        }
        if self.has_faults {
            parts.push(self.nodes.cause_faults().map(|()| None).boxed_local());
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
            device: self.nodes.first().login(&user.to_string()),
            number: self.record.next_number(),
        };
        instance.with_new_token()
    }

    fn player(&self, instance: &Instance, user: u64, hub: &'static str) -> Player<'_> {
        Player::new(
            self.game,
            self.record,
            &self.nodes,
            instance.device.clone(),
            user,
            hub,
        )
    }

    async fn drain(&self) -> Option<Client> {
        self.record.until(self.record.roll(30..130) * 100).await;
        self.record.note(Fact::DrainBegan);
        self.nodes.first().drain().await;
        None
    }

    async fn sample(&self) -> Option<Client> {
        while self.record.now() < PLAY_ENDS + 6_000 {
            wait(2_000).await;
            let exited = self.nodes.first().has_exited().await;
            let sockets = self.nodes.open_sockets();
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

/// Gives a run a runtime of its own, so that its servers end with it.
pub fn on_paused_clock<T>(run: impl Future<Output = T>) -> T {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build_local(LocalOptions::default());
    runtime.unwrap().block_on(run)
}
