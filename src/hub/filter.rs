//! A call as a hub's filter sees it.

use std::cell::Cell;

use bytes::Bytes;

use super::methods::Entry;
use super::{Connection, Hub, HubError};
use crate::signalr::{BindError, Invocation};

/// A client's call of one of the hub's methods, which [`Hub::filter`] runs or refuses.
pub struct Call<'a, H: Hub> {
    connection: &'a Connection<H>,
    invocation: &'a Invocation,
    method: &'a Entry<H>,
    /// Why the arguments did not fit. The protocol fixes what the client is then told.
    unbound: &'a Cell<Option<BindError>>,
}

/// The result of a call that ran, ready for the client.
#[must_use = "return it from the filter"]
pub struct Completion(Option<Bytes>);

impl<H: Hub> Call<'_, H> {
    /// The method's name as the hub declared it, however the client spelled it.
    pub fn method(&self) -> &'static str {
        self.method.name
    }

    /// Decodes the arguments and runs the method.
    ///
    /// # Errors
    ///
    /// The method's own error, or a failure to decode.
    pub async fn run(self, hub: &mut H) -> Result<Completion, HubError> {
        match (self.method.bind)(hub, self.connection, self.invocation) {
            Ok(running) => running.await.map(Completion),
            Err(error) => {
                self.unbound.set(Some(error));
                Err(HubError::internal("the arguments do not fit the method"))
            }
        }
    }
}

/// Runs a method through the hub's filter.
pub(super) async fn run_filtered<H: Hub>(
    hub: &mut H,
    connection: &Connection<H>,
    invocation: &Invocation,
    method: &Entry<H>,
) -> Result<Result<Option<Bytes>, HubError>, BindError> {
    let unbound = Cell::new(None);
    let call = Call {
        connection,
        invocation,
        method,
        unbound: &unbound,
    };
    let outcome = H::filter(hub, connection, call).await;
    match unbound.take() {
        Some(error) => Err(error),
        None => Ok(outcome.map(|completion| completion.0)),
    }
}
