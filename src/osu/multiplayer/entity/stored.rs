//! Commits a step to the store before the room announces it.
//!
//! The step first runs on a copy of the room, to learn what it would change. Once that is stored,
//! it runs on the room itself, with the ids that the store gave. If the write fails, an edit is
//! refused and leaves no trace, while a departure or the end of a play goes ahead.
//!
//! The room is then *behind*: it stores itself in the background until that succeeds, and no step
//! waits for the store meanwhile. What is not stored yet is part of the room's state, so whichever
//! process has the room goes on with it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{RoomEntity, RoomMembers};
use crate::HubError;
use crate::osu::multiplayer::{
    command::{Command, Reply},
    referee::command::RefereeCommand,
    refusal::Refusal,
    room::{Input, Now, Room, StoreAnswer},
    store::{History, Listing, RoomKey, RoomRecord, SaveError, Saved, Update},
};

/// How often a room tries again what it could not do without the store.
const RETRY: Duration = Duration::from_secs(1);
/// How many entries of the match history may wait. Later ones are lost.
const BACKLOG: usize = 4096;

/// How much of a room the store has.
#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    pub key: RoomKey,
    pub channel_id: i32,
    last_entry: u64,
    /// The history that follows `last_entry`.
    unstored: Vec<History>,
    /// Whether the room's end is stored.
    is_closed: bool,
}

impl Journal {
    pub fn new(key: RoomKey, channel_id: i32) -> Self {
        Self {
            key,
            channel_id,
            last_entry: 0,
            unstored: Vec::new(),
            is_closed: false,
        }
    }

    /// The room as it is, with the history that waits.
    fn update(&self, room: &Room) -> Update {
        Update {
            room: room.snapshot(),
            listing: room.listing(),
            last_entry: self.last_entry,
            history: self.unstored.clone(),
            appended: None,
        }
    }
}

/// How the store compares with the room.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lag {
    None,
    /// The room as it is now is being stored in the background.
    CatchingUp,
    /// The room has changed again since that began.
    FallingBehind,
}

impl Input {
    /// Whether the input fails when it cannot be stored.
    fn needs_store(&self) -> bool {
        use Command::{AddItem, ChangeSettings, EditItem, RemoveItem, StartMatch};
        match self {
            Self::Open(_) | Self::Retry => true,
            Self::Timer
            | Self::Drain(_)
            | Self::Restored { .. }
            | Self::Lost(_)
            | Self::Scores(_) => false,
            Self::Command(_, Command::Referee(command)) => {
                use RefereeCommand::{AddItem, ChangeSettings, EditItem, RemoveItem, Start};
                matches!(
                    command,
                    AddItem(_) | EditItem(_) | RemoveItem(_) | ChangeSettings(_) | Start(_)
                )
            }
            Self::Command(_, command) => matches!(
                command,
                AddItem(_) | EditItem(_) | RemoveItem(_) | ChangeSettings(_) | StartMatch
            ),
        }
    }
}

impl RoomEntity {
    /// Runs an input, after its write if it needs one.
    pub(super) fn step(
        &mut self,
        input: Input,
        now: Now,
        members: &mut RoomMembers<'_>,
    ) -> Result<Reply, HubError> {
        let Some((record, update)) = self.plan(&input, now) else {
            return self.apply(input, now, StoreAnswer::NotAsked, members);
        };
        if self.lag != Lag::None {
            let behind = SaveError::Temporary("its earlier writes are still waiting".into());
            return self.fail(input, now, behind, members);
        }
        members.commit(
            async move { Ok(record.save(&update).await.map(|saved| (update, saved))) },
            move |entity: &mut Self, outcome, members| {
                let late = |error: HubError| Err(SaveError::Temporary(error.to_string()));
                let reply = match outcome.unwrap_or_else(late) {
                    Ok((update, saved)) => {
                        entity.note_stored(&update, &saved);
                        entity.apply(input, now, StoreAnswer::Saved(saved), members)
                    }
                    Err(error) => entity.fail(input, now, error, members),
                };
                reply.map(Some)
            },
        );
        Ok(Reply::Done)
    }

    /// What the input would change in the store. `None` if nothing, or if the room would refuse it.
    fn plan(&self, input: &Input, now: Now) -> Option<(Arc<dyn RoomRecord>, Update)> {
        let (record, journal) = self.open_record()?;
        let mut copy = self.state.room.clone();
        copy.run(input.clone(), now, StoreAnswer::NotAsked).ok()?;
        let mut changes = copy.changes(self.state.room.settings().playlist_item_id);
        match input {
            Input::Open(host) => changes.history.insert(0, History::Created(*host)),
            // The process that had the room may have stored more than it saved, or less.
            Input::Restored { .. } => {}
            _ if changes.is_empty() => return None,
            _ => {}
        }
        let mut update = journal.update(&copy);
        update.history.extend(changes.history);
        update.appended = changes.appended;
        Some((record, update))
    }

