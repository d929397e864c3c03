//! One connection to one hub, as a test drives it.

mod resume;
mod streams;
mod task;

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use actix_http::ws;
use bytes::Bytes;
use bytestring::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::DuplexStream;
use tokio::task::JoinHandle;

use self::task::{Shared, State};
use super::{PATIENCE, settle};
use crate::backplane::Backplane;
use crate::delivery::groups::GroupKey;
use crate::rules::close::{ClosePolicy, CloseReason};
use crate::rules::ledger::Ledger;
use crate::signalr::{Invocation, Layout, MAX_DEPTH, Payload, Protocol, write};

/// A connection that reads and pings by itself. Dropping it imitates a lost network: the socket
/// ends with no Close message.
///
/// Arguments are a tuple, such as `()` or `("hello",)`, or a JSON array.
#[must_use = "dropping a client ends its connection"]
pub struct Client {
    protocol: Protocol,
    shared: Rc<Shared>,
    task: JoinHandle<()>,
    last_call: u64,
    /// Finds the connection in the server, to see whether events are held for it.
    user_group: Option<(Arc<dyn Backplane>, GroupKey)>,
    /// The path and id to upgrade with, if the client has stateful reconnect.
    pub(super) resume_target: Option<String>,
}

/// A call that was sent, for [`Client::finish_call`].
#[must_use]
#[derive(Debug)]
pub struct PendingCall(String);

impl PendingCall {
    /// Removes the first of `received` that has this call's id.
    fn take_from<T>(&self, received: &mut Vec<(ByteString, T)>) -> Option<T> {
        let index = received.iter().position(|(id, _)| *id == self.0)?;
        Some(received.remove(index).1)
    }
}

/// An event that a client received.
#[derive(Clone)]
pub struct Event(Invocation);

impl Event {
    /// The name of the client's method.
    pub fn target(&self) -> &str {
        &self.0.target
    }

    /// The arguments as a tuple, or as a `serde_json::Value`.
    ///
    /// # Panics
    ///
    /// If they are of other types.
    #[track_caller]
    pub fn arguments<T: DeserializeOwned>(&self) -> T {
        self.0
            .arguments
            .decode(MAX_DEPTH)
            .expect("the event's arguments have these types")
    }

    /// The event as a variant of an enum such as the hub's `Event`.
    ///
    /// # Panics
    ///
    /// If it is none of them.
    #[track_caller]
    pub fn decode<E: DeserializeOwned>(&self) -> E {
        self.0
            .decode_event()
            .expect("the event is a variant of this enum")
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.arguments.decode::<Value>(MAX_DEPTH) {
            Ok(arguments) => write!(f, "{}{arguments}", self.target()),
            Err(_) => write!(f, "{}[…]", self.target()),
        }
    }
}

/// Calling.
impl Client {
    pub(super) fn new(
        socket: DuplexStream,
        protocol: Protocol,
        user_group: Option<(Arc<dyn Backplane>, GroupKey)>,
        resume_target: Option<String>,
    ) -> Self {
        let shared = Rc::new(Shared::default());
        shared.state.borrow_mut().ledger = resume_target.is_some().then(Ledger::new);
        Self {
            task: actix::spawn(shared.clone().run(socket, protocol)),
            protocol,
            shared,
            last_call: 0,
            user_group,
            resume_target,
        }
    }

    /// Calls a method and gives its result, or the error's whole text.
    pub async fn call<R: DeserializeOwned>(
        &mut self,
        method: &str,
        arguments: impl Serialize,
    ) -> Result<R, String> {
        let call = self.start_call(method, arguments);
        self.finish_call(call).await
    }

    /// Calls a method that must succeed, and ignores its result.
    pub async fn call_ok(&mut self, method: &str, arguments: impl Serialize) {
        let call = self.start_call(method, arguments);
        if let Err(error) = self.completion(&call).await {
            panic!("{method} failed: {error}");
        }
    }

    /// Sends a call without waiting for its completion.
    pub fn start_call(&mut self, method: &str, arguments: impl Serialize) -> PendingCall {
        self.last_call += 1;
        let id = self.last_call.to_string();
        self.invoke(Some(&id), method, &arguments);
        PendingCall(id)
    }

    /// Waits for a call's completion. If the connection ends first, that is the error.
    pub async fn finish_call<R: DeserializeOwned>(
        &mut self,
        call: PendingCall,
    ) -> Result<R, String> {
        let result = self.completion(&call).await?;
        Ok(result.decode().expect("the result has this type"))
    }

    /// Sends a call that asks for no completion.
    pub fn send(&mut self, method: &str, arguments: impl Serialize) {
        self.invoke(None, method, &arguments);
    }

    /// Sends any bytes as one websocket frame.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        let bytes = Bytes::copy_from_slice(bytes);
        self.shared.update(|state| {
            state.count_output(self.protocol, &bytes);
            state.unsent.push(ws::Message::Binary(bytes));
        });
    }

    fn invoke(&mut self, id: Option<&str>, method: &str, arguments: &impl Serialize) {
        let call = write::invocation(self.protocol, Layout::Named, id, method, arguments);
        self.send_bytes(&call.expect("the arguments are a tuple or an array"));
    }

    async fn completion(&self, call: &PendingCall) -> Result<Payload, String> {
        let completed = |state: &mut State| call.take_from(&mut state.completions);
        self.wait_for_answer("a completion", completed).await
    }

    pub(super) async fn handshake(&self) -> Result<(), String> {
        let answered = |state: &mut State| state.handshake.clone();
        self.wait_for_answer("the handshake's answer", answered)
            .await
    }

    async fn wait_for_answer<T>(
        &self,
        what: &str,
        find: impl FnMut(&mut State) -> Option<Result<T, String>>,
    ) -> Result<T, String> {
        let answer = self.wait(what, find).await;
        answer.unwrap_or_else(|| Err("the connection ended".to_owned()))
    }
}

