//! A hub's plain HTTP routes: negotiate, and the answers to requests that miss it.
//!
//! Negotiation keeps no state, so any server can take a plain upgrade. The id it hands out carries
//! the time, which tells whether a connection began before its client knew it was displaced.

use actix_cors::Cors;
use actix_http::RequestHead;
use actix_http::header::SEC_WEBSOCKET_KEY;
use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::Method;
use actix_web::middleware::{Condition, Next, from_fn};
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::gate::{Answer, Gate, Visit};
use super::route_tokens::dev_token;
use super::sticky::StickyId;
use super::{polling, refresh, request};
use crate::auth::refusal::Refusal;
use crate::config::{Transport, allows_origin};
use crate::hub::Endpoint;
use crate::rules::ids::Stamp;

/// Each transport's entry in the answer. Clients try them in this order.
#[rustfmt::skip]
const OFFERS: [(Transport, &str); 3] = [
    (Transport::WebSockets,  r#"{"transport":"WebSockets","transferFormats":["Text","Binary"]}"#),
    (Transport::Sse,         r#"{"transport":"ServerSentEvents","transferFormats":["Text"]}"#),
    (Transport::LongPolling, r#"{"transport":"LongPolling","transferFormats":["Text","Binary"]}"#),
];
const PREFLIGHT_LIFE_SECONDS: usize = 600;

/// The routes that come before an author's, so that a catch-all of theirs cannot hide a hub.
pub(crate) fn routes(gate: &Gate, app: &mut ServiceConfig) {
    for hub in &gate.hubs {
        let negotiation = web::resource(format!("{}/negotiate", hub.path));
        let negotiation = negotiation.wrap(cors(gate)).wrap(from_fn(check_origin));
        let negotiation = negotiation.app_data(Data::from(hub.clone()));
        app.service(negotiation.post(negotiate).to(not_a_post));
    }
    if gate.auth.issuer.is_some() {
        app.service(web::resource("/dev/token").wrap(cors(gate)).get(dev_token));
    }
}

/// The routes that an author's own win over.
pub(crate) fn fallback_routes(gate: &Gate, app: &mut ServiceConfig) {
    for hub in &gate.hubs {
        let resource = |end: &str| {
            let resource = web::resource(format!("{}{end}", hub.path));
            let resource = resource.wrap(cors(gate)).wrap(from_fn(check_origin));
            resource.app_data(Data::from(hub.clone()))
        };
        app.service(resource("/refresh").post(refresh::refresh));
        app.service(resource("").to(not_an_upgrade));
    }
}

pub(crate) async fn no_such_path(gate: Data<Gate>, request: HttpRequest) -> Answer {
    Err(gate.refuse(request.head(), None, Refusal::NoSuchHub))
}

async fn not_a_post(gate: Data<Gate>, request: HttpRequest) -> Answer {
    Err(gate.refuse(request.head(), None, Refusal::NotPost))
}

/// CORS alone would stop a page at its preflight, and leave the operator no trace of why.
async fn check_origin(
    gate: Data<Gate>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let checking = gate.visit(request.head(), async |visit| visit.check_origin());
    checking.await?;
    next.call(request).await
}

/// Browsers negotiate with credentials, which needs their exact origin in the answer.
fn cors(gate: &Gate) -> Condition<Cors> {
    let allowed = gate.env.config.allow_origin.clone();
    let enabled = !allowed.is_empty();
    let cors = Cors::default()
        .allowed_origin_fn(move |origin, _| {
            allows_origin(&allowed, origin.to_str().unwrap_or_default())
        })
        .allowed_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_any_header()
        .supports_credentials()
        .max_age(PREFLIGHT_LIFE_SECONDS);
    Condition::new(enabled, cors)
}

async fn negotiate(gate: Data<Gate>, hub: Data<Endpoint>, request: HttpRequest) -> Answer {
    let head = request.head();
    let authorizing = gate.visit(head, async |visit| visit.authorize(&hub).await);
    let claims = authorizing.await?.claims;
    let (config, now) = (&gate.env.config.transport, gate.env.clock.now());
    let asks_to_resume = request::parameter(head, "useStatefulReconnect");
    let resumable = config.stateful_reconnect
        && asks_to_resume.is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let id = match resumable || config.has_http_transport() {
        true => gate
            .sticky
            .issue(now, claims.user(), &hub.info.name, resumable)
            .encode(),
        false => negotiation_id(now),
    };
    let offers = OFFERS.iter().filter(|(it, _)| config.allows(*it));
    let offers = Vec::from_iter(offers.map(|(_, offer)| *offer)).join(",");
    let grant = match resumable {
        true => r#","useStatefulReconnect":true"#,
        false => "",
    };
    let refuse = |error| {
        let refusal = gate.refuse(head, Some(claims.user()), Refusal::NegotiateVersion(error));
        json!({ "error": refusal.to_string() }).to_string()
    };
    let lifetime = gate.token_lifetime(&claims);
    let version = request::parameter(head, "negotiateVersion");
    let body = match version.map_or(Ok(0), |version| version.parse::<i32>()) {
        Ok(0) => format!(
            r#"{{"negotiateVersion":0,"connectionId":"{id}","availableTransports":[{offers}]{grant}}}"#
        ),
        Ok(1..) => format!(
            r#"{{"negotiateVersion":1,"connectionId":"{}","connectionToken":"{id}","availableTransports":[{offers}],"tokenLifetimeSeconds":{lifetime}{grant}}}"#,
            negotiation_id(now)
        ),
        Ok(version) => refuse(format!(
            "The client requested version '{version}', but the server does not support this version."
        )),
        Err(_) => refuse("The client requested a non-integer protocol version.".into()),
    };
    Ok(HttpResponse::Ok()
        .content_type("application/json")
        .body(body))
}

pub(crate) fn negotiation_id(began: Stamp) -> String {
    URL_SAFE_NO_PAD.encode([began.0.to_le_bytes(), rand::random()].as_flattened())
}

/// When the client negotiated. Lying about it can cost only the liar's own user a login.
pub(super) fn began(upgrade: &RequestHead) -> Option<Stamp> {
    if let Some(id) = StickyId::of(upgrade) {
        return Some(id.began);
    }
    let id = URL_SAFE_NO_PAD
        .decode(&*request::parameter(upgrade, "id")?)
        .ok()?;
    let stamp = id.first_chunk().filter(|_| id.len() == 16)?;
    Some(Stamp(u64::from_le_bytes(*stamp)))
}

async fn not_an_upgrade(
    gate: Data<Gate>,
    hub: Data<Endpoint>,
    request: HttpRequest,
    body: web::Payload,
) -> Answer {
    let head = request.head();
    let was_upgrade = head.headers.contains_key(SEC_WEBSOCKET_KEY);
    let has_http_transport = gate.env.config.transport.has_http_transport();
    let is_of_transport = [Method::GET, Method::POST, Method::DELETE].contains(&head.method);
    let refusal = match request::parameter(head, "id") {
        _ if was_upgrade => Refusal::NoUpgrade,
        None => Refusal::NoConnectionId,
        Some(_) if has_http_transport && is_of_transport => {
            let serve = async |visit: &mut Visit<'_>| polling::serve(visit, &request, body).await;
            return gate.visit(head, serve).await;
        }
        Some(_) => Refusal::NoUpgrade,
    };
    let refuse = async |visit: &mut Visit<'_>| visit.authorize(&hub).await.and(Err(refusal));
    gate.visit(head, refuse).await
}
