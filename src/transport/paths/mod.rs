//! Lets a request reach its route however its path is spelled.

mod matching;

use actix_http::uri::Uri;
use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::Data;

pub(crate) use self::matching::find;
use self::matching::strip;
use super::gate::Gate;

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
        let known = hubs.flat_map(|hub| [hub.path.into(), format!("{}/negotiate", hub.path)]);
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

fn with_path(uri: &Uri, path: &str) -> Result<Uri, actix_http::uri::InvalidUri> {
    match uri.query() {
        Some(query) => format!("{path}?{query}").parse(),
        None => path.parse(),
    }
}
