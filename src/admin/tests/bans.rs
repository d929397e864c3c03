//! How long bans last, and what is said of them.

use std::pin::pin;
use std::sync::mpsc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use tokio::time::{pause, timeout};

use super::{ask, game, ok, start};
use crate::admin::stored_bans::StoredBans;
use crate::auth::denylist::Subject;
use crate::backplane::store::Store;
use crate::testing::{TestCluster, TestServer};

async fn start_on(store: &Store) -> TestServer {
    let mut server = game();
    server.store = Some(store.clone());
    TestServer::start(server).await
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn bans_revocations_and_lifts_outlast_the_server() {
    let store = Store::in_memory();
    let first = start_on(&store).await;
    first.advance(Duration::from_secs(3600)).await;
    for line in [
        "PUT /users/13/ban",
        "PUT /users/14/ban",
        "PUT /users/15/ban?duration=1h",
        "PUT /tokens/a:b/revocation",
        "DELETE /users/14/ban",
    ] {
        ok(&first, line).await;
    }
    let bans = ok(&first, "GET /bans").await;
    assert_eq!(bans["total"], 3);

    let second = start_on(&store).await;
    assert_eq!(ok(&second, "GET /bans").await, bans);
    let refused = second.login("13").try_join("a").await.unwrap_err();
    assert_eq!(refused.status, Some(403));
    second.login("14").join("a").await.expect_open().await;
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_change_that_cannot_be_stored_is_not_made_and_names_the_cause() {
    let store = Store::in_memory();
    let server = start_on(&store).await;
    ok(&server, "PUT /users/14/ban").await;
    let mut client = server.login("13").join("a").await;
    let frozen = store.write(|it| it.pragma_update(None, "query_only", true));
    frozen.await.unwrap();

    for line in ["PUT /users/13/ban", "DELETE /users/14/ban"] {
        let reply = ask(&server, line).await;
        reply.expect_error(503, "(--data-dir): attempt to write a readonly database");
        assert!(reply.headers.contains_key("Retry-After"));
    }
    client.expect_no_events().await;
    assert_eq!(ok(&server, "GET /bans").await["items"][0]["id"], "14");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_ban_beyond_the_limit_is_stored_nowhere() {
    let (store, cluster) = (Store::in_memory(), TestCluster::new());
    let full = [start_on(&store).await, cluster.start(game()).await];
    for server in &full {
        let operator = &server.node.operator;
        let now = operator.env.clock.now();
        for user in 0..crate::auth::denylist::MAX_ENTRIES {
            let user = Subject::User(user.to_string().as_str().into());
            operator.denylist.set(&user, Some(None), now);
        }
        let refused = ask(server, "PUT /users/extra/ban").await;
        refused.expect_error(503, "lift some first");
        ok(server, "PUT /users/7/ban?duration=1h").await;
    }
    for later in [start_on(&store).await, cluster.start(game()).await] {
        assert!(ok(&later, "GET /users/extra").await["ban"].is_null());
        assert!(ok(&later, "GET /users/7").await["ban"].is_object());
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_change_says_what_was_there_before() {
    let server = start().await;
    let (ban, lift) = ("PUT /users/13/ban", "DELETE /users/13/ban");
    assert_eq!(ok(&server, lift).await["lifted"], false);
    assert!(ok(&server, ban).await["replaced"].is_null());
    let shorter = ok(&server, "PUT /users/13/ban?duration=1d").await;
    assert_eq!(shorter["replaced"], json!({ "until": null }));
    assert_eq!(ok(&server, lift).await["lifted"], true);
}

#[tokio::test(flavor = "local")]
async fn a_ban_counts_its_connections_though_a_poll_falls_between_its_steps() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::in_folder(folder.path()).unwrap();
    let server = start_on(&store).await;
    let operator = &server.node.operator;
    let bans = StoredBans::load(store.clone(), operator.clone()).await;
    let (mut bans, _client) = (bans.unwrap(), server.login("13").join("a").await);

    let (release, held) = mpsc::channel::<()>();
    drop(store.write(move |_| Ok(held.recv())));
    let mut ban = pin!(operator.deny(Subject::User("13".into()), None));
    let mut poll = Box::pin(bans.enforce_next_page());
    assert!((&mut ban).now_or_never().is_none());
    assert!((&mut poll).now_or_never().is_none());
    drop(release);
    store.read(|_| Ok(())).await.unwrap();

    // The ban is stored, and the poll goes as far as it can before the operator's next step.
    pause();
    drop(timeout(Duration::from_secs(1), poll).await);
    assert_eq!(ban.await.unwrap().1, 1);
}
