//! A drain ends, and cuts no work.

use oneseat::testing::TestCluster;
use oneseat::{CloseReason, Config};
use serde_json::json;
use tokio::time::Instant;

use crate::entities::table_for_two;
use crate::probe::*;

const UNNAMED: (Option<&str>,) = (None,);

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_empty_server_exits_at_once() {
    let (server, _) = start().await;
    assert!(!server.has_exited().await);
    server.drain().await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_drain_refuses_new_users_and_keeps_the_rule_for_the_others() {
    let (server, _) = start().await;
    let mut desktop = server.login(USER).join("a").await;
    let mut upgraded = server.login("15").negotiate("a").upgrade().await.unwrap();
    server.drain().await;

    let refused = server.login("14").try_join("a").await.unwrap_err();
    assert_eq!(
        (refused.status, &*refused.reason),
        (Some(503), "Server is shutting down.")
    );
    upgraded.send_bytes(b"{\"protocol\":\"json\",\"version\":1}\x1e");
    assert_eq!(
        upgraded.take_bytes().await,
        b"{\"error\":\"Server is shutting down.\"}\x1e"
    );

    let mut laptop = server.login(USER).join("b").await;
    desktop.expect_closed(CloseReason::Displaced).await;
    laptop.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_idle_user_is_told_then_closed_and_the_server_exits() {
    let (server, _) = start().await;
    let mut clients = server.login(USER).join_all_hubs().await;
    let began = Instant::now();
    server.drain().await;
    for client in &mut clients {
        assert_eq!(heard(client).await, ["ServerShuttingDown"]);
    }
    for client in &mut clients {
        client.expect_closed(CloseReason::ShuttingDown).await;
    }
    assert!((15..=16).contains(&began.elapsed().as_secs()));
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn work_keeps_all_of_a_users_connections_until_it_ends() {
    let (server, _) = start().await;
    let mut clients = server.login(USER).join_all_hubs().await;
    clients[0].call_ok("Begin", UNNAMED).await;
    server.drain().await;
    server.advance(seconds(600)).await;
    assert_eq!(clients[2].call("Add", (1, 2)).await, Ok(3));
    assert!(!server.has_exited().await);

    clients[0].call_ok("End", ()).await;
    clients[2].expect_closed(CloseReason::ShuttingDown).await;
    assert!(server.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn work_that_begins_on_another_node_just_after_a_user_is_let_go_keeps_them() {
    let cluster = TestCluster::new();
    let old = cluster
        .start(probes(Config::default(), &Trace::default()))
        .await;
    let next = cluster
        .start(probes(Config::default(), &Trace::default()))
        .await;
    let device = old.login(USER);
    let mut here = device.join("a").await;
    let mut there = device.via(&next).join("b").await;
    old.drain().await;
    refusal(&mut here, "Begin", UNNAMED).await;

    there.call_ok("Begin", UNNAMED).await;
    old.advance(seconds(60)).await;
    assert_eq!(here.call("Add", (1, 2)).await, Ok(3));
    there.call_ok("End", ()).await;
    here.expect_closed(CloseReason::ShuttingDown).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn interrupted_work_is_resumed_even_after_a_deliberate_close() {
    let (server, _) = start().await;
    let device = server.login(USER);
    let (mut playing, mut other_hub) = (device.join("a").await, device.join("b").await);
    playing.call_ok("Begin", ("score 7",)).await;
    server.drain().await;
    playing.close().await;

    let mut back = device.join("a").await;
    back.call_ok("Begin", ("score 7",)).await;
    other_hub.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_idle_user_who_is_refused_new_work_is_let_go_on_every_hub_at_once() {
    for (method, arguments) in [("Begin", json!(["score 8"])), ("Create", json!(["Sit"]))] {
        let (server, _) = start().await;
        let mut clients = server.login(USER).join_all_hubs().await;
        server.drain().await;

        let began = Instant::now();
        assert!(
            refusal(&mut clients[0], method, arguments)
                .await
                .ends_with(SHUTTING_DOWN)
        );
        for client in &mut clients {
            client.expect_closed(CloseReason::ShuttingDown).await;
        }
        assert_eq!(began.elapsed().as_secs(), 0);
        assert!(server.has_exited().await);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_working_user_is_refused_at_the_hubs_pace_and_let_go_when_the_work_ends() {
    let (server, _) = start().await;
    let mut clients = server.login(USER).join_all_hubs().await;
    clients[0].call_ok("Begin", UNNAMED).await;
    server.drain().await;

    let began = Instant::now();
    for (hub, waited) in [(0, 0), (1, 2)] {
        let error = refusal(&mut clients[hub], "Create", (Command::Sit,)).await;
        assert!(error.ends_with(SHUTTING_DOWN));
        assert_eq!(began.elapsed().as_secs(), waited);
    }
    clients[2].expect_open().await;

    clients[0].call_ok("End", ()).await;
    clients[2].expect_closed(CloseReason::ShuttingDown).await;
    assert!(began.elapsed() <= seconds(4));
    assert_eq!(heard(&mut clients[2]).await, ["ServerShuttingDown"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_idle_user_who_reconnects_one_hub_after_the_notice_is_sent_elsewhere_on_all() {
    let (server, _) = start().await;
    let device = server.login(USER);
    let (obedient, mut other_hub) = (device.join("a").await, device.join("b").await);
    server.drain().await;

    obedient.close().await;
    assert_eq!(device.try_join("a").await.unwrap_err().status, Some(503));
    other_hub.expect_closed(CloseReason::ShuttingDown).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_working_users_other_hubs_are_told_only_a_while_after_the_work_ends() {
    let (server, _) = start().await;
    let mut clients = server.login(USER).join_all_hubs().await;
    clients[0].call_ok("Begin", UNNAMED).await;
    server.drain().await;
    assert_eq!(heard(&mut clients[0]).await, ["ServerShuttingDown"]);
    server.advance(seconds(60)).await;
    clients[1].expect_no_events().await;

    clients[0].call_ok("End", ()).await;
    server.advance(seconds(3)).await;
    clients[1].expect_no_events().await;
    server.advance(seconds(3)).await;
    assert_eq!(heard(&mut clients[1]).await, ["ServerShuttingDown"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_connection_that_comes_back_is_not_told_at_once() {
    let (server, _) = start().await;
    let device = server.login(USER);
    let _present = device.join("a").await;
    server.drain().await;

    let mut back = device.join("b").await;
    server.advance(seconds(9)).await;
    back.expect_no_events().await;
    server.advance(seconds(2)).await;
    assert_eq!(heard(&mut back).await, ["ServerShuttingDown"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn notices_go_out_in_batches() {
    let (server, _) = start().await;
    let mut clients = Vec::new();
    for user in 0..101 {
        clients.push(server.login(&format!("{user:03}")).join("a").await);
    }
    server.drain().await;
    assert_eq!(heard(&mut clients[100]).await, ["ServerShuttingDown"]);
    clients[0].expect_no_events().await;
    clients[0].expect_event::<()>("ServerShuttingDown").await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_entity_holds_the_drain_until_the_timeout() {
    let (server, _) = start_with(|config| config.drain_timeout = seconds(600)).await;
    let (_, mut host, mut guest) = table_for_two(&server).await;
    server.drain().await;
    server.advance(seconds(590)).await;
    assert_eq!(
        heard(&mut host).await,
        ["ServerShuttingDown", "10 minutes left"]
    );
    // A member's next piece of work is not new.
    guest.call_ok("Begin", UNNAMED).await;
    assert!(!server.has_exited().await);

    host.expect_closed(CloseReason::ShuttingDown).await;
    assert!(server.has_exited().await);
}
