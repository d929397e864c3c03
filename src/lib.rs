//! An actor-based SignalR hub server that keeps one client instance per user.
//!
//! A game implements [`Hub`] for each of its hubs and adds them to a [`Server`]. The server
//! checks tokens, speaks JSON and MessagePack, displaces a user's older login on every hub, and
//! drains without cutting work in progress.
//!
//! - Hub code acts through its [`Connection`], and reaches other users through [`Clients`],
//!   groups and [entities](Entity). All of these work across the nodes of a cluster.
//! - [`cli::parse`] gives a server its flags, config file and logging.
//! - [`testing`] runs hubs on a paused clock.
//! - [`osu`] holds the three hubs of osu!, written on this same API.

mod admin;
mod auth;
pub mod cli;
mod clock;
mod close;
mod cluster;
mod config;
mod denylist;
pub mod encoding;
mod entity;
mod groups;
mod http_client;
mod hub;
mod node;
mod operator;
pub mod osu;
mod outbox;
mod peer;
mod push;
mod refusal;
mod routing;
mod rules;
mod server;
mod session;
mod signalr;
mod supervisor;
mod telemetry;
pub mod testing;
mod user;
mod work;

/// The version of actix-web that [`Server::routes`] takes.
pub use actix_web;
pub use admin::AdminConfig;
pub use auth::{Claims, TokenConfig};
pub use close::CloseReason;
pub use cluster::ClusterConfig;
pub use config::{Config, Limits};
pub use entity::{Entity, EntityId, Members};
pub use hub::{Clients, Connection, Hub, HubError, Method, Methods};
pub use rules::ids::UserId;
pub use server::{BoundServer, Server, ServerError};
pub use work::Work;

/// Compiles the code in the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/world.md")]
struct Manual;
