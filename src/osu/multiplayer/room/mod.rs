//! A room's rules as a plain state machine: a command or a timer goes in, and effects come out.
//! The room reads no clock and draws no random number; its caller passes in both. Each submodule
//! holds one subject.
//!
//! Every rule checks first and changes afterwards, so a refused command leaves no trace.

mod countdowns;
mod input;
mod items;
mod membership;
mod mods;
mod play;
mod playlist;
pub(crate) mod ranked;
mod settings;
mod slots;
mod styles;
mod tournament;
mod updates;

use std::{sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::{countdowns::Countdowns, items::Entry, membership::Guesses};
pub(super) use self::{input::Input, updates::StoreAnswer};
use super::{
    command::{Command, Proposal, Reply},
    limits,
    referee::{command::RefereeError, types::Report},
    refusal::Refusal,
    types::{
        Countdown, CountdownId, Event, MatchEvent, MatchRequest, Role, RollRequest, RollResult,
        RoomState, RoomUser, Settings, Snapshot, Started, UserState,
    },
};
use crate::Deadline;
use crate::osu::{Beatmap, ModTable, wire::OrNil};

type Outcome<T = ()> = Result<T, Refusal>;

/// No user has this id, so nobody may do what only a host may.
const NO_HOST: i32 = 0;

/// The moment at which an input arrives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Now {
    /// The monotonic time, for deadlines.
    pub instant: Instant,
    /// The time of day, for the dates that clients show.
    pub date: SystemTime,
    /// A random number, in case the input is a roll.
    pub luck: u64,
}

/// Something for the room's actor to do. Their order is part of the protocol.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Effect {
    /// Send this to every member.
    Announce(Event),
    /// Send this to one member.
    Tell(i32, Event),
    /// From here on, this user is a member.
    Admit(i32),
    /// From here on, this user is no longer a member.
    Dismiss(i32),
    /// Send this to one referee's tools, or with `None`, to those of all.
    Report(Option<i32>, Report),
    /// The caller's connection joins those of this referee, who is a member already.
    AttachCaller(i32),
    /// This referee's game is no longer in the room, though they are.
    DetachGame(i32),
    /// This referee has closed the room, or with `None`, it has been empty for too long.
    Close(Option<i32>),
}

#[derive(Clone, Debug, Default)]
struct Effects(Vec<Effect>);

impl Effects {
    fn announce(&mut self, event: Event) {
        self.0.push(Effect::Announce(event));
    }

    fn tell(&mut self, user: i32, event: Event) {
        self.0.push(Effect::Tell(user, event));
    }

    fn announce_start(&mut self, countdown: Countdown) {
        let started = MatchEvent::CountdownStarted(Started { countdown });
        self.announce(Event::Match(started));
    }

