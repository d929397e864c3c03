//! Every reason for which a call is refused, in the words that the game shows or matches.

use super::{limits, referee::command::RefereeError, types::UserState};
use crate::HubError;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Refusal {
    /// A call that the game never makes. The client gets the generic error, and the log this text.
    #[error("{0}")]
    Unexpected(&'static str),
    #[error("This user has not yet joined a multiplayer room.")]
    NotInRoom,
    #[error("User is attempting to perform a host level operation while not the host")]
    NotHost,
    #[error("Matchmaking and ranked play are not available on this server.")]
    NoMatchmaking,
    #[error("The room is busy. Please try again.")]
    RoomBusy,

    #[error("Can't join a room when restricted.")]
    Restricted,
    #[error("Can't join a room when already in another room.")]
    AlreadyInRoom,
    #[error("Failed to join the room, please try again.")]
    NoSuchRoom,
    #[error("Match has already ended.")]
    MatchEnded,
    #[error("Not eligible to join this room.")]
    RoomFull,
    #[error("Invalid password")]
    WrongPassword,
    #[error("Too many wrong passwords. Please wait a moment and try again.")]
    TooManyGuesses,
    #[error("Can't kick self")]
    KickingSelf,
    #[error("User is not in the room.")]
    NoSuchMember,

    #[error("Can't perform that action on a restricted user.")]
    InviteeRestricted,
    #[error("Cannot perform action due to user being blocked.")]
    Blocked,
    #[error("Cannot perform action because user has disabled non-friend communications.")]
    FriendsOnly,
    #[error("Player is not eligible to join this room.")]
    NoRoomForInvitee,
    #[error("Too many invitations. Please wait a moment and try again.")]
    TooManyInvites,

    #[error("A room needs a name of 1 to {} characters.", limits::NAME_CHARS)]
    BadName,
    #[error("You can't say that.")]
    ForbiddenWord,
    #[error("A password can have at most {} characters.", limits::PASSWORD_CHARS)]
    PasswordTooLong,
    #[error("Attempted to change settings while a game is in progress.")]
    SettingsDuringPlay,
    #[error("Invalid match type selected.")]
    BadMatchType,
    #[error("Max participants must be between 2 and {0}.")]
    BadParticipantLimit(usize),
    #[error(
        "There are more players currently in the room than your new requested max participant \
         limit. Please kick some players first."
    )]
    LimitBelowMembers,

    #[error("Slots are currently locked.")]
    SlotsLocked,
    #[error("The room does not have slots.")]
    NoSlots,
    #[error("Invalid slot.")]
    NoSuchSlot,
    #[error("The requested slot is already taken.")]
    SlotTaken,
    #[error("Teams are currently locked.")]
    TeamsLocked,
    #[error("Attempted to set team out of valid range")]
    NoSuchTeam,

    #[error("Cannot change from {0:?} to {1:?}")]
    BadStateChange(UserState, UserState),
    #[error("Cannot ready up while all items have been played.")]
    NothingToReadyFor,
    #[error("Can't start match when the host is not ready.")]
    HostNotReady,
    #[error("Can't start match when no users are ready.")]
    NobodyReady,
    #[error("Can't start match when already in a running state.")]
    AlreadyStarted,
    #[error("Cannot start an expired playlist item.")]
    StartingPlayedItem,
    #[error("Cannot abort gameplay while not in gameplay.")]
    NoGameplayToAbort,
    #[error("Cannot abort a match that hasn't started.")]
    NoMatchToAbort,
    #[error("Cannot skip while not in gameplay.")]
    NothingToSkip,
    #[error("Invalid roll request. Max must be in [2, 100] range inclusive.")]
    BadRoll,

    #[error("Cannot start a countdown during ongoing play.")]
    CountdownDuringPlay,
    #[error("Cannot start manual countdown if auto-start is enabled.")]
    CountdownWithAutoStart,
    #[error("A countdown must last between 0 and {} minutes.", limits::COUNTDOWN.as_secs() / 60)]
    BadCountdown,
    #[error("Cannot stop the requested countdown.")]
    UnstoppableCountdown,

    #[error("A room needs at least one playlist item.")]
    EmptyPlaylist,
    #[error("beatmaps not found: {0}")]
    BeatmapsNotFound(String),
    #[error("Can't enqueue more than {0} items at once.")]
    TooManyItems(usize),
    #[error("The room's queue is full.")]
    QueueFull,
    #[error(
        "A playlist item and its mods can take at most {} bytes.",
        limits::ITEM_BYTES
    )]
    ItemTooLarge,
    #[error("Cannot enqueue freestyle item with mods.")]
    FreestyleWithAllowedMods,
    #[error("Attempted to add a beatmap which does not exist online.")]
    UnknownBeatmap,
    #[error("Attempted to add a beatmap which has been modified.")]
    ModifiedBeatmap,
    #[error("Attempted to select an unsupported ruleset.")]
    UnsupportedRuleset,
    #[error("Attempted to select an invalid beatmap and ruleset combination.")]
    ItemRulesetMismatch,
    #[error("The current item in the room cannot be edited when currently being played.")]
    EditingItemInPlay,
    #[error("Attempted to change an item that doesn't exist.")]
    EditingUnknownItem,
    #[error("Attempted to change an item which is not owned by the user.")]
    EditingOthersItem,
    #[error("Attempted to change an item which has already been played.")]
    EditingPlayedItem,
    #[error("Item does not exist in the room.")]
    RemovingUnknownItem,
    #[error("The only item in the room cannot be removed.")]
    RemovingOnlyItem,
    #[error("The current item in the room cannot be removed when currently being played.")]
    RemovingItemInPlay,
    #[error("Attempted to remove an item which is not owned by the user.")]
    RemovingOthersItem,
    #[error("Attempted to remove an item which has already been played.")]
    RemovingPlayedItem,

    #[error("Current item does not allow free user styles.")]
    NotFreestyle,
    #[error("Invalid beatmap selected.")]
    UnknownStyleBeatmap,
    #[error("Selected beatmap is not from the same beatmap set.")]
    StyleFromOtherSet,
    #[error("Selected ruleset is not supported for the given beatmap.")]
    StyleRulesetMismatch,

    #[error("Invalid mods were selected for specified ruleset: {0}")]
    ModsNotInRuleset(String),
    #[error("Invalid combination of required mods: {0}")]
    ClashingRequiredMods(String),
    #[error("Invalid required mods were selected: {0}")]
    BadRequiredMods(String),
    #[error("Invalid free mods were selected: {0}")]
    BadFreeMods(String),
    #[error("Invalid combination of required and allowed mods: {0}")]
    RequiredAndAllowedMods(String),
    #[error("Incompatible mods were selected: {0}")]
    IncompatibleMods(String),
    #[error(
        "Mods and their settings can take at most {} bytes.",
        limits::MEMBER_MODS_BYTES
    )]
    ModsTooLarge,

    #[error("Quick play is not available on this server.")]
    NoQuickPlay,
    #[error("Pool not found: {0}")]
    NoSuchPool(i32),
    #[error("The selected matchmaking pool is no longer active.")]
    InactivePool,
    #[error("This pool has too few beatmaps for a match.")]
    TooFewBeatmaps,
    #[error("Can't queue when restricted.")]
    RestrictedQueue,
    #[error("Can't queue while in a room.")]
    QueueingInRoom,
    #[error("You left a match or an invitation. You can queue again in {0} seconds.")]
    QueueBan(u64),
    #[error("The queue is full. Please try again in a moment.")]
    MatchmakingFull,
    #[error("Can't duel when restricted.")]
    RestrictedDuel,
    #[error("Can't duel yourself.")]
    DuellingSelf,
    #[error("You are requesting too many duels. Slow down.")]
    TooManyDuels,
    #[error("Can't invite players to matchmaking rooms.")]
    InvitingToRankedPlay,
    #[error("Skipping matchmaking rounds is not allowed.")]
    NoSkipping,
    #[error("Cards have already been discarded.")]
    AlreadyDiscarded,
    #[error("One or more cards were not in the hand.")]
    CardsNotInHand,
    #[error("Not the active player.")]
    NotActivePlayer,
    #[error("Card not in the hand.")]
    CardNotInHand,

    #[error(transparent)]
    Referee(#[from] RefereeError),
    #[error("Referees cannot participate in the match.")]
    RefereePlaying,
    #[error("Referees do not participate in the match and cannot {0}.")]
    RefereeCannot(&'static str),
    #[error("Referees cannot join teams.")]
    RefereeOnTeam,
    #[error("Can't kick a referee.")]
    KickingReferee,
    #[error("This room has too many referees or bans.")]
    ListFull,
}

impl Refusal {
    /// Refuses for this reason if `condition` holds.
    pub(super) fn when(self, condition: bool) -> Result<(), Self> {
        if condition { Err(self) } else { Ok(()) }
    }
}

impl From<Refusal> for HubError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unexpected(cause) => Self::internal(cause),
            Refusal::Referee(error) => error.into(),
            shown => Self::named("InvalidStateException", shown.to_string()),
        }
    }
}
