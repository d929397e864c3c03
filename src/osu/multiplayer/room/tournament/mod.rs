//! A tournament room: referees run it, its host stays when they leave, and it outlives its members.
//!
//! A [`Tournament`] stands in front of a [`Room`], as a ranked match does. It holds the rights and
//! the bans, and lets a referee use the room's own rules as if they were its host. This file has
//! what games send, `referees` what tools send, and `reports` what tools are told.

mod referees;
mod reports;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Effect, Input, NO_HOST, Outcome, Room};
use crate::Deadline;
use crate::osu::multiplayer::{
    command::{Command, Reply},
    referee::types::{CountdownKind, Report},
    refusal::Refusal,
    types::{Event, MatchRequest, Password, Role, RoomUser, UserState},
};

/// How long an empty room waits for somebody to join.
const EMPTY_TIMEOUT: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tournament {
    /// Who has rights, whether or not they have joined.
    referees: BTreeSet<i32>,
    banned: BTreeSet<i32>,
    /// When the room ends, while it is empty.
    lapses_at: Option<Deadline>,
    is_closed: bool,
    /// The kind of each running countdown that referees know of, by its id.
    countdowns: BTreeMap<i32, CountdownKind>,
    /// A report to send after all others that the current input causes.
    #[serde(skip)]
    last_report: Option<Report>,
}

/// What the room's entity uses.
impl Room {
    /// Turns a room that has just been opened into a tournament room, with its host as a referee.
    pub fn make_tournament(&mut self) {
        self.members
            .iter_mut()
            .for_each(|host| host.user.role = Role::Referee);
        self.tournament = Some(Box::new(Tournament {
            referees: [self.host].into(),
            ..Tournament::default()
        }));
    }

    /// Who has rights to the room.
    pub fn referees(&self) -> Option<&BTreeSet<i32>> {
        Some(&self.tournament.as_ref()?.referees)
    }

    /// When the room ends unless somebody joins, if it is an empty tournament room.
    pub fn lapses_at(&self) -> Option<Instant> {
        self.tournament.as_ref()?.lapses_at.map(Into::into)
    }

    fn is_referee(&self, user: i32) -> bool {
        self.member(user)
            .is_ok_and(|member| member.user.role == Role::Referee)
    }

    /// Runs one of the room's rules as if `user` were its host.
    fn as_host<T>(&mut self, user: i32, rule: impl FnOnce(&mut Self) -> T) -> T {
        let host = std::mem::replace(&mut self.host, user);
        let outcome = rule(self);
        self.host = host;
        outcome
    }

    /// Takes a referee's game out of the room. They stay a member.
    fn detach_game(&mut self, referee: i32) {
        if let Ok((member, effects)) = self.member_mut(referee) {
            effects.tell(referee, Event::UserKicked(member.user.clone()));
            effects.0.push(Effect::DetachGame(referee));
        }
    }
}

impl Tournament {
    pub(super) fn run(&mut self, room: &mut Room, input: Input) -> Outcome<Reply> {
        let (item, first_effect) = (room.settings.playlist_item_id, room.effects.0.len());
        let caller = input.caller().unwrap_or(NO_HOST);
        let outcome = match input {
            Input::Command(_, command) => self.handle(room, caller, command),
            Input::Lost(_) => self.handle(room, caller, Command::Leave),
            other => room.run_standard(other),
        };
        self.report(room, first_effect, caller, item);
        if self.lapses_at.is_some_and(|at| *at <= room.now.instant) {
            self.lapses_at = None;
            self.referees.clear();
            room.effects.0.push(Effect::Close(None));
        }
        outcome
    }

