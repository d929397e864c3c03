//! Records that outlive a node or are lost, and handovers that wait for another node.

use super::{candidate, displaced, id, join, reconnected, record};
use crate::rules::handover::{Effect, Handover};
use crate::rules::ids::Stamp;
use crate::rules::ownership::{Outcome, Ownership};

/// What Redis holds once nodes that remember these records have written to it in this order.
fn restored(remembered: [&Ownership; 2]) -> Ownership {
    let mut record = Ownership::default();
    for remembered in remembered {
        record.restore(remembered, |_| true);
    }
    record
}

fn registered(record: &Ownership) -> Vec<u64> {
    let hubs = record.state().unwrap().hubs.iter();
    let mut numbers = Vec::from_iter(hubs.map(|(_, held)| held.opened.0));
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_lost_record_comes_back_with_its_live_connections_only() {
    let remembered = record(&[
        (1, "desktop", "a"),
        (2, "desktop", "b"),
        (3, "desktop", "c"),
    ]);
    let mut record = Ownership::default();
    record.restore(&remembered, |connection| connection != id(2));
    assert_eq!(registered(&record), [1, 3]);

    let once = record.clone();
    record.restore(&remembered, |connection| connection != id(2));
    assert_eq!(record, once);
}

#[test]
fn a_connection_that_was_retired_meanwhile_does_not_come_back() {
    let mut current = record(&[(1, "desktop", "a"), (2, "laptop", "a")]);
    let before = current.clone();
    current.restore(&record(&[(1, "desktop", "a")]), |_| true);
    assert_eq!(current, before);
}

#[test]
fn a_connection_that_was_retiring_comes_back_to_be_waited_for_but_is_no_rival() {
    let newer = record(&[(1, "desktop", "a"), (2, "laptop", "a")]);
    let mut older = record(&[(1, "desktop", "a")]);
    let mut rivals = Ownership::default();
    rivals.restore(&newer, |connection| connection == id(2));
    let mut record = rivals.clone();

    rivals.restore(&older, |_| true);
    assert_eq!(rivals.rivals(), [displaced(1, 2)]);
    rivals.unregister(id(1));
    assert_eq!(rivals.rivals(), []);

    older.note_retirement(displaced(1, 2));
    older.note_retirement(displaced(9, 2));
    for _ in 0..2 {
        record.restore(&older, |_| true);
        assert_eq!(record.retiring(), [displaced(1, 2)]);
    }
    assert_eq!((registered(&record), record.rivals()), (vec![2], &[][..]));
}

#[test]
fn the_newer_login_wins_whichever_node_is_back_first() {
    let older = record(&[(1, "desktop", "a"), (2, "desktop", "b")]);
    let newer = record(&[(3, "laptop", "c")]);
    for (order, by) in [([&older, &newer], 3), ([&newer, &older], 1)] {
        let mut record = restored(order);
        assert_eq!(registered(&record), [3]);
        assert_eq!(record.retiring(), [displaced(1, by), displaced(2, by)]);

        let strike_back = join(&mut record, 4, "desktop", "a");
        assert_eq!(strike_back.outcome, Outcome::StillDisplaced);
        record.acknowledge(id(by), Stamp(5));
        let again = join(&mut record, 6, "desktop", "a");
        assert_eq!(again.outcome, Outcome::NewInstance);
    }
}

#[test]
fn of_two_logins_in_the_same_microsecond_the_first_back_keeps_the_ownership() {
    let (mut first, second) = (Ownership::default(), record(&[(2, "laptop", "a")]));
    first
        .register(&candidate(1, "desktop", "a"), Stamp(2))
        .unwrap();
    assert_eq!(registered(&restored([&first, &second])), [1]);
}

#[test]
fn one_instance_on_two_nodes_keeps_its_newer_connection_to_each_hub() {
    let one = record(&[(1, "desktop", "a"), (2, "desktop", "b")]);
    let other = record(&[(3, "desktop", "a"), (4, "desktop", "c")]);
    for order in [[&one, &other], [&other, &one]] {
        let record = restored(order);
        assert_eq!(registered(&record), [2, 3, 4]);
        assert_eq!(record.retiring(), [reconnected(1)]);
        assert_eq!(record.state().unwrap().fence, Stamp(3));
    }
}

#[test]
fn forgetting_a_node_removes_its_registered_and_retiring_connections() {
    let mut record = record(&[(1, "desktop", "a"), (2, "laptop", "a"), (3, "laptop", "b")]);
    record.forget(|connection| connection != id(3));
    assert_eq!(record.connections().collect::<Vec<_>>(), [id(3)]);
    record.forget(|_| true);
    assert_eq!(Some(&record), record.memory().as_ref());
}

#[test]
fn giving_up_on_another_node_answers_that_socket_alone_and_once() {
    let mut handover = Handover::new(16);
    handover.handle_verdict(id(2), &[displaced(1, 2)]);
    assert_eq!(handover.waiting_for(id(1)), [id(2)]);
    assert_eq!(handover.handle_giving_up(id(2)), [Effect::Answer(id(2))]);
    assert!(!handover.is_present());
    assert_eq!(handover.handle_giving_up(id(2)), []);

    handover.handle_verdict(id(3), &[displaced(1, 2)]);
    assert_eq!(handover.waiting_for(id(1)), [id(3)]);
    assert_eq!(handover.handle_cleaned(id(1)), [Effect::Answer(id(3))]);
}
