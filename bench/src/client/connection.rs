//! A client instance and its connections to hubs.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use serde::Serialize;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::tcp::{OwnedReadHalf, OwnedWriteHalf},
    sync::Mutex,
    task::AbortHandle,
    time::sleep,
};

use super::{Event, Message, Protocol, colyseus, http, websocket};
use crate::tokens::Account;

const PING_INTERVAL: Duration = Duration::from_secs(15);

/// Where to connect, and what to speak there.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hub {
    Multiplayer,
    Metadata,
    Spectator,
    Counters,
    Arena,
}

impl Hub {
    pub const ALL: [Self; 3] = [Self::Multiplayer, Self::Metadata, Self::Spectator];

    fn path(self) -> &'static str {
        match self {
            Self::Multiplayer => "/multiplayer",
            Self::Metadata => "/metadata",
            Self::Spectator => "/spectator",
            Self::Counters => "/counters",
            Self::Arena => "/arena",
        }
    }
}

/// One running copy of the game.
pub struct Instance {
    pub endpoint: Endpoint,
    token: String,
    id: String,
}

impl Instance {
    pub fn new(endpoint: Endpoint, account: &Account) -> Self {
        static LAUNCHES: AtomicU64 = AtomicU64::new(0);
        let launch = LAUNCHES.fetch_add(1, Ordering::Relaxed);
        let Account { user, token } = account;
        Self {
            endpoint,
            token: token.clone(),
            // The id starts with the user, for the floor, which reads no token.
            id: format!("{user:08}-0000-4000-8000-{launch:012x}"),
        }
    }

    fn headers(&self) -> String {
        let Self { token, id, .. } = self;
        match self.endpoint.protocol {
            Protocol::Centrifuge => "Sec-WebSocket-Protocol: centrifuge-protobuf\r\n".into(),
            _ => format!("Authorization: Bearer {token}\r\nX-Client-Session-ID: {id}\r\n"),
        }
    }

    /// Negotiates and connects to each hub.
    pub async fn log_in(&self) -> Result<[Connection; 3]> {
        let [first, second, third] = Hub::ALL.map(|hub| self.negotiate_and_connect(hub));
        Ok(tokio::try_join!(first, second, third)?.into())
    }

    pub async fn negotiate_and_connect(&self, hub: Hub) -> Result<Connection> {
        if self.endpoint.protocol == Protocol::Centrifuge {
            return self.connect(hub).await;
        }
        let id = self.negotiate(hub).await?;
        self.upgrade(hub, &format!("{}?id={id}", hub.path())).await
    }

    /// Connects without negotiating.
    pub async fn connect(&self, hub: Hub) -> Result<Connection> {
        self.upgrade(hub, hub.path()).await
    }

    /// Takes a seat in a match, or with `None`, opens one. Gives the match's id too.
    pub async fn enter_match(&self, id: Option<u64>, is_saved: bool) -> Result<(Connection, u64)> {
        if self.endpoint.protocol == Protocol::Colyseus {
            // Its matchmaker fills one room after another.
            let path = colyseus::reserve_seat(self.endpoint.address).await?;
            return Ok((self.upgrade(Hub::Arena, &path).await?, 0));
        }
        let mut connection = self.connect(Hub::Arena).await?;
        let kind = if is_saved { "Saved" } else { "" };
        if let Some(id) = id {
            connection.call(&format!("Join{kind}"), [id]).await?;
            return Ok((connection, id));
        }
        let open = connection
            .protocol
            .call(None, &format!("Open{kind}"), [(); 0]);
        connection.send(&open).await?;
        let view = connection.event("View").await?;
        let id = connection.protocol.integer(&mut &view.arguments[..]);
        Ok((connection, id.context("a view begins with its match's id")?))
    }

    async fn negotiate(&self, hub: Hub) -> Result<String> {
        let request = format!("POST {}/negotiate?negotiateVersion=1", hub.path());
        let headers = format!("{}Content-Length: 0\r\n", self.headers());
        let mut reply = http::send(self.endpoint.address, &request, &headers, "200").await?;
        reply.read_through(br#""connectionToken":""#).await?;
        let quoted = reply.read_through(b"\"").await?;
        Ok(str::from_utf8(&quoted)?.trim_end_matches('"').to_owned())
    }

    async fn upgrade(&self, hub: Hub, path: &str) -> Result<Connection> {
        let Endpoint { address, protocol } = self.endpoint;
        let request = format!("GET {path}");
        let headers = format!(
            "{}Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: b25lc2VhdCBiZW5jaCBrZQ==\r\n",
            self.headers()
        );
        let reply = http::send(address, &request, &headers, "101").await?;

        let (reader, writer) = reply.stream.into_split();
        let writer = Arc::new(Mutex::new(writer));
        let mut connection = Connection {
            hub,
            protocol,
            reader,
            pinger: tokio::spawn(keep_alive(writer.clone(), protocol)).abort_handle(),
            writer,
            frames: reply.rest,
            messages: BytesMut::new(),
            received: 0,
        };
        let handshake = protocol.handshake(&self.token, &self.id);
        match protocol {
            Protocol::Json | Protocol::MessagePack => {
                connection.send(&handshake).await?;
                let answer = connection.take(Protocol::Json).await?;
                ensure!(answer == "{}", "the handshake was answered with {answer:?}");
                connection.send(&protocol.ping()).await?;
            }
            Protocol::Centrifuge => {
                connection.send(&handshake).await?;
                connection.completion().await?;
            }
            Protocol::Colyseus => {
                connection.completion().await?;
                connection.send(&handshake).await?;
                connection.event("View").await?;
            }
        }
        Ok(connection)
    }
}

async fn keep_alive(writer: Arc<Mutex<OwnedWriteHalf>>, protocol: Protocol) -> Result<()> {
    loop {
        sleep(PING_INTERVAL).await;
        writer.lock().await.write_all(&protocol.ping()).await?;
    }
}

/// One websocket to one hub. It pings by itself, and reads only when asked to.
pub struct Connection {
    pub hub: Hub,
    pub protocol: Protocol,
    reader: OwnedReadHalf,
    writer: Arc<Mutex<OwnedWriteHalf>>,
    pinger: AbortHandle,
    /// What the socket gave.
    frames: BytesMut,
    /// What the frames held.
    messages: BytesMut,
    /// The bytes that it has read, with their websocket framing.
    pub received: usize,
}

impl Connection {
    pub async fn send(&self, frames: &[u8]) -> Result<()> {
        Ok(self.writer.lock().await.write_all(frames).await?)
    }

