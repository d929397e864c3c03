//! Puts a [`Room`] in an actor of its own: supplies its time and dice, and carries out its effects.

mod ranked;
mod stored;

use std::{sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::ranked::TaskLog;
use self::stored::{Journal, Lag};
use super::{
    MultiplayerHub, RefereeHub, Shared,
    command::{Command, Reply},
    is_servers_fault, limits,
    matchmaking::{Matchmaking, store::MatchKey},
    pacing,
    referee::{command::RefereeCommand, types::Report},
    refusal::Refusal,
    room::{Effect, Input, Now, Room, StoreAnswer},
    store::{RoomKey, RoomRecord},
    types::{Event, RoomUser},
    user_id,
};
use crate::{
    CloseReason, Ending, Entity, EntityId, Hub, HubError, Members, Restored, SavedEntity,
    ServerHandle, TokenBucket, UserId,
    osu::{pacing::wire_size, user_number},
};

type RoomMembers<'a> = Members<'a, MultiplayerHub>;

/// About how many bytes the SignalR message adds around an event.
const ENVELOPE_BYTES: usize = 32;

/// Reads both clocks, and draws a number, for a room.
pub(super) fn now() -> Now {
    Now {
        instant: Instant::now(),
        date: SystemTime::now(),
        luck: rand::random(),
    }
}

/// Whether a node has this room. Asking also has it restored, if its node has died.
pub(crate) async fn is_running(server: &ServerHandle, room: u64) -> Result<bool, HubError> {
    let asked = server.ask::<RoomEntity>(EntityId(room), Command::Nothing);
    Ok(asked.await?.is_some())
}

/// What is saved of a room.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    id: EntityId,
    room: Room,
    /// Whether the room's host has yet to send the first command.
    is_new: bool,
    /// `None` if rooms are not stored.
    journal: Option<Journal>,
    ranked: Option<TaskLog>,
}

impl State {
    pub(super) fn new(id: EntityId, room: Room) -> Self {
        Self {
            id,
            room,
            is_new: true,
            journal: None,
            ranked: None,
        }
    }

    pub(super) fn stored(key: RoomKey, channel_id: i32, room: Room) -> Self {
        Self {
            journal: Some(Journal::new(key, channel_id)),
            ..Self::new(EntityId(key.id), room)
        }
    }

    pub(super) fn ranked(mut self, key: MatchKey) -> Self {
        (self.is_new, self.ranked) = (false, Some(TaskLog::new(key)));
        self
    }
}

pub(super) struct RoomEntity {
    state: State,
    record: Option<Arc<dyn RoomRecord>>,
    matchmaking: Option<Matchmaking>,
    lag: Lag,
    /// When to try again what needs the store.
    retry_at: Option<Instant>,
    /// Whether the scores of a ranked round are being read.
    reads_scores: bool,
    /// Counts the bytes that each member is sent.
    output: TokenBucket,
    /// The user whose command last changed the timer. What the timer announces counts against that
    /// user's rate limit, or they could avoid the limit with countdowns of no length.
    timer_set_by: Option<i32>,
    /// Bytes that timers announced, to be counted with the next command of `timer_set_by`.
    uncounted_bytes: usize,
}

impl SavedEntity for RoomEntity {
    type State = State;

    fn state(&self) -> &State {
        &self.state
    }

    fn restore(mut state: State, shared: &Shared) -> Self {
        state.room.mods = shared.mods.clone();
        let stored = shared.rooms.as_ref().zip(state.journal.as_ref());
        Self {
            record: stored.map(|(store, journal)| store.record(journal.key)),
            matchmaking: shared.matchmaking.clone(),
            state,
            lag: Lag::None,
            retry_at: None,
            reads_scores: false,
            output: pacing::OUTPUT,
            timer_set_by: None,
            uncounted_bytes: 0,
        }
    }

    fn restored(&mut self, how: Restored, members: &mut RoomMembers<'_>) {
        let crashed = how.crashed;
        if crashed {
            self.repeat_tasks(members);
            let room = self.state.room.snapshot();
            for user in room.users {
                let record = self.record.as_ref();
                record.inspect(|it| it.join_chat(user.user_id, &room.settings.password));
            }
        }
        let _ = self.step(Input::Restored { crashed }, now(), members);
    }
}

impl Entity for RoomEntity {
    const KIND: &'static str = "room";

    type Hub = MultiplayerHub;
    type Command = Command;
    type Reply = Reply;

    fn handle(
        &mut self,
        caller: &UserId,
        command: Command,
        members: &mut RoomMembers<'_>,
    ) -> Result<Reply, HubError> {
        let now = now();
        Refusal::RoomBusy.when(self.output.take(0, now.instant) > pacing::allowance(&command))?;
        let caller = user_number(caller)?;
        let input = if std::mem::take(&mut self.state.is_new) {
            Input::Open(caller)
        } else {
            Input::Command(caller, command)
        };
        self.step(input, now, members)
    }

    /// The server only starts a ranked room, and asks whether a room exists.
    fn handle_server(
        &mut self,
        _: Command,
        members: &mut RoomMembers<'_>,
    ) -> Result<Reply, HubError> {
        self.carry_out_tasks(members);
        Ok(Reply::Done)
    }

