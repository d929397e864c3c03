//! TCP connections, and the little HTTP that comes before a websocket.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU8, Ordering},
};

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use memchr::memmem;
use nix::sys::socket::{setsockopt, sockopt::IpBindAddressNoPort};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

/// Connects from each of 256 loopback addresses in turn: on one, closed connections that wait out
/// TIME_WAIT would use up the ports.
async fn dial(server: SocketAddr) -> Result<TcpStream> {
    static NEXT: AtomicU8 = AtomicU8::new(0);
    let source = [127, 1, NEXT.fetch_add(1, Ordering::Relaxed), 1];

    let socket = TcpSocket::new_v4()?;
    setsockopt(&socket, IpBindAddressNoPort, &true)?;
    socket.bind((source, 0).into())?;
    socket.set_nodelay(true)?;
    socket.connect(server).await.context("connecting")
}

/// A reply with the expected status, read as far as the end of its head.
pub struct Reply {
    pub stream: TcpStream,
    /// What has arrived beyond the head.
    pub rest: BytesMut,
}

/// Sends `request` (a method and a path) and `headers` on a new connection.
pub async fn send(server: SocketAddr, request: &str, headers: &str, status: &str) -> Result<Reply> {
    send_with_body(server, request, (headers, ""), status).await
}

async fn send_with_body(
    server: SocketAddr,
    request: &str,
    (headers, body): (&str, &str),
    status: &str,
) -> Result<Reply> {
    let mut stream = dial(server).await?;
    let whole = format!("{request} HTTP/1.1\r\nHost: {server}\r\n{headers}\r\n{body}");
    stream.write_all(whole.as_bytes()).await?;

    let mut reply = Reply {
        stream,
        rest: BytesMut::with_capacity(1024),
    };
    let head = reply.read_through(b"\r\n\r\n").await?;
    ensure!(
        head.get(9..12) == Some(status.as_bytes()),
        "{request} was answered with {head:?}"
    );
    Ok(reply)
}

/// The body of a page on the admin listener.
pub async fn get(server: SocketAddr, path: &str) -> Result<String> {
    let request = format!("GET {path}");
    let reply = send(server, &request, "Connection: close\r\n", "200").await?;
    reply.body().await
}

/// Posts JSON, and gives the answer's body.
pub async fn post(server: SocketAddr, path: &str, json: &str) -> Result<String> {
    let (request, length) = (format!("POST {path}"), json.len());
    let headers = format!(
        "Connection: close\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n"
    );
    let reply = send_with_body(server, &request, (&headers, json), "200").await?;
    reply.body().await
}

impl Reply {
    async fn body(mut self) -> Result<String> {
        while self.stream.read_buf(&mut self.rest).await? > 0 {}
        Ok(String::from_utf8(self.rest.into())?)
    }

    pub async fn read_through(&mut self, end: &[u8]) -> Result<BytesMut> {
        loop {
            if let Some(at) = memmem::find(&self.rest, end) {
                return Ok(self.rest.split_to(at + end.len()));
            }
            let read = self.stream.read_buf(&mut self.rest).await?;
            ensure!(read > 0, "the reply ended early: {:?}", self.rest);
        }
    }
}
