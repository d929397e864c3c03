//! Matchmaking's pools, ratings, scores and history in osu-web's tables.

mod beatmaps;
mod cache;
pub(super) mod ratings;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use mysql_async::Transaction;
use tokio::time::Instant;

use self::cache::Cache;
use self::writes::MatchWrite;
use super::writes::{Writer, Writes};
use super::{Database, Variables};
use crate::osu::Answer;
use crate::osu::multiplayer::matchmaking::store::{
    Face, MatchKey, PoolRules, RankedStore, RankedWrite, Rating, SearchRadius,
};
use crate::osu::multiplayer::matchmaking::{Matchmaking, MatchmakingSettings};
use crate::osu::web::database::sql;
use crate::osu::web::service::Outcome;
use crate::osu::wire::ranked::{Pool, PoolType};

pub(super) fn matchmaking(
    database: Database,
    writes: &Arc<Writes>,
    variables: &Variables,
) -> Matchmaking {
    let defaults = MatchmakingSettings::default();
    let seconds = |name| {
        variables
            .number::<u32>(name)
            .map(|it| Duration::from_secs(it.into()))
    };
    let interval = |name| seconds(name).filter(|interval| !interval.is_zero());
    let settings = MatchmakingSettings {
        queue_interval: interval("MATCHMAKING_QUEUE_UPDATE_RATE")
            .unwrap_or(defaults.queue_interval),
        lobby_interval: interval("MATCHMAKING_LOBBY_UPDATE_RATE")
            .unwrap_or(defaults.lobby_interval),
        rematch_delay: seconds("MATCHMAKING_RECENT_MATCHUP_TIMEOUT")
            .unwrap_or(defaults.rematch_delay),
        bans: variables.switch_or("MATCHMAKING_QUEUE_ALLOW_BANS", defaults.bans),
        may_skip: variables.switch_or("MATCHMAKING_ALLOW_SKIP", defaults.may_skip),
    };
    let store = Arc::new(Tables {
        writer: writes.writer(database.clone()),
        database,
        pools: Cache::new(Duration::from_mins(1)),
        distributions: Cache::new(Duration::from_mins(5)),
        beatmaps: Cache::new(Duration::from_hours(1)),
    });
    Matchmaking { store, settings }
}

struct Tables {
    writer: Writer<MatchWrite>,
    database: Database,
    pools: Cache<Arc<[PoolRules]>>,
    distributions: Cache<Vec<(i32, i32)>>,
    beatmaps: Cache<Arc<[Face]>>,
}

impl Tables {
    async fn read_pools(&self) -> Outcome<Arc<[PoolRules]>> {
        let sql = sql!(
            "SELECT id, ruleset_id, variant_id, name,
                       type = 'ranked_play', active <> 0, use_dmr <> 0,
                       rating_search_radius, rating_search_radius_max, rating_search_radius_exp
                   FROM matchmaking_pools ORDER BY id"
        );
        let mut pools = Vec::new();
        for mut row in self.database.wide_rows(sql, ()).await? {
            let mut rules = PoolRules {
                pool: Pool {
                    id: row.take()?,
                    ruleset_id: row.take()?,
                    variant: row.take()?,
                    name: row.take()?,
                    r#type: match row.take()? {
                        true => PoolType::RankedPlay,
                        false => PoolType::QuickPlay,
                    },
                },
                active: row.take()?,
                has_own_beatmaps: row.take()?,
                radius: SearchRadius {
                    first: row.take::<i32>()?.into(),
                    most: row.take::<i32>()?.into(),
                    doubling: row.take::<i32>()?.into(),
                    elite: 0.0,
                },
            };
            if rules.is_open() {
                rules.radius.elite = ratings::elite(&self.database, rules.pool.id).await?.into();
            }
            pools.push(rules);
        }
        Ok(pools.into())
    }
}

impl RankedStore for Tables {
    fn pools(&self) -> Answer<'_, Arc<[PoolRules]>> {
        Box::pin(async { Ok(self.pools.get(0, self.read_pools()).await?) })
    }

    fn distribution(&self, pool: i32) -> Answer<'_, Vec<(i32, i32)>> {
        let read = ratings::distribution(&self.database, pool);
        Box::pin(async move { Ok(self.distributions.get(pool, read).await?) })
    }

    fn beatmaps<'a>(&'a self, rules: &'a PoolRules) -> Answer<'a, Arc<[Face]>> {
        let read = beatmaps::candidates(&self.database, rules);
        Box::pin(async { Ok(self.beatmaps.get(rules.pool.id, read).await?) })
    }

    fn rating(&self, user: i32, pool: i32) -> Answer<'_, Option<Rating>> {
        Box::pin(ratings::current(&self.database, user, pool))
    }

    fn enrol<'a>(&'a self, user: i32, pool: &'a Pool) -> Answer<'a, Rating> {
        Box::pin(ratings::enrol(&self.database, user, pool))
    }

    fn scores(&self, item: i64) -> Answer<'_, Vec<(i32, i64)>> {
        let sql = sql!(
            "SELECT scores.user_id, scores.total_score FROM multiplayer_score_links links
                   JOIN scores ON scores.id = links.score_id WHERE links.playlist_item_id = ?"
        );
        Box::pin(async move { Ok(self.database.rows(sql, (item,)).await?) })
    }

    fn was_away_since(&self, time: Instant) -> bool {
        self.database.health.has_failed_since(time)
    }

    fn beatmap_rating<'a>(&'a self, pool: i32, face: &'a Face) -> Answer<'a, Rating> {
        Box::pin(async move {
            let read = async |tx: &mut Transaction<'_>| beatmaps::stored(tx, pool, face).await;
            Ok(self.database.transaction(read).await?.1)
        })
    }

    fn match_key(&self, room: u64) -> Answer<'_, MatchKey> {
        Box::pin(async move { Ok(writes::match_key(&self.database, room).await?) })
    }

    fn write(&self, key: MatchKey, write: RankedWrite) {
        self.writer.add(MatchWrite { key, write });
    }
}
