//! The promises about who owns a user, and how that changes.

use std::collections::BTreeMap;

use oneseat::CloseReason::{Displaced, Reconnected};

use super::cluster::LOST_REQUEST;
use super::{Socket, Story};
use crate::history::{Done, Fact, Fault, NOT_VALID, SHUTTING_DOWN, Seen, Time};
use crate::run::{ALL_QUIET, RESUME_GRACE};

pub const TIME_TO_LEAVE: Time = 3_000;
/// The time to leave, and a second each to write the Close and to wait for the client's.
const LONGEST_GOODBYE: Time = TIME_TO_LEAVE + 2_000;
/// Entities answer at once here, so the longest wait is for a call and then a hook that hang.
const LONGEST_CLEANUP: Time = 4_000;
const LONGEST_HANDSHAKE: Time = 12_000;

pub fn one_owner(story: &Story) {
    for state in &story.states {
        // In a cluster, a command may be on its way to a table on another node.
        let on_its_way = |done: &Done| story.plan.is_cluster && *done == Done::Commanded;
        let quiet = |done: &Done| done.is_cleanup() || on_its_way(done);
        let holds = state.after(state.calls_ended()).all(quiet);
        let begins = |done: &Done| matches!(done, Done::CallBegan(_));
        let holds = holds && !state.after(state.retired()).any(begins);
        state.ensure(holds, "a retired connection's call took effect");
    }
    for (socket, notice) in told(story) {
        let refusal = |error: &String| error.ends_with(NOT_VALID) || error.ends_with(SHUTTING_DOWN);
        let refused = |seen: &Seen| match seen {
            Seen::Completion { error, .. } => error.as_ref().is_some_and(refusal),
            _ => true,
        };
        // The first completion may be that of the call which was running.
        let completions = socket
            .after(notice)
            .filter(|it| matches!(it, Seen::Completion { .. }));
        let holds = completions.skip(1).all(refused);
        socket.ensure(holds, "a call was served after DisconnectRequested");
    }
}

pub fn clean_handover(story: &Story) {
    for state in &story.states {
        let began = state.began();
        for old in story.predecessors_of(state) {
            let cleaned = old.dropped() < began || story.may_have_lost_a_lease(began.at);
            state.ensure(cleaned, "served before its predecessor's cleanup");
        }
        let count = |fact: Done| state.each(|done| *done == fact).count();
        let hooks = state.each(|done| matches!(done, Done::Disconnected(_)));
        let began = state
            .each(|done| matches!(done, Done::CallBegan(_)))
            .count();
        let took_effect = state.each(|done| matches!(done, Done::CallTookEffect(_)));
        let is_whole = took_effect.count() == began
            || story.is_disturbed(state.retired().at..=state.calls_ended().at);
        state.ensure(is_whole, "a call was cut in half");
        let once = hooks.count() == count(Done::Connected);
        state.ensure(once, "not cleaned up once");
    }
    for (socket, notice) in told(story) {
        let quiet = !socket.after(notice).any(|it| matches!(it, Seen::Event(..)));
        socket.ensure(quiet, "an event followed DisconnectRequested");
    }
}

