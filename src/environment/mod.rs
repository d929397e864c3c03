//! What the parts of one server share: its settings, clock, telemetry and shutdown state.

pub(crate) mod shutdown;

use std::sync::Arc;

use self::shutdown::Shutdown;
use crate::clock::Clock;
use crate::config::Config;
use crate::rules::session::Timeouts;
use crate::telemetry::{Journal, Metrics, Service};

/// One server's settings, clock, telemetry and shutdown state. It reaches no user or connection.
pub(crate) struct Environment {
    pub config: Config,
    /// Those of the config, which all sessions share.
    pub timeouts: Arc<Timeouts>,
    pub clock: Arc<Clock>,
    pub metrics: Arc<Metrics>,
    pub journal: Journal,
    pub services: Vec<Service>,
    pub shutdown: Shutdown,
}

impl Environment {
    pub fn new(config: Config) -> Self {
        let (clock, metrics) = (Arc::new(Clock::new()), Arc::new(Metrics::new()));
        Self {
            timeouts: config.limits.timeouts().into(),
            config,
            journal: Journal::new(clock.clone(), metrics.clone()),
            clock,
            metrics,
            services: Vec::new(),
            shutdown: Shutdown::default(),
        }
    }
}
