//! Ranked play and its queue, by example and at random.

mod outages;
mod queue;
mod random;
mod stages;

use super::fixtures::{DOWNLOADED, card, face, join, rating, seconds, with};
use super::table::{Table, ranked_state};
use crate::osu::multiplayer::{
    command::Command::{self, ChangeState, Leave, PlayCard},
    entity,
    matchmaking::{Pairing, store::RankedWrite},
    refusal::Refusal,
    room::ranked::{Findings, Settlement, Task},
    room::{Input, Room, StoreAnswer},
    types::*,
};
use crate::osu::wire::ranked::{Card, Guid, RankedState, Stage};

/// The weaker player, who begins, and the stronger.
const FIRST: i32 = 1;
const SECOND: i32 = 2;
const PLAYERS: [i32; 2] = [FIRST, SECOND];

fn found(scores: &[(i32, i64)]) -> Findings {
    Findings {
        scores: scores.into(),
        beatmap_rating: rating(1200.0),
        was_interrupted: false,
    }
}

impl Table {
    /// Card `n` has beatmap `10 + n`, and they are dealt in that order.
    fn ranked(deck: u8, rated: bool) -> Self {
        let settings = Settings {
            password: Password("secret".into()),
            match_type: MatchType::RankedPlay,
            ..Settings::default()
        };
        let placeholder = with(Item::default(), |it| it.id = 100);
        let pairing = Pairing {
            pool: 7,
            players: [(SECOND, rating(1500.0)), (FIRST, rating(1400.0))],
            rated,
        };
        let with_face = |number: u8| (card(number.into()), face(10 + i32::from(number)));
        let cards = (0..deck).map(with_face).collect();
        let (mods, now) = (Default::default(), entity::now());
        let room = Room::ranked(settings, placeholder, mods, pairing, cards, now);
        Self::new(room, now)
    }

    /// A match that both players have joined.
    fn joined(deck: u8, rated: bool) -> Self {
        let mut table = Self::ranked(deck, rated);
        for user in PLAYERS {
            table.call(user, join("secret"));
        }
        table
    }

    /// A rated match with 30 cards, taken to the first round's `stage`.
    fn at(stage: Stage) -> Self {
        let mut table = Self::joined(30, true);
        table.go_to(stage);
        table
    }

    /// Plays on in the quickest way, with tied scores, until the next `stage`.
    fn go_to(&mut self, stage: Stage) {
        while self.stage() != stage {
            match self.stage() {
                Stage::FinishCardPlay => self.everyone(DOWNLOADED),
                Stage::GameplayWarmup => {
                    self.everyone(ChangeState(UserState::Ready));
                    self.run_down();
                }
                Stage::Gameplay => self.finish_play([0, 0]),
                _ => drop(self.run_down()),
            }
        }
    }

    /// Both players load and finish, and the room then waits for their scores.
    fn play_through(&mut self) {
        self.everyone(ChangeState(UserState::Loaded));
        self.everyone(ChangeState(UserState::ReadyForGameplay));
        self.everyone(ChangeState(UserState::FinishedPlay));
    }

    fn finish_play(&mut self, [first, second]: [i64; 2]) {
        self.play_through();
        self.score(&[(FIRST, first), (SECOND, second)]);
    }

    fn score(&mut self, scores: &[(i32, i64)]) {
        self.input(Input::Scores(Some(found(scores))));
    }

    /// Runs to the next deadline, and gives the seconds until then.
    fn run_down(&mut self) -> u64 {
        let waited = self.room.next_deadline().expect("a deadline") - self.now;
        self.wait(waited);
        waited.as_secs()
    }

    /// As the first player who is still here sees it.
    fn state(&self) -> RankedState {
        let view = self.views.values().next().expect("a player");
        ranked_state(&view.room.0).expect("a ranked room")
    }

    fn stage(&self) -> Stage {
        self.state().stage
    }

    fn lives(&self) -> [i32; 2] {
        PLAYERS.map(|user| self.state().users[&user].life)
    }

    fn hand(&self, user: i32) -> Vec<Card> {
        self.state().users[&user].hand.clone()
    }

    fn settlements(&self) -> Vec<&Settlement> {
        let settlements = self.tasks.iter().filter_map(|task| match task {
            Task::Store(RankedWrite::Settle(settlement)) => Some(settlement),
            _ => None,
        });
        settlements.collect()
    }

    fn winners(&self) -> Vec<Option<i32>> {
        let settlements = self.settlements().into_iter();
        settlements.map(|it| it.state.winning_user_id).collect()
    }

    fn banned(&self) -> Vec<i32> {
        let bans = self.tasks.iter().filter_map(|task| match task {
            Task::Ban(user) => Some(*user),
            _ => None,
        });
        bans.collect()
    }

    fn rated_beatmaps(&self) -> usize {
        let rates = |task: &&Task| matches!(task, Task::Store(RankedWrite::RateBeatmap(..)));
        self.tasks.iter().filter(rates).count()
    }
}
