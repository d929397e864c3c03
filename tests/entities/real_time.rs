//! Ticks, inputs, views, and seats that are reserved by name or follow their user.

use std::collections::BTreeMap;
use std::time::Duration;

use oneseat::encoding::Protocol;
use oneseat::testing::{Client, TestCluster, TestServer, Views};
use oneseat::{
    CloseReason, Config, Connection, Entity, EntityId, Hub, HubError, Members, Methods,
    SavedEntity, SecondLogin, Server, UserId,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::room::{Event, HOLD, Log, ROOM};
use crate::{Nodes, seconds};

const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Serialize, Deserialize)]
enum Command {
    Sit,
    Stand,
    Start,
    Reserve(UserId),
    /// Appends to the list that everybody sees.
    Note(u32),
    /// Sets what the caller alone sees.
    Hide(Value),
    Notes,
}

#[derive(Default, Serialize, Deserialize)]
struct Arena<const FOLLOWS: bool> {
    ticks: Option<u32>,
    notes: Vec<u32>,
    hands: BTreeMap<UserId, Value>,
}

type Players<'a, const FOLLOWS: bool> = Members<'a, Game<FOLLOWS>>;

impl<const FOLLOWS: bool> Entity for Arena<FOLLOWS> {
    const KIND: &str = "arena";
    const SEAT_FOLLOWS_USER: bool = FOLLOWS;
    type Hub = Game<FOLLOWS>;
    type Command = Command;
    type Reply = Vec<u32>;

    fn handle(
        &mut self,
        user: &UserId,
        command: Command,
        players: &mut Players<'_, FOLLOWS>,
    ) -> Result<Vec<u32>, HubError> {
        match command {
            Command::Sit => players.admit_caller(Event::Heard("lost".into())),
            Command::Stand => players.remove(user),
            Command::Start => self.ticks = Some(0),
            Command::Reserve(user) => {
                players.reserve(&user, seconds(20), Event::Heard("lost".into()))
            }
            Command::Note(note) => self.notes.push(note),
            Command::Hide(hand) => drop(self.hands.insert(user.clone(), hand)),
            Command::Notes => return Ok(self.notes.clone()),
        }
        Ok(Vec::new())
    }

    fn handle_server(
        &mut self,
        command: Command,
        players: &mut Players<'_, FOLLOWS>,
    ) -> Result<Vec<u32>, HubError> {
        self.handle(&"server".into(), command, players)
    }

    fn hold_time(&self) -> Duration {
        HOLD
    }

    fn tick_interval(&self) -> Option<Duration> {
        self.ticks.map(|_| TICK)
    }

    fn tick(&mut self, _: &mut Players<'_, FOLLOWS>) {
        self.ticks = self.ticks.map(|ticks| ticks + 1);
    }

    fn view(&self, user: &UserId) -> impl Serialize {
        let hand = self.hands.get(user);
        let view = json!({ "ticks": self.ticks, "notes": self.notes, "hand": hand });
        hand.is_none_or(|it| it != "blindfold").then_some(view)
    }
}

impl<const FOLLOWS: bool> SavedEntity for Arena<FOLLOWS> {
    type State = Self;

    fn state(&self) -> &Self {
        self
    }

    fn restore(state: Self, _: &()) -> Self {
        state
    }
}

struct Game<const FOLLOWS: bool>;