    fn departed(
        &mut self,
        user: &UserId,
        hub: &str,
        reason: CloseReason,
        members: &mut RoomMembers<'_>,
    ) {
        let input = user_number(user).map(|user| match hub {
            RefereeHub::NAME => Input::Command(user, Command::Referee(RefereeCommand::Leave)),
            _ if is_servers_fault(reason) => Input::Lost(user),
            _ => Input::Command(user, Command::Leave),
        });
        // Leaving is never refused, and a member's id has been read as a number before.
        let _ = input.and_then(|input| self.step(input, now(), members));
    }

    fn outlives_members(&self) -> bool {
        let room = &self.state.room;
        room.awaits_players() || room.awaits_scores() || room.lapses_at().is_some()
    }

    fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.retry_at, self.state.room.next_deadline()];
        deadlines.into_iter().flatten().min()
    }

    fn timer(&mut self, members: &mut RoomMembers<'_>) {
        let now = now();
        let input = if self.retry_at.take_if(|at| *at <= now.instant).is_some() {
            self.plan_retry();
            Input::Retry
        } else {
            Input::Timer
        };
        // Neither input is ever refused.
        let _ = self.step(input, now, members);
    }

    fn draining(&mut self, deadline: Instant, members: &mut RoomMembers<'_>) {
        let _ = self.step(Input::Drain(deadline), now(), members);
    }

    fn summary(&self) -> impl Serialize {
        let (name, state) = (&self.state.room.settings().name, self.state.room.state());
        let mut summary = serde_json::json!({ "name": name, "state": format!("{state:?}") });
        if let Some(referees) = self.state.room.referees() {
            summary["referees"] = serde_json::json!(referees);
        }
        summary
    }

    async fn ended(self, _: Ending) {
        self.store_end().await;
    }
}

impl RoomEntity {
    /// Runs an input on the room, and carries out its effects.
    fn apply(
        &mut self,
        input: Input,
        now: Now,
        answer: StoreAnswer,
        members: &mut RoomMembers<'_>,
    ) -> Result<Reply, HubError> {
        let (caller, room) = (input.caller(), &mut self.state.room);
        let (deadline, item) = (room.own_deadline(), room.settings().playlist_item_id);
        let is_stored = !matches!(answer, StoreAnswer::Failed);
        let mut reply = room.run(input, now, answer)?;
        if !is_stored {
            self.postpone(self.state.room.changes(item).history);
        }
        self.plan_retry();
        let mut announced = self.carry_out_effects(members);
        self.carry_out_tasks(members);
        if caller.is_none() {
            self.uncounted_bytes += announced;
            return Ok(reply);
        }
        if reply == Reply::Done && self.timer_set_by == caller {
            announced += std::mem::take(&mut self.uncounted_bytes);
        }
        if self.state.room.own_deadline() != deadline {
            self.timer_set_by = caller;
        }
        match &mut reply {
            Reply::Room(room) => {
                let channel_id = self.state.journal.as_ref().map_or(0, |it| it.channel_id);
                (room.room_id, room.channel_id) = (self.state.id.0.cast_signed(), channel_id);
            }
            Reply::Done => reply = Reply::Announced(announced),
            _ => {}
        }
        Ok(reply)
    }

    /// The caller is a game or a referee's tool, and is admitted on that hub alone.
    fn admit(&self, user_id: i32, members: &mut RoomMembers<'_>) {
        // Should the room be lost, a kick is the one event that takes the game out of it.
        members.admit_caller(Event::UserKicked(RoomUser {
            user_id,
            ..RoomUser::default()
        }));
        let if_lost = Report::RefereeRemoved { user_id }.in_room(self.state.id.0.cast_signed());
        members.on::<RefereeHub>().admit_caller(if_lost);
    }

    /// Carries out the room's effects, and returns about how many bytes each member was sent.
    fn carry_out_effects(&mut self, members: &mut RoomMembers<'_>) -> usize {
        let record = self.record.as_deref();
        let mut announced = 0;
        for effect in self.state.room.take_effects() {
            match effect {
                Effect::Announce(event) => {
                    announced += ENVELOPE_BYTES + wire_size(&event).min(limits::QUEUE_BYTES);
                    members.send_all(event);
                }
                Effect::Tell(user, event) => members.send([&user_id(user)], event),
                Effect::Admit(user_id) => {
                    self.admit(user_id, members);
                    record
                        .inspect(|it| it.join_chat(user_id, &self.state.room.settings().password));
                }
                Effect::Report(user, report) => {
                    let event = report.in_room(self.state.id.0.cast_signed());
                    let mut referees = members.on::<RefereeHub>();
                    match user {
                        Some(user) => referees.send([&user_id(user)], event),
                        None => referees.send_all(event),
                    }
                }
                Effect::AttachCaller(user) => self.admit(user, members),
                Effect::DetachGame(user) => members.remove(&user_id(user)),
                Effect::Close(None) => {}
                Effect::Dismiss(user) | Effect::Close(Some(user)) => {
                    members.remove(&user_id(user));
                    members.on::<RefereeHub>().remove(&user_id(user));
                    record.inspect(|it| it.leave_chat(user));
                }
            }
        }
        let bytes = announced.try_into().unwrap_or(u32::MAX);
        self.output.take(bytes, Instant::now());
        announced
    }
}
