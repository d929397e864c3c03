//! Seats in the ownership record, through moves and restores of their entity.

use super::{candidate, displaced, id, join, record};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, EntityId, Stamp};
use crate::rules::ownership::{Denial, Departure, Outcome, Ownership, Seat, SecondLogin};

/// The desktop asks for seat `number`, in the one entity of hub `a`.
fn reserve(
    record: &mut Ownership,
    number: u64,
    epoch: u64,
) -> Result<Option<ConnectionId>, CloseReason> {
    record.reserve(&seat(number, epoch), &"desktop".into())
}

fn seat(number: u64, epoch: u64) -> Seat {
    Seat {
        id: id(number),
        hub: "a".into(),
        entity: EntityId(7),
        epoch,
        kind: "room".into(),
        follows_user: false,
        is_kicked: false,
    }
}

fn seats(record: &Ownership) -> Vec<ConnectionId> {
    record.seats().map(|seat| seat.id).collect()
}

fn with(instance: &str, hub: &str) -> Ownership {
    record(&[(1, instance, hub)])
}

#[test]
fn a_seat_names_the_connection_to_its_hub_and_outlasts_it() {
    assert_eq!(reserve(&mut with("desktop", "b"), 2, 0), Ok(None));
    let mut record = with("desktop", "a");
    assert_eq!(reserve(&mut record, 2, 0), Ok(Some(id(1))));
    assert!(!record.awaits_return());
    assert_eq!(record.unregister(id(1)), Departure::Hub);
    assert!(record.awaits_return());
    assert_eq!(record.unregister(id(2)), Departure::LastHub);
}

#[test]
fn a_moved_seat_replaces_the_old_one_whose_late_release_changes_nothing() {
    let mut record = Ownership::default();
    reserve(&mut record, 2, 0).unwrap();
    // The new node's clock may be behind.
    reserve(&mut record, 1, 1).unwrap();
    assert_eq!(record.unregister(id(2)), Departure::Stale);
    assert_eq!(seats(&record), [id(1)]);
}

#[test]
fn a_seat_from_before_a_move_that_is_recorded_late_changes_nothing() {
    let mut record = Ownership::default();
    reserve(&mut record, 1, 1).unwrap();
    reserve(&mut record, 2, 0).unwrap();
    assert_eq!(record.unregister(id(2)), Departure::Stale);
    assert_eq!(seats(&record), [id(1)]);
    reserve(&mut record, 3, 1).unwrap();
    assert_eq!(seats(&record), [id(3)], "one from since the move counts");
}

#[test]
fn a_restored_seat_brings_back_the_state_and_with_it_the_rule() {
    let (mut record, laptop) = (Ownership::default(), candidate(2, "laptop", "b"));
    reserve(&mut record, 1, 0).unwrap();
    let refused = record.admits(&laptop, SecondLogin::Refuse, false);
    assert_eq!(refused, Err(Denial::SecondLogin));

    let verdict = record.register(&laptop, Stamp(2)).unwrap();
    assert_eq!(verdict.retire, [displaced(1, 2)]);
    let back = join(&mut record, 3, "desktop", "a");
    assert_eq!(back.outcome, Outcome::StillDisplaced);
}

#[test]
fn no_seat_is_restored_past_another_owner_or_a_kick() {
    let mut record = with("laptop", "a");
    assert_eq!(reserve(&mut record, 2, 0), Err(CloseReason::Displaced));
    assert_eq!(record, with("laptop", "a"));

    let mut record = Ownership::default();
    reserve(&mut record, 1, 0).unwrap();
    record.mark_kicked(&[id(1)]);
    assert_eq!(reserve(&mut record, 2, 0), Err(CloseReason::Kicked));
    assert_eq!(record.untold_kicks(&"desktop".into()), [id(1)]);
    let laptop = candidate(3, "laptop", "a");
    assert_eq!(record.admits(&laptop, SecondLogin::Refuse, false), Ok(()));
}

#[test]
fn a_lost_seat_is_put_back_unless_another_instance_has_logged_in() {
    let mut remembered = Ownership::default();
    reserve(&mut remembered, 2, 0).unwrap();
    let (mut same, mut other) = (with("desktop", "a"), with("laptop", "a"));
    same.restore(&remembered, |_| true);
    assert_eq!(seats(&same), [id(2)]);
    other.restore(&remembered, |_| true);
    assert_eq!(other.retiring(), [displaced(2, 2)]);
}

#[test]
fn a_seat_that_follows_the_user_outlasts_a_displacement() {
    let (mut record, mut seat) = (Ownership::default(), seat(1, 0));
    seat.follows_user = true;
    record.reserve(&seat, &"desktop".into()).unwrap();
    assert_eq!(join(&mut record, 2, "laptop", "a").retire, []);
    assert_eq!(seats(&record), [id(1)]);
    assert_eq!(record.reserve(&seat, &"desktop".into()), Ok(Some(id(2))));
}
