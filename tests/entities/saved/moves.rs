//! Saved rooms in a rollout.

use std::time::Duration;

use oneseat::testing::TestCluster;
use oneseat::{CloseReason, EntityId};
use tokio::time::{Instant, sleep, timeout};

use super::game::*;
use super::{cluster_of, rooms_on, seated, start_on, three_nodes};
use crate::room::{Log, ROOM, Relay, heard};

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_rollout_moves_a_room_between_two_calls() {
    let slow = [release::<FIRST> as _; 3];
    for releases in [slow, [release::<FAST> as _; 3]] {
        let nodes = cluster_of(&releases).await;
        let (device, mut leaving) = seated(nodes.home(), "1").await;
        let (_, mut staying) = seated(nodes.other(), "2").await;

        let mut moves = Vec::new();
        let playing = async {
            for number in 0..20 {
                let began = Instant::now();
                moves.push(number.to_string());
                assert_eq!(
                    play(&mut staying, &number.to_string()).await,
                    moves.join(" ")
                );
                assert!(began.elapsed() < Duration::from_millis(100));
            }
        };
        tokio::join!(playing, async {
            sleep(Duration::from_millis(25)).await;
            nodes.home().drain().await;
        });
        assert_eq!(heard(&mut staying).await, moves);

        leaving.expect_closed(CloseReason::ShuttingDown).await;
        pass(2).await;
        assert!(nodes.home().has_exited().await);
        let mut back = device.via(nodes.third()).join("game").await;
        assert_eq!(
            heard(&mut back).await,
            [format!("back to {}", moves.join(" "))]
        );
        assert_eq!(nodes.log().await, ["moved", "1 away"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_who_returns_during_a_move_is_seated_before_the_hub_hears_of_them() {
    for millis in (0..48).step_by(2) {
        let nodes = three_nodes().await;
        let (device, player) = seated(nodes.home(), "1").await;
        drop(player);
        pass(1).await;
        nodes.home().drain().await;

        sleep(Duration::from_millis(millis)).await;
        let mut player = device.via(nodes.third()).join("game").await;
        let room = player.call("FirstRoom", ()).await;
        assert_eq!(room, Ok(Some(ROOM)), "at {millis} ms");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_who_is_sent_away_goes_on_every_hub_and_is_not_let_back() {
    let with_lobby = |log: &Log| release::<FIRST>(log).hub::<Relay<1>>(log.clone());
    let nodes = cluster_of(&[with_lobby as fn(&Log) -> _; 3]).await;
    let (device, mut game) = seated(nodes.home(), "1").await;
    let mut lobby = device.join("lobby").await;
    let began = Instant::now();
    nodes.home().drain().await;

    game.expect_closed(CloseReason::ShuttingDown).await;
    let refused = device.try_join("game").await.unwrap_err();
    assert_eq!(refused.status, Some(503));
    lobby.expect_closed(CloseReason::ShuttingDown).await;
    assert!(began.elapsed() < Duration::from_secs(1));
    pass(2).await;
    assert!(nodes.home().has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_move_waits_for_the_rooms_writes_and_the_room_goes_on_meanwhile() {
    let nodes = three_nodes().await;
    let _host = seated(nodes.home(), "1").await;
    let (_, mut other) = seated(nodes.other(), "2").await;
    ask(&mut other, Command::Record("a".into(), 3000)).await;
    nodes.home().drain().await;

    assert_eq!(play(&mut other, "b").await, "a b");
    assert_eq!(nodes.log().await, [""; 0]);
    pass(4).await;
    assert_eq!(nodes.log().await, ["stored a", "moved", "1 away"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_stays_until_a_node_comes_that_can_read_it() {
    let nodes = cluster_of(&[release::<NEXT>, release::<FIRST>]).await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    nodes.home().drain().await;
    pass(40).await;
    assert_eq!(play(&mut player, "a").await, "a");
    assert_eq!(heard(&mut player).await, ["a"]);
    assert_eq!(nodes.log().await, ["draining"]);

    let _newer = nodes.cluster().start(release::<NEXT>(&nodes.log)).await;
    pass(3).await;
    assert_eq!(nodes.log().await, ["moved", "1 away"]);
    assert!(nodes.home().has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_with_a_thousand_matches_exits_within_twenty_seconds() {
    let nodes = three_nodes().await;
    let sit = async |number: u64| {
        let mut player = nodes.home().login(&number.to_string()).join("game").await;
        player.call_ok("Sit", (EntityId(number),)).await;
        player
    };
    let _players = futures_util::future::join_all((1..=1000).map(sit)).await;

    nodes.home().drain().await;
    pass(5).await;
    assert!(nodes.home().has_exited().await);
    assert_eq!(nodes.servers.iter().map(rooms_on).sum::<usize>(), 1000);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_move_keeps_the_time_until_the_next_tick() {
    let nodes = cluster_of(&[release::<FIRST>]).await;
    let (server, make) = (nodes.home().handle(), |_| {
        Game::<FIRST>::ticking(&nodes.log)
    });
    server.create(make, Command::Open).await.unwrap();
    let _next = nodes.cluster().start(release::<FIRST>(&nodes.log)).await;
    sleep(TICK / 2).await;
    nodes.home().drain().await;

    sleep(TICK / 2 - Duration::from_secs(1)).await;
    assert_eq!(nodes.log().await, ["moved"]);
    pass(2).await;
    assert_eq!(nodes.log().await, ["tick"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_does_not_wait_for_a_node_that_exits_while_it_is_offered() {
    for (millis, exits, stays) in (0..16).flat_map(|it| [(it, 1, 2), (it, 2, 1)]) {
        let nodes = three_nodes().await;
        let _host = seated(nodes.home(), "1").await;
        let (_, mut player) = seated(&nodes.servers[stays], "2").await;
        nodes.home().drain().await;
        sleep(Duration::from_millis(millis)).await;
        nodes.servers[exits].drain().await;

        let began = Instant::now();
        assert_eq!(play(&mut player, "a").await, "a");
        assert!(
            began.elapsed() < Duration::from_millis(500),
            "at {millis} ms"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_drain_waits_for_the_servers_call_and_then_takes_no_other() {
    let nodes = three_nodes().await;
    let _host = seated(nodes.other(), "1").await;
    let server = nodes.home().handle();
    let play = |text: &str| server.ask::<Game<FIRST>>(ROOM, Command::Move(text.into()));
    nodes.cluster().cut_link(nodes.other());
    let (first, second) = tokio::join!(play("a"), async {
        nodes.home().drain().await;
        pass(3).await;
        nodes.cluster().restore_link(nodes.other());
        play("b").await
    });

    assert_eq!(first.unwrap().unwrap(), "a");
    assert!(second.unwrap_err().to_string().ends_with("shutting down."));
    pass(1).await;
    assert!(nodes.home().has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_who_misses_a_move_and_then_the_end_is_told_that_the_room_is_lost() {
    let nodes = three_nodes().await;
    let (_, mut founder) = seated(nodes.home(), "1").await;
    let (_, mut member) = seated(nodes.other(), "2").await;
    nodes.cluster().cut_link(nodes.other());
    sleep(Duration::from_millis(2600)).await;
    play(&mut founder, "a").await;
    nodes.home().drain().await;
    sleep(Duration::from_millis(400)).await;
    let server = nodes.third().handle();
    server.ask::<Game<FIRST>>(ROOM, Command::Win).await.unwrap();

    nodes.cluster().restore_link(nodes.other());
    sleep(Duration::from_millis(400)).await;
    assert_eq!(heard(&mut member).await, ["a", "lost"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_move_keeps_the_time_that_an_outage_gave_back_to_a_turn() {
    let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    ask(&mut player, Command::StartClock).await;
    let cluster = nodes.cluster();
    nodes.servers.iter().for_each(|it| cluster.cut_link(it));
    pass(20).await;
    nodes.servers.iter().for_each(|it| cluster.restore_link(it));
    pass(2).await;
    nodes.home().drain().await;

    pass(TURN.as_secs() - 4).await;
    assert_eq!(nodes.log().await, ["moved", "1 away"]);
    pass(4).await;
    assert_eq!(nodes.log().await, ["timeout"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_move_that_waits_for_its_shard_and_then_fails_costs_no_call_and_no_turn() {
    for release in [release::<FIRST>, release::<FAST>] {
        let nodes = start_on(TestCluster::new().with_shards(8), &[release; 2]).await;
        let (_, mut player) = seated(nodes.home(), "1").await;
        ask(&mut player, Command::StartClock).await;
        pass(TURN.as_secs() - 6).await;
        let cluster = nodes.cluster();
        let shard = cluster.shard_of(&format!("oneseat:v2:entity:{ROOM}"));
        cluster.stop_shard(shard);
        pass(2).await;

        nodes.home().drain().await;
        let (played, ()) = tokio::join!(play(&mut player, "a"), async {
            pass(10).await;
            nodes.other().drain().await;
            pass(1).await;
            cluster.start_shard(shard);
        });
        assert_eq!(played, "a");
        assert_eq!(heard(&mut player).await, ["a"]);
        pass(5).await;
        assert_eq!(heard(&mut player).await, ["timeout"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cut_during_a_move_keeps_no_member_at_the_old_copy() {
    for delay in 0..30 {
        let nodes = three_nodes().await;
        let (_, founder) = seated(nodes.home(), "1").await;
        let (_, mut member) = seated(nodes.other(), "2").await;
        founder.close().await;
        tokio::join!(nodes.home().drain(), async {
            sleep(Duration::from_millis(delay)).await;
            for node in [nodes.home(), nodes.other()] {
                nodes.cluster().cut_link(node);
                nodes.cluster().restore_link(node);
            }
        });

        let played = timeout(Duration::from_secs(1), play(&mut member, "a")).await;
        assert_eq!(played.ok().as_deref(), Some("a"), "{delay}");
        assert_eq!(heard(&mut member).await, ["a"], "{delay}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_who_misses_two_moves_is_brought_up_to_date() {
    for (missed, expected) in [
        (["", ""], &["c"][..]),
        (["a", ""], &["a", "c"]),
        (["a", "b"], &["a", "back to a b", "c"]),
    ] {
        let nodes = cluster_of(&[release::<FIRST> as _; 4]).await;
        let (stayer, (_, founder)) = (nodes.other(), seated(nodes.home(), "1").await);
        let (_, mut member) = seated(stayer, "2").await;
        founder.close().await;
        nodes.cluster().cut_link(stayer);
        // By now it is offered no room.
        sleep(Duration::from_millis(2600)).await;

        for text in missed {
            let host = nodes.servers.iter().find(|it| rooms_on(it) == 1).unwrap();
            if !text.is_empty() {
                let asked = (host.handle()).ask::<Game<FIRST>>(ROOM, Command::Move(text.into()));
                asked.await.unwrap();
            }
            host.drain().await;
            sleep(Duration::from_millis(400)).await;
        }
        nodes.cluster().restore_link(stayer);
        play(&mut member, "c").await;

        pass(1).await;
        assert_eq!(heard(&mut member).await, expected, "{missed:?}");
    }
}
