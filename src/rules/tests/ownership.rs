//! Who owns a user. Connection `n` begins and registers at time `n`, unless a test says otherwise.

use super::{candidate, displaced, id, join, reconnected, second};
use crate::rules::ids::Stamp;
use crate::rules::ownership::Outcome::{FirstInstance, NewInstance, SameInstance, StillDisplaced};
use crate::rules::ownership::{Denial, Departure, Outcome, Ownership, SecondLogin};

/// The desktop's connection `number` to hub `a`, with this token.
fn join_with_token(record: &mut Ownership, number: u64, token: u64) -> Outcome {
    let mut candidate = candidate(number, "desktop", "a");
    (candidate.token, candidate.token_id) = (token, Some(token.to_string().into()));
    record.register(&candidate, Stamp(number)).unwrap().outcome
}

/// The desktop's connections 1 and 2, on hubs `a` and `b`.
fn on_desktop() -> Ownership {
    let mut record = Ownership::default();
    let first = join(&mut record, 1, "desktop", "a");
    assert_eq!((first.outcome, first.retire), (FirstInstance, vec![]));
    let next = join(&mut record, 2, "desktop", "b");
    assert_eq!((next.outcome, next.retire), (SameInstance, vec![]));
    record
}

/// The laptop's connection 3 has displaced the desktop, which is cleaned up.
fn on_laptop() -> Ownership {
    let mut record = on_desktop();
    for old in join(&mut record, 3, "laptop", "a").retire {
        assert_eq!(record.unregister(old.connection), Departure::Stale);
    }
    record
}

fn held(record: &Ownership) -> Vec<u64> {
    let hubs = record.state().into_iter().flat_map(|state| &state.hubs);
    hubs.map(|(_, connection)| connection.opened.0).collect()
}

#[test]
fn a_reconnect_retires_the_older_connection_on_that_hub_alone() {
    let mut record = on_desktop();
    let verdict = join(&mut record, 3, "desktop", "a");
    assert_eq!(verdict.outcome, SameInstance);
    assert_eq!(verdict.retire, [reconnected(1)]);
    assert_eq!(held(&record), [2, 3]);
}

#[test]
fn another_instance_retires_every_hub() {
    let mut record = on_desktop();
    let verdict = join(&mut record, 3, "laptop", "a");
    assert_eq!(verdict.outcome, NewInstance);
    assert_eq!(verdict.retire, [displaced(1, 3), displaced(2, 3)]);
    assert_eq!(record.state().unwrap().instance, "laptop".into());
    assert_eq!(held(&record), [3]);
}

#[test]
fn hubs_leave_one_by_one_and_the_last_takes_the_state_along() {
    let mut record = on_desktop();
    assert_eq!(record.unregister(id(1)), Departure::Hub);
    assert_eq!(held(&record), [2]);
    assert_eq!(record.unregister(id(2)), Departure::LastHub);
    assert_eq!(record, Ownership::default());
}

#[test]
fn a_stale_disconnect_changes_nothing() {
    let mut record = on_laptop();
    assert_eq!(record.unregister(id(1)), Departure::Stale);
    assert_eq!(record, on_laptop());
    assert_eq!(held(&record), [3]);
}

#[test]
fn an_unfinished_cleanup_is_awaited_even_after_the_state_has_ended() {
    let mut record = on_desktop();
    join(&mut record, 3, "laptop", "a");
    record.unregister(id(2));
    assert_eq!(record.unregister(id(3)), Departure::LastHub);
    let verdict = join(&mut record, 4, "phone", "a");
    assert_eq!(verdict.outcome, FirstInstance);
    assert_eq!(verdict.retire, [displaced(1, 3)]);
}

#[test]
fn a_displaced_instance_that_does_not_know_retires_only_itself() {
    let mut record = on_laptop();
    let verdict = join(&mut record, 4, "desktop", "b");
    assert_eq!(verdict.outcome, StillDisplaced);
    assert_eq!(verdict.retire, [displaced(4, 3)]);
    assert_eq!(record, on_laptop());
}

#[test]
fn a_second_login_is_refused_only_if_it_would_displace_the_owner() {
    let admits = |instance, policy| on_laptop().admits(&candidate(4, instance, "a"), policy, false);
    let refused = ["laptop", "desktop", "phone"].map(|it| admits(it, SecondLogin::Refuse).is_err());
    assert_eq!(refused, [false, false, true]);
    assert_eq!(admits("phone", SecondLogin::RefuseIfBusy), Ok(()));
}

