//! The actors. They may name each other. actors.md shows how they talk.

pub(crate) mod entity;
pub(crate) mod session;
pub(crate) mod supervisor;
pub(crate) mod user;
