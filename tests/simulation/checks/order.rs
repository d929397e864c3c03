//! The promises about the order of calls and events.

use serde_json::json;

use super::{Moment, Socket, State, Story};
use crate::history::{Done, NOT_VALID, Seen};

pub fn calls(story: &Story) {
    for state in &story.states {
        let steps = [Done::CallBegan, Done::CallTookEffect, Done::CallEnded];
        let in_turn = (1..).flat_map(|call| steps.map(|step| step(call)));
        let done = state.facts.iter().map(|(_, done)| *done).filter(|done| {
            matches!(
                done,
                Done::CallBegan(_) | Done::CallTookEffect(_) | Done::CallEnded(_)
            )
        });
        let holds = done.zip(in_turn).all(|(done, due)| *done == due);
        state.ensure(holds, "calls overlapped, or ran out of order");
    }
    for socket in &story.sockets {
        let (mut echoed, mut completed) = (0, 0);
        let echoes = story.state_of(socket).is_some();
        // A retired connection gets no events, so its last call has no echo.
        let is_finishing = |state: &&State| state.when(&Done::Retired).is_some();
        let last_call = story
            .state_of(socket)
            .filter(is_finishing)
            .map_or(0, |state| {
                state.each(|it| matches!(it, Done::CallBegan(_))).count() as u64
            });
        for (_, seen) in &socket.facts {
            match seen {
                Seen::Event(target, call) if target == "Echo" => echoed = call[0].as_u64().unwrap(),
                Seen::Completion { call, error } => {
                    // Before a Close, waiting calls are refused even if one is still running.
                    let is_refused = error.as_ref().is_some_and(|it| it.ends_with(NOT_VALID));
                    completed += 1 + u64::from(is_refused && *call == completed + 2);
                    socket.ensure(*call == completed, "a completion is missing or early");
                    let holds = !echoes || error.is_some() || echoed == *call || *call == last_call;
                    socket.ensure(holds, "a completion came without its call's events");
                }
                _ => {}
            }
        }
    }
}

/// A watcher gets the board as it was, then every change in order and without delay, whatever
/// other watchers do, and none from after its retirement.
pub fn snapshots(story: &Story) {
    for (socket, state) in story.pairs() {
        let heard = board_events(socket);
        let Some(joined) = state
            .when(&Done::Watching)
            .filter(|it| *it < state.retired())
        else {
            socket.ensure(heard.is_empty(), "an event of a group it is not in");
            continue;
        };
        let (mut snapshot, mut changes) = (Vec::new(), Vec::new());
        for poster in story
            .states
            .iter()
            .filter(|it| it.who().hub == state.who().hub)
        {
            let posts = board_changes(poster);
            let latest = posts.iter().rfind(|(moment, _)| *moment < joined);
            snapshot.extend(
                latest
                    .filter(|(_, it)| it.is_event("Post"))
                    .map(|it| it.1.clone()),
            );
            changes.extend(
                posts
                    .into_iter()
                    .filter(|it| it.0 > joined && it.0 < state.retired()),
            );
        }
        changes.sort_by_key(|(moment, _)| moment.index);

        let (first, rest) = heard.split_at(snapshot.len().min(heard.len()));
        let is_whole = |post: &Seen| first.iter().any(|(_, heard)| *heard == post);
        let whole = snapshot.iter().filter(|post| is_whole(post)).count() == first.len();
        socket.ensure(whole, "a snapshot is not the board as it was");
        let follows = rest.len() <= changes.len()
            && rest
                .iter()
                .zip(&changes)
                .all(|(heard, due)| *heard.1 == due.1);
        socket.ensure(follows, "the changes after a snapshot are not those made");

        let live = |(moment, to): &(Moment, u64)| joined.at <= *to && *moment < state.retired();
        for (moment, to) in socket.catch_ups().filter(live) {
            let due = snapshot.len() + changes.iter().filter(|it| it.0.at <= to).count();
            let got = heard.iter().filter(|it| it.0 < moment).count();
            socket.ensure(got >= due, "a broadcast was delayed or lost");
        }
    }
}

pub(super) fn board_events<'a>(socket: &Socket<'a>) -> Vec<(Moment, &'a Seen)> {
    let is_board = |(_, seen): &(_, &Seen)| seen.is_event("Post") || seen.is_event("Gone");
    socket.facts.iter().copied().filter(is_board).collect()
}

/// The events that a state's posts should cause, its farewell included.
pub(super) fn board_changes(poster: &State) -> Vec<(Moment, Seen)> {
    let number = json!(poster.number);
    let post = |(moment, done): &(Moment, &Done)| {
        let Done::Posted(call) = done else {
            return None;
        };
        let arguments = vec![number.clone(), json!(call), json!("…")];
        Some((*moment, Seen::Event("Post".into(), arguments)))
    };
    let mut changes = Vec::from_iter(poster.facts.iter().filter_map(post));
    if !changes.is_empty() {
        changes.push((poster.dropped(), Seen::Event("Gone".into(), vec![number])));
    }
    changes
}
