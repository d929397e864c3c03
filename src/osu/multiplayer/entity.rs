//! Puts a [`Room`] in an actor of its own: reads the clock for it, and carries out its effects.

use tokio::time::Instant;

use super::{
    MultiplayerHub,
    command::{Command, Reply},
    limits,
    room::{Effect, Room},
    types::{Event, RoomUser},
    user_id,
};
use crate::{
    Entity, EntityId, HubError, Members, UserId,
    osu::{pacing::wire_size, user_number},
};

/// What a message adds to an event.
const ENVELOPE_BYTES: usize = 32;

pub(super) struct RoomEntity {
    id: EntityId,
    room: Room,
    /// Whose command moved the timer last. Their next one pays for what the timer announced, or
    /// countdowns of no length would be a way round the rate.
    timer_set_by: Option<i32>,
    unpaid: usize,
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
        members: &mut Members<'_, MultiplayerHub>,
    ) -> Result<Reply, HubError> {
        let (caller, deadline) = (user_number(caller)?, self.room.next_deadline());
        let mut reply = self.room.handle(caller, command, Instant::now())?;
        let mut announced = self.carry_out_effects(members);
        if reply == Reply::Done && self.timer_set_by == Some(caller) {
            announced += std::mem::take(&mut self.unpaid);
        }
        if self.room.next_deadline() != deadline {
            self.timer_set_by = Some(caller);
        }
        match &mut reply {
            Reply::Room(room) => room.room_id = self.id.0.cast_signed(),
            Reply::Done => reply = Reply::Announced(announced),
            _ => {}
        }
        Ok(reply)
    }

    fn left(&mut self, user: &UserId, members: &mut Members<'_, MultiplayerHub>) {
        // Leaving is never refused, and a member's id has been read as a number before.
        let _ = self.handle(user, Command::Leave, members);
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.room.next_deadline()
    }

    fn timer(&mut self, members: &mut Members<'_, MultiplayerHub>) {
        self.room.handle_timer(Instant::now());
        self.unpaid += self.carry_out_effects(members);
    }

    fn draining(&mut self, deadline: Instant, members: &mut Members<'_, MultiplayerHub>) {
        self.room.handle_drain(deadline, Instant::now());
        self.carry_out_effects(members);
    }
}

impl RoomEntity {
    pub(super) fn new(id: EntityId, room: Room) -> Self {
        Self {
            id,
            room,
            timer_set_by: None,
            unpaid: 0,
        }
    }

    /// Gives about how many bytes went to every member.
    fn carry_out_effects(&mut self, members: &mut Members<'_, MultiplayerHub>) -> usize {
        let mut announced = 0;
        for effect in self.room.take_effects() {
            match effect {
                Effect::Announce(event) => {
                    announced += ENVELOPE_BYTES + wire_size(&event).min(limits::QUEUE_BYTES);
                    members.send_all(event);
                }
                Effect::Tell(user, event) => members.send([&user_id(user)], event),
                // Should the room be lost, a kick is the one event that takes the game out of it.
                Effect::Admit(user_id) => members.admit_caller(Event::UserKicked(RoomUser {
                    user_id,
                    ..RoomUser::default()
                })),
                Effect::Dismiss(user) => members.remove(&user_id(user)),
            }
        }
        announced
    }
}
