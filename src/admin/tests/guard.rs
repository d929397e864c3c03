//! Who gets through to the API.

use std::sync::Arc;

use super::{ok, request, send, start};
use crate::Config;
use crate::backplane::store::Store;
use crate::server::node::Node;

const GUARDED: [&str; 14] = [
    "GET /status",
    "GET /displacements",
    "GET /playground",
    "GET /users",
    "GET /rooms",
    "GET /bans",
    "GET /nodes",
    "GET /users/13",
    "POST /users/13/kick",
    "PUT /users/13/ban",
    "DELETE /users/13/ban",
    "PUT /tokens/t/revocation",
    "DELETE /tokens/t/revocation",
    "POST /drain",
];
const OPEN: [&str; 6] = [
    "GET /healthz",
    "HEAD /readyz",
    "GET /readyz",
    "GET /metrics",
    "GET /",
    "GET /console/main.js",
];

async fn node(dev: bool, token: Option<&str>) -> Arc<Node> {
    let mut config = Config {
        dev,
        ..Config::default()
    };
    config.admin.admin_token = token.map(Into::into);
    config.admin.publish_token = Some("backend\n".into());
    config.tokens.jwt_secret = Some("k".repeat(32));
    config.tokens.jwt_no_audience = true;
    let mut server = crate::Server::new(config);
    server.store = Some(Store::in_memory());
    Node::start(server, None).await.unwrap()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn without_a_token_only_the_open_routes_work() {
    for token in [None, Some(""), Some(" \n")] {
        let node = node(false, token).await;
        for line in GUARDED {
            let request = request(line).insert_header(("Authorization", "Bearer "));
            send(&node, request)
                .await
                .expect_error(403, "ONESEAT_ADMIN_TOKEN");
        }
        for line in OPEN {
            assert_eq!(send(&node, request(line)).await.status, 200, "{line}");
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_token_that_is_set_is_needed_even_under_dev() {
    for dev in [false, true] {
        let node = node(dev, Some("sésame\n")).await;
        for line in GUARDED {
            let with = |value| send(&node, request(line).insert_header(("Authorization", value)));
            let bare = send(&node, request(line)).await;
            bare.expect_error(401, "no admin token");
            assert_eq!(bare.headers.get("WWW-Authenticate").unwrap(), "Bearer");
            with("Basic sésame")
                .await
                .expect_error(401, "no admin token");
            for wrong in ["Bearer ", "Bearer sésam", "Bearer sésame!", "Bearer Sésame"] {
                with(wrong).await.expect_error(401, "wrong");
            }
            assert!(!node.env.shutdown.is_draining());
            with("bearer sésame").await.ok();
        }
        assert!(node.env.shutdown.is_draining());
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_publish_token_may_only_publish() {
    let bearing = |line, token| request(line).insert_header(("Authorization", token));
    let publish = |token| bearing("POST /publish", token).set_payload("[]");
    for (dev, admin) in [(false, Some("admin")), (false, None), (true, None)] {
        let node = node(dev, admin).await;
        send(&node, publish("Bearer backend")).await.ok();
        let guess = send(&node, publish("Bearer guess")).await;
        guess.expect_error(401, "wrong");
        let respelt = send(&node, bearing("POST /%70ublish", "Bearer guess")).await;
        respelt.expect_error(401, "wrong");
        let as_admin = send(&node, publish("Bearer admin")).await;
        assert_eq!(as_admin.status == 200, admin.is_some());
        for line in GUARDED {
            let reply = send(&node, bearing(line, "Bearer backend")).await;
            reply.expect_error(403, "may only publish");
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_page_on_another_origin_is_refused() {
    let server = start().await;
    let mut player = server.login("13").join("a").await;
    for header in [
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
        ("Origin", "https://other.example"),
        ("Origin", "http://localhost:8080"),
        ("Origin", "null"),
    ] {
        for line in GUARDED {
            let reply = send(&server.node, request(line).insert_header(header)).await;
            reply.expect_error(403, "another origin");
        }
    }
    player.expect_no_events().await;

    for header in [
        ("Sec-Fetch-Site", "same-origin"),
        ("Sec-Fetch-Site", "none"),
        ("Origin", "http://localhost:8081"),
    ] {
        send(&server.node, request("GET /status").insert_header(header))
            .await
            .ok();
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_token_lets_the_host_be_anything_but_loopback() {
    let (tokenless, guarded) = (node(true, None).await, node(false, Some("t")).await);
    let to = |host| {
        request("GET /status")
            .insert_header(("Host", host))
            .insert_header(("Sec-Fetch-Site", "same-origin"))
            .insert_header(("Authorization", "Bearer t"))
    };
    for host in [
        "rebound.example:8081",
        "localhost.example",
        "127.0.0.1.example",
        "",
    ] {
        send(&tokenless, to(host)).await.expect_error(403, "Host");
        send(&guarded, to(host)).await.ok();
    }
    for host in ["LOCALHOST", "127.0.0.1:8081", "[::1]:8081"] {
        send(&tokenless, to(host)).await.ok();
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_console_may_reach_the_hubs_only_under_dev() {
    let policy = async |node| {
        let reply = send(&node, request("GET /")).await;
        let policy = reply.headers.get("Content-Security-Policy").unwrap();
        policy.to_str().unwrap().to_owned()
    };
    let production = node(false, Some("t")).await;
    let playground = request("GET /playground").insert_header(("Authorization", "Bearer t"));
    assert!(send(&production, playground).await.ok().is_null());
    assert!(policy(production).await.contains("connect-src 'self';"));

    let dev = start().await;
    assert_eq!(ok(&dev, "GET /playground").await["hubs"][1]["path"], "/b");
    assert!(policy(dev.node).await.contains(" ws://127.0.0.1:8080;"));
}

#[test]
fn the_token_is_not_in_the_settings_debug_text() {
    let mut config = Config::default();
    config.admin.admin_token = Some("sesame".into());
    config.admin.publish_token = Some("sesame too".into());
    assert!(!format!("{config:?}").contains("sesame"));
}
