//! Multiplayer rooms in osu-web: made through its interop routes, then written to its tables.

mod chat;
mod creation;
mod ending;
pub(super) mod leases;
mod record;
mod rows;
pub(super) mod tables;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use prometheus_client::metrics::gauge::Gauge;

use self::chat::ChatChange;
use self::ending::RoomEnd;
use self::leases::Leases;
use self::record::Record;
use super::interop::Interop;
use super::writes::{Write, Writer};
use super::{Database, OsuWeb, word_filters::WordFilters};
use crate::osu::Answer;
use crate::osu::multiplayer::store::{
    MatchType, NewRoom, Password, RoomKey, RoomRecord, RoomStore, Settings, Snapshot, is_running,
};
use crate::{HubError, ServerHandle};

pub(super) struct Rooms {
    writers: Writers,
    interop: Interop,
    leases: Leases,
    filters: WordFilters,
    bot: i32,
}

/// What rooms write with.
#[derive(Clone)]
struct Writers {
    database: Database,
    chat: Writer<ChatChange>,
    ends: Writer<RoomEnd>,
    /// How many running rooms have changes that are not stored.
    rooms_behind: Gauge,
}

impl Rooms {
    pub fn new(web: &OsuWeb) -> Self {
        let database = web.database.clone();
        let chat = web.writes.writer((web.interop.clone(), database.clone()));
        Self {
            interop: web.interop.clone(),
            bot: web.bot,
            leases: Leases::new(web.redis.clone(), database.name()),
            filters: WordFilters::new(database.clone()),
            writers: Writers {
                ends: web.writes.writer((database.clone(), chat.clone())),
                rooms_behind: web.writes.unstored("room", "mysql"),
                database,
                chat,
            },
        }
    }

    /// Keeps this server's rooms leased, and ends those that no server has.
    pub async fn maintain_leases(&self, server: &ServerHandle) {
        let target = (self.writers.database.clone(), self.writers.chat.clone());
        let end = async |room: RoomKey| {
            // A saved room outlasts its lease while it waits to be restored.
            let is_gone = is_running(server, room.id).await == Ok(false);
            if !is_gone {
                return Ok(false);
            }
            // If this fails, the lease stays, and is found again.
            RoomEnd { room, last: None }.store(&target, false).await?;
            Ok(true)
        };
        tokio::join!(self.leases.keep_renewing(), self.leases.keep_sweeping(end));
    }
}

impl RoomStore for Rooms {
    fn create<'a>(
        &'a self,
        host: i32,
        proposed: &'a Snapshot,
        is_tournament: bool,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>> {
        Box::pin(self.open(host, proposed, is_tournament))
    }

    fn create_ranked<'a>(
        &'a self,
        name: &'a str,
        password: &'a Password,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>> {
        let settings = Settings {
            name: name.to_owned(),
            password: password.clone(),
            match_type: MatchType::RankedPlay,
            ..Settings::default()
        };
        let proposed = Snapshot {
            settings,
            ..Snapshot::default()
        };
        Box::pin(async move { self.open(self.bot, &proposed, false).await })
    }

    fn record(&self, room: RoomKey) -> Arc<dyn RoomRecord> {
        let lease = self.leases.held.hold(room);
        Arc::new(Record::new(room, self.writers.clone(), lease))
    }

    fn filter_name<'a>(&'a self, name: &'a str) -> Answer<'a, Option<String>> {
        Box::pin(self.filters.apply(name))
    }
}
