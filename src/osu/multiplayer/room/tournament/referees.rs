//! The commands of referees' tools.

use std::time::Duration;

use super::{Effect, Outcome, Room, Tournament};
use crate::osu::multiplayer::{
    command::{Proposal, Reply},
    referee::command::{RefereeCommand, RefereeError::*},
    referee::types::{Move, Report, SettingsEdit},
    refusal::Refusal,
    room::{countdowns::Kind, items::Entry},
    types::{Event, Role, Settings, UserState},
};

/// How many referees and bans a room keeps.
const MAX_LISTED: usize = 1024;

impl Tournament {
    pub(super) fn handle_referee(
        &mut self,
        room: &mut Room,
        caller: i32,
        command: RefereeCommand,
    ) -> Outcome<Reply> {
        if command.is_for_host() {
            NotHost.when(caller != room.host || self.banned.contains(&caller))?;
        } else {
            NotReferee.when(!self.referees.contains(&caller))?;
        }
        let has_joined = room.is_referee(caller);
        match command {
            RefereeCommand::Describe => return Ok(room.description()),
            RefereeCommand::Join => return self.join(room, caller),
            RefereeCommand::Invite { user, is_connected } => {
                Banned.when(self.banned.contains(&user))?;
                NotConnected.when(!is_connected)?;
                return room.invitation();
            }
            RefereeCommand::Leave if has_joined => {
                room.detach_game(caller);
                self.remove(room, caller, Event::UserLeft);
                self.last_report = Some(Report::RefereeRemoved { user_id: caller });
            }
            RefereeCommand::Leave => {}
            RefereeCommand::Close => self.close(room, caller),
            RefereeCommand::Kick(user) => {
                NoSuchUser.when(room.member(user).is_err())?;
                Refusal::KickingReferee.when(room.is_referee(user))?;
                self.kick(room, caller, user);
            }
            RefereeCommand::Ban(user) => {
                OnSelf.when(user == caller)?;
                Refusal::ListFull.when(self.banned.len() >= MAX_LISTED)?;
                self.kick(room, caller, user);
                self.referees.remove(&user);
                self.banned.insert(user);
                self.last_report = Some(Report::UserBanned {
                    banned_user_id: user,
                    banning_user_id: caller,
                });
            }
            RefereeCommand::AddReferee {
                user,
                is_restricted,
            } => {
                Banned.when(self.banned.contains(&user))?;
                Restricted.when(is_restricted)?;
                Refusal::ListFull.when(self.referees.len() >= MAX_LISTED)?;
                self.referees.insert(user);
                self.last_report = Some(Report::RefereeAdded { user_id: user });
            }
            RefereeCommand::RemoveReferee(user) => {
                OnSelf.when(user == caller)?;
                NoSuchUser.when(!self.referees.remove(&user))?;
                if room.is_referee(user) {
                    self.kick(room, caller, user);
                }
                self.last_report = Some(Report::RefereeRemoved { user_id: user });
            }
            RefereeCommand::Roll(request) => {
                NoSuchUser.when(!has_joined)?;
                room.roll(caller, request)?;
            }
            command => room.as_host(caller, |room| {
                room.run_for_referee(caller, has_joined, command)
            })?,
        }
        Ok(Reply::Done)
    }

    /// A referee who has joined may do so again, through another connection.
    fn join(&mut self, room: &mut Room, user: i32) -> Outcome<Reply> {
        if room.is_referee(user) {
            room.effects.0.push(Effect::AttachCaller(user));
        } else {
            CannotJoin.when(room.is_full() || room.member(user).is_ok())?;
            self.admit(room, user, Role::Referee);
        }
        Ok(room.description())
    }

    /// The caller leaves last, and hears nothing of it.
    fn close(&mut self, room: &mut Room, caller: i32) {
        (self.is_closed, self.lapses_at) = (true, None);
        self.referees.clear();
        for user in room.member_ids().into_iter().filter(|user| *user != caller) {
            self.kick(room, caller, user);
        }
        room.detach_game(caller);
        room.members.clear();
        room.effects.0.push(Effect::Close(Some(caller)));
    }
}

