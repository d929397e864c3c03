//! Which claims pass, and what the cache of verified tokens may answer.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use TokenError::*;

use super::*;
use crate::auth::verifier::CACHED_TOKENS;
use crate::auth::{Claims, Issuer};

const NOW: u64 = 1_800_000_000;

fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

/// A token as Laravel Passport writes it, with `changes` laid over it.
fn token(changes: &Value) -> String {
    let mut claims = json!({
        "aud": "5", "sub": "13", "jti": "abc", "scopes": ["*"], "iss": "web",
        "nbf": NOW as f64 - 0.25, "exp": NOW as f64 + 60.5,
    });
    claims
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    Signer::Secret(SECRET.into()).sign(&json!({ "alg": "HS256" }), &claims)
}

async fn check(changes: &Value) -> Result<Arc<Claims>, TokenError> {
    let verifier = start(|config| {
        trust_secret(config);
        config.jwt_audience = vec!["5".into(), "6".into()];
        config.jwt_issuer = Some("web".into());
        config.jwt_scope = Some("*".into());
    });
    let (verifier, token) = (verifier.await.unwrap(), token(changes));
    verifier.verify_at(&token, TokenRules::new(), at(NOW)).await
}

/// A new issuer, and a verifier that trusts it alone.
async fn throwaway() -> (Issuer, Verifier) {
    let issuer = Issuer::new();
    let verifier = Verifier::start(&TokenConfig::default(), Some(&issuer)).await;
    (issuer, verifier.unwrap())
}

#[tokio::test]
async fn claims_are_read_as_real_issuers_write_them() {
    for changes in [
        json!({}),
        json!({ "groups": vec!["6f9619ff-8b86-d011-b42d-00c04fc964ff"; 220] }),
        json!({ "sub": 13, "aud": 5, "jti": 7 }),
        json!({ "aud": ["1", 6] }),
        json!({ "exp": (NOW + 60).to_string(), "nbf": "1.5" }),
        json!({ "exp": NOW - 299, "nbf": null }),
        json!({ "exp": 1e300, "nbf": -1e300 }),
        json!({ "nbf": NOW + 300 }),
        json!({ "scopes": null, "scope": "read * write" }),
        json!({ "scopes": null, "scp": ["*"] }),
    ] {
        let user = check(&changes)
            .await
            .map(|claims| claims.user().to_string());
        assert_eq!(user, Ok("13".into()), "{changes}");
    }
}

#[tokio::test]
async fn a_user_id_of_any_allowed_length_is_kept_whole() {
    for id in [1, 23, 24, 36, 256].map(|length| "x".repeat(length)) {
        let claims = check(&json!({ "sub": id })).await.unwrap();
        assert_eq!(claims.user().as_str(), id);
    }
}

#[tokio::test]
async fn each_bad_claim_is_refused_with_its_reason() {
    for (changes, reason) in [
        (json!({ "exp": null }), MissingClaim("exp".into())),
        (json!({ "exp": "NaN" }), BadClaim("exp".into())),
        (json!({ "exp": NOW - 300 }), Expired),
        (json!({ "exp": -1e300 }), Expired),
        (json!({ "nbf": NOW + 301 }), NotYetValid),
        (json!({ "nbf": true }), BadClaim("nbf".into())),
        (json!({ "aud": null }), MissingClaim("aud".into())),
        (json!({ "aud": ["55"] }), WrongAudience("55".into())),
        (json!({ "iss": null }), MissingClaim("iss".into())),
        (json!({ "iss": "other" }), WrongIssuer("other".into())),
        (json!({ "sub": "" }), MissingClaim("sub".into())),
        (json!({ "sub": 1.5 }), BadClaim("sub".into())),
        (json!({ "sub": "x".repeat(257) }), BadClaim("sub".into())),
        (json!({ "jti": "x".repeat(257) }), BadClaim("jti".into())),
        (json!({ "scopes": ["*.read"] }), MissingScope),
        (json!({ "padding": "x".repeat(32 * 1024) }), TooLong),
    ] {
        assert_eq!(check(&changes).await.err(), Some(reason), "{changes}");
    }
    let statuses = [Expired, MissingScope, KeysUnavailable].map(|it| it.status().as_u16());
    assert_eq!(statuses, [401, 403, 503]);
}

#[tokio::test]
async fn hubs_can_read_any_claim() {
    let claims = check(&json!({ "jti": 7, "level": 3 })).await.unwrap();
    assert_eq!(claims.token_id(), Some("7"));
    assert_eq!(claims.get::<u8>("level"), Some(3));
    assert_eq!(claims.get::<String>("level"), None);
    assert_eq!(claims.get::<u8>("rank"), None);
    assert_eq!(check(&json!({ "jti": "" })).await.unwrap().token_id(), None);
}

#[tokio::test]
async fn text_that_is_no_token_is_refused() {
    let verifier = start(trust_secret).await.unwrap();
    let signer = Signer::Secret(SECRET.into());
    let critical = signer.sign(&json!({ "alg": "HS256", "crit": ["b64"] }), &json!({}));
    let no_object = signer.sign(&json!({ "alg": "HS256" }), &json!([13]));
    for text in ["", "..", "é.é.é", "e30.e30.", &critical, &no_object] {
        assert_eq!(verdict(&verifier, text).await, Err(Malformed), "{text}");
    }
}

#[tokio::test]
async fn a_remembered_token_shares_its_claims_until_it_expires() {
    let verifier = start(trust_secret).await.unwrap();
    let token = token(&json!({ "exp": NOW }));
    let verify = async |now: u64| verifier.verify_at(&token, TokenRules::new(), at(now)).await;
    let first = verify(NOW).await.unwrap();
    assert_eq!(first.expires_at(), at(NOW + 300));
    assert!(Arc::ptr_eq(&first, &verify(NOW + 299).await.unwrap()));
    assert_eq!(verify(NOW + 300).await.err(), Some(Expired));
}

#[tokio::test]
async fn the_cache_lets_go_of_its_oldest_token() {
    let (issuer, verifier) = throwaway().await;
    let login = async || {
        verifier
            .verify(&issuer.issue("13", Default::default()), TokenRules::new())
            .await
            .unwrap()
    };
    let oldest = Arc::downgrade(&login().await);
    for _ in 0..CACHED_TOKENS.get() {
        assert!(oldest.upgrade().is_some());
        login().await;
    }
    assert!(oldest.upgrade().is_none());
}

#[tokio::test]
async fn a_fingerprint_names_one_token_on_every_node() {
    let fingerprint = async |changes| check(&changes).await.unwrap().fingerprint();
    assert_eq!(fingerprint(json!({})).await, fingerprint(json!({})).await);
    assert_ne!(
        fingerprint(json!({})).await,
        fingerprint(json!({ "iat": 1 })).await
    );
}

#[tokio::test]
async fn a_throwaway_issuer_is_trusted_by_its_own_server_alone() {
    let (issuer, verifier) = throwaway().await;
    let expired = issuer.issue("13", [("exp".into(), 1.into())].into_iter().collect());
    assert_eq!(verdict(&verifier, &expired).await, Err(Expired));
    let foreign = Issuer::new().issue("13", Default::default());
    assert_eq!(verdict(&verifier, &foreign).await, Err(BadSignature));
}
