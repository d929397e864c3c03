//! What all of osu-web's services have in common: how they fail, how a failure is tried again, and
//! what an operator sees of it.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use crate::Server;
use crate::osu::retry::retry;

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
pub(super) async fn persistently<T>(
    attempt: impl AsyncFnMut() -> Result<T, ServiceError>,
) -> Result<T, ServiceError> {
    retry(attempt, |error, _| error.is_temporary()).await
}

pub(super) type Label = [(&'static str, &'static str); 1];

/// The health of every service.
#[derive(Default)]
pub(super) struct Healths(Family<Label, Gauge>);

impl Healths {
    /// Adds a service under a metric's label and a name for the log. It starts as working.
    pub fn add(&self, label: &'static str, name: &'static str) -> Health {
        let up = self.0.get_or_create(&[("service", label)]).clone();
        up.set(1);
        let failing_since = Arc::default();
        Health {
            name,
            up,
            failing_since,
        }
    }

    pub fn show(&self, server: Server) -> Server {
        let help = "Whether one of osu-web's services can be used";
        server.metric("oneseat_service_up", help, self.0.clone())
    }
}

/// Whether one service works. Each change is logged once.
#[derive(Clone)]
pub(super) struct Health {
    name: &'static str,
    up: Gauge,
    failing_since: Arc<Mutex<Option<Instant>>>,
}

impl Health {
    pub fn report(&self, failure: Option<impl Display>) {
        let (name, mut since) = (self.name, self.failing_since.lock());
        self.up.set(failure.is_none().into());
        match (failure, *since) {
            (Some(cause), None) => {
                log::warn!("{name} cannot be used: {cause}");
                *since = Some(Instant::now());
            }
            (None, Some(began)) => {
                log::info!("{name} is back after {:.1?}", began.elapsed());
                *since = None;
            }
            _ => {}
        }
    }

    pub fn failing_for(&self) -> Option<Duration> {
        self.failing_since.lock().map(|since| since.elapsed())
    }
}
