//! One connection's phases and deadlines.

use std::time::{Duration, Instant};

use crate::rules::close::CloseReason::{
    self, BadMessage, ClientClosed, ConnectionLost, Displaced, ShuttingDown, TimedOut, TokenExpired,
};
use crate::rules::session::{Effect, InputEnd, Phase, Progress, SessionState, Timeouts};

const TIMEOUTS: Timeouts = Timeouts {
    handshake: seconds(15),
    cleanup: seconds(10),
    ping: seconds(15),
    client: seconds(30),
};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn registering(now: Instant) -> SessionState {
    let mut session = SessionState::new(TIMEOUTS.into(), now);
    session.handle_handshake(now);
    session
}

pub(super) fn serving(now: Instant) -> SessionState {
    let mut session = registering(now);
    session.handle_accepted(None, now);
    session.handle_ping();
    session
}

fn retired(reason: CloseReason) -> Progress {
    Progress {
        retired: Some(reason),
        ..Progress::default()
    }
}

fn displaced(now: Instant) -> SessionState {
    let mut session = serving(now);
    assert_eq!(session.poll_progress(retired(Displaced), now), None);
    session
}

/// Runs to the next deadline, and gives the seconds since `start` and what was due.
fn wait(session: &mut SessionState, start: Instant) -> (u64, Option<Effect>) {
    let deadline = session.next_deadline();
    assert_eq!(session.poll_timeout(deadline - seconds(1)), None);
    ((deadline - start).as_secs(), session.poll_timeout(deadline))
}

/// Checks that `effect` is the next thing due, this many seconds after `start`.
#[track_caller]
fn expect(session: &mut SessionState, start: Instant, after: u64, effect: Effect) {
    assert_eq!(wait(session, start), (after, Some(effect)));
}

#[test]
fn a_handshake_and_a_registration_each_have_a_deadline() {
    let start = Instant::now();
    let mut silent = SessionState::new(TIMEOUTS.into(), start);
    expect(&mut silent, start, 15, Effect::CancelHandshake);

    let mut waiting = registering(start);
    assert!(waiting.wants_input(true));
    assert_eq!(waiting.poll_progress(Progress::default(), start), None);
    expect(&mut waiting, start, 10, Effect::AnswerEarly);
    expect(&mut waiting, start, 25, Effect::Ping);
    expect(&mut waiting, start, 29, Effect::CancelRegistration);
}

#[test]
fn a_client_is_pinged_and_times_out_after_its_last_message() {
    let start = Instant::now();
    let mut session = serving(start);
    session.handle_message(start + seconds(5));

    expect(&mut session, start, 15, Effect::Ping);
    expect(&mut session, start, 30, Effect::Ping);
    expect(&mut session, start, 35, Effect::Retire(TimedOut));
    assert_eq!(session.poll_timeout(start + seconds(35)), None);
}

#[test]
fn a_token_life_ends_the_connection() {
    let start = Instant::now();
    let mut session = registering(start);
    session.handle_accepted(Some(seconds(4)), start);
    session.handle_ping();
    let mut renewed = session.clone();
    expect(&mut session, start, 4, Effect::Retire(TokenExpired));
    assert_eq!(session.poll_timeout(start + seconds(4)), None);

    renewed.handle_new_token(None, start);
    let years_later = start + seconds(1_000_000_000);
    renewed.handle_message(years_later);
    assert_eq!(renewed.poll_timeout(years_later), Some(Effect::Ping));
}

#[test]
fn a_displaced_client_has_three_seconds_and_is_then_closed() {
    let start = Instant::now();
    let mut session = displaced(start);
    assert_eq!(session.phase(), Phase::Lingering(Displaced));
    assert!(session.wants_input(true) && !session.wants_input(false));

    assert_eq!(wait(&mut session, start), (3, None));
    assert_eq!(session.phase(), Phase::Closing(Displaced));
    session.handle_close_sent(start + seconds(3));
    expect(&mut session, start, 4, Effect::HangUp);

    session.handle_hang_up(start);
    let mut progress = Progress::default();
    assert_eq!(session.poll_progress(progress, start), None);
    progress.cleaned = true;
    assert_eq!(session.poll_progress(progress, start), Some(Effect::Stop));
}