/// Expecting. Each method panics if what it expects does not happen.
impl Client {
    /// Takes the next event.
    pub async fn next_event(&mut self) -> Event {
        let event = self
            .wait("an event", |state| state.events.pop_front())
            .await;
        event.unwrap_or_else(|| panic!("expected an event, but the connection ended: {self:?}"))
    }

    /// Takes the next event, which must have this target, and gives its arguments.
    pub async fn expect_event<T: DeserializeOwned>(&mut self, target: &str) -> T {
        let event = self.next_event().await;
        assert_eq!(event.target(), target, "got {event:?}");
        event.arguments()
    }

    /// Waits until the server is idle, and has sent the events that it held for this connection.
    async fn settle_events(&self) {
        settle().await;
        if let Some((backplane, key)) = &self.user_group
            && let Some(due) = backplane
                .groups()
                .any_member(key)
                .and_then(|it| it.held_until())
        {
            tokio::time::sleep_until(due).await;
            settle().await;
        }
    }

    /// Takes every event that arrives before the server is idle. The clock advances for those that
    /// a [group's delay](crate::Hub::group_delay) holds.
    pub async fn take_events(&mut self) -> Vec<Event> {
        self.settle_events().await;
        self.shared.state.borrow_mut().events.drain(..).collect()
    }

    /// Expects that no event is waiting once the server is idle.
    pub async fn expect_no_events(&mut self) {
        let events = self.take_events().await;
        assert!(events.is_empty(), "expected no events, got {events:?}");
    }

    /// Takes the bytes of all messages received since the last time, once the server is idle.
    pub async fn take_bytes(&mut self) -> Vec<u8> {
        self.settle_events().await;
        std::mem::take(&mut self.shared.state.borrow_mut().received)
    }

    /// Whether the connection is neither closed nor told to leave, once the server is idle.
    /// A `DisconnectRequested` that was taken as an event no longer counts.
    pub async fn is_open(&mut self) -> bool {
        settle().await;
        let state = self.shared.state.borrow();
        !state.ended && state.close.is_none() && disconnect_requests(&state) == 0
    }

    /// Expects [`is_open`](Self::is_open) to be true.
    pub async fn expect_open(&mut self) {
        assert!(
            self.is_open().await,
            "expected an open connection: {self:?}"
        );
    }

    /// Expects the server to end the connection as it does for `reason`: with that Close message,
    /// and one `DisconnectRequested` among the untaken events if the reason has one. The clock
    /// advances while this waits.
    pub async fn expect_closed(&mut self, reason: CloseReason) {
        self.wait("the connection to end", |_| None::<()>).await;
        let state = self.shared.state.borrow();
        let Some((error, allow_reconnect)) = &state.close else {
            panic!("the connection ended with no Close message: {self:?}");
        };
        let expected = reason.error(None);
        match (reason, error, &expected) {
            (CloseReason::Rejected | CloseReason::Unavailable, Some(error), Some(start)) => {
                assert!(error.starts_with(start), "{error}")
            }
            _ => assert_eq!(*error, expected),
        }
        assert_eq!(
            *allow_reconnect,
            reason.policy() == ClosePolicy::Retry,
            "allowReconnect"
        );
        assert_eq!(
            disconnect_requests(&state),
            usize::from(reason.policy() == ClosePolicy::LogOut),
            "DisconnectRequested"
        );
    }

    /// Waits until `find` finds something in the state. `None` if the connection ends first.
    async fn wait<T>(
        &self,
        what: &str,
        mut find: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        let waiting = async {
            loop {
                let found = find(&mut self.shared.state.borrow_mut());
                if found.is_some() || self.shared.state.borrow().ended {
                    return found;
                }
                self.shared.wake_test.notified().await;
            }
        };
        let found = tokio::time::timeout(PATIENCE, waiting).await;
        found.unwrap_or_else(|_| panic!("waited in vain for {what}: {self:?}"))
    }
}

/// Misbehaving, and leaving.
impl Client {
    /// Stops reading and pinging with the socket still open, like a laptop gone to sleep.
    pub fn freeze(&mut self) {
        self.set_behaviour(false, false);
    }

    /// Stops reading but keeps pinging, like a client that cannot keep up.
    pub fn stop_reading(&mut self) {
        self.set_behaviour(false, true);
    }

    /// Reads and pings again.
    pub fn resume(&mut self) {
        self.set_behaviour(true, true);
    }

    /// Leaves as a real client does, with a Close message, and lets the server see it.
    pub async fn close(self) {
        self.shared.update(|state| state.leaving = true);
        settle().await;
    }

    fn set_behaviour(&mut self, reading: bool, pinging: bool) {
        self.shared
            .update(|state| (state.stopped_reading, state.stopped_pinging) = (!reading, !pinging));
    }
}

fn disconnect_requests(state: &State) -> usize {
    state
        .events
        .iter()
        .filter(|event| event.target() == "DisconnectRequested")
        .count()
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.shared.state.borrow();
        f.debug_struct("Client")
            .field("events", &state.events)
            .field("close", &state.close)
            .field("ended", &state.ended)
            .finish()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.task.abort();
    }
}
