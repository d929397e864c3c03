//! The game's rules for summing up a play: its counts, its rank and its mods as bits.

use std::collections::BTreeMap;

use crate::osu::mod_table::is_listed;
use crate::osu::wire::ApiMod;
use crate::osu::wire::spectator::{FrameHeader, Statistics};

const OSU: i32 = 0;
const TAIKO: i32 = 1;
const CATCH: i32 = 2;
pub(super) const MANIA: i32 = 3;

/// The game's judgements: the number, the name in a replay, whether it is a hit, and whether it
/// has a place in a combo.
const JUDGEMENTS: [(i32, &str, bool, bool); 18] = [
    (0, "none", false, false),
    (1, "miss", false, true),
    (2, "meh", true, true),
    (3, "ok", true, true),
    (4, "good", true, true),
    (5, "great", true, true),
    (6, "perfect", true, true),
    (7, "small_tick_miss", false, false),
    (8, "small_tick_hit", true, false),
    (9, "large_tick_miss", false, true),
    (10, "large_tick_hit", true, true),
    (11, "small_bonus", true, false),
    (12, "large_bonus", true, false),
    (13, "ignore_miss", false, false),
    (14, "ignore_hit", true, false),
    (15, "combo_break", false, true),
    (16, "slider_tail_hit", true, true),
    (99, "legacy_combo_increase", true, true),
];

/// How often each judgement was given.
#[derive(Clone, Copy)]
pub(super) struct Counts<'a>(pub Option<&'a Statistics>);

impl<'a> Counts<'a> {
    pub fn of(header: &'a FrameHeader) -> Self {
        Self(header.statistics.as_ref())
    }

    /// The counts that are not zero.
    pub fn named(self) -> BTreeMap<&'static str, i32> {
        let all = JUDGEMENTS.map(|(number, name, ..)| (name, self.get(number)));
        all.into_iter().filter(|&(_, count)| count != 0).collect()
    }

    pub fn has_a_hit(self) -> bool {
        let mut judgements = JUDGEMENTS.into_iter();
        judgements.any(|(number, _, is_hit, _)| is_hit && self.get(number) > 0)
    }

    /// The combo of a play that has these counts and never breaks it.
    pub fn combo(self) -> i64 {
        let in_combo = JUDGEMENTS.into_iter().filter(|&(.., in_combo)| in_combo);
        in_combo
            .map(|(number, ..)| i64::from(self.get(number)))
            .sum()
    }

    /// The six counts of the older game: 300, 100, 50, geki, katu and miss.
    pub fn legacy(self, ruleset: i32) -> [u16; 6] {
        let [great, ok, meh, miss] = ["great", "ok", "meh", "miss"].map(|it| self.sum(&[it]));
        let count = |name| self.sum(&[name]);
        let columns = match ruleset {
            OSU => [great, ok, meh, 0, 0, miss],
            TAIKO => [great, ok, 0, count("large_bonus"), 0, miss],
            CATCH => {
                let (large, small) = (count("large_tick_hit"), count("small_tick_hit"));
                let miss = miss + count("large_tick_miss");
                [great, large, small, 0, count("small_tick_miss"), miss]
            }
            _ => [great, ok, meh, count("perfect"), count("good"), miss],
        };
        columns.map(|count| count as u16)
    }

    fn sum(self, names: &[&str]) -> i64 {
        let named = JUDGEMENTS
            .iter()
            .filter(|(_, name, ..)| names.contains(name));
        named.map(|&(number, ..)| i64::from(self.get(number))).sum()
    }

    fn get(self, judgement: i32) -> i32 {
        let mut all = self.0.into_iter().flat_map(Statistics::iter);
        let found = all.find(|(key, _)| *key == judgement);
        found.map_or(0, |&(_, count)| count)
    }
}

pub(super) fn rank(ruleset: i32, accuracy: f64, counts: Counts, mods: &[ApiMod]) -> &'static str {
    let cutoffs = match ruleset {
        CATCH => [1.0, 0.98, 0.94, 0.9, 0.85],
        _ => [1.0, 0.95, 0.9, 0.8, 0.7],
    };
    let mut ranks = ["X", "S", "A", "B", "C"].into_iter().zip(cutoffs);
    let by_accuracy = ranks.find(|&(_, cutoff)| accuracy >= cutoff);
    let rank = match (by_accuracy.map_or("D", |(rank, _)| rank), ruleset) {
        ("X" | "S", OSU | TAIKO) if counts.sum(&["miss"]) > 0 => "A",
        ("S", MANIA) if counts.sum(&["good", "ok", "meh", "miss"]) == 0 => "X",
        (rank, _) => rank,
    };
    let limits_sight = |it: &ApiMod| is_listed(&it.acronym, &["HD", "FL", "FI", "CO"]);
    match (rank, mods.iter().any(limits_sight)) {
        ("X", true) => "XH",
        ("S", true) => "SH",
        _ => rank,
    }
}

