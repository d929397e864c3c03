//! Runs the hubs on the services of osu-web, the game's website: its MySQL, its Redis, its interop
//! routes and its replay storage. docs/osu/osu-web.md is the operator's view.

mod accounts;
mod backend;
mod check;
mod database;
mod feeds;
#[cfg(oneseat_fuzz)]
#[path = "../../../fuzz/checks/osu_web.rs"]
pub(crate) mod fuzz;
mod held;
mod http;
mod interop;
mod processed;
mod ranked;
mod redis;
pub(crate) mod replays;
mod revocations;
mod rooms;
mod service;
mod settings;
mod variables;
mod word_filters;
mod writes;

use std::path::Path;
use std::sync::Arc;

use self::accounts::WebAccounts;
use self::database::Database;
use self::feeds::WebFeeds;
use self::interop::Interop;
use self::processed::ProcessedScores;
use self::redis::Redis;
use self::replays::Replays;
use self::rooms::Rooms;
use self::service::Healths;
pub(crate) use self::settings::apply_defaults;
pub(crate) use self::variables::Variables;
use self::writes::Writes;
use super::Services;
use super::multiplayer::matchmaking::Matchmaking;
use crate::Server;

/// The services of one installation of osu-web.
pub(crate) struct OsuWeb {
    database: Database,
    redis: Arc<Redis>,
    healths: Healths,
    writes: Arc<Writes>,
    interop: Interop,
    accounts: Arc<WebAccounts>,
    processed: Arc<ProcessedScores>,
    replays: Arc<Replays>,
    feeds: Arc<WebFeeds>,
    matchmaking: Matchmaking,
    /// The user who owns ranked rooms.
    bot: i32,
}

impl OsuWeb {
    /// Reads the settings, and connects to nothing yet.
    pub fn new(variables: &Variables, data_folder: &Path) -> Result<Self, String> {
        http::choose_tls_provider();
        let (healths, writes) = (Healths::default(), Writes::new(data_folder));
        let database = Database::new(settings::mysql(variables)?, healths.add("mysql", "MySQL"));
        let health = healths.add("redis", "osu-web's Redis");
        let redis = Redis::new(settings::redis(variables)?, health);
        let health = healths.add("processed_scores", "the channel of processed scores");
        let processed = ProcessedScores::new(database.clone(), redis.clone(), health);
        Ok(Self {
            interop: Interop::new(variables, Some(healths.add("interop", "osu-web")))?,
            accounts: Arc::new(WebAccounts::new(database.clone(), &writes, variables)),
            replays: Replays::new(
                variables,
                database.clone(),
                redis.clone(),
                processed.clone(),
                &healths,
                &writes,
            )?,
            feeds: WebFeeds::new(variables, database.clone()),
            matchmaking: ranked::matchmaking(database.clone(), &writes, variables),
            bot: variables.number("BANCHO_BOT_USER_ID").unwrap_or(3),
            database,
            redis,
            healths,
            writes,
            processed,
        })
    }

    /// Gives `server` the background tasks, and returns what the hubs need.
    pub fn services(self, server: Server) -> (Server, Services) {
        let rooms = Arc::new(Rooms::new(&self));
        let services = Services {
            accounts: Some(self.accounts.clone()),
            rooms: Some(rooms.clone()),
            matchmaking: Some(self.matchmaking),
            scores: Some(Arc::new(self.replays.clone())),
            feeds: Some(self.feeds.clone()),
            ..Services::new(self.database.clone())
        };
        let accounts = self.accounts;
        let (database, processed) = (self.database.clone(), self.processed.clone());
        let server = (self.writes.add_to(self.healths.show(server, &self.writes)))
            .task("service probes", async move |_| {
                tokio::join!(
                    database.keep_probing(),
                    self.redis.keep_probing(),
                    self.interop.keep_probing()
                );
            })
            .task("revoked tokens", async move |server| {
                revocations::keep_enforcing(&accounts.watched, &self.database, &server).await
            })
            .task("room leases", async move |server| {
                rooms.maintain_leases(&server).await
            })
            .task("processed scores", async move |_| processed.listen().await);
        let server = self.feeds.add_tasks(server, self.processed);
        (self.replays.add_metrics(server), services)
    }
}
