//! Tokens, and the files of keys and certificates.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::FutureExt;

use super::{SECRET, file};
use crate::auth::{MAX_ID_BYTES, Verifier, jwks};
use crate::transport::tls::Tls;
use crate::{Claims, Config, TokenConfig, TokenRules};

static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);

/// The input is tried as a token, and then signed as a line of header and a line of claims.
pub fn tokens(data: &[u8]) {
    let verifier = start(|config| {
        config.jwt_secret = Some(SECRET.into());
        config.jwt_audience = vec!["5".into()];
        config.jwt_issuer = Some("web".into());
        config.jwt_scope = Some("*".into());
    });
    let verifier = verifier.unwrap();
    assert!(verify(&verifier, &String::from_utf8_lossy(data)).is_none());

    let mut lines = data.splitn(2, |byte| *byte == b'\n');
    let mut line = || lines.next().unwrap_or_default();
    let (header, payload) = (line(), line());
    let Some(claims) = verify(&verifier, &sign(header, payload, SECRET.as_bytes())) else {
        return;
    };
    let user = claims.user().as_str();
    assert!(!user.trim().is_empty() && user.len() <= MAX_ID_BYTES);
    assert!(claims.get::<serde_json::Value>("exp").is_some());
    assert!(verify(&verifier, &sign(header, payload, b"another secret")).is_none());
}

/// The input is a file of public keys, of a secret, and of a TLS certificate with its key.
pub fn keys(data: &[u8]) {
    let path = file(data);
    let token = |algorithm: &str| {
        let header = format!(r#"{{"alg":"{algorithm}"}}"#);
        sign(header.as_bytes(), br#"{"sub":13,"exp":1e10}"#, data)
    };
    if let Some(verifier) = start(|config| config.jwt_public_key.push(path.clone())) {
        // Anyone can read a public key, so it must never serve as a secret.
        for algorithm in ["HS256", "RS256", "ES256", "ES384", "EdDSA"] {
            assert!(verify(&verifier, &token(algorithm)).is_none());
        }
    }
    if let Some(verifier) = start(|config| config.jwt_secret_file = Some(path.clone())) {
        assert!(verify(&verifier, &token("HS256")).is_some());
    }
    let mut transport = DEFAULTS.transport.clone();
    (transport.tls_cert, transport.tls_key) = (Some(path.clone()), Some(path));
    _ = Tls::load(&transport);

    let url = format!("{}?key={SECRET}", String::from_utf8_lossy(data));
    if let Some((_, logged)) = jwks::parse_url(&url) {
        assert!(!logged.contains(&format!("?key={SECRET}")));
    }
}

/// Without a JWKS URL, a verifier never waits.
fn start(change: impl FnOnce(&mut TokenConfig)) -> Option<Verifier> {
    let mut config = DEFAULTS.tokens.clone();
    change(&mut config);
    Verifier::start(&config, None).now_or_never().unwrap().ok()
}

fn verify(verifier: &Verifier, token: &str) -> Option<Arc<Claims>> {
    let verdict = verifier.verify(token, TokenRules::new()).now_or_never();
    // Wording a refusal is part of the work.
    verdict.unwrap().map_err(|error| error.to_string()).ok()
}

fn sign(header: &[u8], payload: &[u8], secret: &[u8]) -> String {
    let parts = [header, payload].map(|part| URL_SAFE_NO_PAD.encode(part));
    let (message, key) = (parts.join("."), hmac::Key::new(hmac::HMAC_SHA256, secret));
    let signature = hmac::sign(&key, message.as_bytes());
    format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature))
}
