//! Signed requests to osu-web's routes for its own services, under `/_lio`.

use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::service::{Health, ServiceError};
use super::{Variables, http};
use crate::osu::retry::retry;

/// The longest that one try may take.
const DEADLINE: Duration = Duration::from_secs(5);
/// How long a request that somebody waits for is tried again.
const RETRY_FOR: Duration = Duration::from_secs(3);
const PROBE_PERIOD: Duration = Duration::from_secs(2);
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

/// A wrong secret or clock can be mended, so a write waits for that too.
impl From<InteropError> for ServiceError {
    fn from(error: InteropError) -> Self {
        match error {
            InteropError::Refused(..) => Self::Refused(error.to_string()),
            _ => Self::Unanswered(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Interop {
    origin: String,
    key: hmac::Key,
    health: Option<Health>,
}

impl Interop {
    pub fn new(variables: &Variables, health: Option<Health>) -> Result<Self, String> {
        let domain = variables.text("SHARED_INTEROP_DOMAIN");
        let origin = origin(domain.unwrap_or("http://localhost:8080"))
            .ok_or("SHARED_INTEROP_DOMAIN must be osu-web's origin, such as http://nginx")?;
        let secret = variables.secret("SHARED_INTEROP_SECRET");
        let key = key(secret.unwrap_or_default());
        Ok(Self {
            origin,
            key,
            health,
        })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The same osu-web with a secret that it must refuse.
    pub fn with_wrong_secret(&self) -> Self {
        let (origin, key) = (self.origin.clone(), key("not the secret"));
        Self {
            origin,
            key,
            health: None,
        }
    }

    /// Takes a user who does not exist out of a room that does not exist. osu-web answers 404.
    pub async fn probe(&self) -> Result<String, InteropError> {
        self.once(Method::DELETE, "multiplayer/rooms/0/users/0", None)
            .await
    }

    /// Probes at the start and while osu-web is failing. Otherwise requests show its health.
    pub async fn keep_probing(&self) {
        loop {
            let _ = self.probe().await;
            sleep(PROBE_PERIOD).await;
            while self.health.as_ref().and_then(Health::failing_for).is_none() {
                sleep(PROBE_PERIOD).await;
            }
        }
    }

    /// Makes a request, again if osu-web is unavailable, and returns the answer's text.
    pub async fn request(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<String, InteropError> {
        let began = Instant::now();
        let again = |error: &InteropError, pause| {
            matches!(error, InteropError::Unavailable(_)) && began.elapsed() + pause < RETRY_FOR
        };
        retry(async || self.once(method.clone(), route, body).await, again).await
    }

    pub async fn once(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<String, InteropError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let url = format!("{}/_lio/{route}?timestamp={}", self.origin, now.as_secs());
        let answer = http::fetch(DEADLINE, |client| {
            let request = client
                .request(method, &url)
                .header("Accept", "application/json")
                .header("X-LIO-Signature", sign(&self.key, &url));
            match body {
                Some(body) => {
                    (request.header("Content-Type", "application/json")).body(body.to_string())
                }
                None => request,
            }
        });
        let answer = Box::pin(answer).await.map_err(InteropError::Unavailable);
        let outcome = answer.and_then(|(status, text)| read_answer(status, &text));
        let failure = outcome.as_ref().err();
        if let Some(health) = &self.health {
            health.report(failure.filter(|it| !matches!(it, InteropError::Refused(..))));
        }
        outcome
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
    if matches!(status.as_u16(), 408 | 429 | 500..) {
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
        for domain in ["web", "ftp://web", "http://me:secret@web", "http://w\teb"] {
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
