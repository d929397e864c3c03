//! The token bucket.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::rules::rate::TokenBucket;

const SECOND: Duration = Duration::from_secs(1);

fn at(ms: u64) -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    *ORIGIN + Duration::from_millis(ms)
}

fn per_second(count: u32) -> TokenBucket {
    TokenBucket::new(count, SECOND / count)
}

/// How many of a hundred tries at one moment are allowed.
fn burst(bucket: &mut TokenBucket, at_ms: u64) -> usize {
    (0..100).filter(|_| bucket.try_take(1, at(at_ms))).count()
}

#[test]
fn tokens_come_back_evenly_and_refusals_cost_none() {
    let mut bucket = per_second(5);
    assert_eq!(burst(&mut bucket, 0), 5);
    assert_eq!(burst(&mut bucket, 199), 0);
    assert_eq!(burst(&mut bucket, 200), 1);
    assert_eq!(burst(&mut bucket, 600), 2);
}

#[test]
fn a_long_silence_saves_up_one_bucketful_at_most() {
    let mut bucket = per_second(5);
    bucket.take(1, at(0));
    assert_eq!(burst(&mut bucket, 3_600_000), 5);
}

#[test]
fn a_capacity_of_zero_counts_as_one() {
    assert_eq!(burst(&mut TokenBucket::new(0, SECOND), 0), 1);
}

#[test]
fn taking_more_than_there_is_gives_the_time_to_wait() {
    let mut bucket = per_second(5);
    assert_eq!(bucket.take(5, at(0)), Duration::ZERO);
    assert_eq!(bucket.take(10, at(0)), 2 * SECOND);
    assert_eq!(bucket.take(0, at(1000)), SECOND);
}

#[test]
fn a_bucket_is_empty_until_one_token_is_back_and_full_when_all_are() {
    let mut bucket = per_second(5);
    assert!(bucket.is_full(at(0)));
    bucket.take(5, at(0));
    assert_eq!([199, 200].map(|ms| bucket.is_empty(at(ms))), [true, false]);
    assert_eq!([999, 1000].map(|ms| bucket.is_full(at(ms))), [false, true]);
}

#[test]
fn no_amount_overflows_the_time() {
    let mut bucket = TokenBucket::new(1, Duration::from_secs(u64::MAX / 2));
    assert!(bucket.take(u32::MAX, at(0)) > SECOND);
    assert!(bucket.is_empty(at(1000)));
}

#[test]
fn lost_time_adds_up_pays_for_calls_and_fades() {
    let (start, second) = (Instant::now(), Duration::from_secs(1));
    for (waited, paid_for) in [(0, 5), (2, 3), (9, 0)] {
        let lost = crate::rules::rate::LostTime::default();
        lost.add(start, start + 2 * second);
        lost.add(start + 2 * second, start + 5 * second);
        let now = start + (5 + waited) * second;
        let calls = (0..9).filter(|_| lost.try_spend(second, now));
        assert_eq!(calls.count(), paid_for);
    }
}
