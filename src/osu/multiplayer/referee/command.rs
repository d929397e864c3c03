//! What the referee hub asks of a room, and the numbered errors that tools depend on.

use serde::{Deserialize, Serialize};

use super::types::{Move, SettingsEdit};
use crate::osu::multiplayer::{command::Proposal, refusal::Refusal, types::RollRequest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum RefereeCommand {
    /// Replies with the whole room, whether or not the caller has joined.
    Describe,
    Join,
    /// The caller's last connection that had joined has ended.
    Leave,
    Close,
    /// Replies with the password. `is_connected` tells whether the user's game is.
    Invite {
        user: i32,
        is_connected: bool,
    },
    Kick(i32),
    Ban(i32),
    AddReferee {
        user: i32,
        is_restricted: bool,
    },
    RemoveReferee(i32),
    ChangeSettings(SettingsEdit),
    AddItem(Proposal),
    EditItem(Proposal),
    RemoveItem(i64),
    Roll(RollRequest),
    Move(Move),
    SetLock(bool),
    /// After this many seconds, or at once.
    Start(Option<i32>),
    StopCountdown,
    Abort,
}

impl RefereeCommand {
    /// Whether only the room's host may give it. Any referee may give the others.
    pub fn is_for_host(&self) -> bool {
        matches!(self, Self::AddReferee { .. } | Self::RemoveReferee(_))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum RefereeError {
    #[error("Error 1: User is restricted.")]
    Restricted,
    #[error("Error 2: You are not a referee in the specified room.")]
    NotReferee,
    #[error("Error 3: You cannot join this room.")]
    CannotJoin,
    #[error("Error 4: The specified room does not exist.")]
    NoSuchRoom,
    #[error("Error 5: The specified user is not in the room.")]
    NoSuchUser,
    #[error("Error 6: The specified beatmap does not exist.")]
    NoSuchBeatmap,
    #[error("Error 7: Cannot perform this operation with the current match type.")]
    WrongMatchType,
    #[error("Error 8: No active match start countdown.")]
    NoCountdown,
    #[error("Error 9: Cannot perform this operation in the current room state.")]
    WrongRoomState,
    #[error("Error 10: Invalid ruleset.")]
    BadRuleset,
    #[error("Error 11: Invalid beatmap and ruleset combination.")]
    RulesetMismatch,
    #[error("Error 12: Invalid mods.\nDetails: {0}")]
    BadMods(String),
    #[error("Error 13: Cannot specify allowed mods in freestyle.")]
    FreestyleWithAllowedMods,
    #[error("Error 14: The specified playlist item does not exist.")]
    NoSuchItem,
    #[error("Error 15: Cannot perform this operation on self.")]
    OnSelf,
    #[error("Error 16: User is banned from room.")]
    Banned,
    #[error("Error 18: You are not the host of the room.")]
    NotHost,
    #[error("Error 19: The specified user is not connected to multiplayer.")]
    NotConnected,
}

impl RefereeError {
    /// Refuses with this error if `condition` holds.
    pub(in crate::osu::multiplayer) fn when(self, condition: bool) -> Result<(), Refusal> {
        Refusal::from(self).when(condition)
    }
}

impl From<RefereeError> for crate::HubError {
    fn from(error: RefereeError) -> Self {
        Self::named("RefereeHubException", error.to_string())
    }
}
