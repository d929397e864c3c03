//! A client that does as little as it can, so that one core of it saturates a server.

mod centrifuge;
mod colyseus;
mod connection;
pub mod game;
pub mod http;
mod protocol;
pub mod websocket;

pub use connection::{Connection, Endpoint, Hub, Instance, Writer};
pub use protocol::{Event, Message, Protocol};
