//! Multiplayer rooms in osu-web: made through its interop routes, then written to its tables.

mod chat;
mod creation;
pub(super) mod leases;
mod record;
pub(super) mod tables;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Semaphore;

use self::chat::Chat;
use self::leases::Leases;
use self::tables::RoomKey;
use super::interop::Interop;
use super::{Database, OsuWeb, word_filters::WordFilters};
use crate::osu::Answer;
use crate::osu::multiplayer::store::{MatchType, NewRoom, Password, RoomStore, Settings, Snapshot};
use crate::{HubError, ServerHandle};

pub(super) struct Rooms {
    database: Database,
    interop: Interop,
    leases: Arc<Leases>,
    filters: WordFilters,
    /// Bounds the unanswered chat requests of all rooms together.
    chat_queue: Arc<Semaphore>,
    bot: i32,
}

impl Rooms {
    pub fn new(web: &OsuWeb) -> Self {
        Self {
            database: web.database.clone(),
            interop: web.interop.clone(),
            bot: web.bot,
            leases: Arc::new(Leases::new(web.redis.clone(), web.database.name())),
            filters: WordFilters::new(web.database.clone()),
            chat_queue: Arc::new(Semaphore::new(chat::QUEUE)),
        }
    }

    /// Keeps this server's rooms leased, and ends those of dead servers.
    pub async fn maintain_leases(&self, server: &ServerHandle) {
        let end = async |key: RoomKey| {
            let present = tables::end_abandoned(&self.database, key).await?;
            if !present.is_empty() {
                log::info!("ended room {}, whose server is gone", key.id);
            }
            let chat = Chat::new(self, key.id, server);
            present.into_iter().for_each(|user| chat.leave(user));
            Ok(())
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
        server: &'a ServerHandle,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>> {
        Box::pin(self.open(host, proposed, is_tournament, server))
    }

    fn create_ranked<'a>(
        &'a self,
        name: &'a str,
        password: &'a Password,
        server: &'a ServerHandle,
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
        Box::pin(async move { self.open(self.bot, &proposed, false, server).await })
    }

    fn filter_name<'a>(&'a self, name: &'a str) -> Answer<'a, Option<String>> {
        Box::pin(self.filters.apply(name))
    }
}
