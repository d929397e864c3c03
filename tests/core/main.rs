//! The core's actors on a paused clock. Only the two tests of binding a server open sockets.

mod access;
mod cleanup;
mod client_results;
mod cluster;
mod drain;
mod entities;
mod group_delay;
mod groups;
mod handover;
mod hubs;
mod limits;
mod probe;
mod refresh;
mod resume;
mod routes;
mod rule;
mod second_login;
mod server;
mod streams;
#[cfg(feature = "typescript")]
mod typescript;
