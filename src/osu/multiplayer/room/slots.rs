//! Teams, slots and the lock on both.

use super::{Member, Outcome, Room};
use crate::osu::{
    multiplayer::{
        refusal::Refusal,
        types::{
            Event, MatchRoomState, MatchType, MatchUserState, Role, Seating, Team, TeamChoice,
        },
    },
    wire::OrNil,
};

const RED: i32 = 0;
const BLUE: i32 = 1;

impl Member {
    pub(super) fn team(&self) -> Option<i32> {
        let MatchUserState::TeamVersus(choice) = self.user.match_state.0.as_ref()?;
        Some(choice.team_id)
    }
}

impl Room {
    pub(super) fn match_state(&self) -> MatchRoomState {
        let mut seating = Seating {
            teams: None,
            locked: self.locked,
            slots: self.slots.clone(),
        };
        if !self.has_teams() {
            return MatchRoomState::Standard(seating);
        }
        let teams = [(RED, "Team Red"), (BLUE, "Team Blue")].map(|(id, name)| Team {
            id,
            name: name.to_owned(),
        });
        seating.teams = Some(teams.into());
        MatchRoomState::TeamVersus(seating)
    }

    pub(super) fn place_newcomer(&mut self, id: i32) {
        if self.has_teams() {
            self.set_team(id, self.smaller_team());
        }
        if self.slots.is_some() {
            self.take_slot(id);
            self.announce_seating();
        }
    }

    pub(super) fn free_slot(&mut self, id: i32) {
        if self.slots.is_some() {
            self.vacate_slot(id);
            self.announce_seating();
        }
    }

    /// Unlocks the room and assigns every slot and team again, as a new match type needs.
    pub(super) fn rebuild_seating(&mut self) {
        let ids = self.member_ids();
        self.locked = false;
        self.slots = self.settings.max_participants.map(|limit| {
            let slots = 0..usize::from(limit);
            slots.map(|slot| ids.get(slot).copied()).collect()
        });
        self.announce_seating();
        for id in ids {
            self.set_team(id, self.smaller_team());
        }
    }

    pub(super) fn resize_slots(&mut self) {
        let limit = self.settings.max_participants.map(usize::from);
        let mut without_slot = Vec::new();
        match (limit, &mut self.slots) {
            (None, _) => self.slots = None,
            (Some(limit), None) => {
                self.slots = Some(vec![None; limit]);
                without_slot = self.member_ids();
            }
            (Some(limit), Some(slots)) => {
                without_slot.extend(slots.iter().skip(limit).flatten());
                slots.resize(limit, None);
            }
        }
        for id in without_slot {
            self.take_slot(id);
        }
        self.announce_seating();
    }

    pub(super) fn change_slot(&mut self, caller: i32, slot: u8) -> Outcome {
        Refusal::SlotsLocked.when(self.locked)?;
        self.check_slot(slot)?;
        self.move_to_slot(caller, slot);
        Ok(())
    }

    pub(super) fn check_slot(&self, slot: u8) -> Outcome {
        let slots = self.slots.as_ref().ok_or(Refusal::NoSlots)?;
        let occupant = slots.get(usize::from(slot)).ok_or(Refusal::NoSuchSlot)?;
        Refusal::SlotTaken.when(occupant.is_some())
    }

    pub(super) fn move_to_slot(&mut self, id: i32, slot: u8) {
        self.vacate_slot(id);
        self.take_slot_from(slot.into(), id);
        self.announce_seating();
    }

    pub(super) fn change_team(&mut self, caller: i32, team: i32) -> Outcome {
        if self.has_teams() {
            Refusal::TeamsLocked.when(self.locked)?;
            Refusal::NoSuchTeam.when(!matches!(team, RED | BLUE))?;
            self.set_team(caller, Some(team));
        }
        Ok(())
    }

    pub(super) fn set_lock(&mut self, caller: i32, locked: bool) -> Outcome {
        self.require_host(caller)?;
        if self.locked != locked {
            self.locked = locked;
            self.announce_seating();
        }
        Ok(())
    }

    pub(super) fn has_teams(&self) -> bool {
        self.settings.match_type == MatchType::TeamVersus
    }

    /// The smaller team; on a tie, that of the member who has been here longest.
    fn smaller_team(&self) -> Option<i32> {
        let teams = || self.members.iter().filter_map(Member::team);
        let longest_present = teams().next().unwrap_or(RED);
        let size = |team| teams().filter(|&other| other == team).count();
        let candidates = [RED, BLUE].into_iter().filter(|_| self.has_teams());
        candidates.min_by_key(|&team| (size(team), team != longest_present))
    }

    /// A referee has no team.
    pub(super) fn set_team(&mut self, id: i32, team: Option<i32>) {
        let state = OrNil(team.map(|team_id| MatchUserState::TeamVersus(TeamChoice { team_id })));
        if let Ok((member, effects)) = self.member_mut(id)
            && member.user.role == Role::Player
        {
            member.user.match_state = state.clone();
            effects.announce(Event::MatchUserStateChanged(id, state));
        }
    }

    /// Puts a member in the first free slot. Blue players prefer the second half of the slots.
    fn take_slot(&mut self, id: i32) {
        let slots = self.slots.as_deref().unwrap_or_default();
        let half = slots.len() / 2;
        let is_blue = self.member(id).is_ok_and(|it| it.team() == Some(BLUE));
        let blue_has_space = slots.iter().skip(half).take(half).any(Option::is_none);
        self.take_slot_from(if is_blue && blue_has_space { half } else { 0 }, id);
    }

    fn take_slot_from(&mut self, first: usize, id: i32) {
        let mut slots = self.slots.iter_mut().flatten().skip(first);
        if let Some(free) = slots.find(|slot| slot.is_none()) {
            *free = Some(id);
        }
    }

    fn vacate_slot(&mut self, id: i32) {
        for slot in self.slots.iter_mut().flatten() {
            slot.take_if(|occupant| *occupant == id);
        }
    }

    pub(super) fn member_ids(&self) -> Vec<i32> {
        self.users().map(|user| user.user_id).collect()
    }

    fn announce_seating(&mut self) {
        let state = self.match_state();
        self.effects.announce(Event::MatchRoomStateChanged(state));
    }
}
