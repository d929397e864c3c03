//! A room of any kind with no actor: inputs go in, and each member's game applies what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::Instant;

use super::{fixtures::card, mirror::Mirror, story::narrate};
use crate::osu::multiplayer::{
    command::{Command, Reply},
    refusal::Refusal,
    room::{Effect, Input, Now, Room, StoreAnswer, ranked::Task},
    types::{Event, MatchRoomState, MatchType, Snapshot},
};
use crate::osu::wire::ranked::{Card, RankedState};

/// No rule depends on the date, so every input has the same one.
pub(super) fn at(instant: Instant, luck: u64) -> Now {
    Now {
        instant,
        date: SystemTime::UNIX_EPOCH + Duration::new(1_800_000_000, 123_456_789),
        luck,
    }
}

/// A room, its clock, and each member's copy of it. After every step, the copies must equal the
/// room, and a refusal must have changed and sent nothing.
pub(super) struct Table {
    pub room: Room,
    pub now: Instant,
    dice: StdRng,
    /// Empty in a tournament room, whose members need not have a game.
    pub views: BTreeMap<i32, View>,
    /// The effects that no test has read yet.
    pub effects: Vec<Effect>,
    pub tasks: Vec<Task>,
}

impl Table {
    /// `now` is when the room was made.
    pub fn new(room: Room, now: Now) -> Self {
        Self {
            room,
            now: now.instant,
            dice: StdRng::seed_from_u64(0),
            views: BTreeMap::new(),
            effects: Vec::new(),
            tasks: Vec::new(),
        }
    }

    /// Gives an input of which the store said this.
    pub fn step(&mut self, input: Input, answer: StoreAnswer) -> Result<Reply, Refusal> {
        let before = (self.room.snapshot(), self.room.next_deadline());
        let now = at(self.now, self.dice.random());
        let outcome = self.room.run(input, now, answer);
        let effects = self.room.take_effects();
        if outcome.is_err() {
            assert_eq!(effects, []);
            assert_eq!((self.room.snapshot(), self.room.next_deadline()), before);
        }
        if self.room.referees().is_none() {
            for effect in &effects {
                self.deliver(effect, outcome.as_ref().ok());
            }
            self.check_views();
        }
        self.effects.extend(effects);
        self.tasks.extend(self.room.take_tasks());
        outcome
    }

    pub fn input(&mut self, input: Input) {
        self.step(input, StoreAnswer::NotAsked).unwrap();
    }

    pub fn ask(&mut self, user: i32, command: Command) -> Result<Reply, Refusal> {
        self.step(Input::Command(user, command), StoreAnswer::NotAsked)
    }

    pub fn attempt(&mut self, user: i32, command: Command) -> Result<String, Refusal> {
        self.ask(user, command).map(|_| self.story())
    }

    #[track_caller]
    pub fn call(&mut self, user: i32, command: Command) -> String {
        self.attempt(user, command).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&mut self, user: i32, command: Command, why: impl Into<Refusal>) {
        let outcome = self.ask(user, command.clone());
        assert_eq!(outcome, Err(why.into()), "{command:?}");
    }

    pub fn everyone(&mut self, command: Command) {
        for user in Vec::from_iter(self.views.keys().copied()) {
            self.call(user, command.clone());
        }
    }

    /// Gives the room its timer at each deadline on the way. One more at the end must do nothing.
    pub fn wait(&mut self, time: Duration) -> String {
        let end = self.now + time;
        while let Some(due) = self.room.next_deadline().filter(|due| *due <= end) {
            self.now = due;
            self.input(Input::Timer);
        }
        self.now = end;
        let story = self.story();
        self.input(Input::Timer);
        assert_eq!(self.story(), "", "the room named no deadline for this");
        story
    }

    /// The room as it describes itself to a member.
    pub fn view(&self) -> Snapshot {
        let member = *self.views.keys().next().expect("a member");
        let (mut copy, now) = (self.room.clone(), at(self.now, 0));
        let describe = Input::Command(member, Command::Describe);
        match copy.run(describe, now, StoreAnswer::NotAsked) {
            Ok(Reply::Room(room)) => *room,
            other => panic!("{other:?}"),
        }
    }

