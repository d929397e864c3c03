//! The spectator hub: a player's frames, relayed to those who watch.
//!
//! Each user has two groups. Watchers join the user's *stream*, where the user pins the play in
//! progress and sends its frames. The user joins their own *audience*, where each watcher pins
//! their name. A pin is a retained message with a last will, so whoever comes later learns of the
//! other, and whoever disconnects is seen to leave.

mod playing;
mod watching;

use std::sync::Arc;

use smol_str::{SmolStr, format_smolstr};

use self::playing::{Plays, STREAM};
use self::watching::WATCHES;
use super::access::{self, Accounts};
use super::backend::Lookup;
use super::pacing::Limiter;
use super::recordings::Scores;
use super::wire::spectator::SpectatorEvent;
use super::{Services, user_number};
use crate::encoding::Layout;
use crate::{
    Call, CloseReason, Completion, Connection, Hub, HubError, LoginError, LoginRequest, Methods,
};

/// Every user joins one of these, and few ever have an event.
const AUDIENCE: &str = "audience:";

fn stream_of(user: i32) -> SmolStr {
    format_smolstr!("stream:{user}")
}

fn audience_of(user: i32) -> SmolStr {
    format_smolstr!("{AUDIENCE}{user}")
}

pub(super) struct Shared {
    backend: Lookup,
    accounts: Option<Arc<dyn Accounts>>,
    pub scores: Option<Scores>,
    stream: Limiter,
    watches: Limiter,
}

impl Shared {
    pub(super) fn new(services: &Services) -> Self {
        Self {
            backend: services.backend.clone(),
            accounts: services.accounts.clone(),
            scores: services.scores.clone().map(Scores::new),
            stream: Limiter::new(STREAM),
            watches: Limiter::new(WATCHES),
        }
    }
}

pub(super) struct SpectatorHub {
    user: i32,
    /// Made by the first call about a play, so that a connection that never plays stays small.
    plays: Option<Box<Plays>>,
    watched: Vec<i32>,
}

impl Hub for SpectatorHub {
    const NAME: &'static str = "SpectatorHub";
    const PATH: &'static str = "/spectator";
    const LAYOUT: Layout = Layout::Positional;
    const SHARED_SUBSCRIPTION: Option<&'static str> = Some(AUDIENCE);
    const SHUTDOWN_REFUSAL_DELAY: std::time::Duration = crate::osu::pacing::REFUSAL_DELAY;

    type Shared = Shared;
    type Event = SpectatorEvent;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("BeginPlaySessionV2", Self::begin)
            .add("SendFrameDataV2", Self::send_frames)
            .add("EndPlaySessionV2", Self::end)
            .add("BeginPlaySession", Self::begin_v1)
            .add("SendFrameData", Self::send_frames_v1)
            .add("EndPlaySession", Self::end_v1)
            .add("StartWatchingUser", Self::start_watching)
            .add("EndWatchingUser", Self::end_watching);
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
        let user = user_number(connection.user())?;
        connection.join(&audience_of(user)).await?;
        Ok(Self {
            user,
            plays: None,
            watched: Vec::new(),
        })
    }

    async fn disconnected(self, _: &Connection<Self>, _: CloseReason) {
        if let Some(plays) = self.plays {
            plays.recordings.hand_over().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_never_plays_holds_at_most_40_bytes() {
        assert!(size_of::<SpectatorHub>() <= 40);
    }
}
