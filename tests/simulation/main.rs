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
mod saved;
mod scenarios;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::history::{BANNED, Record, SECOND_LOGIN};
use crate::run::{Game, Plan, Setup};
use crate::saved::Trouble;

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
fn saved_matches_through_faults_keep_the_promises() {
    let expected = [
        "a restore",
        "a return to a held seat",
        "a drain",
        "a tick",
        "a view",
        "NodeKilled",
        "NodeFrozen",
        "RedisCutOff",
    ];
    try_seeds(0..8, &expected, |seed, record| {
        saved::run(
            Trouble::Faults {
                sharded: seed % 2 == 1,
            },
            record,
        )
    });
}

#[test]
fn saved_matches_through_rollouts_keep_the_promises() {
    try_seeds(
        0..2,
        &["a restore", "a return to a held seat"],
        |seed, record| {
            saved::run(
                Trouble::Rollouts {
                    fast: seed % 2 == 1,
                },
                record,
            );
        },
    );
}

#[test]
fn saved_matches_through_restarts_keep_the_promises() {
    try_seeds(
        0..2,
        &["a restore", "a return to a held seat"],
        |_, record| saved::run(Trouble::Restarts, record),
    );
}

#[test]
fn a_seed_replays_its_history_exactly() {
    for game in [
        &probe::GAME,
        #[cfg(feature = "osu")]
        &osu::GAME,
    ] {
        for setup in [Setup::OneServer, Setup::Cluster] {
            replay(|seed, record| checked_run(game, setup, seed, record));
        }
    }
    replay(|_, record| saved::run(Trouble::Faults { sharded: true }, record));
}

fn replay(run: impl Fn(u64, &Record)) {
    for seed in chosen_seeds().unwrap_or(3..4) {
        let [first, second] = [(); 2].map(|()| {
            let record = Record::new(seed);
            run(seed, &record);
            record.history()
        });
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!(difference, None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}

fn simulate(game: &'static Game, setup: Setup, quick: Range<u64>, expected: &[&str]) {
    let in_this_setup = match setup {
        Setup::OneServer => &[],
        Setup::Cluster => SEEN_IN_A_CLUSTER,
    };
    let expected = [&ALWAYS_SEEN, in_this_setup, expected].concat();
    try_seeds(quick, &expected, |seed, record| {
        checked_run(game, setup, seed, record)
    });
}

fn checked_run(game: &'static Game, setup: Setup, seed: u64, record: &Record) {
    let plan = Plan::new(setup, seed);
    run::run(game, plan, record);
    checks::all(&record.history(), plan);
}

/// Tries every seed, and names all that fail. Among the `quick` ones, all that is `expected` must
/// come up.
fn try_seeds(quick: Range<u64>, expected: &[&str], run: impl Fn(u64, &Record)) {
    let chosen = chosen_seeds();
    let seeds = chosen.clone().unwrap_or(quick);
    let (mut tally, mut failed) = (BTreeMap::new(), Vec::new());
    for seed in seeds.clone() {
        let record = Record::new(seed);
        let is_replay = seeds.end - seeds.start == 1;
        if is_replay {
            record.print_log();
        }
        if catch_unwind(AssertUnwindSafe(|| run(seed, &record))).is_err() {
            eprintln!("That was seed {seed}.");
            failed.push(seed);
        }
        for entry in record.history() {
            if is_replay {
                println!("{entry}");
            }
            if let Some(label) = entry.label() {
                *tally.entry(label).or_insert(0_u64) += 1;
            }
        }
    }
    println!("Seeds {seeds:?}: {tally:#?}");
    assert!(
        failed.is_empty(),
        "seeds {failed:?} fail. Replay one with: scripts/simulate SEED"
    );
    for label in expected.iter().filter(|_| chosen.is_none()) {
        assert!(tally.contains_key(*label), "no run had {label}");
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let number = |text: &str| text.parse().expect("SEEDS is like 7 or 0..1000");
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}
