//! The metadata hub's feeds, from osu-web's database.
//!
//! Each node polls for the daily challenge and for changed beatmaps, and tells only its own
//! connections, so no change is missed when another node stops. One node announces room scores and
//! counts builds for the whole cluster.

mod build_counts;
mod room_scores;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use self::room_scores::RoomStatistics;
use super::database::{Database, Sql, sql};
use super::processed::ProcessedScores;
use super::service::Outcome;
use super::variables::Variables;
use crate::osu::Answer;
use crate::osu::feeds::Feeds;
use crate::osu::metadata::MetadataHub;
use crate::osu::wire::metadata::MetadataEvent::{BeatmapSetsUpdated, DailyChallengeUpdated};
use crate::osu::wire::metadata::{BeatmapUpdates, DailyChallenge, ItemStatistics};
use crate::{Clients, Connection, Server};

const POLL_PERIOD: Duration = Duration::from_secs(5);

const DAILY_CHALLENGE: Sql = sql!(
    "SELECT id FROM multiplayer_rooms \
    WHERE category = 'daily_challenge' AND type = 'playlists' \
    AND starts_at <= NOW() AND ends_at > NOW() ORDER BY id LIMIT 1"
);

const END_OF_CHANGES: Sql = sql!("SELECT COALESCE(MAX(queue_id), 0) FROM bss_process_queue");

const CHANGES: Sql = sql!(
    "SELECT queue_id, beatmapset_id FROM bss_process_queue \
    WHERE queue_id > ? ORDER BY queue_id LIMIT 50"
);

pub(super) struct WebFeeds {
    database: Database,
    /// The group of this node's connections.
    local_group: String,
    /// Events about it are sent under this lock, so that nobody is left with an older one.
    daily_challenge: Mutex<Option<DailyChallenge>>,
    rooms: RoomStatistics,
    counts_builds: bool,
}

impl WebFeeds {
    pub fn new(variables: &Variables, database: Database) -> Arc<Self> {
        Arc::new(Self {
            database,
            local_group: format!("feeds:{:016x}", rand::random::<u64>()),
            daily_challenge: Mutex::default(),
            rooms: RoomStatistics::new(),
            counts_builds: variables.switch("TRACK_BUILD_USER_COUNTS"),
        })
    }

    pub fn add_tasks(self: &Arc<Self>, server: Server, processed: Arc<ProcessedScores>) -> Server {
        let (polling, scoring, counting) = (self.clone(), self.clone(), self.clone());
        let server = server
            .task("feeds", async move |server| {
                polling.poll(server.clients()).await
            })
            .cluster_task("room scores", async move |server| {
                room_scores::announce(&scoring.database, processed.all(), server.clients()).await;
            });
        if !self.counts_builds {
            return server;
        }
        server.cluster_task("build counts", async move |server| {
            build_counts::keep_writing(&counting.database, &server).await;
        })
    }

    async fn poll(&self, clients: Clients<MetadataHub>) {
        let (mut last_change, mut was_failing) = (None, false);
        loop {
            let challenge = self.poll_daily_challenge(&clients).await;
            let polled = challenge.and(self.poll_changes(&mut last_change, &clients).await);
            if let (Err(error), false) = (&polled, was_failing) {
                log::warn!("cannot poll for the daily challenge and changed beatmaps: {error}");
            }
            was_failing = polled.is_err();
            sleep(POLL_PERIOD).await;
        }
    }

    async fn poll_daily_challenge(&self, clients: &Clients<MetadataHub>) -> Outcome {
        let room = self.database.row(DAILY_CHALLENGE, ()).await?;
        let new = room.map(|room_id| DailyChallenge { room_id });
        let mut current = self.daily_challenge.lock();
        if *current != new {
            *current = new;
            clients.to_group(&self.local_group, DailyChallengeUpdated(new));
        }
        Ok(())
    }

    /// Announces one page. `last` is the latest entry so far, and starts at the feed's end.
    async fn poll_changes(
        &self,
        last: &mut Option<i32>,
        clients: &Clients<MetadataHub>,
    ) -> Outcome {
        let Some(last) = last else {
            *last = self.database.row(END_OF_CHANGES, ()).await?;
            return Ok(());
        };
        let page = self.changes_after(*last).await?;
        *last = page.last_processed_queue_id;
        if !page.beatmap_set_ids.is_empty() {
            clients.to_group(&self.local_group, BeatmapSetsUpdated(page));
        }
        Ok(())
    }

    async fn changes_after(&self, queue_id: i32) -> Outcome<BeatmapUpdates> {
        let entries: Vec<(i32, i32)> = self.database.rows(CHANGES, (queue_id,)).await?;
        Ok(BeatmapUpdates {
            beatmap_set_ids: entries.iter().map(|&(_, set)| set).collect(),
            last_processed_queue_id: entries.last().map_or(queue_id, |&(id, _)| id),
        })
    }
}

impl Feeds for WebFeeds {
    fn subscribe<'a>(&'a self, connection: &'a Connection<MetadataHub>) -> Answer<'a, ()> {
        Box::pin(async move {
            connection.join(&self.local_group).await?;
            if self.counts_builds {
                build_counts::join(connection).await?;
            }
            let current = self.daily_challenge.lock();
            connection.send(DailyChallengeUpdated(*current));
            Ok(())
        })
    }

    fn changes_since(&self, queue_id: i32) -> Answer<'_, BeatmapUpdates> {
        Box::pin(async move { Ok(self.changes_after(queue_id).await?) })
    }

    fn room_statistics(&self, room: i64) -> Answer<'_, Vec<ItemStatistics>> {
        Box::pin(async move { Ok(self.rooms.of(room, &self.database).await?) })
    }
}
