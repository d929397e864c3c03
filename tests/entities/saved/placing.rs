//! Saved rooms that start on another node than their maker's.

use std::time::Duration;

use oneseat::testing::Client;
use oneseat::{EntityId, Server};
use tokio::time::{sleep, timeout};

use super::game::*;
use super::{cluster_of, rooms_on, three_nodes};
use crate::Nodes;
use crate::room::{Log, ROOM};

/// Two nodes, and a player whose rooms make the other node the emptier one.
async fn with_a_busy_home(release: fn(&Log) -> Server) -> (Nodes, Client) {
    let nodes = cluster_of(&[release; 2]).await;
    let mut player = nodes.home().login("1").join("game").await;
    for id in 1..4 {
        player.call_ok("Sit", (EntityId(id),)).await;
    }
    (nodes, player)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_servers_rooms_spread_and_a_draining_node_gets_them_made() {
    let nodes = three_nodes().await;
    let (server, _hold) = (nodes.home().handle(), nodes.home().handle().hold_drain());
    let open_thirty = async || {
        for _ in 0..30 {
            let make = |_| Game::<FIRST>::new(&nodes.log);
            server.create(make, Command::Open).await.unwrap();
        }
        pass(2).await;
        Vec::from_iter(nodes.servers.iter().map(rooms_on))
    };
    let spread = open_thirty().await;
    assert!(
        spread.iter().all(|rooms| (9..=11).contains(rooms)),
        "{spread:?}"
    );

    nodes.home().drain().await;
    let spread = open_thirty().await;
    assert!(
        spread[0] == 0 && spread[1] + spread[2] == 60 && spread[1].abs_diff(30) < 5,
        "{spread:?}"
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_draining_node_gets_a_room_made_though_its_first_choice_has_just_died() {
    let nodes = three_nodes().await;
    let (server, _hold) = (nodes.home().handle(), nodes.home().handle().hold_drain());
    nodes.cluster().kill(nodes.other()).await;
    nodes.home().drain().await;

    let make = |_| Game::<FIRST>::new(&nodes.log);
    server.create(make, Command::Open).await.unwrap();
    assert_eq!(rooms_on(nodes.third()), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_whose_first_command_never_comes_takes_no_step() {
    let nodes = three_nodes().await;
    let (server, hold) = (nodes.home().handle(), nodes.home().handle().hold_drain());
    nodes.home().drain().await;
    let create = server.create(|_| Game::<FIRST>::ticking(&nodes.log), Command::Open);
    assert!(timeout(Duration::from_millis(15), create).await.is_err());
    pass(1).await;
    drop(hold);
    pass(20).await;
    assert_eq!(nodes.log().await, ["ended: Empty"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_is_being_placed_gets_its_makers_command_whoever_asks_first() {
    for (delay, would_create) in (8..32).step_by(3).flat_map(|it| [(it, false), (it, true)]) {
        let (nodes, _player) = with_a_busy_home(release::<FIRST>).await;
        let (maker, other) = (nodes.home().handle(), nodes.other().handle());
        let game = || Game::<FIRST>::new(&nodes.log);

        let (made, ()) = tokio::join!(maker.ask_or_create(ROOM, game, Command::Open), async {
            sleep(Duration::from_millis(delay)).await;
            match would_create {
                true => drop(other.ask_or_create(ROOM, game, Command::Moves).await),
                false => drop(other.ask::<Game<FIRST>>(ROOM, Command::Moves).await),
            }
        });
        assert_eq!(made.as_deref(), Ok(""), "{delay}");
        pass(1).await;
        assert_eq!(rooms_on(nodes.other()), 1, "{delay}");
        assert!(would_create || nodes.log().await.is_empty(), "{delay}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_is_being_placed_as_its_node_exits_is_not_left_behind() {
    for delay in (0..24).step_by(4) {
        let nodes = three_nodes().await;
        let last_user = nodes.home().login("1").join("game").await;
        nodes.home().drain().await;
        let game = || Game::<FIRST>::new(&nodes.log);
        let creating = async {
            sleep(Duration::from_millis(delay)).await;
            let server = nodes.home().handle();
            server.ask_or_create(ROOM, game, Command::Moves).await
        };
        let _ = tokio::join!(creating, async {
            sleep(Duration::from_millis(20)).await;
            last_user.close().await;
        });
        pass(20).await;

        let keys = nodes.cluster().lasting_keys();
        assert!(keys.iter().all(|it| !it.contains(":entit")), "{keys:?}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_has_answered_its_maker_outlives_its_node_though_nothing_has_changed() {
    async fn check<const RELEASE: u32>() {
        let (nodes, _player) = with_a_busy_home(release::<RELEASE>).await;
        let (maker, game) = (nodes.home().handle(), || Game::<RELEASE>::open(&nodes.log));
        let made = maker.ask_or_create(ROOM, game, Command::Moves).await;
        assert_eq!((made.as_deref(), rooms_on(nodes.other())), (Ok(""), 1));
        sleep(Duration::from_millis(20)).await;
        nodes.cluster().kill(nodes.other()).await;

        pass(60).await;
        let moves = maker.ask::<Game<RELEASE>>(ROOM, Command::Moves).await;
        assert_eq!(moves, Ok(Some(String::new())), "release {RELEASE}");
    }
    check::<FIRST>().await;
    check::<FAST>().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_exists_only_if_its_maker_was_told_so_whenever_redis_fills_up() {
    for delay in 0..32 {
        let (nodes, _player) = with_a_busy_home(release::<FIRST>).await;
        let (maker, game) = (nodes.home().handle(), |_| Game::<FIRST>::open(&nodes.log));
        let (made, ()) = tokio::join!(maker.create(game, Command::Move("a".into())), async {
            sleep(Duration::from_millis(delay)).await;
            nodes.cluster().set_redis_full(true);
        });
        nodes.cluster().set_redis_full(false);
        pass(5).await;
        let rooms = rooms_on(nodes.home()) + rooms_on(nodes.other());
        assert_eq!(rooms, 3 + usize::from(made.is_ok()), "{delay}: {made:?}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_waits_for_its_makers_command_through_an_outage() {
    let (nodes, _player) = with_a_busy_home(release::<FIRST>).await;
    let (maker, game) = (nodes.home().handle(), |_| Game::<FIRST>::open(&nodes.log));
    let (made, ()) = tokio::join!(maker.create(game, Command::Move("a".into())), async {
        while rooms_on(nodes.other()) == 0 {
            sleep(Duration::from_millis(1)).await;
        }
        let (cluster, servers) = (nodes.cluster(), &nodes.servers);
        servers.iter().for_each(|it| cluster.cut_link(it));
        pass(20).await;
        cluster.restore_link(nodes.other());
        pass(1).await;
        cluster.restore_link(nodes.home());
    });
    assert_eq!(made.as_deref(), Ok("a"));
}
