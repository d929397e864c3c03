//! An actor-based SignalR hub server that keeps one client instance per user.

mod auth;
pub mod encoding;
mod http_client;
pub mod osu;
mod rules;
mod signalr;

pub use auth::{Claims, TokenConfig};
pub use rules::ids::UserId;
