//! One match, at 20 ticks a second. Bots take the places that are left.

use std::collections::BTreeMap;
use std::time::Duration;

use oneseat::{Entity, HubError, SavedEntity, UserId};
use serde::{Deserialize, Serialize};

use crate::{Event, Lanterns, Players};

const MATCH_TICKS: u32 = 60 * 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cave {
    ticks: u32,
    miners: BTreeMap<UserId, Miner>,
    gems: BTreeMap<u8, [i32; 2]>,
}

#[derive(Default, Serialize, Deserialize)]
struct Miner {
    at: [i32; 2],
    heading: [i32; 2],
    gems: i32,
    is_bot: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Command {
    Start(Vec<UserId>),
    Watch,
    Steer([i32; 2]),
}

/// A player sees what their lantern shows, and whoever glows. A spectator sees everything.
#[derive(Serialize, Deserialize, ts_rs::TS)]
pub struct Sight {
    pub seconds: u32,
    pub scores: BTreeMap<UserId, i32>,
    pub miners: BTreeMap<UserId, [i32; 2]>,
    pub gems: BTreeMap<u8, [i32; 2]>,
}

fn distance(one: [i32; 2], other: [i32; 2]) -> i32 {
    ((one[0] - other[0]).pow(2) + (one[1] - other[1]).pow(2)).isqrt()
}

fn anywhere() -> [i32; 2] {
    [(); 2].map(|()| rand::random_range(30..970))
}

impl Cave {
    pub fn sight(&self, user: &UserId) -> Sight {
        let me = self.miners.get(user).filter(|_| self.ticks < MATCH_TICKS);
        let sees = |at, glow| me.is_none_or(|me| distance(me.at, at) < 210 + glow);
        let all = || self.miners.iter().map(|(id, it)| (id.clone(), it));
        let seen = all().filter(|(_, it)| sees(it.at, it.gems * 10));
        let gems = self.gems.clone().into_iter();
        Sight {
            seconds: MATCH_TICKS.saturating_sub(self.ticks).div_ceil(20),
            scores: all().map(|(id, it)| (id, it.gems)).collect(),
            miners: seen.map(|(id, it)| (id, it.at)).collect(),
            gems: gems.filter(|gem| sees(gem.1, 0)).collect(),
        }
    }

    fn advance(&mut self) {
        for miner in self.miners.values_mut() {
            let (at, gems) = (miner.at, self.gems.values_mut());
            let gem = gems.min_by_key(|gem| distance(**gem, at)).expect("gems");
            if miner.is_bot {
                miner.heading = [0, 1].map(|axis| (gem[axis] - at[axis]) / 12);
            }
            let speed = if miner.is_bot { 5 } else { 11 };
            let step = |axis: usize| at[axis] + speed * miner.heading[axis].signum();
            miner.at = [0, 1].map(|axis| step(axis).clamp(0, 1000));
            if distance(*gem, at) < 30 {
                (*gem, miner.gems) = (anywhere(), miner.gems + 1);
            }
        }
        let mut rivals = Vec::from_iter(self.miners.values_mut());
        rivals.sort_by_key(|miner| miner.gems);
        while let Some(rich) = rivals.pop().filter(|_| self.ticks.is_multiple_of(5)) {
            let mut near = rivals.iter_mut().filter(|it| distance(it.at, rich.at) < 45);
            if let Some(thief) = near.find(|it| it.gems + 1 < rich.gems) {
                (thief.gems, rich.gems) = (thief.gems + 1, rich.gems - 1);
            }
        }
    }
}

impl Entity for Cave {
    const KIND: &str = "cave";
    const SEAT_FOLLOWS_USER: bool = true;
    type Hub = Lanterns;
    type Command = Command;
    type Reply = ();

    fn handle(&mut self, user: &UserId, input: Command, all: &mut Players) -> Result<(), HubError> {
        match (input, self.miners.get_mut(user)) {
            (Command::Steer(heading), Some(miner)) => miner.heading = heading,
            (Command::Watch, _) => all.admit_caller(Event::Lost),
            _ => {}
        }
        Ok(())
    }

    fn handle_server(&mut self, command: Command, all: &mut Players) -> Result<(), HubError> {
        if let Command::Start(party) = command {
            let bots = (1..).map(|number| UserId::from(format!("Bot {number}")));
            for id in party.iter().cloned().chain(bots).take(4) {
                let miner = self.miners.entry(id.clone()).or_default();
                (miner.at, miner.is_bot) = (anywhere(), !party.contains(&id));
            }
            for user in &party {
                all.reserve(user, self.hold_time(), Event::Lost);
            }
            self.gems = (0..24).map(|id| (id, anywhere())).collect();
        }
        Ok(())
    }

    fn hold_time(&self) -> Duration {
        Duration::from_secs(20)
    }

    fn tick_interval(&self) -> Option<Duration> {
        Some(Duration::from_millis(50))
    }

    fn tick(&mut self, all: &mut Players) {
        self.ticks += 1;
        if self.ticks < MATCH_TICKS {
            self.advance();
        } else if self.ticks > MATCH_TICKS + 60 {
            let users = Vec::from_iter(all.users().cloned());
            users.iter().for_each(|user| all.remove(user));
        }
    }

    fn view(&self, user: &UserId) -> impl Serialize {
        self.sight(user)
    }

    fn summary(&self) -> impl Serialize {
        Vec::from_iter(self.miners.keys())
    }
}

impl SavedEntity for Cave {
    type State = Self;
    const CHECKPOINT: Duration = Duration::from_secs(1);

    fn state(&self) -> &Self {
        self
    }

    fn restore(state: Self, (): &()) -> Self {
        state
    }
}