pub fn enforced(story: &Story) {
    for (socket, state) in story.pairs() {
        let Some((_, reason @ (Displaced | Reconnected))) = state.disconnected() else {
            continue;
        };
        let deadline = state.retired().at + TIME_TO_LEAVE;
        // One who was away is told when they resume, and has the time to leave from then.
        let resumed = socket.each(|it| *it == Seen::Resumed).last();
        let latest = resumed.map_or(deadline, |it| deadline.max(it.at + TIME_TO_LEAVE));
        let closed = socket.catch_ups().all(|(_, to)| to <= latest);
        socket.ensure(closed, "a retired socket stayed open");

        let stayed = socket
            .when(&Seen::Left)
            .or(socket.when(&Seen::SaidGoodbye))
            .is_none()
            && socket.when(&Seen::Ended).is_some();
        if stayed && socket.when(&Seen::StoppedReading).is_none() {
            let notices = socket.events("DisconnectRequested").count();
            socket.ensure(notices == usize::from(reason == Displaced), "wrong notice");
            let is_final = |seen: &Seen| match seen {
                Seen::Close { error, reconnect } => error.is_some() && !reconnect,
                _ => false,
            };
            let in_time = socket.each(is_final).any(|close| close.at >= deadline);
            socket.ensure(in_time, "no final Close after the time to leave");
        }
    }
    for entry in story.history {
        let (at, Fact::OpenSockets(sockets)) = (entry.at, &entry.fact) else {
            continue;
        };
        let may_be_open = |socket: &&Socket| {
            let over = match story.state_of(socket) {
                Some(state) => Some(state.retired()),
                None => socket
                    .each(|it| matches!(it, Seen::Refused(_) | Seen::Ended))
                    .next(),
            };
            let goodbye = LONGEST_GOODBYE + if socket.resumes() { RESUME_GRACE } else { 0 };
            let froze = |fault, node| (fault, node) == (Fault::NodeFrozen, Some(socket.who().node));
            let since = at.saturating_sub(goodbye);
            let is_over = over.is_some_and(|over| over.at < since);
            socket.began().at <= at && (!is_over || story.is_disturbed_by(since..=at, froze))
        };
        let most = story.sockets.iter().filter(may_be_open).count();
        assert!(
            *sockets <= most,
            "broken promise: a retired socket is uncut at {at} ms"
        );
    }
}

pub fn exactly_one_survives(story: &Story) {
    for entry in story.history {
        if let Fact::RaceEnded { kept, hubs } = &entry.fact {
            let survivors = Vec::from_iter(kept.iter().filter(|kept| **kept > 0));
            assert!(survivors == [hubs], "broken promise: a race left {kept:?}");
        }
    }
}

pub fn nobody_waits(story: &Story) {
    for socket in &story.sockets {
        if let (None, Some(asked)) = (socket.refusal(), socket.when(&Seen::SentHandshake)) {
            let answer = socket.when(&Seen::Accepted);
            let mut due = asked.at + LONGEST_CLEANUP;
            if story.is_disturbed(asked.at.saturating_sub(LOST_REQUEST)..=due) {
                due = asked.at + LONGEST_HANDSHAKE;
            } else {
                due += story.slack();
            }
            let mut late = socket.catch_ups().filter(|(_, to)| *to > due);
            let holds = late.all(|(moment, _)| answer.is_some_and(|answer| answer < moment));
            socket.ensure(holds, "a handshake waited for more than a cleanup");
            let dropped = answer.is_none() && socket.when(&Seen::Ended).is_some();
            socket.ensure(!dropped, "a handshake was never answered");
        }
    }
}

/// Whoever is still there when all players have gone sees no presence and no play of theirs.
pub fn nobody_is_shown_after_leaving(story: &Story) {
    let stayed = |socket: &&Socket| socket.catch_ups().any(|(_, to)| to >= ALL_QUIET);
    for socket in story.sockets.iter().filter(stayed) {
        let mut shown = BTreeMap::new();
        for (_, seen) in &socket.facts {
            let Seen::Event(target, arguments) = seen else {
                continue;
            };
            let is_shown = match target.as_str() {
                "UserPresenceUpdated" => !arguments[1].is_null(),
                "UserBeganPlaying" | "Post" => true,
                "UserFinishedPlaying" | "Gone" => false,
                _ => continue,
            };
            shown.insert(arguments[0].as_u64(), is_shown);
        }
        socket.ensure(!shown.values().any(|it| *it), "a ghost is still shown");
    }
}

fn told<'a>(story: &'a Story) -> impl Iterator<Item = (&'a Socket<'a>, super::Moment)> {
    let notice = |socket: &Socket| socket.events("DisconnectRequested").next();
    (story.sockets.iter()).filter_map(move |socket| Some((socket, notice(socket)?)))
}
