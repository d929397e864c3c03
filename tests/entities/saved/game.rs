//! A saved room that keeps a list of moves, in several releases.

use std::time::Duration;

use oneseat::testing::Client;
use oneseat::{
    CloseReason, Config, Connection, Deadline, Ending, Entity, EntityId, Hub, HubError, Members,
    Methods, OldState, Restored, SavedEntity, Server, UserId,
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::room::{Event, HOLD, Log, ROOM};

pub const TURN: Duration = Duration::from_secs(30);
pub const TICK: Duration = Duration::from_secs(10);
pub const CHECKPOINT: Duration = Duration::from_secs(1);

/// The releases. `NEXT` reads what `FIRST` saves, but not the other way round.
pub const FIRST: u32 = 1;
pub const NEXT: u32 = 2;
pub const FAST: u32 = 3;
pub const BROKEN: u32 = 4;

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Sit,
    /// Answers with the moves so far.
    Move(String),
    Moves,
    /// A last move, which ends the game.
    Win,
    StartClock,
    Open,
    /// A move that is also written to the log, which takes this many milliseconds.
    Record(String, u64),
    /// A move that is committed to the log.
    Commit(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    moves: Vec<String>,
    turn_ends: Option<Deadline>,
    is_open: bool,
    ticks: bool,
}

pub struct Game<const RELEASE: u32> {
    state: State,
    log: Log,
}

type Players<'a, const RELEASE: u32> = Members<'a, GameHub<RELEASE>>;

impl<const RELEASE: u32> Game<RELEASE> {
    pub fn new(log: &Log) -> Self {
        Self::restore(State::default(), log)
    }

    /// One that outlives its members from the start.
    pub fn open(log: &Log) -> Self {
        let mut game = Self::new(log);
        game.state.is_open = true;
        game
    }

    pub fn ticking(log: &Log) -> Self {
        let mut game = Self::new(log);
        game.state.ticks = true;
        game
    }

    fn play(&mut self, text: String, players: &mut Players<'_, RELEASE>) {
        players.send_all(Event::Heard(text.clone()));
        self.state.moves.push(text);
    }
}

impl<const RELEASE: u32> Entity for Game<RELEASE> {
    const KIND: &str = "game";
    type Hub = GameHub<RELEASE>;
    type Command = Command;
    type Reply = String;

    fn handle(
        &mut self,
        _: &UserId,
        command: Command,
        players: &mut Players<'_, RELEASE>,
    ) -> Result<String, HubError> {
        self.handle_server(command, players)
    }

    fn handle_server(
        &mut self,
        command: Command,
        players: &mut Players<'_, RELEASE>,
    ) -> Result<String, HubError> {
        let log = self.log.clone();
        match command {
            Command::Sit => players.admit_caller(Event::Heard("lost".into())),
            Command::Move(text) => self.play(text, players),
            Command::Moves => {}
            Command::Win => {
                self.play("won".into(), players);
                for user in Vec::from_iter(players.users().cloned()) {
                    players.remove(&user);
                }
            }
            Command::StartClock => self.state.turn_ends = Some(Deadline::after(TURN)),
            Command::Open => self.state.is_open = true,
            Command::Record(text, millis) => {
                self.play(text.clone(), players);
                players.write(async move { log.store(text, millis).await.map(drop) });
            }
            Command::Commit(text) => {
                players.commit(log.store(text, 5), |game: &mut Self, text, players| {
                    game.play(text?, players);
                    Ok(Some(game.state.moves.join(" ")))
                })
            }
        }
        Ok(self.state.moves.join(" "))
    }

    fn hold_time(&self) -> Duration {
        HOLD
    }

    fn away(&mut self, user: &UserId, _: &mut Players<'_, RELEASE>) {
        self.log.add(format!("{user} away"));
    }

    fn back(&mut self, user: &UserId, players: &mut Players<'_, RELEASE>) {
        players.send(
            [user],
            Event::Heard(format!("back to {}", self.state.moves.join(" "))),
        );
    }

    fn departed(&mut self, user: &UserId, _: &str, why: CloseReason, _: &mut Players<'_, RELEASE>) {
        self.log.add(format!("{user} left: {why:?}"));
    }

    fn outlives_members(&self) -> bool {
        self.state.is_open
    }

    fn summary(&self) -> impl Serialize {
        self.state.moves.len()
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.state.turn_ends.map(Instant::from)
    }

    fn timer(&mut self, players: &mut Players<'_, RELEASE>) {
        self.state.turn_ends = None;
        self.log.add("timeout");
        self.play("timeout".into(), players);
    }

    fn tick_interval(&self) -> Option<Duration> {
        self.state.ticks.then_some(TICK)
    }

    fn tick(&mut self, _: &mut Players<'_, RELEASE>) {
        self.log.add("tick");
    }

    fn draining(&mut self, _: Instant, _: &mut Players<'_, RELEASE>) {
        self.log.add("draining");
    }

    async fn ended(self, why: Ending) {
        self.log.add(format!("ended: {why:?}"));
    }
}

impl<const RELEASE: u32> SavedEntity for Game<RELEASE> {
    type State = State;
    const VERSION: u32 = if RELEASE == NEXT { 2 } else { 1 };
    const CHECKPOINT: Duration = if RELEASE == FAST {
        CHECKPOINT
    } else {
        Duration::ZERO
    };

    fn state(&self) -> &State {
        &self.state
    }

    fn restore(state: State, log: &Log) -> Self {
        let log = log.clone();
        Self { state, log }
    }

    fn migrate(old: OldState<'_>) -> Result<State, HubError> {
        if old.version > Self::VERSION {
            return Err(HubError::internal("it is from a later release"));
        }
        let mut state: State = old.read()?;
        state.moves.push("migrated".into());
        Ok(state)
    }

    fn restored(&mut self, how: Restored, _: &mut Players<'_, RELEASE>) {
        assert_ne!(RELEASE, BROKEN);
        self.log.add(if how.crashed { "crashed" } else { "moved" });
    }
}

pub struct GameHub<const RELEASE: u32> {
    /// The room that the connection was in when `connected` ran.
    first_room: Option<EntityId>,
}

impl<const RELEASE: u32> Hub for GameHub<RELEASE> {
    const NAME: &str = "game";
    const PATH: &str = "/game";
    type Shared = Log;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Sit", Self::sit).add("Ask", Self::ask);
        methods.add("FirstRoom", Self::first_room);
        methods.add("Tell", Self::tell);
    }

    async fn connected(me: &Connection<Self>) -> Result<Self, HubError> {
        let first_room = me.member_of::<Game<RELEASE>>();
        Ok(Self { first_room })
    }
}

