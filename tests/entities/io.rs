//! Reads, writes in order, and events that wait for a commit.

use std::time::Duration;

use tokio::time::Instant;

use crate::room::*;
use crate::{Nodes, alone_and_in_a_cluster, seconds};

fn commit(row: &str, millis: u64) -> Command {
    Command::Commit(row.into(), millis)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_read_delays_no_command_and_is_dropped_when_the_entity_ends() {
    let nodes = Nodes::one().await;
    let mut player = seated(nodes.home(), "1").await;
    ask(&mut player, Command::Read(1000)).await.unwrap();
    ask(&mut player, Command::Say("meanwhile".into()))
        .await
        .unwrap();
    nodes.home().advance(seconds(1)).await;
    assert_eq!(heard(&mut player).await, ["meanwhile", "read"]);

    ask(&mut player, Command::Read(1000)).await.unwrap();
    ask(&mut player, Command::Stand).await.unwrap();
    nodes.home().advance(seconds(2)).await;
    assert_eq!(nodes.log().await, ["stored read", "ended: Empty"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn writes_keep_their_order_past_one_that_fails_or_panics() {
    let nodes = Nodes::one().await;
    let mut player = seated(nodes.home(), "1").await;
    for (row, millis) in [("slow", 900), ("bad", 0), ("panic", 0), ("quick", 1)] {
        ask(&mut player, Command::Write(row.into(), millis))
            .await
            .unwrap();
    }
    assert_eq!(nodes.log().await, [""; 0]);

    ask(&mut player, commit("last", 0)).await.unwrap();
    assert_eq!(
        nodes.log().await,
        ["stored slow", "stored quick", "stored last"]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_commit_holds_events_the_reply_and_later_commands_of_its_entity_alone() {
    alone_and_in_a_cluster(async |nodes| {
        let mut host = seated(nodes.home(), "1").await;
        let mut guest = seated(nodes.other(), "2").await;
        let adding = guest.start_call("Ask", (commit("item", 2000),));
        assert_eq!(heard(&mut host).await, [""; 0]);
        let saying = host.start_call("Ask", (Command::Say("later".into()),));
        open(nodes.home(), &nodes.log, 9.into(), "hall")
            .await
            .unwrap();
        assert_eq!(heard(&mut host).await, [""; 0]);

        assert_eq!(guest.finish_call(adding).await, Ok("item".to_owned()));
        assert_eq!(nodes.log.take(), ["stored item"]);
        assert_eq!(host.finish_call(saying).await, Ok("done".to_owned()));
        for member in [&mut host, &mut guest] {
            assert_eq!(heard(member).await, ["added item", "saved", "later"]);
        }
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_commit_that_fails_panics_or_is_late_announces_nothing_and_fails_its_call() {
    alone_and_in_a_cluster(async |nodes| {
        let _host = seated(nodes.home(), "1").await;
        let mut guest = seated(nodes.other(), "2").await;
        for (row, millis, error) in [
            ("bad", 10, "HubException: not stored"),
            ("panic", 10, "on the server."),
            ("late", 60_000, "on the server."),
        ] {
            let refusal = ask(&mut guest, commit(row, millis)).await.unwrap_err();
            assert!(refusal.ends_with(error), "{refusal}");
            assert_eq!(heard(&mut guest).await, ["undone"]);
        }
        ask(&mut guest, commit("next", 10)).await.unwrap();
        nodes.home().advance(seconds(60)).await;
        assert_eq!(nodes.log().await, ["stored next"]);
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_commit_that_runs_out_behind_a_slow_write_is_never_made() {
    let nodes = Nodes::one().await;
    let mut player = seated(nodes.home(), "1").await;
    ask(&mut player, Command::Write("slow".into(), 8000))
        .await
        .unwrap();
    ask(&mut player, commit("stale", 0)).await.unwrap_err();
    ask(&mut player, commit("next", 0)).await.unwrap();
    assert_eq!(nodes.log().await, ["stored slow", "stored next"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_first_member_can_be_admitted_after_a_commit() {
    alone_and_in_a_cluster(async |nodes| {
        let mut players = Vec::new();
        for (server, user) in [(nodes.home(), "1"), (nodes.other(), "2")] {
            let mut player = server.login(user).join("game").await;
            player
                .call_ok("Enter", (false, Command::SitAfter(500)))
                .await;
            assert_eq!(room_of(&mut player).await, Some(ROOM));
            players.push(player);
        }
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displacement_waits_for_the_commit_of_its_last_call_and_leaves_no_member_behind() {
    alone_and_in_a_cluster(async |nodes| {
        let host = seated(nodes.home(), "1").await;
        let mut desktop = nodes.other().login("2").join("game").await;
        let _sitting = desktop.start_call("Ask", (Command::SitAfter(4000),));
        nodes.log().await;

        let start = Instant::now();
        let mut laptop = nodes.third().login("2").join("game").await;
        assert!(start.elapsed() > Duration::from_millis(3500));
        assert_eq!(ask(&mut laptop, Command::Who).await.unwrap(), "1");
        assert_eq!(nodes.log().await, ["stored seat", "2 left game: Displaced"]);
        drop((host, desktop, laptop));
        nodes.expect_nothing_left().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_entity_whose_writes_pile_up_refuses_commands_and_loses_no_write() {
    let nodes = Nodes::one().await;
    open(nodes.home(), &nodes.log, ROOM, "hall").await.unwrap();
    let ask = |command| nodes.home().handle().ask::<Room>(ROOM, command);
    for row in 0..1000 {
        ask(Command::Write(row.to_string(), 10)).await.unwrap();
    }
    let refusal = ask(Command::Who).await.unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "HubException: The room is busy. Try again."
    );

    nodes.home().advance(seconds(12)).await;
    ask(Command::Who).await.unwrap();
    let rows = Vec::from_iter((0..1000).map(|row| format!("stored {row}")));
    assert_eq!(nodes.log().await, rows);
}
