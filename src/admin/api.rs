//! The guarded routes. Each is one operation of the `Operator`.

use std::future::ready;
use std::time::Duration;

use actix_web::http::Method;
use actix_web::web::{self, Data, Json, ServiceConfig};
use actix_web::{HttpRequest, Route};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::error::{Answer, ApiError};
use super::operator::{Operator, Restriction, Status, UserReport};
use super::{console, input, lists, publish, rooms};
use crate::telemetry::HistoryReport;

/// An exit that falls between two waiting requests for the status stays this long for the second.
const NEXT_REQUEST_GRACE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct Kicked {
    /// How many connections were told to log out.
    pub disconnected: usize,
}

/// A ban or a revocation that is now in force.
#[derive(Serialize, Deserialize)]
pub(crate) struct Denied {
    #[serde(flatten)]
    pub restriction: Restriction,
    pub disconnected: usize,
    /// The one that was in force before.
    pub replaced: Option<Restriction>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Lifted {
    /// Whether there was anything to lift.
    pub lifted: bool,
}

/// `{}`, so that every answer is JSON.
#[derive(Serialize)]
struct Done {}

/// Each path, with the handler of each of its methods. A test holds `openapi.json` to this table.
#[rustfmt::skip]
pub(super) fn table() -> Vec<(&'static str, Vec<(Method, Route)>)> {
    use web::to;
    let (get, post, put, delete) = (|| Method::GET, || Method::POST, || Method::PUT, || Method::DELETE);
    vec![
        ("/status",                  vec![(get(), to(status))]),
        ("/displacements",           vec![(get(), to(displacements))]),
        ("/playground",              vec![(get(), to(console::playground))]),
        ("/users",                   vec![(get(), to(lists::users))]),
        ("/users/{id}",              vec![(get(), to(user))]),
        ("/users/{id}/kick",         vec![(post(), to(kick))]),
        ("/users/{id}/ban",          vec![(put(), to(deny)), (delete(), to(lift))]),
        ("/tokens/{jti}/revocation", vec![(put(), to(deny)), (delete(), to(lift))]),
        ("/bans",                    vec![(get(), to(lists::bans))]),
        ("/rooms",                   vec![(get(), to(rooms::list))]),
        ("/rooms/{id}",              vec![(get(), to(rooms::show))]),
        ("/nodes",                   vec![(get(), to(lists::nodes))]),
        ("/nodes/{id}/drain",        vec![(post(), to(drain_node))]),
        ("/drain",                   vec![(post(), to(drain))]),
        (publish::PATH,              vec![(post(), to(publish::publish))]),
    ]
}

pub(super) fn routes(app: &mut ServiceConfig) {
    app.app_data(Data::new(publish::Intake::default()));
    for (path, handlers) in table() {
        let methods = Vec::from_iter(handlers.iter().map(|(method, _)| method.as_str())).join(", ");
        let refuse = move || ready(Answer::<()>::Err(ApiError::WrongMethod(methods.clone())));
        let mut resource = web::resource(path).default_service(web::to(refuse));
        for (method, handler) in handlers {
            resource = resource.route(handler.method(method));
        }
        app.service(resource);
    }
    app.default_service(web::to(async || Answer::<()>::Err(ApiError::NoRoute)));
}

/// A request that is waiting when the drain ends is answered before the process exits. That is how
/// the console tells an orderly exit from a crash. `awaited` holds what the exit waits for.
async fn status(
    operator: Data<Operator>,
    request: HttpRequest,
    awaited: Option<Data<TaskTracker>>,
) -> Answer<Status> {
    let wait = input::wait(&request)?;
    if let Some(wait) = wait {
        let _ = timeout(wait, operator.env.shutdown.finished.cancelled()).await;
    }
    let status = operator.status().await;
    if let Some(awaited) = awaited.filter(|_| wait.is_some() && !status.exiting) {
        awaited.spawn_local(sleep(NEXT_REQUEST_GRACE));
    }
    Ok(Json(status))
}

async fn displacements(operator: Data<Operator>) -> Json<Vec<HistoryReport>> {
    Json(operator.env.journal.displacements())
}

async fn user(operator: Data<Operator>, request: HttpRequest) -> Answer<UserReport> {
    let user = input::id(&request)?;
    Ok(Json(operator.look_up(&user.as_str().into()).await))
}

async fn kick(operator: Data<Operator>, request: HttpRequest) -> Answer<Kicked> {
    let user = input::id(&request)?;
    input::nothing(&request)?;
    let disconnected = operator.kick(&user.as_str().into()).await?;
    Ok(Json(Kicked { disconnected }))
}

async fn deny(operator: Data<Operator>, request: HttpRequest) -> Answer<Denied> {
    let (subject, duration) = (input::subject(&request)?, input::ban_duration(&request)?);
    let replaced = operator.restriction(&subject);
    let (restriction, disconnected) = operator.deny(subject, duration).await?;
    Ok(Json(Denied {
        restriction,
        disconnected,
        replaced,
    }))
}

async fn lift(operator: Data<Operator>, request: HttpRequest) -> Answer<Lifted> {
    let subject = input::subject(&request)?;
    input::nothing(&request)?;
    let lifted = operator.restriction(&subject).is_some();
    operator.allow(subject).await?;
    Ok(Json(Lifted { lifted }))
}

async fn drain(operator: Data<Operator>, request: HttpRequest) -> Answer<Status> {
    input::nothing(&request)?;
    log::info!("an operator asked for a drain");
    operator.supervisor.begin_drain().await;
    Ok(Json(operator.status().await))
}

async fn drain_node(operator: Data<Operator>, request: HttpRequest) -> Answer<Done> {
    let node = input::id(&request)?;
    input::nothing(&request)?;
    log::info!(node = node.as_str(); "an operator asked for a drain");
    match operator.drain(&node).await? {
        true => Ok(Json(Done {})),
        false => Err(ApiError::NotFound(format!("there is no node {node}"))),
    }
}
