//! The queue of every pool, as a plain state machine: who waits, and who is paired with whom.
//!
//! The game's display follows `QueueJoined`, `QueueLeft`, `RoomInvitedWithParams` and `RoomReady`,
//! so every change of a player's place sends one of those.

mod cooldowns;
mod invitations;

use std::collections::BTreeMap;
use std::time::Duration;

use rand::Rng;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::cooldowns::{Cooldown, Cooldowns};
use super::MatchmakingSettings;
use super::pairing::{self, SearchRadius, Searcher};
use super::rating::Rating;
use crate::Deadline;
use crate::osu::multiplayer::{refusal::Refusal, types::Event};
use crate::osu::wire::NoFields;
use crate::osu::wire::ranked::{Guid, QueueStatus};

/// How many players may search or challenge, so that the queue can be saved.
pub(crate) const MAX_PLACES: usize = 4000;
const CHALLENGE_TIMEOUT: Duration = Duration::from_mins(5);
const CHALLENGE_INTERVAL: Duration = Duration::from_secs(30);
const BAN_FOR_DECLINING: Duration = Duration::from_mins(1);
const BAN_FOR_FORFEITING: Duration = Duration::from_mins(10);

type Outcome = Result<(), Refusal>;

/// A player as they queue for one pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub pool: i32,
    pub rating: Rating,
}

/// Two players who have both accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pairing {
    pub pool: i32,
    pub players: [(i32, Rating); 2],
    /// False for a duel, which changes no rating and bans nobody.
    pub rated: bool,
}

impl Pairing {
    pub fn users(&self) -> [i32; 2] {
        self.players.map(|(user, _)| user)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// The caller has a place from here on.
    AdmitCaller,
    Tell(i32, Event),
    /// This user has no place any more.
    Dismiss(i32),
}

#[derive(Serialize, Deserialize)]
struct Place {
    entrant: Entrant,
    since: Deadline,
    rated: bool,
    state: State,
}

impl Place {
    fn waited(&self, now: Instant) -> Duration {
        now - Instant::from(self.since)
    }

