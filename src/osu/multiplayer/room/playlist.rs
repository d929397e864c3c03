//! The order of the playlist, and which item is current.
//!
//! The game fails on an item id that it does not hold, so an item is always announced before
//! anything names it, and removed only once nothing does.

use std::collections::HashMap;

use super::{Room, StoreAnswer, items::Entry, settings::Reset};
use crate::osu::multiplayer::{
    limits,
    types::{Event, Item, QueueMode},
};
use crate::osu::pacing::wire_size;

impl Room {
    pub(super) fn entry(&self, id: i64) -> Option<&Entry> {
        self.playlist.iter().find(|entry| entry.item.id == id)
    }

    pub(super) fn entry_mut(&mut self, id: i64) -> Option<&mut Entry> {
        self.playlist.iter_mut().find(|entry| entry.item.id == id)
    }

    pub(super) fn current(&self) -> Option<&Entry> {
        self.entry(self.settings.playlist_item_id)
    }

    pub(super) fn has_item_to_play(&self) -> bool {
        self.current().is_some_and(|entry| !entry.item.expired)
    }

    /// The items that are still to be played, by id.
    pub(super) fn queue(&self) -> impl Iterator<Item = &Entry> {
        self.playlist.iter().filter(|entry| !entry.item.expired)
    }

    /// `None` if the store is away, and so has given no id.
    pub(super) fn new_item_id(&mut self) -> Option<i64> {
        self.last_item_id = match &self.answer {
            StoreAnswer::NotAsked => self.last_item_id + 1,
            StoreAnswer::Saved(saved) => saved.item_id?,
            StoreAnswer::Failed => return None,
        };
        Some(self.last_item_id)
    }

    pub(super) fn append(&mut self, mut entry: Entry) {
        // `Input::Retry` makes up for an item that has no id.
        let Some(id) = self.new_item_id() else {
            return;
        };
        entry.item = Item {
            id,
            expired: false,
            played_at: None,
            playlist_order: u16::MAX,
            ..entry.item
        };
        let added = Event::PlaylistItemAdded(entry.item.clone());
        self.effects.announce(added);
        self.playlist.push(entry);
        if self.is_open() {
            self.reorder();
        }
    }

    pub(super) fn reorder(&mut self) {
        for (id, order) in self.ids_in_play_order().into_iter().zip(0..=u16::MAX) {
            let moved = self.entry_mut(id);
            let Some(entry) = moved.filter(|it| it.item.playlist_order != order) else {
                continue;
            };
            entry.item.playlist_order = order;
            let changed = Event::PlaylistItemChanged(entry.item.clone());
            if id == self.settings.playlist_item_id {
                self.reset(Reset::SameBeatmap);
            }
            self.effects.announce(changed);
        }
    }

    /// Makes the first in the queue current. With an empty queue, the last played stays.
    pub(super) fn select_next_item(&mut self) {
        let first = self.queue().min_by_key(|entry| entry.item.playlist_order);
        if let Some(id) = first.map(|entry| entry.item.id)
            && id != self.settings.playlist_item_id
        {
            self.settings.playlist_item_id = id;
            self.reset(Reset::NewBeatmap);
            self.announce_settings();
        }
    }

    pub(super) fn finish_item(&mut self) {
        self.reset(Reset::NewBeatmap);
        let stored = match &mut self.answer {
            StoreAnswer::Saved(saved) => saved.finished.take(),
            _ => None,
        };
        let played_at = stored.as_ref().map_or(self.now.date, |it| it.played_at);
        if let Some(entry) = self.entry_mut(self.settings.playlist_item_id) {
            entry.item.expired = true;
            entry.item.played_at = Some(played_at.into());
            if let Some(stored) = stored {
                entry.item.beatmap_checksum = stored.checksum;
                entry.item.star_rating = stored.stars;
            }
            entry.size = wire_size(&entry.item);
            let changed = Event::PlaylistItemChanged(entry.item.clone());
            self.effects.announce(changed);
        }
        self.apply_queue_mode();
        self.forget_oldest_played();
    }

    /// Whether the queue is empty, and should get its last item again.
    pub(super) fn has_run_out(&self) -> bool {
        self.repeats_last_item
            && self.settings.queue_mode == QueueMode::HostOnly
            && self.queue().next().is_none()
    }

    pub(super) fn apply_queue_mode(&mut self) {
        if self.has_run_out()
            && let Some(again) = self.current().cloned()
        {
            self.append(again);
        }
        self.reorder();
        self.select_next_item();
    }

    fn ids_in_play_order(&self) -> Vec<i64> {
        let items = self.queue().map(|entry| &entry.item);
        if self.settings.queue_mode != QueueMode::AllPlayersRoundRobin {
            return items.map(|item| item.id).collect();
        }
        // Each owner's place in every round is that of their first item.
        let mut owners = HashMap::new();
        let mut turns = Vec::new();
        for item in items {
            let first_turn = (0, (item.playlist_order, item.id));
            let (round, place) = owners.entry(item.owner_id).or_insert(first_turn);
            turns.push((*round, *place, item.id));
            *round += 1;
        }
        turns.sort_unstable();
        turns.into_iter().map(|(.., id)| id).collect()
    }

    /// Drops the oldest played items while the history is over its limit.
    fn forget_oldest_played(&mut self) {
        let current = self.settings.playlist_item_id;
        let is_history = |entry: &Entry| entry.item.expired && entry.item.id != current;
        let history = self.playlist.iter().filter(|entry| is_history(entry));
        let mut size: usize = history.map(|entry| entry.size).sum();
        self.playlist.retain(|entry| {
            let forget = size > limits::HISTORY_BYTES && is_history(entry);
            if forget {
                size -= entry.size;
                let removed = Event::PlaylistItemRemoved(entry.item.id);
                self.effects.announce(removed);
            }
            !forget
        });
    }
}
