//! The two transports that are made of plain HTTP requests: server-sent events and long polling.
//!
//! With either, the client sends by POST and leaves by DELETE. It receives through one GET that
//! never ends, or through one GET after another.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::Method;
use actix_web::http::header::{ACCEPT, CACHE_CONTROL, UPGRADE};
use actix_web::web::{Bytes, Payload};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::gate::{Answer, Gate, Visit};
use super::pending::PendingPlace;
use super::request;
use super::sticky::{ENDED, Handle, StickyId};
use crate::actors::session::{Ended, Pipe};
use crate::auth::refusal::Refusal;
use crate::config::Transport;
use crate::rules::session::InputEnd;

/// The longest that a GET goes without a write. The listener drops an exchange after 15 seconds.
const QUIET_LIMIT: Duration = Duration::from_secs(10);
/// What an event stream carries when it has no event.
const COMMENT: Bytes = Bytes::from_static(b":\r\n");

/// Answers a request to a hub's own path that names a connection.
pub(super) async fn serve(visit: &mut Visit<'_>, request: &HttpRequest, body: Payload) -> Answer {
    let (gate, head, id) = (visit.gate, visit.head, StickyId::of(visit.head));
    if request::header(head, UPGRADE).is_some_and(|to| to.eq_ignore_ascii_case("websocket")) {
        // The listener has then taken the socket away from HTTP, and would read no body.
        return Err(Refusal::StrayUpgrade);
    }
    let found = match id {
        Some(id) => visit.find_sticky(id).await?,
        None => None,
    };
    let Some((entry, claims)) = found else {
        if let Some(id) = id.filter(|_| head.method == Method::GET) {
            return match gate.sticky.has_ended(id) {
                true => Ok(HttpResponse::NoContent().finish()),
                false => open(visit, request, id).await,
            };
        }
        visit.authorize(visit.hub()?).await?;
        return Err(gate.sticky.why_unknown(id));
    };
    gate.adopt_if_newer(&entry.login, &claims);
    match (entry.handle, &head.method) {
        (Some(Handle::Http(pipe)), &Method::POST) => receive(&pipe, request, body).await,
        (Some(Handle::Http(pipe)), &Method::DELETE) => {
            pipe.end(InputEnd::CloseFrame);
            Ok(HttpResponse::Accepted().finish())
        }
        (Some(Handle::Http(pipe)), _)
            if [pipe.transport, transport_of(request)] == [Transport::LongPolling; 2] =>
        {
            Ok(poll(gate, &pipe, request).await)
        }
        _ => Err(Refusal::InUse),
    }
}

fn transport_of(get: &HttpRequest) -> Transport {
    let mut accepted = get.headers().get_all(ACCEPT).flat_map(|it| it.to_str());
    match accepted.any(|types| types.contains("text/event-stream")) {
        true => Transport::Sse,
        false => Transport::LongPolling,
    }
}

/// Starts a session for the first GET. A first poll is answered at once, with nothing.
async fn open(visit: &mut Visit<'_>, request: &HttpRequest, id: StickyId) -> Answer {
    let (gate, transport) = (visit.gate, transport_of(request));
    visit.check_transport(transport)?;
    let session = visit.approve_sticky(id).await?;
    give_up_place(request);
    let pipe = Pipe::new(transport);
    gate.start(session, pipe.link());
    gate.sticky.attach(id, Handle::Http(pipe.clone()));
    Ok(match transport {
        Transport::Sse => event_stream(pipe),
        _ => answer_poll(request, HttpResponse::Ok(), Bytes::new()),
    })
}

/// A waiting GET counts under `--max-connections`, as its connection's one socket.
fn give_up_place(request: &HttpRequest) {
    PendingPlace::of(request).inspect(|place| place.give_up());
}

async fn poll(gate: &Gate, pipe: &Pipe, request: &HttpRequest) -> HttpResponse {
    give_up_place(request);
    // The next poll is an idle client's only sign of life.
    let longest = QUIET_LIMIT.min(gate.env.config.limits.client_timeout / 2);
    match timeout(longest, pipe.read(pipe.begin_reading())).await {
        Ok(Ok(messages)) => answer_poll(request, HttpResponse::Ok(), messages),
        Err(_quiet) => answer_poll(request, HttpResponse::Ok(), Bytes::new()),
        Ok(Err(Ended)) => answer_poll(request, HttpResponse::NoContent(), Bytes::new()),
    }
}

fn answer_poll(
    request: &HttpRequest,
    mut answer: HttpResponseBuilder,
    messages: Bytes,
) -> HttpResponse {
    if !PendingPlace::of(request).is_some_and(|place| place.take()) {
        answer.force_close();
    }
    answer
        .content_type("application/octet-stream")
        .insert_header((CACHE_CONTROL, "no-store"))
        .body(messages)
}

fn event_stream(pipe: Arc<Pipe>) -> HttpResponse {
    let reader = pipe.begin_reading();
    let events = stream::unfold(EndOnDrop(pipe), move |guard| async move {
        let event = match timeout(QUIET_LIMIT, guard.0.read(reader)).await {
            Ok(messages) => event(&messages.ok()?),
            Err(_quiet) => COMMENT,
        };
        Some((event, guard))
    });
    // Some clients count the stream as open only once its body has begun.
    let body = stream::iter([COMMENT]).chain(events);
    HttpResponse::Ok()
        .force_close()
        .content_type("text/event-stream")
        .insert_header((CACHE_CONTROL, "no-store, no-transform"))
        // nginx would otherwise hold events back until its buffer is full.
        .insert_header(("x-accel-buffering", "no"))
        .streaming(body.map(Ok::<_, Infallible>))
}

/// In JSON a line end can only be white space, and in an event it would end the field.
fn event(messages: &[u8]) -> Bytes {
    let data = messages.iter().map(|&byte| match byte {
        b'\r' | b'\n' => b' ',
        other => other,
    });
    (*b"data: ")
        .into_iter()
        .chain(data)
        .chain(*b"\r\n\r\n")
        .collect()
}

/// Hands a POST's body to the session, no faster than the session reads.
async fn receive(pipe: &Arc<Pipe>, request: &HttpRequest, mut body: Payload) -> Answer {
    let _only_sender = pipe.sender.try_lock().map_err(|_| Refusal::InUse)?;
    let mut guard = BreakOnDrop(Some(pipe));
    while let Some(bytes) = body.next().await {
        let bytes = bytes.map_err(|_| ENDED)?;
        // A client that is leaving may still be sending. It hears of the end where it receives.
        let mut is_taken = false;
        while !is_taken {
            match timeout(QUIET_LIMIT, pipe.write(&bytes)).await {
                Ok(Err(Ended)) => break,
                written => is_taken = written.is_ok(),
            }
            // The listener must not drop a POST for being taken slowly.
            PendingPlace::of(request).inspect(|place| place.is_answered.set(true));
        }
    }
    guard.0 = None;
    Ok(HttpResponse::Ok().content_type("text/plain").finish())
}

/// Ends a connection whose event stream is lost.
struct EndOnDrop(Arc<Pipe>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end(InputEnd::Broken);
    }
}

/// Ends a connection whose POST is lost. What follows half a body could not be read as messages.
struct BreakOnDrop<'a>(Option<&'a Pipe>);

impl Drop for BreakOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(pipe) = self.0 {
            pipe.close_input();
            pipe.end(InputEnd::Broken);
        }
    }
}