    pub fn writer(&self) -> Writer {
        Writer {
            protocol: self.protocol,
            socket: self.writer.clone(),
        }
    }

    /// Calls a method and waits for it to succeed.
    pub async fn call(&mut self, target: &str, arguments: impl Serialize) -> Result<()> {
        let call = self.protocol.call(Some("1"), target, arguments);
        self.send(&call).await?;
        self.completion().await.with_context(|| target.to_owned())
    }

    /// Calls a method in JSON, and gives its result.
    pub async fn ask(&mut self, target: &str, arguments: impl Serialize) -> Result<Value> {
        self.send(&self.protocol.call(Some("1"), target, arguments))
            .await?;
        loop {
            let message = self.take(Protocol::Json).await?;
            if let Message::Completion = self.protocol.read(message.clone())? {
                return Ok(serde_json::from_slice::<Value>(&message)?["result"].take());
            }
        }
    }

    /// Skips to the next completion.
    pub async fn completion(&mut self) -> Result<()> {
        while !matches!(self.next().await?, Message::Completion) {}
        Ok(())
    }

    /// Skips to the next event called `target`.
    pub async fn event(&mut self, target: &str) -> Result<Event> {
        loop {
            if let Message::Event(event) = self.next().await?
                && event.target == target
            {
                return Ok(event);
            }
        }
    }

    /// Skips everything, and tells why the connection ended.
    pub async fn end(&mut self) -> anyhow::Error {
        loop {
            if let Err(cause) = self.next().await {
                return cause;
            }
        }
    }

    /// Ends as a game does: with a close frame, and then a wait for the server's.
    pub async fn close(mut self) -> Result<()> {
        let normal_closure = 1000_u16.to_be_bytes();
        self.send(&websocket::from_client(websocket::CLOSE, &normal_closure))
            .await?;
        self.end().await;
        Ok(())
    }

    /// Ends with a TCP reset. Dropping a connection that has nothing unread ends it with a FIN.
    pub fn reset(self) -> Result<()> {
        Ok(self.reader.as_ref().set_zero_linger()?)
    }

    /// Can be cancelled without losing a message.
    pub async fn next(&mut self) -> Result<Message> {
        let message = self.take(self.protocol).await?;
        self.protocol.read(message)
    }

    async fn take(&mut self, protocol: Protocol) -> Result<BytesMut> {
        loop {
            if let Some(message) = protocol.take(&mut self.messages) {
                return Ok(message);
            }
            match websocket::take(&mut self.frames) {
                Some((..=websocket::BINARY, payload)) => self.messages.unsplit(payload),
                Some((websocket::CLOSE, _)) => bail!("the server closed the websocket"),
                Some(_) => {}
                None => self.read().await?,
            }
        }
    }

    async fn read(&mut self) -> Result<()> {
        // Letting go of the last payload lets `frames` use its allocation again.
        self.messages = BytesMut::from(&self.messages[..]);
        self.frames.reserve(2048);
        let room = self.frames.capacity() - self.frames.len();
        let read = self.reader.read_buf(&mut self.frames).await?;
        ensure!(read > 0, "the server ended the connection");
        self.received += read;
        // A busy connection earns a buffer that takes a burst in one read.
        if read == room && room < 64 * 1024 {
            self.frames.reserve(4 * room);
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.pinger.abort();
    }
}

/// Calls methods on a connection while something else reads it.
pub struct Writer {
    pub protocol: Protocol,
    socket: Arc<Mutex<OwnedWriteHalf>>,
}

impl Writer {
    /// Does not wait for the completion.
    pub async fn call(
        &self,
        id: Option<&str>,
        target: &str,
        arguments: impl Serialize,
    ) -> Result<()> {
        let call = self.protocol.call(id, target, arguments);
        Ok(self.socket.lock().await.write_all(&call).await?)
    }
}