impl<const RELEASE: u32> GameHub<RELEASE> {
    async fn first_room(&mut self, _: &Connection<Self>) -> Result<Option<EntityId>, HubError> {
        Ok(self.first_room)
    }

    async fn sit(&mut self, me: &Connection<Self>, id: EntityId) -> Result<String, HubError> {
        me.ask_or_create(id, || Game::<RELEASE>::new(me.shared()), Command::Sit)
            .await
    }

    async fn tell(&mut self, me: &Connection<Self>, inputs: Vec<Command>) -> Result<(), HubError> {
        let tell = |input| me.tell::<Game<RELEASE>>(ROOM, input);
        inputs.into_iter().try_for_each(tell)
    }

    async fn ask(
        &mut self,
        me: &Connection<Self>,
        command: Command,
    ) -> Result<Option<String>, HubError> {
        me.ask::<Game<RELEASE>>(ROOM, command).await
    }
}

pub fn release<const RELEASE: u32>(log: &Log) -> Server {
    let server = Server::new(Config::default()).hub::<GameHub<RELEASE>>(log.clone());
    server.saved::<Game<RELEASE>>()
}

pub async fn ask(client: &mut Client, command: Command) -> String {
    client.call("Ask", (command,)).await.unwrap()
}

pub async fn play(client: &mut Client, text: &str) -> String {
    ask(client, Command::Move(text.into())).await
}

pub async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}
