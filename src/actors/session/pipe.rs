//! Joins a session to the HTTP requests of server-sent events or long polling, on any thread.
//!
//! Each direction holds little, so a slow side holds the other back as a socket would.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use actix_web_actors::ws::{Message, ProtocolError};
use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Sleep, sleep};

use super::{Link, SessionContext};
use crate::config::Transport;
use crate::rules::session::InputEnd;

/// A POST waits while this much input is unread.
const INPUT_SIZE: usize = 64 * 1024;
/// A client that stops sends its Close message in a POST, which its other requests may overtake.
const LAST_POST: Duration = Duration::from_secs(1);

/// The requests' end.
pub(crate) struct Pipe {
    pub transport: Transport,
    /// Held by the one request that may be sending.
    pub sender: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Wakes the requests that wait.
    changed: Notify,
}

#[derive(Default)]
struct State {
    input: Vec<u8>,
    /// No more input is taken.
    input_closed: bool,
    /// How the client has left.
    left: Option<InputEnd>,
    /// A poll has arrived that the session has not heard of.
    polled: bool,
    /// Counts the readers. Only the latest gets output.
    reader: u64,
    output: Vec<u8>,
    /// No more output will come.
    closed: bool,
    session: Option<Waker>,
}

/// The session has ended, or a later poll has taken this reader's place.
pub(crate) struct Ended;

impl Pipe {
    pub fn new(transport: Transport) -> Arc<Self> {
        Arc::new(Self {
            transport,
            sender: tokio::sync::Mutex::default(),
            state: Mutex::new(State {
                polled: transport == Transport::LongPolling,
                ..State::default()
            }),
            changed: Notify::new(),
        })
    }

    /// The session's end.
    pub fn link(self: &Arc<Self>) -> Box<dyn Link> {
        Box::new(PipeLink {
            pipe: self.clone(),
            received: None,
            last_post: None,
            finished: false,
        })
    }

    /// Hands the session these bytes, once it has taken enough of the earlier ones.
    pub async fn write(&self, bytes: &[u8]) -> Result<(), Ended> {
        self.wait(|state| match state.input.len() {
            _ if state.input_closed => Some(Err(Ended)),
            INPUT_SIZE.. => None,
            _ => {
                state.input.extend_from_slice(bytes);
                Some(Ok(()))
            }
        })
        .await
    }

    /// Becomes the reader, which ends an earlier one. Gives the number to [`read`](Self::read)
    /// with.
    pub fn begin_reading(&self) -> u64 {
        self.change(|state| {
            state.polled = self.transport == Transport::LongPolling;
            state.reader += 1;
            state.reader
        })
    }

    /// Waits for whole messages. Cancelling loses nothing.
    pub async fn read(&self, reader: u64) -> Result<Bytes, Ended> {
        self.wait(|state| match state.output.is_empty() {
            _ if state.reader != reader => Some(Err(Ended)),
            false => Some(Ok(std::mem::take(&mut state.output).into())),
            true => state.closed.then_some(Err(Ended)),
        })
        .await
    }

    /// The client has left, and reads no more. Its last POST is still taken.
    pub fn end(&self, how: InputEnd) {
        self.change(|state| {
            state.left.get_or_insert(how);
            (state.output, state.closed) = (Vec::new(), true);
        });
    }

    pub fn close_input(&self) {
        self.change(|state| state.input_closed = true);
    }

    async fn wait<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let mut state = self.state.lock()
                && let Some(outcome) = attempt(&mut state)
            {
                state.wake_session();
                return outcome;
            }
            changed.await;
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        state.wake_session();
        self.changed.notify_waiters();
        outcome
    }
}

impl State {
    fn close(&mut self) {
        (self.closed, self.input_closed) = (true, true);
    }

    fn wake_session(&mut self) {
        if let Some(session) = self.session.take() {
            session.wake();
        }
    }
}

struct PipeLink {
    pipe: Arc<Pipe>,
    received: Option<Message>,
    last_post: Option<Pin<Box<Sleep>>>,
    finished: bool,
}

impl Link for PipeLink {
    fn fill(&mut self, cx: &mut Context<'_>) -> Result<(), InputEnd> {
        let mut state = self.pipe.state.lock();
        if std::mem::take(&mut state.polled) {
            self.received = Some(Message::Nop);
        } else if !state.input.is_empty() {
            self.received = Some(Message::Binary(std::mem::take(&mut state.input).into()));
            self.pipe.changed.notify_waiters();
        } else {
            let Some(end) = state.left else {
                return Ok(());
            };
            let wait = self
                .last_post
                .get_or_insert_with(|| Box::pin(sleep(LAST_POST)));
            let is_over = state.input_closed || wait.poll_unpin(cx).is_ready();
            return if is_over { Err(end) } else { Ok(()) };
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    fn next_input(&mut self) -> Result<Option<Message>, ProtocolError> {
        Ok(self.received.take())
    }

    fn send(&mut self, message: Message, _: &mut SessionContext) {
        let mut state = self.pipe.state.lock();
        match message {
            _ if state.closed => {}
            Message::Text(text) => state.output.extend_from_slice(text.as_bytes()),
            Message::Binary(bytes) => state.output.extend_from_slice(&bytes),
            Message::Close(_) => state.closed = true,
            _ => {}
        }
        self.pipe.changed.notify_waiters();
    }

    fn flush(&mut self, _: Bytes, cx: &mut Context<'_>) {
        self.pipe.state.lock().session = Some(cx.waker().clone());
    }

    fn is_blocked(&self) -> bool {
        !self.pipe.state.lock().output.is_empty()
    }

    fn finish(&mut self) {
        self.finished = true;
    }

    /// A request that is waiting still gets the last output.
    fn close_if_finished(&mut self) -> bool {
        let closes = std::mem::take(&mut self.finished);
        if closes {
            self.pipe.change(State::close);
        }
        closes
    }

    fn carries_binary(&self) -> bool {
        self.pipe.transport != Transport::Sse
    }
}

impl Drop for PipeLink {
    fn drop(&mut self) {
        self.pipe.change(State::close);
    }
}
