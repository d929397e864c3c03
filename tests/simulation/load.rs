//! A cluster under load, and on a Redis that is full or goes back to older data.

use std::time::Duration;

use actix_web::test::TestRequest;
use futures_util::FutureExt;
use futures_util::future::join_all;
use oneseat::testing::{Client, TestCluster, TestServer};
use oneseat::{CloseReason, Config, Connection, Hub, HubError, Methods, Server};
use serde::Serialize;
use tokio::time::Instant;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Serialize)]
enum Event {
    Here(String),
    Gone(String),
}

/// Users pin themselves in groups, and watch groups.
struct Square;

impl Hub for Square {
    const NAME: &str = "SquareHub";
    const PATH: &str = "/square";
    const SHARED_SUBSCRIPTION: Option<&str> = Some("door:");
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("Appear", Self::appear)
            .add("Watch", Self::watch)
            .add("WatchMany", Self::watch_many)
            .add("Hesitate", Self::hesitate)
            .add("OpenDoor", Self::open_door)
            .add("CloseDoor", Self::close_door)
            .add("WatchDoor", Self::watch_door);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl Square {
    async fn appear(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        let user = connection.user().to_string();
        connection.pin("square", Event::Here(user.clone()), Event::Gone(user))
    }

    async fn watch(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        connection.join("square").await
    }

    async fn watch_many(
        &mut self,
        connection: &Connection<Self>,
        count: u32,
    ) -> Result<(), HubError> {
        let groups = Vec::from_iter((0..count).map(|group| group.to_string()));
        connection.join_all(&groups).await
    }

    /// Gives up a join, and takes back a pin that it never had.
    async fn hesitate(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        assert!(connection.join("square").now_or_never().is_none());
        connection.unpin("square", None);
        Ok(())
    }

    async fn open_door(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        let user = connection.user().to_string();
        let door = format!("door:{user}");
        connection.pin(&door, Event::Here(user.clone()), Event::Gone(user))
    }

    async fn close_door(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        connection.unpin(&format!("door:{}", connection.user()), None);
        Ok(())
    }

    async fn watch_door(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        connection.join("door:host").await
    }
}

/// A second hub, whose groups sort after the square's.
struct Tower;

impl Hub for Tower {
    const NAME: &str = "TowerHub";
    const PATH: &str = "/tower";
    type Shared = ();
    type Event = Event;

