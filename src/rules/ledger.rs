//! The numbering of stateful reconnect: which messages a peer may lack, and which are repeats.
//!
//! Each side counts its messages from 1, and the numbers are not written on them. After a cut, each
//! side names the number that it goes on from, and repeats all that was not acknowledged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long an acknowledgement waits, so that one covers many messages.
const ACK_DELAY: Duration = Duration::from_secs(1);

/// One side's account of a connection. `M` is an encoded message.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Ledger<M> {
    unacknowledged: VecDeque<M>,
    unacknowledged_bytes: usize,
    /// How many of this side's messages the peer has acknowledged.
    acknowledged: u64,
    /// How many of the peer's messages have arrived, repeats aside.
    received: u64,
    /// The number of the peer's next message. After a cut it is unknown until the peer names it.
    next: Option<u64>,
    ack_due: Option<Instant>,
    /// Nothing new has been sent since the last resume.
    has_just_resumed: bool,
}

/// The peer goes on from beyond what has arrived, so messages are lost.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Gap;

impl<M: AsRef<[u8]>> Ledger<M> {
    pub fn new() -> Self {
        Self {
            unacknowledged: VecDeque::new(),
            unacknowledged_bytes: 0,
            acknowledged: 0,
            received: 0,
            next: Some(1),
            ack_due: None,
            has_just_resumed: false,
        }
    }

    /// Whether new messages must wait for an acknowledgement. The last one may have been lost in a
    /// cut, and the .NET client acknowledges again only for a new message, so a resume lets one by.
    pub fn is_full(&self, window: usize) -> bool {
        let windows = if self.has_just_resumed { 2 } else { 1 };
        self.unacknowledged_bytes >= window.saturating_mul(windows)
    }

    pub fn has_received(&self) -> bool {
        self.received > 0
    }

    pub fn handle_sent(&mut self, message: M) {
        self.has_just_resumed = false;
        self.unacknowledged_bytes += message.as_ref().len();
        self.unacknowledged.push_back(message);
    }

    pub fn handle_ack(&mut self, id: u64) {
        while self.acknowledged < id
            && let Some(message) = self.unacknowledged.pop_front()
        {
            self.acknowledged += 1;
            self.unacknowledged_bytes -= message.as_ref().len();
        }
        if self.unacknowledged.is_empty() {
            // An idle connection holds no buffer.
            self.unacknowledged = VecDeque::new();
        }
    }

    /// A new link is up. Gives the number to go on from, and the messages to repeat.
    pub fn handle_resume(&mut self) -> (u64, impl Iterator<Item = &M>) {
        (self.next, self.has_just_resumed) = (None, true);
        (self.acknowledged + 1, self.unacknowledged.iter())
    }

    /// The peer names the number of its next message.
    pub fn handle_sequence(&mut self, id: u64) -> Result<(), Gap> {
        if id > self.received + 1 {
            return Err(Gap);
        }
        self.next = Some(id);
        Ok(())
    }

    /// Counts one of the peer's messages, and gives whether it is new.
    pub fn handle_message(&mut self, now: Instant) -> bool {
        let Some(number) = self.next else {
            return false;
        };
        self.next = Some(number + 1);
        // A repeat shows that an acknowledgement was lost, so it needs one too.
        self.ack_due.get_or_insert(now + ACK_DELAY);
        let is_new = number > self.received;
        self.received = self.received.max(number);
        is_new
    }

    pub fn ack_due(&self) -> Option<Instant> {
        self.ack_due
    }

    /// The number to acknowledge, if it is time to.
    pub fn poll_ack(&mut self, now: Instant) -> Option<u64> {
        self.ack_due.take_if(|due| now >= *due)?;
        Some(self.received)
    }
}
