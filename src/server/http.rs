//! The routes and HTTP settings of the two listeners.

use std::future::ready;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_http::{Extensions, HttpService};
use actix_service::{
    IntoServiceFactory, Service, ServiceFactory, fn_factory, fn_service, map_config,
};
use actix_web::App;
use actix_web::dev::AppConfig;
use actix_web::middleware::{DefaultHeaders, from_fn};
use actix_web::web::{self, Data, ServiceConfig};
use tokio_util::task::TaskTracker;

use super::node::Node;
use crate::admin;
use crate::admin::operator::Operator;
use crate::transport::listener::{Accepted, serve};
use crate::transport::pending::{PendingSockets, close_when_crowded, spare_while_served};
use crate::transport::tls::Tls;
use crate::transport::{negotiate, paths, upgrade};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// An idle connection is kept this much longer than its answers say. actix-http times it by a clock
/// that is up to half a second behind, and a request that is sent in time has still to arrive.
const KEEP_ALIVE_MARGIN: Duration = Duration::from_secs(1);
/// How long the exit waits for operators' requests.
const LAST_ANSWERS: Duration = Duration::from_secs(2);
const MAX_OPERATOR_SOCKETS: usize = 256;
/// A busy backend can take a second to use its socket, and an eviction would lose its request.
const OPERATOR_GRACE: Duration = Duration::from_secs(3);

pub(crate) fn client_routes(node: &Node, app: &mut ServiceConfig) {
    app.app_data(Data::from(node.gate.clone()))
        .app_data(Data::from(node.operator.clone()))
        .default_service(web::to(negotiate::no_such_path));
    negotiate::routes(&node.gate, app);
    node.routes.iter().for_each(|configure| configure(app));
    negotiate::fallback_routes(&node.gate, app);
    admin::health_routes(app);
}

pub(super) async fn serve_clients(
    node: Arc<Node>,
    listener: std::net::TcpListener,
    tls: Option<Tls>,
) -> io::Result<()> {
    let (gate, env) = (&node.gate, &node.env);
    let keep_alive = env.config.http_keep_alive;
    // Clients assume longer, and would send a request just as the connection closes.
    let idle_time = ("keep-alive", format!("timeout={}", keep_alive.as_secs()));
    let keep_alive = match keep_alive {
        Duration::ZERO => keep_alive,
        _ => keep_alive + KEEP_ALIVE_MARGIN,
    };
    let app = App::new()
        .wrap(from_fn(paths::finish_route))
        .wrap(from_fn(paths::normalize))
        .wrap(from_fn(close_when_crowded))
        .wrap(DefaultHeaders::new().add(idle_time))
        .configure(|app| client_routes(&node, app));
    let app = app.into_factory().new_service(AppConfig::default()).await;
    let app = Rc::new(app.map_err(|()| io::Error::other("an HTTP route could not start"))?);
    let (upgrading, fallback) = (gate.clone(), app.clone());
    let http = HttpService::build()
        .keep_alive(keep_alive)
        .client_request_timeout(REQUEST_TIMEOUT)
        .client_disconnect_timeout(DISCONNECT_TIMEOUT)
        // The end of its input is the only sign that an event stream's client has gone.
        .h1_allow_half_closed(!env.config.transport.has_http_transport())
        .on_connect_ext(share_place)
        .upgrade(fn_service(move |(request, framed)| {
            let (gate, app) = (upgrading.clone(), fallback.clone());
            // Boxed, or every plain request would carry room for it.
            Box::pin(upgrade::take_socket(gate, app, request, framed))
        }))
        .h1(fn_factory(move || ready(Ok::<_, ()>(app.clone()))));
    let pending = gate.pending_sockets.clone();
    serve(env, listener, pending, keep_alive, tls, http).await
}

pub(super) async fn serve_operators(
    operator: Arc<Operator>,
    listener: std::net::TcpListener,
) -> io::Result<()> {
    let requests = TaskTracker::new();
    let tracker = requests.clone();
    let app = App::new()
        .app_data(Data::new(requests.clone()))
        .configure(|app| admin::routes(&operator, app))
        .wrap(from_fn(spare_while_served))
        .wrap(from_fn(close_when_crowded))
        .wrap_fn(move |request, routes| tracker.track_future(routes.call(request)));
    let http = HttpService::build()
        .client_request_timeout(REQUEST_TIMEOUT)
        .client_disconnect_timeout(DISCONNECT_TIMEOUT)
        .on_connect_ext(share_place)
        .h1(map_config(app, |()| AppConfig::default()));
    let pending = PendingSockets::with_grace(MAX_OPERATOR_SOCKETS, OPERATOR_GRACE);
    serve(&operator.env, listener, pending, Duration::ZERO, None, http).await?;
    // An empty server's drain ends before the request that began it is answered. An answer is
    // written in the poll that completes it, so it is out once the tracker is empty.
    requests.close();
    let _ = tokio::time::timeout(LAST_ANSWERS, requests.wait()).await;
    Ok(())
}

fn share_place(socket: &Accepted, data: &mut Extensions) {
    data.insert(socket.place.clone());
}
