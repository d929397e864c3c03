//! What the fuzz targets check. The server's parsers are included by path, which keeps them private
//! there and leaves its network stack out of this build.

// Each included module also has parts that only the server uses.
#![allow(dead_code, unused_imports)]

#[path = "../../src/encoding.rs"]
mod encoding;
#[path = "../../src/osu"]
mod osu {
    #[path = "multiplayer/types.rs"]
    pub(crate) mod multiplayer;
    pub(crate) mod wire;
}
#[path = "../../src/signalr/mod.rs"]
mod signalr;

mod streams;
mod types;

pub use streams::{handshake, json, messagepack};
pub use types::{game, values};
