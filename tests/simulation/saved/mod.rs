//! Saved matches, whose nodes are killed, frozen, cut off and drained right after any step.

pub mod game;

use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, join};
use oneseat::testing::{Device, Views};
use oneseat::{EntityId, SecondLogin};
use tokio::time::timeout;

use self::game::{Call, Event, Match, Played, Step};
use crate::checks;
use crate::history::{Fact, Fault, Record, Time, wait};
use crate::nodes::{Node, Nodes};
use crate::process::{State, with_processes};
use crate::run::Plan;

const USERS: u64 = 5;
const PLAY_ENDS: Time = 30_000;
/// By when the last match has had all its turns.
const ALL_OVER: Time = 90_000;
/// The promise is for one fault at a time, so Redis loses data only this long from any other.
const RECOVERY: Time = 9_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// A single server is killed and started again.
    Restarts,
    /// Nodes are drained, and nothing fails. With `fast`, matches save only at checkpoints.
    Rollouts { fast: bool },
    /// Nodes are drained and fail, and so does Redis.
    Faults { sharded: bool },
}

pub fn run(trouble: Trouble, record: &Record) {
    let plan = Plan {
        is_cluster: trouble != Trouble::Restarts,
        second_login: SecondLogin::Displace,
        drains: true,
        has_faults: true,
        freezes: true,
        is_sharded: trouble == Trouble::Faults { sharded: true },
    };
    with_processes(async {
        match trouble {
            Trouble::Rollouts { fast: true } => Run::<true>::play_out(plan, trouble, record).await,
            _ => Run::<false>::play_out(plan, trouble, record).await,
        }
    });
    checks::saved::all(&record.history(), plan, trouble);
}

struct Run<'a, const FAST: bool> {
    nodes: Nodes,
    dice: &'a Record,
}

impl<'a, const FAST: bool> Run<'a, FAST> {
    async fn play_out(plan: Plan, trouble: Trouble, dice: &'a Record) {
        let nodes = Nodes::start(game::add_hubs::<FAST>, plan, dice).await;
        let run = Self { nodes, dice };
        let players = join_all((1..=USERS).map(|user| run.play(user)));
        join!(players, run.referee(), run.cause(trouble));
        dice.until(ALL_OVER).await;
        run.nodes.expect_nothing_left().await;
    }

    fn note(&self, played: Played) {
        self.dice.note(Fact::Game(played));
    }

    /// Mostly the same match as before, or else a recent one, or `None` for a new one.
    fn pick_room(&self, before: Option<u64>) -> Option<u64> {
        match self.dice.roll(0..100) {
            0..90 if before.is_some() => before,
            0..97 => self.dice.recent_room(),
            _ => None,
        }
    }

    /// Comes back through any node whenever the connection ends, at times as another instance.
    async fn play(&self, user: u64) {
        let login = || {
            (
                self.nodes.any().server.login(&user.to_string()),
                self.dice.next_number(),
            )
        };
        let mut instance = login();
        while self.dice.now() < PLAY_ENDS {
            let node = self.nodes.any();
            node.process
                .unless_killed(self.visit(&node, user, &instance))
                .await;
            wait(1 + self.dice.delay(1_000)).await;
            if self.dice.chance(10) {
                instance = login();
            }
        }
    }

    async fn visit(&self, node: &Node, user: u64, (device, instance): &(Device, u64)) {
        let (dice, device) = (self.dice, device.clone().via(&node.server));
        let Ok(mut client) = node.process.run(device.try_join("arena")).await else {
            return;
        };
        let (socket, mut room) = (dice.next_number(), None);
        let mut views = Views::default();
        while dice.now() < PLAY_ENDS {
            room = self.pick_room(room);
            let note_call = || {
                let (number, node, by) = (
                    dice.next_number(),
                    node.number,
                    Some((user, *instance, socket)),
                );
                self.note(Played::Called(Call {
                    number,
                    room,
                    node,
                    by,
                }));
                number
            };
            while room.is_some() && dice.chance(25) {
                client.send("Tell", (room, note_call()));
            }
            let number = note_call();
            let answer = client.call::<Option<Step>>("Play", (room, number)).await;
            if let Ok(step) = &answer {
                room = step.map(|it| it.room).inspect(|it| dice.note_room(*it));
            }
            self.note(Played::Answered(number, answer));
            dice.pause(1_000).await;
            let mut heard_of = BTreeSet::new();
            for event in views.follow(&mut client).await {
                if ["Step", "Lost"].contains(&event.target()) {
                    let event = event.decode();
                    let (Event::Step(Step { room, .. }) | Event::Lost(room)) = event;
                    heard_of.insert(room);
                    self.note(Played::Heard { socket, event });
                }
            }
            for room in heard_of {
                let view = views.get(EntityId(room));
                self.note(Played::Saw { socket, room, view });
            }
            if !client.is_open().await {
                return self.note(Played::Closed {
                    socket,
                    node: node.number,
                });
            }
            if dice.chance(2) {
                return;
            }
        }
        client.close().await;
    }

