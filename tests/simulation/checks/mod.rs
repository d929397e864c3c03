//! Holds a run's history against the promises. A broken one panics with its name.
//!
//! The shipped hubs record nothing, so of their runs only what clients saw is checked.

mod cluster;
mod drain;
mod handover;
mod order;

use std::collections::BTreeMap;

use oneseat::CloseReason;

use crate::history::{Done, Entry, Fact, Fault, Seen, Time};
use crate::nodes::Setup;

pub fn all(history: &[Entry], setup: Setup) {
    let story = Story::new(history, setup);
    handover::one_owner(&story);
    handover::clean_handover(&story);
    handover::enforced(&story);
    handover::exactly_one_survives(&story);
    handover::nobody_waits(&story);
    handover::nobody_is_shown_after_leaving(&story);
    order::calls(&story);
    if story.is_cluster {
        cluster::no_call_after_a_successor(&story);
        cluster::boards_converge(&story);
    } else {
        order::snapshots(&story);
    }
    if let Some(began) = history.iter().find(|it| it.fact == Fact::DrainBegan) {
        drain::admission(&story, began.at);
        drain::notices(&story, began.at);
        drain::work(&story, began.at);
    }
}

/// A place in the history. Many share a time.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Moment {
    index: usize,
    at: Time,
}

/// The history of one socket or one hub state.
struct Thread<'a, T> {
    number: u64,
    facts: Vec<(Moment, &'a T)>,
}

type Socket<'a> = Thread<'a, Seen>;
type State<'a> = Thread<'a, Done>;

struct Story<'a> {
    history: &'a [Entry],
    sockets: Vec<Socket<'a>>,
    /// Oldest first.
    states: Vec<State<'a>>,
    is_cluster: bool,
    faults: Vec<(Moment, Fault)>,
}

impl<'a> Story<'a> {
    fn new(history: &'a [Entry], setup: Setup) -> Self {
        let mut faults = Vec::new();
        let (mut sockets, mut states) = (BTreeMap::new(), BTreeMap::new());
        for (index, Entry { at, fact }) in history.iter().enumerate() {
            let moment = Moment { index, at: *at };
            match fact {
                Fact::Socket(number, seen) => Thread::add(&mut sockets, *number, moment, seen),
                Fact::State(number, done) => Thread::add(&mut states, *number, moment, done),
                Fact::Fault(fault) => faults.push((moment, *fault)),
                _ => {}
            }
        }
        Self {
            history,
            sockets: sockets.into_values().collect(),
            states: states.into_values().collect(),
            is_cluster: setup == Setup::Cluster,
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
        self.states.iter().filter(move |it| it.login().0 == user)
    }

    /// The user's earlier states, except those of the same instance on other hubs.
    fn predecessors_of(&self, state: &State<'_>) -> impl Iterator<Item = &State<'a>> {
        let ((user, instance, hub), began) = (state.login(), state.began());
        self.states_of(user).filter(move |old| {
            let (_, old_instance, old_hub) = old.login();
            old.began() < began && (old_instance != instance || old_hub == hub)
        })
    }

    /// The time, the number of open sockets, and whether the server has exited.
    fn samples(&self) -> impl Iterator<Item = (Time, usize, bool)> {
        self.history.iter().filter_map(|entry| match entry.fact {
            Fact::Sample { sockets, exited } => Some((entry.at, sockets, exited)),
            _ => None,
        })
    }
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

    fn count_before(&self, fact: &T, moment: Moment) -> usize {
        self.each(|it| it == fact).filter(|it| *it < moment).count()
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
    fn user(&self) -> u64 {
        match self.facts[0].1 {
            Seen::Upgrading { user } => *user,
            other => panic!("a socket began with {other:?}"),
        }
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
    /// The user, the instance and the hub.
    fn login(&self) -> (u64, u64, usize) {
        match *self.facts[0].1 {
            Done::Connecting {
                user,
                instance,
                hub,
            } => (user, instance, hub),
            ref other => panic!("a state began with {other:?}"),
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

    fn seats_at(&self, moment: Moment) -> usize {
        let count = |done| self.count_before(&done, moment);
        count(Done::Sat) - count(Done::Stood) - count(Done::LostTable)
    }
}
