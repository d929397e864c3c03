//! A cluster on one Redis and on a Redis Cluster: bans, shards' faults, and a node's own failure.

use std::time::Duration;

use actix_web::test::TestRequest;
use oneseat::testing::{Client, TestCluster, TestServer};
use oneseat::{CloseReason, Config, Connection, Hub, HubError, Methods, Server};
use serde::Serialize;

use crate::probe::{heard, seconds};

/// Everyone watches one group for each user, in which that user has a pin.
struct Board;

#[derive(Serialize)]
enum Event {
    Said(String),
}

impl Hub for Board {
    const NAME: &str = "BoardHub";
    const PATH: &str = "/board";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("Watch", Self::watch).add("Post", Self::post);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }

    fn group_delay(group: &str) -> Duration {
        assert_ne!(group, "cursed", "on purpose");
        Duration::ZERO
    }
}

impl Board {
    async fn watch(&mut self, me: &Connection<Self>, groups: Vec<String>) -> Result<(), HubError> {
        me.join_all(&groups).await
    }

    async fn post(
        &mut self,
        me: &Connection<Self>,
        group: String,
        text: String,
    ) -> Result<(), HubError> {
        me.pin(
            &group,
            Event::Said(text),
            Event::Said(format!("{group} gone")),
        )
    }
}

async fn two_nodes(shards: usize) -> (TestCluster, TestServer, TestServer) {
    let server = || Server::new(Config::default()).hub::<Board>(());
    let cluster = TestCluster::new()
        .with_shards(shards)
        .with_latency(Duration::from_millis(1));
    let (east, west) = (cluster.start(server()).await, cluster.start(server()).await);
    (cluster, east, west)
}

async fn admits(node: &TestServer, user: &str) -> bool {
    node.login(user).try_join("board").await.is_ok()
}

async fn operate(node: &TestServer, request: TestRequest, path: &str) -> u16 {
    node.admin_request(request.uri(path)).await.status
}

const USERS: usize = 30;

/// Players on one node, each with a pin, and on the other a watcher who has seen them all.
async fn scene(east: &TestServer, west: &TestServer) -> (Vec<Client>, Client) {
    let groups = Vec::from_iter((0..USERS).map(|user| user.to_string()));
    let mut watcher = west.login("watcher").join("board").await;
    watcher.call_ok("Watch", (&groups,)).await;
    let mut players = Vec::new();
    for user in &groups {
        players.push(east.login(user).join("board").await);
    }
    post(&mut players, "first").await;
    assert_eq!(posts(west, &mut watcher).await.len(), USERS);
    (players, watcher)
}

async fn post(players: &mut [Client], text: &str) {
    for (user, player) in players.iter_mut().enumerate() {
        player
            .call_ok("Post", (user.to_string(), format!("{user} {text}")))
            .await;
    }
}

async fn posts(node: &TestServer, watcher: &mut Client) -> Vec<String> {
    node.advance(seconds(2)).await;
    let mut posts = heard(watcher).await;
    posts.retain(|it| it != "Resynchronized");
    posts
}

fn shard_of(cluster: &TestCluster, user: usize) -> usize {
    cluster.shard_of(&format!("oneseat:v2:owner:{user}"))
}

