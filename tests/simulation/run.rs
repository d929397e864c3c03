//! One run: who logs in when, and the proof at its end that nothing is left.

use std::ops::Range;

use actix_web::test::TestRequest;
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use oneseat::SecondLogin;
use oneseat::testing::{Client, Device};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::history::{Fact, Fault, Ordered, Record, Time, wait};
use crate::nodes::{AddHubs, Nodes};
use crate::player::{AT_ONCE, Player, RACE_ENDS};
use crate::process::{on_paused_clock, with_processes};

/// Users who log in again and again, from several devices.
pub const PLAYERS: Range<u64> = 1..4;
/// Users who come once, and so have no state when they do.
const STRANGERS: Range<u64> = 100..106;
/// Moves from device to device, does nothing there, and connects all hubs at once.
const HOPPER: u64 = 7;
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
pub const RESUME_GRACE: Time = 5_000;
/// Its `Process`, and the actors and the wake queue that only the end of a real process stops.
const TASKS_OF_AN_ENDED_NODE: usize = 4;

/// A method and its arguments.
pub type Call = (&'static str, Value);

/// A set of hubs, and what clients say to them.
pub struct Game {
    pub hubs: &'static [&'static str],
    pub add_hubs: AddHubs,
    /// A player's next calls on a hub.
    pub play: fn(&Record, &str) -> Vec<Call>,
    /// The calls that subscribe to everything on a hub.
    pub observe: fn(&str) -> Vec<Call>,
}

/// Hub code may be slow for these users, but never fails.
pub fn has_calm_hubs(user: u64) -> bool {
    [HOPPER, RACER, OBSERVER].contains(&user)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    OneServer,
    Cluster,
}

/// What a run has besides what all have. The periods share no factor, so all combinations come up.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub is_cluster: bool,
    pub second_login: SecondLogin,
    pub drains: bool,
    pub has_faults: bool,
    pub freezes: bool,
    pub is_sharded: bool,
}

impl Plan {
    pub fn new(setup: Setup, seed: u64) -> Self {
        use SecondLogin::{Displace, Refuse, RefuseIfBusy};
        let is_cluster = setup == Setup::Cluster;
        Self {
            is_cluster,
            second_login: [Displace, RefuseIfBusy, Refuse, Displace, RefuseIfBusy]
                [seed as usize % 5],
            drains: seed.is_multiple_of(3),
            has_faults: is_cluster && !seed.is_multiple_of(7),
            freezes: is_cluster && seed % 2 == 1,
            is_sharded: is_cluster && seed % 11 % 2 == 1,
        }
    }
}

pub fn run(game: &'static Game, plan: Plan, record: &Record) {
    let run = async {
        let nodes = Nodes::start(game.add_hubs, plan, record).await;
        let run = Run {
            nodes,
            game,
            plan,
            record,
        };
        run.play_out().await;
    };
    match plan.freezes {
        true => with_processes(run),
        false => on_paused_clock(run),
    }
}

struct Run<'a> {
    nodes: Nodes,
    game: &'static Game,
    plan: Plan,
    record: &'a Record,
}

/// Gives the client that it leaves frozen, if any.
type Part<'a> = LocalBoxFuture<'a, Option<Client>>;