impl Room {
    /// Runs a command by the room's own rules, after the checks that give tools numbered errors.
    fn run_for_referee(
        &mut self,
        caller: i32,
        has_joined: bool,
        command: RefereeCommand,
    ) -> Outcome {
        let require_joined = || Refusal::NoSuchMember.when(!has_joined);
        match command {
            RefereeCommand::ChangeSettings(edit) => {
                WrongRoomState.when(!self.is_open())?;
                self.change_settings(caller, edited(self.settings.clone(), edit))
            }
            RefereeCommand::AddItem(proposal) => {
                self.check_referees_item(&proposal)?;
                require_joined()?;
                self.add_item(caller, proposal)
            }
            RefereeCommand::EditItem(proposal) => {
                self.check_referees_item(&proposal)?;
                require_joined()?;
                self.edit_item(caller, proposal)
            }
            RefereeCommand::RemoveItem(id) => {
                let is_last =
                    !self.entry(id).ok_or(NoSuchItem)?.item.expired && self.queue().count() == 1;
                WrongRoomState
                    .when(id == self.settings.playlist_item_id && (is_last || !self.is_open()))?;
                require_joined()?;
                self.remove_item(caller, id)
            }
            RefereeCommand::Move(request) => self.move_user(request),
            RefereeCommand::SetLock(locked) => {
                NoSuchUser.when(!has_joined)?;
                self.set_lock(caller, locked)
            }
            RefereeCommand::Start(countdown) => self.start_for_referee(caller, countdown),
            RefereeCommand::StopCountdown => {
                let running = self.countdowns.find(|it| it.kind == Kind::MatchStart);
                self.cancel_countdown(caller, running.ok_or(NoCountdown)?.id)
            }
            RefereeCommand::Abort => {
                WrongRoomState.when(self.is_open())?;
                self.abort_match(caller)
            }
            _ => Ok(()),
        }
    }

    fn check_referees_item(&self, proposal: &Proposal) -> Outcome {
        let error = match Entry::check(proposal.clone(), self.host, &self.mods) {
            Ok(_) => return Ok(()),
            Err(Refusal::ItemRulesetMismatch) => RulesetMismatch,
            Err(Refusal::FreestyleWithAllowedMods) => FreestyleWithAllowedMods,
            Err(refusal @ Refusal::ItemTooLarge) => return Err(refusal),
            Err(mods) => BadMods(mods.to_string()),
        };
        Err(error.into())
    }

    /// The lock does not bind referees. If the team is refused, the slot stays as it was too.
    fn move_user(&mut self, request: Move) -> Outcome {
        let (user_id, slot, team) = (request.user_id, request.slot, request.team);
        NoSuchUser.when(self.member(user_id).is_err())?;
        slot.map(|slot| self.check_slot(slot)).transpose()?;
        if team.is_some() {
            WrongMatchType.when(!self.has_teams())?;
            Refusal::RefereeOnTeam.when(self.is_referee(user_id))?;
        }
        if let Some(slot) = slot {
            self.move_to_slot(user_id, slot);
        }
        if let Some(team) = team {
            self.set_team(user_id, Some(team as i32));
        }
        Ok(())
    }

    /// With nobody ready, the item is finished unplayed.
    fn start_for_referee(&mut self, caller: i32, countdown: Option<i32>) -> Outcome {
        WrongRoomState.when(!self.is_open())?;
        if let Some(seconds) = countdown {
            let seconds = u64::try_from(seconds).map_err(|_| Refusal::BadCountdown)?;
            return self.count_down(caller, Duration::from_secs(seconds).into());
        }
        Refusal::StartingPlayedItem.when(!self.has_item_to_play())?;
        match self.count(UserState::Ready) {
            0 => self.finish_item(),
            _ => self.begin_loading(),
        }
        Ok(())
    }
}

fn edited(settings: Settings, edit: SettingsEdit) -> Settings {
    Settings {
        name: edit.name.unwrap_or(settings.name),
        password: edit.password.unwrap_or(settings.password),
        match_type: edit
            .r#type
            .map_or(settings.match_type, |kind| (kind as i32).into()),
        max_participants: edit
            .max_participants
            .map_or(settings.max_participants, |limit| {
                (limit != 0).then_some(limit)
            }),
        ..settings
    }
}
