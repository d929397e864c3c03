//! The core's rules as plain state machines: no sockets, no clock, no actors.

pub(crate) mod ids;
