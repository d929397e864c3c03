//! Why a client is turned away before it becomes a connection.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};

use crate::auth::TokenError;
use crate::error::hub::RETRY_AFTER;
use crate::rules::ownership::Denial;

/// Shown to the client as an HTTP body or a handshake error, and logged.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("no token: send `Authorization: Bearer <token>` or the `access_token` parameter")]
    NoToken,
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("the client instance id must be text of at most 256 bytes")]
    BadInstance,
    #[error("this user is banned")]
    Banned,
    #[error("this token was revoked")]
    Revoked,
    /// What `Hub::authorize` refused with.
    #[error("{1}")]
    ByHub(StatusCode, String),
    #[error("the login could not be checked; try again")]
    HubUnavailable,
    #[error("this origin is not allowed: see --allow-origin")]
    Origin,
    #[error("there is no hub at this path")]
    NoSuchHub,
    #[error("not a websocket upgrade: {0}")]
    BadUpgrade(actix_http::ws::HandshakeError),
    #[error(
        "Expected a WebSockets upgrade. If a proxy is in the way, it must pass the Upgrade and \
         Connection headers on."
    )]
    NoUpgrade,
    #[error("this transport is not enabled: see --transports")]
    TransportOff,
    #[error("a proxy has put `Upgrade: websocket` on a request that is no upgrade")]
    StrayUpgrade,
    #[error("No Connection with that ID: {0}")]
    NoConnection(&'static str),
    #[error("another request is using the connection with that ID")]
    InUse,
    #[error("Connection ID required")]
    NoConnectionId,
    #[error("a negotiate must be a POST; a redirect on the way may have changed its method")]
    NotPost,
    #[error("{0}")]
    NegotiateVersion(String),
    #[error("Server is shutting down.")]
    Draining,
    #[error("the server is at its connection limit")]
    Full,
    #[error("this user has too many connections at once")]
    Crowded,
    #[error("This user is already logged in on another device.")]
    SecondLogin,
    #[error("the user's previous connections were not handed over in time")]
    HandoverTimedOut,
    #[error("the server cannot reach its cluster's Redis")]
    ClusterAway,
    #[error("the cluster's Redis is full")]
    RedisFull,
    #[error("the server has too many logins at once")]
    Overloaded,
}

impl Refusal {
    fn row(&self) -> (&'static str, StatusCode) {
        match self {
            Self::NoToken => ("no_token", StatusCode::UNAUTHORIZED),
            Self::Token(error) => (error.label(), error.status()),
            Self::BadInstance => ("no_instance", StatusCode::UNAUTHORIZED),
            Self::Banned => ("banned", StatusCode::FORBIDDEN),
            Self::Revoked => ("token_revoked", StatusCode::UNAUTHORIZED),
            Self::ByHub(status, _) => ("by_hub", *status),
            Self::HubUnavailable => ("hub_unavailable", StatusCode::SERVICE_UNAVAILABLE),
            Self::Origin => ("origin", StatusCode::FORBIDDEN),
            Self::NoSuchHub => ("no_such_hub", StatusCode::NOT_FOUND),
            Self::BadUpgrade(_) => ("bad_upgrade", StatusCode::BAD_REQUEST),
            Self::NoUpgrade => ("no_upgrade", StatusCode::BAD_REQUEST),
            Self::TransportOff => ("transport_off", StatusCode::NOT_FOUND),
            Self::NoConnection(_) => ("no_connection", StatusCode::NOT_FOUND),
            Self::InUse => ("connection_in_use", StatusCode::CONFLICT),
            Self::StrayUpgrade | Self::NoConnectionId => ("bad_request", StatusCode::BAD_REQUEST),
            Self::NotPost => ("bad_request", StatusCode::METHOD_NOT_ALLOWED),
            // SignalR gives this error in the body of a successful answer.
            Self::NegotiateVersion(_) => ("bad_request", StatusCode::OK),
            Self::Draining => ("draining", StatusCode::SERVICE_UNAVAILABLE),
            Self::ClusterAway => ("cluster_away", StatusCode::SERVICE_UNAVAILABLE),
            Self::RedisFull => ("redis_full", StatusCode::SERVICE_UNAVAILABLE),
            Self::Overloaded => ("overloaded", StatusCode::SERVICE_UNAVAILABLE),
            Self::Full => ("full", StatusCode::SERVICE_UNAVAILABLE),
            Self::Crowded => ("crowded", StatusCode::TOO_MANY_REQUESTS),
            Self::SecondLogin => ("second_login", StatusCode::CONFLICT),
            Self::HandoverTimedOut => ("handover_timed_out", StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    pub fn label(&self) -> &'static str {
        self.row().0
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Draining => Self::Draining,
            Denial::Crowded => Self::Crowded,
            Denial::SecondLogin => Self::SecondLogin,
        }
    }
}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        self.row().1
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        match self.status_code() {
            StatusCode::UNAUTHORIZED => {
                response.insert_header((header::WWW_AUTHENTICATE, "Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                response.insert_header((header::RETRY_AFTER, RETRY_AFTER))
            }
            StatusCode::METHOD_NOT_ALLOWED => response.insert_header((header::ALLOW, "POST")),
            // RFC 6455, section 4.4.
            _ if matches!(self, Self::BadUpgrade(_)) => {
                response.insert_header((header::SEC_WEBSOCKET_VERSION, 13))
            }
            _ => &mut response,
        }
        .insert_header(header::ContentType::plaintext())
        .body(self.to_string())
    }
}
