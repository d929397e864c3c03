//! An actor-based SignalR hub server that keeps one client instance per user.

mod auth;
pub mod encoding;
mod http_client;
mod rules;
mod signalr;

pub use auth::{Claims, TokenConfig};
pub use rules::ids::UserId;
