//! The real actors and hubs on a paused clock, under clients and hub code that misbehave by seed:
//! on one server, and on a cluster whose nodes and Redis fail.
//!
//! A run records its history, which [`checks`] holds against the promises. `SEEDS=7` replays one
//! run and prints its history; `SEEDS=0..1000` makes many.

mod checks;
mod history;
mod load;
mod nodes;
#[cfg(feature = "osu")]
mod osu;
mod player;
mod probe;
mod process;
mod resuming;
mod run;
mod scenarios;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

use crate::history::{BANNED, Entry, Record, SECOND_LOGIN};
use crate::run::{Game, Plan, Setup};

/// Any of these going missing would mean that the runs have become too tame to show much.
const ALWAYS_SEEN: [&str; 7] = [
    "DisconnectRequested",
    "ServerShuttingDown",
    BANNED,
    SECOND_LOGIN,
    "a resume",
    "a refused call of a retired connection",
    "a race",
];
const SEEN_IN_A_CLUSTER: &[&str] = &["RedisCutOff", "RedisSilent", "NodeFrozen", "Resynchronized"];

#[test]
fn hubs_that_fail_panic_and_hang_keep_the_promises() {
    let expected = [
        "Reconnected",
        "TooSlow",
        "TimedOut",
        "HubFailed",
        "a return to a held seat",
    ];
    simulate(&probe::GAME, Setup::OneServer, 0..8, &expected);
}

#[cfg(feature = "osu")]
#[test]
fn the_osu_hubs_keep_the_promises() {
    let events = [
        "UserPresenceUpdated",
        "UserFinishedPlaying",
        "UserLeft",
        "HostChanged",
        "LoadRequested",
    ];
    simulate(&osu::GAME, Setup::OneServer, 0..4, &events);
}

#[test]
fn hubs_that_fail_in_a_failing_cluster_keep_the_promises() {
    let expected = [
        "NodeKilled",
        "RedisRestarted",
        "RedisFlushed",
        "ClusterLost",
        "a return to a held seat",
    ];
    simulate(&probe::GAME, Setup::Cluster, 0..10, &expected);
}

#[cfg(feature = "osu")]
#[test]
fn the_osu_hubs_in_a_failing_cluster_keep_the_promises() {
    let events = ["UserPresenceUpdated", "UserFinishedPlaying", "UserLeft"];
    simulate(&osu::GAME, Setup::Cluster, 0..4, &events);
}

#[test]
fn a_seed_replays_its_history_exactly() {
    replay(Setup::OneServer, 0..1);
}

#[test]
fn a_seed_replays_a_clusters_history_exactly() {
    replay(Setup::Cluster, 1..2);
}

fn replay(setup: Setup, quick: Range<u64>) {
    for game in [
        &probe::GAME,
        #[cfg(feature = "osu")]
        &osu::GAME,
    ] {
        for seed in chosen_seeds().unwrap_or(quick.clone()) {
            let [first, second] = [(); 2].map(|()| checked_run(game, setup, seed).0);
            let difference = first.iter().zip(&second).find(|(one, other)| one != other);
            assert_eq!(difference, None, "seed {seed}");
            assert_eq!(first.len(), second.len(), "seed {seed}");
        }
    }
}

fn simulate(game: &'static Game, setup: Setup, quick: Range<u64>, expected: &[&str]) {
    let chosen = chosen_seeds();
    let seeds = chosen.clone().unwrap_or(quick);
    let mut tally = BTreeMap::new();
    let mut failed = Vec::new();
    for seed in seeds.clone() {
        let (history, passed) = checked_run(game, setup, seed);
        if seeds.end - seeds.start == 1 {
            history.iter().for_each(|entry| println!("{entry}"));
        }
        failed.extend((!passed).then_some(seed));
        for label in history.iter().filter_map(Entry::label) {
            *tally.entry(label).or_insert(0_u64) += 1;
        }
    }
    println!("{} hubs, {setup:?}, seeds {seeds:?}: {tally:#?}", game.name);
    assert!(
        failed.is_empty(),
        "seeds {failed:?} fail. Replay one with: scripts/simulate SEED"
    );
    if chosen.is_none() {
        let in_this_setup = match setup {
            Setup::OneServer => &[],
            Setup::Cluster => SEEN_IN_A_CLUSTER,
        };
        for label in ALWAYS_SEEN.iter().chain(in_this_setup).chain(expected) {
            assert!(tally.contains_key(*label), "no run had {label}");
        }
    }
}

/// Gives the history, and whether it kept the promises.
fn checked_run(game: &'static Game, setup: Setup, seed: u64) -> (Vec<Entry>, bool) {
    let (record, plan) = (Record::new(seed), Plan::new(setup, seed));
    let outcome = catch_unwind(|| {
        run::run(game, plan, &record);
        checks::all(&record.history(), plan);
    });
    if outcome.is_err() {
        eprintln!("That was seed {seed} of the {} hubs: {plan:?}", game.name);
    }
    (record.history(), outcome.is_ok())
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let number = |text: &str| text.parse().expect("SEEDS is like 7 or 0..1000");
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}
