//! An actor-based SignalR hub server that keeps one client instance per user.

mod auth;
mod http_client;
mod rules;

pub use auth::{Claims, TokenConfig};
pub use rules::ids::UserId;
