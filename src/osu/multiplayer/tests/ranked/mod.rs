//! Ranked play and its queue, by example and at random.

mod outages;
mod queue;
mod random;
mod stages;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::fixtures::{DOWNLOADED, beatmap, item};
use super::mirror::Mirror;
use crate::osu::multiplayer::{
    command::{Command, Reply},
    matchmaking::{Pairing, Rating, store::RankedWrite},
    refusal::Refusal,
    room::ranked::{Face, Findings, RankedMatch, Settlement, Task},
    room::{Effect, Now, Room, StoreAnswer},
    types::*,
};
use crate::osu::wire::ranked::{Card, Guid, RankedState, Stage};

/// The weaker player, who begins, and the stronger.
const FIRST: i32 = 1;
const SECOND: i32 = 2;
const PLAYERS: [i32; 2] = [FIRST, SECOND];

fn rating(mu: f64) -> Rating {
    Rating { mu, sig: 150.0 }
}

fn found(scores: &[(i32, i64)]) -> Findings {
    Findings {
        scores: scores.into(),
        beatmap_rating: rating(1200.0),
        was_interrupted: false,
    }
}

fn card(number: u128) -> Card {
    Card { id: Guid(number) }
}

/// What one player's game knows, from its join result and its events alone.
struct View {
    room: Mirror,
    hands: BTreeMap<i32, Vec<Card>>,
    revealed: BTreeSet<Card>,
    events: Vec<Event>,
}

/// A ranked room with its players' games.
struct Table {
    room: Room,
    now: Now,
    views: BTreeMap<i32, View>,
    tasks: Vec<Task>,
    /// Every card that each player has held or seen played.
    may_know: BTreeMap<i32, BTreeSet<Card>>,
}

impl Table {
    /// Card `n` has beatmap `10 + n`, and they are dealt in that order.
    fn new(deck: u8, rated: bool) -> Self {
        let now = Now {
            instant: Instant::now(),
            date: SystemTime::now(),
        };
        let with_face = |number: u8| {
            let id = 10 + i32::from(number);
            let face = Face {
                item: item(id),
                beatmap: beatmap(id).unwrap(),
                rating: rating(1200.0),
            };
            (card(number.into()), face)
        };
        let players = [(SECOND, rating(1500.0)), (FIRST, rating(1400.0))];
        let settings = Settings {
            password: Password("secret".into()),
            match_type: MatchType::RankedPlay,
            ..Settings::default()
        };
        let placeholder = Item {
            id: 100,
            ..Item::default()
        };
        let pairing = Pairing {
            pool: 7,
            players,
            rated,
        };
        let cards = (0..deck).map(with_face).collect();
        Self {
            room: Room::ranked(
                settings,
                placeholder,
                Default::default(),
                pairing,
                cards,
                now,
            ),
            now,
            views: BTreeMap::new(),
            tasks: Vec::new(),
            may_know: BTreeMap::new(),
        }
    }