#[test]
fn only_a_deliberate_close_shows_that_a_displaced_client_knows() {
    let now = Instant::now();
    for (end, knows, still_reads) in [
        (InputEnd::CloseMessage, true, true),
        (InputEnd::CloseFrame, true, false),
        (InputEnd::Shutdown, true, false),
        (InputEnd::Broken, false, false),
        (InputEnd::Invalid(BadMessage), false, true),
    ] {
        let mut session = displaced(now);
        let effect = session.handle_input_end(end, false, now);
        assert_eq!(effect, knows.then_some(Effect::Acknowledge), "{end:?}");
        assert_eq!(session.has_client_closed(), !still_reads, "{end:?}");
        assert_eq!(session.phase(), Phase::Closing(Displaced));

        session.handle_close_sent(now);
        assert_eq!(session.wants_input(true), still_reads, "{end:?}");
        let mut progress = Progress::default();
        assert_eq!(session.poll_progress(progress, now), None);
        progress.flushed = true;
        let effect = session.poll_progress(progress, now);
        assert_eq!(effect, (!still_reads).then_some(Effect::HangUp), "{end:?}");
    }
}

#[test]
fn calls_that_came_before_the_end_of_input_still_run() {
    let now = Instant::now();
    let mut session = registering(now);
    assert_eq!(
        session.handle_input_end(InputEnd::CloseMessage, true, now),
        None
    );
    assert!(!session.wants_input(true));

    let mut progress = Progress {
        reachable: true,
        ..Progress::default()
    };
    assert_eq!(session.poll_progress(progress, now), Some(Effect::Accept));
    session.handle_accepted(None, now);
    assert_eq!(session.poll_progress(progress, now), None);
    progress.calls_done = true;
    assert_eq!(
        session.poll_progress(progress, now),
        Some(Effect::Retire(ClientClosed))
    );
}

#[test]
fn a_client_that_leaves_before_its_answer_with_no_calls_is_abandoned() {
    let now = Instant::now();
    for mut session in [SessionState::new(TIMEOUTS.into(), now), registering(now)] {
        let effect = session.handle_input_end(InputEnd::Broken, false, now);
        assert_eq!(effect, Some(Effect::Abandon(ConnectionLost)));
    }
    let with_calls = registering(now).handle_input_end(InputEnd::Broken, true, now);
    assert_eq!(with_calls, None);

    let garbage = InputEnd::Invalid(BadMessage);
    let effect = SessionState::new(TIMEOUTS.into(), now).handle_input_end(garbage, false, now);
    assert_eq!(effect, Some(Effect::CancelHandshake));
}

#[test]
fn a_pong_counts_only_from_a_client_that_never_pings() {
    let start = Instant::now();
    for (pings, timed_out_at) in [(false, 40), (true, 30)] {
        let mut session = registering(start);
        session.handle_accepted(None, start);
        expect(&mut session, start, 15, Effect::Probe);
        assert!(session.is_mute());
        if pings {
            session.handle_ping();
        }
        session.handle_pong(start + seconds(10));
        assert_eq!(
            (session.answers_probes(), session.is_mute()),
            (!pings, false)
        );

        let mut due = std::iter::repeat_with(|| wait(&mut session, start));
        let end = due.find(|(_, effect)| *effect != Some(Effect::Ping));
        assert_eq!(end, Some((timed_out_at, Some(Effect::Retire(TimedOut)))));
    }
}

