//! The promises about saved matches. A match's true history is the one that its end hook saw.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use oneseat::CloseReason::{ClientClosed, Displaced};
use oneseat::Ending;

use super::Story;
use crate::history::{Entry, Fact, Fault, NOT_VALID, Time};
use crate::nodes::EXIT_IS_SEEN;
use crate::run::Plan;
use crate::saved::Trouble;
use crate::saved::game::{Call, Cause, Event, Played, Step, TICK, TURN, TURNS, View, ticks};

const LONGEST_TAKE_OVER: Time = 8_000;
const LONGEST_MOVE: Time = 500;
const LONGEST_DRAIN: Time = 20_000;

macro_rules! ensure {
    ($holds:expr, $($otherwise:tt)+) => {
        assert!($holds, "broken promise: {}", format_args!($($otherwise)+))
    };
}

struct Games<'a> {
    story: Story<'a>,
    played: Vec<(Time, &'a Played)>,
    /// Each match's steps, and when it ended.
    histories: BTreeMap<u64, (&'a [Step], Time)>,
    /// When and where each step was taken, by its number.
    taken: BTreeMap<u64, (Time, usize)>,
    calls: BTreeMap<u64, (Time, Call)>,
}

pub fn all(history: &[Entry], plan: Plan, trouble: Trouble) {
    let games = Games::new(history, plan);
    games.what_was_told_has_happened();
    games.calls_take_effect_once();
    games.members_miss_nothing();
    games.views_are_the_rooms();
    games.seats_are_held();
    games.one_instance_plays();
    games.inputs_keep_their_order();
    games.turns_pass_and_lose_no_time();
    games.ticks_keep_their_pace();
    games.matches_go_on_after_a_death();
    if let Trouble::Rollouts { .. } = trouble {
        games.moves_are_quick();
    }
}

impl<'a> Games<'a> {
    fn new(history: &'a [Entry], plan: Plan) -> Self {
        let story = Story::new(history, plan);
        let (mut played, mut histories) = (Vec::new(), BTreeMap::new());
        let (mut taken, mut calls) = (BTreeMap::new(), BTreeMap::new());
        for Entry { at, fact } in history {
            let Fact::Game(fact) = fact else { continue };
            played.push((*at, fact));
            match fact {
                Played::Stepped(step, node) => drop(taken.insert(step.number, (*at, *node))),
                Played::Called(call) => drop(calls.insert(call.number, (*at, *call))),
                Played::Ended { room, steps, why } => {
                    ensure!(*why == Ending::Empty, "match {room} ended as {why:?}");
                    // Its first command failed, or never came.
                    if steps.len() <= 1 {
                        continue;
                    }
                    if let Some((before, then)) = histories.insert(*room, (&steps[..], *at)) {
                        let is_rerun = before == steps && story.is_disturbed(then..=*at);
                        ensure!(is_rerun, "match {room} ended twice");
                    }
                }
                _ => {}
            }
        }
        Self {
            story,
            played,
            histories,
            taken,
            calls,
        }
    }

    fn steps(&self) -> impl Iterator<Item = &'a Step> {
        self.histories.values().flat_map(|(steps, _)| *steps)
    }

    fn time_of(&self, step: &Step) -> Time {
        self.taken[&step.number].0
    }

    fn first_call(&self, socket: u64) -> (Time, Call) {
        let is_its = |(_, call): &&(Time, Call)| call.by.is_some_and(|by| by.2 == socket);
        *self.calls.values().find(is_its).unwrap()
    }

    fn is_struck(&self, node: usize, time: RangeInclusive<Time>) -> bool {
        self.story
            .is_disturbed_by(time, |_, struck| struck == Some(node))
    }

    fn drains(&self, node: usize, at: Time) -> bool {
        self.story
            .when(Fact::DrainBegan(node))
            .is_some_and(|it| it.at <= at)
    }

    /// So there was one live copy, and no acknowledged step was lost.
    fn what_was_told_has_happened(&self) {
        for (_, played) in &self.played {
            if let Played::Wrote(step)
            | Played::Answered(_, Ok(Some(step)))
            | Played::Heard {
                event: Event::Step(step),
                ..
            } = played
            {
                let history = self.histories.get(&step.room);
                ensure!(history.is_some(), "match {} never ended", step.room);
                let happened = history.unwrap().0.get(step.index) == Some(step);
                ensure!(happened, "a step was told and lost: {played:?}");
            }
        }
    }

    /// An outcome is unknown only if the caller's own node failed.
    fn calls_take_effect_once(&self) {
        let mut effects = BTreeMap::new();
        for step in self.steps() {
            if let Cause::Call(call) = step.cause {
                ensure!(
                    effects.insert(call, *step).is_none(),
                    "call {call} took effect twice"
                );
            }
        }
        for (at, played) in &self.played {
            let Played::Answered(number, answer) = played else {
                continue;
            };
            let ((asked, call), effect) = (self.calls[number], effects.get(number));
            match answer {
                Ok(Some(step)) => {
                    ensure!(effect == Some(step), "call {number} got another's reply")
                }
                Ok(None) => {
                    let history = self.histories.get(&call.room.unwrap());
                    let is_over = history
                        .is_some_and(|(steps, _)| self.time_of(steps.last().unwrap()) <= *at);
                    ensure!(is_over && effect.is_none(), "call {number} found no match");
                }
                Err(_) if self.is_struck(call.node, asked..=*at) => {}
                Err(error) => {
                    ensure!(
                        effect.is_none(),
                        "call {number} took effect, and got: {error}"
                    );
                    // Only a call to a running match from a connection waits for Redis.
                    let may_wait = call.room.is_some() && call.by.is_some();
                    let refuses = |fault, node: Option<usize>| {
                        fault == Fault::RedisFull || (node.is_none() && !may_wait)
                    };
                    let has_left = match call.by {
                        Some(_) => {
                            self.drains(call.node, *at)
                                && (error.ends_with(NOT_VALID) || error == "the connection ended")
                        }
                        None => self
                            .story
                            .when(Fact::Exited(call.node))
                            .is_some_and(|it| it.at <= at + EXIT_IS_SEEN),
                    };
                    let has_cause = has_left || self.story.is_disturbed_by(asked..=*at, refuses);
                    ensure!(has_cause, "call {number} failed: {error}");
                }
            }
        }
    }

    /// Whatever befalls a match's node, a member on another keeps its connection and hears each
    /// step once, in order.
    fn members_miss_nothing(&self) {
        let mut last = BTreeMap::new();
        for (at, played) in &self.played {
            match **played {
                Played::Heard {
                    socket,
                    event: Event::Step(step),
                } => {
                    let before = last.insert((socket, step.room), step.index);
                    let follows = before.is_none_or(|it| it + 1 == step.index);
                    // One whose own node was out of touch may be sent the present state instead.
                    let is_back = || {
                        let (since, call) = self.first_call(socket);
                        let is_own = call.by.is_some_and(|by| step.cause == Cause::Back(by.0));
                        is_own
                            && before < Some(step.index)
                            && self.is_struck(call.node, since..=*at)
                    };
                    ensure!(
                        follows || is_back(),
                        "socket {socket} heard {step:?} after {before:?}"
                    );
                }
                Played::Heard {
                    socket,
                    event: Event::Lost(room),
                } => {
                    last.remove(&(socket, room));
                    let (since, call) = self.first_call(socket);
                    ensure!(
                        self.is_struck(call.node, since..=*at),
                        "socket {socket} lost match {room}"
                    );
                }
                Played::Closed { socket, node } => {
                    let has_cause = self.drains(node, *at)
                        || self.is_struck(node, self.first_call(socket).0..=*at);
                    ensure!(has_cause, "socket {socket} was closed");
                }
                _ => {}
            }
        }
    }

    /// A client's view is the match's own, as of the last tick that it heard of, or the last step if
    /// the match does not tick. It ends with the membership, and only then.
    fn views_are_the_rooms(&self) {
        // How many steps each client has heard of, and how many its view must show.
        let mut known = BTreeMap::new();
        for (at, played) in &self.played {
            match **played {
                Played::Heard { socket, event } => match event {
                    Event::Lost(room) => drop(known.remove(&(socket, room))),
                    Event::Step(step) => {
                        let (heard, due) = known.entry((socket, step.room)).or_insert((0, 0));
                        *heard = step.index + 1;
                        let first = self.histories[&step.room].0[0];
                        if step.cause == Cause::Tick || !ticks(first.number) {
                            *due = *heard;
                        }
                    }
                },
                Played::Saw {
                    socket,
                    room,
                    ref view,
                } => {
                    let (steps, (since, call)) = (self.histories[&room].0, self.first_call(socket));
                    let turns = |heard| steps[..heard].iter().filter(|it| it.cause == Cause::Turn);
                    let known = known.get(&(socket, room));
                    let member = known.filter(|(heard, _)| turns(*heard).count() < TURNS);
                    let holds = match (view, member) {
                        (Some(view), Some(&(heard, due))) => {
                            let shown = steps.iter().take(view.steps);
                            let shown = Vec::from_iter(shown.map(|it| (it.number, it.cause)));
                            // What a node has missed comes at once, so its clients are slow readers.
                            let may_skip = self.is_struck(call.node, *at..=*at);
                            (view.steps >= due || may_skip)
                                && view.steps <= heard
                                && *view == View::new(call.by.unwrap().0, &shown)
                        }
                        (None, Some(_)) => {
                            self.drains(call.node, *at) || self.is_struck(call.node, since..=*at)
                        }
                        (view, None) => view.is_none(),
                    };
                    ensure!(holds, "{played:?} at {at} ms, having heard {known:?}");
                }
                _ => {}
            }
        }
    }

    /// No match here lasts as long as it holds a seat.
    fn seats_are_held(&self) {
        for step in self.steps() {
            match step.cause {
                Cause::Departed(_, why) => ensure!(
                    matches!(why, ClientClosed | Displaced),
                    "a seat was not held: {step:?}"
                ),
                Cause::Back(user) => {
                    let earlier = &self.histories[&step.room].0[..step.index];
                    let away = earlier.iter().rfind(|it| it.cause == Cause::Away(user));
                    let (away, back) = (self.time_of(away.unwrap()), self.time_of(step));
                    let is_unseated = |(at, played): &(Time, &Played)| {
                        **played == Played::Connected { user }
                            && away < *at
                            && *at < back
                            && !self.story.is_disturbed(*at..=*at)
                    };
                    ensure!(
                        !self.played.iter().any(is_unseated),
                        "a seat was given back late: {step:?}"
                    );
                }
                _ => {}
            }
        }
    }

    /// Once a newer instance of a user has played in a match, no older one does.
    fn one_instance_plays(&self) {
        let mut newest = BTreeMap::new();
        for step in self.steps() {
            if let Cause::Call(call) = step.cause
                && let Some((user, instance, _)) = self.calls[&call].1.by
            {
                let before = newest.insert((step.room, user), instance);
                ensure!(
                    before <= Some(instance),
                    "an older instance played: {step:?}"
                );
            }
        }
    }

    /// A connection's inputs, which have no reply, and its calls take effect in the order sent.
    /// None is left out, unless Redis is full or the connection's own node fails.
    fn inputs_keep_their_order(&self) {
        let mut last = BTreeMap::new();
        for step in self.steps() {
            if let Cause::Call(call) = step.cause
                && let Some((.., socket)) = self.calls[&call].1.by
            {
                let before = last.insert((step.room, socket), call);
                ensure!(before < Some(call), "a call was overtaken: {step:?}");
                for (_, (sent, it)) in self.calls.range(before.map_or(call, |it| it + 1)..call) {
                    let is_own = it.room == Some(step.room) && it.by == self.calls[&call].1.by;
                    let drops = |fault, node| fault == Fault::RedisFull || node == Some(it.node);
                    ensure!(
                        !is_own
                            || self
                                .story
                                .is_disturbed_by(*sent..=self.time_of(step), drops),
                        "an input was lost: {it:?}"
                    );
                }
            }
        }
    }

    /// A turn lasts its whole time, not counting any for which the match's node was dead.
    fn turns_pass_and_lose_no_time(&self) {
        for (room, (steps, _)) in &self.histories {
            let turns = Vec::from_iter(steps.iter().filter(|it| it.cause == Cause::Turn));
            ensure!(
                turns.len() == TURNS,
                "match {room} had {} turns",
                turns.len()
            );
            for pair in turns.windows(2) {
                let ((began, node), ended) = (self.taken[&pair[0].number], self.time_of(pair[1]));
                let down = self
                    .take_over(*room, node, began..=ended)
                    .map_or(0, |(died, back)| back - died);
                ensure!(
                    ended - began - down + self.story.slack() >= TURN,
                    "a turn was cut short: {:?}",
                    pair[1]
                );
                let is_late = ended - began > TURN + LONGEST_MOVE;
                ensure!(
                    !is_late || self.story.is_disturbed(began..=ended),
                    "a turn was late: {:?}",
                    pair[1]
                );
            }
        }
    }

    /// Ticks do not drift, and wait for a move no longer than it takes.
    fn ticks_keep_their_pace(&self) {
        for (steps, _) in self.histories.values() {
            let ticks = Vec::from_iter(steps.iter().filter(|it| it.cause == Cause::Tick));
            for pair in ticks.windows(2) {
                let ((began, node), ended) = (self.taken[&pair[0].number], self.time_of(pair[1]));
                let holds = match self.drains(node, ended) {
                    true => ended - began <= TICK + LONGEST_MOVE,
                    false => ended - began == TICK,
                };
                ensure!(
                    holds || self.story.is_disturbed(began..=ended),
                    "a tick came after {} ms: {:?}",
                    ended - began,
                    pair[1]
                );
            }
        }
    }

    /// If the node was killed in this time while it had the match: when, and when the match went on.
    fn take_over(
        &self,
        room: u64,
        node: usize,
        time: RangeInclusive<Time>,
    ) -> Option<(Time, Time)> {
        let died = self
            .story
            .when(Fact::Fault(Fault::NodeKilled, Some(node)))?
            .at;
        let restored = self.played.iter().find(|(at, played)| {
            at >= time.start() && matches!(played, Played::Restored { room: it, node: there } if *it == room && *there != node)
        })?;
        (time.contains(&died) && (died..=*time.end()).contains(&restored.0))
            .then_some((died, restored.0))
    }

    fn matches_go_on_after_a_death(&self) {
        for (room, (steps, _)) in &self.histories {
            for pair in steps.windows(2) {
                let (before, node) = self.taken[&pair[0].number];
                if let Some((died, back)) =
                    self.take_over(*room, node, before..=self.time_of(&pair[1]))
                {
                    let is_alone = !self
                        .story
                        .is_disturbed_by(died..=back, |_, struck| struck != Some(node));
                    ensure!(
                        back - died <= LONGEST_TAKE_OVER || !is_alone,
                        "match {room} was down from {died} to {back} ms"
                    );
                }
            }
        }
    }

    fn moves_are_quick(&self) {
        for (at, played) in &self.played {
            if let Played::Answered(number, _) = played {
                let waited = at - self.calls[number].0;
                ensure!(waited < LONGEST_MOVE, "call {number} waited {waited} ms");
            }
        }
        for Entry { at, fact } in self.story.history {
            if let Fact::Exited(node) = fact {
                let took = at - self.story.when(Fact::DrainBegan(*node)).unwrap().at;
                ensure!(took <= LONGEST_DRAIN, "node {node} took {took} ms to exit");
            }
        }
    }
}
