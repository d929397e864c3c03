//! Holds a run's history against the promises. A broken one panics with its name.
//!
//! The shipped hubs record nothing, so of their runs only what clients saw is checked.

mod cluster;
mod drain;
mod handover;
mod logins;
mod order;
pub mod saved;
mod seats;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use oneseat::CloseReason;

use crate::history::{Done, Entry, Fact, Fault, Seated, Seen, Time, Who};
use crate::run::Plan;

pub fn all(history: &[Entry], plan: Plan) {
    let story = Story::new(history, plan);
    handover::one_owner(&story);
    handover::clean_handover(&story);
    handover::enforced(&story);
    handover::exactly_one_survives(&story);
    handover::nobody_waits(&story);
    handover::nobody_is_shown_after_leaving(&story);
    logins::refusals_have_a_cause(&story);
    logins::a_refused_login_changes_nothing(&story);
    logins::a_ban_holds(&story);
    seats::handed_over(&story);
    seats::held(&story);
    order::calls(&story);
    if plan.is_cluster {
        cluster::no_call_after_a_successor(&story);
        cluster::boards_converge(&story);
    } else {
        order::snapshots(&story);
    }
    if let Some(drain) = story.drain() {
        drain::admission(&story, drain);
        drain::notices(&story, drain);
        drain::work(&story, drain);
    }
}

/// A place in the history. Many share a time.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Moment {
    index: usize,
    at: Time,
}

/// The history of one socket, hub state or seat.
struct Thread<'a, T> {
    number: u64,
    facts: Vec<(Moment, &'a T)>,
}

type Socket<'a> = Thread<'a, Seen>;
type State<'a> = Thread<'a, Done>;
type Seat<'a> = Thread<'a, Seated>;

struct Story<'a> {
    history: &'a [Entry],
    sockets: Vec<Socket<'a>>,
    /// Oldest first.
    states: Vec<State<'a>>,
    seats: Vec<Seat<'a>>,
    plan: Plan,
    faults: Vec<(Moment, Fault, Option<usize>)>,
}

impl<'a> Story<'a> {
    fn new(history: &'a [Entry], plan: Plan) -> Self {
        let mut faults = Vec::new();
        let (mut sockets, mut states, mut seats) = Default::default();
        for (index, Entry { at, fact }) in history.iter().enumerate() {
            let moment = Moment { index, at: *at };
            match fact {
                Fact::Socket(number, seen) => Thread::add(&mut sockets, *number, moment, seen),
                Fact::State(number, done) => Thread::add(&mut states, *number, moment, done),
                Fact::Seat(number, seated) => Thread::add(&mut seats, *number, moment, seated),
                Fact::Fault(fault, node) => faults.push((moment, *fault, *node)),
                _ => {}
            }
        }
        Self {
            history,
            sockets: BTreeMap::into_values(sockets).collect(),
            states: BTreeMap::into_values(states).collect(),
            seats: BTreeMap::into_values(seats).collect(),
            plan,
            faults,
        }
    }

    /// Known only if the client read its welcome.
    fn state_of(&self, socket: &Socket<'_>) -> Option<&State<'a>> {
        let number = socket.facts.iter().find_map(|(_, seen)| match seen {
            Seen::Event(target, arguments) if target == "Welcome" => arguments[0].as_u64(),
            _ => None,
        })?;
        self.states.iter().find(|state| state.number == number)
    }

    fn pairs(&self) -> impl Iterator<Item = (&Socket<'a>, &State<'a>)> {
        (self.sockets.iter()).filter_map(|socket| Some((socket, self.state_of(socket)?)))
    }

    fn states_of(&self, user: u64) -> impl Iterator<Item = &State<'a>> {
        self.states.iter().filter(move |it| it.who().user == user)
    }

    fn sockets_of(&self, user: u64) -> impl Iterator<Item = &Socket<'a>> {
        self.sockets.iter().filter(move |it| it.who().user == user)
    }

    /// Each with the connection that took it.
    fn seats_of(&self, user: u64) -> impl Iterator<Item = (&Seat<'a>, Who)> {
        let taker = |seat: &Seat| self.states.iter().find(|it| it.number == seat.taken().0);
        let seats = self
            .seats
            .iter()
            .map(move |it| (it, taker(it).unwrap().who()));
        seats.filter(move |(_, who)| who.user == user)
    }

    /// The user's earlier states, except those of the same instance on other hubs.
    fn predecessors_of(&self, state: &State<'_>) -> impl Iterator<Item = &State<'a>> {
        let (who, began) = (state.who(), state.began());
        let states = self.states_of(who.user);
        states.filter(move |old| old.began() < began && replaces(who, old.who()))
    }

    /// From when until when the user had each piece of work and each seat.
    fn work_of(&self, user: u64) -> impl Iterator<Item = RangeInclusive<Moment>> {
        let seats = self.seats_of(user).map(|(it, _)| it.began()..=it.ended());
        self.states_of(user).flat_map(State::work).chain(seats)
    }

    /// The shipped hubs do not say what they do, so of their runs only the sockets are known.
    fn knows_states(&self) -> bool {
        !self.states.is_empty()
    }

    fn when(&self, fact: Fact) -> Option<Moment> {
        let index = self.history.iter().position(|it| it.fact == fact)?;
        let at = self.history[index].at;
        Some(Moment { index, at })
    }
}

