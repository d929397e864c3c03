//! The task that runs a test client's socket, and the state that it shares with the test.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use actix_codec::Framed;
use actix_http::ws::{self, ProtocolError};
use bytes::Bytes;
use bytestring::ByteString;
use tokio::io::DuplexStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Event;
use crate::outbound::hub_client::{HubClient, MAX_MESSAGE_BYTES, ReadError, Received};
use crate::rules::ledger::Ledger;
use crate::signalr::{Message, Payload, Protocol};

/// The official clients' interval.
const PING_INTERVAL: Duration = Duration::from_secs(15);

/// What a [`Client`](super::Client) and its task both hold.
#[derive(Default)]
pub(super) struct Shared {
    pub state: RefCell<State>,
    /// Wakes the task when the test has changed the state.
    wake_task: Notify,
    /// Wakes the test when the task has changed the state.
    pub wake_test: Notify,
}

#[derive(Default)]
pub(super) struct State {
    // The test sets these, and the task acts on them.
    pub stopped_reading: bool,
    pub stopped_pinging: bool,
    pub unsent: Vec<ws::Message>,
    pub leaving: bool,

    // The task sets these, and the test looks at them.
    pub handshake: Option<Result<(), String>>,
    pub events: VecDeque<Event>,
    pub items: Vec<(ByteString, Payload)>,
    pub completions: Vec<(ByteString, Result<Payload, String>)>,
    /// The Close message's error, and whether it allows reconnecting.
    pub close: Option<(Option<String>, bool)>,
    pub ended: bool,
    pub received: Vec<u8>,

    /// What a client with stateful reconnect keeps through a cut.
    pub ledger: Option<Ledger<Bytes>>,
}

impl Shared {
    /// Changes the state, and has the task act on the change.
    pub fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.borrow_mut());
        self.wake_task.notify_one();
    }

    /// The task. It runs until the socket ends.
    pub async fn run(self: Rc<Self>, socket: DuplexStream, protocol: Protocol) {
        let codec = ws::Codec::new().client_mode().max_size(MAX_MESSAGE_BYTES);
        let mut client = HubClient::new(Framed::new(socket, codec), protocol, PING_INTERVAL);
        // A resumed connection has had its handshake.
        client.handshake_answered = self.state.borrow().handshake.is_some();
        while !self.state.borrow().ended {
            self.state.borrow_mut().apply_to(&mut client);
            let ack_due = self.state.borrow().ack_due().filter(|_| client.pinging);
            tokio::select! {
                biased;
                () = self.wake_task.notified() => {}
                () = sleep_until(ack_due.unwrap_or_else(Instant::now)), if ack_due.is_some() => {
                    self.state.borrow_mut().queue_ack(protocol);
                }
                received = client.receive() => {
                    self.state.borrow_mut().record(received);
                    self.wake_test.notify_one();
                }
            }
        }
    }
}

impl State {
    fn apply_to(&mut self, client: &mut HubClient<DuplexStream>) {
        (client.reading, client.pinging) = (!self.stopped_reading, !self.stopped_pinging);
        for frame in self.unsent.drain(..) {
            client.send_frame(frame);
        }
        if std::mem::take(&mut self.leaving) {
            client.close();
        }
    }

    fn record(&mut self, received: Result<Option<Received>, ReadError>) {
        match received {
            Ok(Some(Received::Frame(data))) => self.received.extend_from_slice(&data),
            Ok(Some(Received::Handshake(reply))) => self.handshake = Some(reply),
            Ok(Some(Received::Message(message))) => self.record_message(message),
            Ok(Some(Received::CloseFrame(_))) => {}
            // An I/O error means that the server dropped the socket in the middle of a frame.
            Ok(None) | Err(ReadError::Websocket(ProtocolError::Io(_))) => self.ended = true,
            Err(error) => panic!("the server sent something invalid: {error}"),
        }
    }

    fn record_message(&mut self, message: Message) {
        if !self.count_input(&message) {
            return;
        }
        match message {
            Message::Invocation(event) => self.events.push_back(Event(event)),
            Message::Item { id, item } => self.items.push((id, item)),
            Message::Completion { id, outcome } => self.completions.push((id, outcome)),
            Message::Close {
                error,
                allow_reconnect,
            } => self.close = Some((error, allow_reconnect)),
            _ => {}
        }
    }
}
