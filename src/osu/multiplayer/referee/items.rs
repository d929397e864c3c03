//! The referee's playlist methods, which turn a tool's edit into a whole item.

use serde_json::Value;

use super::command::{RefereeCommand, RefereeError};
use super::types::{ItemEdit, Mod};
use super::{Caller, Outcome, RefereeHub, ask, tell};
use crate::HubError;
use crate::encoding::{self, FlatMap, Layout, Protocol, RawValue};
use crate::osu::RULESETS;
use crate::osu::multiplayer::{
    command::Proposal,
    hub::{present, snapshot},
    types::{Item, RoomState, Snapshot},
};
use crate::osu::wire::ApiMod;

impl RefereeHub {
    pub(super) async fn add_item(
        &mut self,
        caller: &Caller,
        room: i64,
        edit: Option<ItemEdit>,
    ) -> Outcome {
        describe(caller, room).await?;
        let proposal = propose(caller, Item::default(), present(edit)?).await?;
        tell(caller, room, RefereeCommand::AddItem(proposal)).await
    }

    pub(super) async fn edit_current_item(
        &mut self,
        caller: &Caller,
        room: i64,
        edit: Option<ItemEdit>,
    ) -> Outcome {
        let described = describe(caller, room).await?;
        RefereeError::WrongRoomState.when(described.state != RoomState::Open)?;
        let mut edit = present(edit)?;
        edit.playlist_item_id = described.settings.playlist_item_id;
        edit_in(caller, described, edit).await
    }

    pub(super) async fn edit_item(
        &mut self,
        caller: &Caller,
        room: i64,
        edit: Option<ItemEdit>,
    ) -> Outcome {
        edit_in(caller, describe(caller, room).await?, present(edit)?).await
    }

    pub(super) async fn remove_item(
        &mut self,
        caller: &Caller,
        room: i64,
        item: Option<ItemEdit>,
    ) -> Outcome {
        let command = RefereeCommand::RemoveItem(present(item)?.playlist_item_id);
        tell(caller, room, command).await
    }
}

async fn describe(caller: &Caller, room: i64) -> Outcome<Snapshot> {
    snapshot(ask(caller, room, RefereeCommand::Describe).await?)
}

async fn edit_in(caller: &Caller, room: Snapshot, edit: ItemEdit) -> Outcome {
    let item = room
        .playlist
        .into_iter()
        .find(|item| item.id == edit.playlist_item_id);
    let proposal = propose(caller, item.ok_or(RefereeError::NoSuchItem)?, edit).await?;
    tell(caller, room.room_id, RefereeCommand::EditItem(proposal)).await
}

/// The mods of one ruleset mean nothing in another, so a new ruleset empties those not given.
async fn propose(caller: &Caller, mut item: Item, edit: ItemEdit) -> Outcome<Proposal> {
    if edit.ruleset_id.is_some_and(|id| id != item.ruleset_id) {
        (item.required_mods, item.allowed_mods) = (Vec::new(), Vec::new());
    }
    item.ruleset_id = edit.ruleset_id.unwrap_or(item.ruleset_id);
    item.beatmap_id = edit.beatmap_id.unwrap_or(item.beatmap_id);
    item.freestyle = edit.freestyle.unwrap_or(item.freestyle);
    for (mods, given) in [
        (&mut item.required_mods, edit.required_mods),
        (&mut item.allowed_mods, edit.allowed_mods),
    ] {
        if let Some(given) = given {
            *mods = given.into_iter().map(api_mod).collect::<Outcome<_>>()?;
        }
    }

    let beatmap = caller.shared().backend.beatmap(item.beatmap_id).await?;
    RefereeError::NoSuchBeatmap.when(beatmap.is_none())?;
    RefereeError::BadRuleset.when(!RULESETS.contains(&item.ruleset_id))?;
    let mut proposal = Proposal { item, beatmap };
    proposal.update_checksum();
    Ok(proposal)
}

/// Every number reaches the game as an f64.
fn api_mod(Mod { acronym, settings }: Mod) -> Outcome<ApiMod> {
    let setting = |(name, value): (String, Value)| {
        let value = match value {
            Value::Array(_) | Value::Object(_) => {
                return Err(HubError::internal("a mod's setting is not a plain value"));
            }
            Value::Number(number) => number.as_f64().into(),
            plain => plain,
        };
        let bytes = encoding::to_vec(Protocol::MessagePack, Layout::Positional, &value)
            .map_err(HubError::internal)?;
        Ok((
            name,
            RawValue::from_bytes(bytes).map_err(HubError::internal)?,
        ))
    };
    let settings = settings
        .into_iter()
        .flatten()
        .map(setting)
        .collect::<Outcome<_>>()?;
    Ok(ApiMod {
        acronym,
        settings: FlatMap(settings),
    })
}
