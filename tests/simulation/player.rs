//! One socket's client, which writes down all that it does and hears.

use std::rc::Rc;

use oneseat::testing::{Client, Device};
use serde_json::Value;

use crate::history::{Fact, Record, Seen, Time, Who, wait};
use crate::nodes::{Node, Nodes};
use crate::run::{ALL_QUIET, Call, Game, Instance, PLAY_ENDS, RESUME_GRACE};

/// Long enough for every login of a race to be answered, and before any drain or fault.
pub const RACE_ENDS: Time = 2_900;

/// With stateful reconnect, output may wait this long for the client's own acknowledgement.
const ACKNOWLEDGED: Time = 1_000;

/// Connects with no time between its steps, so that an instance's hubs arrive together.
pub const AT_ONCE: Time = 0;

pub struct Player<'a> {
    game: &'static Game,
    record: &'a Record,
    nodes: &'a Nodes,
    instance: Instance,
    hub: usize,
    socket: u64,
    /// Where it has connected.
    node: Option<Rc<Node>>,
    calls: u64,
    /// The numbers of the last message that it read, and of the last that was new to it. They
    /// differ while the server repeats messages after a resume.
    read: (u64, u64),
    /// Since when it has been reading, and nothing has come.
    quiet_since: Option<Time>,
    accepted: bool,
    told: bool,
}

/// Ways to behave.
impl<'a> Player<'a> {
    pub fn new(
        game: &'static Game,
        record: &'a Record,
        nodes: &'a Nodes,
        instance: &Instance,
        hub: usize,
    ) -> Self {
        Self {
            game,
            record,
            nodes,
            instance: instance.clone(),
            hub,
            socket: record.next_number(),
            node: None,
            calls: 0,
            read: (0, 0),
            quiet_since: None,
            accepted: false,
            told: false,
        }
    }

    /// Connects to this node, and not where the balancer sends it.
    pub fn via(mut self, node: &Rc<Node>) -> Self {
        self.node = Some(node.clone());
        self
    }

    /// Does anything at all. Gives its client if it ends up frozen.
    pub async fn play(mut self, from: Time, slowness: Time) -> Option<Client> {
        let dice = self.record;
        dice.until(from).await;
        let mut client = self.connect(slowness).await?;
        let mut deaf_until = 0;
        while dice.now() < PLAY_ENDS {
            let roll = dice.roll(0..100);
            if roll < 2 || (self.told && roll < 30) {
                return self.close(client).await;
            }
            match roll {
                2 => return self.vanish(),
                _ if !self.accepted => {}
                3 if dice.chance(30) => {
                    self.note(Seen::Left);
                    client.send_bytes(b"nonsense\x1e");
                }
                4 | 5 => {
                    self.note(Seen::StoppedReading);
                    client.freeze();
                    wait(
                        dice.roll(0..8_000)
                            .min(PLAY_ENDS.saturating_sub(dice.now())),
                    )
                    .await;
                }
                6..10 => {
                    self.note(Seen::StoppedReading);
                    client.stop_reading();
                    deaf_until = dice.now() + dice.roll(0..10_000);
                }
                10..22 if self.instance.resumes => self.cut_and_resume(&mut client).await?,
                _ => self.call(&mut client, (self.game.play)(dice, self.path())),
            }
            dice.pause(1_000).await;
            if dice.now() >= deaf_until && dice.chance(70) {
                client.resume();
                self.read(&mut client).await?;
            }
        }
        match dice.roll(0..3) {
            0 => self.close(client).await,
            1 => self.vanish(),
            _ => {
                self.note(Seen::StoppedReading);
                client.freeze();
                Some(client)
            }
        }
    }

    /// Leaves as soon as it is told, as the game does. Gives its client if it is not told in time.
    pub async fn stay(mut self, until: Time, slowness: Time) -> Option<Client> {
        let mut client = self.connect(slowness).await?;
        while self.record.now() < until {
            self.read(&mut client).await?;
            if self.told {
                return self.close(client).await;
            }
            wait(self.record.now().min(RACE_ENDS / 10)).await;
        }
        Some(client)
    }

    pub async fn observe(mut self) {
        let mut client = self.connect(1).await.expect("the observer is admitted");
        self.call(&mut client, (self.game.observe)(self.path()));
        while self.read(&mut client).await.is_some() && self.record.now() < ALL_QUIET + 3 {
            match self.record.now() {
                ..PLAY_ENDS => wait(1_000).await,
                _ => self.record.until(ALL_QUIET).await,
            }
        }
        self.close(client).await;
    }
}

