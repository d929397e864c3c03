//! What changes in a cluster: how far a fault excuses the other checks, and the two checks that
//! take the place of stricter ones. docs/cluster.md states these limits.

use std::ops::RangeInclusive;

use super::order::{board_changes, board_events};
use super::{State, Story};
use crate::history::{Done, Fact, Fault, Seen, Time};

/// The few trips to Redis and back that one step can take.
const ROUND_TRIPS: Time = 100;
/// A node repeats a request that a fault has lost after this long.
pub const LOST_REQUEST: Time = 5_250;
/// A node whose link is back reconnects and resynchronises within this.
const RECONNECT: Time = 500;
/// A node looks for a missing shard this often.
const SHARD_SEARCH: Time = 500;
/// A node takes Redis for full until it has had room for 3 s, at its next look.
const ROOM_AGAIN: Time = 4_000 + RECONNECT;
/// A node that does not come back is declared dead within this.
const DEATH: Time = 7_000 + RECONNECT;
/// The longest cleanup: of a call and a hook that hang, and then of entities that do not answer.
const CLEANUP: Time = 6_000;
/// A lease lasts 6 s from its last renewal, which may be a second before the fault.
const EARLIEST_DEATH: Time = 5_000 - ROUND_TRIPS;

impl Story<'_> {
    /// Each fault, from when it struck until the cluster must have got over it.
    fn outages(&self) -> impl Iterator<Item = (RangeInclusive<Time>, Fault, Option<usize>)> {
        self.faults.iter().map(|(moment, fault, node)| {
            let mut later = self.history[moment.index..].iter();
            let mut ended = || later.find(|it| it.fact == Fact::OutageEnded).unwrap().at;
            let ends = match fault {
                Fault::RedisCutOff | Fault::RedisSilent | Fault::NodeFrozen | Fault::SlotsMoved => {
                    ended() + RECONNECT
                }
                Fault::ShardAway => ended() + SHARD_SEARCH + RECONNECT,
                Fault::RedisFull => ended() + ROOM_AGAIN,
                _ => moment.at + DEATH,
            };
            (moment.at..=ends, *fault, *node)
        })
    }

    /// Whether an outage overlaps this time. On one server none ever does.
    pub(super) fn is_disturbed(&self, time: RangeInclusive<Time>) -> bool {
        self.is_disturbed_by(time, |_, _| true)
    }

    pub(super) fn is_disturbed_by(
        &self,
        time: RangeInclusive<Time>,
        wanted: impl Fn(Fault, Option<usize>) -> bool,
    ) -> bool {
        (self.outages()).any(|(it, fault, node)| {
            it.start() <= time.end() && time.start() <= it.end() && wanted(fault, node)
        })
    }

    /// How much longer than on one server a step may take.
    pub(super) fn slack(&self) -> Time {
        if self.plan.is_cluster { ROUND_TRIPS } else { 0 }
    }

    /// Whether the others may have given up on a node that still has its connections.
    pub(super) fn may_have_lost_a_lease(&self, at: Time) -> bool {
        let since = at.saturating_sub(EARLIEST_DEATH);
        self.is_disturbed(since..=since) && self.is_disturbed(at.saturating_sub(CLEANUP)..=at)
    }
}

/// Once a successor is served, its predecessor runs no call, even on a node that was cut off and
/// has yet to clean it up. Only a fault lets a command that it sent earlier reach a table after
/// that.
pub fn no_call_after_a_successor(story: &Story) {
    for state in &story.states {
        let began = state.began();
        let is_harmless = |done: &Done| match done {
            Done::Commanded => story.is_disturbed(began.at..=began.at),
            Done::Retired | Done::Disconnected(_) => true,
            _ => done.is_cleanup(),
        };
        for old in story.predecessors_of(state) {
            let holds = old.after(began).all(is_harmless);
            old.ensure(holds, "a call took effect after its successor was served");
        }
    }
}

/// Posters on different nodes may interleave, and resynchronising repeats posts. But a watcher
/// hears each poster's changes in order, and outside an outage it has heard the latest.
pub fn boards_converge(story: &Story) {
    for (socket, state) in story.pairs() {
        let Some(joined) = state.when(&Done::Watching) else {
            continue;
        };
        let on_this_hub = |poster: &&State| poster.who().hub == state.who().hub;
        for poster in story.states.iter().filter(on_this_hub) {
            let changes = board_changes(poster);
            let position = |(moment, event): (_, &Seen)| {
                Some((moment, changes.iter().position(|(_, it)| it == event)?))
            };
            let heard = Vec::from_iter(board_events(socket).into_iter().filter_map(position));
            let is_shown = |position: usize| changes[position].1.is_event("Post");
            // A node that others took for dead is given a farewell early, and may come back.
            let posts = heard.iter().map(|it| it.1).filter(|it| is_shown(*it));
            socket.ensure(posts.is_sorted(), "a post came after a later one");

            for (moment, to) in socket.catch_ups() {
                let settled = to.saturating_sub(ROUND_TRIPS);
                let is_settled = |at: Time| !(settled..=moment.at).contains(&at);
                let is_calm = joined.at < settled
                    && moment < state.retired()
                    && changes.iter().all(|(made, _)| is_settled(made.at))
                    && !story.is_disturbed(settled..=moment.at)
                    && !is_leaving(poster, moment.at);
                let due = changes.iter().rposition(|(made, _)| *made < moment);
                let got = heard.iter().rfind(|it| it.0 < moment).map(|it| it.1);
                let holds = due.filter(|it| is_shown(*it)) == got.filter(|it| is_shown(*it));
                socket.ensure(holds || !is_calm, "a board is out of date");
            }
        }
    }
}

/// A poster that was taken for dead has had its farewell before its own cleanup ends.
fn is_leaving(poster: &State, at: Time) -> bool {
    (poster.retired().at..=poster.dropped().at).contains(&at)
}