    fn fail(
        &mut self,
        input: Input,
        now: Now,
        error: SaveError,
        members: &mut RoomMembers<'_>,
    ) -> Result<Reply, HubError> {
        let is_opening = matches!(input, Input::Open(_));
        match error {
            SaveError::ItemPlayed => return Err(Refusal::RemovingPlayedItem.into()),
            SaveError::Ended if is_opening => return Err(Refusal::MatchEnded.into()),
            SaveError::Ended => {
                self.close(members);
                // A refusal would discard the events that tell the members.
                return Ok(Reply::Closed);
            }
            SaveError::Temporary(_) | SaveError::Lasting(_) => {}
        }
        let failure = format!("cannot store room {}: {error}", self.state.id);
        if self.lag == Lag::None {
            log::warn!("{failure}");
        }
        if !input.needs_store() {
            let reply = self.apply(input, now, StoreAnswer::Failed, members);
            self.catch_up(members);
            return reply;
        }
        // The write may have been committed all the same, so the room is stored again as it is.
        if matches!(error, SaveError::Temporary(_)) && self.lag == Lag::None && !is_opening {
            self.catch_up(members);
        }
        match input {
            Input::Retry => Ok(Reply::Done),
            _ => Err(HubError::internal(failure)),
        }
    }

    /// Keeps history that a step made without the store.
    pub(super) fn postpone(&mut self, history: Vec<History>) {
        let Some(journal) = &mut self.state.journal else {
            return;
        };
        journal.unstored.extend(history);
        let lost = journal
            .unstored
            .split_off(BACKLOG.min(journal.unstored.len()));
        if !lost.is_empty() {
            log::error!(
                "room {} has too much history to store, and lost {lost:?}",
                self.state.id
            );
        }
    }

    fn catch_up(&mut self, members: &mut RoomMembers<'_>) {
        if self.lag != Lag::None {
            self.lag = Lag::FallingBehind;
        } else if let Some((record, journal)) = self.open_record() {
            let update = journal.update(&self.state.room);
            self.lag = Lag::CatchingUp;
            members.spawn(
                async move { (record.save_persistently(&update).await, update) },
                Self::caught_up,
            );
        }
    }

    fn caught_up(
        &mut self,
        (saved, update): (Result<Saved, SaveError>, Update),
        members: &mut RoomMembers<'_>,
    ) {
        let lag = std::mem::replace(&mut self.lag, Lag::None);
        match saved {
            Ok(saved) => self.note_stored(&update, &saved),
            Err(SaveError::Ended) => return self.close(members),
            // The history stays, and goes with the next update.
            Err(error) => log::error!("cannot store room {}: {error}", self.state.id),
        }
        match lag {
            Lag::FallingBehind => self.catch_up(members),
            _ => self.retry_at = self.retry_at.map(|_| Instant::now()),
        }
    }

    fn note_stored(&mut self, update: &Update, saved: &Saved) {
        if let Some(journal) = &mut self.state.journal {
            let entries = update.history.len().min(journal.unstored.len());
            journal.unstored.drain(..entries);
            journal.last_entry = saved.last_entry;
            journal.is_closed = update.listing == Listing::Ended;
        }
    }

    fn close(&mut self, members: &mut RoomMembers<'_>) {
        let id = self.state.id;
        log::warn!("room {id} has been ended in the database, so its members are removed");
        self.state.room.close();
        self.carry_out_effects(members);
    }

    /// A retry that is planned stays, or a stream of commands could put it off for ever.
    pub(super) fn plan_retry(&mut self) {
        let needed = self.state.room.needs_retry();
        self.retry_at = needed.then(|| self.retry_at.unwrap_or(Instant::now() + RETRY));
    }

    /// An ordinary room's end is stored with its last departure. This stores the end of the others,
    /// and waits for the writes of a ranked match.
    pub(super) async fn store_end(self) {
        let (Some(record), Some(journal)) = (&self.record, &self.state.journal) else {
            return;
        };
        if !journal.is_closed || self.state.ranked.is_some() {
            let is_behind = self.lag != Lag::None || !journal.unstored.is_empty();
            let last = is_behind.then(|| journal.update(&self.state.room));
            record.end(last).await;
        }
    }

    /// `None` if rooms are not stored, or nothing more is to be stored of this one.
    fn open_record(&self) -> Option<(Arc<dyn RoomRecord>, &Journal)> {
        let journal = self.state.journal.as_ref().filter(|it| !it.is_closed)?;
        Some((self.record.clone()?, journal))
    }
}
