//! An actor-based SignalR hub server that keeps one client instance per user.
//!
//! A game implements [`Hub`] for each of its hubs and adds them to a [`Server`]. The server
//! checks tokens, speaks JSON and MessagePack, displaces a user's older login on every hub, and
//! drains without cutting work in progress.
//!
//! - Hub code acts through its [`Connection`], and reaches other users through [`Clients`],
//!   groups and [entities](Entity). All of these work across the nodes of a cluster.
//! - Background tasks and HTTP routes act through a [`ServerHandle`].
//! - [`cli::parse`] gives a server its flags, config file and logging.
//! - [`testing`] runs hubs on a paused clock.
//! - `osu`, a default feature, holds the hubs of osu!, written on this same API.

mod actors;
mod admin;
mod auth;
mod backplane;
pub mod cli;
mod clock;
mod cluster;
mod config;
mod delivery;
mod drain;
pub mod encoding;
mod environment;
mod error;
#[cfg(oneseat_fuzz)]
#[path = "../fuzz/checks/mod.rs"]
pub mod fuzz;
mod hub;
#[cfg(feature = "osu")]
pub mod osu;
mod outbound;
mod rules;
mod server;
mod signalr;
mod telemetry;
pub mod testing;
mod transport;

/// The version of actix-web that [`Server::routes`] takes.
pub use actix_web;
pub use auth::{Claims, TokenRules};
pub use config::{
    AdminConfig, ClusterConfig, Config, Limits, TokenConfig, Transport, TransportConfig,
};
pub use delivery::question::InvokeError;
pub use delivery::work::Work;
pub use error::server::{ServerError, ServerErrorKind};
#[cfg(feature = "typescript")]
pub use hub::typescript::{TypedMethods, Typescript};
pub use hub::{
    Call, Clients, Completion, Connection, Deadline, Download, Ending, Entity, EntityPage, Hub,
    HubError, ListedEntity, LoginError, LoginRequest, Members, Method, Methods, OldState, Restored,
    SavedEntity, ServerHandle, StreamMethod, Upload,
};
/// The version of prometheus-client that [`Server::metric`] takes.
pub use prometheus_client;
pub use rules::close::CloseReason;
pub use rules::ids::{EntityId, UserId};
pub use rules::ownership::SecondLogin;
pub use rules::rate::TokenBucket;
pub use server::{BoundServer, Server};
pub use telemetry::ServiceState;

/// Compiles the code in the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/entities.md")]
#[cfg_attr(feature = "osu", doc = include_str!("../docs/osu/world.md"))]
#[doc = include_str!("../docs/streams.md")]
struct Manual;
