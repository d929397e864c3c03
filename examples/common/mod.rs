//! Serves an example's page, with the files of the client package that it imports.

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
    let file = |kind: &'static str, text: &'static str| {
        web::get().to(move || async move { HttpResponse::Ok().content_type(kind).body(text) })
    };
    routes.route("/", file("text/html", page));
    for (path, script) in CLIENT.into_iter().chain([("/game.js", script)]) {
        routes.route(path, file("text/javascript", script));
    }
}
