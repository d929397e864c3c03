//! Colyseus's protocol, as far as the generator speaks it. A message is a websocket frame, and
//! begins with its code.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use bytes::{Bytes, BytesMut};
use serde_json::Value;

use super::{Event, Message, http};

pub const JOIN_ROOM: u8 = 10;
const ROOM_DATA: u8 = 13;
const ROOM_STATE: u8 = 14;
const ROOM_STATE_PATCH: u8 = 15;

/// Reserves a seat in a match, and gives the path of its websocket.
pub async fn reserve_seat(server: SocketAddr) -> Result<String> {
    let seat = http::post(server, "/matchmake/joinOrCreate/arena", "{}").await?;
    let seat: Value = serde_json::from_str(&seat)?;
    let text = |key| seat[key].as_str().with_context(|| format!("{seat}"));
    let (process, room, session) = (text("processId")?, text("roomId")?, text("sessionId")?);
    Ok(format!("/{process}/{room}?sessionId={session}"))
}

pub fn call(kind: &str, data: &[u8]) -> Vec<u8> {
    let short_string = 0xa0 | kind.len() as u8;
    [&[ROOM_DATA, short_string], kind.as_bytes(), data].concat()
}

/// The room sends data only to answer a call.
pub fn read(message: BytesMut) -> Result<Message> {
    let target: &[u8] = match message.first() {
        Some(&JOIN_ROOM | &ROOM_DATA) => return Ok(Message::Completion),
        Some(&ROOM_STATE) => b"View",
        Some(&ROOM_STATE_PATCH) => b"Patch",
        _ => bail!("the server sent {message:?}"),
    };
    Ok(Message::Event(Event {
        target: Bytes::from_static(target),
        arguments: message.freeze(),
    }))
}
