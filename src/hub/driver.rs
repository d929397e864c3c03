//! The life of one connection's hub state: connect, serve calls in order, clean up once.
//!
//! The session polls this future whenever anything happens to the connection, retirement included.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use log::Level;
use tokio::time::{Instant, sleep, timeout};

use super::filter::run_filtered;
use super::methods::Entry;
use super::{Connection, Hub, HubError, Inbox, streams};
use crate::error::hub::Failure;
use crate::rules::close::CloseReason;
use crate::rules::rate::TokenBucket;
use crate::signalr::{BindError, Invocation, write};
use crate::telemetry::{CallOutcome, panic_message};

/// How long a cleanup waits for entities to take the last inputs, and again to let it leave.
const LEAVING_DEADLINE: Duration = Duration::from_secs(2);
const TOO_LONG: &str = "took too long and was dropped; see --cleanup-timeout";

// Each stage is boxed, so that an idle connection does not carry the largest of them.
pub(super) async fn drive<H: Hub>(mut connection: Rc<Connection<H>>, inbox: Rc<Inbox>) {
    let began = Instant::now();
    let mut hub = Box::pin(connect(&connection, &inbox)).await;
    inbox.lost_time.add(began.into(), Instant::now().into());
    if let Some(hub) = &mut hub {
        let rate = connection.env().config.limits.max_calls_per_second.get();
        let mut allowance = TokenBucket::new(rate, Duration::from_secs(1) / rate);
        while next_call(&connection, &inbox).await {
            if let Some(unshared) = Rc::get_mut(&mut connection) {
                unshared.forget_old_claims();
            }
            Box::pin(serve(hub, &connection, &inbox, &mut allowance)).await;
        }
    }
    if let Some(streams) = inbox.streams() {
        poll_fn(|cx| {
            streams.poll(&connection.peer, false, cx);
            match streams.is_running() {
                true => Poll::Pending,
                false => Poll::Ready(()),
            }
        })
        .await;
    }
    let _ = Box::pin(timeout(LEAVING_DEADLINE, connection.finish_inputs())).await;
    connection.peer.end_calls();
    Box::pin(clean_up(hub, &connection)).await;
}

async fn connect<H: Hub>(connection: &Connection<H>, inbox: &Inbox) -> Option<H> {
    let connecting = async {
        connection.cancel_on_disconnect();
        connection.become_reachable().await;
        inbox.reachable.set(true);
        connection.return_to_held_seats().await;
        connection.run_to_end();
        H::connected(connection).await
    };
    let is_cancellable = &connection.is_cancellable;
    let error = match guarded(connection, "the connected hook", is_cancellable, connecting).await? {
        Ok(hub) => return Some(hub),
        Err(error) => error,
    };
    connection.complain(
        Level::Warn,
        format_args!("the hub rejected the connection: {error}"),
    );
    // Only a refusal is for good. A failure, such as a database that is away, may pass.
    let reason = match error.0 {
        Failure::Shown { .. } => CloseReason::Rejected,
        Failure::Unavailable { .. } => CloseReason::Unavailable,
        Failure::Hidden { .. } => CloseReason::HubFailed,
        Failure::ShuttingDown => CloseReason::ShuttingDown,
    };
    connection.peer.retire(reason);
    if let Some(CloseReason::Rejected | CloseReason::Unavailable) = connection.peer.retired() {
        inbox.rejection.set(error.shown().map(Into::into));
    }
    None
}

/// Waits for a call, and for the client to have read enough of what earlier calls sent. Gives false
/// once the connection is retired.
fn next_call<H: Hub>(connection: &Connection<H>, inbox: &Inbox) -> impl Future<Output = bool> {
    poll_fn(|_| {
        if connection.peer.retired().is_some() {
            return Poll::Ready(false);
        }
        let ready = !inbox.is_empty() && connection.peer.has_room();
        inbox.between_calls.set(!ready);
        if ready {
            Poll::Ready(true)
        } else {
            Poll::Pending
        }
    })
}

