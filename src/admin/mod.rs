//! The admin listener's routes: open probes, the console's files, and the guarded API.

mod api;
mod console;
mod error;
mod guard;
mod input;
mod lists;
mod logout;
pub(crate) mod operator;
mod publish;
mod rooms;
pub(crate) mod stored_bans;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::header::Accept;
use actix_web::middleware::{DefaultHeaders, from_fn};
use actix_web::web::{self, Data, Header, ServiceConfig};

pub(crate) use self::api::{Denied, Kicked, Lifted};
pub(crate) use self::error::ErrorBody;
pub(crate) use self::lists::{Ban, Listing};
use self::operator::Operator;
pub(crate) use self::publish::Published;
pub(crate) use self::rooms::Room;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const OPENAPI: &str = include_str!("openapi.json");

pub(crate) fn routes(operator: &Arc<Operator>, app: &mut ServiceConfig) {
    let headers = DefaultHeaders::new()
        .add(("Cache-Control", "no-store"))
        .add(("X-Content-Type-Options", "nosniff"))
        .add((
            "Content-Security-Policy",
            console::policy(&operator.env.config),
        ));
    // Whatever the open routes do not match falls to the guard, so a new route is never left open.
    let guarded = web::scope("")
        .wrap(from_fn(guard::guard))
        .configure(api::routes)
        .configure(|app| operator.routes.iter().for_each(|configure| configure(app)));
    app.app_data(Data::from(operator.clone())).service(
        web::scope("")
            .wrap(headers)
            .configure(health_routes)
            .service(web::resource("/metrics").get(metrics).head(metrics))
            .service(web::resource("/openapi.json").get(description))
            .configure(console::routes)
            .service(guarded),
    );
}

/// Both listeners serve these, since some balancers check only the port that they send traffic to.
pub(crate) fn health_routes(app: &mut ServiceConfig) {
    app.service(web::resource("/healthz").get(healthy).head(healthy))
        .service(web::resource("/readyz").get(ready).head(ready));
}

async fn healthy() -> &'static str {
    "ok\n"
}

async fn description() -> HttpResponse {
    HttpResponse::Ok()
        .content_type("application/json")
        .body(OPENAPI)
}

async fn ready(operator: Data<Operator>) -> HttpResponse {
    match operator.not_ready() {
        None => HttpResponse::Ok().body("ready\n"),
        Some(reason) => HttpResponse::ServiceUnavailable().body(format!("{reason}\n")),
    }
}

/// OpenMetrics, unless the scraper prefers the older text format.
async fn metrics(operator: Data<Operator>, accept: Option<Header<Accept>>) -> HttpResponse {
    let accepted = accept.map(|accept| accept.ranked()).unwrap_or_default();
    let mut types = accepted.iter().map(|it| it.essence_str());
    let metrics = &operator.env.metrics;
    let (format, text) = match types.find(|it| OPEN_METRICS.starts_with(it) || *it == "text/plain")
    {
        Some("text/plain") => (PROMETHEUS_TEXT, metrics.render_prometheus_text()),
        _ => (OPEN_METRICS, metrics.render()),
    };
    HttpResponse::Ok().content_type(format).body(text)
}
