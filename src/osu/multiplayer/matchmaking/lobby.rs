//! A pool's lobby: a group that is told who is waiting and which matches have ended.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::Matchmaking;
use super::entity::{QUEUE, QueueCommand, QueueEntity, QueueReply};
use crate::osu::multiplayer::{MultiplayerHub, types::Event};
use crate::osu::wire::ranked::{LobbyStatus, RecentMatch};
use crate::{HubError, ServerHandle};

/// How many matches of each pool are kept.
const KEPT_MATCHES: usize = 50;

pub(super) fn group(pool: i32) -> String {
    format!("lobby:{pool}")
}

/// Each pool's latest matches, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RecentMatches(BTreeMap<i32, VecDeque<Recent>>);

#[derive(Serialize, Deserialize)]
struct Recent {
    room: u64,
    ended: RecentMatch,
    /// Whether the pool's lobby has been sent it.
    is_sent: bool,
}

impl RecentMatches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, pool: i32, room: u64, ended: RecentMatch) {
        let matches = self.0.entry(pool).or_default();
        if matches.iter().any(|it| it.room == room) {
            return;
        }
        if matches.len() == KEPT_MATCHES {
            matches.pop_front();
        }
        matches.push_back(Recent {
            room,
            ended,
            is_sent: false,
        });
    }

    /// Each season has new pools, whose matches would add up past the size of a saved state.
    pub fn keep_only(&mut self, pools: &[i32]) {
        self.0.retain(|pool, _| pools.contains(pool));
    }

    /// What a newcomer to the lobby has missed. They get the others with the next status.
    pub fn published(&self, pool: i32) -> Vec<RecentMatch> {
        let matches = self.0.get(&pool).into_iter().flatten();
        let sent = matches.filter(|it| it.is_sent);
        sent.map(|it| it.ended.clone()).collect()
    }

    /// The matches that the lobby has not been sent yet, which count as sent from here on.
    pub fn publish(&mut self, pool: i32) -> Vec<RecentMatch> {
        let matches = self.0.get_mut(&pool).into_iter().flatten();
        matches
            .filter_map(|it| (!std::mem::replace(&mut it.is_sent, true)).then(|| it.ended.clone()))
            .collect()
    }
}

impl Matchmaking {
    /// Keeps the queue's pools and every lobby up to date. It runs once in a cluster.
    pub(crate) async fn update_lobbies(&self, server: &ServerHandle) {
        let mut was_failing = false;
        loop {
            sleep(self.settings.lobby_interval).await;
            let updated = self.update_lobbies_once(server).await;
            if let (Err(error), false) = (&updated, was_failing || server.is_draining()) {
                log::warn!("cannot update the matchmaking lobbies: {error}");
            }
            was_failing = updated.is_err();
        }
    }

    async fn update_lobbies_once(&self, server: &ServerHandle) -> Result<(), HubError> {
        let pools = self.pools().await?;
        let open = pools.iter().filter(|it| it.is_open());
        let radii = BTreeMap::from_iter(open.map(|it| (it.pool.id, it.radius)));
        let refreshed = server.ask::<QueueEntity>(QUEUE, QueueCommand::Refresh(radii.clone()));
        let mut reply = refreshed.await?;
        for pool in radii.into_keys() {
            let status = self.lobby_status(pool, &mut reply).await?;
            let changed = Event::MatchmakingLobbyStatusChanged(status);
            server
                .clients::<MultiplayerHub>()
                .to_group(&group(pool), changed);
        }
        Ok(())
    }

    /// Takes a pool's status from the queue's answer, and adds what the database knows.
    pub(super) async fn lobby_status(
        &self,
        pool: i32,
        reply: &mut Option<QueueReply>,
    ) -> Result<LobbyStatus, HubError> {
        // There is no queue while nobody has used it, and then every lobby is empty.
        let status = match reply {
            Some(QueueReply::Lobbies(statuses)) => statuses.remove(&pool),
            _ => None,
        };
        let distribution = self.store.distribution(pool).await;
        Ok(LobbyStatus {
            rating_distribution: distribution.map_err(HubError::internal)?,
            ..status.unwrap_or_default()
        })
    }
}