    /// Opens matches and calls them from outside any connection, as a queue or a route does.
    async fn referee(&self) {
        while self.dice.now() < PLAY_ENDS {
            let (node, number) = (self.nodes.any(), self.dice.next_number());
            let room = self.dice.recent_room().filter(|_| self.dice.chance(85));
            let (server, record) = (node.server.handle(), self.dice.on_node(node.number));
            let call = node.process.run(async {
                self.note(Played::Called(Call {
                    number,
                    room,
                    node: node.number,
                    by: None,
                }));
                let answer = match room {
                    Some(room) => server.ask::<Match<FAST>>(EntityId(room), number).await,
                    None => server
                        .create(|id| Match::<FAST>::new(id, &record), number)
                        .await
                        .map(Some),
                };
                if let Ok(Some(step)) = &answer {
                    self.dice.note_room(step.room);
                }
                self.note(Played::Answered(
                    number,
                    answer.map_err(|it| it.to_string()),
                ));
            });
            // A process that exits takes its tasks' calls with it.
            node.process.unless_killed(call).await;
            wait(1 + self.dice.delay(2_000)).await;
        }
    }

    /// Gives the node that takes the next step, before, during or just after that step's save.
    async fn next_to_step(&self) -> Rc<Node> {
        let stepped = self.dice.next_fact(|fact| match fact {
            Fact::Game(Played::Stepped(_, node)) => Some(*node),
            _ => None,
        });
        let stepped = timeout(Duration::from_secs(10), stepped).await;
        match self.dice.chance(50) {
            true => self.dice.stumble().await,
            false => wait(self.dice.roll(0..12)).await,
        }
        let node = self
            .nodes
            .alive()
            .into_iter()
            .find(|it| Ok(it.number) == stepped);
        // It may also be the caller's node, or a bystander, that fails.
        node.filter(|_| self.dice.chance(75))
            .unwrap_or_else(|| self.nodes.any())
    }

    /// Drains go on beside whatever comes next.
    async fn cause(&self, trouble: Trouble) {
        let (dice, nodes, mut drains) = (self.dice, &self.nodes, FuturesUnordered::new());
        while dice.now() < PLAY_ENDS {
            let mut next = pin!(async {
                wait(1 + dice.delay(6_000)).await;
                match trouble {
                    Trouble::Restarts => nodes.crash(&[self.next_to_step().await]).await,
                    Trouble::Faults { sharded } if dice.chance(75) => {
                        self.strike(self.next_to_step().await, sharded).await
                    }
                    _ => {
                        nodes.add().await;
                        return Some(self.next_to_step().await);
                    }
                }
                None
            });
            let to_drain = loop {
                tokio::select! {
                    biased;
                    Some(()) = drains.next() => {}
                    node = &mut next => break node,
                }
            };
            if let Some(node) = to_drain.filter(|it| !it.server.handle().is_draining()) {
                drains.push(async move {
                    node.process.unless_killed(nodes.drain(&node)).await;
                    // It takes a moment to leave the cluster.
                    wait(100).await;
                    node.process.set(State::Killed);
                });
            }
        }
        drains.count().await;
    }

    async fn strike(&self, node: Rc<Node>, sharded: bool) {
        let (dice, nodes) = (self.dice, &self.nodes);
        let outage = wait(dice.roll(0..dice.pick(&[400, 3_000, 10_000])));
        match dice.roll(0..20) {
            _ if sharded && dice.chance(30) => nodes.disturb_shard(outage).await,
            0..6 => nodes.crash(&[node]).await,
            6 => nodes.crash(&nodes.alive()).await,
            7..10 => nodes.suffer(&node, Fault::NodeFrozen, outage).await,
            10..12 => nodes.suffer(&node, Fault::RedisCutOff, outage).await,
            12..14 => nodes.suffer(&node, Fault::RedisSilent, outage).await,
            14 => nodes.fill_redis(outage).await,
            _ => {
                wait(RECOVERY).await;
                nodes.save_redis();
                dice.pause(2_000).await;
                self.next_to_step().await;
                nodes.lose_data(match sharded {
                    true => &[Fault::ShardRewound],
                    false => &[
                        Fault::RedisRestarted,
                        Fault::RedisFlushed,
                        Fault::RedisRewound,
                    ],
                });
                wait(RECOVERY).await;
            }
        }
    }
}
