//! Multiplayer rooms, from the lobby to the results.

mod command;
mod creation;
mod entity;
mod hub;
mod limits;
pub(super) mod matchmaking;
mod pacing;
pub(super) mod referee;
mod refusal;
mod room;
pub(super) mod store;
pub(super) mod types;

#[cfg(test)]
mod tests;

pub(super) use hub::MultiplayerHub;
use hub::Shared;
use referee::RefereeHub;

use super::Services;
use crate::{CloseReason, Server, UserId};

/// Serves `/multiplayer` and `/referee`, whose rooms and queue are saved.
pub(super) fn add_hubs(mut server: Server, services: &Services) -> Server {
    if let Some(matchmaking) = services.matchmaking.clone() {
        server = server.cluster_task("lobbies", async move |server| {
            matchmaking.update_lobbies(&server).await
        });
    }
    server
        .hub::<MultiplayerHub>(Shared::new(services))
        .hub::<RefereeHub>(Shared::new(services))
        .saved::<entity::RoomEntity>()
        .saved::<matchmaking::QueueEntity>()
}

/// The server's name for the user whom the game knows by this number.
fn user_id(number: i32) -> UserId {
    number.to_string().as_str().into()
}

/// Whether a connection ended because its server stopped or failed. Nobody is punished for that.
fn is_servers_fault(reason: CloseReason) -> bool {
    use CloseReason::{ClusterLost, HubFailed, ShuttingDown};
    matches!(reason, ClusterLost | HubFailed | ShuttingDown)
}
