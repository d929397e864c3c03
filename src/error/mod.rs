//! How a call fails, and how a server does.

pub(crate) mod hub;
pub(crate) mod server;
