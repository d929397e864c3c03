//! The promises about a drain.

use std::ops::Range;

use oneseat::CloseReason;

use super::handover::TIME_TO_LEAVE;
use super::{Moment, Socket, State, Story};
use crate::history::{Done, Fact, SHUTTING_DOWN, Seen, Time};
use crate::run::DRAIN_NOTICE;

/// The longest time between two checks of a draining user.
const CHECK: Time = 1_000;
/// A connection made during a drain is told after ten seconds, at the next check.
const LATE_NOTICE: Time = 10_000;
/// A user who is let go has this long to move by themselves, and is not let back in.
const TIME_TO_MOVE: Time = 500;

#[derive(Clone, Copy)]
pub struct Drain {
    node: usize,
    began: Time,
}

impl<'a> Story<'a> {
    pub(super) fn drain(&self) -> Option<Drain> {
        self.history.iter().find_map(|it| match it.fact {
            Fact::DrainBegan(node) => Some(Drain { node, began: it.at }),
            _ => None,
        })
    }

    fn sockets_on(&self, drain: Drain) -> impl Iterator<Item = &Socket<'a>> {
        (self.sockets.iter()).filter(move |it| it.who().node == drain.node)
    }

    fn states_on(&self, drain: Drain) -> impl Iterator<Item = &State<'a>> {
        (self.states.iter()).filter(move |it| it.who().node == drain.node)
    }

    fn worked(&self, user: u64, since: Time, until: Moment) -> bool {
        (self.work_of(user)).any(|it| *it.start() < until && it.end().at >= since)
    }
}

/// When a connection's notice is due, unless it has to wait for another's work.
fn notice_is_due(socket: &Socket, drain: Drain) -> Option<Range<Time>> {
    let asked = socket.when(&Seen::SentHandshake)?.at;
    let late = asked + LATE_NOTICE;
    Some(match asked {
        early if early < drain.began => drain.began..drain.began,
        _ if asked > drain.began => late..late + CHECK,
        _ => drain.began..late + CHECK,
    })
}

/// The two ways for a user to cut the notice short: to ask for new work, and to close a connection
/// that was told. A Close counts when its turn comes, after the calls that were sent before it.
fn has_asked_to_go(story: &Story, drain: Drain, user: u64, by: Moment) -> bool {
    let mut states = story.states_on(drain).filter(|it| it.who().user == user);
    states.any(|state| {
        let socket = story.pairs().find(|(_, it)| it.number == state.number);
        let due = socket.and_then(|(socket, _)| notice_is_due(socket, drain));
        let (told, left) = (due.map_or(drain.began, |it| it.start), state.retired());
        let said_goodbye = matches!(state.disconnected(), Some((_, CloseReason::ClientClosed)));
        let mut refused = state.each(|done| *done == Done::WorkRefused);
        (said_goodbye && left.at >= told && left < by)
            || refused.any(|it| it.at >= drain.began && it < by)
    })
}

pub fn admission(story: &Story, drain: Drain) {
    for socket in story.sockets_on(drain) {
        let user = socket.who().user;
        if let Some((refused, SHUTTING_DOWN)) = socket.refusal() {
            let is_present = |it: &State| {
                it.who().user == user
                    && it.began() < socket.began()
                    && it.retired().at > refused.at + TIME_TO_MOVE + story.slack()
            };
            let is_disturbed = story.is_disturbed(socket.began().at..=refused.at);
            let holds = is_disturbed || !story.states_on(drain).any(is_present);
            socket.ensure(holds, "a user with state was refused");
        }
        let asked = socket
            .when(&Seen::SentHandshake)
            .filter(|it| it.at > drain.began);
        if let (Some(asked), Some(accepted)) = (asked, socket.when(&Seen::Accepted)) {
            let since = socket.began().at.saturating_sub(story.slack());
            let may_be_present = |other: &Socket| {
                (other.who().user == user && other.number != socket.number)
                    && story.may_be_present(other, asked.at - story.slack(), asked.at)
            };
            let holds = story.sockets_on(drain).any(may_be_present)
                || story.worked(user, since, accepted)
                || story.is_disturbed(since..=asked.at);
            socket.ensure(holds, "a drain admitted a user with no state");
        }
    }
    for state in story.states_on(drain) {
        let mut opened = state.each(|done| *done == Done::OpenedTable);
        state.ensure(
            opened.all(|it| it.at <= drain.began),
            "a drain opened a room",
        );
    }
}

pub fn notices(story: &Story, drain: Drain) {
    for socket in &story.sockets {
        let notices = Vec::from_iter(socket.events("ServerShuttingDown"));
        let most = usize::from(socket.who().node == drain.node);
        socket.ensure(notices.len() <= most, "told of a drain too often");
    }
    for socket in story.sockets_on(drain) {
        let notice = socket.events("ServerShuttingDown").next();
        let Some(due) = notice_is_due(socket, drain) else {
            continue;
        };
        // A user who is let go is told at once, since they cannot come back.
        if let Some(early) = notice.filter(|it| it.at < due.start) {
            let by = early.at + CHECK;
            let is_let_go = match story.state_of(socket) {
                Some(state) => state.retired().at <= by,
                None => socket.catch_ups().all(|(_, to)| to <= by + TIME_TO_LEAVE),
            };
            let is_disturbed = story.is_disturbed(socket.began().at..=early.at);
            socket.ensure(
                is_let_go || is_disturbed,
                "told of a drain too early, which makes a loop",
            );
        }

        let Some(state) = story.state_of(socket) else {
            continue;
        };
        // The notice waits while the user works and might retry, and then for the next check.
        let must_be_told = |(moment, to): &(Moment, Time)| {
            let since = to.saturating_sub(DRAIN_NOTICE / 3 + CHECK + story.slack());
            *to > due.end.max(state.began().at) + story.slack()
                && *moment < state.retired()
                && !story.worked(socket.who().user, since, *moment)
                && !story.is_disturbed(socket.began().at..=*to)
        };
        if let Some((moment, _)) = socket.catch_ups().find(must_be_told) {
            socket.ensure(notice.is_some_and(|it| it < moment), "not told of a drain");
        }
    }
}

pub fn work(story: &Story, drain: Drain) {
    let exited = story.when(Fact::Exited(drain.node)).unwrap();
    for state in story.states_on(drain) {
        let user = state.who().user;
        for start in state.each(|done| *done == Done::WorkBegan) {
            let since = start.at.saturating_sub(story.slack());
            let holds = start.at <= drain.began || story.worked(user, since, start);
            let is_disturbed = story.is_disturbed(start.at..=start.at);
            state.ensure(holds || is_disturbed, "a drain took new work");
        }
        if let Some((_, CloseReason::ShuttingDown)) = state.disconnected() {
            let closed = state.retired();
            let in_time = closed.at >= drain.began + DRAIN_NOTICE;
            let holds = in_time || has_asked_to_go(story, drain, user, closed);
            state.ensure(holds, "closed without notice");
            let mut work = story.work_of(user);
            let is_cut =
                work.any(|it| it.start().at + story.slack() < closed.at && *it.end() > closed);
            let is_disturbed = story.is_disturbed(closed.at..=closed.at);
            state.ensure(!is_cut || is_disturbed, "a drain cut work in progress");
        }
        let holds = state.dropped() < exited || story.is_disturbed(exited.at..=exited.at);
        state.ensure(holds, "the server exited with a connection left");
    }
}
