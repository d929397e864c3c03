//! The outside services that a game depends on, as operators see them.

use serde::{Deserialize, Serialize};

/// How an outside service is doing. See [`Server::service`](crate::Server::service).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceState {
    /// Why the service fails now, if it does. Operators read this, so it must hold no secret.
    pub fault: Option<String>,
    /// How many writes are waiting for it.
    pub unstored: u64,
}

pub(crate) struct Service {
    pub name: &'static str,
    pub state: Box<dyn Fn() -> ServiceState + Send + Sync>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ServiceReport {
    pub name: String,
    pub fault: Option<String>,
    pub unstored: u64,
}

impl Service {
    pub fn report(&self) -> ServiceReport {
        let ServiceState { fault, unstored } = (self.state)();
        ServiceReport {
            name: self.name.into(),
            fault,
            unstored,
        }
    }
}
