//! The core's rules as plain state machines: no sockets, no clock, no actors.
//!
//! Nothing here imports from the rest of the crate, so the same code can be explored in every
//! ordering and mutated on its own.

pub(crate) mod close;
pub(crate) mod drain;
pub(crate) mod handover;
pub(crate) mod ids;
pub(crate) mod ledger;
pub(crate) mod members;
pub(crate) mod ownership;
pub(crate) mod rate;
pub(crate) mod roster;
pub(crate) mod session;
pub(crate) mod work;

#[cfg(test)]
mod tests;
