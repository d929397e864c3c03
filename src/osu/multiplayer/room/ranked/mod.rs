//! Ranked play: two players take turns to play a card, which is a beatmap, until one has no life.
//!
//! A [`RankedMatch`] stands in front of a [`Room`]. It takes every input first, and passes on
//! those that work as in any room. It reads no clock and does no I/O: what it needs of the outside
//! comes out as a [`Task`]. docs/osu/ranked-play.md has the stages.

mod cards;
mod outcome;
mod stages;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::items::Entry;
use super::{Effect, Input, NO_HOST, Now, Outcome, Room};
use crate::Deadline;
use crate::osu::multiplayer::{
    command::{Command, Reply},
    matchmaking::store::{HistoryEntry, RankedWrite},
    matchmaking::{Pairing, Rating},
    refusal::Refusal,
    types::{
        Countdown, Event, Item, MatchEvent, MatchRequest, MatchRoomState, Password, Role, Settings,
    },
};
use crate::osu::wire::OrNil;
use crate::osu::wire::ranked::{
    Card, HandReplay, HandReplayed, RankedState, RankedUser, Stage, StageCountdown,
};
use crate::osu::{Beatmap, ModTable};

const FULL_LIFE: i32 = 1_000_000;
/// Where the room's and each player's damage multiplier begin, and how much they grow by.
const MULTIPLIER_STEP: f64 = 0.5;
/// The room numbers its own countdowns from 1, so the stages' begin far above.
const FIRST_COUNTDOWN_ID: i32 = 1 << 20;

/// How long a match waits for the store to take a card or a round, or to give the scores.
pub(crate) const STORE_PATIENCE: Duration = Duration::from_mins(2);

/// What is behind a card.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Face {
    pub item: Item,
    pub beatmap: Beatmap,
    pub rating: Rating,
}

/// Something that a match needs done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Task {
    Store(RankedWrite),
    Ban(i32),
    /// Tell the operator why the match has no result.
    Void(String),
}

impl From<HistoryEntry> for Task {
    fn from(entry: HistoryEntry) -> Self {
        Self::Store(RankedWrite::History(entry))
    }
}

/// A round that has been played.
pub(crate) struct Round {
    pub pool: i32,
    pub item: i64,
    pub face: Face,
    pub began: Instant,
}

