//! The core's actors on a paused clock, with no sockets.

mod drain;
mod entities;
mod groups;
mod handover;
mod hubs;
mod limits;
mod probe;
mod rule;
