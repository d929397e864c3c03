//! Lets a request reach its route however its path is spelled, and lets the route finish.

mod matching;

use std::time::Duration;

use actix_http::uri::Uri;
use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::Data;
use tokio::time::timeout;

pub(crate) use self::matching::find;
use self::matching::strip;
use super::gate::Gate;
use crate::hub::HubError;

/// By then the listener has long dropped a request that got no answer.
const ROUTE_DEADLINE: Duration = Duration::from_secs(60);
/// What follows a hub's path in each of its routes.
const HUB_PATHS: [&str; 3] = ["", "/negotiate", "/refresh"];
/// The routes of the clients' listener that belong to no hub.
const SERVER_PATHS: [&str; 3] = ["/healthz", "/readyz", "/dev/token"];

/// Rewrites a request's path to the spelling that the router knows. A path that an author's route
/// spells exactly is left alone.
pub(crate) async fn normalize(
    gate: Data<Gate>,
    mut request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let (path, prefix) = (request.path(), gate.env.config.path_prefix.as_deref());
    if request.resource_map().match_pattern(path).as_deref() != Some(path) {
        let hubs = gate.hubs.iter();
        let known = hubs.flat_map(|hub| HUB_PATHS.map(|end| format!("{}{end}", hub.path)));
        let known: Vec<String> = known.chain(SERVER_PATHS.map(String::from)).collect();
        let rewritten = find(&known, |it| it, prefix, path).map(String::as_str);
        if let Some(rewritten) = rewritten.or_else(|| strip(path, prefix?))
            && let Ok(uri) = with_path(request.uri(), rewritten)
        {
            request.match_info_mut().get_mut().update(&uri);
            request.head_mut().uri = uri;
        }
    }
    next.call(request).await
}

/// Runs a game's route in a task of its own, so that a client that hangs up does not cut it in half.
pub(crate) async fn finish_route(
    gate: Data<Gate>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let mut ends = gate
        .hubs
        .iter()
        .filter_map(|hub| request.path().strip_prefix(hub.path));
    if ends.any(|end| HUB_PATHS.contains(&end)) {
        return next.call(request).await;
    }
    let running = actix::spawn(timeout(
        ROUTE_DEADLINE,
        async move { next.call(request).await },
    ));
    let ran = running.await.map_err(HubError::internal)?;
    ran.map_err(HubError::internal)?
}

fn with_path(uri: &Uri, path: &str) -> Result<Uri, actix_http::uri::InvalidUri> {
    match uri.query() {
        Some(query) => format!("{path}?{query}").parse(),
        None => path.parse(),
    }
}
