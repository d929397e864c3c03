//! A website in memory, whose database a test can take away.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::fixtures::{face, rating, with};
use crate::osu::multiplayer::matchmaking::store::*;
use crate::osu::multiplayer::matchmaking::{Matchmaking, MatchmakingSettings};
use crate::osu::multiplayer::store::*;
use crate::osu::wire::ranked::{Pool, PoolType};
use crate::osu::{Answer, Services, World};
use crate::{Config, HubError, Server};

const RATING: Rating = rating(1500.0);

#[derive(Clone, Default)]
pub(super) struct Website(Arc<Mutex<Tables>>);

#[derive(Default)]
pub(super) struct Tables {
    pub is_away: bool,
    pub came_back: Option<Instant>,
    pub is_pool_closed: bool,
    /// The same for every item.
    pub scores: Vec<(i32, i64)>,
    pub histories: BTreeMap<u64, Vec<History>>,
    /// The winner of each settled match.
    pub winners: BTreeMap<u64, Option<i32>>,
    last_id: u32,
}

impl Website {
    pub fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock()
    }

    pub fn server(&self) -> Server {
        let mut services = Services::new(World::default());
        services.rooms = Some(Arc::new(self.clone()));
        services.matchmaking = Some(Matchmaking {
            store: Arc::new(self.clone()),
            settings: MatchmakingSettings::default(),
        });
        services.add_hubs(Server::new(Config::default()))
    }

    fn answer<T: 'static>(&self, value: T) -> Answer<'_, T> {
        let is_away = self.tables().is_away;
        Box::pin(ready(if is_away {
            Err("away".into())
        } else {
            Ok(value)
        }))
    }
}

impl Tables {
    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn store(&mut self, room: u64, update: &Update) -> Saved {
        let history = self.histories.entry(room).or_default();
        history.truncate(update.last_entry as usize);
        history.extend(update.history.clone());
        Saved {
            last_entry: history.len() as u64,
            item_id: update.appended.map(|_| self.new_id().into()),
            finished: None,
        }
    }
}

impl RoomStore for Website {
    fn create<'a>(
        &'a self,
        _: i32,
        _: &'a Snapshot,
        _: bool,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>> {
        Box::pin(ready(Err(HubError::new(
            "This website makes only ranked rooms.",
        ))))
    }

    fn create_ranked<'a>(
        &'a self,
        _: &'a str,
        password: &'a Password,
    ) -> LocalBoxFuture<'a, Result<NewRoom, HubError>> {
        let id = self.tables().new_id();
        let key = RoomKey {
            id: id.into(),
            started: 0,
        };
        Box::pin(ready(Ok(NewRoom {
            key,
            channel_id: 0,
            settings: Settings {
                password: password.clone(),
                match_type: MatchType::RankedPlay,
                ..Settings::default()
            },
            item: with(Item::default(), |it| it.id = id.into()),
            beatmap: Default::default(),
            record: self.record(key),
        })))
    }

    fn record(&self, room: RoomKey) -> Arc<dyn RoomRecord> {
        Arc::new((self.clone(), room.id))
    }

    fn filter_name<'a>(&'a self, name: &'a str) -> Answer<'a, Option<String>> {
        self.answer(Some(name.into()))
    }
}

impl RoomRecord for (Website, u64) {
    fn save<'a>(&'a self, update: &'a Update) -> Saving<'a> {
        let mut tables = self.0.tables();
        Box::pin(ready(match tables.is_away {
            true => Err(SaveError::Temporary("away".into())),
            false => Ok(tables.store(self.1, update)),
        }))
    }

    fn save_persistently<'a>(&'a self, update: &'a Update) -> Saving<'a> {
        Box::pin(async {
            while self.0.tables().is_away {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            self.save(update).await
        })
    }

    fn end(&self, last: Option<Update>) -> LocalBoxFuture<'static, ()> {
        last.map(|last| self.0.tables().store(self.1, &last));
        Box::pin(ready(()))
    }

    fn join_chat(&self, _: i32, _: &Password) {}

    fn leave_chat(&self, _: i32) {}
}

impl RankedStore for Website {
    fn pools(&self) -> Answer<'_, Arc<[PoolRules]>> {
        let rules = PoolRules {
            pool: Pool {
                id: 1,
                r#type: PoolType::RankedPlay,
                ..Pool::default()
            },
            active: !self.tables().is_pool_closed,
            radius: SearchRadius {
                first: 20.0,
                most: 200.0,
                doubling: 15.0,
                elite: 0.0,
            },
            has_own_beatmaps: false,
        };
        self.answer([rules].into())
    }

    fn distribution(&self, _: i32) -> Answer<'_, Vec<(i32, i32)>> {
        self.answer(Vec::new())
    }

    fn beatmaps<'a>(&'a self, _: &'a PoolRules) -> Answer<'a, Arc<[Face]>> {
        self.answer((10..30).map(face).collect())
    }

    fn rating(&self, _: i32, _: i32) -> Answer<'_, Option<Rating>> {
        self.answer(Some(RATING))
    }

    fn enrol<'a>(&'a self, _: i32, _: &'a Pool) -> Answer<'a, Rating> {
        self.answer(RATING)
    }

    fn scores(&self, _: i64) -> Answer<'_, Vec<(i32, i64)>> {
        let scores = self.tables().scores.clone();
        self.answer(scores)
    }

    fn was_away_since(&self, time: Instant) -> bool {
        self.tables().came_back > Some(time)
    }

    fn beatmap_rating<'a>(&'a self, _: i32, _: &'a Face) -> Answer<'a, Rating> {
        self.answer(RATING)
    }

    fn match_key(&self, room: u64) -> Answer<'_, MatchKey> {
        self.answer(MatchKey {
            room,
            after_entry: 0,
            after_result: 0,
        })
    }

    /// A write that is given while the database is away is lost, as if its node had died with it.
    fn write(&self, key: MatchKey, write: RankedWrite) {
        let mut tables = self.tables();
        if let (RankedWrite::Settle(it), false) = (write, tables.is_away) {
            tables.winners.insert(key.room, it.state.winning_user_id);
        }
    }
}
