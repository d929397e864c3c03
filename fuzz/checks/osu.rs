//! osu!'s types, and the files that describe its world.

use super::access::build_hash;
use super::mod_table::ModUse;
use super::multiplayer::referee::types as referee;
use super::multiplayer::types as multiplayer;
use super::wire::{ApiMod, DateTimeOffset, metadata, ranked, spectator};
use super::{ModTable, RULESETS, World};
use crate::encoding::Protocol::{Json, MessagePack};
use crate::encoding::from_slice;
use crate::fuzz::{file, relay};

/// Between them, these hold the records and unions that the game's hubs read.
pub fn game(data: &[u8]) {
    _ = build_hash(&String::from_utf8_lossy(data));
    for protocol in [Json, MessagePack] {
        relay::<ApiMod>(protocol, data);
        relay::<DateTimeOffset>(protocol, data);
        relay::<metadata::UserPresence>(protocol, data);
        relay::<spectator::SpectatorState>(protocol, data);
        relay::<spectator::FrameDataBundle>(protocol, data);
        relay::<spectator::SpectatorUser>(protocol, data);
        relay::<multiplayer::Snapshot>(protocol, data);
        relay::<multiplayer::Item>(protocol, data);
        relay::<multiplayer::MatchRequest>(protocol, data);
        relay::<multiplayer::MatchEvent>(protocol, data);
        relay::<ranked::Guid>(protocol, data);
        relay::<ranked::Card>(protocol, data);
        relay::<ranked::LobbyRequest>(protocol, data);
        relay::<ranked::DuelRequest>(protocol, data);
        relay::<ranked::DuelAcceptance>(protocol, data);
        relay::<ranked::HandReplay>(protocol, data);
        relay::<ranked::RankedState>(protocol, data);
        relay::<referee::SettingsEdit>(protocol, data);
        relay::<referee::Move>(protocol, data);
        // These are never sent on.
        _ = from_slice::<referee::NewRoom>(protocol, data);
        _ = from_slice::<referee::ItemEdit>(protocol, data);
        _ = from_slice::<referee::Start>(protocol, data);
    }
}

pub fn world(data: &[u8]) {
    if let Err(error) = World::load(file(data)) {
        assert!(error.to_string().contains(": line "), "{error}");
    }
}

pub fn mods(data: &[u8]) {
    let Ok(table) = ModTable::load(file(data)) else {
        return;
    };
    for id in RULESETS {
        assert!(table.has(id, "hr") || !table.permits(id, "HR", ModUse::Free));
        assert_eq!(table.clash(id, "EZ", "hr"), table.clash(id, "HR", "ez"));
    }
}