async fn serve<H: Hub>(
    hub: &mut H,
    connection: &Rc<Connection<H>>,
    inbox: &Inbox,
    allowance: &mut TokenBucket,
) {
    let Some(call) = inbox.pop() else {
        return;
    };
    let (peer, env) = (&connection.peer, connection.env());
    let method = connection.definition.methods.find(&call.target);
    let started = Instant::now();

    let rate = env.config.limits.max_calls_per_second.get();
    let is_allowed = allowance.try_take(1, started)
        || (inbox.lost_time).try_spend(Duration::from_secs(1) / rate, started.into());
    let outcome = match method {
        _ if !is_allowed => {
            if call.id.is_none() {
                // Nothing else would tell the client that this call was dropped.
                peer.retire(CloseReason::TooManyCalls);
            }
            let name = method.map_or(&*call.target, |method| method.name);
            Err(HubError::new(format!("Too many calls; the limit is {rate} a second.")).text(name))
        }
        None => Err(cannot_invoke(&call.target) + " HubException: Method does not exist."),
        Some(method) if method.stream.is_none() => invoke(hub, connection, &call, method).await,
        // Boxed, or every call would carry room for it.
        Some(method) => match Box::pin(start_stream(hub, connection, inbox, &call, method)).await {
            Ok(()) => return,
            Err(error) => Err(error),
        },
    };
    let (index, ended) = (method.map(|method| method.index), Instant::now());
    if !inbox.is_empty() {
        inbox.lost_time.add(started.into(), ended.into());
    }
    finish_call(
        connection,
        index,
        call.id.as_deref(),
        outcome,
        ended - started,
    );
}

/// Counts a call of the method with this index, and sends its completion or its error.
pub(super) fn finish_call<H: Hub>(
    connection: &Connection<H>,
    method: Option<usize>,
    id: Option<&str>,
    outcome: Result<Option<Bytes>, String>,
    elapsed: Duration,
) {
    let peer = &connection.peer;
    let counted = if outcome.is_ok() {
        CallOutcome::Ok
    } else {
        CallOutcome::Error
    };
    peer.login.hub.metrics.count_call(method, counted, elapsed);
    match (outcome, id) {
        (Ok(Some(completion)), _) => peer.reply(completion),
        (Err(error), Some(id)) => peer.reply(write::failure(peer.protocol, id, &error)),
        _ => {}
    }
}

/// Runs the filter for a stream method, and then gives the method its first turn.
async fn start_stream<H: Hub>(
    hub: &mut H,
    connection: &Rc<Connection<H>>,
    inbox: &Inbox,
    call: &Invocation,
    method: &Entry<H>,
) -> Result<(), String> {
    let (name, streams, began) = (method.name, inbox.streams_or_new(), Instant::now());
    streams.is_starting.set(true);
    let filtered = invoke(hub, connection, call, method).await;
    streams.is_starting.set(false);
    filtered?;
    let starting = async { streams::start(connection, streams, call, method, began.elapsed()) };
    match guarded(connection, name, &Cell::new(true), starting).await {
        Some(started) => started?,
        None => return Err(call_failure(connection, name, None).await),
    }
    poll_fn(|cx| {
        streams.poll(&connection.peer, !inbox.is_empty(), cx);
        Poll::Ready(Ok(()))
    })
    .await
}

/// Gives the completion, or the error's text.
async fn invoke<H: Hub>(
    hub: &mut H,
    connection: &Connection<H>,
    call: &Invocation,
    method: &Entry<H>,
) -> Result<Option<Bytes>, String> {
    let (name, stream) = (method.name, method.stream.as_ref());
    if call.streaming != stream.is_some_and(|stream| stream.has_download) {
        let (method, invocation) = match call.streaming {
            true => ("non-", ""),
            false => ("", "non-"),
        };
        return Err(format!(
            "The client attempted to invoke the {method}streaming '{name}' method with a {invocation}streaming invocation."
        ));
    }
    connection.run_to_end();
    let running = run_filtered(hub, connection, call, method);
    let error = match guarded(connection, name, &connection.is_cancellable, pin!(running)).await {
        Some(Ok(Ok(completion))) => return Ok(completion),
        Some(Ok(Err(error))) => Some(error),
        Some(Err(error)) => return Err(bind_failure(connection, name, error)),
        None => None,
    };
    Err(call_failure(connection, name, error).await)
}

/// The text for a call whose arguments do not fit its method.
pub(super) fn bind_failure<H: Hub>(
    connection: &Connection<H>,
    name: &str,
    error: BindError,
) -> String {
    match error {
        BindError::Streams(_) => HubError::new(error.to_string()).text(name),
        BindError::Mismatch(cause) => {
            let complaint = format_args!("bad arguments for {name}: {cause}");
            connection.complain(Level::Info, complaint);
            cannot_invoke(name)
        }
    }
}

