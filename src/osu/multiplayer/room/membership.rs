//! Who is in the room, and who hosts it.

use std::collections::HashMap;

use aws_lc_rs::constant_time::verify_slices_are_equal;

use super::{Effect, Member, Outcome, Room};
use crate::TokenBucket;
use crate::osu::multiplayer::{
    command::Reply,
    limits,
    refusal::Refusal,
    types::{Event, Password, Role, RoomUser},
};

/// Recent wrong passwords by user. The room keeps them, so that reconnecting gains no guesses.
pub(super) type Guesses = HashMap<i32, TokenBucket>;

impl Room {
    pub(super) fn join(&mut self, user: i32, password: &Password) -> Outcome<Reply> {
        Refusal::AlreadyInRoom.when(self.member(user).is_ok())?;
        Refusal::NoSuchRoom.when(self.members.is_empty())?;
        Refusal::RoomFull.when(self.is_full())?;
        self.check_password(user, password)?;
        self.admit(user, Role::Player);
        Ok(self.description())
    }

    pub(super) fn check_password(&mut self, user: i32, guess: &Password) -> Outcome {
        let (real, now) = (&self.settings.password, self.now.instant);
        if real.0.is_empty() {
            return Ok(());
        }
        self.guesses.retain(|_, bucket| !bucket.is_full(now));
        Refusal::TooManyGuesses.when(match self.guesses.get(&user) {
            Some(bucket) => bucket.is_empty(now),
            None => self.guesses.len() >= limits::GUESSERS,
        })?;
        verify_slices_are_equal(guess.0.as_bytes(), real.0.as_bytes()).map_err(|_| {
            let bucket = self.guesses.entry(user).or_insert(limits::WRONG_PASSWORDS);
            bucket.take(1, now);
            Refusal::WrongPassword
        })
    }

    /// Adds a member. Only the others get these events, since the newcomer gets a snapshot.
    pub(super) fn admit(&mut self, user_id: i32, role: Role) {
        let user = RoomUser {
            user_id,
            role,
            ..RoomUser::default()
        };
        self.effects.announce(Event::UserJoined(user.clone()));
        self.members.push(Member {
            user,
            beatmap: None,
        });
        self.place_newcomer(user_id);
        self.effects.0.push(Effect::Admit(user_id));
    }

    pub(super) fn remove(&mut self, id: i32, departure: fn(RoomUser) -> Event) {
        let Some(position) = self.users().position(|user| user.user_id == id) else {
            return;
        };
        let leaver = self.members.remove(position).user;
        self.effects.0.push(Effect::Dismiss(id));
        let Some(longest_present) = self.users().next().map(|user| user.user_id) else {
            return;
        };
        self.count_skip_votes();
        self.free_slot(id);
        self.advance();
        if self.host == id {
            self.make_host(longest_present);
        }
        self.effects.announce(departure(leaver));
    }

    pub(super) fn kick(&mut self, caller: i32, target: i32) -> Outcome {
        Refusal::KickingSelf.when(caller == target)?;
        self.require_host(caller)?;
        let Ok((member, effects)) = self.member_mut(target) else {
            return Err(Refusal::Unexpected("the user to kick is not in the room"));
        };
        effects.tell(target, Event::UserKicked(member.user.clone()));
        self.remove(target, Event::UserKicked);
        Ok(())
    }

    pub(super) fn transfer_host(&mut self, caller: i32, target: i32) -> Outcome {
        self.require_host(caller)?;
        Refusal::NoSuchMember.when(self.member(target).is_err())?;
        self.make_host(target);
        Ok(())
    }

    pub(super) fn invitation(&self) -> Outcome<Reply> {
        Refusal::NoRoomForInvitee.when(self.is_full())?;
        Ok(Reply::Invitation(self.settings.password.clone()))
    }

    fn make_host(&mut self, id: i32) {
        self.host = id;
        self.effects.announce(Event::HostChanged(id));
    }

    pub(super) fn is_full(&self) -> bool {
        let limit = self.settings.max_participants;
        self.members.len() >= limit.map_or(limits::MEMBERS, usize::from)
    }
}
