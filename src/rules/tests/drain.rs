//! When a user is told of a drain, and when they are let go.

use std::time::Duration;

use super::{id, second};
use crate::rules::drain::Notices;

fn drain_from(start: u64) -> Notices {
    Notices::new(Duration::from_secs(15), [], second(start))
}

#[test]
fn a_user_idles_out_when_the_notice_period_ends() {
    let drain = drain_from(100);
    assert!(!drain.has_idled_out(second(114)));
    assert!(drain.has_idled_out(second(115)));
}

#[test]
fn work_restarts_the_period_and_reconnecting_does_not() {
    let mut drain = drain_from(0);
    drain.handle_work(second(10));
    drain.handle_connection(id(1), second(20));
    assert!(!drain.has_idled_out(second(24)));
    assert!(drain.has_idled_out(second(25)));
}

#[test]
fn each_late_connection_is_told_once_ten_seconds_after_it_came() {
    let mut drain = drain_from(0);
    drain.handle_connection(id(1), second(1));
    drain.handle_connection(id(2), second(2));
    assert_eq!(drain.poll(&[], second(10)), []);
    assert_eq!(drain.poll(&[], second(11)), [id(1)]);
    assert_eq!(drain.poll(&[], second(60)), [id(2)]);
    assert_eq!(drain.poll(&[], second(60)), []);
}

#[test]
fn a_clock_that_reads_earlier_lets_nobody_go() {
    assert!(!drain_from(100).has_idled_out(second(0)));
}

#[test]
fn a_connection_is_told_once_no_other_of_its_user_has_work() {
    let mut drain = Notices::new(Duration::from_secs(15), [id(1), id(2), id(3)], second(0));
    assert_eq!(drain.poll(&[id(1), id(2)], second(0)), []);
    assert_eq!(drain.poll(&[id(2), id(2)], second(0)), [id(2)]);
    drain.handle_departure(id(3));
    assert_eq!(drain.take_untold(), [id(1)]);
    assert_eq!(drain.poll(&[], second(0)), []);
}

#[test]
fn a_user_who_was_refused_work_gets_no_notice_period() {
    let mut drain = drain_from(0);
    drain.handle_refusal();
    drain.handle_work(second(10));
    assert!(drain.has_idled_out(second(10)));
}

#[test]
fn nobody_is_told_in_the_seconds_after_work_when_a_retry_is_likely() {
    let mut drain = Notices::new(Duration::from_secs(15), [id(1)], second(0));
    drain.handle_work(second(10));
    assert_eq!(drain.poll(&[], second(14)), []);
    assert_eq!(drain.poll(&[], second(15)), [id(1)]);
}
