//! Serves an example's page, with the scripts that end it and the client package that they import.

use std::future::ready;

use oneseat::actix_web::HttpResponse;
use oneseat::actix_web::web::{self, ServiceConfig};

const CLIENT: [(&str, &str); 3] = [
    ("/client/index.js", include_str!("../../client/index.js")),
    (
        "/client/instance.js",
        include_str!("../../client/instance.js"),
    ),
    ("/client/patch.js", include_str!("../../client/patch.js")),
];

pub fn serve_page(routes: &mut ServiceConfig, page: &'static str, script: &'static str) {
    let file = |kind: &'static str, text: String| {
        web::get().to(move || ready(HttpResponse::Ok().content_type(kind).body(text.clone())))
    };
    let page = [page, include_str!("scripts.html")].concat();
    routes.route("/", file("text/html", page));
    for (path, script) in CLIENT.into_iter().chain([("/game.js", script)]) {
        routes.route(path, file("text/javascript", script.to_owned()));
    }
}
