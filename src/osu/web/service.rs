//! What all of osu-web's services have in common: how they fail, how a failure is tried again, and
//! what an operator sees of it.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use super::writes::Writes;
use crate::osu::retry::retry;
use crate::{Server, ServiceState};

/// What a request to a service gives.
pub(super) type Outcome<T = ()> = Result<T, ServiceError>;

/// A failure, sorted by what the caller can do about it.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ServiceError {
    /// The request had no effect, and may succeed later.
    #[error("{0}")]
    Unavailable(String),
    /// The request was sent, and nobody knows whether it had an effect.
    #[error("{0}")]
    Unanswered(String),
    /// The request does not suit the schema, the data or the account's rights.
    #[error("{0}")]
    Refused(String),
}

impl ServiceError {
    pub fn is_temporary(&self) -> bool {
        !matches!(self, Self::Refused(_))
    }
}

/// Repeats what is safe to repeat, for as long as it fails for a temporary reason.
pub(super) async fn persistently<T>(attempt: impl AsyncFnMut() -> Outcome<T>) -> Outcome<T> {
    retry(attempt, |error, _| error.is_temporary()).await
}

pub(super) type Label = [(&'static str, &'static str); 1];

/// The health of every service.
#[derive(Default)]
pub(super) struct Healths {
    up: Family<Label, Gauge>,
    all: Mutex<Vec<(&'static str, Health)>>,
}

impl Healths {
    /// Adds a service under a metric's label and a name for people. It starts as working.
    pub fn add(&self, label: &'static str, name: &'static str) -> Health {
        let up = self.up.get_or_create(&[("service", label)]).clone();
        up.set(1);
        let health = Health {
            name,
            up,
            fault: Arc::default(),
            last_failure: Arc::default(),
        };
        self.all.lock().push((label, health.clone()));
        health
    }

    /// Puts the services in the metrics and on the console.
    pub fn show(&self, mut server: Server, writes: &Arc<Writes>) -> Server {
        for (label, health) in self.all.lock().clone() {
            let writes = writes.clone();
            server = server.service(health.name, move || ServiceState {
                fault: health.fault.lock().as_ref().map(|(_, cause)| cause.clone()),
                unstored: writes.waiting_for(label),
            });
        }
        let help = "Whether one of osu-web's services can be used";
        server.metric("oneseat_service_up", help, self.up.clone())
    }
}

/// Whether one service works. Each change is logged once.
#[derive(Clone)]
pub(super) struct Health {
    name: &'static str,
    up: Gauge,
    /// Since when it has been failing, and the latest cause.
    fault: Arc<Mutex<Option<(Instant, String)>>>,
    last_failure: Arc<Mutex<Option<Instant>>>,
}

impl Health {
    pub fn report(&self, failure: Option<impl Display>) {
        let (name, mut fault) = (self.name, self.fault.lock());
        let since = fault.as_ref().map(|(since, _)| *since);
        match (&failure, since) {
            (Some(cause), None) => log::warn!("{name} cannot be used: {cause}"),
            (None, Some(since)) => log::info!("{name} is back after {:.1?}", since.elapsed()),
            _ => {}
        }
        self.up.set(failure.is_none().into());
        if failure.is_some() {
            *self.last_failure.lock() = Some(Instant::now());
        }
        *fault = failure.map(|cause| (since.unwrap_or_else(Instant::now), cause.to_string()));
    }

    pub fn has_failed_since(&self, time: Instant) -> bool {
        *self.last_failure.lock() > Some(time)
    }

    pub fn failing_for(&self) -> Option<Duration> {
        self.fault.lock().as_ref().map(|(since, _)| since.elapsed())
    }
}
