//! A seat that is held for a dropped member. In a cluster the room is on one node, the member on a
//! second, and they come back through a third.

use std::time::Duration;

use oneseat::actix_web::test::TestRequest;
use oneseat::testing::{Client, Device, TestServer};
use oneseat::{CloseReason, Config, SecondLogin};

use crate::room::*;
use crate::{Nodes, alone_and_in_a_cluster, seconds};

async fn sit(device: &Device) -> Client {
    let mut client = device.join("game").await;
    client.call_ok("Enter", (true, Command::Sit)).await;
    client
}

/// A host in a room that holds seats, and the phone of user 2, who is away from it.
async fn with_one_away(nodes: &Nodes) -> (Client, Device) {
    let host = sit(&nodes.home().login("1")).await;
    let phone = nodes.other().login("2");
    drop(sit(&phone).await);
    assert_eq!(nodes.log().await, ["2 away"]);
    (host, phone.via(nodes.third()))
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_same_instance_has_its_seat_back_as_it_connects_time_after_time() {
    alone_and_in_a_cluster(async |nodes| {
        let (mut host, mut phone) = with_one_away(nodes).await;
        for server in [nodes.third(), nodes.home(), nodes.other()] {
            assert_eq!(ask(&mut host, Command::Who).await.unwrap(), "1 2?");
            ask(&mut host, Command::Say("missed".into())).await.unwrap();
            server.advance(HOLD - seconds(1)).await;

            phone = phone.via(server);
            let mut back = phone.join("game").await;
            assert_eq!(room_of(&mut back).await, Some(ROOM));
            ask(&mut host, Command::Say("hi".into())).await.unwrap();
            assert_eq!(heard(&mut back).await, ["welcome back", "hi"]);
            drop(back);
            assert_eq!(nodes.log().await, ["2 back", "2 away"]);
        }
        host.close().await;
        nodes.home().advance(HOLD).await;
        nodes.expect_nothing_left().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_busy_room_keeps_nobody_from_their_seat_in_another() {
    alone_and_in_a_cluster(async |nodes| {
        let mut host = sit(&nodes.home().login("1")).await;
        let phone = nodes.other().login("2");
        let mut client = sit(&phone).await;
        client.call_ok("EnterAnother", ()).await;
        let latest = room_of(&mut client).await;
        drop(client);
        assert_eq!(nodes.log().await, ["2 away", "2 away"]);
        host.send("Ask", (Command::Commit("row".into(), 1_000),));
        assert_eq!(nodes.log().await, [""; 0]);

        let mut back = phone.via(nodes.third()).join("game").await;
        assert_eq!(nodes.log().await, ["2 back"]);
        assert_eq!(room_of(&mut back).await, latest);
        assert_eq!(nodes.log().await, ["stored row", "2 back"]);
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_seat_that_a_last_call_takes_is_the_successors_as_it_connects() {
    for (old, new) in (0..9).map(|it| (it / 3, it % 3)) {
        let nodes = Nodes::three().await;
        let _host = sit(&nodes.home().login("1")).await;
        let phone = nodes.servers[old].login("2");
        let mut client = phone.join("game").await;
        client.send("EnterAfter", (200,));
        client.expect_open().await;

        let mut successor = phone.via(&nodes.servers[new]).join("game").await;
        assert_eq!(room_of(&mut successor).await, Some(ROOM), "{old} to {new}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_who_drops_while_its_node_catches_up_stays_away() {
    for delay in (1_600..2_400).step_by(80) {
        let nodes = Nodes::three().await;
        let _host = sit(&nodes.home().login("1")).await;
        let member = sit(&nodes.other().login("2")).await;
        nodes.cluster().cut_link(nodes.home());
        nodes.cluster().cut_link(nodes.other());
        nodes.cluster().restore_link(nodes.other());
        nodes.home().advance(Duration::from_millis(delay)).await;
        drop(member);
        nodes.home().advance(Duration::from_millis(100)).await;
        nodes.cluster().restore_link(nodes.home());
        nodes.home().advance(seconds(3)).await;

        assert_eq!(nodes.log().await, ["2 away"], "{delay}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_rooms_only_member_reconnects_before_the_drop_is_noticed() {
    alone_and_in_a_cluster(async |nodes| {
        let phone = nodes.home().login("1");
        let mut old = sit(&phone).await;
        old.freeze();

        let mut new = phone.via(nodes.other()).join("game").await;
        assert_eq!(room_of(&mut new).await, Some(ROOM));
        assert_eq!(nodes.log().await, ["1 away", "1 back"]);
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_seat_runs_out_with_the_reason_for_the_drop() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, phone) = with_one_away(nodes).await;
        let _another_hub = phone.join("lobby").await;
        nodes.home().advance(HOLD - seconds(1)).await;
        assert_eq!(nodes.log().await, [""; 0]);
        nodes.home().advance(seconds(1)).await;
        assert_eq!(nodes.log().await, ["2 left game: ConnectionLost"]);
        assert_eq!(room_of(&mut phone.join("game").await).await, None);
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn no_seat_is_held_for_one_who_closes_or_whom_the_room_declines() {
    alone_and_in_a_cluster(async |nodes| {
        let host = sit(&nodes.home().login("1")).await;
        drop(sit(&nodes.other().login("unwanted")).await);
        assert_eq!(nodes.log().await, ["unwanted away"]);
        host.close().await;
        assert_eq!(
            nodes.log().await,
            ["1 left game: ClientClosed", "ended: Empty"]
        );
        nodes.expect_nothing_left().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displacement_on_any_hub_ends_the_seat_and_the_one_who_was_away_is_told() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, phone) = with_one_away(nodes).await;
        let mut laptop = nodes.other().login("2").join("lobby").await;
        assert_eq!(nodes.log().await, ["2 left game: Displaced"]);

        let mut back = phone.join("game").await;
        back.expect_closed(CloseReason::Displaced).await;
        laptop.expect_open().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_connected_member_who_is_displaced_leaves_once() {
    alone_and_in_a_cluster(async |nodes| {
        let host = sit(&nodes.home().login("1")).await;
        let desktop = sit(&nodes.other().login("2")).await;
        let laptop = sit(&nodes.third().login("2")).await;
        assert_eq!(nodes.log().await, ["2 left game: Displaced"]);
        for client in [host, desktop, laptop] {
            client.close().await;
        }
        nodes.expect_nothing_left().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_kick_ends_the_seat_and_the_one_who_was_away_is_told_once() {
    alone_and_in_a_cluster(async |nodes| {
        let (host, phone) = with_one_away(nodes).await;
        nodes.other().kick("2").await;
        assert_eq!(nodes.log().await, ["2 left game: Kicked"]);

        let mut told = phone.join("game").await;
        told.expect_closed(CloseReason::Kicked).await;
        let mut again = phone.join("game").await;
        assert_eq!(room_of(&mut again).await, None);
        drop((again, told));
        host.close().await;
        nodes.expect_nothing_left().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn one_who_was_kicked_while_away_displaces_nobody() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, phone) = with_one_away(nodes).await;
        nodes.other().kick("2").await;
        let mut laptop = nodes.other().login("2").join("game").await;

        let mut back = phone.join("game").await;
        back.expect_closed(CloseReason::Displaced).await;
        laptop.expect_open().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_kick_that_is_never_told_holds_no_drain() {
    alone_and_in_a_cluster(async |nodes| {
        let (host, _) = with_one_away(nodes).await;
        nodes.other().kick("2").await;
        host.close().await;
        nodes.home().drain().await;
        nodes.home().advance(seconds(2)).await;
        assert!(nodes.home().has_exited().await);
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_ban_ends_the_seat() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, phone) = with_one_away(nodes).await;
        let ban = TestRequest::put().uri("/users/2/ban");
        assert_eq!(nodes.other().admin_request(ban).await.status, 200);
        assert_eq!(nodes.log().await, ["2 left game: Banned"]);
        assert_eq!(phone.try_join("game").await.unwrap_err().status, Some(403));
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_ban_ends_the_seat_on_a_node_that_was_cut_off_when_it_was_made() {
    let nodes = Nodes::three().await;
    let _seated = with_one_away(&nodes).await;
    nodes.cluster().cut_link(nodes.home());
    let ban = TestRequest::put().uri("/users/2/ban");
    nodes.other().admin_request(ban).await;
    nodes.cluster().restore_link(nodes.home());
    nodes.home().advance(seconds(15)).await;
    assert_eq!(nodes.log().await, ["2 left game: Banned"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn revoking_the_latest_token_ends_the_seat_and_an_earlier_one_does_not() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, mut phone) = with_one_away(nodes).await;
        for jti in ["old", "new"] {
            phone = phone.with_new_token(serde_json::json!({"jti": jti}));
            drop(phone.join("game").await);
            assert_eq!(nodes.log().await, ["2 back", "2 away"]);
        }
        for (jti, log) in [("old", None), ("new", Some("2 left game: TokenRevoked"))] {
            let revoke = TestRequest::put().uri(&format!("/tokens/{jti}/revocation"));
            assert_eq!(nodes.other().admin_request(revoke).await.status, 200);
            assert_eq!(nodes.log().await, Vec::from_iter(log));
        }
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_token_that_its_issuer_revokes_ends_the_seat_too() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, phone) = with_one_away(nodes).await;
        let phone = phone.with_new_token(serde_json::json!({"jti": "new"}));
        drop(phone.join("game").await);
        assert_eq!(nodes.log().await, ["2 back", "2 away"]);
        for (jti, log) in [("old", None), ("new", Some("2 left game: TokenRevoked"))] {
            let server = nodes.other().handle();
            server.kick_token(&"2".into(), jti).await.unwrap();
            assert_eq!(nodes.log().await, Vec::from_iter(log));
        }
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_draining_node_lets_a_seated_player_back_and_waits_for_the_seat() {
    alone_and_in_a_cluster(async |nodes| {
        let (home, host) = (nodes.home(), sit(&nodes.home().login("1")).await);
        let phone = home.login("2");
        let player = sit(&phone).await;
        home.drain().await;
        drop(player);
        home.advance(seconds(40)).await;

        let stranger = home.login("3").try_join("game").await;
        assert_eq!(stranger.unwrap_err().status, Some(503));
        let mut back = phone.join("game").await;
        assert_eq!(room_of(&mut back).await, Some(ROOM));
        drop(back);
        host.close().await;
        home.advance(HOLD - seconds(1)).await;
        assert!(!home.has_exited().await);
        home.advance(seconds(3)).await;
        assert!(home.has_exited().await);
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_held_seat_keeps_the_users_other_hubs_through_a_drain() {
    alone_and_in_a_cluster(async |nodes| {
        let (_host, phone) = with_one_away(nodes).await;
        let mut lobby = phone.join("lobby").await;
        nodes.third().drain().await;
        nodes.third().advance(HOLD - seconds(5)).await;
        lobby.expect_open().await;
        assert_eq!(room_of(&mut phone.join("game").await).await, Some(ROOM));
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn one_who_joins_a_draining_nodes_room_from_afar_can_return_there_and_is_let_go_after() {
    let nodes = Nodes::three().await;
    let (home, host) = (nodes.home(), sit(&nodes.home().login("1")).await);
    home.drain().await;
    let phone = nodes.other().login("2");
    drop(sit(&phone).await);
    home.advance(seconds(30)).await;

    let mut back = phone.via(home).join("game").await;
    ask(&mut back, Command::Stand).await.unwrap();
    host.close().await;
    back.expect_closed(CloseReason::ShuttingDown).await;
    home.advance(seconds(5)).await;
    assert!(home.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_draining_node_lets_in_one_whose_seat_is_held_on_another_if_no_node_is_ready() {
    let nodes = Nodes::three().await;
    let (third, (_host, phone)) = (nodes.third(), with_one_away(&nodes).await);
    let work = third.handle().hold_drain();
    third.drain().await;
    assert_eq!(phone.try_join("game").await.unwrap_err().status, Some(503));
    nodes.home().drain().await;
    nodes.other().drain().await;
    let seated_elsewhere = third.login("1").try_join("lobby").await;
    assert_eq!(seated_elsewhere.unwrap_err().status, Some(503));

    let mut back = phone.join("game").await;
    drop(work);
    third.advance(seconds(120)).await;
    assert_eq!(room_of(&mut back).await, Some(ROOM));
    back.close().await;
    third.advance(seconds(2)).await;
    assert!(third.has_exited().await);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_member_whose_node_dies_comes_back_through_another() {
    for wait in [0, 20] {
        let nodes = Nodes::three().await;
        let _host = sit(&nodes.home().login("1")).await;
        let phone = nodes.other().login("2");
        let _old = sit(&phone).await;
        nodes.log().await;
        nodes.cluster().kill(nodes.other()).await;
        nodes.home().advance(seconds(wait)).await;

        let mut back = phone.via(nodes.third()).join("game").await;
        assert_eq!(room_of(&mut back).await, Some(ROOM));
        assert_eq!(nodes.log().await, ["2 away", "2 back"]);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_held_seat_survives_the_loss_of_redis_data_and_goes_with_its_rooms_node() {
    let nodes = Nodes::three().await;
    let (_host, phone) = with_one_away(&nodes).await;
    nodes.cluster().restart_redis();
    nodes.home().advance(seconds(10)).await;
    let mut back = phone.join("game").await;
    assert_eq!(room_of(&mut back).await, Some(ROOM));

    drop(back);
    nodes.log().await;
    nodes.cluster().kill(nodes.home()).await;
    let mut back = phone.join("game").await;
    assert_eq!(room_of(&mut back).await, None);
    back.close().await;
    nodes.cluster().expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_held_seat_refuses_a_second_login_where_that_is_set_until_a_kick() {
    for policy in [SecondLogin::Refuse, SecondLogin::RefuseIfBusy] {
        let mut config = Config::default();
        config.second_login = policy;
        let server = TestServer::start(server_with(config, &Log::default())).await;
        drop(sit(&server.login("2")).await);
        server.advance(Duration::from_millis(10)).await;

        let laptop = server.login("2");
        laptop.try_join("game").await.unwrap_err();
        server.kick("2").await;
        laptop.join("game").await.expect_open().await;
    }
}
