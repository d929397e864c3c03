//! Gives an open connection a new token of its user.
//!
//! A client asks for that with `POST /HUB/refresh`, which may reach any node, or shows a newer token
//! on a poll or a resume.

use std::sync::Arc;
use std::time::SystemTime;

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use aws_lc_rs::digest;
use serde_json::json;

use super::gate::{Answer, Gate};
use super::request;
use crate::auth::Claims;
use crate::auth::refusal::Refusal;
use crate::backplane::{Refresh, Request};
use crate::delivery::peer::Login;
use crate::hub::Endpoint;
use crate::rules::ids::Fingerprint;

const CONNECTION_HEADER: &str = "x-signalr-connection-token";

/// Stands for the `id` that a connection was opened with, on every node.
pub(super) fn fingerprint_of(id: &str) -> Fingerprint {
    let hash = digest::digest(&digest::SHA256, id.as_bytes());
    Fingerprint::from_be_bytes(std::array::from_fn(|i| hash.as_ref()[i]))
}

pub(super) async fn refresh(gate: Data<Gate>, hub: Data<Endpoint>, request: HttpRequest) -> Answer {
    let head = request.head();
    let refreshing = gate.visit(head, async |visit| {
        let mut applicant = visit.identify(hub.tokens).await?;
        let id = request::header(head, CONNECTION_HEADER).ok_or(Refusal::NoConnectionId)?;
        visit.check_new_token(&hub, &mut applicant).await?;
        let refresh = Refresh {
            hub: hub.info.name.clone(),
            opened_with: fingerprint_of(id),
            claims: Claims::clone(&applicant.claims),
        };
        gate.refresh_anywhere(refresh).await?;
        Ok(gate.token_lifetime(&applicant.claims))
    });
    Ok(HttpResponse::Ok().json(json!({ "tokenLifetimeSeconds": refreshing.await? })))
}

impl Gate {
    /// The seconds until the token's `exp`, by which clients time their next refresh. Past that,
    /// it is what is left of the leeway.
    pub(super) fn token_lifetime(&self, claims: &Claims) -> u64 {
        let left = claims.expires_at().duration_since(SystemTime::now());
        let left = left.unwrap_or_default();
        let until_exp = left.checked_sub(self.env.config.tokens.jwt_leeway);
        until_exp.unwrap_or(left).as_secs().max(1)
    }

    async fn refresh_anywhere(&self, refresh: Refresh) -> Result<(), Refusal> {
        if self.supervisor.refresh(refresh.clone()).await {
            return Ok(());
        }
        if !self.backplane.is_serving() {
            return Err(Refusal::ClusterAway);
        }
        let replies = self.backplane.ask_others(Request::Refresh(refresh)).await;
        match replies.as_slice() {
            replies if replies.iter().any(|(_, it)| *it == Some(true)) => Ok(()),
            replies if replies.iter().any(|(_, it)| it.is_none()) => Err(Refusal::ClusterAway),
            // The connection may be on the new process of a rollout, where the balancer then goes.
            _ if self.env.shutdown.is_draining() => Err(Refusal::Draining),
            _ => Err(Refusal::NoConnection("this user has no such connection")),
        }
    }

    /// Takes up a checked token of the connection's user, if it outlasts the present one. Requests
    /// overtake each other, so an older token may come last.
    pub(super) fn adopt_if_newer(&self, login: &Login, claims: &Arc<Claims>) {
        if claims.expires_at() > login.claims().expires_at() {
            let refresh = Refresh {
                hub: login.hub.name.clone(),
                opened_with: login.opened_with,
                claims: Claims::clone(claims),
            };
            let supervisor = self.supervisor.clone();
            actix::spawn(async move { supervisor.refresh(refresh).await });
        }
    }
}
