//! A room that does whatever a test asks, and three hubs that pass commands to it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oneseat::testing::{Client, TestServer};
use oneseat::{
    CloseReason, Config, Connection, Ending, Entity, EntityId, Hub, HubError, Members, Methods,
    Server, UserId,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

/// The id that most tests choose.
pub const ROOM: EntityId = EntityId(700);
pub const HOLD: Duration = Duration::from_secs(60);

/// What happened in the rooms and their database.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn add(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    /// Stores a row after some milliseconds, unless it is `bad` or `panic`.
    pub async fn store(self, row: String, millis: u64) -> Result<String, HubError> {
        sleep(Duration::from_millis(millis)).await;
        assert_ne!(row, "panic");
        if row == "bad" {
            return Err(HubError::new("not stored"));
        }
        self.add(format!("stored {row}"));
        Ok(row)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Sit,
    /// Sits down once a row is committed.
    SitAfter(u64),
    Stand,
    Say(String),
    Who,
    Refuse,
    Panic,
    /// Names the room, which is then listed and outlives its members.
    Open(String),
    Close,
    Read(u64),
    Write(String, u64),
    Commit(String, u64),
    /// Has the end hook take this long.
    SaveAtEnd(u64),
}

#[derive(Serialize)]
pub enum Event {
    Heard(String),
}

fn event(text: impl Into<String>) -> Event {
    Event::Heard(text.into())
}

/// `GAME` and `LOBBY` are under the one-instance rule, and `REFEREE` is not.
pub struct Relay<const N: usize>;
const GAME: usize = 0;
const REFEREE: usize = 2;
type Referee = Relay<REFEREE>;

/// A room of hub `N`.
#[derive(Default)]
pub struct Room<const N: usize = GAME> {
    log: Log,
    name: Option<String>,
    hold_time: Duration,
    save_at_end: Option<u64>,
}

impl<const N: usize> Room<N> {
    pub fn new(log: &Log) -> Self {
        Self {
            log: log.clone(),
            ..Self::default()
        }
    }

    fn run(
        &mut self,
        command: Command,
        members: &mut Members<'_, Relay<N>>,
    ) -> Result<String, HubError> {
        let log = self.log.clone();
        match command {
            Command::Sit => {
                members.admit_caller(event("lost"));
                members.on::<Referee>().admit_caller(event("lost"));
            }
            Command::SitAfter(millis) => {
                members.commit(
                    log.store("seat".into(), millis),
                    |room: &mut Self, row, it| {
                        row?;
                        room.run(Command::Sit, it).map(Some)
                    },
                );
            }
            Command::Say(text) => {
                members.send_all(event(&text));
                if N != REFEREE {
                    members
                        .on::<Referee>()
                        .send_all(event(format!("ref: {text}")));
                }
            }
            Command::Who => {
                let name =
                    |user: &UserId| format!("{user}{}", ["", "?"][members.is_away(user) as usize]);
                assert_eq!(members.users().count(), members.len());
                assert!(members.users().all(|user| members.contains(user)));
                return Ok(Vec::from_iter(members.users().map(name)).join(" "));
            }
            Command::Refuse | Command::Stand => return Err(HubError::new("no")),
            Command::Panic => panic!("on purpose"),
            Command::Open(name) => {
                let name = self.name.get_or_insert(name).clone();
                return (name != "bad").then_some(name).ok_or(HubError::new("no"));
            }
            Command::Close => self.name = None,
            Command::Read(millis) => {
                members.spawn(log.store("read".into(), millis), Self::answered)
            }
            Command::Write(row, millis) => {
                members.write(async move { log.store(row, millis).await.map(drop) });
            }
            Command::Commit(row, millis) => {
                members.send_all(event(format!("added {row}")));
                members.commit(log.store(row, millis), Self::committed);
            }
            Command::SaveAtEnd(millis) => self.save_at_end = Some(millis),
        }
        Ok("done".into())
    }

    fn answered(&mut self, row: Result<String, HubError>, members: &mut Members<'_, Relay<N>>) {
        members.send_all(event(row.unwrap()));
    }

    fn committed(
        &mut self,
        row: Result<String, HubError>,
        members: &mut Members<'_, Relay<N>>,
    ) -> Result<Option<String>, HubError> {
        members.send_all(event(if row.is_ok() { "saved" } else { "undone" }));
        row.map(Some)
    }
}

impl<const N: usize> Entity for Room<N> {
    const KIND: &str = "room";

    type Hub = Relay<N>;
    type Command = Command;
    type Reply = String;

    fn handle(
        &mut self,
        caller: &UserId,
        command: Command,
        members: &mut Members<'_, Self::Hub>,
    ) -> Result<String, HubError> {
        if let Command::Stand = command {
            members.remove(caller);
            return Ok("done".into());
        }
        self.run(command, members)
    }

    fn handle_server(
        &mut self,
        command: Command,
        members: &mut Members<'_, Self::Hub>,
    ) -> Result<String, HubError> {
        self.run(command, members)
    }

    fn departed(
        &mut self,
        user: &UserId,
        hub: &str,
        reason: CloseReason,
        _: &mut Members<'_, Self::Hub>,
    ) {
        self.log.add(format!("{user} left {hub}: {reason:?}"));
    }

    fn hold_time(&self) -> Duration {
        self.hold_time
    }

    fn away(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        self.log.add(format!("{user} away"));
        if user.as_str() == "unwanted" {
            members.remove(user);
        }
    }

    fn back(&mut self, user: &UserId, members: &mut Members<'_, Self::Hub>) {
        self.log.add(format!("{user} back"));
        members.send([user], event("welcome back"));
    }

    fn outlives_members(&self) -> bool {
        self.name.is_some()
    }

    fn summary(&self) -> impl Serialize {
        self.name.as_ref().map(|name| json!({ "name": name }))
    }

    async fn ended(self, why: Ending) {
        if let Some(millis) = self.save_at_end {
            self.log
                .clone()
                .store("result".into(), millis)
                .await
                .unwrap();
        }
        self.log.add(format!("ended: {why:?}"));
    }
}

type Outcome<T = String> = Result<T, HubError>;

impl<const N: usize> Hub for Relay<N> {
    const NAME: &str = ["game", "lobby", "referee"][N];
    const PATH: &str = ["/game", "/lobby", "/referee"][N];
    const EXEMPT: bool = N == REFEREE;

    type Shared = Log;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("Enter", Self::enter)
            .add("EnterAfter", Self::enter_after)
            .add("EnterAnother", Self::enter_another)
            .add("EnterOwn", Self::enter_own)
            .add("Ask", Self::ask)
            .add("Room", Self::room);
    }

    async fn connected(_: &Connection<Self>) -> Outcome<Self> {
        Ok(Self)
    }

    async fn disconnected(self, connection: &Connection<Self>, _: CloseReason) {
        if connection.user().as_str() == "late" {
            let answer = connection.ask::<Room>(ROOM, Command::Who).await;
            connection.shared().add(answer.unwrap_err().to_string());
        }
    }
}

