//! Tells referees, in their own shapes, what the room has told the games.

use super::{Effect, Room, Tournament};
use crate::osu::multiplayer::{
    referee::types::{CountdownKind, Report, State, Team, status},
    types::{Countdown, Event, MatchEvent, RollResult, RoomState, UserState},
};

impl Tournament {
    /// Puts a report after each new announcement that has one. `caller` caused them, and `item` was
    /// the current item before.
    pub(super) fn report(&mut self, room: &mut Room, first_effect: usize, caller: i32, item: i64) {
        let effects = room.effects.0.split_off(first_effect);
        let has_results = effects.contains(&Effect::Announce(Event::ResultsReady));
        let to_referees = |report| Effect::Report(None, report);
        for effect in effects {
            let report = match &effect {
                Effect::Announce(Event::RoomStateChanged(RoomState::Open)) if !has_results => {
                    Some(Report::MatchAborted {
                        playlist_item_id: item,
                    })
                }
                Effect::Announce(event) => self.translate(event.clone(), room, caller, item),
                _ => None,
            };
            room.effects.0.push(effect);
            room.effects.0.extend(report.map(to_referees));
        }
        let last = self.last_report.take();
        room.effects.0.extend(last.map(to_referees));
    }

    fn translate(
        &mut self,
        event: Event,
        room: &Room,
        caller: i32,
        playlist_item_id: i64,
    ) -> Option<Report> {
        use UserState::{FinishedPlay, Idle, Playing, Ready, Spectating};
        Some(match event {
            Event::UserJoined(user) => Report::UserJoined {
                user_id: user.user_id,
            },
            Event::UserLeft(user) => Report::UserLeft {
                user_id: user.user_id,
            },
            Event::UserKicked(user) => Report::UserKicked {
                kicked_user_id: user.user_id,
                kicking_user_id: caller,
            },
            Event::SettingsChanged(settings) => Report::RoomSettingsChanged {
                name: settings.name,
                password: settings.password,
                r#type: settings.match_type.into(),
                playlist_item_id: settings.playlist_item_id,
                max_participants: settings.max_participants,
            },
            Event::MatchRoomStateChanged(state) => Report::MatchStateChanged {
                state: State::of(&state)?,
            },
            Event::PlaylistItemAdded(item) => Report::PlaylistItemAdded {
                playlist_item: item.into(),
            },
            Event::PlaylistItemChanged(item) => Report::PlaylistItemChanged {
                playlist_item: item.into(),
            },
            Event::PlaylistItemRemoved(playlist_item_id) => {
                Report::PlaylistItemRemoved { playlist_item_id }
            }
            Event::UserStateChanged(
                user_id,
                state @ (Idle | Ready | Playing | FinishedPlay | Spectating),
            ) => Report::UserStatusChanged {
                user_id,
                status: status(state),
            },
            Event::UserModsChanged(user_id, mods) => Report::UserModsChanged { user_id, mods },
            Event::UserStyleChanged {
                user_id,
                beatmap_id,
                ruleset_id,
            } => Report::UserStyleChanged {
                user_id,
                beatmap_id,
                ruleset_id,
            },
            Event::MatchUserStateChanged(user_id, state) => Report::UserTeamChanged {
                user_id,
                team: Team::of(&state)?,
            },
            Event::Match(event) => self.translate_match_event(event)?,
            Event::LoadRequested => match_started(room, playlist_item_id),
            Event::ResultsReady => Report::MatchCompleted { playlist_item_id },
            _ => return None,
        })
    }

    fn translate_match_event(&mut self, event: MatchEvent) -> Option<Report> {
        Some(match event {
            MatchEvent::Roll(RollResult {
                user_id,
                max,
                result,
            }) => Report::RollCompleted {
                user_id,
                max,
                result,
            },
            MatchEvent::CountdownStarted(started) => {
                let (r#type, remaining) = match started.countdown {
                    Countdown::MatchStart(remaining) => (CountdownKind::MatchStart, remaining),
                    Countdown::ServerShuttingDown(remaining) => {
                        (CountdownKind::ServerShuttingDown, remaining)
                    }
                    _ => return None,
                };
                self.countdowns.insert(remaining.id, r#type);
                let seconds = remaining.time_remaining.to_duration()?.as_secs_f64();
                Report::CountdownStarted {
                    countdown_id: remaining.id,
                    seconds,
                    r#type,
                }
            }
            MatchEvent::CountdownStopped(stopped) => Report::CountdownStopped {
                countdown_id: stopped.id,
                r#type: self.countdowns.remove(&stopped.id)?,
            },
            MatchEvent::RankedPlay(_) => return None,
        })
    }
}

fn match_started(room: &Room, playlist_item_id: i64) -> Report {
    let teams = room
        .users()
        .filter_map(|user| Some((user.user_id, Team::of(&user.match_state)?)));
    let slots = |slots: &Vec<Option<i32>>| {
        slots
            .iter()
            .enumerate()
            .filter_map(|(slot, user)| Some(((*user)?, slot)))
            .collect()
    };
    Report::MatchStarted {
        playlist_item_id,
        r#type: room.settings.match_type.into(),
        teams: room.has_teams().then(|| teams.collect()),
        slots: room.slots.as_ref().map(slots),
    }
}
