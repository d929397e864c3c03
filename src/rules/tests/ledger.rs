//! The numbering and acknowledgements of stateful reconnect.

use std::time::{Duration, Instant};

use crate::rules::ledger::{Gap, Ledger};

#[test]
fn what_is_not_acknowledged_is_repeated() {
    let mut ledger = Ledger::new();
    ["a", "bb", "ccc"]
        .into_iter()
        .for_each(|it| ledger.handle_sent(it));
    ledger.handle_ack(1);
    ledger.handle_ack(0);

    assert!(ledger.is_full(5) && !ledger.is_full(6));
    let (first, replay) = ledger.handle_resume();
    assert_eq!((first, Vec::from_iter(replay)), (2, vec![&"bb", &"ccc"]));

    ledger.handle_ack(u64::MAX);
    assert_eq!((ledger.is_full(1), ledger.handle_resume().0), (false, 4));
}

#[test]
fn a_resume_lets_one_message_past_a_full_window_until_it_is_twice_full() {
    let mut ledger = Ledger::new();
    ledger.handle_sent("full");
    for message in ["ab", "cd"] {
        assert!(ledger.is_full(4));
        let _ = ledger.handle_resume();
        assert!(!ledger.is_full(4));
        ledger.handle_sent(message);
    }
    let _ = ledger.handle_resume();
    assert!(ledger.is_full(4));
}

#[test]
fn repeats_are_dropped_and_a_gap_is_refused() {
    let (mut ledger, now) = (Ledger::<&str>::new(), Instant::now());
    assert!(!ledger.has_received());
    assert!(ledger.handle_message(now) && ledger.handle_message(now));
    assert!(ledger.has_received());

    let _ = ledger.handle_resume();
    assert!(!ledger.handle_message(now), "its number is unknown");
    assert_eq!(ledger.handle_sequence(4), Err(Gap));
    assert_eq!(ledger.handle_sequence(3), Ok(()));
    assert_eq!(ledger.handle_sequence(2), Ok(()));
    assert_eq!([(); 2].map(|()| ledger.handle_message(now)), [false, true]);
}

#[test]
fn one_acknowledgement_covers_a_second() {
    let (mut ledger, start) = (Ledger::<&str>::new(), Instant::now());
    let after = |millis| start + Duration::from_millis(millis);
    ledger.handle_message(start);
    ledger.handle_message(after(900));

    assert_eq!(ledger.ack_due(), Some(after(1000)));
    assert_eq!(ledger.poll_ack(after(999)), None);
    assert_eq!(ledger.poll_ack(after(1000)), Some(2));
    assert_eq!(ledger.poll_ack(after(5000)), None);
}
