//! The rate limit.

use std::time::Duration;

use crate::rules::rate::Allowance;

/// How many of a hundred tries at one moment are allowed.
fn burst(allowance: &mut Allowance, per_second: u32, at_ms: u64) -> usize {
    let (period, now) = (Duration::from_secs(1), Duration::from_millis(at_ms));
    let allowed = |_: &i32| allowance.take(per_second, period, now);
    (0..100).filter(allowed).count()
}

#[test]
fn turns_come_back_evenly_and_refusals_cost_none() {
    let mut allowance = Allowance::default();
    assert_eq!(burst(&mut allowance, 5, 0), 5);
    assert_eq!(burst(&mut allowance, 5, 199), 0);
    assert_eq!(burst(&mut allowance, 5, 200), 1);
    assert_eq!(burst(&mut allowance, 5, 600), 2);
}

#[test]
fn a_long_silence_saves_up_one_period_at_most() {
    assert_eq!(burst(&mut Allowance::default(), 5, 3_600_000), 5);
}

#[test]
fn a_rate_of_zero_counts_as_one() {
    assert_eq!(burst(&mut Allowance::default(), 0, 0), 1);
}
