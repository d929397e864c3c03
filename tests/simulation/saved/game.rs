//! A saved match whose state is the list of its own steps, so that a lost, doubled or forked step
//! shows.

use std::collections::BTreeMap;
use std::time::Duration;

use oneseat::{CloseReason, Connection, Deadline, Ending, Entity, EntityId, Hub, HubError};
use oneseat::{Members, Methods, Restored, SavedEntity, Server, UserId};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::history::{Fact, Record, Time};

/// The time between a match's turns, which pass whether or not anybody calls.
pub const TURN: Time = 1_500;
pub const TURNS: usize = 12;
pub const TICK: Time = 400;

/// A step that changed a match.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub room: u64,
    /// Its place among the match's steps.
    pub index: usize,
    /// Tells it from a step that another copy of the match took in the same place.
    pub number: u64,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Call(u64),
    Turn,
    Tick,
    Away(u64),
    Back(u64),
    Departed(u64, CloseReason),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Played {
    /// By some copy of the match, on this node. It may never be saved.
    Stepped(Step, usize),
    /// The step's outside write has begun.
    Wrote(Step),
    Restored {
        room: u64,
        node: usize,
    },
    Ended {
        room: u64,
        steps: Vec<Step>,
        why: Ending,
    },
    Connected {
        user: u64,
    },
    Called(Call),
    /// With no step, there was no such match.
    Answered(u64, Result<Option<Step>, String>),
    Heard {
        socket: u64,
        event: Event,
    },
    /// The view that a client has rebuilt, once it has heard all that has arrived.
    Saw {
        socket: u64,
        room: u64,
        view: Option<View>,
    },
    /// The server ended a connection on this node.
    Closed {
        socket: u64,
        node: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub number: u64,
    /// `None` opens a new match.
    pub room: Option<u64>,
    pub node: usize,
    /// The user, the instance and the socket, unless the server calls.
    pub by: Option<(u64, u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Step(Step),
    Lost(u64),
}

/// Its numbers, keys and items come and go, and no two users have the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub steps: usize,
    latest: BTreeMap<String, Cause>,
    own: Vec<u64>,
}

impl View {
    pub fn new(user: u64, steps: &[(u64, Cause)]) -> Self {
        let recent = || steps.iter().rev().take(user as usize + 1);
        let own = recent().map(|it| it.0).filter(|it| it.is_multiple_of(user));
        Self {
            steps: steps.len(),
            latest: recent().map(|it| (it.0.to_string(), it.1)).collect(),
            own: own.collect(),
        }
    }
}

/// About half of the matches tick, by their first step's number. The others show each step.
pub fn ticks(first_step: u64) -> bool {
    first_step.is_multiple_of(2)
}

pub fn add_hubs<const FAST: bool>(server: Server, record: Record) -> Server {
    server.hub::<Arena<FAST>>(record).saved::<Match<FAST>>()
}

pub struct Arena<const FAST: bool>;

impl<const FAST: bool> Hub for Arena<FAST> {
    const NAME: &str = "ArenaHub";
    const PATH: &str = "/arena";
    type Shared = Record;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Play", Self::play).add("Tell", Self::tell);
    }

    async fn connected(me: &Connection<Self>) -> Result<Self, HubError> {
        let user = number_of(me.user());
        me.shared().note(Fact::Game(Played::Connected { user }));
        Ok(Self)
    }
}

impl<const FAST: bool> Arena<FAST> {
    async fn tell(&mut self, me: &Connection<Self>, room: u64, call: u64) -> Result<(), HubError> {
        me.tell::<Match<FAST>>(EntityId(room), call)
    }

    async fn play(
        &mut self,
        me: &Connection<Self>,
        room: Option<u64>,
        call: u64,
    ) -> Result<Option<Step>, HubError> {
        match room {
            Some(room) => me.ask::<Match<FAST>>(EntityId(room), call).await,
            None => me
                .create(|id| Match::<FAST>::new(id, me.shared()), call)
                .await
                .map(Some),
        }
    }
}

fn number_of(user: &UserId) -> u64 {
    user.as_str().parse().unwrap()
}