    fn handle(&mut self, room: &mut Room, caller: i32, command: Command) -> Outcome<Reply> {
        let is_referee = room.is_referee(caller);
        match command {
            Command::Referee(command) => return self.handle_referee(room, caller, command),
            Command::Join(password) => return self.join_game(room, caller, &password),
            Command::Invite if room.member(caller).is_ok() => {
                Refusal::NoRoomForInvitee.when(room.is_full())?;
                let password = room.settings.password.clone();
                let banned = self.banned.iter().copied().collect();
                return Ok(Reply::InvitationExcept(password, banned));
            }
            Command::Leave if is_referee => room.detach_game(caller),
            Command::Leave => self.remove(room, caller, Event::UserLeft),
            Command::Kick(target) if is_referee || caller == room.host => {
                Refusal::KickingSelf.when(target == caller)?;
                Refusal::KickingReferee.when(room.is_referee(target))?;
                Refusal::Unexpected("the user to kick is not in the room")
                    .when(room.member(target).is_err())?;
                self.kick(room, caller, target);
            }
            Command::TransferHost(target) if is_referee => {
                room.as_host(caller, |room| room.transfer_host(caller, target))?;
                room.host = target;
            }
            Command::StartMatch if is_referee => {
                let host = room.member(room.host).map(|host| host.user.state);
                let is_ready = matches!(host, Ok(UserState::Ready | UserState::Spectating));
                Refusal::HostNotReady.when(!is_ready && !self.referees.contains(&room.host))?;
                room.start_for_ready_members()?;
            }
            command if is_referee => {
                refuse_taking_part(room, caller, &command)?;
                let mut reply = room.as_host(caller, |room| room.handle(caller, command))?;
                if let Reply::Room(described) = &mut reply {
                    described.host = room.host();
                }
                return Ok(reply);
            }
            command => return room.handle(caller, command),
        }
        Ok(Reply::Done)
    }

    /// A referee who has joined may enter with the game too, and acts there as that same member.
    fn join_game(&mut self, room: &mut Room, user: i32, password: &Password) -> Outcome<Reply> {
        let is_referee = room.is_referee(user);
        Refusal::AlreadyInRoom.when(!is_referee && room.member(user).is_ok())?;
        Refusal::RoomFull.when(self.banned.contains(&user) || (!is_referee && room.is_full()))?;
        room.check_password(user, password)?;
        if is_referee {
            room.effects.0.push(Effect::AttachCaller(user));
        } else {
            self.admit(room, user, Role::Player);
        }
        let mut described = room.snapshot();
        if let Some(host) = &mut described.host
            && room.member(host.user_id).is_err()
            && self.referees.contains(&host.user_id)
        {
            host.role = Role::Referee;
        }
        Ok(Reply::Room(described.into()))
    }

    fn admit(&mut self, room: &mut Room, user_id: i32, role: Role) {
        self.lapses_at = None;
        room.admit(user_id, role);
    }

    fn kick(&mut self, room: &mut Room, caller: i32, target: i32) {
        let Ok((member, effects)) = room.member_mut(target) else {
            return;
        };
        effects.tell(target, Event::UserKicked(member.user.clone()));
        let kicked = Report::UserKicked {
            kicked_user_id: target,
            kicking_user_id: caller,
        };
        effects.0.push(Effect::Report(Some(target), kicked));
        self.remove(room, target, Event::UserKicked);
    }

    /// Nobody succeeds a host who leaves, and the room goes on when it is empty.
    fn remove(&mut self, room: &mut Room, user: i32, departure: fn(RoomUser) -> Event) {
        let Ok(leaver) = room.member(user).map(|member| member.user.clone()) else {
            return;
        };
        room.as_host(NO_HOST, |room| room.remove(user, departure));
        if room.members.is_empty() && !self.is_closed {
            self.lapses_at = Some((room.now.instant + EMPTY_TIMEOUT).into());
            room.free_slot(user);
            room.advance();
            room.effects.announce(departure(leaver));
        }
    }
}

/// A referee watches, and takes no part in the match.
fn refuse_taking_part(room: &Room, referee: i32, command: &Command) -> Outcome {
    let is_idle = room.member(referee)?.user.state == UserState::Idle;
    match command {
        Command::ChangeState(UserState::Ready) if is_idle => Err(Refusal::RefereePlaying),
        Command::ChangeStyle(_) => Err(Refusal::RefereeCannot("set their own style")),
        Command::ChangeMods(_) => Err(Refusal::RefereeCannot("set their own mods")),
        Command::VoteToSkipIntro => Err(Refusal::RefereeCannot("vote to skip")),
        Command::Request(MatchRequest::ChangeTeam(_)) if room.has_teams() => {
            Refusal::TeamsLocked.when(room.locked)?;
            Err(Refusal::RefereeOnTeam)
        }
        _ => Ok(()),
    }
}