    fn methods(_: &mut Methods<Self>) {}

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

fn server() -> Server {
    let mut config = Config::default();
    config.limits.max_outbound_queue = 1024;
    Server::new(config).hub::<Square>(()).hub::<Tower>(())
}

async fn two_nodes(cluster: TestCluster) -> (TestCluster, TestServer, TestServer) {
    let (east, west) = (cluster.start(server()).await, cluster.start(server()).await);
    (cluster, east, west)
}

async fn client(node: &TestServer, user: &str, method: &str) -> Client {
    let mut client = node.login(user).join("square").await;
    client.call_ok(method, ()).await;
    client
}

/// The events that have arrived, apart from the notices that a node has resynchronised.
async fn heard(client: &mut Client) -> Vec<String> {
    let events = client.take_events().await.into_iter();
    let events = events.filter(|event| event.target() != "Resynchronized");
    events
        .map(|event| format!("{} {}", event.target(), event.arguments::<(String,)>().0))
        .collect()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_dead_nodes_farewells_wait_for_a_watcher_to_read_them() {
    let (cluster, east, west) = two_nodes(TestCluster::new()).await;
    let mut visible = Vec::new();
    for user in 0..100 {
        visible.push(client(&east, &user.to_string(), "Appear").await);
    }
    let mut watcher = client(&west, "watcher", "Watch").await;
    assert_eq!(heard(&mut watcher).await.len(), 100);

    cluster.kill(&east).await;
    west.advance(8 * SECOND).await;

    // Together they are several times what the watcher's queue holds.
    assert_eq!(
        heard(&mut watcher).await,
        Vec::from_iter((0..100).map(|user| format!("Gone {user}")))
    );
    watcher.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn after_any_fault_a_watcher_gets_only_what_it_lacks() {
    let faults: [fn(&TestCluster); 3] = [
        |_| {},
        TestCluster::restart_redis,
        TestCluster::rewind_redis,
    ];
    for (fault, cuts_the_watcher) in faults.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (cluster, east, west) = two_nodes(TestCluster::new()).await;
        let leaver = client(&east, "leaver", "Appear").await;
        cluster.save_redis();
        let _stayer = client(&east, "stayer", "Appear").await;
        let mut watcher = client(&west, "watcher", "Watch").await;
        assert_eq!(heard(&mut watcher).await, ["Here leaver", "Here stayer"]);

        let cut_off = if cuts_the_watcher { &west } else { &east };
        cluster.cut_link(cut_off);
        leaver.close().await;
        fault(&cluster);
        cluster.restore_link(cut_off);
        west.advance(3 * SECOND).await;

        assert_eq!(heard(&mut watcher).await, ["Gone leaver"]);
        let mut late = client(&west, "late", "Watch").await;
        assert_eq!(heard(&mut late).await, ["Here stayer"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_rewind_between_two_renewals_leaves_one_owner_by_the_next() {
    let (cluster, east, west) = two_nodes(TestCluster::new()).await;
    let mut watcher = client(&east, "watcher", "Watch").await;
    east.advance(SECOND / 4).await;
    cluster.save_redis();
    let mut desktop = client(&east, "13", "Appear").await;
    cluster.rewind_redis();

    // This node has lost none of its own writes, so it finds the seat empty.
    west.advance(SECOND / 1000).await;
    let (rewound, mut laptop) = (Instant::now(), client(&west, "13", "Appear").await);
    desktop.expect_event::<()>("DisconnectRequested").await;

    assert!(rewound.elapsed() < 3 * SECOND / 2);
    east.advance(3 * SECOND).await;
    assert_eq!(heard(&mut watcher).await.last().unwrap(), "Here 13");
    laptop.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_full_redis_refuses_new_users_alone() {
    let (cluster, east, west) = two_nodes(TestCluster::new()).await;
    let (player, mut watcher) = (east.login("13"), client(&west, "watcher", "Watch").await);
    let _first = player.join("square").await;

    cluster.set_redis_full(true);
    east.advance(20 * SECOND).await;

    let refused = east.login("14").try_join("square").await.err().unwrap();
    assert_eq!(
        (refused.status, &*refused.reason),
        (Some(503), "the cluster's Redis is full")
    );
    let mut reconnected = player.join("square").await;
    reconnected.call_ok("Appear", ()).await;
    assert_eq!(watcher.next_event().await.target(), "Here");
    cluster.set_redis_full(false);
    east.advance(4 * SECOND).await;
    east.login("14").join("square").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn many_joins_at_once_take_the_round_trips_of_one() {
    let (_cluster, east, _west) = two_nodes(TestCluster::new().with_latency(SECOND / 100)).await;
    let mut client = east.login("13").join("square").await;

    let began = Instant::now();
    client.call_ok("WatchMany", (2_000,)).await;

    // Four slices, each subscribed to and then read. A renewal may come between.
    assert!(
        began.elapsed() <= 10 * 2 * SECOND / 100,
        "{:?}",
        began.elapsed()
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_join_of_too_many_groups_joins_none() {
    let (_cluster, east, west) = two_nodes(TestCluster::new()).await;
    let mut client = east.login("13").join("square").await;
    let send = || {
        west.handle()
            .clients::<Square>()
            .to_group("7", Event::Here("7".into()))
    };

    let refusal = client.call::<()>("WatchMany", (10_001,)).await.unwrap_err();
    assert!(refusal.ends_with("at most 10000 groups."), "{refusal}");
    send();
    client.expect_no_events().await;

    client.call_ok("WatchMany", (10_000,)).await;
    send();
    assert_eq!(heard(&mut client).await, ["Here 7"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn groups_that_share_a_subscription_reach_their_own_members_alone() {
    let (cluster, east, west) = two_nodes(TestCluster::new()).await;
    let host = client(&east, "host", "OpenDoor").await;
    let mut watcher = client(&west, "watcher", "WatchDoor").await;
    cluster.restart_redis();
    west.advance(3 * SECOND).await;

    let _neighbour = client(&east, "neighbour", "OpenDoor").await;
    // The second would be suppressed if the first had checked for subscribers.
    for knock in ["first", "second"] {
        let clients = east.handle().clients::<Square>();
        clients.to_group("door:host", Event::Here(knock.into()));
        east.advance(SECOND).await;
    }
    host.close().await;

    assert_eq!(
        heard(&mut watcher).await,
        ["Here host", "Here first", "Here second", "Gone host"]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn groups_that_take_long_to_load_catch_up_after_calls_have_resumed() {
    let (cluster, east, west) = two_nodes(TestCluster::new().with_latency(SECOND / 20)).await;
    let mut watcher = fall_behind(&cluster, &east, &west).await;

    watcher.call_ok("OpenDoor", ()).await;
    watcher.expect_no_events().await;
    west.advance(5 * SECOND).await;
    let events = watcher.take_events().await;
    let events = Vec::from_iter(events.iter().map(|event| event.target()));
    assert_eq!(events, ["Gone", "Resynchronized"]);
}

/// Leaves `west` serving, while the group of the watcher that it gives still has the leaver's pin.
async fn fall_behind(cluster: &TestCluster, east: &TestServer, west: &TestServer) -> Client {
    let leaver = client(east, "leaver", "Appear").await;
    let mut watcher = client(west, "watcher", "Watch").await;
    watcher.call_ok("WatchMany", (9_900,)).await;
    assert_eq!(heard(&mut watcher).await, ["Here leaver"]);
    cluster.cut_link(west);
    leaver.close().await;
    cluster.restore_link(west);
    watcher.expect_event::<()>("Resynchronized").await;
    watcher
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_join_while_the_node_catches_up_gets_no_stale_pin() {
    let (cluster, east, west) = two_nodes(TestCluster::new().with_latency(SECOND / 20)).await;
    let mut late = west.login("late").join("square").await;
    let _watcher = fall_behind(&cluster, &east, &west).await;

    late.call_ok("Watch", ()).await;
    west.advance(5 * SECOND).await;
    assert_eq!(heard(&mut late).await, [""; 0]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_catches_up_reaches_its_users_before_any_hubs_named_groups() {
    let (cluster, east, west) = two_nodes(TestCluster::new().with_latency(SECOND / 20)).await;
    let mut guard = west.login("guard").join("tower").await;
    let mut watcher = fall_behind(&cluster, &east, &west).await;
    guard.expect_event::<()>("Resynchronized").await;

    let clients = east.handle().clients::<Tower>();
    clients.to_user(&"guard".into(), Event::Here("visitor".into()));

    guard.expect_event::<(String,)>("Here").await;
    // The square has yet to be loaded.
    watcher.expect_no_events().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stale_farewell_while_the_node_catches_up_is_not_the_last_word() {
    let (cluster, east, west) = two_nodes(TestCluster::new().with_latency(SECOND / 20)).await;
    let north = cluster.start(server()).await;
    let desktop = client(&east, "host", "OpenDoor").await;
    let mut watcher = client(&west, "watcher", "WatchDoor").await;
    watcher.call_ok("WatchMany", (9_900,)).await;
    assert_eq!(heard(&mut watcher).await, ["Here host"]);

    cluster.cut_link(&west);
    desktop.close().await;
    let mut laptop = north.login("host").join("square").await;
    cluster.restore_link(&west);
    watcher.expect_event::<()>("Resynchronized").await;

    // West still has the desktop's pin, and sends its farewell when east leaves the cluster.
    laptop.call_ok("OpenDoor", ()).await;
    watcher.expect_event::<(String,)>("Here").await;
    east.drain().await;
    watcher.expect_event::<(String,)>("Gone").await;
    watcher.expect_no_events().await;

    watcher.expect_event::<(String,)>("Here").await;
    watcher.expect_event::<()>("Resynchronized").await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_join_that_was_given_up_leaves_nothing() {
    let (_cluster, east, _west) = two_nodes(TestCluster::new().with_latency(SECOND / 20)).await;
    let hesitant = client(&east, "13", "Hesitate").await;
    east.advance(SECOND).await;
    hesitant.close().await;
    east.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_pin_that_is_taken_back_stops_counting_after_a_join_was_given_up() {
    let (_cluster, east, _west) = two_nodes(TestCluster::new()).await;
    let mut hesitant = client(&east, "13", "Hesitate").await;
    hesitant.call_ok("OpenDoor", ()).await;
    hesitant.call_ok("CloseDoor", ()).await;

    // The join that was given up is the ten thousandth.
    hesitant.call_ok("WatchMany", (9_999,)).await;
    let refusal = hesitant.call::<()>("OpenDoor", ()).await.unwrap_err();
    assert!(refusal.ends_with("at most 10000 groups."), "{refusal}");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn one_user_with_many_silent_sockets_sheds_nobody() {
    let (_cluster, east, _west) = two_nodes(TestCluster::new()).await;
    let hoarder = east.login("hoarder");
    let sockets = join_all((0..2_100).map(|_| hoarder.negotiate("square").upgrade())).await;
    assert!(sockets[0].is_ok());
    east.login("13").join("square").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_is_behind_with_logins_sheds_further_ones() {
    let (_cluster, east, _west) = two_nodes(TestCluster::new().with_latency(SECOND / 50)).await;
    let mut player = east.login("player").join("square").await;
    let crowd = Vec::from_iter((0..2_600).map(|user| east.login(&user.to_string())));

    let logins = join_all(crowd.iter().map(|user| user.try_join("square")));
    let (logins, _) = tokio::join!(logins, player.call_ok("Appear", ()));

    // The whole burst arrives before any of it is served.
    let refusals = Vec::from_iter(logins.iter().filter_map(|login| login.as_ref().err()));
    assert_eq!(refusals.len(), 2_600 - 2_048);
    for refused in refusals {
        assert_eq!(
            (refused.status, &*refused.reason),
            (Some(503), "the server has too many logins at once")
        );
    }
    east.login("late").join("square").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn bans_that_take_long_to_read_are_enforced_before_calls_resume() {
    let (cluster, east, west) = two_nodes(TestCluster::new().with_latency(SECOND * 3 / 10)).await;
    let mut cheater = east.login("cheater").join("square").await;

    cluster.cut_link(&east);
    let banning = west.admin_request(TestRequest::put().uri("/users/cheater/ban"));
    let mending = async {
        east.advance(SECOND * 2).await;
        cluster.restore_link(&east);
    };
    tokio::join!(banning, mending);

    cheater.expect_closed(CloseReason::Banned).await;
}
