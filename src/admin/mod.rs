//! The admin listener's routes.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::web::{self, Data, ServiceConfig};

use crate::node::Node;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn routes(_: &Arc<Node>, app: &mut ServiceConfig) {
    app.route("/healthz", web::get().to(async || "ok\n"))
        .route("/readyz", web::get().to(ready))
        .route("/metrics", web::get().to(metrics));
}

async fn ready(node: Data<Node>) -> HttpResponse {
    match node.not_ready() {
        None => HttpResponse::Ok().body("ready\n"),
        Some(reason) => HttpResponse::ServiceUnavailable().body(format!("{reason}\n")),
    }
}

async fn metrics(node: Data<Node>) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(OPEN_METRICS)
        .body(node.metrics.render())
}
