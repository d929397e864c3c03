//! The messages that wait for one client, under a byte cap.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use crate::delivery::push::Push;
use crate::signalr::Protocol;

/// Messages are joined into one write until it is this large. That is more than a
/// sender's turn reads, or a burst would outrun even a receiver that keeps up.
const BATCH_SIZE: usize = 128 * 1024;
/// Thousands of connections may be reading one snapshot. Each takes this much in a turn, so that
/// the others on its thread do not wait long.
const SNAPSHOT_BATCH_SIZE: usize = 12 * 1024;
/// Events are held no longer once this much has gathered, since a larger write saves no more.
const MAX_HELD: usize = 32 * 1024;

#[derive(Default)]
pub(crate) struct Outbox {
    /// The oldest item. Most connections have no more, and so allocate nothing.
    front: Option<Item>,
    rest: VecDeque<Item>,
    bytes: usize,
    snapshots: u32,
    overflowed: bool,
    /// Present while every message in the queue can wait.
    held_until: Option<Instant>,
}

enum Item {
    Message(Bytes),
    /// Shared with the group it came from and encoded as it is read, so it is not counted.
    /// The next call waits for it instead, which bounds how many there can be.
    Snapshot {
        events: Arc<[Push]>,
        next: usize,
    },
}

pub(crate) struct Overflow;

impl Outbox {
    /// Queues a message that is `due` later, or with `None`, now. Takes nothing more after an
    /// overflow, so that what a client reads has no gap in it.
    pub fn push(
        &mut self,
        message: Bytes,
        due: Option<Instant>,
        cap: usize,
    ) -> Result<(), Overflow> {
        self.overflowed |= self.bytes + message.len() > cap;
        if self.overflowed {
            return Err(Overflow);
        }
        self.bytes += message.len();
        self.held_until = match (self.held_until, due) {
            _ if self.bytes >= MAX_HELD.min(cap / 4) => None,
            _ if self.is_empty() => due,
            (earlier, due) => earlier.min(due),
        };
        self.push_back(Item::Message(message));
        Ok(())
    }

    /// Until when the messages are held, if they are.
    pub fn held_until(&self) -> Option<Instant> {
        self.held_until
    }

    pub fn release(&mut self) {
        self.held_until = None;
    }

    pub fn push_snapshot(&mut self, events: Arc<[Push]>) {
        self.release();
        self.snapshots += 1;
        self.push_back(Item::Snapshot { events, next: 0 });
    }

    fn push_back(&mut self, item: Item) {
        match self.front {
            None => self.front = Some(item),
            Some(_) => self.rest.push_back(item),
        }
    }

    pub fn clear(&mut self) {
        (self.front, self.rest) = Default::default();
        (self.bytes, self.snapshots, self.held_until) = Default::default();
    }

    pub fn is_empty(&self) -> bool {
        self.front.is_none()
    }

    /// Whether the client has read enough for another of its calls to run.
    pub fn has_room(&self, cap: usize) -> bool {
        self.snapshots == 0 && self.bytes <= cap / 2
    }

    /// Whether one batch would take all messages. Streams stop here, and so hold up no call.
    pub fn is_short(&self, cap: usize) -> bool {
        self.bytes < BATCH_SIZE.min(cap / 4)
    }

    /// Whole messages for one write; clients cannot take a message split between frames.
    pub fn take_batch(&mut self, protocol: Protocol) -> Option<Bytes> {
        self.held_until.take_if(|due| *due <= Instant::now());
        if self.held_until.is_some() {
            return None;
        }
        let first = self.pop(protocol)?;
        if self.is_empty() {
            return Some(first);
        }
        let (limit, expected) = match self.snapshots {
            0 => (BATCH_SIZE, self.bytes.min(BATCH_SIZE)),
            _ => (
                SNAPSHOT_BATCH_SIZE.max(self.bytes.min(BATCH_SIZE)),
                SNAPSHOT_BATCH_SIZE,
            ),
        };
        let mut batch = BytesMut::with_capacity(first.len() + expected);
        batch.extend_from_slice(&first);
        while batch.len() < limit && !self.is_empty() {
            // This copies without touching the counts of references that all readers share.
            if let Some(Item::Snapshot { events, next }) = &mut self.front
                && *next + 1 < events.len()
            {
                batch.extend_from_slice(events[*next].bytes(protocol));
                *next += 1;
            } else {
                batch.extend_from_slice(&self.pop(protocol)?);
            }
        }
        Some(batch.freeze())
    }

    fn pop(&mut self, protocol: Protocol) -> Option<Bytes> {
        let message = match self.front.take()? {
            Item::Message(message) => {
                self.bytes -= message.len();
                message
            }
            Item::Snapshot { events, next } => {
                let message = events.get(next).map(|event| event.bytes(protocol).clone());
                match next + 1 {
                    next if next < events.len() => {
                        self.front = Some(Item::Snapshot { events, next })
                    }
                    _ => self.snapshots -= 1,
                }
                message.unwrap_or_default()
            }
        };
        self.front = self.front.take().or_else(|| self.rest.pop_front());
        if self.rest.is_empty() {
            // An idle connection holds no buffer.
            self.rest = VecDeque::new();
        }
        Some(message)
    }
}