    fn opponent(&self) -> Option<i32> {
        match self.state {
            State::Matched { opponent } | State::Invited { opponent, .. } => Some(opponent),
            State::Searching | State::Challenging { .. } => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    Searching,
    Challenging {
        duel: Guid,
        target: i32,
    },
    /// A duel was accepted, and the next pass invites both.
    Matched {
        opponent: i32,
    },
    Invited {
        opponent: i32,
        accepted: bool,
        until: Deadline,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    #[serde(skip)]
    pub settings: MatchmakingSettings,
    places: BTreeMap<i32, Place>,
    radii: BTreeMap<i32, SearchRadius>,
    cooldowns: Cooldowns,
    #[serde(skip)]
    effects: Vec<Effect>,
}

impl Queue {
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Whether nothing would be lost if the queue ended.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.cooldowns.is_empty()
    }

    /// Those who search in a pool or are invited, without duellists.
    pub fn waiting(&self, pool: i32) -> Vec<i32> {
        self.users(|_, place| place.entrant.pool == pool && place.rated)
    }

    /// Sets the pools that are open. Whoever waits in another is sent away, unpunished.
    pub fn set_pools(&mut self, radii: BTreeMap<i32, SearchRadius>) {
        self.radii = radii;
        let closed = self.users(|_, place| !self.radii.contains_key(&place.entrant.pool));
        closed.into_iter().for_each(|user| self.remove(user));
    }

    pub fn join(
        &mut self,
        user: i32,
        entrant: Entrant,
        radius: SearchRadius,
        now: Instant,
    ) -> Outcome {
        if let Some(left) = self.cooldowns.time_left(Cooldown::Ban(user), now) {
            return Err(Refusal::QueueBan(left.as_secs() + 1));
        }
        // If this declines an invitation, the user is banned, and the next pass removes them.
        self.add(user, entrant, State::Searching, now)?;
        self.radii.insert(entrant.pool, radius);
        Ok(())
    }

    /// Leaving, declining and disconnecting are alike: each bans a player who was paired for a
    /// rated match.
    pub fn leave(&mut self, user: i32, now: Instant) {
        let place = self.places.get(&user);
        if place.is_some_and(|it| it.rated && it.opponent().is_some()) {
            self.ban(user, BAN_FOR_DECLINING, now);
        }
        self.excuse(user);
    }

    /// Leaves without a ban, as when the user's server has failed or is draining.
    pub fn excuse(&mut self, user: i32) {
        let opponent = self.places.get(&user).and_then(Place::opponent);
        self.remove(user);
        if let Some(opponent) = opponent {
            self.release(opponent);
        }
    }

    pub fn challenge(
        &mut self,
        user: i32,
        entrant: Entrant,
        duel: Guid,
        target: i32,
        now: Instant,
    ) -> Outcome {
        let cooldown = Cooldown::Challenge(user);
        Refusal::TooManyDuels.when(self.cooldowns.is_running(cooldown, now))?;
        self.add(user, entrant, State::Challenging { duel, target }, now)?;
        self.cooldowns.start(cooldown, now + CHALLENGE_INTERVAL);
        Ok(())
    }

    /// The challenger and their pool, if this duel is open and meant for `user`.
    pub fn find_duel(&self, user: i32, duel: Guid) -> Option<(i32, i32)> {
        let wanted = State::Challenging { duel, target: user };
        let (challenger, place) = self
            .places
            .iter()
            .find(|(_, place)| place.state == wanted)?;
        Some((*challenger, place.entrant.pool))
    }

    pub fn accept_duel(
        &mut self,
        user: i32,
        entrant: Entrant,
        duel: Guid,
        now: Instant,
    ) -> Outcome {
        if let Some((opponent, _)) = self.find_duel(user, duel) {
            self.add(user, entrant, State::Matched { opponent }, now)?;
            self.set_state(opponent, State::Matched { opponent: user });
        }
        Ok(())
    }

    pub fn handle_forfeit(&mut self, user: i32, now: Instant) {
        self.ban(user, BAN_FOR_FORFEITING, now);
    }

    /// Two players have finished a match, and so are kept apart for a while.
    pub fn handle_match(&mut self, pool: i32, players: [i32; 2], now: Instant) {
        if self.settings.bans {
            let rematch = Cooldown::rematch(pool, players);
            self.cooldowns
                .start(rematch, now + self.settings.rematch_delay);
        }
    }

    /// Ends what has timed out, and invites whoever can be paired.
    pub fn pass(&mut self, now: Instant, dice: &mut impl Rng) {
        self.expire(now);
        let mut pairs = Vec::new();
        let mut pools: BTreeMap<i32, Vec<Searcher>> = BTreeMap::new();
        for (&user, place) in &self.places {
            let Entrant { pool, rating } = place.entrant;
            match (place.state, self.radii.get(&pool)) {
                (State::Matched { opponent }, _) if user < opponent => pairs.push([user, opponent]),
                (State::Searching, Some(radius)) => {
                    let (mu, radius) = (rating.mu, radius.after(place.waited(now), rating.mu));
                    let searchers = pools.entry(pool).or_default();
                    searchers.push(Searcher { user, mu, radius });
                }
                _ => {}
            }
        }
        for (pool, searchers) in pools {
            let may_meet = |one: i32, other: i32| {
                let rematch = Cooldown::rematch(pool, [one, other]);
                !self.cooldowns.is_running(rematch, now)
            };
            pairs.extend(pairing::pair(searchers, may_meet, dice));
        }
        for [one, other] in pairs {
            self.invite(one, other, now);
            self.invite(other, one, now);
        }
    }

    /// Sends everyone away, unpunished.
    pub fn close(&mut self) {
        self.set_pools(BTreeMap::new());
    }

    fn expire(&mut self, now: Instant) {
        self.cooldowns.expire(now);
        self.expire_invitations(now);
        let leavers = self.users(|user, place| match place.state {
            State::Searching => self.cooldowns.is_running(Cooldown::Ban(user), now),
            State::Challenging { .. } => place.waited(now) >= CHALLENGE_TIMEOUT,
            State::Matched { .. } | State::Invited { .. } => false,
        });
        leavers.into_iter().for_each(|user| self.remove(user));
    }

    fn users(&self, wanted: impl Fn(i32, &Place) -> bool) -> Vec<i32> {
        let pick = |(&user, place)| wanted(user, place).then_some(user);
        self.places.iter().filter_map(pick).collect()
    }

    /// Gives the user a place, for which they leave any that they have.
    fn add(&mut self, user: i32, entrant: Entrant, state: State, now: Instant) -> Outcome {
        Refusal::MatchmakingFull.when(self.places.len() >= MAX_PLACES)?;
        self.leave(user, now);
        let place = Place {
            entrant,
            since: now.into(),
            rated: state == State::Searching,
            state,
        };
        self.places.insert(user, place);
        self.effects.push(Effect::AdmitCaller);
        self.tell_searching(user);
        Ok(())
    }

    fn remove(&mut self, user: i32) {
        self.dismiss(user, Event::MatchmakingQueueLeft);
    }

    fn dismiss(&mut self, user: i32, last: Event) {
        if self.places.remove(&user).is_some() {
            self.tell(user, last);
            self.effects.push(Effect::Dismiss(user));
        }
    }

    /// The user's opponent has gone. The user searches again and keeps their waiting time, or
    /// leaves too if it was a duel.
    fn release(&mut self, user: i32) {
        if self.places.get(&user).is_some_and(|place| place.rated) {
            self.set_state(user, State::Searching);
            self.tell_searching(user);
        } else {
            self.remove(user);
        }
    }

    fn set_state(&mut self, user: i32, state: State) {
        self.places
            .entry(user)
            .and_modify(|place| place.state = state);
    }

    fn ban(&mut self, user: i32, length: Duration, now: Instant) {
        if self.settings.bans {
            self.cooldowns.start(Cooldown::Ban(user), now + length);
        }
    }

    fn tell_searching(&mut self, user: i32) {
        self.tell(user, Event::MatchmakingQueueJoined);
        self.tell_status(user, QueueStatus::Searching);
    }

    fn tell_status(&mut self, user: i32, status: fn(NoFields) -> QueueStatus) {
        let changed = Event::MatchmakingQueueStatusChanged(status(NoFields {}));
        self.tell(user, changed);
    }

    fn tell(&mut self, user: i32, event: Event) {
        self.effects.push(Effect::Tell(user, event));
    }
}
