//! What a store needs to know of a step, and what the room takes from the store's answer.

use super::{Effect, Member, Room};
use crate::osu::multiplayer::{
    referee::types::Report,
    store::{History, Lineup, Listing, Saved},
    types::{Event, Role, RoomState},
};

/// What the store said of the input that is being handled.
#[derive(Clone, Debug, Default)]
pub(in crate::osu::multiplayer) enum StoreAnswer {
    /// The room chooses its own ids and times.
    #[default]
    NotAsked,
    Saved(Saved),
    /// The room leaves undone what needs the store, until [`Input::Retry`](super::Input::Retry).
    Failed,
}

/// What a step changes in the store.
pub(in crate::osu::multiplayer) struct Changes {
    pub history: Vec<History>,
    /// The provisional id of a new item.
    pub appended: Option<i64>,
    rows_changed: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        !self.rows_changed && self.appended.is_none() && self.history.is_empty()
    }
}

impl Room {
    /// What the effects that are not yet taken change. `item` was the current item before them.
    pub fn changes(&self, item: i64) -> Changes {
        let anyone_finished = (self.effects.0).contains(&Effect::Announce(Event::ResultsReady));
        let (mut history, mut appended, mut rows_changed) = (Vec::new(), None, false);
        for effect in &self.effects.0 {
            match effect {
                Effect::Admit(user) => history.push(History::Joined(*user)),
                Effect::Close(user) => {
                    history.push(user.map_or(History::Lapsed, History::Disbanded))
                }
                Effect::Dismiss(user) if self.members.is_empty() && self.tournament.is_none() => {
                    history.push(History::Disbanded(*user));
                }
                Effect::Announce(event) => match event {
                    Event::UserLeft(user) => history.push(History::Left(user.user_id)),
                    Event::UserKicked(user) => history.push(History::Kicked(user.user_id)),
                    Event::HostChanged(user) => history.push(History::HostChanged(*user)),
                    Event::LoadRequested => history.push(History::GameStarted(item, self.lineup())),
                    Event::RoomStateChanged(RoomState::Open) if anyone_finished => {
                        history.push(History::GameCompleted(item));
                    }
                    Event::RoomStateChanged(RoomState::Open) => {
                        history.push(History::GameAborted(item));
                    }
                    Event::PlaylistItemAdded(item) => appended = Some(item.id),
                    Event::PlaylistItemChanged(_)
                    | Event::PlaylistItemRemoved(_)
                    | Event::SettingsChanged(_) => rows_changed = true,
                    _ => {}
                },
                _ => {}
            }
        }
        Changes {
            history,
            appended,
            rows_changed,
        }
    }

    pub fn listing(&self) -> Listing {
        match self.lapses_at() {
            Some(at) => Listing::Lapsing(at.saturating_duration_since(self.now.instant)),
            None if self.members.is_empty() && !self.awaits_players() => Listing::Ended,
            None => Listing::Open,
        }
    }

    pub(super) fn has_store_failed(&self) -> bool {
        matches!(self.answer, StoreAnswer::Failed)
    }

    /// Gives the one item of a new room the id that it has in the store.
    pub fn set_first_item_id(&mut self, id: i64) {
        if let Some(entry) = self.playlist.first_mut() {
            entry.item.id = id;
            (self.settings.playlist_item_id, self.last_item_id) = (id, id);
        }
    }

    /// Whether the room has left something undone because the store failed.
    pub fn needs_retry(&self) -> bool {
        let is_stalled = self.ranked.as_ref().is_some_and(|game| game.is_stalled);
        (self.has_run_out() || is_stalled) && !self.members.is_empty()
    }

    /// Takes every member out of a room that cannot go on.
    pub fn close(&mut self) {
        (self.ranked, self.tournament) = (None, None);
        for member in std::mem::take(&mut self.members) {
            let id = member.user.user_id;
            if member.user.role == Role::Referee {
                let removed = Report::RefereeRemoved { user_id: id };
                self.effects.0.push(Effect::Report(Some(id), removed));
            }
            self.effects.tell(id, Event::UserKicked(member.user));
            self.effects.0.push(Effect::Dismiss(id));
        }
    }

    fn lineup(&self) -> Lineup {
        let team = |member: &Member| Some((member.user.user_id, member.team()?));
        let teams = self.members.iter().filter_map(team);
        Lineup {
            match_type: self.settings.match_type,
            teams: self.has_teams().then(|| teams.collect()),
            slots: self.slots.clone(),
        }
    }
}
