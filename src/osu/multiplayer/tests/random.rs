//! Random calls, lost connections, displacements and timers through the real hub, in several rooms
//! and both protocols at once.

use std::{collections::BTreeMap, future::ready, num::NonZeroU32};

use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{fixtures::*, mirror::Mirror, moves::*};
use crate::{
    Config, Server,
    encoding::Protocol,
    osu::{
        self, Answer, Backend, Beatmap, Relations, User,
        multiplayer::{command::Command, types::*},
    },
    testing::{Client, Device, PendingCall, TestServer},
};

/// Joins each room in turn, to learn what the server holds.
const INSPECTOR: i32 = 100;

struct Beatmaps;

impl Backend for Beatmaps {
    fn user(&self, _: i32) -> Answer<'_, Option<User>> {
        Box::pin(ready(Ok(Some(User::new("player")))))
    }

    fn relations(&self, _: i32) -> Answer<'_, Relations> {
        Box::pin(ready(Ok(Relations::default())))
    }

    fn beatmap(&self, id: i32) -> Answer<'_, Option<Beatmap>> {
        Box::pin(ready(Ok(beatmap(id))))
    }
}

/// A call on its way, by what its success means for the caller.
enum Call {
    Entering(PendingCall),
    Leaving(PendingCall),
    Other(PendingCall),
}

fn send(client: &mut Client, room_id: i64, command: Command) -> Call {
    Call::Other(match command {
        Command::Join(password) => {
            return Call::Entering(client.start_call("JoinRoomWithPassword", (room_id, password)));
        }
        Command::Leave => return Call::Leaving(client.start_call("LeaveRoom", ())),
        Command::Kick(user) => client.start_call("KickUser", (user,)),
        Command::TransferHost(user) => client.start_call("TransferHost", (user,)),
        Command::Invite => client.start_call("InvitePlayer", (1,)),
        Command::ChangeSettings(new) => client.start_call("ChangeSettings", (new,)),
        Command::ChangeState(new) => client.start_call("ChangeState", (new,)),
        Command::ChangeAvailability(new) => client.start_call("ChangeBeatmapAvailability", (new,)),
        Command::StartMatch => client.start_call("StartMatch", ()),
        Command::AbortGameplay => client.start_call("AbortGameplay", ()),
        Command::AbortMatch => client.start_call("AbortMatch", ()),
        Command::VoteToSkipIntro => client.start_call("VoteToSkipIntro", ()),
        Command::Request(request) => client.start_call("SendMatchRequest", (request,)),
        Command::AddItem(it) => client.start_call("AddPlaylistItem", (it.item,)),
        Command::EditItem(it) => client.start_call("EditPlaylistItem", (it.item,)),
        Command::RemoveItem(id) => client.start_call("RemovePlaylistItem", (id,)),
        Command::ChangeStyle(it) => {
            client.start_call("ChangeUserStyle", (it.beatmap_id, it.ruleset_id))
        }
        Command::ChangeMods(mods) => client.start_call("ChangeUserMods", (mods,)),
        other => unreachable!("not a move in a standard room: {other:?}"),
    })
}

struct Player {
    id: i32,
    device: Device,
    client: Client,
    room: Option<Mirror>,
}

impl Player {
    async fn log_in(server: &TestServer, id: i32) -> Self {
        let protocol = [Protocol::Json, Protocol::MessagePack][id as usize % 2];
        Self::connect(id, server.login(&id.to_string()).with_protocol(protocol)).await
    }

    async fn connect(id: i32, device: Device) -> Self {
        let (client, room) = (device.join("multiplayer").await, None);
        Self {
            id,
            device,
            client,
            room,
        }
    }

    async fn finish(&mut self, call: Call) -> Vec<Event> {
        let (mut entered, mut left) = (None, false);
        match call {
            Call::Entering(call) => entered = self.client.finish_call(call).await.ok(),
            Call::Leaving(call) => left = self.client.finish_call::<()>(call).await.is_ok(),
            Call::Other(call) => {
                // The hub may refuse a call, but its method and arguments must be understood.
                let refusal = self.client.finish_call::<()>(call).await.err();
                assert!(refusal.is_none_or(|text| text.starts_with("An unexpected error")));
            }
        }
        let events = self.catch_up(entered).await;
        self.room.take_if(|_| left);
        events
    }

    /// Applies what has arrived. Only a kick may come between one room and the next.
    async fn catch_up(&mut self, mut entered: Option<Snapshot>) -> Vec<Event> {
        let events = self.client.take_events().await;
        let events: Vec<Event> = events.iter().map(|event| event.decode()).collect();
        for event in &events {
            self.room = self.room.take().or_else(|| entered.take().map(Mirror));
            match event {
                Event::Invited { .. } => {}
                Event::UserKicked(user) if user.user_id == self.id => self.room = None,
                _ => self.room.as_mut().expect("a room").apply(event.clone()),
            }
        }
        if let Some(room) = entered {
            assert!(self.room.replace(Mirror(room)).is_none(), "in two rooms");
        }
        events
    }
}

struct Simulation {
    rng: StdRng,
    server: TestServer,
    players: BTreeMap<i32, Player>,
    /// Replaced connections, whose sockets close late.
    retired: Vec<Client>,
    results: usize,
    most_rooms: usize,
}

