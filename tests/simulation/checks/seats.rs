//! The promises about places at tables.

use oneseat::CloseReason::{self, Banned, ClientClosed, Displaced, Kicked, Rejected};

use super::{Story, replaces};
use crate::history::Seated;
use crate::probe::HOLD_TIME;

/// A new connection finds the seats of those that it replaced given up, or given back to it.
pub fn handed_over(story: &Story) {
    for state in &story.states {
        let (who, began) = (state.who(), state.began());
        if story.is_disturbed(began.at..=began.at) {
            continue;
        }
        for (seat, taker) in story.seats_of(who.user) {
            if seat.began() > began || seat.ended() < began || !replaces(who, taker) {
                continue;
            }
            let latest = seat.facts.iter().rfind(|(moment, _)| *moment < began);
            let holds = match (seat.taken().1, taker.instance == who.instance) {
                (false, _) => false,
                (true, true) => *latest.unwrap().1 == Seated::Back,
                // Its end was in the table's mailbox before anything of the successor's.
                (true, false) => seat.ended().at == began.at,
            };
            seat.ensure(
                holds,
                "a successor was served before a seat was handed over",
            );
        }
    }
}

/// A dropped link is not a departure, and a seat is held for the hold time: no more, no less.
pub fn held(story: &Story) {
    let ends_at_once = |why: &CloseReason| matches!(why, Displaced | Kicked | Banned);
    for seat in &story.seats {
        let ended = seat.ended();
        for ((since, before), (now, fact)) in seat.facts.iter().zip(&seat.facts[1..]) {
            let is_calm = !story.is_disturbed(since.at..=now.at);
            let holds = match (before, fact) {
                (_, Seated::Lost) => story.is_disturbed(ended.at..=ended.at),
                (_, Seated::Departed(why)) if ends_at_once(why) => true,
                (Seated::Away, Seated::Departed(_)) => now.at >= since.at + HOLD_TIME,
                (_, Seated::Departed(why)) => {
                    !seat.taken().1 || matches!(why, ClientClosed | Rejected)
                }
                _ => true,
            };
            seat.ensure(holds, "a seat was not held");
            let is_late = **before == Seated::Away && now.at > since.at + HOLD_TIME + 1;
            seat.ensure(!(is_late && is_calm), "a seat was held too long");
        }
    }
}