    /// The unread events, as text.
    pub fn story(&mut self) -> String {
        let lines = self.effects.drain(..).filter_map(|effect| match effect {
            Effect::Announce(event) => Some(narrate(&event)),
            Effect::Tell(user, event) => Some(format!("to {user}: {}", narrate(&event))),
            _ => None,
        });
        Vec::from_iter(lines).join(", ")
    }

    fn deliver(&mut self, effect: &Effect, reply: Option<&Reply>) {
        match (effect, reply) {
            (Effect::Announce(event), _) => self.views.values_mut().for_each(|it| it.apply(event)),
            (Effect::Tell(user, event), _) => match self.views.get_mut(user) {
                Some(view) => view.apply(event),
                // Only a ranked match goes on for a player who has left.
                None => assert_eq!(self.room.settings().match_type, MatchType::RankedPlay),
            },
            (Effect::Admit(user), Some(Reply::Room(room))) => {
                assert!(self.views.insert(*user, View::new(*user, room)).is_none());
            }
            (Effect::Dismiss(user), _) => assert!(self.views.remove(user).is_some()),
            other => panic!("a referee's effect, or a join without a room: {other:?}"),
        }
    }

    fn check_views(&mut self) {
        if !self.views.is_empty() {
            let room = self.view();
            assert_eq!(self.views.len(), room.users.len());
            self.views.values_mut().for_each(|view| view.check(&room));
        }
    }
}

/// What one member's game knows, from its join result and its events alone.
pub(super) struct View {
    user: i32,
    pub room: Mirror,
    pub events: Vec<Event>,
    pub hands: BTreeMap<i32, Vec<Card>>,
    revealed: BTreeSet<Card>,
    /// Every card that the member has held or seen played.
    may_know: BTreeSet<Card>,
}

impl View {
    fn new(user: i32, room: &Snapshot) -> Self {
        let hands = hands(room);
        Self {
            user,
            room: Mirror(room.clone()),
            events: Vec::new(),
            revealed: BTreeSet::new(),
            may_know: hands.get(&user).into_iter().flatten().copied().collect(),
            hands,
        }
    }

    fn apply(&mut self, event: &Event) {
        match *event {
            Event::RankedPlayCardAdded(holder, card) => {
                self.hands.get_mut(&holder).unwrap().push(card);
                self.may_know.extend((holder == self.user).then_some(card));
            }
            Event::RankedPlayCardRemoved(holder, card) => {
                let hand = self.hands.get_mut(&holder).unwrap();
                hand.retain(|it| *it != card);
            }
            Event::RankedPlayCardRevealed(card, _) => drop(self.revealed.insert(card)),
            Event::RankedPlayCardPlayed(card) => drop(self.may_know.insert(card)),
            _ => {}
        }
        self.room.apply(event.clone());
        self.events.push(event.clone());
    }

    /// The game must agree with the room, and know of no card that it should not.
    fn check(&mut self, server: &Snapshot) {
        self.room.assert_equals(server);
        assert_eq!(self.hands, hands(server));
        let Some(hand) = self.hands.get(&self.user) else {
            return;
        };
        assert!(hand.iter().all(|card| self.revealed.contains(card)));
        let secret = self.revealed.difference(&self.may_know).next();
        assert_eq!(secret, None, "{} was shown a secret card", self.user);
        for item in server.playlist.iter().filter(|it| it.beatmap_id != 0) {
            let played = card((item.beatmap_id - 10) as u128);
            assert!(self.may_know.contains(&played));
        }
    }
}

pub(super) fn ranked_state(room: &Snapshot) -> Option<RankedState> {
    match &room.match_state.0 {
        Some(MatchRoomState::RankedPlay(state)) => Some(state.clone()),
        _ => None,
    }
}

/// Each player's cards. Only a ranked room has any.
fn hands(room: &Snapshot) -> BTreeMap<i32, Vec<Card>> {
    let players = ranked_state(room).unwrap_or_default().users.into_iter();
    players.map(|(user, it)| (user, it.hand)).collect()
}
