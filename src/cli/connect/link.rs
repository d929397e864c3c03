//! One connection to one hub: it sends calls and pings, and prints what arrives.

use std::fmt::Display;
use std::time::Duration;

use actix_http::ws::{CloseCode, Frame, Item, Message as WsMessage};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, timeout, timeout_at};

use super::call::Call;
use super::dial::Socket;
use crate::cli::output::say;
use crate::signalr::{Layout, MAX_DEPTH, Message, Protocol, Reader, write};

pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;

const PROTOCOL: Protocol = Protocol::Json;
/// A third of the official clients' interval, for servers with a short client timeout.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Ending {
    #[error("the server asked this client to log out")]
    Dismissed,
    #[error("this client left")]
    Left,
    #[error("the server closed the connection{}{}",
        .reason.as_ref().map(|reason| format!(", saying \"{reason}\"")).unwrap_or_default(),
        if *.allow_reconnect { "; connecting again is allowed" } else { "" })]
    Closed {
        reason: Option<String>,
        allow_reconnect: bool,
    },
    #[error("the server refused the handshake: {0}")]
    Refused(String),
    #[error("the server has not responded for {} s", SILENCE_LIMIT.as_secs())]
    Silent,
    #[error("the connection was lost without a goodbye: the server or the network went down")]
    Lost,
    #[error("the connection failed: {0}")]
    Failed(String),
}

fn failed(cause: impl Display) -> Ending {
    Ending::Failed(cause.to_string())
}

pub(super) struct Link {
    hub: String,
    socket: Socket,
    reader: Reader,
    heard_at: Instant,
    calls_made: u64,
}

impl Link {
    pub async fn handshake(hub: &str, socket: Socket) -> Result<Self, Ending> {
        let (hub, reader, heard_at) = (hub.into(), Reader::default(), Instant::now());
        let mut link = Self {
            hub,
            socket,
            reader,
            heard_at,
            calls_made: 0,
        };
        link.send(write::handshake_request(PROTOCOL)).await?;
        loop {
            link.receive().await?;
            if let Some(reply) = link.reader.handshake_reply().map_err(failed)? {
                reply.map_err(Ending::Refused)?;
                link.say("connected");
                return Ok(link);
            }
        }
    }

    /// Runs until the server ends the connection or `calls` is closed.
    pub async fn run(mut self, mut calls: mpsc::Receiver<Call>) -> Ending {
        let Err(ending) = self.converse(&mut calls).await;
        if !matches!(ending, Ending::Dismissed | Ending::Left) {
            self.say(format_args!("disconnected: {ending}"));
        }
        let goodbye = async {
            self.send(write::close(PROTOCOL, None, false)).await?;
            self.send_frame(WsMessage::Close(Some(CloseCode::Normal.into())))
                .await
        };
        let _ = timeout(CLOSE_TIMEOUT, goodbye).await;
        ending
    }

    async fn converse(
        &mut self,
        calls: &mut mpsc::Receiver<Call>,
    ) -> Result<std::convert::Infallible, Ending> {
        let mut pings = interval(PING_INTERVAL);
        loop {
            while let Some(message) = self
                .reader
                .message(PROTOCOL, MAX_MESSAGE_BYTES)
                .map_err(failed)?
            {
                self.show(message)?;
            }
            tokio::select! {
                received = self.receive() => received?,
                call = calls.recv() => self.call(call.ok_or(Ending::Left)?).await?,
                _ = pings.tick() => self.send(write::ping(PROTOCOL)).await?,
            }
        }
    }

    fn show(&self, message: Message) -> Result<(), Ending> {
        match message {
            Message::Invocation(event) => {
                let arguments: Vec<Value> = event.arguments.decode(MAX_DEPTH).map_err(failed)?;
                let arguments: Vec<_> = arguments.iter().map(Value::to_string).collect();
                self.say(format_args!("{}({})", event.target, arguments.join(", ")));
                if event.target == "DisconnectRequested" {
                    return Err(Ending::Dismissed);
                }
            }
            Message::Completion { id, outcome } => {
                let method = id.split_once(':').map_or(&*id, |(_, method)| method);
                match outcome.map(|result| result.decode()) {
                    Ok(Ok(Value::Null)) => self.say(format_args!("{method} succeeded")),
                    Ok(Ok(result)) => self.say(format_args!("{method} returned {result}")),
                    Ok(Err(unreadable)) => return Err(failed(unreadable)),
                    Err(error) => self.say(format_args!("{method} failed: {error}")),
                }
            }
            Message::Close {
                error,
                allow_reconnect,
            } => {
                return Err(Ending::Closed {
                    reason: error,
                    allow_reconnect,
                });
            }
            Message::Ping | Message::Ignored => {}
        }
        Ok(())
    }

    async fn call(
        &mut self,
        Call {
            method, arguments, ..
        }: Call,
    ) -> Result<(), Ending> {
        self.calls_made += 1;
        // The id comes back with the answer, and so says what was called.
        let id = format!("{}:{method}", self.calls_made);
        let message = write::invocation(PROTOCOL, Layout::Named, Some(&id), &method, &arguments);
        self.send(message.map_err(failed)?).await
    }

    /// Waits for one frame and hands its bytes to the reader.
    async fn receive(&mut self) -> Result<(), Ending> {
        let next = timeout_at(self.heard_at + SILENCE_LIMIT, self.socket.next()).await;
        let frame = next.map_err(|_| Ending::Silent)?.ok_or(Ending::Lost)?;
        self.heard_at = Instant::now();
        match frame.map_err(failed)? {
            Frame::Text(bytes)
            | Frame::Binary(bytes)
            | Frame::Continuation(
                Item::FirstText(bytes)
                | Item::FirstBinary(bytes)
                | Item::Continue(bytes)
                | Item::Last(bytes),
            ) => self.reader.push(bytes),
            Frame::Ping(bytes) => self.send_frame(WsMessage::Pong(bytes)).await?,
            Frame::Pong(_) => {}
            Frame::Close(close) => {
                let reason = close.and_then(|close| close.description);
                return Err(Ending::Closed {
                    reason,
                    allow_reconnect: false,
                });
            }
        }
        Ok(())
    }

    async fn send(&mut self, message: Bytes) -> Result<(), Ending> {
        self.send_frame(WsMessage::Text(message.try_into().map_err(failed)?))
            .await
    }

    async fn send_frame(&mut self, frame: WsMessage) -> Result<(), Ending> {
        let sent = timeout(SILENCE_LIMIT, self.socket.send(frame)).await;
        sent.map_err(|_| Ending::Silent)?.map_err(failed)
    }

    fn say(&self, line: impl Display) {
        say(format_args!("[{}] {line}", self.hub));
    }
}