impl<const FOLLOWS: bool> Hub for Game<FOLLOWS> {
    const NAME: &str = "game";
    const PATH: &str = "/game";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("Ask", Self::ask)
            .add("Open", Self::open)
            .add("Tell", Self::tell)
            .add("Seat", Self::seat);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl<const FOLLOWS: bool> Game<FOLLOWS> {
    async fn ask(&mut self, me: &Connection<Self>, command: Command) -> Result<Vec<u32>, HubError> {
        me.ask_or_create(ROOM, Arena::<FOLLOWS>::default, command)
            .await
    }

    /// Sits down in a new arena with this many notes.
    async fn open(&mut self, me: &Connection<Self>, notes: u32) -> Result<Vec<u32>, HubError> {
        let arena = |_| Arena::<FOLLOWS> {
            notes: Vec::from_iter(0..notes),
            ..Arena::default()
        };
        me.create(arena, Command::Sit).await
    }

    async fn tell(&mut self, me: &Connection<Self>, input: Command) -> Result<(), HubError> {
        me.tell::<Arena<FOLLOWS>>(ROOM, input)
    }

    async fn seat(&mut self, me: &Connection<Self>) -> Result<Option<EntityId>, HubError> {
        Ok(me.seat_of::<Arena<FOLLOWS>>().await)
    }
}

async fn start<const FOLLOWS: bool>(count: usize, second_login: SecondLogin) -> Nodes {
    let server = || {
        let mut config = Config::default();
        config.second_login = second_login;
        Server::new(config)
            .hub::<Game<FOLLOWS>>(())
            .saved::<Arena<FOLLOWS>>()
    };
    let cluster = (count > 1).then(|| TestCluster::new().with_latency(Duration::from_millis(5)));
    let mut servers = Vec::new();
    for _ in 0..count {
        servers.push(match &cluster {
            Some(cluster) => cluster.start(server()).await,
            None => TestServer::start(server()).await,
        });
    }
    sleep(seconds(2)).await;
    let log = Log::default();
    Nodes {
        servers,
        cluster,
        log,
    }
}

async fn both() -> [Nodes; 2] {
    [
        start::<false>(1, SecondLogin::Displace).await,
        start::<false>(3, SecondLogin::Displace).await,
    ]
}

struct Player(Client, Views);

impl Player {
    async fn sit(server: &TestServer, user: &str) -> Self {
        let mut player = Self::from(server.login(user).join("game").await);
        player.ask(Command::Sit).await;
        player
    }

    fn from(client: Client) -> Self {
        Self(client, Views::default())
    }

    async fn ask(&mut self, command: Command) -> Vec<u32> {
        self.0.call("Ask", (command,)).await.unwrap()
    }

