//! Dropped links, held seats and second logins.

use oneseat::{CloseReason, SecondLogin};

use super::*;
use crate::table::HOLD_TIME;

alone_and_on_two_nodes![
    a_dropped_player_comes_back_through_any_node,
    a_table_waits_for_its_only_player,
    a_seat_is_held_for_a_limited_time,
    another_device_takes_the_seat_over,
    a_kick_ends_the_hold_at_once,
    a_dropped_player_comes_back_during_a_drain,
];

async fn a_dropped_player_comes_back_through_any_node(site: Site) {
    let mut game = site.game().await;
    game.play(&[4]).await;

    drop(game.blue);
    assert!(last_view(&mut game.red).await.seats[1].away);
    site.wait(HOLD_TIME - seconds(1)).await;
    let mut blue = game.blue_device.via(site.east()).join("play").await;

    assert_eq!(last_view(&mut blue).await.board.0[4], Some(0));
    assert!(!last_view(&mut game.red).await.seats[1].away);
    blue.call_ok("Play", (0,)).await;
}

async fn a_table_waits_for_its_only_player(site: Site) {
    let device = site.east().login("red");
    enter(&device).await.call_ok("Open", ("Mine",)).await;
    site.wait(seconds(5)).await;

    let mut red = device.via(site.west()).join("play").await;

    assert_eq!(last_view(&mut red).await.name, "Mine");
}

async fn a_seat_is_held_for_a_limited_time(site: Site) {
    let mut game = site.game().await;

    drop(game.blue);
    site.wait(HOLD_TIME + seconds(1)).await;

    assert_eq!(
        told_result(&mut game.red).await.unwrap(),
        "red by lost connection"
    );
    let mut blue = enter(&game.blue_device).await;
    expect_refusal(&mut blue, "Play", (0,), "You are not at a table.").await;
}

async fn another_device_takes_the_seat_over(site: Site) {
    let mut game = site.game().await;
    game.play(&[4]).await;

    let mut laptop = site.east().login("blue").join("play").await;

    game.blue.expect_closed(CloseReason::Displaced).await;
    assert_eq!(last_view(&mut laptop).await.board.0[4], Some(0));
    laptop.call_ok("Play", (0,)).await;
}

async fn a_kick_ends_the_hold_at_once(site: Site) {
    let mut game = site.game().await;
    drop(game.blue);
    assert!(last_view(&mut game.red).await.seats[1].away);

    site.west().kick("blue").await;

    assert_eq!(told_result(&mut game.red).await.unwrap(), "red by removal");
}

async fn a_dropped_player_comes_back_during_a_drain(site: Site) {
    let mut game = site.game().await;
    site.east().drain().await;

    drop(game.red);
    site.wait(seconds(1)).await;
    game.red = game.red_device.clone().via(site.west()).join("play").await;
    game.play(&[0, 3, 1, 4, 2]).await;

    site.wait(seconds(30)).await;
    assert!(site.east().has_exited().await);
    assert_eq!(site.saved(), ["red by three in a row"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_second_login_does_what_the_operator_chose() {
    let policies = [
        (SecondLogin::Displace, [true, true]),
        (SecondLogin::RefuseIfBusy, [true, false]),
        (SecondLogin::Refuse, [false, false]),
    ];
    for nodes in [1, 2] {
        for (policy, displaces) in policies {
            let site = Site::start(nodes, |config| config.second_login = policy).await;
            let idle = enter(&site.east().login("green")).await;
            let game = site.game().await;
            let firsts = [("green", idle), ("red", game.red)];
            for ((user, mut first), displaces) in firsts.into_iter().zip(displaces) {
                let second = site.west().login(user).try_join("play").await;
                assert_eq!(
                    second.is_ok(),
                    displaces,
                    "{policy:?}, {user}, {nodes} nodes"
                );
                match second {
                    Ok(_) => first.expect_closed(CloseReason::Displaced).await,
                    Err(refused) => {
                        assert!(refused.reason.contains("already logged in"), "{refused:?}");
                        first.expect_open().await;
                    }
                }
            }
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_silent_player_is_away_after_the_client_timeout() {
    let site = Site::start(2, |config| {
        config.limits.ping_interval = seconds(5);
        config.limits.client_timeout = seconds(20);
    })
    .await;
    let mut game = site.game().await;

    game.blue.take_bytes().await;
    site.wait(seconds(6)).await;
    assert_eq!(game.blue.take_bytes().await, b"{\"type\":6}\x1e");
    game.blue.freeze();
    site.wait(seconds(21)).await;

    assert!(last_view(&mut game.red).await.seats[1].away);
}
