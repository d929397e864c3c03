//! Two paired players, from their invitation until their room is ready.

use std::time::Duration;

use tokio::time::Instant;

use super::{BAN_FOR_DECLINING, Entrant, Pairing, Place, Queue, State};
use crate::osu::multiplayer::types::{Event, Password};
use crate::osu::wire::ranked::{Invitation, PoolType, QueueStatus};

/// The time for both players to accept, and then again for their room to be made.
const TIMEOUT: Duration = Duration::from_secs(30);

impl Place {
    /// Whether the player had accepted, if their invitation has timed out.
    fn timed_out(&self, now: Instant) -> Option<bool> {
        match self.state {
            State::Invited {
                accepted, until, ..
            } if until <= now.into() => Some(accepted),
            _ => None,
        }
    }
}

impl Queue {
    pub(super) fn invite(&mut self, user: i32, opponent: i32, now: Instant) {
        self.start_timeout(user, opponent, false, now);
        let invitation = Invitation {
            r#type: PoolType::RankedPlay,
        };
        self.tell(user, Event::MatchmakingRoomInvited);
        self.tell(user, Event::MatchmakingRoomInvitedWithParams(invitation));
        self.tell_status(user, QueueStatus::MatchFound);
    }

    /// Gives the pairing to the last of the two to accept, who must then make the room.
    pub fn accept(&mut self, user: i32, now: Instant) -> Option<Pairing> {
        let place = self.places.get_mut(&user)?;
        let State::Invited {
            opponent,
            accepted: accepted @ false,
            ..
        } = &mut place.state
        else {
            return None;
        };
        *accepted = true;
        let (opponent, rated, Entrant { pool, rating }) = (*opponent, place.rated, place.entrant);
        self.tell_status(user, QueueStatus::JoiningMatch);
        if !self.have_accepted([user, opponent]) {
            return None;
        }
        self.start_timeout(user, opponent, true, now);
        self.start_timeout(opponent, user, true, now);
        let opponents_rating = self.places.get(&opponent)?.entrant.rating;
        Some(Pairing {
            pool,
            players: [(user, rating), (opponent, opponents_rating)],
            rated,
        })
    }

    /// The room of a pairing is ready, or with `None`, could not be made.
    pub fn handle_room(&mut self, players: [i32; 2], room: Option<(i64, Password)>) {
        if !self.have_accepted(players) {
            return;
        }
        for user in players {
            match room.clone() {
                Some((id, password)) => {
                    self.dismiss(user, Event::MatchmakingRoomReady(id, password))
                }
                // Searching again would pair them again, and fail again.
                None => self.remove(user),
            }
        }
    }

    pub fn extend_invitations(&mut self, more: Duration) {
        for place in self.places.values_mut() {
            if let State::Invited { until, .. } = &mut place.state {
                *until = *until + more;
            }
        }
    }

    pub(super) fn expire_invitations(&mut self, now: Instant) {
        for user in self.users(|_, place| place.timed_out(now) == Some(false)) {
            // If both are late, the second is searching again by now, and is banned all the same.
            if self.places.get(&user).is_some_and(|place| place.rated) {
                self.ban(user, BAN_FOR_DECLINING, now);
            }
            self.excuse(user);
        }
        // Both accepted, and whoever was to make the room never answered.
        for user in self.users(|_, place| place.timed_out(now) == Some(true)) {
            self.remove(user);
        }
    }

    fn start_timeout(&mut self, user: i32, opponent: i32, accepted: bool, now: Instant) {
        let invited = State::Invited {
            opponent,
            accepted,
            until: (now + TIMEOUT).into(),
        };
        self.set_state(user, invited);
    }

    fn have_accepted(&self, [one, other]: [i32; 2]) -> bool {
        let accepted_opponent = |user: i32| match self.places.get(&user)?.state {
            State::Invited {
                opponent,
                accepted: true,
                ..
            } => Some(opponent),
            _ => None,
        };
        accepted_opponent(one) == Some(other) && accepted_opponent(other) == Some(one)
    }
}
