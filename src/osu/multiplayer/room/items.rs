//! What may enter the playlist, and who may add, edit and remove it.

use serde::{Deserialize, Serialize};

use super::{Outcome, Room, mods, settings::Reset};
use crate::osu::{
    Beatmap, ModTable, RULESETS,
    multiplayer::{
        command::Proposal,
        limits,
        refusal::Refusal,
        types::{Event, Item, QueueMode},
    },
    pacing::wire_size,
};

/// An item that has passed its checks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub item: Item,
    pub beatmap: Beatmap,
    /// Its size on the wire, give or take the digits of its id and order.
    pub size: usize,
}

impl Entry {
    /// Enough for an item that the server chose itself. A client's needs [`check`](Self::check).
    pub(super) fn unchecked(item: Item, beatmap: Beatmap) -> Self {
        let size = wire_size(&item);
        Self {
            item,
            beatmap,
            size,
        }
    }

    pub(super) fn check(
        Proposal { mut item, beatmap }: Proposal,
        owner: i32,
        table: &ModTable,
    ) -> Outcome<Self> {
        Refusal::FreestyleWithAllowedMods.when(item.freestyle && !item.allowed_mods.is_empty())?;
        let beatmap = beatmap.ok_or(Refusal::UnknownBeatmap)?;
        if let Some(checksum) = &beatmap.checksum {
            Refusal::ModifiedBeatmap.when(*checksum != item.beatmap_checksum)?;
        }
        check_ruleset(item.ruleset_id)?;
        Refusal::ItemRulesetMismatch.when(!is_playable(&beatmap, item.ruleset_id))?;

        item.owner_id = owner;
        // The game's own rating stands where the backend has none.
        if beatmap.stars > 0.0 || !(0.0..f64::INFINITY).contains(&item.star_rating) {
            item.star_rating = beatmap.stars;
        }
        item.expired = false;
        item.played_at = None;
        let mut entry = Self::unchecked(item, beatmap);
        Refusal::ItemTooLarge.when(entry.size > limits::ITEM_BYTES)?;
        mods::check_item(&mut entry.item, table)?;
        Ok(entry)
    }
}

pub(super) fn check_ruleset(ruleset: i32) -> Outcome {
    Refusal::UnsupportedRuleset.when(!RULESETS.contains(&ruleset))
}

/// Whether a beatmap can be played in a ruleset. Those of ruleset 0 convert to all others.
pub(super) fn is_playable(beatmap: &Beatmap, ruleset: i32) -> bool {
    beatmap.ruleset == 0 || beatmap.ruleset == ruleset
}

impl Room {
    /// Gives a new room its first items.
    pub(super) fn fill_playlist(&mut self, proposals: Vec<Proposal>) -> Outcome {
        Refusal::EmptyPlaylist.when(proposals.is_empty())?;
        let unknown = proposals.iter().filter(|it| it.beatmap.is_none());
        let unknown: Vec<_> = unknown.map(|it| it.item.beatmap_id.to_string()).collect();
        Refusal::BeatmapsNotFound(unknown.join(", ")).when(!unknown.is_empty())?;
        for proposal in proposals {
            self.enqueue(self.host, proposal)?;
        }
        self.select_next_item();
        Ok(())
    }

    pub(super) fn add_item(&mut self, caller: i32, proposal: Proposal) -> Outcome {
        self.enqueue(caller, proposal)?;
        if self.is_open() {
            self.select_next_item();
        }
        self.advance();
        Ok(())
    }

    pub(super) fn edit_item(&mut self, caller: i32, proposal: Proposal) -> Outcome {
        let mut new = Entry::check(proposal, caller, &self.mods)?;
        let id = new.item.id;
        let is_current = id == self.settings.playlist_item_id;
        Refusal::EditingItemInPlay.when(is_current && !self.is_open())?;
        let old = self.entry(id).ok_or(Refusal::EditingUnknownItem)?;
        Refusal::EditingOthersItem.when(!self.may_change(caller, &old.item))?;
        Refusal::EditingPlayedItem.when(old.item.expired)?;
        self.require_queue_space(new.size.saturating_sub(old.size))?;

        new.item.playlist_order = old.item.playlist_order;
        // The ids are compared too, because a backend may accept any checksum.
        let reset = if new.item.beatmap_id == old.item.beatmap_id
            && new.item.beatmap_checksum == old.item.beatmap_checksum
        {
            Reset::SameBeatmap
        } else {
            Reset::NewBeatmap
        };
        let changed = Event::PlaylistItemChanged(new.item.clone());
        if let Some(entry) = self.entry_mut(id) {
            *entry = new;
        }
        if is_current {
            self.reset(reset);
        }
        self.effects.announce(changed);
        Ok(())
    }

    pub(super) fn remove_item(&mut self, caller: i32, id: i64) -> Outcome {
        let item = &self.entry(id).ok_or(Refusal::RemovingUnknownItem)?.item;
        if id == self.settings.playlist_item_id {
            Refusal::RemovingOnlyItem.when(!item.expired && self.queue().count() == 1)?;
            Refusal::RemovingItemInPlay.when(!self.is_open())?;
        }
        Refusal::RemovingOthersItem.when(!self.may_change(caller, item))?;
        Refusal::RemovingPlayedItem.when(item.expired)?;

        self.playlist.retain(|entry| entry.item.id != id);
        if self.is_open() {
            self.reorder();
            self.select_next_item();
        }
        // This comes last, or clients would for a moment have a current item that they do not hold.
        self.effects.announce(Event::PlaylistItemRemoved(id));
        self.advance();
        Ok(())
    }

    fn enqueue(&mut self, caller: i32, proposal: Proposal) -> Outcome {
        let limit = if caller == self.host {
            limits::HOST_ITEMS
        } else {
            Refusal::NotHost.when(self.settings.queue_mode == QueueMode::HostOnly)?;
            limits::GUEST_ITEMS
        };
        let owned = self.queue().filter(|it| it.item.owner_id == caller);
        Refusal::TooManyItems(limit).when(owned.count() >= limit)?;
        let entry = Entry::check(proposal, caller, &self.mods)?;
        self.require_queue_space(entry.size)?;
        self.append(entry);
        Ok(())
    }

    fn may_change(&self, caller: i32, item: &Item) -> bool {
        caller == item.owner_id || caller == self.host
    }

    fn require_queue_space(&self, more: usize) -> Outcome {
        let used: usize = self.queue().map(|entry| entry.size).sum();
        Refusal::QueueFull.when(more > 0 && used + more > limits::QUEUE_BYTES)
    }
}
