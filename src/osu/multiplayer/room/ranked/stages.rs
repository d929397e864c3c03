//! What happens on entering each stage, and what ends it.
//!
//! The short stages cover the game's animations, so they must not be shortened.

use std::time::Duration;

use super::{MULTIPLIER_STEP, RankedMatch, Room, STORE_PATIENCE};
use crate::osu::multiplayer::matchmaking::store::HistoryEntry;
use crate::osu::multiplayer::types::{DownloadState, UserState};
use crate::osu::wire::ranked::Stage::{self, *};

pub(super) const JOINING: Duration = Duration::from_secs(60);
/// What is left of `CardDiscard` once both have discarded.
pub(super) const ALL_DISCARDED: Duration = Duration::from_secs(3);
/// What is left of `GameplayWarmup` once both are ready.
const ALL_READY: Duration = Duration::from_secs(10);

impl RankedMatch {
    /// The stage's own work comes first, then the state, and then its countdown.
    pub(super) fn enter(&mut self, room: &mut Room, stage: Stage) {
        self.state.stage = stage;
        self.selected = None;
        (self.is_stalled, self.awaits_scores, self.saw_outage) = (false, false, false);
        let seconds = match stage {
            RoundWarmup => self.begin_round(room),
            CardDiscard => Some(30),
            FinishCardDiscard => Some(5),
            CardPlay if !self.give_active_player_a_card(room) => return self.enter(room, Ended),
            CardPlay => Some(45),
            GameplayWarmup if self.prepared(room).len() == 2 => Some(ALL_READY.as_secs()),
            FinishCardPlay | GameplayWarmup => Some(120),
            Gameplay => {
                let (user, item) = (self.active(), room.settings.playlist_item_id);
                self.tasks.push(HistoryEntry::Picked { user, item }.into());
                self.play_began = Some(room.now.instant.into());
                room.begin_loading();
                None
            }
            Results => Some(15),
            WaitForJoin | Ended | Undefined(_) => {
                self.settle();
                None
            }
        };
        self.announce_state(room);
        self.count_down(room, seconds.map(Duration::from_secs));
        if stage == RoundWarmup && seconds.is_none() {
            self.enter(room, CardPlay);
        }
    }

    /// Ends the stage's countdown, if it has one.
    pub(super) fn expire(&mut self, room: &mut Room) {
        if self.deadline.is_none() {
            return;
        }
        self.count_down(room, None);
        match self.state.stage {
            RoundWarmup => self.enter(room, CardDiscard),
            CardDiscard => self.enter(room, FinishCardDiscard),
            FinishCardDiscard => self.enter(room, CardPlay),
            CardPlay => self.play_for_active_player(room),
            // While the store is away, the website could not take the players' scores either.
            GameplayWarmup if room.has_store_failed() => self.stall(room),
            GameplayWarmup if self.prepared(room).len() == 2 => self.enter(room, Gameplay),
            FinishCardPlay | GameplayWarmup => {
                if let [prepared] = self.prepared(room)[..] {
                    self.punish_delay(self.opponent_of(prepared));
                }
                self.remove_played_card(room);
                self.next_round(room);
            }
            Results => {
                if let Some(winner) = self.round_winner.take() {
                    self.player(winner).damage_multiplier += MULTIPLIER_STEP;
                }
                self.state
                    .users
                    .values_mut()
                    .for_each(|player| player.damage_info = None);
                self.next_round(room);
            }
            WaitForJoin | Gameplay | Ended | Undefined(_) => self.enter(room, Ended),
        }
    }

    /// Ends the stages that wait for the members or for the room's play.
    pub fn follow_room(&mut self, room: &mut Room) {
        match self.state.stage {
            _ if self.is_stalled => {}
            FinishCardPlay if self.prepared(room).len() == 2 => self.enter(room, GameplayWarmup),
            GameplayWarmup if self.prepared(room).len() == 2 => self.shorten(room, ALL_READY),
            Gameplay => {
                self.awaits_scores = room.is_open();
                self.saw_outage |= room.has_store_failed();
            }
            _ => {}
        }
    }

    /// Stays in a stage that is over until the store is back. The players see how long that may be.
    pub(super) fn stall(&mut self, room: &mut Room) {
        self.is_stalled = true;
        self.count_down(room, Some(STORE_PATIENCE));
    }

    /// Never lengthens a countdown, or a player could delay the match for ever.
    pub(super) fn shorten(&mut self, room: &mut Room, length: Duration) {
        if self.time_left(room) > Some(length) {
            self.count_down(room, Some(length));
        }
    }

    pub(super) fn count_down(&mut self, room: &mut Room, length: Option<Duration>) {
        if self.deadline.is_some() {
            room.effects.announce_stop(self.countdown_id);
        }
        self.deadline = length.map(|length| (room.now.instant + length).into());
        self.countdown_id += 1;
        if let Some(countdown) = self.countdown(room) {
            room.effects.announce_start(countdown);
        }
    }

    /// Gives the length of the warm-up, which only the first round has.
    fn begin_round(&mut self, room: &mut Room) -> Option<u64> {
        for member in &mut room.members {
            if member.user.state != UserState::Idle {
                member.enter(UserState::Idle, &mut room.effects);
            }
        }
        self.state.current_round += 1;
        if self.state.current_round == 1 {
            return Some(20);
        }
        self.state.damage_multiplier += MULTIPLIER_STEP;
        self.state.active_user_id = Some(self.opponent_of(self.active()));
        if self.state.current_round >= 3 {
            self.deal(room, self.active(), 1);
        }
        None
    }

    fn next_round(&mut self, room: &mut Room) {
        self.enter(room, if self.is_over() { Ended } else { RoundWarmup });
    }

    /// The members who have the beatmap, and in `GameplayWarmup` are ready too.
    fn prepared(&self, room: &Room) -> Vec<i32> {
        let must_be_ready = self.state.stage == GameplayWarmup;
        room.users()
            .filter(|user| user.availability.state == DownloadState::LocallyAvailable)
            .filter(|user| !must_be_ready || user.state == UserState::Ready)
            .map(|user| user.user_id)
            .collect()
    }
}
