//! The promises about who owns a user, and how that changes.

use std::collections::BTreeMap;

use oneseat::CloseReason::{Displaced, Reconnected};

use super::cluster::{LOST_REQUEST, ROUND_TRIPS};
use super::{Socket, Story};
use crate::history::{Done, Fact, NOT_VALID, SHUTTING_DOWN, Seen, Time};
use crate::run::ALL_QUIET;

const TIME_TO_LEAVE: Time = 3_000;
/// The time to leave, and a second each to write the Close and to wait for the client's.
const LONGEST_GOODBYE: Time = TIME_TO_LEAVE + 2_000;
/// Entities answer at once here, so the longest wait is for a call and then a hook that hang.
const LONGEST_CLEANUP: Time = 4_000;
const LONGEST_HANDSHAKE: Time = 12_000;

pub fn one_owner(story: &Story) {
    for state in &story.states {
        // In a cluster, a command may be on its way to a table on another node.
        let on_its_way = |done: &Done| matches!(done, Done::Commanded | Done::Sat);
        let quiet = |done: &Done| done.is_cleanup() || (story.is_cluster && on_its_way(done));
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
            let stood = old.seats_at(began) == 0 || story.is_disturbed(began.at..=began.at);
            state.ensure(cleaned && stood, "served before its predecessor's cleanup");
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
        let lost = state.each(|done| *done == Done::LostTable);
        let lost = lost.filter(|it| story.is_disturbed(it.at..=it.at)).count();
        state.ensure(
            count(Done::Sat) == count(Done::Stood) + lost,
            "a seat is left",
        );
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
        let closed = socket.catch_ups().all(|(_, to)| to <= deadline);
        socket.ensure(closed, "a retired socket stayed open");

        let stayed = socket.when(&Seen::Left).is_none() && socket.when(&Seen::Ended).is_some();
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
    for (at, sockets, _) in story.samples() {
        let may_be_open = |socket: &&Socket| {
            let over = match story.state_of(socket) {
                Some(state) => Some(state.retired()),
                None => socket
                    .each(|it| matches!(it, Seen::Refused(_) | Seen::Ended))
                    .next(),
            };
            socket.began().at <= at && over.is_none_or(|over| at <= over.at + LONGEST_GOODBYE)
        };
        let most = story.sockets.iter().filter(may_be_open).count();
        assert!(
            sockets <= most,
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
        if let Some((refused, reason)) = socket.refusal() {
            let disturbed = story.is_disturbed(socket.began().at..=refused.at);
            socket.ensure(reason == SHUTTING_DOWN || disturbed, reason);
        } else if let Some(asked) = socket.when(&Seen::SentHandshake) {
            let answer = socket.when(&Seen::Accepted);
            let mut due = asked.at + LONGEST_CLEANUP;
            if story.is_disturbed(asked.at.saturating_sub(LOST_REQUEST)..=due) {
                due = asked.at + LONGEST_HANDSHAKE;
            } else if story.is_cluster {
                due += ROUND_TRIPS;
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
