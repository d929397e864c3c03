//! Dealing, discarding and playing cards.
//!
//! Both players see every card's id. `RankedPlayCardRevealed` is the only event that shows what is
//! behind one, and until the card is played it goes to its owner alone.

use super::{Outcome, RankedMatch, Room, stages};
use crate::osu::multiplayer::{
    refusal::Refusal,
    room::{items::Entry, settings::Reset},
    types::{Event, Item},
};
use crate::osu::wire::ranked::{Card, Stage};

/// How many cards each player begins with, if the deck has enough for both.
pub(super) const HAND: usize = 5;

impl RankedMatch {
    pub(super) fn deal(&mut self, room: &mut Room, user: i32, count: usize) {
        for _ in 0..count {
            let Some(card) = self.deck.pop() else { break };
            self.player(user).hand.push(card);
            room.effects
                .announce(Event::RankedPlayCardAdded(user, card));
            room.effects.tell(
                user,
                Event::RankedPlayCardRevealed(card, self.faces[&card].item.clone()),
            );
        }
        self.announce_state(room);
    }

    pub(super) fn discard(&mut self, room: &mut Room, user: i32, cards: &[Card]) -> Outcome {
        if self.state.stage != Stage::CardDiscard {
            return Ok(());
        }
        Refusal::AlreadyDiscarded.when(self.discarded.contains(&user))?;
        let mut held = self.player(user).hand.clone();
        Refusal::CardsNotInHand.when(cards.iter().any(|card| !held.contains(card)))?;
        // A card that is listed twice counts once.
        held.retain(|card| cards.contains(card));

        self.discarded.push(user);
        self.remove_cards(room, user, &held);
        self.deal(room, user, held.len());
        if self.discarded.len() == 2 {
            self.shorten(room, stages::ALL_DISCARDED);
        }
        Ok(())
    }

    /// With an empty deck, the turn goes to whoever still has a card. False if nobody has.
    pub(super) fn give_active_player_a_card(&mut self, room: &mut Room) -> bool {
        let active = self.active();
        if self.player(active).hand.is_empty() {
            self.deal(room, active, 1);
        }
        let mut in_turn = [active, self.opponent_of(active)].into_iter();
        let holder = in_turn.find(|user| !self.player(*user).hand.is_empty());
        self.state.active_user_id = holder.or(Some(active));
        holder.is_some()
    }

    pub(super) fn choose_card(&mut self, room: &mut Room, user: i32, card: Card) -> Outcome {
        if self.state.stage == Stage::CardPlay && !self.is_stalled {
            Refusal::NotActivePlayer.when(user != self.active())?;
            Refusal::CardNotInHand.when(!self.player(user).hand.contains(&card))?;
            self.play(room, card);
        }
        Ok(())
    }

    pub(super) fn play_for_active_player(&mut self, room: &mut Room) {
        let (selected, hand) = (self.selected, &self.player(self.active()).hand);
        let selected = selected.filter(|card| hand.contains(card));
        if let Some(card) = selected.or(hand.first().copied()) {
            self.play(room, card);
        }
    }

    /// The card's item takes the place of a current item that was never played. The website takes
    /// scores only for an item that is stored, so the card waits for that.
    fn play(&mut self, room: &mut Room, card: Card) {
        let unplayed = room
            .has_item_to_play()
            .then_some(room.settings.playlist_item_id);
        let id = unplayed.or_else(|| room.new_item_id());
        let Some(id) = id.filter(|_| !room.has_store_failed()) else {
            self.selected = Some(card);
            return self.stall(room);
        };
        self.played = Some(card);
        let face = self.faces[&card].clone();
        room.effects
            .announce(Event::RankedPlayCardRevealed(card, face.item.clone()));
        room.effects.announce(Event::RankedPlayCardPlayed(card));

        let item = Item { id, ..face.item };
        let entry = Entry::unchecked(item.clone(), face.beatmap);
        if let Some(unplayed) = room.entry_mut(id) {
            *unplayed = entry;
            room.reset(Reset::NewBeatmap);
            room.effects.announce(Event::PlaylistItemChanged(item));
        } else {
            room.playlist.push(entry);
            room.effects.announce(Event::PlaylistItemAdded(item));
        }
        room.settings.playlist_item_id = id;
        room.reset(Reset::NewBeatmap);
        // The game begins its download on this, so it is sent even if the item's id is the same.
        room.announce_settings();
        self.enter(room, Stage::FinishCardPlay);
    }

    pub(super) fn remove_played_card(&mut self, room: &mut Room) {
        let played = self.played.take();
        self.remove_cards(room, self.active(), played.as_slice());
    }

    fn remove_cards(&mut self, room: &mut Room, user: i32, cards: &[Card]) {
        self.player(user).hand.retain(|card| !cards.contains(card));
        for card in cards {
            room.effects
                .announce(Event::RankedPlayCardRemoved(user, *card));
        }
        self.announce_state(room);
    }
}
