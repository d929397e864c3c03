//! Inputs that meet a commit, a store that refuses, or the end of their connection.

use super::game::*;
use super::{cluster_of, seated, three_nodes};
use crate::room::{ROOM, heard};

fn moves(texts: &[&str]) -> Vec<Command> {
    Vec::from_iter(texts.iter().map(|text| Command::Move((*text).into())))
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_input_that_commits_holds_the_later_ones_and_fails_alone() {
    let nodes = three_nodes().await;
    let (_, mut host) = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.other(), "2").await;
    for player in [&mut host, &mut guest] {
        heard(player).await;
        let mut inputs = moves(&["a", "c", "d"]);
        inputs.insert(1, Command::Commit("b".into()));
        inputs.insert(3, Command::Commit("bad".into()));
        player.call_ok("Tell", (inputs,)).await;
        pass(1).await;
        assert_eq!(heard(player).await, ["a", "b", "c", "d"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_last_inputs_of_a_player_who_leaves_still_count() {
    let nodes = three_nodes().await;
    let (_, mut watcher) = seated(nodes.home(), "1").await;
    for server in [nodes.home(), nodes.other()] {
        let (_, mut player) = seated(server, "2").await;
        player.send("Tell", (vec![Command::Commit("a".into())],));
        player.send("Tell", (moves(&["b", "c"]),));
        player.close().await;
        pass(1).await;
        assert_eq!(heard(&mut watcher).await, ["a", "b", "c"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_full_redis_loses_no_input() {
    let nodes = three_nodes().await;
    let (_, mut host) = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.home(), "2").await;
    heard(&mut host).await;
    nodes.cluster().set_redis_full(true);
    pass(2).await;

    host.call_ok("Tell", (moves(&["a"]),)).await;
    pass(1).await;
    assert_eq!(heard(&mut host).await, ["a"]);

    // The command waits for the commit, so one save covers both, and is refused.
    host.send("Tell", (vec![Command::Commit("b".into())],));
    host.send("Tell", (moves(&["c"]),));
    let refused = guest.call::<String>("Ask", (Command::Move("x".into()),));
    assert!(refused.await.unwrap_err().contains("Redis is full"));
    pass(2).await;
    assert_eq!(ask(&mut host, Command::Moves).await, "a b c");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_who_missed_a_move_plays_on_once_the_room_is_on_its_own_node() {
    let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
    let (_, mut host) = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.other(), "2").await;
    nodes.cluster().cut_link(nodes.other());
    play(&mut host, "a").await;
    play(&mut host, "b").await;
    nodes.cluster().kill(nodes.home()).await;
    nodes.cluster().restore_link(nodes.other());
    pass(10).await;

    guest.call_ok("Tell", (moves(&["c"]),)).await;
    pass(1).await;
    assert_eq!(heard(&mut guest).await.last().unwrap(), "c");
    ask(&mut guest, Command::Win).await;
    guest.close().await;
    nodes.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_can_leave_and_sit_again_at_once_in_a_room_that_has_moved_to_its_node() {
    let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
    let _host = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.other(), "2").await;
    nodes.home().drain().await;
    pass(2).await;

    for inputs in [vec![Command::Win, Command::Sit], moves(&["c"])] {
        guest.call_ok("Tell", (inputs,)).await;
        pass(1).await;
    }
    assert_eq!(heard(&mut guest).await, ["won", "c"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_who_left_before_a_crash_can_sit_again_as_the_room_comes_to_its_node() {
    let nodes = cluster_of(&[release::<FIRST> as _; 2]).await;
    let (_, mut host) = seated(nodes.home(), "1").await;
    let (_, mut guest) = seated(nodes.other(), "2").await;
    ask(&mut host, Command::Open).await;
    ask(&mut guest, Command::Win).await;
    nodes.cluster().kill(nodes.home()).await;

    guest.call_ok("Sit", (ROOM,)).await;
    pass(1).await;
    assert!(!heard(&mut guest).await.contains(&"lost".into()));
    guest.close().await;
    assert!(nodes.log().await.contains(&"2 left: ClientClosed".into()));
}
