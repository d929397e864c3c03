//! The metadata hub: who is online, and what they are doing.
//!
//! Presence is a pin: a retained message with a last will. A visible user has one in two groups:
//! one of those that every presence watcher joins, and their own, which is joined by those who list
//! them as a friend. A hidden user has no pin, so nobody learns anything about them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use smol_str::{SmolStr, format_smolstr};

use super::access::{self, Accounts};
use super::backend::{Lookup, in_time};
use super::feeds::{Feeds, watchers_of_room};
use super::pacing::{Limiter, wire_size};
use super::wire::OrNil;
use super::wire::metadata::MetadataEvent::{
    self, DailyChallengeUpdated, FriendPresenceUpdated, UserPresenceUpdated,
};
use super::wire::metadata::{
    BeatmapUpdates, ItemStatistics, UserActivity, UserPresence, UserStatus,
};
use super::{Services, user_number};
use crate::encoding::Layout;
use crate::{
    Call, Completion, Connection, Hub, HubError, LoginError, LoginRequest, Methods, TokenBucket,
};

/// The most bytes that an activity may take in either protocol. It is sent to every watcher.
const MAX_ACTIVITY_SIZE: usize = 2048;

/// The rate limit on changes of presence that others are told of.
const CHANGES: TokenBucket = TokenBucket::new(20, Duration::from_millis(250));

/// How many rooms' scores one user may watch at once.
const MAX_WATCHED_ROOMS: usize = 64;

/// How long a change of presence may wait, to be written together with others.
const PRESENCE_DELAY: Duration = Duration::from_millis(200);

/// Everybody's presence is spread over this many groups, or one shard of a Redis Cluster would
/// carry all of it.
const PRESENCE_GROUPS: i32 = 16;
const WATCHERS: &str = "presence:";
const FOLLOWERS: &str = "followers:";

fn watchers_of(user: i32) -> SmolStr {
    format_smolstr!("{WATCHERS}{}", user.rem_euclid(PRESENCE_GROUPS))
}

fn followers_of(user: i32) -> SmolStr {
    format_smolstr!("{FOLLOWERS}{user}")
}

pub(super) struct Shared {
    backend: Lookup,
    accounts: Option<Arc<dyn Accounts>>,
    feeds: Option<Arc<dyn Feeds>>,
    changes: Limiter,
}

impl Shared {
    pub(super) fn new(services: &Services) -> Self {
        Self {
            backend: services.backend.clone(),
            accounts: services.accounts.clone(),
            feeds: services.feeds.clone(),
            changes: Limiter::new(CHANGES),
        }
    }
}

pub(super) struct MetadataHub {
    user: i32,
    /// Shared with the events that carry it.
    presence: Arc<UserPresence>,
    friends: Vec<i32>,
    rooms: Vec<i64>,
}

impl Hub for MetadataHub {
    const NAME: &'static str = "MetadataHub";
    const PATH: &'static str = "/metadata";
    const LAYOUT: Layout = Layout::Positional;
    const SHARED_SUBSCRIPTION: Option<&'static str> = Some(FOLLOWERS);

    type Shared = Shared;
    type Event = MetadataEvent;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("UpdateStatus", Self::update_status)
            .add("UpdateActivity", Self::update_activity)
            .add("BeginWatchingUserPresence", Self::begin_watching)
            .add("EndWatchingUserPresence", Self::end_watching)
            .add("RefreshFriends", Self::refresh_friends)
            .add("GetChangesSince", Self::changes_since)
            .add("BeginWatchingMultiplayerRoom", Self::begin_watching_room)
            .add("EndWatchingMultiplayerRoom", Self::end_watching_room);
    }

    fn group_delay(group: &str) -> Duration {
        if group.starts_with(WATCHERS) || group.starts_with(FOLLOWERS) {
            PRESENCE_DELAY
        } else {
            Duration::ZERO
        }
    }

    async fn authorize(request: &mut LoginRequest<'_, Self>) -> Result<(), LoginError> {
        access::authorize(request.shared().accounts.clone(), request).await
    }

    async fn filter(
        &mut self,
        connection: &Connection<Self>,
        call: Call<'_, Self>,
    ) -> Result<Completion, HubError> {
        access::check_build(connection, call.method()).await?;
        call.run(self).await
    }

    async fn connected(connection: &Connection<Self>) -> Result<Self, HubError> {
        let mut hub = Self {
            user: user_number(connection.user())?,
            presence: Arc::default(),
            friends: Vec::new(),
            rooms: Vec::new(),
        };
        if let Some(accounts) = &connection.shared().accounts {
            accounts.record_login(hub.user, connection.address());
        }
        match &connection.shared().feeds {
            Some(feeds) => feeds
                .subscribe(connection)
                .await
                .map_err(HubError::internal)?,
            None => connection.send(DailyChallengeUpdated(None)),
        }
        hub.refresh_friends(connection).await?;
        Ok(hub)
    }
}