/// Whether a new connection ends an old one of the same user.
fn replaces(new: Who, old: Who) -> bool {
    new.instance != old.instance || new.hub == old.hub
}

impl<'a, T: PartialEq> Thread<'a, T> {
    fn add(threads: &mut BTreeMap<u64, Self>, number: u64, moment: Moment, fact: &'a T) {
        let facts = Vec::new();
        let thread = threads.entry(number).or_insert(Self { number, facts });
        thread.facts.push((moment, fact));
    }

    fn began(&self) -> Moment {
        self.facts[0].0
    }

    fn each(&self, wanted: impl Fn(&T) -> bool) -> impl Iterator<Item = Moment> {
        let facts = self.facts.iter().filter(move |(_, fact)| wanted(fact));
        facts.map(|(moment, _)| *moment)
    }

    fn when(&self, fact: &T) -> Option<Moment> {
        self.each(|it| it == fact).next()
    }

    fn after(&self, moment: Moment) -> impl Iterator<Item = &'a T> {
        let facts = self.facts.iter().filter(move |(it, _)| *it > moment);
        facts.map(|(_, fact)| *fact)
    }

    #[track_caller]
    fn ensure(&self, holds: bool, otherwise: &str) {
        assert!(
            holds,
            "broken promise: {otherwise} (number {})",
            self.number
        );
    }
}

impl Socket<'_> {
    fn who(&self) -> Who {
        match self.facts[0].1 {
            Seen::Upgrading { who, .. } => *who,
            other => panic!("a socket began with {other:?}"),
        }
    }

    fn resumes(&self) -> bool {
        matches!(self.facts[0].1, Seen::Upgrading { resumes: true, .. })
    }

    fn events(&self, name: &str) -> impl Iterator<Item = Moment> {
        self.each(move |seen| seen.is_event(name))
    }

    fn refusal(&self) -> Option<(Moment, &str)> {
        self.facts.iter().find_map(|(moment, seen)| match seen {
            Seen::Refused(reason) => Some((*moment, reason.as_str())),
            _ => None,
        })
    }

    /// Each moment at which it was open and had read everything, with the time it had read up to.
    fn catch_ups(&self) -> impl Iterator<Item = (Moment, Time)> {
        self.facts.iter().filter_map(|(moment, seen)| match seen {
            Seen::CaughtUp { to } => Some((*moment, *to)),
            _ => None,
        })
    }
}

impl State<'_> {
    fn who(&self) -> Who {
        match self.facts[0].1 {
            Done::Connecting(who) => *who,
            other => panic!("a state began with {other:?}"),
        }
    }

    fn disconnected(&self) -> Option<(Moment, CloseReason)> {
        self.facts.iter().find_map(|(moment, done)| match done {
            Done::Disconnected(reason) => Some((*moment, *reason)),
            _ => None,
        })
    }

    fn dropped(&self) -> Moment {
        let dropped = self.when(&Done::Dropped);
        dropped.expect("broken promise: a hub state is left")
    }

    fn retired(&self) -> Moment {
        self.when(&Done::Retired).unwrap_or(self.calls_ended())
    }

    /// A state whose `connected` hook did not finish is just dropped.
    fn calls_ended(&self) -> Moment {
        self.disconnected().map_or(self.dropped(), |it| it.0)
    }

    fn work(&self) -> impl Iterator<Item = RangeInclusive<Moment>> {
        let began = self.each(|it| *it == Done::WorkBegan);
        let ended = self.each(|it| *it == Done::WorkEnded);
        began.zip(ended).map(|(began, ended)| began..=ended)
    }
}

impl Seat<'_> {
    /// The hub state that took it, and whether its table holds seats.
    fn taken(&self) -> (u64, bool) {
        match *self.facts[0].1 {
            Seated::Taken { state, is_held } => (state, is_held),
            other => panic!("a seat began with {other:?}"),
        }
    }

    fn ended(&self) -> Moment {
        let is_end = |it: &Seated| matches!(it, Seated::Freed | Seated::Departed(_) | Seated::Lost);
        let ended = self.each(is_end).next();
        ended.expect("broken promise: a seat is left")
    }
}
