//! Signed requests to osu-web's routes for its own services, under `/_lio`.

use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{Variables, http};

/// The longest that a request may take, with all its tries.
const DEADLINE: Duration = Duration::from_secs(8);
const TRIES: usize = 4;
const PAUSE: Duration = Duration::from_secs(1);
const SIGNATURE_FAULTS: [&str; 4] = [
    "missing_timestamp",
    "expired_signature",
    "missing_signature",
    "invalid_signature",
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum InteropError {
    #[error("osu-web is unavailable: {0}")]
    Unavailable(String),
    #[error("osu-web refused the signature: {0}")]
    Signature(&'static str),
    /// osu-web declined the request, in words that a player may read.
    #[error("osu-web refused: {1}")]
    Refused(StatusCode, String),
}

#[derive(Clone)]
pub(super) struct Interop {
    origin: String,
    key: hmac::Key,
}

impl Interop {
    pub fn new(variables: &Variables) -> Result<Self, String> {
        let domain = variables.text("SHARED_INTEROP_DOMAIN");
        let origin = origin(domain.unwrap_or("http://localhost:8080"))
            .ok_or("SHARED_INTEROP_DOMAIN must be osu-web's origin, such as http://nginx")?;
        let secret = variables.secret("SHARED_INTEROP_SECRET");
        let key = key(secret.unwrap_or_default());
        Ok(Self { origin, key })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The same osu-web with a secret that it must refuse.
    pub fn with_wrong_secret(&self) -> Self {
        let (origin, key) = (self.origin.clone(), key("not the secret"));
        Self { origin, key }
    }

    /// Makes a request, again if osu-web is unavailable, and returns the answer's text.
    pub async fn request(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<String, InteropError> {
        let tries = async {
            for _ in 1..TRIES {
                match self.try_once(method.clone(), route, body).await {
                    Err(InteropError::Unavailable(_)) => sleep(PAUSE).await,
                    outcome => return outcome,
                }
            }
            self.try_once(method, route, body).await
        };
        let silent = |_| InteropError::Unavailable(format!("no answer in {DEADLINE:?}"));
        timeout(DEADLINE, Box::pin(tries)).await.map_err(silent)?
    }

    async fn try_once(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<String, InteropError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let url = format!("{}/_lio/{route}?timestamp={}", self.origin, now.as_secs());
        let answer = http::fetch(|client| {
            let request = (client.request(method, &url))
                .header("Accept", "application/json")
                .header("X-LIO-Signature", sign(&self.key, &url));
            match body {
                Some(body) => {
                    (request.header("Content-Type", "application/json")).body(body.to_string())
                }
                None => request,
            }
        });
        let (status, text) = answer.await.map_err(InteropError::Unavailable)?;
        read_answer(status, &text)
    }
}

pub(super) fn read_answer(status: StatusCode, body: &str) -> Result<String, InteropError> {
    #[derive(Deserialize)]
    struct Failure {
        error: String,
    }

    if status.is_success() {
        return Ok(body.to_owned());
    }
    if matches!(status.as_u16(), 500 | 502..=504) {
        return Err(InteropError::Unavailable(status.to_string()));
    }
    // These come with the signed URL, which is not for players to see.
    let mut faults = SIGNATURE_FAULTS.into_iter();
    if let Some(fault) = faults.find(|it| status == StatusCode::FORBIDDEN && body.contains(it)) {
        return Err(InteropError::Signature(fault));
    }
    let text = match serde_json::from_str(body) {
        Ok(Failure { error }) if !error.is_empty() => error,
        _ => {
            let reason = status.canonical_reason().unwrap_or_default();
            format!("{}: {reason}", status.as_u16())
        }
    };
    Err(InteropError::Refused(status, text))
}

/// Spells an origin as osu-web does when it checks a signature: without a default port.
fn origin(domain: &str) -> Option<String> {
    let url = http::parse_url(domain).filter(|_| !domain.contains(['?', '#']))?;
    Some(url.as_str().trim_end_matches('/').to_owned())
}

fn key(secret: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes())
}

fn sign(key: &hmac::Key, url: &str) -> String {
    let tag = hmac::sign(key, url.as_bytes());
    tag.as_ref().iter().map(|it| format!("{it:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_signed_as_osu_web_spells_it() {
        let origin = origin("http://Web:80/").unwrap();
        let url = format!("{origin}/_lio/multiplayer/rooms?timestamp=1700000000");
        let signature = "0127f4e617424da0d2e234520b32e063e43b0ca9";
        assert_eq!(sign(&key("secret"), &url), signature);
        assert_eq!(super::origin("https://web:80").unwrap(), "https://web:80");
        for domain in ["web", "ftp://web", "http://me:secret@web"] {
            assert_eq!(super::origin(domain), None, "{domain}");
        }
    }

    #[test]
    fn a_refusal_has_osu_webs_words_or_else_the_status() {
        for (body, text) in [
            (
                r#"{"error":"Room name is too long."}"#,
                "Room name is too long.",
            ),
            (r#"{"error":null}"#, "422: Unprocessable Entity"),
            (r#"{"error":""}"#, "422: Unprocessable Entity"),
            ("<html>", "422: Unprocessable Entity"),
        ] {
            let status = StatusCode::UNPROCESSABLE_ENTITY;
            let refused = InteropError::Refused(status, text.into());
            assert_eq!(read_answer(status, body), Err(refused));
        }
    }
}