/// The mods that the older game knows, as its bits.
pub(super) fn mod_bits(ruleset: i32, mods: &[ApiMod]) -> i32 {
    const HIDDEN: i32 = 1 << 3;
    const FADE_IN: i32 = 1 << 20;
    let bits_of = |it: &ApiMod| match (it.acronym.to_ascii_uppercase().as_str(), ruleset) {
        ("NF", _) => 1,
        ("EZ", _) => 1 << 1,
        ("TD", OSU) => 1 << 2,
        ("HD", _) | ("CO", MANIA) => HIDDEN,
        ("HR", _) => 1 << 4,
        ("SD", _) => 1 << 5,
        ("DT", _) => 1 << 6,
        ("RX", OSU | TAIKO | CATCH) => 1 << 7,
        ("HT", _) => 1 << 8,
        ("NC", _) => 1 << 9 | 1 << 6,
        ("FL", _) => 1 << 10,
        ("AT", _) => 1 << 11,
        ("SO", OSU) => 1 << 12,
        ("AP", OSU) => 1 << 13,
        ("PF", _) => 1 << 14 | 1 << 5,
        ("4K", MANIA) => 1 << 15,
        ("5K", MANIA) => 1 << 16,
        ("6K", MANIA) => 1 << 17,
        ("7K", MANIA) => 1 << 18,
        ("8K", MANIA) => 1 << 19,
        ("FI", MANIA) => FADE_IN,
        ("RD", MANIA) => 1 << 21,
        ("CN", _) => 1 << 22 | 1 << 11,
        ("TP", OSU) => 1 << 23,
        ("9K", MANIA) => 1 << 24,
        ("DS", MANIA) => 1 << 25,
        ("1K", MANIA) => 1 << 26,
        ("3K", MANIA) => 1 << 27,
        ("2K", MANIA) => 1 << 28,
        ("SV2", _) => 1 << 29,
        ("MR", MANIA) => 1 << 30,
        _ => 0,
    };
    let bits = mods.iter().fold(0, |bits, it| bits | bits_of(it));
    if bits & FADE_IN == 0 {
        bits
    } else {
        bits & !HIDDEN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mods(acronyms: &str) -> Vec<ApiMod> {
        let one = |acronym: &str| ApiMod {
            acronym: acronym.into(),
            ..ApiMod::default()
        };
        acronyms.split_whitespace().map(one).collect()
    }

    fn statistics(json: &str) -> Statistics {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn each_ruleset_has_its_own_six_counts() {
        let all = statistics(
            r#"{"1":1,"2":2,"3":3,"4":4,"5":65541,"6":6,"7":7,"8":8,"9":9,"10":10,"12":12}"#,
        );
        assert_eq!(
            [OSU, TAIKO, CATCH, MANIA].map(|ruleset| Counts(Some(&all)).legacy(ruleset)),
            [
                [5, 3, 2, 0, 0, 1],
                [5, 3, 0, 12, 0, 1],
                [5, 10, 8, 0, 7, 10],
                [5, 3, 2, 6, 4, 1]
            ]
        );
        assert_eq!(Counts(Some(&all)).combo(), 65541 + 35);
    }

    #[test]
    fn misses_of_any_kind_are_no_hit() {
        let has_a_hit = |json| Counts(Some(&statistics(json))).has_a_hit();
        assert!(!has_a_hit(
            r#"{"0":1,"1":1,"5":0,"7":1,"9":1,"13":1,"15":1}"#
        ));
        assert!(has_a_hit(r#"{"1":9,"8":1}"#));
    }

    #[test]
    fn a_rank_follows_accuracy_then_misses_then_mods() {
        for (ruleset, accuracy, counts, acronyms, expected) in [
            (OSU, 1.0, "{}", "", "X"),
            (OSU, 0.95, "{}", "FL", "SH"),
            (TAIKO, 0.99, r#"{"1":1}"#, "HD", "A"),
            (CATCH, 0.99, r#"{"1":1}"#, "", "S"),
            (CATCH, 0.95, "{}", "", "A"),
            (MANIA, 0.98, r#"{"5":9}"#, "FI", "XH"),
            (MANIA, 0.98, r#"{"4":1}"#, "", "S"),
            (OSU, 0.8, "{}", "", "B"),
            (OSU, 0.7, "{}", "", "C"),
            (OSU, f64::NAN, "{}", "", "D"),
        ] {
            let (all, mods) = (statistics(counts), mods(acronyms));
            let found = rank(ruleset, accuracy, Counts(Some(&all)), &mods);
            assert_eq!(found, expected, "{ruleset} {accuracy} {counts}");
        }
    }

    #[test]
    fn a_mod_sets_bits_only_in_a_ruleset_that_has_them() {
        for (ruleset, acronyms, bits) in [
            (OSU, "HD NC PF", 8 + 576 + 16416),
            (OSU, "MR RD DC 4K", 0),
            (TAIKO, "SO RX", 128),
            (MANIA, "RX CO 7K", 8 + 262_144),
            (MANIA, "HD FI", 1_048_576),
        ] {
            assert_eq!(mod_bits(ruleset, &mods(acronyms)), bits, "{acronyms}");
        }
    }
}
