//! Members' states, and the room's way from the lobby through loading and play to the results.

use super::{Effects, Member, Outcome, Room, countdowns::Kind};
use crate::osu::multiplayer::{
    limits,
    refusal::Refusal,
    types::{
        AbortReason, Availability, DownloadState, Event, Role, RoomState,
        UserState::{self, *},
    },
};

/// Whether a change that a member asks for takes effect. Some are ignored rather than refused,
/// because an honest client's call can cross the server's own change.
fn takes_effect(old: UserState, new: UserState) -> Outcome<bool> {
    match (old, new) {
        (_, Undefined(_)) => Err(Refusal::Unexpected("an undefined user state")),
        _ if old == new => Ok(false),
        (Ready | FinishedPlay | Results | Spectating, Idle)
        | (Idle, Ready)
        | (WaitingForLoad, Loaded)
        | (Loaded, ReadyForGameplay)
        | (Playing, FinishedPlay)
        | (Idle | Ready, Spectating) => Ok(true),
        (_, Idle) => Ok(false),
        (_, Loaded | ReadyForGameplay) if !old.is_in_game() => Ok(false),
        _ => Err(Refusal::BadStateChange(old, new)),
    }
}

impl Member {
    pub(super) fn set_availability(&mut self, new: Availability, effects: &mut Effects) {
        let user = &mut self.user;
        if user.availability != new {
            user.availability = new;
            effects.announce(Event::UserBeatmapAvailabilityChanged(user.user_id, new));
        }
    }

    fn set_vote(&mut self, voted: bool, effects: &mut Effects) {
        if self.user.voted_to_skip_intro != voted {
            self.user.voted_to_skip_intro = voted;
            effects.announce(Event::UserVotedToSkipIntro(self.user.user_id, voted));
        }
    }

    fn time_out(&mut self, effects: &mut Effects) {
        self.enter(Idle, effects);
        let aborted = Event::GameplayAborted(AbortReason::LoadTookTooLong);
        effects.tell(self.user.user_id, aborted);
    }
}

impl Room {
    pub(super) fn change_state(&mut self, caller: i32, new: UserState) -> Outcome {
        if !takes_effect(self.member(caller)?.user.state, new)? {
            return Ok(());
        }
        Refusal::NothingToReadyFor.when(new == Ready && !self.has_item_to_play())?;
        let (member, effects) = self.member_mut(caller)?;
        member.enter(new, effects);
        self.finishers += usize::from(new == FinishedPlay);
        if new == Spectating && !self.is_open() {
            self.effects.tell(caller, Event::LoadRequested);
        }
        self.advance();
        Ok(())
    }

    pub(super) fn change_availability(&mut self, caller: i32, mut new: Availability) -> Outcome {
        if let DownloadState::Undefined(_) = new.state {
            return Err(Refusal::Unexpected("an undefined download state"));
        }
        // JSON cannot hold NaN or infinity.
        new.download_progress.take_if(|it| !it.is_finite());
        let (member, effects) = self.member_mut(caller)?;
        member.set_availability(new, effects);
        Ok(())
    }

    pub(super) fn start_match(&mut self, caller: i32) -> Outcome {
        self.require_host(caller)?;
        let host_state = self.member(caller)?.user.state;
        Refusal::HostNotReady.when(!matches!(host_state, Ready | Spectating))?;
        self.start_for_ready_members()
    }

    pub(super) fn start_for_ready_members(&mut self) -> Outcome {
        Refusal::NobodyReady.when(self.count(Ready) == 0)?;
        Refusal::AlreadyStarted.when(!self.is_open())?;
        Refusal::StartingPlayedItem.when(!self.has_item_to_play())?;
        self.begin_loading();
        Ok(())
    }

    pub(super) fn abort_gameplay(&mut self, caller: i32) -> Outcome {
        let (member, effects) = self.member_mut(caller)?;
        Refusal::NoGameplayToAbort.when(!member.user.state.is_in_game())?;
        member.enter(Idle, effects);
        self.advance();
        Ok(())
    }

