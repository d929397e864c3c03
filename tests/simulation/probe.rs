//! Two hubs whose hooks and calls are slow, fail, panic or hang, and which record all they do.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::panic::resume_unwind;
use std::pin::pin;
use std::time::Duration;

use oneseat::{CloseReason, Connection, Entity, EntityId, Hub, HubError, Members, Methods};
use oneseat::{UserId, Work};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use crate::history::{Done, Fact, Record, Seated, Time, Who, wait};
use crate::run::{Call, Game, has_calm_hubs};

pub const GAME: Game = Game {
    hubs: &["a", "b"],
    add_hubs: |server, record| {
        let server = server.hub::<Probe<0>>(record.clone());
        server.hub::<Probe<1>>(record)
    },
    play,
    observe: |_| vec![act(Action::Watch, 0)],
};

pub const HOLD_TIME: Time = 4_000;

const BOARD: &str = "board";
/// A dozen of these fill the socket and the queue of a client that does not read.
const LARGE_POST: usize = 7_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Action {
    Fail,
    Panic,
    Hang,
    Watch,
    Post { padding: usize },
    Work,
    Rest,
    OpenTable,
    Ask(EntityId, Command),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Command {
    Sit,
    Stand,
    SetAlarm,
    Panic,
}

fn act(action: Action, delay: Time) -> Call {
    ("Act", json!([action, delay]))
}

fn play(dice: &Record, _hub: &str) -> Vec<Call> {
    let ask = |command| {
        let latest = dice.count(|fact| matches!(fact, Fact::State(_, Done::OpenedTable)));
        Action::Ask(
            EntityId(dice.room(latest.saturating_sub(dice.roll(0..3)))),
            command,
        )
    };
    let action = match dice.roll(0..100) {
        0 => Action::Panic,
        1 => Action::Hang,
        2 => ask(Command::Panic),
        3 => {
            let padding = LARGE_POST;
            return vec![act(Action::Post { padding }, 1); 12];
        }
        4..8 => Action::Fail,
        8..30 => Action::Watch,
        30..36 => Action::Work,
        36..42 => Action::Rest,
        42..47 => Action::OpenTable,
        47..62 => ask(Command::Sit),
        62..68 => ask(Command::Stand),
        68..72 => ask(Command::SetAlarm),
        _ => Action::Post { padding: 0 },
    };
    vec![act(action, dice.delay(400))]
}

#[derive(Serialize)]
enum Event {
    /// The state's number, which ties it to its socket.
    Welcome(u64),
    /// Sent by each call just before it returns.
    Echo(u64),
    Post(u64, u64, String),
    Gone(u64),
    Table,
}

struct Probe<const N: usize> {
    record: Record,
    state: u64,
    calls: u64,
    watching: bool,
    work: Option<Work>,
}

impl<const N: usize> Hub for Probe<N> {
    const NAME: &str = ["AHub", "BHub"][N];
    const PATH: &str = ["/a", "/b"][N];
    type Shared = Record;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Act", Self::act);
    }

    async fn connected(connection: &Connection<Self>) -> Result<Self, HubError> {
        let record = connection.shared().clone();
        let hub = Self {
            state: record.next_number(),
            record,
            calls: 0,
            watching: false,
            work: None,
        };
        hub.note(Done::Connecting(Who {
            user: user_of(connection),
            instance: connection.claims().get("instance").unwrap(),
            hub: N,
            node: hub.record.node,
        }));
        connection.send(Event::Welcome(hub.state));
        noting_retirement(connection, hub.state, misbehave(connection)).await?;
        hub.note(Done::Connected);
        Ok(hub)
    }

    async fn disconnected(self, connection: &Connection<Self>, reason: CloseReason) {
        self.note(Done::Disconnected(reason));
        // This hook has nobody to report a failure to.
        let _ = misbehave(connection).await;
    }
}

impl<const N: usize> Drop for Probe<N> {
    fn drop(&mut self) {
        self.rest();
        self.note(Done::Dropped);
    }
}

fn user_of<H: Hub>(connection: &Connection<H>) -> u64 {
    connection.user().as_str().parse().unwrap()
}

async fn misbehave<H: Hub<Shared = Record>>(connection: &Connection<H>) -> Result<(), HubError> {
    let dice = connection.shared();
    match dice.roll(0..30) {
        0..4 => dice.pause(1_500).await,
        _ if has_calm_hubs(user_of(connection)) => {}
        4 | 5 => pending().await,
        6 => panic_quietly(),
        7 => return Err(HubError::new("not welcome")),
        _ => {}
    }
    Ok(())
}

async fn noting_retirement<H: Hub<Shared = Record>, T>(
    connection: &Connection<H>,
    state: u64,
    code: impl Future<Output = T>,
) -> T {
    let (mut code, mut note) = (pin!(code), Some(Fact::State(state, Done::Retired)));
    poll_fn(|cx| {
        if let Some(fact) = note.take_if(|_| connection.close_reason().is_some()) {
            connection.shared().note(fact);
        }
        code.as_mut().poll(cx)
    })
    .await
}

/// Skips the panic hook, so that the output shows only real failures.
fn panic_quietly() -> ! {
    resume_unwind(Box::new("on purpose"))
}

impl<const N: usize> Probe<N> {
    fn note(&self, done: Done) {
        self.record.note(Fact::State(self.state, done));
    }

