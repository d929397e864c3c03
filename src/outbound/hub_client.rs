//! The client's end of a SignalR connection, which `oneseat connect` and the test kit share.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_codec::Framed;
use actix_http::ws::{self, Frame, Item, ProtocolError};
use bytes::Bytes;
use bytestring::ByteString;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::signalr::{Message, MessageError, Protocol, Reader, write};

/// The largest message that a client reads.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Something that came from the server.
pub(crate) enum Received {
    /// A websocket frame arrived, with this data. The messages that it completes come next.
    Frame(Bytes),
    /// The reply to the handshake. The error is the server's reason for refusing.
    Handshake(Result<(), String>),
    Message(Message),
    /// The websocket's Close frame, with its reason. The client's answer is already queued.
    CloseFrame(Option<String>),
}

/// Why a client cannot read any further.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Websocket(#[from] ProtocolError),
    #[error(transparent)]
    Message(#[from] MessageError),
}

/// A websocket that speaks SignalR. Send the handshake request, then call
/// [`receive`](Self::receive) in a loop, which also writes and pings while it waits.
pub(crate) struct HubClient<S> {
    /// Whether the socket is read. Tests turn this off to imitate a slow client.
    pub reading: bool,
    /// Whether pings are sent. Tests turn this off to imitate a dead client.
    pub pinging: bool,
    /// Whether messages come next, and not the reply to a handshake.
    pub handshake_answered: bool,
    socket: Framed<S, ws::Codec>,
    protocol: Protocol,
    reader: Reader,
    pings: Interval,
    sent_close_frame: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> HubClient<S> {
    pub fn new(socket: Framed<S, ws::Codec>, protocol: Protocol, ping_interval: Duration) -> Self {
        let mut pings = interval_at(Instant::now() + ping_interval, ping_interval);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            reading: true,
            pinging: true,
            socket,
            protocol,
            reader: Reader::default(),
            pings,
            handshake_answered: false,
            sent_close_frame: false,
        }
    }

    /// Queues a SignalR message, in a text frame if the protocol is JSON.
    pub fn send(&mut self, message: Bytes) {
        self.send_frame(match ByteString::try_from(message.clone()) {
            Ok(text) if self.protocol == Protocol::Json => ws::Message::Text(text),
            _ => ws::Message::Binary(message),
        });
    }

    /// Queues a websocket frame, unless a Close frame went before it.
    pub fn send_frame(&mut self, frame: ws::Message) {
        if !self.sent_close_frame {
            self.sent_close_frame = matches!(frame, ws::Message::Close(_));
            // Encoding fails only for continuation frames, which no caller sends.
            let _ = Pin::new(&mut self.socket).write(frame);
        }
    }

    /// Queues what a client sends when it leaves: a Close message, then a Close frame.
    pub fn close(&mut self) {
        self.send(write::close(self.protocol, None, false));
        self.send_frame(ws::Message::Close(Some(ws::CloseCode::Normal.into())));
    }

    /// Waits until everything that is queued has been written.
    pub async fn flush(&mut self) -> Result<(), ProtocolError> {
        poll_fn(|cx| Pin::new(&mut self.socket).flush::<ws::Message>(cx)).await
    }

    /// The next thing from the server, or `None` once the socket has ended. Cancelling loses
    /// nothing.
    pub async fn receive(&mut self) -> Result<Option<Received>, ReadError> {
        if let Some(received) = self.next_buffered()? {
            return Ok(Some(received));
        }
        let frame = poll_fn(|cx| self.poll_frame(cx)).await.transpose()?;
        Ok(frame.map(|frame| self.handle_frame(frame)))
    }

    fn next_buffered(&mut self) -> Result<Option<Received>, MessageError> {
        if self.handshake_answered {
            let message = self.reader.message(self.protocol, MAX_MESSAGE_BYTES)?;
            return Ok(message.map(Received::Message));
        }
        let reply = self.reader.handshake_reply()?;
        self.handshake_answered = reply.is_some();
        Ok(reply.map(Received::Handshake))
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame, ProtocolError>>> {
        while self.pinging && self.handshake_answered && self.pings.poll_tick(cx).is_ready() {
            if self.socket.is_write_ready() {
                self.send(write::ping(self.protocol));
            }
        }
        // A write error is ignored: the server's last messages may still be unread, and reading
        // reports the end of the socket after them.
        let _ = Pin::new(&mut self.socket).flush::<ws::Message>(cx);
        if !self.reading {
            return Poll::Pending;
        }
        Pin::new(&mut self.socket).next_item(cx)
    }

    fn handle_frame(&mut self, frame: Frame) -> Received {
        let data = match frame {
            Frame::Text(data)
            | Frame::Binary(data)
            | Frame::Continuation(
                Item::FirstText(data)
                | Item::FirstBinary(data)
                | Item::Continue(data)
                | Item::Last(data),
            ) => data,
            Frame::Ping(data) if self.socket.is_write_ready() => {
                self.send_frame(ws::Message::Pong(data));
                Bytes::new()
            }
            Frame::Ping(_) | Frame::Pong(_) => Bytes::new(),
            Frame::Close(reason) => {
                self.send_frame(ws::Message::Close(reason.clone()));
                return Received::CloseFrame(reason.and_then(|reason| reason.description));
            }
        };
        self.reader.push(data.clone());
        Received::Frame(data)
    }
}