    fn announce_stop(&mut self, id: i32) {
        let stopped = MatchEvent::CountdownStopped(CountdownId { id });
        self.announce(Event::Match(stopped));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Member {
    user: RoomUser,
    /// The facts about `user.beatmap_id`, to check it again when the current item changes.
    beatmap: Option<Beatmap>,
}

impl Member {
    fn enter(&mut self, state: UserState, effects: &mut Effects) {
        self.user.state = state;
        effects.announce(Event::UserStateChanged(self.user.user_id, state));
    }
}

/// A multiplayer room.
///
/// After each [`run`](Self::run), carry out [`take_effects`](Self::take_effects) and set a timer
/// for [`next_deadline`](Self::next_deadline).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Room {
    state: RoomState,
    settings: Settings,
    /// In the order in which they joined.
    members: Vec<Member>,
    host: i32,
    locked: bool,
    slots: Option<Vec<Option<i32>>>,
    /// In the order of their ids. It always holds the current item.
    playlist: Vec<Entry>,
    last_item_id: i64,
    /// Whether a host-only queue that runs out gets its last item again.
    repeats_last_item: bool,
    /// What the store said of the input that is being handled.
    #[serde(skip)]
    answer: StoreAnswer,
    /// A restored room must be given this again.
    #[serde(skip)]
    pub mods: Arc<ModTable>,
    countdowns: Countdowns,
    /// When those who are still playing are cut off.
    play_deadline: Option<Deadline>,
    /// How many have finished this play, whatever they did afterwards.
    finishers: usize,
    #[serde(skip)]
    guesses: Guesses,
    /// The mode that stands in front of the room, if any. The room's own rules never read these.
    ranked: Option<Box<ranked::RankedMatch>>,
    tournament: Option<Box<tournament::Tournament>>,
    /// The time of the input that is being handled.
    #[serde(skip, default = "super::entity::now")]
    now: Now,
    #[serde(skip)]
    effects: Effects,
}

impl Room {
    /// A room whose one member is `host`. Nothing is announced.
    pub(super) fn open(
        host: i32,
        settings: Settings,
        playlist: Vec<Proposal>,
        mods: Arc<ModTable>,
        now: Now,
    ) -> Outcome<Self> {
        settings::check(&settings)?;
        // The website has a lower limit of its own, and is asked next.
        let is_possible = |limit| (2..=limits::MEMBERS).contains(&usize::from(limit));
        Refusal::BadParticipantLimit(limits::MEMBERS)
            .when(!settings.max_participants.is_none_or(is_possible))?;
        let mut room = Self::empty(host, settings, mods, now);
        room.fill_playlist(playlist)?;
        room.rebuild_seating();
        room.admit(host, Role::Player);
        room.effects = Effects(vec![Effect::Admit(host)]);
        Ok(room)
    }

    fn empty(host: i32, settings: Settings, mods: Arc<ModTable>, now: Now) -> Self {
        Self {
            state: RoomState::Open,
            settings,
            members: Vec::new(),
            host,
            locked: false,
            slots: None,
            playlist: Vec::new(),
            last_item_id: 0,
            repeats_last_item: true,
            answer: StoreAnswer::NotAsked,
            mods,
            countdowns: Countdowns::default(),
            play_deadline: None,
            finishers: 0,
            guesses: Guesses::default(),
            ranked: None,
            tournament: None,
            now,
            effects: Effects::default(),
        }
    }

    /// Refuses a referee's tool, and a stranger who is not joining or leaving.
    fn check_caller(&self, caller: i32, command: &Command) -> Outcome {
        match command {
            Command::Join(_) | Command::Leave => Ok(()),
            Command::Referee(command) if command.is_for_host() => Err(RefereeError::NotHost.into()),
            Command::Referee(_) => Err(RefereeError::NotReferee.into()),
            _ => self.member(caller).map(drop),
        }
    }

    fn handle(&mut self, caller: i32, command: Command) -> Outcome<Reply> {
        self.check_caller(caller, &command)?;
        match command {
            Command::Join(password) => return self.join(caller, &password),
            Command::Describe => return Ok(self.description()),
            Command::Invite => return self.invitation(),
            Command::Nothing => {}
            Command::Leave => self.remove(caller, Event::UserLeft),
            Command::Kick(target) => self.kick(caller, target)?,
            Command::TransferHost(target) => self.transfer_host(caller, target)?,
            Command::ChangeSettings(settings) => self.change_settings(caller, settings)?,
            Command::ChangeState(state) => self.change_state(caller, state)?,
            Command::ChangeAvailability(new) => self.change_availability(caller, new)?,
            Command::StartMatch => self.start_match(caller)?,
            Command::AbortGameplay => self.abort_gameplay(caller)?,
            Command::AbortMatch => self.abort_match(caller)?,
            Command::VoteToSkipIntro => self.vote_to_skip_intro(caller)?,
            Command::Request(request) => self.request(caller, request)?,
            Command::AddItem(proposal) => self.add_item(caller, proposal)?,
            Command::EditItem(proposal) => self.edit_item(caller, proposal)?,
            Command::RemoveItem(id) => self.remove_item(caller, id)?,
            Command::ChangeStyle(style) => self.change_style(caller, style)?,
            Command::ChangeMods(mods) => self.change_mods(caller, mods)?,
            Command::DiscardCards(_)
            | Command::PlayCard(_)
            | Command::SkipStage
            | Command::Referee(_) => {
                return Err(Refusal::Unexpected("the call is for another kind of room"));
            }
        }
        Ok(Reply::Done)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.own_deadline(), self.stage_deadline(), self.lapses_at()];
        deadlines.into_iter().flatten().min()
    }

