//! Follows the keys that an issuer publishes at a JWKS URL.
//!
//! One task does all the fetching, so any number of tokens with unknown keys cost the issuer one
//! request per [`MIN_INTERVAL`]. The task ends when the [`Jwks`] is dropped.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::Algorithm;
use reqwest::{Client, Url};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::error::{KeyError, KeyFault};
use super::key::Key;
use super::key_file;
use crate::outbound::http_client;

/// How long a withdrawn key can stay trusted while the URL answers.
pub(super) const REFRESH_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// The least time between two fetches, and the pace of retries.
pub(super) const MIN_INTERVAL: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 256 * 1024;

/// The last good set of keys.
#[derive(Clone, Default)]
pub(super) struct Published {
    pub keys: Arc<[Key]>,
    /// Goes up whenever the set changes.
    pub version: u64,
    /// Whether the last fetch failed, in which case the issuer may have keys that are not here.
    pub stale: bool,
    fetched_at: Option<Instant>,
}

impl Published {
    fn is_recent(&self) -> bool {
        self.fetched_at
            .is_some_and(|at| at.elapsed() < MIN_INTERVAL)
    }
}

/// A handle on the task that follows the URL.
pub(super) struct Jwks {
    state: watch::Receiver<Published>,
    wake: mpsc::Sender<()>,
}

impl Jwks {
    /// Fetches the keys once, so that a wrong URL stops the server from starting.
    pub async fn start(url: &str, allowed: Vec<Algorithm>) -> Result<Self, KeyError> {
        let (url, origin) = parse_url(url).ok_or(KeyFault::BadUrl.at("--jwt-jwks-url"))?;
        let client = http_client::new().map_err(|it| KeyFault::Fetch(it).at(&origin))?;
        Self::follow(origin, allowed, async move || download(&client, &url).await).await
    }

    /// Starts the task, with `fetch` as its way to get the JWK set. `origin` names the URL in logs.
    pub async fn follow(
        origin: String,
        allowed: Vec<Algorithm>,
        fetch: impl AsyncFn() -> Result<String, KeyFault> + 'static,
    ) -> Result<Self, KeyError> {
        let load = async move || load(&fetch, &allowed).await;
        let (body, keys) = load().await.map_err(|fault| fault.at(&origin))?;
        let (publish, state) = watch::channel(Published {
            keys,
            fetched_at: Some(Instant::now()),
            ..Published::default()
        });
        let (wake, woken) = mpsc::channel(1);
        tokio::task::spawn_local(keep_fresh(origin, load, body, publish, woken));
        Ok(Self { state, wake })
    }

    pub fn current(&self) -> Published {
        self.state.borrow().clone()
    }

    /// The keys after another fetch, or at once if the last fetch was too recent.
    pub async fn refreshed(&self) -> Published {
        let mut state = self.state.clone();
        if !state.borrow_and_update().is_recent() {
            // A full channel means that someone has asked already.
            let _ = self.wake.try_send(());
            let _ = state.changed().await;
        }
        self.current()
    }
}

/// The task: fetches on a timer or on request, and publishes each outcome.
async fn keep_fresh(
    origin: String,
    load: impl AsyncFn() -> Result<(String, Arc<[Key]>), KeyFault>,
    mut last_body: String,
    publish: watch::Sender<Published>,
    mut woken: mpsc::Receiver<()>,
) {
    let mut published = publish.borrow().clone();
    loop {
        let pause = if published.stale {
            MIN_INTERVAL
        } else {
            REFRESH_INTERVAL
        };
        tokio::select! {
            () = sleep(pause) => {}
            () = publish.closed() => return,
            Some(()) = woken.recv() => {
                // The request may have been made during the last fetch, which answered it.
                if published.is_recent() {
                    continue;
                }
            }
        }
        match load().await {
            Ok((body, keys)) if body != last_body => {
                log::info!("{origin}: the keys changed, now trusting {}", keys.len());
                last_body = body;
                published.keys = keys;
                published.version += 1;
                published.stale = false;
            }
            Ok(_) if published.stale => {
                log::info!("{origin}: answering again");
                published.stale = false;
            }
            Err(fault) if !published.stale => {
                log::warn!("{origin}: {fault}; keeping the last good keys");
                published.stale = true;
            }
            _ => {}
        }
        published.fetched_at = Some(Instant::now());
        publish.send_replace(published.clone());
    }
}

async fn load(
    fetch: &impl AsyncFn() -> Result<String, KeyFault>,
    allowed: &[Algorithm],
) -> Result<(String, Arc<[Key]>), KeyFault> {
    let too_slow = |_| KeyFault::Fetch(format!("no answer in {} s", FETCH_TIMEOUT.as_secs()));
    let body = timeout(FETCH_TIMEOUT, fetch()).await.map_err(too_slow)??;
    let keys = Key::restrict_all(key_file::from_json(&body)?, allowed)?;
    Ok((body, keys.into()))
}

async fn download(client: &Client, url: &Url) -> Result<String, KeyFault> {
    // Fetches are rare, and a fresh connection cannot be one that a firewall has forgotten.
    let request = client.get(url.clone()).header("Connection", "close");
    match http_client::fetch(request, MAX_BODY_BYTES).await {
        Ok((status, body)) if status.is_success() => Ok(body),
        Ok((status, _)) => Err(KeyFault::Fetch(format!("the answer was {status}"))),
        Err(error) => Err(KeyFault::Fetch(error.to_string())),
    }
}

/// The URL, and its name in logs. That leaves out the query, which may hold an API key.
pub(crate) fn parse_url(text: &str) -> Option<(Url, String)> {
    let url = http_client::parse_url(text)?;
    let host = url.origin().ascii_serialization();
    let origin = format!("--jwt-jwks-url {host}{}", url.path());
    Some((url, origin))
}