/// What the store has of a [`Round`].
#[derive(Clone, Debug)]
pub(crate) struct Findings {
    /// Each user's total score.
    pub scores: Vec<(i32, i64)>,
    /// The one on the card may be an hour old.
    pub beatmap_rating: Rating,
    /// Whether the store has been away since the round began.
    pub was_interrupted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settlement {
    pub pairing: Pairing,
    pub state: RankedState,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RankedMatch {
    pairing: Pairing,
    state: RankedState,
    faces: BTreeMap<Card, Face>,
    /// The top card is the last.
    deck: Vec<Card>,
    first_hand: usize,
    /// When the stage's countdown ends, if it has one.
    deadline: Option<Deadline>,
    /// The id of the latest countdown.
    countdown_id: i32,
    /// Those who have joined, whether or not they are still here.
    joined: Vec<i32>,
    discarded: Vec<i32>,
    /// The card that the active player last showed as selected in this stage.
    selected: Option<Card>,
    /// The card of this round. It stays in its owner's hand until the round is over.
    played: Option<Card>,
    /// Whether the stage is over, and the match waits for the store to take what comes next.
    pub is_stalled: bool,
    play_began: Option<Deadline>,
    awaits_scores: bool,
    /// Whether the store failed during this round's play, when a score may have been lost.
    saw_outage: bool,
    /// Who left first while the scores were awaited. They forfeit afterwards, unless the match is over.
    deserter: Option<i32>,
    round_winner: Option<i32>,
    /// Whether the match is decided, with a result or without.
    settled: bool,
    tasks: Vec<Task>,
}

/// What the room's entity uses.
impl Room {
    /// An empty room with no host, whose one item is a placeholder. The first player of `pairing`
    /// begins if the ratings tie, and the cards are dealt in the order given.
    pub fn ranked(
        settings: Settings,
        placeholder: Item,
        mods: Arc<ModTable>,
        pairing: Pairing,
        cards: Vec<(Card, Face)>,
        now: Now,
    ) -> Self {
        let mut room = Self::empty(NO_HOST, settings, mods, now);
        (room.settings.playlist_item_id, room.last_item_id) = (placeholder.id, placeholder.id);
        room.playlist
            .push(Entry::unchecked(placeholder, Beatmap::default()));
        room.repeats_last_item = false;
        room.ranked = Some(Box::new(RankedMatch::new(pairing, cards, now)));
        room
    }

    /// Whether the room should stay open although it is empty.
    pub fn awaits_players(&self) -> bool {
        self.ranked
            .as_ref()
            .is_some_and(|game| game.state.stage == Stage::WaitForJoin)
    }

    /// The scores decide a round even if both players have left.
    pub fn awaits_scores(&self) -> bool {
        self.ranked.as_ref().is_some_and(|game| game.awaits_scores)
    }

    /// The round whose scores the match waits for. Answer with [`Input::Scores`].
    pub fn round_to_score(&self) -> Option<Round> {
        let game = self.ranked.as_ref().filter(|game| game.awaits_scores)?;
        Some(Round {
            pool: game.pairing.pool,
            item: self.settings.playlist_item_id,
            face: game.faces.get(&game.played?)?.clone(),
            began: game.play_began.map_or(self.now.instant, Into::into),
        })
    }

    pub(super) fn stage_deadline(&self) -> Option<Instant> {
        self.ranked.as_ref()?.deadline.map(Into::into)
    }

    pub fn take_tasks(&mut self) -> Vec<Task> {
        let tasks = self
            .ranked
            .as_mut()
            .map(|game| std::mem::take(&mut game.tasks));
        tasks.unwrap_or_default()
    }
}

impl RankedMatch {
    fn new(pairing: Pairing, cards: Vec<(Card, Face)>, now: Now) -> Self {
        let player = |(user, rating): (i32, Rating)| {
            let player = RankedUser {
                rating: rating.shown(),
                rating_after: rating.shown(),
                life: FULL_LIFE,
                damage_multiplier: MULTIPLIER_STEP,
                ..RankedUser::default()
            };
            (user, player)
        };
        let [first, second] = pairing.players;
        let stars: f64 = cards.iter().map(|(_, face)| face.item.star_rating).sum();
        Self {
            pairing,
            state: RankedState {
                damage_multiplier: MULTIPLIER_STEP,
                users: pairing.players.map(player).into(),
                active_user_id: Some(if second.1.mu < first.1.mu {
                    second.0
                } else {
                    first.0
                }),
                star_rating: stars / cards.len() as f64,
                ..RankedState::default()
            },
            deck: cards.iter().rev().map(|(card, _)| *card).collect(),
            first_hand: cards::HAND.min(cards.len() / 2),
            faces: cards.into_iter().collect(),
            deadline: Some((now.instant + stages::JOINING).into()),
            countdown_id: FIRST_COUNTDOWN_ID,
            tasks: vec![HistoryEntry::Created { pool: pairing.pool }.into()],
            ..Self::default()
        }
    }

    pub(super) fn run(&mut self, room: &mut Room, input: Input) -> Outcome<Reply> {
        match input {
            Input::Command(caller, command) => return self.handle(room, caller, command),
            // The match ends, and nobody is blamed.
            Input::Lost(user) => self.leave(room, user, false),
            Input::Timer => self.handle_timer(room),
            Input::Retry if self.is_stalled => self.expire(room),
            Input::Retry => {}
            // A crash sets the stage's countdown back too.
            Input::Restored { crashed: true } => {
                room.handle_restore(true);
                self.count_down(room, self.time_left(room));
            }
            Input::Scores(found) => self.handle_findings(room, found),
            other => return room.run_standard(other),
        }
        Ok(Reply::Done)
    }

    fn handle(&mut self, room: &mut Room, caller: i32, command: Command) -> Outcome<Reply> {
        room.check_caller(caller, &command)?;
        match command {
            Command::Join(password) => return self.join(room, caller, &password),
            Command::Describe => return Ok(self.description(room)),
            Command::Invite => return Err(Refusal::InvitingToRankedPlay),
            Command::Leave => self.leave(room, caller, true),
            Command::DiscardCards(cards) => self.discard(room, caller, &cards)?,
            Command::PlayCard(card) => self.choose_card(room, caller, card)?,
            Command::SkipStage if self.is_stalled => {}
            Command::SkipStage => self.expire(room),
            Command::Request(MatchRequest::RankedPlay(replay)) => self.relay(room, caller, replay),
            Command::AddItem(_) | Command::EditItem(_) | Command::RemoveItem(_) => {}
            Command::Request(
                MatchRequest::StartMatchCountdown(_) | MatchRequest::StopCountdown(_),
            ) => {
                return Err(Refusal::NotHost);
            }
            Command::Request(_) => {}
            ordinary => drop(room.handle(caller, ordinary)?),
        }
        Ok(Reply::Done)
    }

    fn handle_timer(&mut self, room: &mut Room) {
        room.handle_timer();
        match self.time_left(room) {
            Some(Duration::ZERO) if self.is_stalled => {
                self.void(room, "its card or round could not be stored");
            }
            Some(Duration::ZERO) => self.expire(room),
            _ => {}
        }
    }

    /// Only the others get the events of a join, since the newcomer's result includes them.
    fn join(&mut self, room: &mut Room, user: i32, password: &Password) -> Outcome<Reply> {
        Refusal::AlreadyInRoom.when(room.member(user).is_ok())?;
        let is_expected = self.state.users.contains_key(&user) && !self.joined.contains(&user);
        Refusal::RoomFull.when(!is_expected || self.state.stage != Stage::WaitForJoin)?;
        room.check_password(user, password)?;

        self.joined.push(user);
        self.tasks.push(HistoryEntry::Joined { user }.into());
        room.admit(user, Role::Player);
        self.deal(room, user, self.first_hand);
        if self.joined.len() == 2 {
            self.enter(room, Stage::RoundWarmup);
        }
        let is_for_newcomer = |effect: &Effect| match effect {
            Effect::Admit(to) | Effect::Tell(to, _) => *to == user,
            _ => false,
        };
        room.effects.0.sort_by_key(is_for_newcomer);
        Ok(self.description(room))
    }

    fn leave(&mut self, room: &mut Room, user: i32, is_to_blame: bool) {
        if room.member(user).is_err() {
            return;
        }
        let first_effect = room.effects.0.len();
        match self.state.stage {
            Stage::Ended => {}
            _ if self.settled => {}
            Stage::WaitForJoin => self.enter(room, Stage::Ended),
            _ if !is_to_blame => self.void(room, "a player's server has failed or stopped"),
            _ if self.awaits_scores => self.deserter = self.deserter.or(Some(user)),
            Stage::Gameplay | Stage::Results => self.forfeit(room, user),
            _ => {
                self.forfeit(room, user);
                self.enter(room, Stage::Ended);
            }
        }
        room.remove(user, Event::UserLeft);
        // The leaver gets none of the events that their leaving causes.
        room.effects.0[first_effect..].sort_by_key(|effect| *effect != Effect::Dismiss(user));
    }

    fn relay(&mut self, room: &mut Room, user_id: i32, HandReplay { frames }: HandReplay) {
        if self.state.active_user_id == Some(user_id) && !self.is_stalled {
            let cards = frames
                .iter()
                .flatten()
                .flat_map(|frame| &frame.cards)
                .flat_map(|cards| cards.iter());
            let selected = cards.filter(|(_, state)| state.selected).last();
            self.selected = selected.map(|&(id, _)| Card { id }).or(self.selected);
        }
        let replayed = MatchEvent::RankedPlay(HandReplayed { user_id, frames });
        room.effects.announce(Event::Match(replayed));
    }

    fn description(&self, room: &Room) -> Reply {
        let mut reply = room.description();
        if let Reply::Room(snapshot) = &mut reply {
            snapshot.match_state = OrNil(Some(MatchRoomState::RankedPlay(self.state.clone())));
            snapshot.active_countdowns.extend(self.countdown(room));
        }
        reply
    }

    fn countdown(&self, room: &Room) -> Option<Countdown> {
        Some(Countdown::RankedPlay(StageCountdown {
            id: self.countdown_id,
            time_remaining: self.time_left(room)?.into(),
            stage: self.state.stage,
        }))
    }

    fn time_left(&self, room: &Room) -> Option<Duration> {
        Some(self.deadline?.saturating_duration_since(room.now.instant))
    }

    fn announce_state(&self, room: &mut Room) {
        let state = MatchRoomState::RankedPlay(self.state.clone());
        room.effects.announce(Event::MatchRoomStateChanged(state));
    }

    fn opponent_of(&self, user: i32) -> i32 {
        let [first, second] = self.pairing.users();
        if user == first { second } else { first }
    }

    fn active(&self) -> i32 {
        self.state.active_user_id.unwrap_or_default()
    }

    /// Only the two players become members, so every caller is one of them.
    fn player(&mut self, user: i32) -> &mut RankedUser {
        self.state.users.entry(user).or_default()
    }
}