fn part<'a>(work: impl Future<Output = ()> + 'a) -> Part<'a> {
    work.map(|()| None).boxed_local()
}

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

        // Every timer belongs to a task, so none is left either.
        drop(frozen);
        wait(1).await;
        if !self.plan.freezes {
            assert!(most > at_start, "the runtime counts the server's tasks");
            let expected = at_start + self.nodes.ended() * TASKS_OF_AN_ENDED_NODE;
            // A server's own tasks may have ended with its drain, and its chores come and go.
            let mut fewest = tasks();
            for _ in 0..10 {
                wait(33).await;
                fewest = fewest.min(tasks());
            }
            assert!(fewest <= expected, "{} tasks are left", fewest - expected);
        }
    }

    fn parts(&self) -> Vec<Part<'_>> {
        let dice = self.record;
        let mut parts = vec![part(self.race()), part(self.sample()), part(self.operate())];
        if self.plan.drains {
            parts.push(part(self.drain()));
        }
        if self.plan.has_faults {
            parts.push(part(self.cause_faults()));
        }
        let observer = self.instance(OBSERVER, false);
        parts.extend(self.on_every_hub(&observer).map(|it| part(it.observe())));
        for user in PLAYERS {
            let mut devices = [(); 3].map(|()| self.instance(user, dice.chance(30)));
            let (mut at, mut current) = (0, 0);
            while at < PLAY_ENDS - 2_000 {
                if dice.chance(35) {
                    current = dice.roll(0..3) as usize;
                }
                let device = &mut devices[current];
                if dice.chance(25) {
                    *device = device.with_new_token();
                }
                let slowness = if dice.chance(25) { AT_ONCE } else { 300 };
                for player in self.on_every_hub(device).filter(|_| dice.chance(65)) {
                    parts.push(player.play(at, slowness).boxed_local());
                }
                at += dice.delay(7_000);
            }
        }
        for user in STRANGERS {
            let player = self.on_every_hub(&self.instance(user, false)).next();
            let at = dice.roll(0..PLAY_ENDS - 6_000);
            parts.push(player.unwrap().play(at, 3_000).boxed_local());
        }
        parts.extend(
            (0..PLAY_ENDS - 4_000)
                .step_by(2_000)
                .map(|at| part(self.hop(at))),
        );
        parts
    }

    fn instance(&self, user: u64, resumes: bool) -> Instance {
        let device = self.nodes.any().server.login(&user.to_string());
        let instance = Instance {
            device: if resumes {
                device.with_stateful_reconnect()
            } else {
                device
            },
            user,
            number: self.record.next_number(),
            resumes,
        };
        instance.with_new_token()
    }

    fn on_every_hub(&self, instance: &Instance) -> std::vec::IntoIter<Player<'_>> {
        let player = |hub| Player::new(self.game, self.record, &self.nodes, instance, hub);
        Vec::from_iter((0..self.game.hubs.len()).map(player)).into_iter()
    }

    /// In a cluster, the node's replacement is started first.
    async fn drain(&self) {
        self.record.until(self.record.roll(30..130) * 100).await;
        let mut node = self.nodes.any();
        if self.plan.is_cluster {
            self.nodes.add().await;
        }
        // It may have been killed meanwhile.
        if self.nodes.alive().iter().all(|it| it.number != node.number) {
            node = self.nodes.any();
        }
        self.nodes.drain(&node).await;
    }

    /// Causes one fault after another while players play.
    async fn cause_faults(&self) {
        let (dice, nodes) = (self.record, &self.nodes);
        let lose_data = || nodes.lose_data(&[Fault::RedisRestarted, Fault::RedisFlushed]);
        dice.until(RACE_ENDS + dice.roll(100..4_000)).await;
        while dice.now() < PLAY_ENDS {
            // It lasts less than a timeout, or about a lease. Redis may lose its data meanwhile.
            let outage = async {
                let half = dice.pick(&[200, 1_500, 5_000]);
                wait(dice.roll(0..half)).await;
                if dice.chance(15) {
                    lose_data();
                }
                wait(dice.roll(0..half)).await;
            };
            let node = nodes.any();
            match dice.roll(0..if self.plan.freezes { 15 } else { 10 }) {
                _ if self.plan.is_sharded && dice.chance(40) => nodes.disturb_shard(outage).await,
                0..3 => nodes.suffer(&node, Fault::RedisCutOff, outage).await,
                3..6 => nodes.suffer(&node, Fault::RedisSilent, outage).await,
                6 | 7 if nodes.alive().len() > 1 => {
                    nodes.kill(&node).await;
                    // A draining node has its replacement already.
                    if !node.server.handle().is_draining() {
                        dice.pause(3_000).await;
                        nodes.add().await;
                    }
                }
                6..10 => lose_data(),
                _ => nodes.suffer(&node, Fault::NodeFrozen, outage).await,
            }
            wait(dice.roll(0..6_000)).await;
        }
    }

    async fn sample(&self) {
        while self.record.now() < PLAY_ENDS + 6_000 {
            wait(2_000).await;
            self.record
                .note(Fact::OpenSockets(self.nodes.open_sockets()));
        }
    }

    async fn race(&self) {
        let instances = (0..self.record.roll(2..4)).map(|_| async {
            let players = self.on_every_hub(&self.instance(RACER, false));
            let kept = join_all(players.map(|it| it.stay(RACE_ENDS, 40))).await;
            kept.into_iter().flatten().collect::<Vec<Client>>()
        });
        let kept = join_all(instances).await;
        self.record.note(Fact::RaceEnded {
            kept: kept.iter().map(Vec::len).collect(),
            hubs: self.game.hubs.len(),
        });
    }

    async fn hop(&self, at: Time) {
        self.record.until(at).await;
        let (node, players) = (
            self.nodes.any(),
            self.on_every_hub(&self.instance(HOPPER, false)),
        );
        join_all(players.map(|it| it.via(&node).stay(at + 5_000, AT_ONCE))).await;
    }

    /// Kicks a player, and bans one for a while.
    async fn operate(&self) {
        let dice = self.record;
        dice.pause(8_000).await;
        self.order(TestRequest::post(), dice.roll(PLAYERS), "kick")
            .await;
        dice.pause(8_000).await;
        let user = dice.roll(PLAYERS);
        dice.note(Fact::User(user, Ordered::BanAsked));
        if self.order(TestRequest::put(), user, "ban").await {
            dice.note(Fact::User(user, Ordered::BanConfirmed));
        }
        wait(dice.roll(0..6_000)).await;
        dice.note(Fact::User(user, Ordered::LiftAsked));
        if self.order(TestRequest::delete(), user, "ban").await {
            dice.note(Fact::User(user, Ordered::LiftConfirmed));
        }
    }

    async fn order(&self, request: TestRequest, user: u64, what: &str) -> bool {
        let (node, request) = (
            self.nodes.any(),
            request.uri(&format!("/users/{user}/{what}")),
        );
        let answer = node.process.run(node.server.admin_request(request)).await;
        answer.status == 200
    }
}

/// A device whose tokens tell the probe hubs its number.
#[derive(Clone)]
pub struct Instance {
    pub device: Device,
    pub user: u64,
    pub number: u64,
    pub resumes: bool,
}

impl Instance {
    fn with_new_token(&self) -> Self {
        let claims = json!({ "instance": self.number });
        let device = self.device.clone().with_new_token(claims);
        Self { device, ..*self }
    }
}