/// Presence.
impl MetadataHub {
    async fn update_status(
        &mut self,
        connection: &Connection<Self>,
        status: Option<UserStatus>,
    ) -> Result<(), HubError> {
        if let Some(UserStatus::Undefined(value)) = status {
            return Err(HubError::internal(format!("{value} is not a status")));
        }
        if status == self.presence.status {
            return Ok(());
        }
        let was_visible = self.presence.is_visible();
        Arc::make_mut(&mut self.presence).status = status;
        if was_visible || self.presence.is_visible() {
            connection.shared().changes.pace(connection.user(), 1).await;
        }
        self.announce(connection)?;
        if let (Some(accounts), Some(status)) = (&connection.shared().accounts, status) {
            let stored = accounts.show_online(self.user, status != UserStatus::Offline);
            stored.await.map_err(HubError::internal)?;
        }
        Ok(())
    }

    async fn update_activity(
        &mut self,
        connection: &Connection<Self>,
        activity: OrNil<UserActivity>,
    ) -> Result<(), HubError> {
        if activity.0.is_none() && self.presence.activity.0.is_none() {
            return Ok(());
        }
        if wire_size(&activity) > MAX_ACTIVITY_SIZE {
            return Err(HubError::new(format!(
                "An activity can take at most {MAX_ACTIVITY_SIZE} bytes."
            )));
        }
        Arc::make_mut(&mut self.presence).activity = activity;
        if self.presence.is_visible() {
            connection.shared().changes.pace(connection.user(), 1).await;
        }
        self.announce(connection)
    }

    /// Tells watchers and followers what they may know, and echoes that to the user.
    fn announce(&self, connection: &Connection<Self>) -> Result<(), HubError> {
        let shown = self.presence.is_visible().then_some(&self.presence);
        let publish = |group: &str, event: fn(_, _) -> MetadataEvent| {
            if shown.is_some() {
                let farewell = event(self.user, None);
                connection.pin(group, event(self.user, shown.cloned()), farewell)
            } else {
                connection.unpin(group, None);
                Ok(())
            }
        };
        publish(&watchers_of(self.user), UserPresenceUpdated)?;
        publish(&followers_of(self.user), FriendPresenceUpdated)?;
        connection.send(UserPresenceUpdated(self.user, shown.cloned()));
        Ok(())
    }

    async fn begin_watching(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        let groups = Vec::from_iter((0..PRESENCE_GROUPS).map(watchers_of));
        connection.join_all(&groups).await
    }

    async fn end_watching(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        (0..PRESENCE_GROUPS).for_each(|group| connection.leave(&watchers_of(group)));
        Ok(())
    }

    async fn refresh_friends(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        let backend = &connection.shared().backend;
        let listed = backend.relations(self.user).await?.friends;
        let mut added: BTreeSet<i32> = listed.into_iter().collect();
        added.remove(&self.user);

        for friend in self.friends.extract_if(.., |friend| !added.remove(friend)) {
            connection.leave(&followers_of(friend));
            // Without this event, the game would show their last presence for ever.
            connection.send(FriendPresenceUpdated(friend, None));
        }

        let groups = Vec::from_iter(added.iter().copied().map(followers_of));
        connection.join_all(&groups).await?;
        self.friends.extend(added);
        Ok(())
    }
}

/// Feeds. Without a source of them, each gives an empty answer.
impl MetadataHub {
    async fn changes_since(
        &mut self,
        connection: &Connection<Self>,
        queue_id: i32,
    ) -> Result<BeatmapUpdates, HubError> {
        let Some(feeds) = &connection.shared().feeds else {
            return Ok(BeatmapUpdates {
                beatmap_set_ids: Vec::new(),
                last_processed_queue_id: queue_id,
            });
        };
        in_time(
            "beatmap changes after",
            queue_id,
            feeds.changes_since(queue_id),
        )
        .await
    }

    async fn begin_watching_room(
        &mut self,
        connection: &Connection<Self>,
        room: i64,
    ) -> Result<Vec<ItemStatistics>, HubError> {
        let Some(feeds) = &connection.shared().feeds else {
            return Ok(Vec::new());
        };
        let is_new = !self.rooms.contains(&room);
        if is_new && self.rooms.len() >= MAX_WATCHED_ROOMS {
            return Err(HubError::new(format!(
                "Can't watch more than {MAX_WATCHED_ROOMS} rooms at once."
            )));
        }
        // Joining comes before counting, so that no score falls between the two.
        connection.join(&watchers_of_room(room)).await?;
        let statistics = in_time("the scores of room", room, feeds.room_statistics(room)).await;
        match statistics {
            Ok(_) if is_new => self.rooms.push(room),
            Err(_) if is_new => connection.leave(&watchers_of_room(room)),
            _ => {}
        }
        statistics
    }

    async fn end_watching_room(
        &mut self,
        connection: &Connection<Self>,
        room: i64,
    ) -> Result<(), HubError> {
        self.rooms.retain(|&watched| watched != room);
        connection.leave(&watchers_of_room(room));
        Ok(())
    }
}
