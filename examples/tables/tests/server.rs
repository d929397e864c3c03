//! The webhook, the tasks, and a call that runs to its end.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use oneseat::actix_web::test::TestRequest;
use oneseat::{CloseReason, ServerErrorKind};

use super::*;
use crate::tasks::ANNOUNCEMENTS;

alone_and_on_two_nodes![
    a_purchase_is_credited_once_and_told,
    a_chargeback_ends_the_game_and_keeps_the_player_out,
    a_drain_waits_for_a_purchase,
    a_tip_is_told_although_its_giver_has_gone,
    the_champion_is_announced_once,
    an_operator_counts_the_lobby_and_finds_a_connection,
];

fn signed(secret: &str, news: Value) -> TestRequest {
    let (key, body) = (
        hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        news.to_string(),
    );
    let signature = BASE64_STANDARD.encode(hmac::sign(&key, body.as_bytes()));
    let request = TestRequest::post().uri("/shop");
    request
        .insert_header(("X-Signature", signature))
        .set_payload(body)
}

fn purchase(secret: &str) -> TestRequest {
    signed(
        secret,
        json!({ "type": "purchase", "order": "A1", "user": "red", "coins": 5 }),
    )
}

async fn a_purchase_is_credited_once_and_told(site: Site) {
    let mut red = enter(&site.east().login("red")).await;

    assert_eq!(
        site.west().request(purchase("another secret")).await.status,
        401
    );
    red.expect_no_events().await;

    for _ in 0..2 {
        assert_eq!(site.west().request(purchase(SHOP_SECRET)).await.status, 204);
        assert_eq!(red.expect_event::<(i64,)>("Coins").await, (5,));
    }
}

async fn a_chargeback_ends_the_game_and_keeps_the_player_out(site: Site) {
    let mut game = site.game().await;

    let chargeback = signed(SHOP_SECRET, json!({ "type": "chargeback", "user": "red" }));
    assert_eq!(site.west().request(chargeback).await.status, 204);

    game.red.expect_closed(CloseReason::Kicked).await;
    assert_eq!(
        told_result(&mut game.blue).await.unwrap(),
        "blue by removal"
    );
    let refused = site.west().login("red").try_join("play").await.unwrap_err();
    assert_eq!(refused.reason, "This account is suspended.");
}

async fn a_drain_waits_for_a_purchase(site: Site) {
    let stalled = site.store.0.lock().await;
    let draining = async {
        site.wait(seconds(1)).await;
        site.west().drain().await;
        site.wait(seconds(10)).await;
        assert!(!site.west().has_exited().await);
        drop(stalled);
    };

    let (answer, ()) = tokio::join!(site.west().request(purchase(SHOP_SECRET)), draining);

    assert_eq!(answer.status, 204);
    site.wait(seconds(2)).await;
    assert!(site.west().has_exited().await);
}

async fn a_tip_is_told_although_its_giver_has_gone(site: Site) {
    for (cleanup, stall) in [(2, 1), (5, 4)] {
        let set = |config: &mut Config| config.limits.cleanup_timeout = seconds(cleanup);
        let site = Site::start(site.nodes.len(), set).await;
        site.east().request(purchase(SHOP_SECRET)).await;
        let mut red = enter(&site.east().login("red")).await;
        expect_refusal(&mut red, "Tip", ("blue",), "That player is not online.").await;
        let mut blue = enter(&site.west().login("blue")).await;
        let stalled = site.store.0.lock().await;
        red.send("Tip", ("blue",));
        site.wait(seconds(1)).await;

        drop(red);
        site.wait(seconds(stall)).await;
        drop(stalled);

        assert_eq!(blue.expect_event::<(i64,)>("Coins").await, (1,));
    }
}

async fn the_champion_is_announced_once(site: Site) {
    let mut game = site.game().await;
    game.play(&[0, 3, 1, 4, 2]).await;
    game.blue.take_events().await;

    site.wait(ANNOUNCEMENTS + seconds(10)).await;

    let champion: (String, u32) = game.blue.expect_event("Champion").await;
    assert_eq!(champion, ("red".into(), 1));
    game.blue.expect_no_events().await;
}

async fn an_operator_counts_the_lobby_and_finds_a_connection(site: Site) {
    let mut game = site.game().await;
    let code: String = game.red.call("SupportCode", ()).await.unwrap();
    let get = async |path| site.west().admin_request(TestRequest::with_uri(path)).await;

    assert_eq!(get("/lobby").await.body, "2");
    assert_eq!(
        get("/users/red").await.json::<Value>()["connections"][0]["id"],
        code
    );
}

#[tokio::test(flavor = "local")]
async fn the_game_does_not_start_without_a_key() {
    let mut config = Config::default();
    config.admin_listen.set_port(0);
    config.listen = Some(config.admin_listen);
    let store = Store::open(":memory:".as_ref()).unwrap();

    let error = crate::server(config, store, None)
        .bind()
        .await
        .err()
        .unwrap();

    assert_eq!(error.kind(), ServerErrorKind::Keys);
}