#[test]
fn a_client_is_probed_sooner_if_it_can_resume_or_has_little_time_to_answer() {
    let (start, mut timeouts) = (Instant::now(), TIMEOUTS);
    timeouts.client = seconds(10);
    let mut session = SessionState::new(timeouts.into(), start);
    session.handle_accepted(None, start);
    expect(&mut session.clone(), start, 5, Effect::Probe);
    assert!(!session.awaits_first_ping());

    session.allow_resume();
    assert!(session.awaits_first_ping());
    expect(&mut session, start, 1, Effect::Probe);
    assert!(!session.awaits_first_ping());
    assert_eq!(session.next_deadline(), start + timeouts.client);
}

fn away(now: Instant) -> SessionState {
    let mut session = serving(now);
    session.allow_resume();
    let effect = session.handle_input_end(InputEnd::Shutdown, false, now);
    assert_eq!(effect, Some(Effect::Suspend));
    session.handle_suspended(seconds(7), now);
    session
}

#[test]
fn a_lost_link_is_waited_for_until_the_grace_ends() {
    let start = Instant::now();
    let mut session = away(start);
    assert!(session.may_resume() && !session.wants_input(true));
    expect(&mut session, start, 7, Effect::HangUp);
    session.handle_hang_up(start);
    assert!(!session.may_resume());
}

#[test]
fn a_connection_retired_while_away_waits_only_if_its_client_must_not_reconnect() {
    let now = Instant::now();
    for (reason, effect) in [(Displaced, None), (TokenExpired, Some(Effect::HangUp))] {
        assert_eq!(away(now).poll_progress(retired(reason), now), effect);
    }
}

#[test]
fn a_client_that_does_not_answer_its_close_may_resume_to_be_told() {
    let start = Instant::now();
    let mut session = serving(start);
    session.allow_resume();
    session.handle_close_sent(start);
    expect(&mut session, start, 1, Effect::Suspend);
}

#[test]
fn a_client_that_was_retired_or_has_left_cannot_resume_again() {
    let now = Instant::now();
    for is_retired in [false, true] {
        let mut session = away(now);
        session.handle_resumed(None, is_retired, now);
        assert_eq!(
            (session.phase(), session.may_resume()),
            (Phase::Serving, !is_retired)
        );
        session.handle_input_end(InputEnd::CloseMessage, false, now);
        assert!(!session.may_resume());
    }
}

#[test]
fn only_a_close_message_says_that_the_client_is_leaving() {
    let now = Instant::now();
    for (end, reason) in [
        (InputEnd::CloseMessage, ClientClosed),
        (InputEnd::CloseFrame, ConnectionLost),
        (InputEnd::Shutdown, ConnectionLost),
    ] {
        let (mut plain, mut resumable) = (serving(now), serving(now));
        plain.handle_input_end(end, false, now);
        assert_eq!(plain.phase(), Phase::Leaving(reason));

        resumable.allow_resume();
        let is_awaited = resumable.handle_input_end(end, false, now) == Some(Effect::Suspend);
        assert_eq!(is_awaited, reason == ConnectionLost);
    }
}

#[test]
fn a_close_waits_for_the_last_call_to_be_answered() {
    let now = Instant::now();
    let mut session = serving(now);
    for (finishing, phase) in [
        (true, Phase::Lingering(TokenExpired)),
        (true, Phase::Lingering(TokenExpired)),
        (false, Phase::Closing(TokenExpired)),
    ] {
        let progress = Progress {
            finishing,
            ..retired(TokenExpired)
        };
        for session in [&mut session, &mut serving(now)] {
            session.poll_progress(progress, now);
            assert_eq!(session.phase(), phase);
        }
    }
}

#[test]
fn a_close_has_an_error_unless_the_client_left_or_is_moved() {
    let error = "Connection closed with an error.";
    assert_eq!(TimedOut.label(), "timed_out");
    assert_eq!(TimedOut.error(None).unwrap(), error);
    assert_eq!(BadMessage.error(Some("No.")), Some(format!("{error} No.")));
    assert_eq!(
        [ClientClosed, ShuttingDown].map(|it| it.error(None)),
        [None, None]
    );
}