    pub(super) fn abort_match(&mut self, caller: i32) -> Outcome {
        self.require_host(caller)?;
        Refusal::NoMatchToAbort.when(self.is_open())?;
        for member in &mut self.members {
            member.enter(Idle, &mut self.effects);
        }
        let aborted = Event::GameplayAborted(AbortReason::HostAbortedTheMatch);
        self.effects.announce(aborted);
        self.advance();
        Ok(())
    }

    pub(super) fn vote_to_skip_intro(&mut self, caller: i32) -> Outcome {
        let (member, effects) = self.member_mut(caller)?;
        Refusal::NothingToSkip.when(!member.user.state.is_in_game())?;
        member.set_vote(true, effects);
        self.count_skip_votes();
        Ok(())
    }

    pub(super) fn count_skip_votes(&mut self) {
        let players = self.users().filter(|user| user.state == Playing);
        let votes = players.filter(|user| user.voted_to_skip_intro).count();
        if votes * 2 > self.count(Playing) {
            self.effects.announce(Event::VoteToSkipIntroPassed);
        }
    }

    /// Moves the room to its next state if nobody is left to wait for.
    pub(super) fn advance(&mut self) {
        match self.state {
            RoomState::Open => self.count_down_automatically(),
            RoomState::WaitingForLoad if self.count(WaitingForLoad) + self.count(Loaded) == 0 => {
                self.end_loading();
            }
            RoomState::Playing if self.count(Playing) == 0 => self.end_play(),
            RoomState::Playing if self.finishers > self.count(Playing) => {
                let soon = (self.now.instant + limits::STRAGGLING).into();
                self.play_deadline = self.play_deadline.map(|deadline| deadline.min(soon));
            }
            _ => {}
        }
    }

    pub(super) fn begin_loading(&mut self) {
        self.stop_countdown(Kind::MatchStart);
        for member in &mut self.members {
            member.set_vote(false, &mut self.effects);
        }
        for member in &mut self.members {
            let has_beatmap = member.user.availability.state == DownloadState::LocallyAvailable;
            let plays = member.user.role == Role::Player;
            if plays && has_beatmap && matches!(member.user.state, Ready | Idle) {
                member.enter(WaitingForLoad, &mut self.effects);
            }
        }
        self.enter(RoomState::WaitingForLoad);
        self.effects.announce(Event::LoadRequested);
        self.start_countdown(Kind::ForceGameplayStart, limits::LOADING);
        self.advance();
    }

    pub(super) fn end_loading(&mut self) {
        self.stop_countdown(Kind::ForceGameplayStart);
        for member in &mut self.members {
            match member.user.state {
                Loaded | ReadyForGameplay => {
                    member.enter(Playing, &mut self.effects);
                    let id = member.user.user_id;
                    self.effects.tell(id, Event::GameplayStarted);
                }
                WaitingForLoad => member.time_out(&mut self.effects),
                _ => {}
            }
        }
        if self.count(Playing) > 0 {
            self.enter(RoomState::Playing);
        } else {
            self.enter(RoomState::Open);
            self.finish_item();
        }
    }

    pub(super) fn cut_off_players(&mut self) {
        for member in &mut self.members {
            if member.user.state == Playing {
                member.time_out(&mut self.effects);
            }
        }
        self.end_play();
    }

    fn end_play(&mut self) {
        let anyone_finished = self.count(FinishedPlay) > 0;
        for member in &mut self.members {
            if member.user.state == FinishedPlay {
                member.enter(Results, &mut self.effects);
            }
        }
        self.enter(RoomState::Open);
        if anyone_finished {
            self.effects.announce(Event::ResultsReady);
        }
        self.finish_item();
    }

    fn enter(&mut self, state: RoomState) {
        self.state = state;
        self.finishers = 0;
        self.play_deadline =
            (state == RoomState::Playing).then(|| (self.now.instant + limits::PLAY).into());
        self.effects.announce(Event::RoomStateChanged(state));
    }
}
