//! A hub's own check on a login, which runs before anyone is displaced.

use std::fmt;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use actix_http::header::HeaderMap;
use actix_web::http::StatusCode;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::Hub;
use super::endpoint::Definition;
use crate::auth::refusal::Refusal;
use crate::auth::{Claims, TokenError};
use crate::delivery::peer::Attachment;
use crate::rules::ids::UserId;
use crate::telemetry::panic_message;

/// Shorter than the time for which the listener keeps an HTTP exchange.
const DEADLINE: Duration = Duration::from_secs(10);

/// A client with a good token that asks to connect to hub `H`. [`Hub::authorize`] decides on it.
pub struct LoginRequest<'a, H: Hub> {
    definition: &'a Definition<H>,
    headers: &'a HeaderMap,
    applicant: &'a mut Applicant,
}

/// Who asks to connect. The hub's hook may change the claims' user, and attach a value.
pub(crate) struct Applicant {
    pub claims: Arc<Claims>,
    pub address: IpAddr,
    pub attachment: Attachment,
}

impl<H: Hub> LoginRequest<'_, H> {
    /// The claims of the client's token.
    pub fn claims(&self) -> &Claims {
        &self.applicant.claims
    }

    /// A header of the request, if it is there and is UTF-8. A browser cannot set headers on a
    /// websocket.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// The client's address, as far as trusted proxies tell.
    pub fn address(&self) -> IpAddr {
        self.applicant.address
    }

    /// What was given to [`Server::hub`](crate::Server::hub).
    pub fn shared(&self) -> &H::Shared {
        &self.definition.shared
    }

    /// Keeps one value for [`Connection::attached`](crate::Connection::attached), in place of any
    /// that was attached before.
    pub fn attach<T: Send + Sync + 'static>(&mut self, value: T) {
        self.applicant.attachment = Some(Box::new(value));
    }

    /// Makes the connection speak for `user` in place of the token's `sub`. Bans and the
    /// one-instance rule apply to that user.
    pub fn set_user(&mut self, user: UserId) {
        self.applicant.claims = Arc::new(self.applicant.claims.for_user(user));
    }
}

/// Why [`Hub::authorize`] turns a client away. The client gets an HTTP status and the reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct LoginError {
    /// `None` if the text is a cause that the client must not see.
    status: Option<StatusCode>,
    text: String,
}

impl LoginError {
    /// Refuses this token for good, with 401. A new token may do.
    pub fn unauthorized(reason: impl Into<String>) -> Self {
        Self::shown(StatusCode::UNAUTHORIZED, reason.into())
    }

    /// Refuses this client for good, with 403.
    pub fn forbidden(reason: impl Into<String>) -> Self {
        Self::shown(StatusCode::FORBIDDEN, reason.into())
    }

    /// Refuses for now, with 503 and `Retry-After`.
    pub fn later(reason: impl Into<String>) -> Self {
        Self::shown(StatusCode::SERVICE_UNAVAILABLE, reason.into())
    }

    /// Refuses for now, because the check could not be made. The cause is logged, and not shown.
    pub fn internal(cause: impl fmt::Display) -> Self {
        let (status, text) = (None, cause.to_string());
        Self { status, text }
    }

    fn shown(status: StatusCode, text: String) -> Self {
        let status = Some(status);
        Self { status, text }
    }
}

/// Runs the hub's hook. One that panics or takes too long refuses the client for now.
pub(super) async fn authorize<H: Hub>(
    definition: &Definition<H>,
    headers: &HeaderMap,
    applicant: &mut Applicant,
) -> Result<(), Refusal> {
    let env = &definition.server.context.env;
    let mut request = LoginRequest {
        definition,
        headers,
        applicant,
    };
    let hook = AssertUnwindSafe(H::authorize(&mut request)).catch_unwind();
    let cause = match timeout(DEADLINE, hook).await {
        Ok(Ok(Ok(()))) if applicant.claims.user().as_str().is_empty() => {
            let claim = &env.config.tokens.jwt_user_claim;
            return Err(TokenError::MissingClaim(claim.clone()).into());
        }
        Ok(Ok(Ok(()))) => return Ok(()),
        Ok(Ok(Err(LoginError { status, text }))) => match status {
            Some(status) => return Err(Refusal::ByHub(status, text)),
            None => text,
        },
        Ok(Err(panic)) => format!("it panicked: {}", panic_message(&*panic)),
        Err(_) => "it took too long".to_owned(),
    };
    let complaint = format_args!("{} could not check a login: {cause}", H::NAME);
    env.journal.complain(log::Level::Warn, None, complaint);
    Err(Refusal::HubUnavailable)
}
