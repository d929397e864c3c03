//! Which users have an actor.

use crate::rules::ids::UserId;
use crate::rules::ownership::Denial;
use crate::rules::roster::Roster;

fn user(id: &str) -> UserId {
    id.into()
}

/// User 13, with one registration sent to the actor `"first"`.
fn roster() -> Roster<&'static str> {
    let mut roster = Roster::new();
    assert_eq!(roster.admit(&user("13"), || "first"), Ok(&"first"));
    roster
}

#[test]
fn each_user_has_one_actor() {
    let mut roster = roster();
    assert_eq!(roster.admit(&user("13"), || "second"), Ok(&"first"));
    assert_eq!(roster.admit(&user("14"), || "other"), Ok(&"other"));
    assert_eq!(roster.get(&user("14")), Some(&"other"));
    assert_eq!(roster.get(&user("15")), None);
    assert_eq!(Vec::from_iter(roster.actors()), [&"first", &"other"]);
}

#[test]
fn an_idle_actor_is_kept_while_a_registration_is_on_its_way() {
    let mut roster = roster();
    roster.admit(&user("13"), || "second").unwrap();
    assert_eq!(roster.release(&user("13"), 1), None);
    assert_eq!(roster.release(&user("13"), 2), Some("first"));
    assert_eq!(roster.release(&user("13"), 2), None);
    assert_eq!(roster, Roster::new());
}

#[test]
fn a_failed_actor_is_replaced_by_one_that_counts_afresh() {
    let mut roster = roster();
    assert_eq!(roster.forget(&user("13")), Some("first"));
    roster.admit(&user("13"), || "second").unwrap();
    assert_eq!(roster.release(&user("13"), 1), Some("second"));
}

#[test]
fn a_drain_starts_no_actor_and_keeps_those_it_has() {
    let mut roster = roster();
    roster.close_admission();
    assert_eq!(roster.admit(&user("14"), || "new"), Err(Denial::Draining));
    assert_eq!(roster.admit(&user("13"), || "new"), Ok(&"first"));
    roster.release(&user("13"), 2).unwrap();
    assert_eq!(roster.admit(&user("13"), || "new"), Err(Denial::Draining));
}