/// Steps.
impl Player<'_> {
    fn note(&mut self, seen: Seen) {
        if !matches!(seen, Seen::CaughtUp { .. }) {
            self.quiet_since = None;
        }
        self.record.note(Fact::Socket(self.socket, seen));
    }

    fn path(&self) -> &'static str {
        self.game.hubs[self.hub]
    }

    fn node(&self) -> &Node {
        self.node.as_ref().expect("it has connected")
    }

    fn device(&self) -> Device {
        self.instance.device.clone().via(&self.node().server)
    }

    async fn hesitate(&self, slowness: Time) {
        if slowness != AT_ONCE {
            self.record.pause(slowness).await;
        }
        self.record.stumble().await;
    }

    async fn connect(&mut self, slowness: Time) -> Option<Client> {
        let node = self.node.get_or_insert_with(|| self.nodes.any()).clone();
        let negotiation = self.device().negotiate(self.path());
        self.hesitate(slowness).await;
        node.process.thawed().await;
        let Instance {
            user,
            number,
            resumes,
            ..
        } = self.instance;
        let who = Who {
            user,
            instance: number,
            hub: self.hub,
            node: node.number,
        };
        self.note(Seen::Upgrading { who, resumes });
        let upgraded = node.process.run(negotiation.upgrade()).await;
        let refused = |refused: oneseat::testing::Refused| self.note(Seen::Refused(refused.reason));
        let mut client = upgraded.map_err(refused).ok()?;
        self.hesitate(slowness).await;
        self.note(Seen::SentHandshake);
        let version = 1 + u8::from(resumes);
        let hello =
            format!("{{\"protocol\":\"json\",\"version\":{version}}}\x1e{{\"type\":6}}\x1e");
        client.send_bytes(hello.as_bytes());
        Some(client)
    }

    /// `None` if the connection is gone by then.
    async fn cut_and_resume(&mut self, client: &mut Client) -> Option<()> {
        self.note(Seen::StoppedReading);
        client.cut().await;
        self.record.pause(RESUME_GRACE + 1_000).await;
        let resumed = self.node().process.run(self.device().resume(client)).await;
        self.note(if resumed.is_ok() {
            Seen::Resumed
        } else {
            Seen::Ended
        });
        resumed.ok()
    }

    fn is_repeated(&mut self, message: &Value) -> bool {
        let (last, newest) = &mut self.read;
        match message["type"].as_u64() {
            Some(1..=5) => *last += 1,
            Some(9) => *last = message["sequenceId"].as_u64().unwrap() - 1,
            _ => return false,
        }
        let is_repeated = *last <= *newest;
        *newest = (*newest).max(*last);
        is_repeated
    }

    fn call(&mut self, client: &mut Client, calls: Vec<Call>) {
        for (method, mut arguments) in calls {
            self.calls += 1;
            if let ("Act", Value::Array(arguments)) = (method, &mut arguments) {
                arguments.push(self.calls.into());
            }
            // The completion is read from the bytes, in its place among the events.
            drop(client.start_call(method, arguments));
        }
    }

    async fn close(&mut self, client: Client) -> Option<Client> {
        self.node().process.thawed().await;
        self.note(Seen::SaidGoodbye);
        client.close().await;
        None
    }

    /// The caller drops the client.
    fn vanish(&mut self) -> Option<Client> {
        self.note(Seen::Left);
        None
    }

    /// `None` once the connection has ended.
    async fn read(&mut self, client: &mut Client) -> Option<()> {
        // The client's own task is among its node's.
        self.node().process.thawed().await;
        let (to, was_told) = (self.record.now(), self.told);
        // A notice that is still waiting would count as closed.
        client.take_events().await;
        let open = client.is_open().await;
        let text = String::from_utf8(client.take_bytes().await).unwrap();
        for message in text.split_terminator('\x1e') {
            let message: Value = serde_json::from_str(message).unwrap();
            if self.is_repeated(&message) {
                continue;
            }
            if let Some(id) = message["result"]["roomId"].as_u64() {
                self.record.note_room(id);
            }
            let Some(message) = parse(&message) else {
                continue;
            };
            self.accepted |= message == Seen::Accepted;
            self.told |= message.is_event("DisconnectRequested");
            self.note(message);
        }
        if open {
            let quiet_since = *self.quiet_since.get_or_insert(self.record.now());
            if !self.instance.resumes || to > quiet_since + ACKNOWLEDGED {
                self.note(Seen::CaughtUp { to });
            }
        } else if self.told == was_told {
            self.note(Seen::Ended);
            return None;
        }
        Some(())
    }
}

fn parse(message: &Value) -> Option<Seen> {
    let text = |field: &str| message[field].as_str().map(str::to_owned);
    let brief = |argument: &Value| match argument {
        Value::Null | Value::Number(_) => argument.clone(),
        _ => "…".into(),
    };
    Some(match message["type"].as_u64() {
        None => text("error").map_or(Seen::Accepted, Seen::Refused),
        Some(1) => {
            let arguments = message["arguments"].as_array().unwrap();
            Seen::Event(
                text("target").unwrap(),
                arguments.iter().map(brief).collect(),
            )
        }
        Some(3) => Seen::Completion {
            call: text("invocationId").unwrap().parse().unwrap(),
            error: text("error"),
        },
        Some(7) => Seen::Close {
            error: text("error"),
            reconnect: message["allowReconnect"] == true,
        },
        Some(_) => return None,
    })
}

impl Seen {
    pub fn is_event(&self, name: &str) -> bool {
        matches!(self, Self::Event(target, _) if target == name)
    }
}
