//! Published keys: rotation, outages and the pace of fetching.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::*;
use crate::auth::jwks::{Jwks, MIN_INTERVAL, REFRESH_INTERVAL};
use TokenError::{KeysUnavailable, UnknownKey, WrongAlgorithm};

/// An issuer's JWKS route. With no body it never answers.
#[derive(Default)]
struct Route {
    body: RefCell<Option<String>>,
    requests: Cell<usize>,
}

impl Route {
    async fn serving(keys: &[Value]) -> (Rc<Self>, Verifier) {
        let route = Rc::new(Self::default());
        route.publish(keys);
        let served = route.clone();
        let fetch = async move || {
            served.requests.update(|count| count + 1);
            sleep(Duration::from_millis(50)).await;
            let Some(body) = served.body.borrow().clone() else {
                return pending().await;
            };
            Ok(body)
        };
        let jwks = Jwks::follow("test".into(), Vec::new(), fetch)
            .await
            .unwrap();
        (
            route,
            Verifier::new(&TokenConfig::default(), Vec::new(), Some(jwks)),
        )
    }

    fn publish(&self, keys: &[Value]) {
        self.body.replace(Some(json!({ "keys": keys }).to_string()));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_public_signing_keys_are_taken_from_a_set() {
    let (p256, ed25519, secret) = (
        Signer::p256(),
        Signer::ed25519(),
        Signer::Secret(vec![1; 32]),
    );
    let (mut encrypting, mut pss) = (RSA.jwk("enc"), RSA.jwk("pss"));
    encrypting["use"] = "enc".into();
    pss["alg"] = "PS256".into();
    let mut wrapping = RSA.jwk("ops");
    wrapping["key_ops"] = json!(["encrypt"]);
    let keys = [
        RSA.jwk("rsa"),
        p256.jwk("ec"),
        ed25519.jwk("ed"),
        secret.jwk("oct"),
    ];
    let (_, verifier) =
        Route::serving(&[&keys[..], &[encrypting, pss, wrapping, json!(1)]].concat()).await;

    for (signer, kid) in [(&*RSA, Some("rsa")), (&p256, Some("ec")), (&ed25519, None)] {
        assert_eq!(signer.login(&verifier, kid).await, Ok(()));
    }
    for (signer, kid) in [(&*RSA, "enc"), (&RSA, "pss"), (&RSA, "ops")] {
        assert_eq!(signer.login(&verifier, Some(kid)).await, Err(UnknownKey));
    }
    assert_eq!(
        secret.login(&verifier, Some("oct")).await,
        Err(WrongAlgorithm("HS256".into()))
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_new_key_is_fetched_once_however_many_tokens_name_it() {
    let (old, new) = (Signer::ed25519(), Signer::ed25519());
    let (route, verifier) = Route::serving(&[old.jwk("old")]).await;
    route.publish(&[old.jwk("old"), new.jwk("new")]);
    sleep(MIN_INTERVAL).await;

    let token = new.token(Some("new"));
    assert_eq!(
        join_all([(); 5].map(|()| verdict(&verifier, &token))).await,
        vec![Ok(()); 5]
    );
    assert_eq!(route.requests.get(), 2);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn unknown_keys_cannot_flood_the_issuer() {
    let signer = Signer::ed25519();
    let (route, verifier) = Route::serving(&[signer.jwk("real")]).await;
    for second in 0..35 {
        let token = signer.token(Some(&second.to_string()));
        assert_eq!(verdict(&verifier, &token).await, Err(UnknownKey));
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(route.requests.get(), 1 + 3);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn withdrawing_a_key_ends_its_remembered_tokens() {
    let old = Signer::ed25519();
    let (route, verifier) = Route::serving(&[old.jwk("old")]).await;
    let token = old.token(Some("old"));
    assert_eq!(verdict(&verifier, &token).await, Ok(()));

    route.publish(&[Signer::ed25519().jwk("new")]);
    sleep(REFRESH_INTERVAL + MIN_INTERVAL).await;
    assert_eq!(verdict(&verifier, &token).await, Err(UnknownKey));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_last_good_keys_outlast_an_outage() {
    for broken in [None, Some("<html>"), Some(r#"{"keys":[]}"#)] {
        let (old, new) = (Signer::ed25519(), Signer::ed25519());
        let (route, verifier) = Route::serving(&[old.jwk("old")]).await;
        route.body.replace(broken.map(Into::into));
        sleep(REFRESH_INTERVAL * 2).await;

        let (known, unknown) = (old.token(Some("old")), new.token(Some("new")));
        assert_eq!(verdict(&verifier, &known).await, Ok(()));
        assert_eq!(verdict(&verifier, &unknown).await, Err(KeysUnavailable));

        route.publish(&[new.jwk("new")]);
        sleep(MIN_INTERVAL * 2).await;
        assert_eq!(verdict(&verifier, &unknown).await, Ok(()));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn fetching_ends_with_the_verifier() {
    let (route, verifier) = Route::serving(&[RSA.jwk("rsa")]).await;
    drop(verifier);
    sleep(REFRESH_INTERVAL * 2).await;
    assert_eq!((route.requests.get(), Rc::strong_count(&route)), (1, 1));
}

/// Starts a verifier on a real socket that gives one answer.
async fn start_against(status: &str, body: &str) -> Result<Verifier, String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/keys?key=hush", listener.local_addr().unwrap());
    let answer = format!(
        "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    tokio::spawn(async move {
        let mut request = BufReader::new(listener.accept().await.unwrap().0).lines();
        while request
            .next_line()
            .await
            .unwrap()
            .is_some_and(|line| !line.is_empty())
        {}
        // The client may hang up on an answer that is too long.
        let _ = request.get_mut().write_all(answer.as_bytes()).await;
    });
    start(|config| config.jwt_jwks_url = Some(url)).await
}

#[tokio::test(flavor = "local")]
async fn keys_are_fetched_over_http() {
    let set = json!({ "keys": [RSA.jwk("rsa")] }).to_string();
    let verifier = start_against("200 OK", &set).await.unwrap();
    assert_eq!(RSA.login(&verifier, Some("rsa")).await, Ok(()));
}

#[tokio::test(flavor = "local")]
async fn a_bad_first_answer_stops_the_start_without_showing_the_query() {
    for (status, body, cause) in [
        ("404 Not Found", "", "404 Not Found"),
        ("200 OK", r#"{"jwks_uri":"elsewhere"}"#, "not a JWK set"),
        ("200 OK", &" ".repeat(300_000), "longer than 262144 bytes"),
    ] {
        let error = start_against(status, body).await.err().unwrap();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}
