//! A saved room whose node dies or is cut off, and whose Redis fails.

use std::time::Duration;

use oneseat::testing::TestCluster;
use oneseat::{CloseReason, EntityId};
use tokio::time::{Instant, sleep};

use super::game::*;
use super::{cluster_of, rooms_on, seated, start_on, three_nodes};
use crate::room::{HOLD, ROOM, heard};

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_move_takes_effect_once_whenever_the_node_dies() {
    for (millis, command) in
        (0..12).flat_map(|it| [(it, Command::Move("won".into())), (it, Command::Win)])
    {
        let nodes = three_nodes().await;
        let _host = seated(nodes.home(), "1").await;
        let (_, mut mover) = seated(nodes.other(), "2").await;
        let (_, mut watcher) = seated(nodes.third(), "3").await;

        let call = mover.start_call("Ask", (command,));
        sleep(Duration::from_millis(millis)).await;
        let killed = Instant::now();
        nodes.cluster().kill(nodes.home()).await;
        assert_eq!(
            mover.finish_call(call).await,
            Ok("won".to_owned()),
            "at {millis} ms"
        );
        assert!(killed.elapsed() < Duration::from_secs(8));
        pass(8).await;
        assert_eq!(heard(&mut mover).await, ["won"], "at {millis} ms");
        assert_eq!(heard(&mut watcher).await, ["won"], "at {millis} ms");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_dead_nodes_member_comes_back_through_another_whenever_it_tries() {
    for seconds in [0, 3, 10] {
        let nodes = three_nodes().await;
        let (device, mut player) = seated(nodes.home(), "1").await;
        play(&mut player, "a").await;
        nodes.cluster().kill(nodes.home()).await;

        pass(seconds).await;
        let mut player = device.via(nodes.other()).join("game").await;
        pass(2).await;
        assert_eq!(heard(&mut player).await, ["back to a"], "after {seconds} s");
        assert_eq!(ask(&mut player, Command::Win).await, "a won");
        player.close().await;
        nodes.expect_nothing_left().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn deadlines_fire_with_nobody_calling_and_do_not_count_the_time_down() {
    let nodes = three_nodes().await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    ask(&mut player, Command::StartClock).await;
    nodes.cluster().kill(nodes.home()).await;

    pass(TURN.as_secs() + 4).await;
    assert_eq!(nodes.log().await, ["crashed", "1 away"]);
    pass(4).await;
    assert_eq!(nodes.log().await, ["timeout"]);
    sleep(HOLD).await;
    assert_eq!(nodes.log().await, ["1 left: ClusterLost", "ended: Empty"]);
    nodes.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn nodes_that_race_to_restore_a_room_leave_nothing_of_it_in_redis() {
    let nodes = three_nodes().await;
    let _host = seated(nodes.home(), "1").await;
    let (_, mut player) = seated(nodes.other(), "2").await;
    let _rival = seated(nodes.third(), "3").await;
    nodes.cluster().kill(nodes.home()).await;

    ask(&mut player, Command::Win).await;
    pass(3).await;
    let mut left = nodes.cluster().lasting_keys();
    left.retain(|key| key.contains(":entit"));
    assert_eq!(left, [""; 0]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_copy_that_was_cut_off_never_acts_again() {
    let nodes = three_nodes().await;
    let (_, mut cut_off) = seated(nodes.home(), "1").await;
    let (_, mut other) = seated(nodes.other(), "2").await;
    nodes.cluster().pause_link(nodes.home());
    let _ = cut_off.start_call("Ask", (Command::Record("stale".into(), 0),));

    assert_eq!(play(&mut other, "a").await, "a");
    nodes.cluster().restore_link(nodes.home());
    pass(10).await;
    assert_eq!(play(&mut other, "b").await, "a b");
    assert_eq!(heard(&mut other).await, ["a", "b"]);
    assert_eq!(heard(&mut cut_off).await, [""; 0]);
    cut_off.expect_closed(CloseReason::ClusterLost).await;
    assert_eq!(nodes.log().await, ["crashed", "1 away"]);
    assert_eq!(nodes.servers.iter().map(rooms_on).sum::<usize>(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_move_takes_effect_once_through_a_short_cut_of_either_node() {
    for (millis, node) in (0..12).flat_map(|it| [(it, 0), (it, 1)]) {
        let nodes = three_nodes().await;
        let _host = seated(nodes.home(), "1").await;
        let (_, mut mover) = seated(nodes.other(), "2").await;

        let call = mover.start_call("Ask", (Command::Win,));
        sleep(Duration::from_millis(millis)).await;
        nodes.cluster().cut_link(&nodes.servers[node]);
        pass(1).await;
        nodes.cluster().restore_link(&nodes.servers[node]);
        assert_eq!(
            mover.finish_call(call).await,
            Ok("won".to_owned()),
            "node {node} at {millis} ms"
        );
        assert_eq!(
            heard(&mut mover).await,
            ["won"],
            "node {node} at {millis} ms"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_is_written_back_when_redis_loses_it() {
    let nodes = three_nodes().await;
    let _host = seated(nodes.home(), "1").await;
    let (_, mut other) = seated(nodes.other(), "2").await;
    play(&mut other, "a").await;
    nodes.cluster().restart_redis();
    pass(10).await;

    nodes.cluster().kill(nodes.home()).await;
    assert_eq!(play(&mut other, "b").await, "a b");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_has_ended_does_not_come_back_with_older_data() {
    let nodes = three_nodes().await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    nodes.cluster().save_redis();
    ask(&mut player, Command::Win).await;
    pass(1).await;
    nodes.cluster().rewind_redis();
    pass(10).await;

    let moves = nodes
        .other()
        .handle()
        .ask::<Game<FIRST>>(ROOM, Command::Moves)
        .await;
    assert_eq!(moves, Ok(None));
    assert_eq!(nodes.log().await, ["ended: Empty"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_cluster_whose_nodes_were_all_killed_goes_on() {
    let nodes = three_nodes().await;
    let (device, mut player) = seated(nodes.home(), "1").await;
    play(&mut player, "a").await;
    for node in &nodes.servers {
        nodes.cluster().kill(node).await;
    }
    pass(600).await;

    let node = nodes.cluster().start(release::<FIRST>(&nodes.log)).await;
    let mut player = device.via(&node).join("game").await;
    pass(10).await;
    assert_eq!(heard(&mut player).await, ["back to a"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_full_redis_fails_the_step_and_loses_nothing() {
    let nodes = three_nodes().await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    play(&mut player, "a").await;
    nodes.cluster().set_redis_full(true);
    pass(2).await;

    let refused = player
        .call::<String>("Ask", (Command::Record("b".into(), 0),))
        .await;
    assert!(refused.unwrap_err().contains("Redis is full"));
    assert_eq!(ask(&mut player, Command::Moves).await, "a");
    nodes.cluster().set_redis_full(false);
    pass(5).await;
    assert_eq!(play(&mut player, "c").await, "a c");
    assert_eq!(heard(&mut player).await, ["a", "c"]);
    assert_eq!(nodes.log().await, ["crashed"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_outage_uses_up_no_turn_and_no_hold_time() {
    let nodes = three_nodes().await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    ask(&mut player, Command::StartClock).await;
    drop(player);
    pass(13).await;
    nodes
        .servers
        .iter()
        .for_each(|node| nodes.cluster().cut_link(node));
    pass(20).await;
    nodes
        .servers
        .iter()
        .for_each(|node| nodes.cluster().restore_link(node));

    pass(TURN.as_secs() - 14).await;
    assert_eq!(nodes.log().await, ["1 away"]);
    pass(HOLD.as_secs() - TURN.as_secs()).await;
    assert_eq!(nodes.log().await, ["timeout"]);
    pass(4).await;
    assert_eq!(
        nodes.log().await,
        ["1 left: ConnectionLost", "ended: Empty"]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_turn_stands_still_while_a_move_waits_for_the_rooms_shard() {
    let nodes = start_on(TestCluster::new().with_shards(8), &[release::<FIRST>]).await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    ask(&mut player, Command::StartClock).await;
    pass(TURN.as_secs() - 5).await;
    let cluster = nodes.cluster();
    let shard = cluster.shard_of(&format!("oneseat:v2:entity:{ROOM}"));
    assert_ne!(shard, cluster.shard_of("{home}"));

    cluster.stop_shard(shard);
    pass(1).await;
    tokio::join!(play(&mut player, "a"), async {
        pass(15).await;
        cluster.start_shard(shard);
    });
    pass(3).await;
    assert_eq!(heard(&mut player).await, ["a"]);
    pass(2).await;
    assert_eq!(heard(&mut player).await, ["timeout"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_whose_node_is_cut_off_hears_every_last_move_of_a_game_that_ends() {
    for drains in [false, true] {
        let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
        let (_, mut host) = seated(nodes.home(), "1").await;
        let (_, mut guest) = seated(nodes.other(), "2").await;
        nodes.cluster().cut_link(nodes.other());
        play(&mut host, "a").await;
        ask(&mut host, Command::Win).await;
        host.close().await;
        if drains {
            nodes.home().drain().await;
        }
        pass(2).await;
        nodes.cluster().restore_link(nodes.other());
        pass(2).await;

        assert_eq!(heard(&mut guest).await, ["a", "won"], "{drains}");
        assert_eq!(nodes.home().has_exited().await, drains);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_that_is_repeated_after_a_game_has_ended_repeats_none_of_its_moves() {
    let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
    let (_, mut host) = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.other(), "2").await;
    ask(&mut host, Command::Open).await;
    ask(&mut guest, Command::Win).await;
    assert_eq!(heard(&mut guest).await, ["won"]);

    // The room's node does not hear the call, and no longer has the room when it is repeated.
    nodes.cluster().cut_link(nodes.home());
    let asked = guest.call::<Option<String>>("Ask", (Command::Moves,));
    let (answer, ()) = tokio::join!(asked, async {
        pass(1).await;
        nodes.home().drain().await;
        nodes.cluster().restore_link(nodes.home());
    });
    assert_eq!(answer.unwrap().unwrap(), "won");
    assert_eq!(heard(&mut guest).await, [""; 0]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn rooms_on_other_shards_go_on_if_one_stays_away_after_a_loss_of_data() {
    let nodes = start_on(TestCluster::new().with_shards(8), &[release::<FIRST>]).await;
    let (_, mut player) = seated(nodes.home(), "1").await;
    let cluster = nodes.cluster();
    let shard = cluster.shard_of(&format!("oneseat:v2:entity:{ROOM}"));
    cluster.flush_redis();
    cluster.stop_shard(shard);
    pass(40).await;
    player.call_ok("Sit", (EntityId(1),)).await;

    cluster.start_shard(shard);
    assert_eq!(play(&mut player, "a").await, "a");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_learns_of_its_death_from_the_others_drops_the_rooms_that_they_took() {
    let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
    let (_, mut founder) = seated(nodes.home(), "1").await;
    ask(&mut founder, Command::Open).await;
    founder.close().await;
    pass(1).await;
    nodes.cluster().cut_link(nodes.home());
    let (server, command) = (nodes.other().handle(), Command::Move("a".into()));
    server.ask::<Game<FIRST>>(ROOM, command).await.unwrap();
    nodes.cluster().cut_link(nodes.other());
    nodes.cluster().restart_redis();
    nodes.cluster().restore_link(nodes.home());
    pass(1).await;
    nodes.cluster().restore_link(nodes.other());
    pass(5).await;

    let server = nodes.home().handle();
    let moves = server.ask::<Game<FIRST>>(ROOM, Command::Moves).await;
    assert_eq!(moves.unwrap().unwrap(), "a");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_calls_events_come_before_its_answer_though_it_removes_its_caller() {
    for delay in 0..12 {
        let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
        let (_, mut host) = seated(nodes.home(), "1").await;
        let (_, mut guest) = seated(nodes.other(), "2").await;
        ask(&mut host, Command::Open).await;
        let _call = guest.start_call("Ask", (Command::Win,));
        sleep(Duration::from_millis(delay)).await;
        nodes.cluster().cut_link(nodes.other());
        nodes.cluster().restore_link(nodes.other());
        pass(1).await;

        let text = String::from_utf8(guest.take_bytes().await).unwrap();
        let (event, answer) = (text.find("Heard").unwrap(), text.rfind("result").unwrap());
        assert!(event < answer, "{delay}: {text}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_player_who_leaves_in_a_cut_of_either_node_has_left_when_it_is_over() {
    for node in 0..2 {
        let nodes = three_nodes().await;
        let _host = seated(nodes.home(), "1").await;
        let (_, player) = seated(nodes.other(), "2").await;
        nodes.cluster().cut_link(&nodes.servers[node]);
        tokio::join!(player.close(), async {
            pass(1).await;
            nodes.cluster().restore_link(&nodes.servers[node]);
        });
        pass(1).await;
        assert_eq!(nodes.log().await, ["2 left: ClientClosed"], "node {node}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_room_that_comes_back_learns_which_members_have_given_it_up() {
    let nodes = three_nodes().await;
    let _host = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.other(), "2").await;
    nodes.cluster().cut_link(nodes.home());
    nodes.cluster().restart_redis();
    pass(9).await;
    assert_eq!(heard(&mut guest).await, ["lost"]);

    nodes.cluster().restore_link(nodes.home());
    pass(2).await;
    assert!(nodes.log().await.contains(&"2 away".into()));
}
