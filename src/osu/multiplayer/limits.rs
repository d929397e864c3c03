//! The bounds of a room. Its sizes add up to well under a connection's outbound queue, so that the
//! fullest room can still be sent to a joiner.

use std::{ops::RangeInclusive, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

use crate::encoding::{self, Layout, Protocol};

const KIB: usize = 1024;

pub(super) const NAME_CHARS: usize = 100;
pub(super) const PASSWORD_CHARS: usize = 255;

/// What a host may set as the limit of participants.
pub(super) const PARTICIPANTS: RangeInclusive<u8> = 2..=16;
/// In a room whose host set no limit.
pub(super) const MEMBERS: usize = 128;
pub(super) const MEMBER_MODS_BYTES: usize = KIB;

pub(super) const HOST_ITEMS: usize = 50;
pub(super) const GUEST_ITEMS: usize = 3;
pub(super) const ITEM_BYTES: usize = 4 * KIB;
/// All unplayed items. Past it, new ones are refused.
pub(super) const QUEUE_BYTES: usize = 128 * KIB;
/// All played items. Past it, the oldest are forgotten.
pub(super) const HISTORY_BYTES: usize = 64 * KIB;

pub(super) const COUNTDOWN: Duration = Duration::from_hours(1);
pub(super) const LOADING: Duration = Duration::from_secs(30);
/// The room does not know how long a beatmap is, so this is longer than a slowed marathon.
pub(super) const PLAY: Duration = Duration::from_hours(2);
/// For the other players, once half have finished.
pub(super) const STRAGGLING: Duration = Duration::from_mins(5);

pub(super) const INVITES: Rate = Rate {
    burst: 20,
    then_every: Duration::from_secs(3),
};
pub(super) const WRONG_PASSWORDS: Rate = Rate {
    burst: 5,
    then_every: Duration::from_secs(10),
};
/// How many users' recent wrong passwords a room remembers.
pub(super) const GUESSERS: usize = 1024;

/// The size of a value in whichever protocol makes it larger.
pub(super) fn wire_size(value: &impl Serialize) -> usize {
    let size = |protocol| {
        encoding::to_vec(protocol, Layout::Positional, value).map_or(usize::MAX, |sent| sent.len())
    };
    size(Protocol::Json).max(size(Protocol::MessagePack))
}

#[derive(Clone, Copy)]
pub(super) struct Rate {
    pub burst: u32,
    pub then_every: Duration,
}

/// How much of a [`Rate`] someone has used, kept as the time at which all of it is back.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage(Option<Instant>);

impl Usage {
    pub(super) fn is_exhausted(self, rate: Rate, now: Instant) -> bool {
        self.restored_at(now) + rate.then_every > now + rate.then_every * rate.burst
    }

    pub(super) fn is_restored(self, now: Instant) -> bool {
        self.restored_at(now) == now
    }

    pub(super) fn spend(&mut self, rate: Rate, now: Instant) {
        self.0 = Some(self.restored_at(now) + rate.then_every);
    }

    fn restored_at(self, now: Instant) -> Instant {
        self.0.map_or(now, |time| time.max(now))
    }
}