impl<const N: usize> Relay<N> {
    async fn enter(
        &mut self,
        caller: &Connection<Self>,
        holds_seats: bool,
        command: Command,
    ) -> Outcome {
        let make = || Room::<GAME> {
            hold_time: HOLD * holds_seats.into(),
            ..Room::new(caller.shared())
        };
        caller.ask_or_create(ROOM, make, command).await
    }

    async fn enter_after(&mut self, caller: &Connection<Self>, milliseconds: u64) -> Outcome {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        self.enter(caller, true, Command::Sit).await
    }

    /// Sits down in a new room that holds seats.
    async fn enter_another(&mut self, caller: &Connection<Self>) -> Outcome {
        let make = |_| Room::<GAME> {
            hold_time: HOLD,
            ..Room::new(caller.shared())
        };
        caller.create(make, Command::Sit).await
    }

    /// Asks a room of this hub, where the other methods ask one of the game's.
    async fn enter_own(&mut self, caller: &Connection<Self>, command: Command) -> Outcome {
        let make = || Room::<N>::new(caller.shared());
        caller.ask_or_create(ROOM, make, command).await
    }

    async fn ask(
        &mut self,
        caller: &Connection<Self>,
        command: Command,
    ) -> Outcome<Option<String>> {
        caller.ask::<Room>(ROOM, command).await
    }

    async fn room(&mut self, caller: &Connection<Self>) -> Outcome<Option<EntityId>> {
        Ok(caller.member_of::<Room>())
    }
}

pub fn server(log: &Log) -> Server {
    server_with(Config::default(), log)
}

pub fn server_with(config: Config, log: &Log) -> Server {
    Server::new(config)
        .hub::<Relay<0>>(log.clone())
        .hub::<Relay<1>>(log.clone())
        .hub::<Relay<2>>(log.clone())
}

/// A new login that has sat down in [`ROOM`], which holds no seats if this makes it.
pub async fn seated(server: &TestServer, user: &str) -> Client {
    let mut client = server.login(user).join("game").await;
    client.call_ok("Enter", (false, Command::Sit)).await;
    client
}

/// The reply of [`ROOM`], which must exist, or the error.
pub async fn ask(client: &mut Client, command: Command) -> Result<String, String> {
    client.call("Ask", (command,)).await
}

pub async fn room_of(client: &mut Client) -> Option<EntityId> {
    client.call("Room", ()).await.unwrap()
}

pub async fn heard(client: &mut Client) -> Vec<String> {
    sleep(Duration::from_millis(50)).await;
    let events = client.take_events().await;
    let heard = events.iter().filter(|event| event.target() == "Heard");
    heard
        .map(|event| event.arguments::<(String,)>().0)
        .collect()
}

/// Has the server open a room, and gives the name that the room has.
pub async fn open(server: &TestServer, log: &Log, id: EntityId, name: &str) -> Outcome {
    let (make, open) = (|| <Room>::new(log), Command::Open(name.into()));
    server.handle().ask_or_create(id, make, open).await
}
