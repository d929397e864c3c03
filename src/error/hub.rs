//! How a call fails, and what its client is told.

use std::fmt;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, ContentType};
use actix_web::{HttpResponse, ResponseError};
use serde::{Deserialize, Serialize};

use crate::telemetry::STRAY_ERRORS;

/// The seconds that a 503 asks its client to wait.
pub(crate) const RETRY_AFTER: u32 = 3;

/// The failure of a call. The connection stays open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HubError(pub(crate) Failure);

/// What crosses nodes. `HubError` is not serialisable, so that no hidden cause reaches a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{kind}: {message}")]
    Shown { kind: String, message: String },
    #[error("{cause}")]
    Hidden { cause: String },
    #[error("HubException: {message}")]
    Unavailable { message: String },
    #[error("ServerShuttingDownException: Server is shutting down.")]
    ShuttingDown,
}

impl HubError {
    /// A refusal that the client gets as `HubException: <message>`.
    pub fn new(message: impl Into<String>) -> Self {
        Self::named("HubException", message)
    }

    /// A refusal that the client gets as `<kind>: <message>`.
    pub fn named(kind: &str, message: impl Into<String>) -> Self {
        let (kind, message) = (kind.to_owned(), message.into());
        Self(Failure::Shown { kind, message })
    }

    /// A failure whose cause is logged, while the client learns only that the call failed.
    pub fn internal(cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self(Failure::Hidden { cause })
    }

    /// A failure that is not the client's fault and may pass, such as an outage or a full server.
    ///
    /// A call's client gets it as `HubException: <message>`. A route answers 503 with
    /// `Retry-After`, and a client that [`connected`](crate::Hub::connected) fails with it may
    /// reconnect.
    pub fn unavailable(message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Failure::Unavailable { message })
    }

    pub(crate) fn shutting_down() -> Self {
        Self(Failure::ShuttingDown)
    }

    pub(crate) fn retired() -> Self {
        Self::named(
            "InvalidStateException",
            "State is not valid for this connection",
        )
    }

    pub(crate) fn busy() -> Self {
        Self::unavailable("The room is busy. Try again.")
    }

    pub(crate) fn unanswered() -> Self {
        Self::unavailable("The server that holds this room did not answer. Try again.")
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.0 == Failure::ShuttingDown
    }

    /// The part that the client may see.
    pub(crate) fn shown(&self) -> Option<String> {
        (!matches!(self.0, Failure::Hidden { .. })).then(|| self.to_string())
    }

    /// The completion's error. The game shows what follows the first colon.
    pub(crate) fn text(&self, method: &str) -> String {
        let failed = format!("An unexpected error occurred invoking '{method}' on the server.");
        match self.shown() {
            Some(shown) => format!("{failed} {shown}"),
            None => failed,
        }
    }
}

/// Lets an HTTP route use `?`. A refusal is 400 with its message, an outage or a drain is 503
/// with `Retry-After`, and a hidden failure is 500 with its cause in the log.
impl ResponseError for HubError {
    fn status_code(&self) -> StatusCode {
        match self.0 {
            Failure::Shown { .. } => StatusCode::BAD_REQUEST,
            Failure::Hidden { .. } => StatusCode::INTERNAL_SERVER_ERROR,
            Failure::Unavailable { .. } | Failure::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    fn error_response(&self) -> HttpResponse {
        let text = self.shown().unwrap_or_else(|| {
            let complaint = STRAY_ERRORS.spend(format_args!("a route failed: {self}"));
            complaint.inspect(|text| log::warn!("{text}"));
            "The request failed on the server.".to_owned()
        });
        let mut response = HttpResponse::build(self.status_code());
        if self.status_code() == StatusCode::SERVICE_UNAVAILABLE {
            response.insert_header((header::RETRY_AFTER, RETRY_AFTER));
        }
        response.insert_header(ContentType::plaintext()).body(text)
    }
}

/// No type implements this. It exists for the compiler's message when `?` meets another error,
/// which is never converted silently: the author chooses whether the client may see it.
#[diagnostic::on_unimplemented(
    label = "add `.map_err(HubError::internal)`, or give the client a reason with `HubError::new`"
)]
pub trait MappedWithHubErrorInternal: fmt::Display {}

#[doc(hidden)]
impl<E: MappedWithHubErrorInternal> From<E> for HubError {
    fn from(cause: E) -> Self {
        Self::internal(cause)
    }
}
