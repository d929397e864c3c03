//! What the hub asks of a room. A room never awaits, so a command carries any answers from the
//! backend that it needs.

use serde::{Deserialize, Serialize};

use super::referee::command::RefereeCommand;
use super::types::{Availability, Item, MatchRequest, Password, Settings, Snapshot, UserState};
use crate::osu::{Beatmap, wire::ApiMod, wire::ranked::Card};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Command {
    /// Gives a member the whole room, as a successful join does.
    Describe,
    /// Does nothing. Its answer shows that the room has finished with earlier commands.
    Nothing,
    Join(Password),
    Leave,
    Kick(i32),
    TransferHost(i32),
    Invite,
    ChangeSettings(Settings),
    ChangeState(UserState),
    ChangeAvailability(Availability),
    StartMatch,
    AbortGameplay,
    AbortMatch,
    VoteToSkipIntro,
    Request(MatchRequest),
    AddItem(Proposal),
    EditItem(Proposal),
    RemoveItem(i64),
    ChangeStyle(Style),
    ChangeMods(Vec<ApiMod>),
    DiscardCards(Vec<Card>),
    PlayCard(Card),
    SkipStage,
    Referee(RefereeCommand),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    /// Done, and each member was sent about this many bytes.
    Announced(usize),
    Room(Box<Snapshot>),
    /// The room has space for an invitee, who will need this password.
    Invitation(Password),
    /// The room has space for an invitee, unless they are one of these banned users.
    InvitationExcept(Password, Vec<i32>),
    /// The room found that it has been ended in the store, and has removed everyone.
    Closed,
}

/// An item as a client sent it, not yet checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    pub item: Item,
    /// `None` if the backend does not know it.
    pub beatmap: Option<Beatmap>,
}

impl Proposal {
    /// Gives the item the checksum that its beatmap has now.
    pub fn update_checksum(&mut self) {
        let checksum = self.beatmap.as_ref().and_then(|it| it.checksum.clone());
        self.item.beatmap_checksum = checksum.unwrap_or_default();
    }
}

/// A member's own choice under freestyle. A nil id means the item's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Style {
    pub beatmap_id: Option<i32>,
    pub ruleset_id: Option<i32>,
    /// What the backend knows of `beatmap_id`.
    pub beatmap: Option<Beatmap>,
}