/// With `FAST`, it saves at checkpoints.
pub struct Match<const FAST: bool> {
    record: Record,
    state: State,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    room: u64,
    /// Each step's number and cause.
    steps: Vec<(u64, Cause)>,
    turns: usize,
    turn_ends: Deadline,
}

fn next_turn() -> Deadline {
    Deadline::after(Duration::from_millis(TURN))
}

impl<const FAST: bool> Match<FAST> {
    pub fn new(EntityId(room): EntityId, record: &Record) -> Self {
        let state = State {
            room,
            steps: Vec::new(),
            turns: 0,
            turn_ends: next_turn(),
        };
        Self::restore(state, record)
    }

    fn step(&self, index: usize) -> Step {
        let (room, (number, cause)) = (self.state.room, self.state.steps[index]);
        Step {
            room,
            index,
            number,
            cause,
        }
    }

    fn take(&mut self, cause: Cause, members: &mut Members<'_, Arena<FAST>>) -> Step {
        let record = self.record.clone();
        self.state.steps.push((record.next_number(), cause));
        let step = self.step(self.state.steps.len() - 1);
        record.note(Fact::Game(Played::Stepped(step, record.node)));
        members.send_all(Event::Step(step));
        if record.chance(20) {
            members.write(async move {
                record.note(Fact::Game(Played::Wrote(step)));
                record.pause(50).await;
                Ok(())
            });
        }
        step
    }
}

impl<const FAST: bool> Entity for Match<FAST> {
    const KIND: &str = "match";
    type Hub = Arena<FAST>;
    type Command = u64;
    type Reply = Step;

    fn handle(
        &mut self,
        caller: &UserId,
        call: u64,
        members: &mut Members<'_, Self::Hub>,
    ) -> Result<Step, HubError> {
        if !members.contains(caller) {
            members.admit_caller(Event::Lost(self.state.room));
        }
        self.handle_server(call, members)
    }

    fn handle_server(
        &mut self,
        call: u64,
        members: &mut Members<'_, Self::Hub>,
    ) -> Result<Step, HubError> {
        Ok(self.take(Cause::Call(call), members))
    }

    fn hold_time(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn away(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        self.take(Cause::Away(number_of(user)), members);
    }

    fn back(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        self.take(Cause::Back(number_of(user)), members);
    }

    fn departed(
        &mut self,
        user: &UserId,
        _: &str,
        why: CloseReason,
        members: &mut Members<'_, Self::Hub>,
    ) {
        self.take(Cause::Departed(number_of(user), why), members);
    }

    fn view(&self, user: &UserId) -> impl Serialize {
        View::new(number_of(user), &self.state.steps)
    }

    fn tick_interval(&self) -> Option<Duration> {
        let is_on = ticks(self.state.steps.first()?.0) && self.outlives_members();
        is_on.then_some(Duration::from_millis(TICK))
    }

    fn tick(&mut self, members: &mut Members<'_, Self::Hub>) {
        self.take(Cause::Tick, members);
    }

    fn outlives_members(&self) -> bool {
        self.state.turns < TURNS
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.outlives_members().then(|| self.state.turn_ends.into())
    }

    fn timer(&mut self, members: &mut Members<'_, Self::Hub>) {
        (self.state.turns, self.state.turn_ends) = (self.state.turns + 1, next_turn());
        self.take(Cause::Turn, members);
        if !self.outlives_members() {
            for user in Vec::from_iter(members.users().cloned()) {
                members.remove(&user);
            }
        }
    }

    async fn ended(self, why: Ending) {
        let steps = Vec::from_iter((0..self.state.steps.len()).map(|index| self.step(index)));
        let room = self.state.room;
        self.record
            .note(Fact::Game(Played::Ended { room, steps, why }));
    }
}

impl<const FAST: bool> SavedEntity for Match<FAST> {
    type State = State;
    const CHECKPOINT: Duration = Duration::from_secs(FAST as u64);

    fn state(&self) -> &State {
        &self.state
    }

    fn restore(state: State, record: &Record) -> Self {
        let record = record.clone();
        Self { record, state }
    }

    fn restored(&mut self, _: Restored, _: &mut Members<'_, Self::Hub>) {
        let (room, node) = (self.state.room, self.record.node);
        self.record
            .note(Fact::Game(Played::Restored { room, node }));
    }
}
