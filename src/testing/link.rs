//! A test client's end of its socket: a task that reads, writes and pings as a real client does.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use actix_codec::{Decoder, Encoder};
use actix_http::ws::{self, Codec, Frame};
use bytes::{Bytes, BytesMut};
use bytestring::ByteString;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Event;
use crate::signalr::{Message, Payload, Protocol, Reader, write};

const PING_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct Link {
    pub protocol: Protocol,
    pub state: RefCell<State>,
    /// The test has changed the state.
    pub for_task: Notify,
    /// The task has.
    pub for_test: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub reading: bool,
    pub pinging: bool,
    pub handshake: Option<Result<(), String>>,
    pub events: VecDeque<Event>,
    pub completions: Vec<(ByteString, Result<Payload, String>)>,
    /// The Close message's error, and whether it allows reconnecting.
    pub close: Option<(Option<String>, bool)>,
    pub ended: bool,
    pub received: Vec<u8>,
    unsent: BytesMut,
    sent_close: bool,
    reader: Reader,
}

impl Link {
    pub fn new(protocol: Protocol) -> Rc<Self> {
        let state = State {
            reading: true,
            pinging: true,
            ..State::default()
        };
        Rc::new(Self {
            protocol,
            state: state.into(),
            for_task: Notify::new(),
            for_test: Notify::new(),
        })
    }

    pub fn send(&self, message: ws::Message) {
        let mut state = self.state.borrow_mut();
        if !state.sent_close {
            state.sent_close = matches!(message, ws::Message::Close(_));
            Codec::new()
                .client_mode()
                .encode(message, &mut state.unsent)
                .expect("a frame encodes");
            self.for_task.notify_one();
        }
    }

    pub async fn run(self: Rc<Self>, socket: DuplexStream) {
        let (mut input, mut output) = tokio::io::split(socket);
        let mut codec = Codec::new().client_mode().max_size(usize::MAX);
        let (mut unread, mut unwritten) = (BytesMut::new(), Bytes::new());
        let mut next_ping = Instant::now() + PING_INTERVAL;
        loop {
            let (reading, pinging) = {
                let mut state = self.state.borrow_mut();
                if unwritten.is_empty() {
                    unwritten = state.unsent.split().freeze();
                }
                (state.reading, state.pinging && state.handshake.is_some())
            };
            tokio::select! {
                biased;
                () = self.for_task.notified() => {}
                written = output.write_buf(&mut unwritten), if !unwritten.is_empty() => {
                    if written.is_err() {
                        unwritten.clear();
                    }
                }
                read = input.read_buf(&mut unread), if reading => {
                    while let Some(frame) = codec.decode(&mut unread).expect("the server sends valid frames") {
                        self.receive(frame);
                    }
                    self.for_test.notify_one();
                    if !matches!(read, Ok(1..)) {
                        self.state.borrow_mut().ended = true;
                        return;
                    }
                }
                () = sleep_until(next_ping), if pinging => {
                    next_ping = Instant::now() + PING_INTERVAL;
                    self.send(ws::Message::Binary(write::ping(self.protocol)));
                }
            }
        }
    }

    fn receive(&self, frame: Frame) {
        let bytes = match frame {
            Frame::Text(bytes) | Frame::Binary(bytes) => bytes,
            Frame::Close(reason) => return self.send(ws::Message::Close(reason)),
            _ => return,
        };
        let state = &mut *self.state.borrow_mut();
        state.received.extend_from_slice(&bytes);
        state.reader.push(bytes);
        if state.handshake.is_none() {
            state.handshake = state
                .reader
                .handshake_reply()
                .expect("the server answers the handshake");
        }
        while let Some(message) = state
            .reader
            .message(self.protocol, usize::MAX)
            .expect("the server sends valid messages")
        {
            match message {
                Message::Invocation(event) => state.events.push_back(Event(event)),
                Message::Completion { id, outcome } => state.completions.push((id, outcome)),
                Message::Close {
                    error,
                    allow_reconnect,
                } => state.close = Some((error, allow_reconnect)),
                Message::Ping | Message::Ignored => {}
            }
        }
    }
}