impl Simulation {
    async fn begin(seed: u64) -> Self {
        let mut config = Config::default();
        config.limits.max_calls_per_second = NonZeroU32::MAX;
        let server = TestServer::start(osu::add_hubs(Server::new(config), Beatmaps)).await;
        let mut players = BTreeMap::new();
        for id in USERS.chain([INSPECTOR]) {
            players.insert(id, Player::log_in(&server, id).await);
        }
        Self {
            rng: StdRng::seed_from_u64(seed),
            server,
            players,
            retired: Vec::new(),
            results: 0,
            most_rooms: 0,
        }
    }

    /// Three users act at once.
    async fn step(&mut self) {
        let rooms = self.rooms();
        let mut calls = Vec::new();
        for id in USERS.sample(&mut self.rng, 3) {
            let call = self.start_call(id, &rooms);
            if self.rng.random_ratio(1, 50) {
                self.reconnect(id).await;
            } else {
                calls.push((id, call));
            }
        }
        self.finish(calls).await;
        self.retired.retain(|_| self.rng.random());
        if self.rng.random_ratio(1, 10) {
            self.server
                .advance(seconds(self.rng.random_range(1..40)))
                .await;
            self.finish(Vec::new()).await;
        }
        for room in self.rooms() {
            self.assert_members_agree(room.room_id);
        }
    }

    fn start_call(&mut self, id: i32, rooms: &[Snapshot]) -> Call {
        let rng = &mut self.rng;
        let Player { client, room, .. } = self.players.get_mut(&id).unwrap();
        let own = room.as_ref().filter(|_| rng.random_ratio(19, 20));
        let other = rooms.choose(rng).filter(|_| rng.random_ratio(3, 4));
        match own.map(|mirror| &mirror.0).or(other) {
            Some(room) => send(client, room.room_id, any_command(rng, room, id)),
            None => {
                let room = Snapshot {
                    settings: any_settings(rng),
                    playlist: vec![any_item(rng)],
                    ..Snapshot::default()
                };
                Call::Entering(client.start_call("CreateRoom", (room,)))
            }
        }
    }

    /// The network fails, the game reconnects, or the user logs in elsewhere.
    async fn reconnect(&mut self, id: i32) {
        let Player { device, client, .. } = self.players.remove(&id).unwrap();
        self.retired
            .extend(Some(client).filter(|_| self.rng.random()));
        let successor = if self.rng.random() {
            Player::connect(id, device).await
        } else {
            Player::log_in(&self.server, id).await
        };
        self.players.insert(id, successor);
    }

    async fn finish(&mut self, calls: Vec<(i32, Call)>) {
        let mut events = Vec::new();
        for (id, call) in calls {
            events.extend(self.player(id).finish(call).await);
        }
        // A timer may fire between one player's reading and the next's.
        loop {
            let before = events.len();
            for player in self.players.values_mut() {
                events.extend(player.catch_up(None).await);
            }
            if events.len() == before {
                break;
            }
        }
        self.results += events
            .iter()
            .filter(|it| **it == Event::ResultsReady)
            .count();
    }

    async fn inspect(&mut self) {
        let rooms = self.rooms();
        self.most_rooms = self.most_rooms.max(rooms.len());
        for room in rooms {
            let has_space = room.settings.max_participants != Some(room.users.len() as u8);
            self.inspector_calls(room.room_id, Command::Join(room.settings.password))
                .await;
            assert_eq!(self.player(INSPECTOR).room.is_some(), has_space);
            self.assert_members_agree(room.room_id);
            self.inspector_calls(room.room_id, Command::Leave).await;
        }
    }

    /// Those who think that they are in the room are its members, and all hold the same.
    fn assert_members_agree(&mut self, room_id: i64) {
        let copies = self.players.values_mut().filter_map(|player| {
            let mirror = player.room.as_mut().filter(|it| it.0.room_id == room_id)?;
            Some((player.id, mirror))
        });
        let (ids, mut mirrors): (Vec<_>, Vec<_>) = copies.unzip();
        let newest = mirrors.last_mut().unwrap().room();
        let mut members: Vec<_> = newest.users.iter().map(|user| user.user_id).collect();
        members.sort_unstable();
        assert_eq!(ids, members);
        for mirror in mirrors {
            mirror.assert_equals(&newest);
        }
    }

    async fn inspector_calls(&mut self, room_id: i64, command: Command) {
        let call = send(&mut self.player(INSPECTOR).client, room_id, command);
        self.finish(vec![(INSPECTOR, call)]).await;
    }

    fn rooms(&mut self) -> Vec<Snapshot> {
        let mirrors = self.players.values_mut().filter_map(|it| it.room.as_mut());
        let rooms: BTreeMap<_, _> = mirrors.map(|it| (it.0.room_id, it.room())).collect();
        rooms.into_values().collect()
    }

    fn player(&mut self, id: i32) -> &mut Player {
        self.players.get_mut(&id).unwrap()
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn clients_that_only_apply_events_always_hold_the_servers_rooms() {
    let (mut results, mut most_rooms) = (0, 0);
    for seed in 0..4 {
        println!("seed {seed}");
        let mut simulation = Simulation::begin(seed).await;
        for _ in 0..20 {
            for _ in 0..5 {
                simulation.step().await;
            }
            simulation.inspect().await;
        }
        results += simulation.results;
        most_rooms = most_rooms.max(simulation.most_rooms);
        drop((simulation.players, simulation.retired));
        simulation.server.expect_nothing_left().await;
    }
    assert!(
        results >= 5 && most_rooms >= 3,
        "too dull: {results} results, {most_rooms} rooms"
    );
}
