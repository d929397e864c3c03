//! Walks every ordering of one user's connections through the rules that the server runs.
//!
//! [`world`] joins the production `Roster`, `Ownership`, `Handover` and `Notices` with mailboxes, as
//! the actors do. [`witness`] sees only what clients would, and checks the promises on that.

mod resume;
mod witness;
mod world;

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use self::world::{Step, World};
use crate::rules::ownership::SecondLogin::{self, Displace, Refuse, RefuseIfBusy};

/// The promise that was broken.
type Checked = Result<(), &'static str>;

fn ensure(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Every connection comes from any of three instances, to either of two hubs.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    connections: usize,
    /// How many each instance has to choose from.
    tokens: u8,
    /// Whether a drain may begin, at any point.
    drain: bool,
    second_login: SecondLogin,
}

struct Search {
    bounds: Bounds,
    /// 64-bit hashes, so that tens of millions of states fit in memory.
    seen: HashSet<u64>,
    trace: Vec<Step>,
}

impl Search {
    fn visit(&mut self, world: &World) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(world);
        if !self.seen.insert(hash) {
            return;
        }
        self.expect(world.check(), world);
        for step in world.steps(self.bounds) {
            let mut next = world.clone();
            self.trace.push(step);
            self.expect(next.take(step), &next);
            self.visit(&next);
            self.trace.pop();
        }
    }

    fn expect(&self, checked: Checked, world: &World) {
        if let Err(broken) = checked {
            let steps = self.trace.iter().map(|step| format!("  {step:?}\n"));
            let trace: String = steps.collect();
            panic!("broken promise: {broken}\nafter\n{trace}in {world:?}");
        }
    }
}

fn explore(connections: usize, tokens: u8, drain: bool, second_login: SecondLogin) {
    let bounds = Bounds {
        connections,
        tokens,
        drain,
        second_login,
    };
    let mut search = Search {
        bounds,
        seen: HashSet::new(),
        trace: Vec::new(),
    };
    search.visit(&World::new(second_login));
    println!("{bounds:?}: {} states", search.seen.len());
}

#[test]
fn three_connections() {
    explore(3, 1, false, Displace);
}

#[test]
fn three_connections_where_a_second_login_is_refused() {
    explore(3, 1, false, Refuse);
}

#[test]
fn two_connections_with_new_tokens_and_a_drain() {
    for second_login in [Displace, Refuse, RefuseIfBusy] {
        explore(2, 2, true, second_login);
    }
}

#[test]
#[ignore = "long: run scripts/explore"]
fn three_connections_with_new_tokens_and_a_drain() {
    explore(3, 2, true, Displace);
}

#[test]
#[ignore = "long: run scripts/explore"]
fn three_connections_where_a_busy_owner_stays() {
    explore(3, 1, false, RefuseIfBusy);
}