    fn rest(&mut self) {
        if self.work.take().is_some() {
            self.note(Done::WorkEnded);
        }
    }

    /// `call` is the client's count, which the player appends to every call of this method.
    async fn act(
        &mut self,
        connection: &Connection<Self>,
        action: Action,
        delay: Time,
        call: u64,
    ) -> Result<(), HubError> {
        self.calls = call;
        self.note(Done::CallBegan(call));
        let outcome = noting_retirement(connection, self.state, async {
            wait(delay).await;
            self.note(Done::CallTookEffect(call));
            self.perform(connection, action).await
        });
        let outcome = outcome.await;
        if outcome
            .as_ref()
            .is_err_and(|it| it.to_string().contains("ServerShuttingDownException"))
        {
            self.note(Done::WorkRefused);
        }
        connection.send(Event::Echo(call));
        self.note(Done::CallEnded(call));
        outcome
    }

    async fn perform(
        &mut self,
        connection: &Connection<Self>,
        action: Action,
    ) -> Result<(), HubError> {
        let state = self.state;
        match action {
            Action::Fail => return Err(HubError::new("on purpose")),
            Action::Panic => panic_quietly(),
            Action::Hang => pending().await,
            Action::Watch if !self.watching => {
                connection.join(BOARD).await?;
                self.watching = true;
                self.note(Done::Watching);
            }
            Action::Post { padding } => {
                let post = Event::Post(state, self.calls, "x".repeat(padding));
                connection.pin(BOARD, post, Event::Gone(state))?;
                self.note(Done::Posted(self.calls));
            }
            Action::Work if self.work.is_none() => {
                self.work = Some(connection.begin_work(None).await?);
                self.note(Done::WorkBegan);
            }
            Action::Watch | Action::Work => {}
            Action::Rest => self.rest(),
            Action::OpenTable => {
                let table = |EntityId(id)| {
                    self.record.note_room(id);
                    Table::<N> {
                        record: self.record.clone(),
                        seats: BTreeMap::new(),
                        holds_seats: self.record.chance(50),
                        alarm: None,
                    }
                };
                connection.create(table, (state, Command::Sit)).await?;
            }
            Action::Ask(id, command) => {
                connection.ask::<Table<N>>(id, (state, command)).await?;
            }
        }
        Ok(())
    }
}

struct Table<const N: usize> {
    record: Record,
    /// The number of each user's seat.
    seats: BTreeMap<UserId, u64>,
    holds_seats: bool,
    alarm: Option<Instant>,
}

impl<const N: usize> Table<N> {
    fn note(&self, state: u64, done: Done) {
        self.record.note(Fact::State(state, done));
    }

    fn note_seat(&self, user: &UserId, seated: Seated) {
        self.record.note(Fact::Seat(self.seats[user], seated));
    }

    fn unseat(&mut self, user: &UserId, how: Seated, members: &mut Members<'_, Probe<N>>) {
        if let Some(seat) = self.seats.remove(user) {
            self.record.note(Fact::Seat(seat, how));
            members.send_all(Event::Table);
        }
    }

    fn unseat_all(&mut self, how: Seated) {
        for seat in std::mem::take(&mut self.seats).into_values() {
            self.record.note(Fact::Seat(seat, how));
        }
    }
}

impl<const N: usize> Drop for Table<N> {
    fn drop(&mut self) {
        self.unseat_all(Seated::Lost);
    }
}

impl<const N: usize> Entity for Table<N> {
    const KIND: &str = "table";
    type Hub = Probe<N>;
    type Command = (u64, Command);
    type Reply = ();

    fn handle(
        &mut self,
        caller: &UserId,
        (state, command): (u64, Command),
        members: &mut Members<'_, Probe<N>>,
    ) -> Result<(), HubError> {
        self.note(state, Done::Commanded);
        if self.seats.is_empty() {
            self.note(state, Done::OpenedTable);
        }
        match command {
            Command::Sit => {
                members.admit_caller(Event::Table);
                if !self.seats.contains_key(caller) {
                    self.seats.insert(caller.clone(), self.record.next_number());
                    let is_held = self.holds_seats;
                    self.note_seat(caller, Seated::Taken { state, is_held });
                }
            }
            Command::Stand => {
                members.remove(caller);
                self.unseat(caller, Seated::Freed, members);
            }
            Command::SetAlarm => self.alarm = Some(Instant::now() + Duration::from_secs(2)),
            Command::Panic => {
                self.unseat_all(Seated::Freed);
                panic_quietly();
            }
        }
        Ok(())
    }

    fn departed(
        &mut self,
        user: &UserId,
        _: &str,
        why: CloseReason,
        members: &mut Members<'_, Probe<N>>,
    ) {
        self.unseat(user, Seated::Departed(why), members);
    }

    fn hold_time(&self) -> Duration {
        Duration::from_millis(if self.holds_seats { HOLD_TIME } else { 0 })
    }

    fn away(&mut self, user: &UserId, _: &mut Members<'_, Probe<N>>) {
        self.note_seat(user, Seated::Away);
    }

    fn back(&mut self, user: &UserId, _: &mut Members<'_, Probe<N>>) {
        self.note_seat(user, Seated::Back);
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.alarm
    }

    fn timer(&mut self, members: &mut Members<'_, Probe<N>>) {
        self.alarm = None;
        members.send_all(Event::Table);
    }
}
