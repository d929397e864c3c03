//! The bounds of a room. Its sizes add up to well under a connection's outbound queue, so that the
//! fullest room can still be sent to a joiner.

use std::time::Duration;

use crate::TokenBucket;

const KIB: usize = 1024;

pub(super) const NAME_CHARS: usize = 100;
pub(super) const PASSWORD_CHARS: usize = 255;

/// The highest limit of participants that a host may change to.
pub(super) const PARTICIPANTS: usize = 16;
/// The most members of any room.
pub(super) const MEMBERS: usize = 128;
pub(super) const MEMBER_MODS_BYTES: usize = KIB;

pub(super) const HOST_ITEMS: usize = 50;
pub(super) const GUEST_ITEMS: usize = 3;
pub(super) const ITEM_BYTES: usize = 4 * KIB;
/// The size of all unplayed items. Past it, new ones are refused.
pub(super) const QUEUE_BYTES: usize = 128 * KIB;
/// The size of all played items. Past it, the oldest are forgotten.
pub(super) const HISTORY_BYTES: usize = 64 * KIB;

pub(super) const COUNTDOWN: Duration = Duration::from_hours(1);
pub(super) const LOADING: Duration = Duration::from_secs(30);
/// The longest play. The room does not know a beatmap's length, so this allows for a very long one
/// that is played slowed down.
pub(super) const PLAY: Duration = Duration::from_hours(2);
/// How long the remaining players get once more than half have finished.
pub(super) const STRAGGLING: Duration = Duration::from_mins(5);

/// Bytes that one user's calls make their room send to each member. A change to the playlist can
/// move every item, and so cost as much as the whole queue.
pub(super) const ANNOUNCEMENTS: TokenBucket =
    TokenBucket::new(256 * KIB as u32, Duration::from_micros(16));
/// How many bytes a join, with the leave that follows it, counts against [`ANNOUNCEMENTS`].
pub(super) const JOIN_BYTES: usize = 4 * KIB;
pub(super) const INVITES: TokenBucket = TokenBucket::new(20, Duration::from_secs(3));
pub(super) const WRONG_PASSWORDS: TokenBucket = TokenBucket::new(5, Duration::from_secs(10));
/// How many users' recent wrong passwords a room remembers.
pub(super) const GUESSERS: usize = 1024;
