//! Serves the console's files from the binary. They hold no data, so they need no token.

use std::net::{IpAddr, Ipv6Addr};

use actix_web::HttpResponse;
use actix_web::web::{self, Data, Json, ServiceConfig};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::admin::operator::Operator;
use crate::config::Config;

const PAGE: &str = include_str!("index.html");

macro_rules! scripts {
    ($($name:literal),*) => {[$(
        (concat!("/console/", $name), "text/javascript; charset=utf-8", include_str!($name))
    ),*]};
}

#[rustfmt::skip]
const FILES: [(&str, &str, &str); 3] = [
    ("/",                  "text/html; charset=utf-8", PAGE),
    ("/console/style.css", "text/css; charset=utf-8",  include_str!("style.css")),
    ("/console/icon.svg",  "image/svg+xml",            include_str!("icon.svg")),
];

#[rustfmt::skip]
const SCRIPTS: &[(&str, &str, &str)] = &scripts![
    "main.js", "address.js", "places.js", "api.js", "feeds.js", "server.js",
    "dom.js", "widgets.js", "words.js", "chart.js", "actions.js",
    "overview.js", "lists.js", "user.js", "room.js", "nodes.js", "playground.js", "device.js"
];

pub(super) fn routes(app: &mut ServiceConfig) {
    for &(path, kind, text) in FILES.iter().chain(SCRIPTS) {
        let serve = move || async move { HttpResponse::Ok().content_type(kind).body(text) };
        app.service(web::resource(path).get(serve));
    }
}

/// The page loads only its own files, cannot be framed, and cannot turn text into markup.
pub(super) fn policy(config: &Config) -> String {
    let playground = playground_host(config).map(|host| format!(" http://{host} ws://{host}"));
    let (_, inline) = PAGE.split_once("<script>").unwrap_or_default();
    let (inline, _) = inline.split_once("</script>").unwrap_or_default();
    let hash = BASE64_STANDARD.encode(digest(&SHA256, inline.as_bytes()));
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{hash}'; style-src 'self'; img-src 'self'; \
         connect-src 'self'{}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        playground.unwrap_or_default()
    )
}

/// Where the playground's devices connect, or `null` without `--dev`.
pub(super) async fn playground(operator: Data<Operator>) -> Json<Option<Value>> {
    let hubs = operator.hubs.iter().filter(|hub| !hub.info.exempt);
    let hubs: Vec<_> = hubs
        .map(|hub| json!({ "name": hub.info.name, "path": hub.path }))
        .collect();
    Json(playground_host(&operator.env.config).map(|host| json!({ "host": host, "hubs": hubs })))
}

fn playground_host(config: &Config) -> Option<String> {
    let address = config.listen_address();
    // The playground speaks plain HTTP.
    (config.dev && config.transport.tls_cert.is_none()).then(|| match address.ip() {
        // A content security policy cannot name an IPv6 address.
        IpAddr::V6(Ipv6Addr::LOCALHOST) => format!("localhost:{}", address.port()),
        _ => address.to_string(),
    })
}
