//! The host's settings, and the reset that follows a change to what members agreed to play.

use std::mem;

use super::{
    Outcome, Room,
    countdowns::{self, Kind},
};
use crate::osu::multiplayer::{
    limits,
    refusal::Refusal,
    types::{Availability, Event, MatchType, QueueMode, Settings, UserState},
};

/// What changed, which decides how much members must confirm again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reset {
    /// Members have to get ready again.
    SameBeatmap,
    /// Members also have to say again whether they have the beatmap.
    NewBeatmap,
}

pub(super) fn check(settings: &Settings) -> Outcome {
    let Settings { name, password, .. } = settings;
    match settings.match_type {
        MatchType::HeadToHead | MatchType::TeamVersus => {}
        MatchType::Undefined(_) => return Err(Refusal::Unexpected("an undefined match type")),
        _ => return Err(Refusal::BadMatchType),
    }
    if let QueueMode::Undefined(_) = settings.queue_mode {
        return Err(Refusal::Unexpected("an undefined queue mode"));
    }
    Refusal::BadName.when(name.trim().is_empty() || name.chars().count() > limits::NAME_CHARS)?;
    Refusal::PasswordTooLong.when(password.0.chars().count() > limits::PASSWORD_CHARS)?;
    countdowns::length(settings.auto_start_duration).map(drop)
}

impl Room {
    pub(super) fn change_settings(&mut self, caller: i32, mut new: Settings) -> Outcome {
        self.require_host(caller)?;
        Refusal::SettingsDuringPlay.when(!self.is_open())?;
        check(&new)?;
        // A room that was made with a higher limit may keep it.
        if new.max_participants != self.settings.max_participants
            && let Some(limit) = new.max_participants.map(usize::from)
        {
            Refusal::BadParticipantLimit(limits::PARTICIPANTS)
                .when(!(2..=limits::PARTICIPANTS).contains(&limit))?;
            Refusal::LimitBelowMembers.when(limit < self.members.len())?;
        }
        new.playlist_item_id = self.settings.playlist_item_id;
        if new == self.settings {
            return Ok(());
        }

        let old = mem::replace(&mut self.settings, new);
        if old.match_type != self.settings.match_type {
            self.rebuild_seating();
        }
        if old.queue_mode != self.settings.queue_mode {
            self.apply_queue_mode();
        }
        if old.max_participants != self.settings.max_participants {
            self.resize_slots();
        }
        self.reset(Reset::SameBeatmap);
        self.announce_settings();
        self.advance();
        Ok(())
    }

    pub(super) fn announce_settings(&mut self) {
        let settings = self.settings.clone();
        self.effects.announce(Event::SettingsChanged(settings));
    }

    pub(super) fn reset(&mut self, reset: Reset) {
        self.revalidate_choices();
        for member in &mut self.members {
            if member.user.state == UserState::Ready {
                member.enter(UserState::Idle, &mut self.effects);
            }
        }
        if reset == Reset::NewBeatmap {
            for member in &mut self.members {
                member.set_availability(Availability::default(), &mut self.effects);
            }
        }
        self.stop_countdown(Kind::MatchStart);
    }
}