/// The text for a method that failed, or with no `error`, that was dropped or never began.
pub(super) async fn call_failure<H: Hub>(
    connection: &Connection<H>,
    name: &str,
    error: Option<HubError>,
) -> String {
    let error = match error {
        Some(error) => error,
        None if connection.peer.retired() == Some(CloseReason::HubFailed) => {
            HubError::internal("the hub panicked")
        }
        None => HubError::retired(),
    };
    if error.is_shutting_down() {
        let let_go = connection.peer.workload.let_go.notified();
        connection.peer.workload.refused.notify_one();
        if !H::SHUTDOWN_REFUSAL_DELAY.is_zero() {
            let delay = Box::pin(timeout(H::SHUTDOWN_REFUSAL_DELAY, let_go));
            guarded(connection, name, &Cell::new(true), delay).await;
        }
    } else if error.shown().is_none() {
        connection.complain(Level::Warn, format_args!("{name} failed: {error}"));
    }
    error.text(name)
}

fn cannot_invoke(method: &str) -> String {
    format!("Failed to invoke '{method}' due to an error on the server.")
}

/// Runs hub code, which does not begin once the connection is retired. Code that has begun by then
/// has `--cleanup-timeout` to finish, unless it `is_cancellable`. A panic retires the connection.
pub(super) async fn guarded<H: Hub, T>(
    connection: &Connection<H>,
    what: &str,
    is_cancellable: &Cell<bool>,
    code: impl Future<Output = T>,
) -> Option<T> {
    let (peer, backplane) = (&connection.peer, connection.backplane());
    let (mut code, mut has_begun, mut deadline) = (pin!(code), false, None);
    let fail = |how: &str| {
        connection.complain(Level::Error, format_args!("{what} {how}"));
        Poll::Ready(None)
    };
    poll_fn(|cx| {
        if peer.retired().is_some() {
            if !has_begun || is_cancellable.get() {
                return Poll::Ready(None);
            }
            let patience = connection.env().timeouts.cleanup;
            let deadline = deadline.get_or_insert_with(|| Box::pin(sleep(patience)));
            if deadline.poll_unpin(cx).is_ready() {
                return fail(TOO_LONG);
            }
            // No successor waits for a node that has lost its place.
            if !peer.may_command() {
                return fail("was dropped, because this node lost its place in the cluster");
            }
        }
        if !backplane.is_serving() {
            // Another node may own the user by now. Resuming or retiring wakes the session.
            return Poll::Pending;
        }
        has_begun = true;
        // Streams run beside a call, and each speaks for itself in `cancel_on_disconnect`.
        connection.is_cancellable.swap(is_cancellable);
        let polled = catch_unwind(AssertUnwindSafe(|| code.as_mut().poll(cx)));
        connection.is_cancellable.swap(is_cancellable);
        match polled {
            Ok(Poll::Pending) if is_cancellable.get() && peer.retired().is_some() => {
                Poll::Ready(None)
            }
            Ok(poll) => poll.map(Some),
            Err(panic) => {
                let message = panic_message(&*panic);
                connection.complain(Level::Error, format_args!("the hub panicked: {message}"));
                peer.retire(CloseReason::HubFailed);
                Poll::Ready(None)
            }
        }
    })
    .await
}

async fn clean_up<H: Hub>(hub: Option<H>, connection: &Connection<H>) {
    if let (Some(hub), Some(reason)) = (hub, connection.peer.retired()) {
        let hook = AssertUnwindSafe(hub.disconnected(connection, reason)).catch_unwind();
        let failure = match timeout(connection.env().timeouts.cleanup, hook).await {
            Ok(Ok(())) => None,
            Ok(Err(panic)) => Some(format!("panicked: {}", panic_message(&*panic))),
            Err(_) => Some(TOO_LONG.to_owned()),
        };
        if let Some(how) = failure {
            connection.complain(Level::Error, format_args!("the disconnected hook {how}"));
        }
    }
    connection.leave_groups();
    // An entity that is late still gets the message, and refuses this connection meanwhile.
    let _ = timeout(LEAVING_DEADLINE, connection.leave_entities()).await;
}
