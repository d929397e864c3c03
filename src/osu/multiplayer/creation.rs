//! Opens a room, in the store first if there is one.

use super::{
    Shared,
    command::{Command, Proposal, Reply},
    entity::{RoomEntity, State, now},
    room::Room,
    types::Settings,
};
use crate::{Connection, EntityId, Hub, HubError, SavedEntity};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Standard,
    Tournament,
}

pub(super) async fn create<H: Hub<Shared = Shared>>(
    caller: &Connection<H>,
    host: i32,
    settings: Settings,
    mut playlist: Vec<Proposal>,
    kind: Kind,
) -> Result<Reply, HubError> {
    let shared = caller.shared();
    let open = |settings, playlist| {
        let mut room = Room::open(host, settings, playlist, shared.mods.clone(), now())?;
        if kind == Kind::Tournament {
            room.make_tournament();
        }
        Ok::<_, HubError>(room)
    };
    // A draining server refuses any new entity, and so has nothing to store.
    let store = shared.rooms.as_ref();
    let Some(store) = store.filter(|_| !caller.server().is_draining()) else {
        let room = open(settings, playlist)?;
        let make = |id| RoomEntity::restore(State::new(id, room), shared);
        return caller.create(make, Command::Describe).await;
    };

    // The website ignores the checksum of a new room's item, and the room gets the present one.
    playlist.iter_mut().for_each(Proposal::update_checksum);
    // The room's own checks come first, so that a refused room leaves no row.
    let proposed = open(settings, playlist)?.snapshot();
    let new = store
        .create(host, &proposed, kind == Kind::Tournament)
        .await?;

    let opened = async {
        let (item_id, item, beatmap) = (new.item.id, new.item, Some(new.beatmap));
        let mut room = open(new.settings, vec![Proposal { item, beatmap }])?;
        room.set_first_item_id(item_id);
        let make = || RoomEntity::restore(State::stored(new.key, new.channel_id, room), shared);
        caller
            .ask_or_create(EntityId(new.key.id), make, Command::Describe)
            .await
    };
    // While the row is listed, the website refuses this host another room.
    opened.await.inspect_err(|_| drop(new.record.end(None)))
}
