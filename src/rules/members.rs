//! Who belongs to one entity on one hub, through which connections, and whose seat is held.
//!
//! Times are the entity's age, which stands still while it cannot run.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::close::{ClosePolicy, CloseReason};
use super::ids::{ConnectionId, InstanceId, UserId};

/// `E` is the event that a member's client gets if the entity is lost.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MemberTable<E> {
    tenure: Tenure,
    places: BTreeMap<UserId, Place<E>>,
    /// The members who have no connection, until when their seat is held, and why it ended.
    away: BTreeMap<UserId, (Duration, CloseReason)>,
}

/// How long a user stays a member.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Tenure {
    /// As long as the one connection that was admitted.
    OneConnection,
    /// As long as any of the connections that were admitted.
    AnyConnection,
    /// As long as their client instance comes back within this time of a dropped link.
    HeldSeat(Duration),
    /// The same, but any instance of the user may come.
    UsersSeat(Duration),
}

impl Tenure {
    pub fn hold_time(self) -> Option<Duration> {
        match self {
            Self::HeldSeat(time) | Self::UsersSeat(time) => Some(time),
            Self::OneConnection | Self::AnyConnection => None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Place<E> {
    connections: Vec<ConnectionId>,
    instance: InstanceId,
    if_lost: E,
}

/// How a connection that sends a command relates to the members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It stands in nobody's way, and is not a member.
    Stranger,
    Member,
    /// Its user is a member through a newer connection, so the command must not run.
    Outdated,
    /// A seat is held for its client instance, which takes it back before the command runs.
    Returning,
    /// Its user is a member through this older connection, whose departure is late or was lost
    /// with its node. That connection ends, for this reason, before the command runs.
    Successor(ConnectionId, CloseReason),
    /// A seat is held for another instance of its user, and is given up before the command runs.
    Displacer,
}

/// What the end of a connection means for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parting {
    /// They are a member through another connection too.
    Stays,
    Away,
    Left,
}

impl<E> MemberTable<E> {
    pub fn new(tenure: Tenure) -> Self {
        Self {
            tenure,
            places: BTreeMap::new(),
            away: BTreeMap::new(),
        }
    }

    pub fn standing(
        &self,
        user: &UserId,
        connection: ConnectionId,
        instance: &InstanceId,
    ) -> Standing {
        let Some(place) = self.places.get(user) else {
            return Standing::Stranger;
        };
        let is_exclusive = self.tenure != Tenure::AnyConnection;
        match (place.connections.first(), place.instance == *instance) {
            (Some(member), _) if is_exclusive && *member > connection => Standing::Outdated,
            _ if place.connections.contains(&connection) => Standing::Member,
            _ if !is_exclusive => Standing::Stranger,
            (Some(member), true) => Standing::Successor(*member, CloseReason::Reconnected),
            (Some(member), _) => Standing::Successor(*member, CloseReason::Displaced),
            (None, is_same) if is_same || self.follows_user(user) => Standing::Returning,
            (None, _) => Standing::Displacer,
        }
    }

    pub fn admit(
        &mut self,
        user: &UserId,
        connection: ConnectionId,
        instance: InstanceId,
        if_lost: E,
    ) {
        let mut connections = self.remove(user);
        if !connections.contains(&connection) {
            connections.push(connection);
        }
        let place = Place {
            connections,
            instance,
            if_lost,
        };
        self.places.insert(user.clone(), place);
    }

    /// Holds a seat for whichever instance of the user comes, unless they are a member.
    pub fn reserve(&mut self, user: &UserId, until: Duration, if_lost: E) {
        if !self.contains(user) {
            let place = Place {
                connections: Vec::new(),
                instance: InstanceId::nobody(),
                if_lost,
            };
            self.places.insert(user.clone(), place);
            self.away
                .insert(user.clone(), (until, CloseReason::TimedOut));
        }
    }

    /// Gives the connections through which the user was a member.
    pub fn remove(&mut self, user: &UserId) -> Vec<ConnectionId> {
        self.away.remove(user);
        let place = self.places.remove(user);
        place.map(|place| place.connections).unwrap_or_default()
    }

    /// `None` if the connection was not a member.
    pub fn handle_disconnect(
        &mut self,
        user: &UserId,
        connection: ConnectionId,
        reason: CloseReason,
        now: Duration,
    ) -> Option<Parting> {
        let place = self.places.get_mut(user)?;
        let index = place.connections.iter().position(|it| *it == connection)?;
        place.connections.remove(index);
        let passes_on =
            reason == CloseReason::Displaced && matches!(self.tenure, Tenure::UsersSeat(_));
        Some(match self.tenure {
            _ if !place.connections.is_empty() => Parting::Stays,
            Tenure::HeldSeat(time) | Tenure::UsersSeat(time) if may_return(reason) || passes_on => {
                self.away.insert(user.clone(), (now + time, reason));
                Parting::Away
            }
            _ => {
                self.places.remove(user);
                Parting::Left
            }
        })
    }

    /// The held seat that runs out first: when, whose, and why their connection ended.
    pub fn next_expiry(&self) -> Option<(Duration, &UserId, CloseReason)> {
        let seats = self.away.iter();
        let first = seats.min_by_key(|(_, (until, _))| *until);
        first.map(|(user, (until, reason))| (*until, user, *reason))
    }

    pub fn away_until(&self, user: &UserId) -> Option<Duration> {
        self.away.get(user).map(|(until, _)| *until)
    }

    /// The client instance for which a member's seat would be held.
    pub fn holder(&self, user: &UserId) -> Option<&InstanceId> {
        let place = self.places.get(user).filter(|_| self.holds_seats());
        place.map(|place| &place.instance)
    }

    pub fn holds_seats(&self) -> bool {
        self.tenure.hold_time().is_some()
    }

    /// Whether any instance of the user may take their seat.
    pub fn follows_user(&self, user: &UserId) -> bool {
        let is_unclaimed = self.holder(user).is_some_and(InstanceId::is_nobody);
        is_unclaimed || matches!(self.tenure, Tenure::UsersSeat(_))
    }

    pub fn if_lost(&self, user: &UserId) -> Option<&E> {
        self.places.get(user).map(|place| &place.if_lost)
    }

    pub fn contains(&self, user: &UserId) -> bool {
        self.places.contains_key(user)
    }

    pub fn users(&self) -> impl ExactSizeIterator<Item = &UserId> {
        self.places.keys()
    }

    pub fn connections_of(&self, user: &UserId) -> &[ConnectionId] {
        self.places
            .get(user)
            .map_or(&[], |place| &place.connections)
    }

    pub fn connections(&self) -> impl Iterator<Item = (&UserId, ConnectionId)> {
        self.places
            .iter()
            .flat_map(|(user, place)| place.connections.iter().map(move |it| (user, *it)))
    }
}

/// Whether the client neither chose to leave nor was told to stay away.
fn may_return(reason: CloseReason) -> bool {
    matches!(
        reason,
        CloseReason::ConnectionLost | CloseReason::Reconnected
    ) || reason.policy() == ClosePolicy::Retry
}
