//! Calls that run to their end, and the settings for a connection's deadlines.

use std::time::Duration;

use oneseat::testing::{TestCluster, TestServer};
use oneseat::{CloseReason, Config, EntityId, Server};
use tokio::time::Instant;

use crate::probe::*;

async fn start_cluster() -> (TestCluster, [TestServer; 2], Trace) {
    let (cluster, trace) = (TestCluster::new(), Trace::default());
    let server = || Server::new(Config::default()).hub::<Probe<0>>(trace.clone());
    let nodes = [cluster.start(server()).await, cluster.start(server()).await];
    (cluster, nodes, trace)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_finishes_and_commands_an_entity_before_its_successor_on_any_node() {
    let (_cluster, nodes, trace) = start_cluster().await;
    let mut host = nodes[0].login("14").join("a").await;
    let table: EntityId = host.call("Create", (Command::Sit,)).await.unwrap();
    for (first, next) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        for reason in ["/a Reconnected", "/a Displaced"] {
            let device = nodes[first].login(USER);
            let mut old = device.join("a").await;
            trace.take();
            let call = old.start_call("Pay", (table,));
            nodes[0].advance(Duration::from_millis(10)).await;

            let new = match reason {
                "/a Reconnected" => device.via(&nodes[next]).join("a").await,
                _ => nodes[next].login(USER).join("a").await,
            };
            assert_eq!(old.finish_call(call).await, Ok(()));
            assert_eq!(trace.take(), ["debited", "granted", reason, "/a connected"]);
            new.close().await;
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_outlives_its_link_unless_it_asks_to_be_cancelled() {
    let (server, trace) = start().await;
    let mut client = server.login(USER).join("a").await;
    client.send("Note", ("saved", 5_000));
    client.expect_open().await;
    client.cut().await;
    server.advance(seconds(6)).await;
    assert_eq!(trace.take(), ["/a connected", "saved", "/a ConnectionLost"]);

    let mut old = server.login(USER).join("a").await;
    let (call, began) = (old.start_call("Wait", ()), Instant::now());
    old.expect_open().await;
    let _new = server.login(USER).join("a").await;
    let error = old.finish_call::<()>(call).await.unwrap_err();
    assert!(error.ends_with(NOT_VALID) && began.elapsed() < seconds(1));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_successor_is_answered_in_time_and_served_after_a_slow_call_and_a_slow_save() {
    let (_cluster, nodes, trace) = start_cluster().await;
    for next in &nodes {
        let saver = nodes[0].login(USER);
        let saver = saver.with_new_token(hook("disconnected", "save"));
        let mut old = saver.join("a").await;
        old.send("Note", ("granted", 25_000));
        old.expect_open().await;
        trace.take();

        let began = Instant::now();
        let mut new = next.login(USER).join("a").await;
        assert_eq!(began.elapsed().as_secs(), 10);
        // These are more than a second's allowance, but the client has waited for longer.
        (0..600).for_each(|_| new.send("Add", (1, 2)));
        new.call_ok("Note", ("first call", 0)).await;

        assert_eq!(began.elapsed().as_secs_f64().round(), 45.0);
        let steps = ["granted", "/a Displaced", "/a connected", "first call"];
        assert_eq!(trace.take(), steps);
        new.close().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_on_a_node_that_is_cut_off_finishes_only_within_the_lease() {
    let outages = [
        (3, "none"),
        (9, "none"),
        (9, "leaves"),
        (9, "stays"),
        (45, "stays"),
    ];
    for (outage, successor) in outages {
        for loss in ["none", "first", "noticed", "last"] {
            let (cluster, [east, west], trace) = start_cluster().await;
            let mut old = east.login(USER).join("a").await;
            old.send("Note", ("granted", 6_000));
            old.expect_open().await;

            cluster.cut_link(&east);
            if loss == "first" {
                cluster.flush_redis();
            }
            west.advance(seconds(outage)).await;
            let mut new = match successor {
                "none" => None,
                _ => Some(west.login(USER).join("a").await),
            };
            if let Some(new) = new.take_if(|_| successor == "leaves") {
                new.close().await;
                west.advance(seconds(1)).await;
            }
            if ["noticed", "last"].contains(&loss) {
                cluster.flush_redis();
                west.advance(seconds((loss == "noticed").into())).await;
            }
            cluster.restore_link(&east);
            west.advance(seconds(15)).await;

            let finished = trace.take().contains(&"granted".into());
            assert_eq!(finished, outage == 3, "{outage} s, {successor}, {loss}");
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_finishes_after_an_outage_of_every_node_in_which_redis_loses_its_data() {
    for pause in [0, 1, 4] {
        let (cluster, nodes, trace) = start_cluster().await;
        let mut client = nodes[0].login(USER).join("a").await;
        client.send("Note", ("granted", 6_000));
        client.expect_open().await;

        cluster.cut_link(&nodes[0]);
        cluster.pause_link(&nodes[1]);
        nodes[0].advance(seconds(12)).await;
        cluster.restart_redis();
        cluster.restore_link(&nodes[1]);
        nodes[0].advance(seconds(pause)).await;
        cluster.restore_link(&nodes[0]);
        nodes[0].advance(seconds(15)).await;

        assert!(trace.take().contains(&"granted".into()));
        client.expect_open().await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_new_node_that_finds_redis_empty_costs_the_others_no_connection() {
    let (cluster, nodes, trace) = start_cluster().await;
    let mut client = nodes[0].login(USER).join("a").await;
    nodes.iter().for_each(|node| cluster.cut_link(node));
    nodes[0].advance(seconds(12)).await;
    cluster.restart_redis();
    let server = Server::new(Config::default()).hub::<Probe<0>>(trace);
    let newcomer = cluster.start(server).await;
    newcomer.advance(seconds(2)).await;

    nodes.iter().for_each(|node| cluster.restore_link(node));
    newcomer.advance(seconds(2)).await;
    client.call_ok("Note", ("served", 0)).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_fail_over_during_a_handover_cuts_neither_the_call_nor_the_other_users() {
    let (cluster, [east, west], trace) = start_cluster().await;
    let mut bystander = west.login("14").join("a").await;
    let mut old = east.login(USER).join("a").await;
    old.send("Note", ("granted", 15_000));
    old.expect_open().await;
    // The handshake is answered after 10 s, while the call still runs.
    let mut new = west.login(USER).join("a").await;
    trace.take();

    cluster.fail_over_shard(0, false);
    west.advance(seconds(1)).await;
    bystander.call_ok("Note", ("served", 0)).await;
    west.advance(seconds(14)).await;

    let steps = ["served", "granted", "/a Displaced", "/a connected"];
    assert_eq!(trace.take(), steps);
    bystander.expect_open().await;
    new.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_login_waits_for_a_call_that_was_retired_before_redis_lost_its_data() {
    let (cluster, [east, west], trace) = start_cluster().await;
    let mut old = east.login(USER).join("a").await;
    old.send("Note", ("granted", 15_000));
    old.expect_open().await;
    drop(west.login(USER).join("a").await);
    cluster.restart_redis();
    west.advance(seconds(1)).await;
    trace.take();

    let _newest = west.login(USER).join("a").await;
    assert_eq!(trace.take(), ["granted", "/a Displaced", "/a connected"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_forced_stop_waits_for_a_call() {
    let (server, trace) = start_with(|config| config.drain_timeout = seconds(1)).await;
    let mut client = server.login(USER).join("a").await;
    client.send("Note", ("saved", 20_000));
    server.drain().await;

    server.advance(seconds(19)).await;
    assert!(!server.has_exited().await);
    server.advance(seconds(2)).await;
    assert!(server.has_exited().await);
    assert_eq!(trace.take(), ["/a connected", "saved", "/a ShuttingDown"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_ping_interval_and_the_client_timeout_are_settings() {
    let (server, _) = start_with(|config| {
        config.limits.ping_interval = seconds(2);
        config.limits.client_timeout = seconds(5);
    })
    .await;
    let (mut client, began) = (server.login(USER).join("a").await, Instant::now());

    client.expect_closed(CloseReason::TimedOut).await;
    assert_eq!(began.elapsed().as_secs(), 5);
    let received = String::from_utf8(client.take_bytes().await).unwrap();
    assert_eq!(received.matches(r#"{"type":6}"#).count(), 2);
}

#[tokio::test(flavor = "local", start_paused = true)]
#[should_panic(expected = "--ping-interval must be at least 100ms")]
async fn a_ping_interval_of_zero_is_refused() {
    let mut config = Config::default();
    config.limits.ping_interval = Duration::ZERO;
    TestServer::start(Server::new(config)).await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_client_that_never_pings_is_timed_out_only_if_it_has_answered_a_probe_or_is_not_read() {
    for (answers, hangs, timed_out) in [
        (false, false, false),
        (true, false, true),
        (false, true, true),
    ] {
        let (server, trace) = start_with(|_| {}).await;
        let mut client = server.login(USER).negotiate("a").upgrade().await.unwrap();
        client.send_bytes(b"{\"protocol\":\"json\",\"version\":1}\x1e");
        for _ in (0..40).filter(|_| hangs) {
            client.send("Do", ("hang",));
        }
        if answers {
            server.advance(seconds(16)).await;
        }
        client.freeze();

        server.advance(seconds(100)).await;

        assert_eq!(trace.take().contains(&"/a TimedOut".into()), timed_out);
    }
}