/// A second login displaces each player, and then nothing is left.
async fn displace_all(
    cluster: &TestCluster,
    west: &TestServer,
    players: Vec<Client>,
    watcher: Client,
) {
    for (user, mut player) in players.into_iter().enumerate() {
        player.expect_open().await;
        let laptop = west.login(&user.to_string()).join("board").await;
        player.expect_closed(CloseReason::Displaced).await;
        laptop.close().await;
    }
    watcher.close().await;
    cluster.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_shard_that_is_away_stops_only_what_lives_on_it() {
    for offset in [1, 2] {
        let (cluster, east, west) = two_nodes(3).await;
        let (mut players, mut watcher) = scene(&east, &west).await;
        let away = (cluster.shard_of("{home}") + offset) % 3;

        cluster.stop_shard(away);
        east.advance(seconds(60)).await;

        post(&mut players, "second").await;
        let mut seen = posts(&west, &mut watcher).await;
        assert!((1..USERS).contains(&seen.len()), "{seen:?}");
        for user in 100..120 {
            let is_reachable = shard_of(&cluster, user) != away;
            assert_eq!(admits(&west, &user.to_string()).await, is_reachable);
        }
        let moving = (0..USERS)
            .find(|user| shard_of(&cluster, *user) != away)
            .unwrap();
        let laptop = west.login(&moving.to_string()).join("board").await;
        players[moving].expect_closed(CloseReason::Displaced).await;
        players[moving] = laptop;

        cluster.start_shard(away);
        seen.extend(posts(&west, &mut watcher).await);
        for user in (0..USERS).filter(|user| *user != moving) {
            assert!(seen.contains(&format!("{user} second")), "{user}: {seen:?}");
        }
        assert!(seen.contains(&format!("{moving} gone")));
        displace_all(&cluster, &west, players, watcher).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_was_declared_dead_keeps_no_user_of_a_shard_that_is_away() {
    let (cluster, east, west) = two_nodes(3).await;
    let away = (cluster.shard_of("{home}") + 1) % 3;
    let user = (0..)
        .find(|user| shard_of(&cluster, *user) == away)
        .unwrap()
        .to_string();
    let mut desktop = east.login(&user).join("board").await;
    cluster.cut_link(&east);
    let mut laptop = west.login(&user).join("board").await;

    cluster.stop_shard(away);
    cluster.restore_link(&east);

    desktop.expect_closed(CloseReason::ClusterLost).await;
    laptop.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn any_shard_that_comes_back_older_is_restored() {
    for shard in 0..3 {
        let (cluster, east, west) = two_nodes(3).await;
        cluster.save_redis();
        let (players, mut watcher) = scene(&east, &west).await;
        operate(&east, TestRequest::put(), "/users/cheat/ban").await;

        cluster.stop_shard(shard);
        east.advance(seconds(15)).await;
        cluster.fail_over_shard(shard, true);

        assert_eq!(posts(&west, &mut watcher).await, [""; 0]);
        let late = cluster
            .start(Server::new(Config::default()).hub::<Board>(()))
            .await;
        assert!(!admits(&late, "cheat").await);
        let mut newcomer = late.login("newcomer").join("board").await;
        newcomer
            .call_ok(
                "Watch",
                (Vec::from_iter((0..USERS).map(|it| it.to_string())),),
            )
            .await;
        assert_eq!(posts(&late, &mut newcomer).await.len(), USERS);
        newcomer.close().await;
        displace_all(&cluster, &west, players, watcher).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn pins_keep_their_order_while_slots_move() {
    let (cluster, east, west) = two_nodes(3).await;
    let (mut players, mut watcher) = scene(&east, &west).await;

    for (round, first) in (0..16384).step_by(2048).enumerate() {
        let moving = cluster.move_slots(
            first..first + 2048,
            (round + 1) % 3,
            Duration::from_millis(20),
        );
        let posting = async {
            for step in 0..9 {
                post(&mut players, &format!("{round}{step}")).await;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::join!(moving, posting);

        let seen = posts(&west, &mut watcher).await;
        for user in 0..USERS {
            let own = Vec::from_iter(
                seen.iter()
                    .filter_map(|it| it.strip_prefix(&format!("{user} "))),
            );
            assert!(own.is_sorted(), "{own:?}");
            assert_eq!(own.last(), Some(&&*format!("{round}8")));
        }
    }
    displace_all(&cluster, &west, players, watcher).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn nodes_pause_as_slots_move_and_not_later() {
    for (first, pause) in (0..16384).step_by(2048).zip([0, 1200].into_iter().cycle()) {
        let (cluster, east, _west) = two_nodes(3).await;
        let pause = Duration::from_millis(pause);
        cluster.move_slots(first..first + 2048, 1, pause).await;
        east.advance(Duration::from_millis(150)).await;

        for user in 0..30 {
            assert!(admits(&east, &user.to_string()).await, "slots from {first}");
            east.advance(Duration::from_millis(30)).await;
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn nobody_waits_for_a_node_that_has_exited_since_a_loss_of_data() {
    let (cluster, east, west) = two_nodes(1).await;
    east.advance(seconds(2)).await;
    cluster.cut_link(&east);
    cluster.flush_redis();
    west.advance(seconds(2)).await;
    west.drain().await;
    west.advance(seconds(1)).await;
    assert!(west.has_exited().await);

    cluster.restore_link(&east);
    east.advance(seconds(1)).await;
    assert!(admits(&east, "1").await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_exits_while_it_connects_takes_no_lease() {
    let (cluster, east, _west) = two_nodes(1).await;
    cluster.pause_link(&east);
    east.advance(seconds(5)).await;
    east.drain().await;
    assert!(east.has_exited().await);

    cluster.restore_link(&east);
    east.advance(seconds(2)).await;
    let status = operate(&east, TestRequest::put(), "/users/1/ban").await;
    assert_eq!(status, 503);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_old_snapshot_undoes_no_lift_and_no_change_of_a_ban() {
    let (cluster, east, west) = two_nodes(1).await;
    for user in ["lifted", "shortened", "kept"] {
        operate(&east, TestRequest::put(), &format!("/users/{user}/ban")).await;
    }
    cluster.save_redis();
    for user in ["lifted", "shortened"] {
        operate(&east, TestRequest::delete(), &format!("/users/{user}/ban")).await;
    }
    operate(
        &east,
        TestRequest::put(),
        "/users/shortened/ban?duration=10s",
    )
    .await;
    cluster.kill(&east).await;
    west.advance(seconds(2)).await;

    cluster.rewind_redis();
    west.advance(seconds(20)).await;

    let late = cluster
        .start(Server::new(Config::default()).hub::<Board>(()))
        .await;
    for node in [&west, &late] {
        assert!(admits(node, "lifted").await && admits(node, "shortened").await);
        assert!(!admits(node, "kept").await);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn two_bans_at_once_leave_every_node_with_the_same_one() {
    let (_cluster, east, west) = two_nodes(1).await;
    let brief = operate(&east, TestRequest::put(), "/users/13/ban?duration=10s");
    let lasting = operate(&west, TestRequest::put(), "/users/13/ban");
    assert_eq!(tokio::join!(brief, lasting), (200, 200));

    east.advance(seconds(11)).await;
    assert_eq!(admits(&east, "13").await, admits(&west, "13").await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_ban_made_while_a_node_is_cut_off_is_in_force_when_it_serves() {
    let (cluster, east, west) = two_nodes(1).await;
    cluster.cut_link(&west);
    east.advance(seconds(10)).await;
    assert_eq!(
        operate(&east, TestRequest::put(), "/users/13/ban").await,
        200
    );

    cluster.restore_link(&west);

    while operate(&west, TestRequest::get(), "/readyz").await != 200 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(
        west.login("13").try_join("board").await.unwrap_err().status,
        Some(403)
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_whose_cluster_work_panics_stops_being_ready_and_loses_its_lease() {
    let (_cluster, east, west) = two_nodes(1).await;
    let mut watcher = west.login("13").join("board").await;
    watcher.call_ok("Watch", (["cursed"],)).await;

    let mut poster = east.login("14").join("board").await;
    poster.call_ok("Post", ("cursed", "boo")).await;

    watcher.expect_closed(CloseReason::ClusterLost).await;
    let readiness = west.admin_request(TestRequest::get().uri("/readyz")).await;
    assert_eq!(readiness.status, 503);
    assert!(readiness.body.contains("restart it"), "{}", readiness.body);
    east.login("13").join("board").await.expect_open().await;
    let status = east.admin_request(TestRequest::get().uri("/status")).await;
    assert!(
        status.body.contains(r#""other_nodes":[]"#),
        "{}",
        status.body
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_does_not_lose_its_lease_after_a_silence_is_over() {
    for delay in (0..1000).step_by(50) {
        let (cluster, east, _west) = two_nodes(1).await;
        let mut player = east.login("1").join("board").await;
        east.advance(Duration::from_millis(2000 + delay)).await;
        cluster.pause_link(&east);
        east.advance(Duration::from_millis(3200)).await;
        cluster.restore_link(&east);
        east.advance(Duration::from_millis(300)).await;
        heard(&mut player).await;

        east.advance(seconds(5)).await;
        assert_eq!(heard(&mut player).await, [""; 0], "{delay}");
    }
}