    /// The next deadline, without those of the room's mode.
    pub(super) fn own_deadline(&self) -> Option<Instant> {
        let deadlines = self.countdowns.deadlines().chain(self.play_deadline);
        deadlines.min().map(Into::into)
    }

    fn handle_timer(&mut self) {
        self.expire_countdowns();
        if self.play_deadline.is_some_and(|at| *at <= self.now.instant) {
            self.cut_off_players();
        }
    }

    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects.0)
    }

    pub(super) fn state(&self) -> RoomState {
        self.state
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    fn description(&self) -> Reply {
        Reply::Room(Box::new(self.snapshot()))
    }

    /// The whole room, but for its own id and its chat's, which the entity fills in.
    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            state: self.state,
            settings: self.settings.clone(),
            users: self.users().cloned().collect(),
            host: self.host(),
            match_state: OrNil(Some(self.match_state())),
            playlist: self.playlist.iter().map(|it| it.item.clone()).collect(),
            active_countdowns: self.countdowns.as_of(self.now.instant),
            ..Snapshot::default()
        }
    }

    fn request(&mut self, caller: i32, request: MatchRequest) -> Outcome {
        match request {
            MatchRequest::ChangeTeam(choice) => self.change_team(caller, choice.team_id),
            MatchRequest::ChangeSlot(choice) => self.change_slot(caller, choice.slot_id),
            MatchRequest::SetLockState(lock) => self.set_lock(caller, lock.locked),
            MatchRequest::StartMatchCountdown(length) => self.count_down(caller, length.duration),
            MatchRequest::StopCountdown(countdown) => self.cancel_countdown(caller, countdown.id),
            MatchRequest::Roll(request) => self.roll(caller, request),
            MatchRequest::Matchmaking(_) | MatchRequest::RankedPlay(_) => Ok(()),
        }
    }

    fn roll(&mut self, user_id: i32, request: RollRequest) -> Outcome {
        let max = request.max.unwrap_or(100);
        Refusal::BadRoll.when(!(2..=100).contains(&max))?;
        let rolled = RollResult {
            user_id,
            max,
            result: (self.now.luck % u64::from(max)) as u32 + 1,
        };
        self.effects
            .announce(Event::Match(MatchEvent::Roll(rolled)));
        Ok(())
    }

    /// A tournament room keeps a host who has left, and the game needs one all the same.
    fn host(&self) -> Option<RoomUser> {
        let absent = RoomUser {
            user_id: self.host,
            ..RoomUser::default()
        };
        let host = self.member(self.host).map_or(absent, |it| it.user.clone());
        (self.host != NO_HOST).then_some(host)
    }

    fn is_open(&self) -> bool {
        self.state == RoomState::Open
    }

    fn require_host(&self, caller: i32) -> Outcome {
        Refusal::NotHost.when(caller != self.host)
    }

    fn users(&self) -> impl Iterator<Item = &RoomUser> {
        self.members.iter().map(|member| &member.user)
    }

    fn count(&self, state: UserState) -> usize {
        self.users().filter(|user| user.state == state).count()
    }

    fn member(&self, id: i32) -> Outcome<&Member> {
        let mut members = self.members.iter();
        let member = members.find(|member| member.user.user_id == id);
        member.ok_or(Refusal::NotInRoom)
    }

    /// A member to change, together with the effects, so that the change can be announced.
    fn member_mut(&mut self, id: i32) -> Outcome<(&mut Member, &mut Effects)> {
        let mut members = self.members.iter_mut();
        let member = members.find(|member| member.user.user_id == id);
        Ok((member.ok_or(Refusal::NotInRoom)?, &mut self.effects))
    }
}