#[test]
fn only_connections_begun_since_it_first_knew_are_a_new_login() {
    let mut record = on_laptop();
    record.acknowledge(id(3), Stamp(10));
    record.acknowledge(id(3), Stamp(20));
    assert_eq!(join(&mut record, 9, "desktop", "a").outcome, StillDisplaced);
    assert_eq!(join(&mut record, 10, "desktop", "a").outcome, NewInstance);
}

#[test]
fn a_new_token_is_a_new_login_and_the_old_one_stays_on_record() {
    let mut record = on_laptop();
    assert_eq!(join_with_token(&mut record, 4, 1), NewInstance);
    let with_old_token = join(&mut record.clone(), 5, "desktop", "b");
    assert_eq!(with_old_token.outcome, SameInstance);
    join(&mut record, 5, "phone", "a");
    for (number, instance) in [(6, "desktop"), (7, "laptop")] {
        let verdict = join(&mut record, number, instance, "a");
        assert_eq!(verdict.outcome, StillDisplaced, "{instance}");
    }
}

#[test]
fn knowing_of_one_displacement_says_nothing_of_the_next() {
    let mut record = on_laptop();
    record.acknowledge(id(3), Stamp(4));
    join(&mut record, 5, "desktop", "a");
    join(&mut record, 6, "phone", "a");
    record.acknowledge(id(3), Stamp(7));
    assert_eq!(join(&mut record, 8, "desktop", "a").outcome, StillDisplaced);
}

#[test]
fn an_instance_that_knows_is_forgotten_with_the_state() {
    let (mut before, mut after) = (on_laptop(), on_laptop());
    before.acknowledge(id(3), Stamp(4));
    before.unregister(id(3));
    after.unregister(id(3));
    after.acknowledge(id(3), Stamp(4));
    assert_eq!(
        [before, after],
        [Ownership::default(), Ownership::default()]
    );
}

#[test]
fn one_that_does_not_is_told_again_for_three_minutes_after_the_state_has_ended() {
    let mut record = on_laptop();
    record.age(second(1000));
    record.unregister(id(3));
    for time in [2000, 2179] {
        record.age(second(time));
        record = record.memory().unwrap();
        assert_eq!(join(&mut record, 4, "desktop", "a").outcome, StillDisplaced);
    }
    record.age(second(2180));
    assert_eq!(record, Ownership::default());
}

#[test]
fn recalling_adds_neither_the_owner_nor_an_instance_that_is_remembered() {
    for record in [on_desktop, on_laptop] {
        let mut recalled = record();
        recalled.recall(&on_laptop());
        assert_eq!(recalled, record());
    }
}

#[test]
fn the_fence_grows_with_each_owner_even_if_the_clock_goes_back() {
    let fence = |record: &Ownership| record.state().unwrap().fence;
    assert_eq!(fence(&on_desktop()), Stamp(1));
    let mut record = on_laptop();
    assert_eq!(fence(&record), Stamp(3));
    let phone = candidate(4, "phone", "a");
    record.register(&phone, Stamp(0)).unwrap();
    assert_eq!(fence(&record), Stamp(4));
}

#[test]
fn the_latest_32_displaced_instances_are_remembered() {
    let mut record = Ownership::default();
    for number in 0..34 {
        join(&mut record, number, &number.to_string(), "a");
    }
    assert_eq!(join(&mut record, 40, "1", "a").outcome, StillDisplaced);
    assert_eq!(join(&mut record, 41, "0", "a").outcome, NewInstance);
}

#[test]
fn the_latest_8_different_tokens_of_an_instance_are_remembered() {
    let mut record = Ownership::default();
    for (token, number) in (0..9).chain([8; 3]).zip(1..) {
        join_with_token(&mut record, number, token);
    }
    assert_eq!(record.token_id(), Some("8"));
    join(&mut record, 20, "laptop", "a");
    assert_eq!(join_with_token(&mut record, 21, 1), StillDisplaced);
    assert_eq!(join_with_token(&mut record, 22, 0), NewInstance);
}

#[test]
fn logins_are_turned_away_while_256_cleanups_are_unfinished() {
    let mut record = Ownership::default();
    for number in 0..=256 {
        join(&mut record, number, "desktop", "a");
    }
    let (before, next) = (record.clone(), candidate(300, "laptop", "a"));
    assert_eq!(record.register(&next, Stamp(300)), Err(Denial::Crowded));
    assert_eq!(record, before);
    record.unregister(id(0));
    assert_eq!(join(&mut record, 300, "laptop", "a").outcome, NewInstance);
}
