//! The floor: an epoll loop that answers the generator with ready bytes.
//!
//! It checks no token, parses no JSON and keeps no rule, so it costs what the kernel charges any
//! server for the same traffic. It understands the generator's own JSON and nothing else.

use std::{
    collections::{HashMap, VecDeque},
    io::{ErrorKind, Read, Write},
    time::Instant,
};

use anyhow::Result;
use bytes::{Buf, BytesMut};
use memchr::memmem;
use mio::{
    Events, Interest, Poll, Token,
    event::Event,
    net::{TcpListener, TcpStream},
};
use nix::sys::socket::{Backlog, listen};

use crate::{
    client::{Protocol, websocket},
    work::matches::TICK,
};

const LISTENER: Token = Token(0);
const NEGOTIATED: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Length: 23\r\n\r\n{\"connectionToken\":\"a\"}";
const UPGRADED: &[u8] = b"HTTP/1.1 101 Switching Protocols\r\n\r\n";
const HANDSHAKE_ACCEPTED: &[u8] = b"\x81\x03{}\x1e";
const COMPLETED: &[u8] = b"\x81\x2c{\"type\":3,\"invocationId\":\"1\",\"result\":null}\x1e";
const VIEW: &[u8] = b"{\"type\":1,\"target\":\"View\",\"arguments\":[1]}\x1e";
/// About as long as a patch in MessagePack.
const PATCH: &[u8] = b"\x81\x2b{\"type\":1,\"target\":\"Patch\",\"arguments\":[]}\x1e";

pub fn serve() -> Result<()> {
    let mut poll = Poll::new()?;
    let mut listener = TcpListener::bind(([127, 0, 0, 1], 0).into())?;
    listen(&listener, Backlog::MAXALLOWABLE)?;
    poll.registry()
        .register(&mut listener, LISTENER, Interest::READABLE)?;
    println!("listening on http://{}", listener.local_addr()?);

    let mut floor = Floor::default();
    let mut events = Events::with_capacity(1024);
    let mut scratch = vec![0; 64 * 1024];
    loop {
        let next_tick = floor.tick();
        poll.poll(&mut events, next_tick.map(|at| at - Instant::now()))?;
        for event in &events {
            if event.token() != LISTENER {
                floor.attend(event, &mut scratch);
                continue;
            }
            while let Ok((mut stream, _)) = listener.accept() {
                stream.set_nodelay(true)?;
                let token = Token(floor.clients.len() + 1);
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut stream, token, interest)?;
                floor.clients.push(Some(Client::new(stream)));
            }
        }
    }
}

#[derive(Default)]
struct Floor {
    /// A place is never used again, so an audience may go on naming one who has left.
    clients: Vec<Option<Client>>,
    audiences: HashMap<u64, Vec<usize>>,
    matches: Vec<Vec<usize>>,
    /// When each match ticks next. They take turns, so one may wait for a newer one before it.
    ticks: VecDeque<(Instant, usize)>,
}

impl Floor {
    /// Writes to the players of each match that is due, and gives when the next one is.
    fn tick(&mut self) -> Option<Instant> {
        while let Some((due, number)) = self.ticks.pop_front_if(|(at, _)| *at <= Instant::now()) {
            for &player in &self.matches[number] {
                if let Some(player) = &mut self.clients[player] {
                    player.write(PATCH);
                }
            }
            self.ticks.push_back((due + TICK, number));
        }
        self.ticks.front().map(|(at, _)| *at)
    }

    fn attend(&mut self, event: &Event, scratch: &mut [u8]) {
        let index = event.token().0 - 1;
        let Some(client) = &mut self.clients[index] else {
            return;
        };
        client.write(&[]);
        if !event.is_readable() {
            return;
        }
        if !client.read(scratch) {
            self.clients[index] = None;
            return;
        }
        let Some(user) = client.user else {
            return client.answer_request();
        };

        let mut relayed = Vec::new();
        while let Some((_, message)) = websocket::take(&mut client.input) {
            let after = |prefix: &str| message.strip_prefix(prefix.as_bytes());
            if let Some(call) = after(r#"{"type":1,"invocationId":"1","target":"#) {
                if let Some(mut id) = call.strip_prefix(br#""StartWatchingUser","arguments":["#) {
                    let player = Protocol::Json.integer(&mut id).unwrap_or_default();
                    self.audiences.entry(player).or_default().push(index);
                } else if call.starts_with(br#""Join""#)
                    && let Some(newest) = self.matches.last_mut()
                {
                    newest.push(index);
                }
                client.write(COMPLETED);
            } else if let Some(bundle) =
                after(r#"{"type":1,"target":"SendFrameDataV2","arguments":[null"#)
            {
                relayed.extend_from_slice(br#"{"type":1,"target":"UserSentFrames","arguments":["#);
                relayed.extend_from_slice(user.to_string().as_bytes());
                relayed.extend_from_slice(bundle);
            } else if after(r#"{"type":1,"target":"Open""#).is_some() {
                self.ticks
                    .push_back((Instant::now() + TICK, self.matches.len()));
                self.matches.push(vec![index]);
                client.write(&websocket::from_server(VIEW));
            } else if after(r#"{"protocol""#).is_some() {
                client.write(HANDSHAKE_ACCEPTED);
            }
        }

        if !relayed.is_empty() {
            let frame = websocket::from_server(&relayed);
            for &watcher in self.audiences.get(&user).into_iter().flatten() {
                if let Some(watcher) = &mut self.clients[watcher] {
                    watcher.write(&frame);
                }
            }
        }
    }
}

struct Client {
    stream: TcpStream,
    /// Known once the connection is a websocket.
    user: Option<u64>,
    input: BytesMut,
    unwritten: BytesMut,
}

impl Client {
    fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            user: None,
            input: BytesMut::new(),
            unwritten: BytesMut::new(),
        }
    }

    /// Whether the connection is still open.
    fn read(&mut self, scratch: &mut [u8]) -> bool {
        loop {
            match self.stream.read(scratch) {
                Ok(0) => return false,
                Ok(read) => {
                    self.input.extend_from_slice(&scratch[..read]);
                    if read < scratch.len() {
                        return true;
                    }
                }
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
    }

    /// A write that fails is tried again on the next event, whose read ends a broken connection.
    fn write(&mut self, bytes: &[u8]) {
        if !self.unwritten.is_empty() {
            self.unwritten.extend_from_slice(bytes);
            let written = self.stream.write(&self.unwritten).unwrap_or(0);
            self.unwritten.advance(written);
        } else if !bytes.is_empty() {
            let written = self.stream.write(bytes).unwrap_or(0);
            self.unwritten.extend_from_slice(&bytes[written..]);
        }
    }

    fn answer_request(&mut self) {
        const BEFORE_USER: &[u8] = b"X-Client-Session-ID: ";
        if !self.input.ends_with(b"\r\n\r\n") {
            return;
        }
        let request = self.input.split();
        if request.starts_with(b"POST") {
            return self.write(NEGOTIATED);
        }
        self.user = memmem::find(&request, BEFORE_USER)
            .and_then(|at| Protocol::Json.integer(&mut &request[at + BEFORE_USER.len()..]));
        self.write(UPGRADED);
    }
}