    /// A match that both players have joined.
    fn joined(deck: u8, rated: bool) -> Self {
        let mut table = Self::new(deck, rated);
        for user in PLAYERS {
            table.join(user).unwrap();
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
                Stage::FinishCardPlay => self.both(DOWNLOADED),
                Stage::GameplayWarmup => {
                    self.both(Command::ChangeState(UserState::Ready));
                    self.wait();
                }
                Stage::Gameplay => self.finish_play([0, 0]),
                _ => drop(self.wait()),
            }
        }
    }

    /// Both players load and finish, and the room then waits for their scores.
    fn play_through(&mut self) {
        for state in [
            UserState::Loaded,
            UserState::ReadyForGameplay,
            UserState::FinishedPlay,
        ] {
            self.both(Command::ChangeState(state));
        }
    }

    fn finish_play(&mut self, [first, second]: [i64; 2]) {
        self.play_through();
        self.score(&[(FIRST, first), (SECOND, second)]);
    }

    fn score(&mut self, scores: &[(i32, i64)]) {
        self.input(|game, room| game.handle_findings(room, Some(found(scores))));
    }

    /// Gives an input of which the store said this.
    fn answered(&mut self, answer: StoreAnswer, input: impl FnOnce(&mut RankedMatch, &mut Room)) {
        let now = self.now;
        self.room
            .with_answer(answer, |room| room.play_ranked(now, input));
        self.deliver(None);
    }

    fn both(&mut self, command: Command) {
        for user in Vec::from_iter(self.views.keys().copied()) {
            self.call(user, command.clone()).unwrap();
        }
    }

    fn join(&mut self, user: i32) -> Result<(), Refusal> {
        self.call(user, Command::Join(Password("secret".into())))
    }

    fn call(&mut self, user: i32, command: Command) -> Result<(), Refusal> {
        let reply = self
            .room
            .play_ranked(self.now, |game, room| game.handle(room, user, command));
        let reply = reply.unwrap();
        self.deliver(reply.as_ref().ok());
        reply.map(drop)
    }

    fn input(&mut self, input: impl FnOnce(&mut RankedMatch, &mut Room)) {
        self.room.play_ranked(self.now, input).unwrap();
        self.deliver(None);
    }

    fn deadline(&self) -> Option<Instant> {
        self.room
            .stage_deadline()
            .into_iter()
            .chain(self.room.next_deadline())
            .min()
    }

    /// Runs to the next deadline, and gives the seconds until then.
    fn wait(&mut self) -> u64 {
        let waited = self.deadline().expect("a deadline") - self.now.instant;
        self.pass(waited);
        waited.as_secs()
    }

    fn pass(&mut self, time: Duration) {
        self.now.instant += time;
        self.input(RankedMatch::handle_timer);
    }

    /// Carries the effects out, and then checks each game's view.
    fn deliver(&mut self, reply: Option<&Reply>) {
        self.tasks.extend(self.room.take_tasks());
        for effect in self.room.take_effects() {
            match effect {
                Effect::Admit(user) => {
                    let Some(Reply::Room(room)) = reply else {
                        panic!("a join without a room")
                    };
                    self.views.insert(user, View::new(room));
                }
                Effect::Report(..)
                | Effect::AttachCaller(_)
                | Effect::DetachGame(_)
                | Effect::Close(_) => panic!("a ranked room has no referees"),
                Effect::Dismiss(user) => drop(self.views.remove(&user)),
                Effect::Tell(user, event) => {
                    if let Some(view) = self.views.get_mut(&user) {
                        view.apply(event);
                    }
                }
                Effect::Announce(event) => self.announce(&event),
            }
        }
        for user in Vec::from_iter(self.views.keys().copied()) {
            self.check_view(user);
        }
    }

    fn announce(&mut self, event: &Event) {
        match event {
            Event::RankedPlayCardAdded(user, card) => {
                self.may_know.entry(*user).or_default().insert(*card);
            }
            Event::RankedPlayCardPlayed(card) => {
                for user in PLAYERS {
                    self.may_know.entry(user).or_default().insert(*card);
                }
            }
            _ => {}
        }
        for view in self.views.values_mut() {
            view.apply(event.clone());
        }
    }

    /// The user's game must agree with the room, and know of no card that it should not.
    fn check_view(&mut self, user: i32) {
        let described = self.room.clone().play_ranked(self.now, |game, room| {
            game.handle(room, user, Command::Describe)
        });
        let Some(Ok(Reply::Room(server))) = described else {
            panic!("{user} is no member")
        };
        let view = self.views.get_mut(&user).unwrap();
        view.room.assert_equals(&server);
        for (holder, player) in ranked_state(&server).users {
            assert_eq!(view.hands[&holder], player.hand);
        }
        let hand = &view.hands[&user];
        assert!(hand.iter().all(|card| view.revealed.contains(card)));
        let may_know = self.may_know.entry(user).or_default();
        assert!(
            view.revealed.is_subset(may_know),
            "{user} was shown a secret card"
        );
        for item in server.playlist.iter().filter(|it| it.beatmap_id != 0) {
            assert!(may_know.contains(&card((item.beatmap_id - 10) as u128)));
        }
    }

    /// As the first player who is still here sees it.
    fn state(&self) -> RankedState {
        ranked_state(&self.views.values().next().expect("a player").room.0)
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

    fn banned(&self) -> Vec<i32> {
        let bans = self.tasks.iter().filter_map(|task| match task {
            Task::Ban(user) => Some(*user),
            _ => None,
        });
        bans.collect()
    }
}

impl View {
    fn new(room: &Snapshot) -> Self {
        let players = ranked_state(room).users.into_iter();
        Self {
            room: Mirror(room.clone()),
            hands: players.map(|(user, it)| (user, it.hand)).collect(),
            revealed: BTreeSet::new(),
            events: Vec::new(),
        }
    }

    fn apply(&mut self, event: Event) {
        match &event {
            Event::RankedPlayCardAdded(user, card) => self.hands.get_mut(user).unwrap().push(*card),
            Event::RankedPlayCardRemoved(user, card) => {
                self.hands.get_mut(user).unwrap().retain(|it| it != card)
            }
            Event::RankedPlayCardRevealed(card, _) => drop(self.revealed.insert(*card)),
            _ => {}
        }
        self.room.apply(event.clone());
        self.events.push(event);
    }
}

fn ranked_state(room: &Snapshot) -> RankedState {
    match &room.match_state.0 {
        Some(MatchRoomState::RankedPlay(state)) => state.clone(),
        other => panic!("a ranked room has the state {other:?}"),
    }
}
