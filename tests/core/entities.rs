//! Entities and their members.

use oneseat::testing::{Client, TestServer};

use crate::probe::*;

/// A table with users 1 and 13 at it.
pub async fn table_for_two(server: &TestServer) -> (u64, Client, Client) {
    let (mut host, mut guest) = (
        server.login("1").join("a").await,
        server.login(USER).join("a").await,
    );
    let table = host.call("Create", (Command::Sit,)).await.unwrap();
    guest.call_ok("Ask", (table, Command::Sit)).await;
    assert_eq!(heard(&mut host).await, ["13 sat"]);
    (table, host, guest)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displaced_member_leaves_once_and_before_its_successor_sits() {
    let (server, _) = start().await;
    let (table, mut host, guest) = table_for_two(&server).await;

    let mut successor = server.login(USER).join("a").await;
    assert_eq!(successor.call("Table", ()).await, Ok(None::<u64>));
    successor.call_ok("Ask", (table, Command::Sit)).await;
    guest.close().await;
    assert_eq!(heard(&mut host).await, ["13 left", "13 sat"]);
    assert_eq!(successor.call("Table", ()).await, Ok(Some(table)));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_entity_ends_with_its_last_member() {
    let (server, _) = start().await;
    let (table, mut host, guest) = table_for_two(&server).await;
    host.call_ok("Ask", (table, Command::Stand)).await;
    assert_eq!(host.call("Table", ()).await, Ok(None::<u64>));
    guest.close().await;
    assert_eq!(
        host.call("Ask", (table, Command::Sit)).await,
        Ok(None::<u64>)
    );

    assert!(
        refusal(&mut host, "Create", (Command::Refuse,))
            .await
            .ends_with("HubException: no")
    );
    host.close().await;
    server.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_entity_is_invisible_to_other_hubs() {
    let (server, _) = start().await;
    let (table, _host, _guest) = table_for_two(&server).await;
    let mut stranger = server.login("2").join("b").await;
    assert_eq!(
        stranger.call("Ask", (table, Command::Sit)).await,
        Ok(None::<u64>)
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_timer_fires_once_at_its_deadline() {
    let (server, _) = start().await;
    let (table, mut host, _guest) = table_for_two(&server).await;
    host.call_ok("Ask", (table, Command::Alarm)).await;
    server.advance(seconds(4)).await;
    host.expect_no_events().await;
    server.advance(seconds(20)).await;
    assert_eq!(heard(&mut host).await, ["alarm"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn members_of_an_entity_that_panics_are_told_and_freed() {
    let (server, _) = start().await;
    let (table, mut host, mut guest) = table_for_two(&server).await;
    refusal(&mut host, "Ask", (table, Command::Panic)).await;
    for member in [&mut host, &mut guest] {
        assert_eq!(heard(member).await, ["table lost"]);
        assert_eq!(member.call("Table", ()).await, Ok(None::<u64>));
    }
    assert!(server.metrics().contains("oneseat_rooms 0\n"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn on_an_exempt_hub_a_users_newer_connection_takes_the_olders_place() {
    let hub = oneseat::Server::new(oneseat::Config::default()).hub::<Probe<3>>(Trace::default());
    let server = TestServer::start(hub).await;
    let mut host = server.login("1").join("open").await;
    let mut older = server.login(USER).join("open").await;
    let mut newer = server.login(USER).join("open").await;
    let table: u64 = host.call("Create", (Command::Sit,)).await.unwrap();
    older.call_ok("Ask", (table, Command::Sit)).await;
    newer.call_ok("Ask", (table, Command::Sit)).await;

    assert_eq!(heard(&mut host).await, ["13 sat", "13 left", "13 sat"]);
    assert_eq!(heard(&mut older).await, ["table lost"]);
    assert!(
        refusal(&mut older, "Ask", (table, Command::Sit))
            .await
            .ends_with(NOT_VALID)
    );
}
