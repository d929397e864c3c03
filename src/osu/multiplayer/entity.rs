//! Puts a [`Room`] in an actor of its own: reads the clock for it, and carries out its effects.

use tokio::time::Instant;

use super::{
    MultiplayerHub,
    command::{Command, Reply},
    room::{Effect, Room},
    types::{Event, RoomUser},
    user_id,
};
use crate::{Entity, EntityId, HubError, Members, UserId, osu::user_number};

pub(super) struct RoomEntity {
    pub id: EntityId,
    pub room: Room,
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
        let mut reply = self
            .room
            .handle(user_number(caller)?, command, Instant::now())?;
        self.carry_out_effects(members);
        if let Reply::Room(room) = &mut reply {
            room.room_id = self.id.0.cast_signed();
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
        self.carry_out_effects(members);
    }

    fn draining(&mut self, deadline: Instant, members: &mut Members<'_, MultiplayerHub>) {
        self.room.handle_drain(deadline, Instant::now());
        self.carry_out_effects(members);
    }
}

impl RoomEntity {
    fn carry_out_effects(&mut self, members: &mut Members<'_, MultiplayerHub>) {
        for effect in self.room.take_effects() {
            match effect {
                Effect::Announce(event) => members.send_all(event),
                Effect::Tell(user, event) => members.send([&user_id(user)], event),
                // Should the room be lost, a kick is the one event that takes the game out of it.
                Effect::Admit(user_id) => members.admit_caller(Event::UserKicked(RoomUser {
                    user_id,
                    ..RoomUser::default()
                })),
                Effect::Dismiss(user) => members.remove(&user_id(user)),
            }
        }
    }
}
