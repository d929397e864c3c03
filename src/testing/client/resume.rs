//! The client's half of stateful reconnect.

use actix_http::ws;
use bytes::Bytes;
use tokio::io::DuplexStream;
use tokio::time::Instant;

use super::Client;
use super::task::State;
use crate::signalr::{Message, Protocol, Reader, write};
use crate::testing::settle;

impl Client {
    /// Loses the network, and lets the server see that. The client can still be given calls, which
    /// wait for [`Device::resume`](crate::testing::Device::resume). To imitate a cut that the
    /// server does not notice, [`freeze`](Self::freeze) instead.
    pub async fn cut(&mut self) {
        self.task.abort();
        settle().await;
    }

    pub(in crate::testing) fn resume_on(&mut self, socket: DuplexStream) {
        self.task.abort();
        self.resume();
        self.shared.state.borrow_mut().replay(self.protocol);
        self.task = actix::spawn(self.shared.clone().run(socket, self.protocol));
    }
}

impl State {
    fn replay(&mut self, protocol: Protocol) {
        if let Some(ledger) = &mut self.ledger {
            let (first, unacknowledged) = ledger.handle_resume();
            let messages = [write::sequence(protocol, first)].into_iter();
            let messages = messages.chain(unacknowledged.cloned());
            (self.unsent, self.ended) = (messages.map(ws::Message::Binary).collect(), false);
        }
    }

    /// Keeps a frame that holds one message, if that is of a kind to be repeated.
    pub(super) fn count_output(&mut self, protocol: Protocol, frame: &Bytes) {
        if let Some(ledger) = &mut self.ledger {
            let mut reader = Reader::default();
            reader.push(frame.clone());
            if matches!(reader.message(protocol, usize::MAX), Ok(Some(it)) if it.is_numbered()) {
                ledger.handle_sent(frame.clone());
            }
        }
    }

    /// Accounts for a message from the server, and gives whether to act on it.
    pub(super) fn count_input(&mut self, message: &Message) -> bool {
        let Some(ledger) = &mut self.ledger else {
            return true;
        };
        match *message {
            Message::Ack(id) => ledger.handle_ack(id),
            Message::Sequence(id) => ledger.handle_sequence(id).expect("the server lost nothing"),
            _ if message.is_numbered() => return ledger.handle_message(Instant::now().into_std()),
            _ => {}
        }
        true
    }

    pub(super) fn ack_due(&self) -> Option<Instant> {
        Some(self.ledger.as_ref()?.ack_due()?.into())
    }

    pub(super) fn queue_ack(&mut self, protocol: Protocol) {
        if let Some(ledger) = &mut self.ledger
            && let Some(id) = ledger.poll_ack(Instant::now().into_std())
        {
            self.unsent
                .push(ws::Message::Binary(write::ack(protocol, id)));
        }
    }
}
