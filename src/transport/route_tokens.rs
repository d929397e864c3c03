//! Tokens in plain HTTP routes: checking one for a game's route, and handing one out under `--dev`.

use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::error::ErrorInternalServerError;
use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpRequest, HttpResponse};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::gate::Gate;
use super::request;
use crate::auth::{Claims, TokenRules};

/// A route of [`Server::routes`](crate::Server::routes) that takes `Claims` runs only for a token
/// that the server's settings accept, and that is neither revoked nor a banned user's.
impl FromRequest for Claims {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async move {
            let elsewhere = || ErrorInternalServerError("only Server::routes can take Claims");
            let gate = request.app_data::<Data<Gate>>().ok_or_else(elsewhere)?;
            let checking = gate.visit(request.head(), async |visit| {
                let claims = visit.identify(TokenRules::new()).await?.claims;
                gate.check_denylist(&claims).map(|()| claims)
            });
            Ok(Arc::unwrap_or_clone(checking.await?))
        })
    }
}

/// Every parameter but `user` becomes a claim: JSON if it reads as such, and otherwise text.
pub(super) async fn dev_token(gate: Data<Gate>, request: HttpRequest) -> HttpResponse {
    let answer = |status, text: &str| {
        let mut response = HttpResponse::build(status);
        response.content_type("text/plain").body(text.to_owned())
    };
    if !request::names_loopback(request.head()) {
        let refusal = "--dev hands out tokens at localhost and loopback addresses only";
        return answer(StatusCode::FORBIDDEN, refusal);
    }
    let user = request::parameter(request.head(), "user");
    let Some((issuer, user)) = gate.auth.issuer.as_ref().zip(user) else {
        return answer(StatusCode::BAD_REQUEST, "name a user: /dev/token?user=13");
    };
    let mut claims = gate.env.config.tokens.required_claims();
    let parameters = form_urlencoded::parse(request.query_string().as_bytes());
    for (name, text) in parameters.filter(|(name, _)| name != "user") {
        let value = text.parse().unwrap_or_else(|_| Value::from(text));
        claims.insert(name.into(), value);
    }
    answer(StatusCode::OK, &issuer.issue(&user, claims))
}
