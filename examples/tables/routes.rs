//! HTTP: the page, the shop's webhook, a player's own record, and the operator's tables.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use oneseat::actix_web::error::{ErrorBadRequest, ErrorNotFound, ErrorUnauthorized};
use oneseat::actix_web::web::{self, Bytes, Data, Json, Path, ServiceConfig};
use oneseat::actix_web::{HttpRequest, HttpResponse, Result};
use oneseat::{Claims, EntityId, ServerHandle, UserId};
use serde::Deserialize;

use crate::App;
use crate::common::serve_page;
use crate::players::{Event, LOBBY, Player};
use crate::table::{Command, Table, View};

pub fn public(app: &App, routes: &mut ServiceConfig) {
    serve_page(
        routes,
        include_str!("page/index.html"),
        include_str!("page/game.js"),
    );
    routes
        .app_data(Data::new(app.clone()))
        .route("/wins", web::get().to(wins))
        .route("/shop", web::post().to(shop));
}

pub fn admin(app: &App, routes: &mut ServiceConfig) {
    let table = web::resource("/tables/{name}").put(open).delete(close);
    routes
        .app_data(Data::new(app.clone()))
        .service(table)
        .route("/lobby", web::get().to(lobby_size));
}

/// Taking `Claims` makes a route check the same tokens as a hub.
async fn wins(app: Data<App>, claims: Claims) -> Result<Json<u32>> {
    Ok(Json(app.store.clone().wins(claims.user().clone()).await?))
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum ShopNews {
    Purchase {
        order: String,
        user: UserId,
        coins: u32,
    },
    Chargeback {
        user: UserId,
    },
}

/// The shop repeats a message until it gets a success, so each may come twice.
async fn shop(
    app: Data<App>,
    server: Data<ServerHandle>,
    request: HttpRequest,
    body: Bytes,
) -> Result<HttpResponse> {
    check_signature(&app, &request, &body).ok_or_else(|| ErrorUnauthorized("bad X-Signature"))?;
    let _hold = server.hold_drain();
    match serde_json::from_slice(&body).map_err(ErrorBadRequest)? {
        ShopNews::Purchase { order, user, coins } => {
            let coins = app.store.credit(order, user.clone(), coins).await?;
            server
                .clients::<Player>()
                .to_user(&user, Event::Coins(coins));
        }
        ShopNews::Chargeback { user } => {
            app.store.suspend(user.clone()).await?;
            server.kick(&user).await?;
        }
    }
    Ok(HttpResponse::NoContent().finish())
}

/// `X-Signature` is the body's HMAC-SHA256, in base64.
fn check_signature(app: &App, request: &HttpRequest, body: &[u8]) -> Option<()> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, app.shop_secret.as_ref()?.as_bytes());
    let signature = BASE64_STANDARD.decode(request.headers().get("X-Signature")?);
    hmac::verify(&key, body, &signature.ok()?).ok()
}

async fn lobby_size(server: Data<ServerHandle>) -> Result<Json<usize>> {
    Ok(Json(server.clients::<Player>().count(LOBBY).await?))
}

/// Sets up a table, such as for a tournament. Its name gives its id, so asking twice makes one.
async fn open(
    app: Data<App>,
    server: Data<ServerHandle>,
    name: Path<String>,
) -> Result<Json<View>> {
    let id = EntityId::named(&name);
    let table = || Table::new(&app, id, &name).permanent();
    Ok(Json(server.ask_or_create(id, table, Command::Look).await?))
}

async fn close(server: Data<ServerHandle>, name: Path<String>) -> Result<Json<View>> {
    let view = server
        .ask::<Table>(EntityId::named(&name), Command::Close)
        .await?;
    view.map(Json).ok_or_else(|| ErrorNotFound("no such table"))
}