    async fn view(&mut self) -> Value {
        sleep(Duration::from_millis(200)).await;
        self.1.follow(&mut self.0).await;
        self.1.get(ROOM).unwrap_or_default()
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn ticks_keep_their_pace_and_late_ones_are_skipped_and_counted() {
    let nodes = start::<false>(1, SecondLogin::Displace).await;
    let mut player = Player::sit(nodes.home(), "1").await;
    player.ask(Command::Start).await;
    sleep(seconds(20)).await;
    assert_eq!(player.view().await["ticks"], 404);

    tokio::time::advance(seconds(1)).await;
    assert_eq!(player.view().await["ticks"], 409);
    assert!(
        nodes
            .home()
            .metrics()
            .contains("oneseat_late_ticks_total 19\n")
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_view_comes_whole_then_as_changes_and_shows_nothing_of_the_others() {
    for nodes in both().await {
        let mut first = Player::sit(nodes.home(), "1").await;
        let mut second = Player::sit(nodes.other(), "2").await;
        assert_eq!(
            second.view().await,
            json!({ "hand": null, "notes": [], "ticks": null })
        );

        first.ask(Command::Hide("ace".into())).await;
        second.ask(Command::Notes).await;
        second.0.expect_no_events().await;
        second.ask(Command::Note(7)).await;
        let patch = second.0.next_event().await;
        assert_eq!(
            (patch.target(), patch.arguments()),
            ("Patch", (ROOM, json!([1, [0, 7]])))
        );
        assert_eq!(
            first.view().await,
            json!({ "hand": "ace", "notes": [7], "ticks": null })
        );

        first.ask(Command::Stand).await;
        assert_eq!(first.view().await, Value::Null);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_view_comes_whole_again_after_it_was_null() {
    let nodes = start::<false>(1, SecondLogin::Displace).await;
    let mut player = Player::sit(nodes.home(), "1").await;
    player.ask(Command::Hide("blindfold".into())).await;
    assert_eq!(player.view().await, Value::Null);
    player.ask(Command::Hide("king".into())).await;
    assert_eq!(player.0.next_event().await.target(), "View");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_held_seat_runs_out_though_every_tick_is_late() {
    let nodes = start::<false>(1, SecondLogin::Displace).await;
    let mut player = Player::sit(nodes.home(), "1").await;
    player.ask(Command::Start).await;
    drop(player);
    for _ in 0..(HOLD + seconds(2)).div_duration_f32(2 * TICK) as u32 {
        tokio::time::advance(2 * TICK).await;
    }
    assert!(nodes.home().metrics().contains("oneseat_rooms 0\n"));
}

fn any_value(dice: &mut Xoshiro256PlusPlus, depth: u8) -> Value {
    // The last two keys sort one way in UTF-8, and the other in UTF-16.
    const KEYS: [&str; 7] = ["", "10", "9", "a", "constructor", "\u{ff5e}", "\u{1f600}"];
    let length = dice.random_range(0..4);
    match dice.random_range(0..if depth == 0 { 4 } else { 12 }) {
        0 => Value::Null,
        1 => dice.random_range(-1..2).into(),
        2 => (f64::from(length) + 0.5).into(),
        3 => KEYS[length as usize].into(),
        4..8 => (0..length).map(|_| any_value(dice, depth - 1)).collect(),
        _ => (0..length)
            .map(|_| (KEYS[dice.random_range(0..7)], any_value(dice, depth - 1)))
            .collect(),
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn any_sequence_of_views_with_drops_and_returns_leaves_the_client_equal_to_the_server() {
    for (seed, nodes) in (0..).zip(both().await) {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(seed);
        let _host = Player::sit(nodes.home(), "1").await;
        let device = nodes.other().login("2");
        let mut player = Player::from(device.join("game").await);
        player.ask(Command::Sit).await;
        for step in 0..300 {
            if dice.random_ratio(1, 20) {
                let protocol = [Protocol::Json, Protocol::MessagePack][dice.random_range(0..2)];
                player = Player::from(device.clone().with_protocol(protocol).join("game").await);
            }
            let hand = any_value(&mut dice, 3);
            player.ask(Command::Hide(hand.clone())).await;
            assert_eq!(
                player.view().await["hand"],
                hand,
                "seed {seed}, step {step}"
            );
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_slow_reader_skips_to_the_present() {
    for nodes in both().await {
        let mut host = Player::sit(nodes.home(), "1").await;
        let mut slow = Player::sit(nodes.other(), "2").await;
        slow.0.stop_reading();
        // More than its outbound queue would hold.
        for round in 0..150 {
            let hand = format!("{round}{}", "x".repeat(16_000));
            slow.0.send("Ask", (Command::Hide(hand.into()),));
            sleep(TICK).await;
        }
        host.ask(Command::Note(1)).await;
        slow.0.resume();
        let view = slow.view().await;
        assert!(view["hand"].as_str().unwrap().starts_with("149x"));
        assert_eq!(view["notes"], json!([1]));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_who_returns_to_many_seats_is_not_taken_for_a_slow_reader() {
    let nodes = start::<false>(1, SecondLogin::Displace).await;
    let device = nodes.home().login("1");
    let mut client = device.join("game").await;
    for _ in 0..20 {
        client.call_ok("Open", (5000,)).await;
    }
    drop(client);
    sleep(seconds(1)).await;

    let mut client = device.join("game").await;
    client.call_ok("Seat", ()).await;
    let events = client.take_events().await;
    assert_eq!(events.iter().filter(|it| it.target() == "View").count(), 20);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn inputs_wait_for_nothing_and_arrive_once_and_in_order_through_a_move_and_a_crash() {
    let nodes = start::<false>(3, SecondLogin::Displace).await;
    let _host = Player::sit(nodes.home(), "1").await;
    let mut player = Player::sit(nodes.other(), "2").await;
    let began = Instant::now();
    for note in 0..600 {
        player.0.call_ok("Tell", (Command::Note(note),)).await;
        sleep(Duration::from_millis(16)).await;
        match note {
            100 => nodes.home().drain().await,
            200 => nodes.cluster().kill(nodes.third()).await,
            _ => {}
        }
    }
    assert!(began.elapsed() < seconds(11));
    assert_eq!(player.ask(Command::Notes).await, Vec::from_iter(0..600));
    assert_eq!(player.view().await["notes"], json!(Vec::from_iter(0..600)));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_input_past_a_limit_is_refused_with_the_cause() {
    let nodes = start::<false>(3, SecondLogin::Displace).await;
    let _host = Player::sit(nodes.home(), "1").await;
    let mut player = Player::from(nodes.other().login("2").join("game").await);
    let refusal = async |player: &mut Player, input: Command| {
        player
            .0
            .call::<()>("Tell", (input,))
            .await
            .err()
            .unwrap_or_default()
    };
    assert!(
        refusal(&mut player, Command::Note(0))
            .await
            .ends_with("You are not in that room.")
    );
    player.ask(Command::Sit).await;
    let huge = Command::Hide("x".repeat(2000).into());
    assert!(
        refusal(&mut player, huge)
            .await
            .ends_with("over the limit of 1024.")
    );

    nodes.cluster().kill(nodes.home()).await;
    for note in 0..513 {
        assert_eq!(refusal(&mut player, Command::Note(note)).await, "");
        sleep(Duration::from_millis(3)).await;
    }
    assert!(
        refusal(&mut player, Command::Note(0))
            .await
            .contains("512 inputs are waiting")
    );
    assert_eq!(player.ask(Command::Notes).await, Vec::from_iter(0..513));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_reserved_seat_is_taken_by_whoever_is_connected_or_comes_in_time() {
    for (count, policy) in [
        (1, SecondLogin::Refuse),
        (3, SecondLogin::Displace),
        (3, SecondLogin::RefuseIfBusy),
    ] {
        let nodes = start::<false>(count, policy).await;
        let mut waiting = Player::from(nodes.other().login("here").join("game").await);
        let server = nodes.home().handle();
        for user in ["here", "later", "never"] {
            let reserve = Command::Reserve(user.into());
            server
                .ask_or_create(ROOM, Arena::<false>::default, reserve)
                .await
                .unwrap();
        }
        assert!(waiting.view().await.is_object());
        let seat_of = async |user: &str| {
            nodes
                .third()
                .handle()
                .seat_of::<Arena<false>>(&user.into())
                .await
        };
        assert_eq!(seat_of("never").await, Some(ROOM));

        if count > 1 {
            nodes.cluster().kill(nodes.home()).await;
        }
        sleep(seconds(15)).await;
        let mut later = Player::from(nodes.third().login("later").join("game").await);
        assert!(later.view().await.is_object());
        assert_eq!(later.0.call("Seat", ()).await, Ok(Some(ROOM)));
        sleep(seconds(15)).await;
        assert_eq!(
            [seat_of("never").await, seat_of("later").await],
            [None, Some(ROOM)]
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_seat_that_follows_its_user_passes_to_the_newer_instance() {
    for (count, is_away) in [(1, false), (1, true), (3, false), (3, true)] {
        let nodes = start::<true>(count, SecondLogin::Displace).await;
        let desktop = nodes.home().login("1");
        let mut old = Player::from(desktop.join("game").await);
        old.ask(Command::Sit).await;
        old.ask(Command::Hide("ace".into())).await;
        if is_away {
            drop(old);
            sleep(seconds(5)).await;
        }

        let mut laptop = Player::from(nodes.other().login("1").join("game").await);
        assert_eq!(laptop.view().await["hand"], "ace");
        desktop
            .join("game")
            .await
            .expect_closed(CloseReason::Displaced)
            .await;
        sleep(HOLD * 2).await;
        laptop.0.call_ok("Tell", (Command::Note(1),)).await;
        assert_eq!(laptop.view().await["notes"], json!([1]));
    }
}
