//! What `--second-login` does with another client instance.

use futures_util::future::join_all;
use oneseat::testing::{Device, TestCluster, TestServer};
use oneseat::{CloseReason, Config, SecondLogin, Server};

use crate::probe::*;

fn server(second_login: SecondLogin) -> Server {
    let mut config = Config::default();
    config.second_login = second_login;
    Server::new(config)
        .hub::<Probe<0>>(Trace::default())
        .hub::<Probe<1>>(Trace::default())
        .hub::<Probe<2>>(Trace::default())
        .hub::<Probe<3>>(Trace::default())
}

/// The owner's server and the newcomer's: one server twice, or two nodes.
async fn in_both_setups(policy: SecondLogin, story: impl AsyncFn(&TestServer, &TestServer)) {
    let alone = TestServer::start(server(policy)).await;
    story(&alone, &alone).await;
    alone.expect_nothing_left().await;

    let cluster = TestCluster::new();
    let (east, west) = (
        cluster.start(server(policy)).await,
        cluster.start(server(policy)).await,
    );
    story(&east, &west).await;
    cluster.expect_nothing_left().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_displaced_game_that_keeps_reconnecting_is_told_again_for_a_bounded_time() {
    in_both_setups(SecondLogin::Displace, async |here, there| {
        let background = here.login(USER);
        let is_told = async || {
            let mut client = background.join("a").await;
            client.expect_closed(CloseReason::Displaced).await;
        };
        let mut first = background.join("a").await;
        let laptop = there.login(USER).join("a").await;
        first.expect_closed(CloseReason::Displaced).await;
        laptop.close().await;
        here.advance(seconds(60)).await;
        is_told().await;

        let mut restarted = there.login(USER).join("a").await;
        here.advance(seconds(600)).await;
        is_told().await;
        restarted.expect_open().await;

        restarted.close().await;
        here.advance(seconds(170)).await;
        is_told().await;
        here.advance(seconds(10)).await;
        let mut back = background.join("a").await;
        back.expect_open().await;
        back.close().await;
    })
    .await;
}

async fn expect_refused(device: &Device) {
    let refused = device.try_join("b").await.unwrap_err();
    assert_eq!(
        refused.reason,
        "This user is already logged in on another device."
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn refuse_keeps_the_first_instance_until_its_last_connection_ends() {
    in_both_setups(SecondLogin::Refuse, async |here, there| {
        let (desktop, laptop) = (here.login(USER), there.login(USER));
        let (first, mut second) = (desktop.join("a").await, desktop.join("b").await);
        expect_refused(&laptop).await;
        laptop.join("open").await.expect_open().await;

        first.close().await;
        expect_refused(&laptop).await;
        second.expect_no_events().await;

        let again = desktop.via(there).join("b").await;
        second.expect_closed(CloseReason::Reconnected).await;
        again.close().await;
        laptop.join("b").await.expect_open().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn refuse_if_busy_keeps_an_instance_only_while_it_has_work() {
    in_both_setups(SecondLogin::RefuseIfBusy, async |here, there| {
        let (mut desktop, laptop) = (here.login(USER).join("a").await, there.login(USER));
        desktop.call_ok("Begin", ("match",)).await;
        expect_refused(&laptop).await;
        desktop.expect_open().await;

        desktop.call_ok("End", ()).await;
        let mut laptop = laptop.join("b").await;
        desktop.expect_closed(CloseReason::Displaced).await;
        laptop.expect_open().await;
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn refuse_if_busy_leaves_one_owner_after_hubs_connect_at_once() {
    in_both_setups(SecondLogin::RefuseIfBusy, async |here, there| {
        for (user, lag) in (0..12).map(|lag| (format!("user-{lag}"), lag)) {
            let mut idle = here.login(&user).join("a").await;
            let second = there.login(&user);
            // Each hub arrives a few turns of the scheduler after the one before.
            let join = async |(index, path)| {
                for _ in 0..index * lag {
                    tokio::task::yield_now().await;
                }
                second.join(path).await
            };
            let hubs = join_all(["a", "b", "c"].into_iter().enumerate().map(join)).await;
            idle.expect_closed(CloseReason::Displaced).await;

            let mut third = here.login(&user).join("a").await;
            for mut hub in hubs {
                hub.expect_closed(CloseReason::Displaced).await;
            }
            third.expect_open().await;
        }
    })
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_refused_login_does_not_end_a_match_on_a_draining_server() {
    let server = TestServer::start(server(SecondLogin::RefuseIfBusy)).await;
    let mut desktop = server.login(USER).join("a").await;
    desktop.call_ok("Create", (Command::Sit,)).await;
    server.drain().await;

    expect_refused(&server.login(USER)).await;
    desktop.expect_open().await;
    assert!(
        server
            .metrics()
            .contains("oneseat_refusals_total{reason=\"second_login\"} 1")
    );
}
