//! The promises about who is let in: each second-login policy, and bans.

use oneseat::{CloseReason, SecondLogin};

use super::{Moment, Socket, State, Story};
use crate::history::{BANNED, Done, Fact, Fault, Ordered, SECOND_LOGIN, SHUTTING_DOWN, Seen, Time};

pub fn refusals_have_a_cause(story: &Story) {
    for socket in &story.sockets {
        let Some((refused, reason)) = socket.refusal() else {
            continue;
        };
        let (who, since) = (
            socket.who(),
            socket.began().at.saturating_sub(story.slack()),
        );
        let ordered = |order| story.when(Fact::User(who.user, order));
        let has_cause = match reason {
            SHUTTING_DOWN => story
                .when(Fact::DrainBegan(who.node))
                .is_some_and(|it| it < refused),
            BANNED => {
                ordered(Ordered::BanAsked).is_some_and(|it| it < refused)
                    && ordered(Ordered::LiftConfirmed).is_none_or(|it| it.at >= since)
            }
            SECOND_LOGIN => may_be_kept_out(story, socket, since, refused),
            _ => false,
        };
        socket.ensure(has_cause || story.is_disturbed(since..=refused.at), reason);
    }
}

fn may_be_kept_out(story: &Story, socket: &Socket, since: Time, until: Moment) -> bool {
    let who = socket.who();
    let is_rival = |other: &Socket| {
        other.who().instance != who.instance && story.may_be_present(other, since, until.at)
    };
    let has_work = (story.work_of(who.user)).any(|it| *it.start() < until && it.end().at >= since);
    match story.plan.second_login {
        SecondLogin::Refuse => has_work || story.sockets_of(who.user).any(is_rival),
        SecondLogin::RefuseIfBusy => has_work || !story.knows_states(),
        _ => false,
    }
}

impl Story<'_> {
    /// Whether the server may have had this socket's connection at some point between two times.
    pub(super) fn may_be_present(&self, socket: &Socket, since: Time, until: Time) -> bool {
        let came = socket.when(&Seen::SentHandshake);
        let went = self.state_of(socket).map(State::dropped);
        came.is_some_and(|came| came.at <= until && socket.refusal().is_none())
            && went.is_none_or(|went| went.at >= since)
    }
}

/// Only a fault, or work that began after the newcomer asked, lets a policy's owner be displaced.
pub fn a_refused_login_changes_nothing(story: &Story) {
    for state in &story.states {
        let Some((_, CloseReason::Displaced)) = state.disconnected() else {
            continue;
        };
        let (who, displaced) = (state.who(), state.retired());
        let asked_before = |work: Moment| {
            story.sockets_of(who.user).any(|other| {
                let is_newer = story
                    .state_of(other)
                    .is_none_or(|it| it.began() > displaced);
                other.who().instance != who.instance
                    && is_newer
                    && other.refusal().is_none_or(|it| it.1 != SECOND_LOGIN)
                    && other
                        .when(&Seen::SentHandshake)
                        .is_some_and(|it| it.at <= work.at)
            })
        };
        let holds = match story.plan.second_login {
            SecondLogin::Refuse => false,
            SecondLogin::RefuseIfBusy => {
                (state.work()).all(|it| *it.end() < displaced || asked_before(*it.start()))
            }
            _ => true,
        };
        let is_disturbed = story.is_disturbed(state.began().at..=displaced.at);
        state.ensure(holds || is_disturbed, "displaced against the policy");
    }
}

/// Once a ban is confirmed, its user starts nothing. Only a node that cannot hear of it yet is
/// excused, and every node while Redis is being restored.
pub fn a_ban_holds(story: &Story) {
    for state in &story.states {
        let who = state.who();
        let ordered = |order| story.when(Fact::User(who.user, order));
        let (Some(from), Some(to)) = (ordered(Ordered::BanConfirmed), ordered(Ordered::LiftAsked))
        else {
            continue;
        };
        let is_deaf = |fault, node: Option<usize>| match fault {
            Fault::RedisSilent | Fault::NodeFrozen => node == Some(who.node),
            _ => node.is_none(),
        };
        let mut starts = state.each(|it| matches!(it, Done::Connecting(_) | Done::CallBegan(_)));
        let holds = starts.all(|it| {
            it.at <= from.at + story.slack()
                || it > to
                || story.is_disturbed_by(it.at..=it.at, is_deaf)
        });
        state.ensure(holds, "a banned user was served");
    }
}
