//! An entity's members, their connections and their held seats.

use std::time::Duration;

use super::id;
use crate::rules::close::CloseReason::*;
use crate::rules::ids::{InstanceId, UserId};
use crate::rules::members::{MemberTable, Parting, Standing, Tenure};

const NOW: Duration = Duration::from_secs(5);
const HOLD: Duration = Duration::from_secs(30);

/// User 13 is a member through connection 2 of their phone.
fn table(tenure: Tenure) -> (MemberTable<()>, UserId, InstanceId) {
    let (mut table, user, phone) = (MemberTable::new(tenure), "13".into(), "phone".into());
    table.admit(&user, id(2), InstanceId::clone(&phone), ());
    (table, user, phone)
}

#[test]
fn a_connection_older_than_the_members_is_outdated_and_a_newer_one_succeeds_it() {
    let (table, user, phone) = table(Tenure::OneConnection);
    let laptop = "laptop".into();
    let standing = |connection, instance| table.standing(&user, id(connection), instance);

    assert_eq!(standing(1, &phone), Standing::Outdated);
    assert_eq!(standing(2, &phone), Standing::Member);
    assert_eq!(standing(3, &phone), Standing::Successor(id(2), Reconnected));
    assert_eq!(standing(3, &laptop), Standing::Successor(id(2), Displaced));
    assert_eq!(
        table.standing(&"14".into(), id(2), &phone),
        Standing::Stranger
    );
}

#[test]
fn a_user_with_several_connections_leaves_with_the_last() {
    let ((mut table, user, phone), now) = (table(Tenure::AnyConnection), NOW);
    assert_eq!(table.standing(&user, id(1), &phone), Standing::Stranger);
    table.admit(&user, id(1), phone.clone(), ());
    table.admit(&user, id(1), phone.clone(), ());
    assert!(table.connections().eq([(&user, id(2)), (&user, id(1))]));
    assert_eq!(table.holder(&user), None);

    let partings = [2, 2, 1].map(|it| table.handle_disconnect(&user, id(it), ConnectionLost, now));
    assert_eq!(partings, [Some(Parting::Stays), None, Some(Parting::Left)]);
    assert!(!table.contains(&user));
}

#[test]
fn a_seat_is_held_only_after_an_end_that_the_client_may_come_back_from() {
    let parting = |reason| {
        let (mut table, user, _) = table(Tenure::HeldSeat(HOLD));
        table.handle_disconnect(&user, id(2), reason, NOW)
    };
    for reason in [ConnectionLost, TimedOut, Reconnected, ClusterLost] {
        assert_eq!(parting(reason), Some(Parting::Away), "{reason:?}");
    }
    for reason in [ClientClosed, ClosedByHub, Displaced, Kicked, Banned] {
        assert_eq!(parting(reason), Some(Parting::Left), "{reason:?}");
    }
}

#[test]
fn a_seat_is_held_for_one_instance_and_for_a_time() {
    let ((mut table, user, phone), now) = (table(Tenure::HeldSeat(HOLD)), NOW);
    table.handle_disconnect(&user, id(2), TimedOut, now);

    assert_eq!(table.next_expiry(), Some((now + HOLD, &user, TimedOut)));
    assert_eq!(table.away_until(&user), Some(now + HOLD));
    let standing = |instance| table.standing(&user, id(3), &instance);
    assert_eq!(standing(phone.clone()), Standing::Returning);
    assert_eq!(standing("laptop".into()), Standing::Displacer);

    table.admit(&user, id(3), phone, ());
    assert_eq!(table.next_expiry(), None);
    assert_eq!(table.connections_of(&user), [id(3)]);
}

#[test]
fn a_users_seat_passes_to_the_instance_that_displaced_them() {
    let (mut table, user, _) = table(Tenure::UsersSeat(HOLD));
    table.handle_disconnect(&user, id(2), Displaced, NOW);
    let standing = table.standing(&user, id(3), &"laptop".into());
    assert_eq!(standing, Standing::Returning);
    assert_eq!(Tenure::UsersSeat(HOLD).hold_time(), Some(HOLD));
}

#[test]
fn a_seat_is_reserved_once_and_for_any_instance() {
    let (mut table, user) = (MemberTable::new(Tenure::HeldSeat(HOLD)), "13".into());
    table.reserve(&user, HOLD, "first");
    table.reserve(&user, HOLD, "second");
    assert_eq!(table.if_lost(&user), Some(&"first"));
    let standing = table.standing(&user, id(3), &"laptop".into());
    assert_eq!(standing, Standing::Returning);
}
