//! Who waits for whose cleanup.

use super::{displaced, id, reconnected};
use crate::rules::handover::Effect::{Answer, Cut, Idle, Replace, Retire};
use crate::rules::handover::Handover;
use crate::rules::ownership::{Denial, Retirement};

/// Connections 1 to `count`, all answered. Two retired sockets may linger.
fn serving(count: u64) -> Handover {
    let mut handover = Handover::new(2);
    for id in (1..=count).map(id) {
        assert_eq!(handover.handle_verdict(id, &[]), [Answer(id)]);
    }
    handover
}

#[test]
fn a_successor_is_answered_once_all_before_it_are_cleaned_up() {
    let mut handover = serving(2);
    let old = [displaced(1, 3), displaced(2, 3)];
    assert_eq!(handover.handle_verdict(id(3), &old), old.map(Replace));
    assert_eq!(handover.handle_cleaned(id(2)), []);
    assert!(handover.is_unclean(id(1)) && !handover.is_unclean(id(2)));
    assert!(handover.is_served(id(1)) && !handover.is_served(id(3)));
    assert_eq!(handover.handle_cleaned(id(1)), [Answer(id(3))]);
    assert_eq!(handover.handle_cleaned(id(1)), []);
}

#[test]
fn a_connection_is_retired_once_and_the_first_reason_stands() {
    let mut handover = serving(2);
    let retire = Retire(id(2), Retirement::Reconnected);
    assert_eq!(handover.handle_replace(reconnected(2)), [retire]);
    assert_eq!(handover.handle_replace(displaced(2, 9)), []);
}

#[test]
fn nobody_waits_for_a_connection_that_is_gone() {
    let mut handover = serving(0);
    handover.handle_verdict(id(2), &[reconnected(1)]);
    assert_eq!(handover.handle_replace(reconnected(1)), [Answer(id(2))]);
}

#[test]
fn a_candidate_that_lost_is_retired_before_it_is_answered() {
    let lost = displaced(2, 1);
    let effects = serving(1).handle_verdict(id(2), &[lost]);
    assert_eq!(effects, [Replace(lost), Answer(id(2))]);
}

#[test]
fn the_oldest_lingering_socket_is_cut_once() {
    let mut handover = serving(5);
    assert_eq!(handover.handle_cleaned(id(2)), []);
    assert_eq!(handover.handle_cleaned(id(3)), []);
    assert_eq!(handover.handle_cleaned(id(4)), [Cut(id(2))]);
    assert_eq!(handover.handle_cleaned(id(5)), [Cut(id(3))]);
}

#[test]
fn idleness_comes_with_the_last_socket_and_counts_denials_too() {
    let mut handover = serving(2);
    assert_eq!(handover.handle_denial(), []);
    assert_eq!(handover.handle_closed(id(1)), []);
    assert!(handover.is_unclean(id(2)));
    assert_eq!(handover.handle_closed(id(2)), [Idle { seen: 3 }]);
    assert_eq!(handover.handle_denial(), [Idle { seen: 4 }]);
}

#[test]
fn a_drain_admits_only_a_user_for_whom_a_connection_speaks() {
    assert_eq!(serving(0).admits(false), Ok(()));
    assert_eq!(serving(0).admits(true), Err(Denial::Draining));

    let mut handover = serving(2);
    handover.handle_replace(reconnected(1));
    assert_eq!(handover.admits(true), Ok(()));
    handover.handle_cleaned(id(2));
    assert_eq!(handover.admits(true), Err(Denial::Draining));
}

#[test]
fn a_hold_keeps_the_user_present_with_no_socket() {
    let mut handover = serving(1);
    handover.handle_hold();
    assert_eq!(handover.handle_closed(id(1)), []);
    assert_eq!(handover.admits(true), Ok(()));
    assert_eq!(handover.handle_release(), [Idle { seen: 2 }]);
}
