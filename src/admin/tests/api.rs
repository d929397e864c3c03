//! What each route shows and does.

use std::time::Duration;

use serde_json::json;

use super::{ask, ok, request, send, start};
use crate::CloseReason;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_look_up_says_who_displaced_whom_after_both_are_gone() {
    let server = start().await;
    let device = |instance| server.login("13").with_instance(Some(instance));
    let mut desktop = device("desktop").join("a").await;
    assert!(ok(&server, "GET /users/13").await["last_logout"].is_null());
    let laptop = device("laptop").join("b").await;
    desktop.expect_closed(CloseReason::Displaced).await;
    server.advance(MINUTE).await;

    let user = ok(&server, "GET /users/13").await;
    assert_eq!(user["instance"], "laptop");
    assert_eq!(user["connections"][0]["hub"], "BHub");
    laptop.close().await;
    server.expect_nothing_left().await;

    let user = ok(&server, "GET /users/13").await;
    assert_eq!(user["connections"], json!([]));
    let history = user["history"].as_array().unwrap().iter();
    let history: Vec<_> = history
        .map(|it| json!([it["instance"], it["event"], it["reason"]]))
        .collect();
    assert_eq!(
        history,
        [
            json!(["desktop", "connected", null]),
            json!(["laptop", "displaced_another", null]),
            json!(["desktop", "closed", "displaced"]),
            json!(["laptop", "closed", "client_closed"]),
        ]
    );
    assert_eq!(
        user["last_logout"]["explanation"],
        "instance desktop at 127.0.0.1 was displaced by instance laptop at 127.0.0.1"
    );
    assert_eq!(ok(&server, "GET /displacements").await[0]["user"], "13");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_last_logout_outlasts_the_rest_of_the_history() {
    let server = start().await;
    let device = |instance| server.login("13").with_instance(Some(instance));
    let mut desktop = device("desktop").join("a").await;
    let laptop = device("laptop").join("a").await;
    desktop.expect_closed(CloseReason::Displaced).await;
    laptop.close().await;
    for _ in 0..40 {
        server.advance(MINUTE).await;
        device("restarted").join("a").await.close().await;
    }
    let user = ok(&server, "GET /users/13").await;
    assert_eq!(user["history"].as_array().unwrap().len(), 32);
    assert_eq!(
        user["last_logout"]["explanation"],
        "instance desktop at 127.0.0.1 was displaced by instance laptop at 127.0.0.1"
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_status_that_waits_tells_of_the_exit() {
    let server = start().await;
    let waiting = || ask(&server, "GET /status?wait=10s");
    assert_eq!(waiting().await.ok()["exiting"], false);
    let (last, ()) = tokio::join!(waiting(), server.drain());
    assert_eq!(last.ok()["exiting"], true);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_kick_logs_one_user_out_of_every_hub_and_lets_them_return() {
    let server = start().await;
    let device = server.login("13");
    let (kicked, mut other) = (
        device.join_all_hubs().await,
        server.login("14").join("a").await,
    );

    assert_eq!(ok(&server, "POST /users/13/kick").await["disconnected"], 2);
    for mut client in kicked {
        client.expect_closed(CloseReason::Kicked).await;
    }
    other.expect_no_events().await;
    assert_eq!(
        ok(&server, "GET /users/13").await["last_logout"]["reason"],
        "kicked"
    );
    assert_eq!(ok(&server, "POST /users/13/kick").await["disconnected"], 0);
    device.join("a").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_ban_lasts_for_its_duration_or_until_lifted() {
    let server = start().await;
    let device = server.login("13");
    let mut client = device.join("a").await;

    let ban = ok(&server, "PUT /users/13/ban?duration=1h+30m").await;
    assert_eq!(ban["disconnected"], 1);
    assert!(ban["until"].is_string());
    assert_eq!(
        ok(&server, "GET /users/13").await["ban"]["until"],
        ban["until"]
    );
    client.expect_closed(CloseReason::Banned).await;
    server.advance(89 * MINUTE).await;
    assert_eq!(device.try_join("a").await.unwrap_err().status, Some(403));
    server.advance(MINUTE).await;
    device.join("a").await.close().await;

    assert!(ok(&server, "PUT /users/13/ban").await["until"].is_null());
    server.advance(600 * MINUTE).await;
    assert_eq!(device.try_join("a").await.unwrap_err().status, Some(403));
    ok(&server, "DELETE /users/13/ban").await;
    device.join("a").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_revocation_covers_one_token_and_not_its_user() {
    let server = start().await;
    let leaked = server.login("13").with_new_token(json!({ "jti": "a/b" }));
    let mut old = leaked.join("a").await;
    let mut fresh = leaked.clone().with_new_token(json!({})).join("b").await;

    assert_eq!(
        ok(&server, "PUT /tokens/a%2Fb/revocation").await["disconnected"],
        1
    );
    old.expect_closed(CloseReason::TokenRevoked).await;
    fresh.expect_no_events().await;
    assert_eq!(leaked.try_join("a").await.unwrap_err().status, Some(401));
    ok(&server, "DELETE /tokens/a%2Fb/revocation").await;
    leaked.join("a").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_duration_that_cannot_be_read_bans_nobody() {
    let server = start().await;
    let mut client = server.login("13").join("a").await;
    for (query, cause) in [
        ("duraton=1h", "unknown parameter `duraton`"),
        ("1h", "unknown parameter"),
        ("duration=", "bad duration"),
        ("duration=60", "such as"),
        ("duration=0s", "zero"),
        ("duration=-1h", "bad duration"),
        ("duration=999years", "longer than"),
        ("duration=1h&duration=2h", "twice"),
    ] {
        let reply = ask(&server, &format!("PUT /users/13/ban?{query}")).await;
        reply.expect_error(400, cause);
    }
    for header in [("Content-Length", "17"), ("Transfer-Encoding", "chunked")] {
        let request = request("PUT /users/13/ban").set_payload(r#"{"duration":"1h"}"#);
        let reply = send(&server.node, request.insert_header(header)).await;
        reply.expect_error(400, "?duration=");
    }
    for line in ["POST /users/13/kick?duration=1h", "POST /drain?timeout=1h"] {
        ask(&server, line).await.expect_error(400, "no parameters");
    }
    client.expect_no_events().await;
    assert!(ok(&server, "GET /users/13").await["ban"].is_null());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_user_id_is_any_text() {
    let server = start().await;
    for (id, segment) in [
        ("a/kick", "a%2Fkick"),
        ("a%2Fkick", "a%252Fkick"),
        ("100%", "100%25"),
        ("a+b c", "a+b%20c"),
        ("{é}?#\n", "%7B%C3%A9%7D%3F%23%0A"),
        ("..", ".."),
        (".", "@."),
        ("@.", "%40."),
    ] {
        let mut client = server.login(id).join("a").await;
        assert_eq!(
            ok(&server, &format!("GET /users/{segment}")).await["user"],
            id
        );
        ok(&server, &format!("POST /users/{segment}/kick")).await;
        client.expect_closed(CloseReason::Kicked).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_mistaken_request_is_told_its_mistake() {
    let server = start().await;
    for (line, status, cause) in [
        ("GET /users/a/b", 404, "%2F"),
        ("GET /users/", 404, "no such route"),
        ("GET /drain", 405, "POST"),
        ("POST /users/13/ban", 405, "PUT, DELETE"),
        ("PUT /users/%FF/ban", 400, "UTF-8"),
        (
            &format!("PUT /users/{}/ban", "x".repeat(257)),
            400,
            "256 bytes",
        ),
    ] {
        ask(&server, line).await.expect_error(status, cause);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn status_says_what_a_drain_waits_for_and_for_how_long() {
    let server = start().await;
    let _idle = server.login("idler").join_all_hubs().await;
    let mut player = server.login("player").join("a").await;
    player.call_ok("Play", ()).await;
    let status = ok(&server, "GET /status").await;
    assert_eq!(status["connections"], json!({ "AHub": 2, "BHub": 1 }));
    assert!(status["drain"].is_null());
    let database = json!({ "name": "Database", "fault": "it is read-only", "unstored": 3 });
    assert_eq!(status["services"], json!([database]));

    let drain = &ok(&server, "POST /drain").await["drain"];
    assert_eq!(drain["seconds_left"], 6 * 3600);
    assert_eq!(drain["waiting_for"]["idle_users"], 1);
    assert_eq!(ask(&server, "GET /readyz").await.status, 503);
    assert_eq!(ask(&server, "GET /healthz").await.status, 200);

    // Asking again neither restarts the drain nor ends it.
    server.advance(MINUTE).await;
    let drain = &ok(&server, "POST /drain").await["drain"];
    assert_eq!(drain["seconds_left"], 6 * 3600 - 61);
    assert_eq!(drain["waiting_for"]["idle_users"], 0);
    assert_eq!(drain["waiting_for"]["working_user_ids"], json!(["player"]));
    assert!(!server.has_exited().await);

    ok(&server, "POST /users/player/kick").await;
    server.advance(MINUTE).await;
    assert!(server.has_exited().await);
}
