//! What `/metrics` reports, and what it never does.

use serde_json::{Value, json};

use super::{ask, game, request, send, start};
use crate::CloseReason;
use crate::testing::TestServer;

async fn expect_series(server: &TestServer, expected: &[&str]) {
    let text = ask(server, "GET /metrics").await.text;
    for series in expected {
        let wanted = format!("oneseat_{series}");
        assert!(
            text.lines().any(|line| line == wanted),
            "no {wanted} in:\n{text}"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_metrics_follow_logins_calls_and_a_drain() {
    let server = start().await;
    let mut desktop = server.login("13").join("b").await;
    let mut laptop = server.login("13").join("a").await;
    desktop.expect_closed(CloseReason::Displaced).await;
    drop(desktop);
    laptop.call_ok("Play", ()).await;
    laptop.call::<Value>("Play", (1,)).await.unwrap_err();
    let _other = server.login("14").join("a").await;
    expect_series(
        &server,
        &[
            r#"connections{hub="AHub"} 2"#,
            r#"connections{hub="BHub"} 0"#,
            "users 2",
            "sockets 2",
            "rooms 0",
            "work 1",
            "displacements_total 1",
            r#"closes_total{reason="displaced"} 1"#,
            r#"calls_total{hub="AHub",method="Play",outcome="ok"} 1"#,
            r#"calls_total{hub="AHub",method="Play",outcome="error"} 1"#,
            r#"call_duration_seconds_count{hub="AHub",method="Play"} 2"#,
            "draining 0",
        ],
    )
    .await;

    server.drain().await;
    server.login("15").try_join("a").await.unwrap_err();
    expect_series(
        &server,
        &["draining 1", r#"refusals_total{reason="draining"} 1"#],
    )
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn nothing_that_a_client_sends_becomes_a_label() {
    let server = start().await;
    let meddle = async |text: &str| {
        let device = server.login(text).with_instance(Some(text));
        let device = device.with_new_token(json!({ "jti": text }));
        device.try_join(text).await.unwrap_err();
        let mut client = device.join("a").await;
        client.call::<Value>(text, (text,)).await.unwrap_err();
        client.send_bytes(format!("{text}\x1e").as_bytes());
        while client.is_open().await {}
        drop(client);
        server.expect_nothing_left().await;
        ask(&server, "GET /metrics").await.text
    };
    let (first, second) = (meddle("meddler1").await, meddle("meddler2").await);

    assert!(!second.contains("meddler"), "{second}");
    assert_eq!(first.lines().count(), second.lines().count());
    expect_series(
        &server,
        &[
            r#"calls_total{hub="AHub",method="unknown",outcome="error"} 2"#,
            r#"closes_total{reason="bad_message"} 2"#,
            r#"refusals_total{reason="no_such_hub"} 2"#,
        ],
    )
    .await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_metric_of_the_game_is_in_both_formats() {
    let players = prometheus_client::metrics::gauge::Gauge::<i64>::default();
    let server = TestServer::start(game().metric("players", "Players", players)).await;
    for format in ["application/openmetrics-text", "text/plain"] {
        let scrape = request("GET /metrics").insert_header(("Accept", format));
        let text = send(&server.node, scrape).await.text;
        assert!(text.lines().any(|line| line == "players 0"), "{text}");
    }
}
