//! What a drain counts as new work.

use super::id;
use crate::rules::work::{UserWork, WorkName};

fn name(text: &str) -> Option<WorkName> {
    Some(text.into())
}

fn playing(play: &str) -> UserWork {
    let mut work = UserWork::default();
    work.handle_begin(id(1));
    work.handle_name(name(play));
    work
}

#[test]
fn an_idle_users_work_is_new() {
    let work = UserWork::default();
    assert!(!work.is_busy());
    assert!(work.is_new(None, false));
    assert!(work.is_new(name("a"), false));
}

#[test]
fn work_beside_other_work_is_not_new_but_a_retry_is() {
    let mut work = playing("a");
    assert!(work.is_busy());
    assert!(!work.is_new(name("b"), false));
    assert!(work.is_new(name("b"), true));

    work.handle_begin(id(1));
    assert!(!work.is_new(name("b"), true));

    work.handle_begin(id(2));
    work.handle_end(id(1));
    assert_eq!(work.holders(), [id(1), id(2)]);
}

#[test]
fn interrupted_work_can_be_resumed_and_finished_work_cannot() {
    let mut work = playing("a");
    work.handle_end(id(1));
    assert!(!work.is_busy() && work.can_resume());
    assert!(!work.is_new(name("a"), false));
    assert!(work.is_new(name("b"), false));

    work.handle_finish(name("an earlier play"));
    assert!(!work.is_new(name("a"), false));
    work.handle_finish(name("a"));
    assert!(!work.can_resume());
    assert!(work.is_new(name("a"), false));
}
