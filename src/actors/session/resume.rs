//! Stateful reconnect: a session that outlives its websocket, and goes on with another.
//!
//! The registration is untouched by a cut, so resuming is no login and can displace nobody.

use std::fmt::Display;

use actix::{Handler, Message};
use bytes::Bytes;
use log::Level;

use super::{SessionActor, SessionContext, Socket, now};
use crate::rules::close::CloseReason;
use crate::rules::session::Phase;
use crate::signalr::{self, Reader, write};

/// Asks whether a [`Resume`] would be taken, before its upgrade is answered.
#[derive(Message)]
#[rtype("bool")]
pub(crate) struct MayResume;

/// The client's new websocket. It replaces the old one, whose end the server may not have noticed.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Resume(pub Socket);

impl SessionActor {
    /// Accounts for a message from the client, and gives whether to act on it.
    pub(super) fn count_input(
        &mut self,
        message: &signalr::Message,
        ctx: &mut SessionContext,
    ) -> bool {
        let Some(ledger) = &mut self.ledger else {
            return true;
        };
        match *message {
            signalr::Message::Ack(id) => ledger.handle_ack(id),
            signalr::Message::Sequence(id) if ledger.handle_sequence(id).is_err() => {
                let cause = "the client resumed beyond what had arrived";
                self.bad_input(CloseReason::BadMessage, &cause, ctx);
            }
            _ if message.is_numbered() => {
                let (had_deadline, is_new) =
                    (ledger.ack_due().is_some(), ledger.handle_message(now()));
                if !had_deadline {
                    self.set_timer();
                }
                return is_new;
            }
            _ => {}
        }
        true
    }

    /// Keeps a batch's messages until the client acknowledges them.
    pub(super) fn count_output(&mut self, batch: &Bytes) {
        if let Some(ledger) = &mut self.ledger {
            let (mut messages, ping) = (Reader::default(), write::ping(self.protocol));
            messages.push(batch.clone());
            while let Some(message) = messages.framed_message(self.protocol) {
                if message != ping {
                    ledger.handle_sent(message);
                }
            }
        }
    }

    pub(super) fn write_ack(&mut self, ctx: &mut SessionContext) {
        if let Some(id) = self.ledger.as_mut().and_then(|it| it.poll_ack(now())) {
            self.write_frame(write::ack(self.protocol, id), ctx);
        }
    }

    /// Whether output must wait for an acknowledgement, or for the client to begin counting. The
    /// outbox fills meanwhile, as it does behind a slow reader. A closing session takes no input, so
    /// its last output need not wait.
    pub(super) fn awaits_ack(&self) -> bool {
        self.ledger.as_ref().is_some_and(|ledger| {
            let may_not_count = self.state.awaits_first_ping() && !ledger.has_received();
            (may_not_count || ledger.is_full(self.env.config.limits.max_outbound_queue))
                && !matches!(self.state.phase(), Phase::Closing(_))
        })
    }

    pub(super) fn suspend(&mut self) {
        self.link.borrow_mut().finish();
        let grace = self.env.config.transport.stateful_reconnect_grace;
        self.state.handle_suspended(grace, now());
        self.note("link lost, waiting for the client to resume");
    }

    pub(super) fn note(&self, line: impl Display) {
        let journal = &self.env.journal;
        journal.complain(Level::Info, Some(self.login.info()), format_args!("{line}"));
    }
}

impl Handler<MayResume> for SessionActor {
    type Result = bool;

    fn handle(&mut self, _: MayResume, _: &mut SessionContext) -> bool {
        self.state.may_resume()
    }
}

impl Handler<Resume> for SessionActor {
    type Result = ();

    fn handle(&mut self, Resume(socket): Resume, ctx: &mut SessionContext) {
        let Some(ledger) = self.ledger.as_mut().filter(|_| self.state.may_resume()) else {
            return;
        };
        // In one frame, because the JavaScript client gives up if it is cut again within a replay.
        let (first, unacknowledged) = ledger.handle_resume();
        let mut replay = Vec::from(write::sequence(self.protocol, first));
        unacknowledged.for_each(|message| replay.extend_from_slice(message));

        let mut old = self.link.replace(Box::new(socket));
        old.finish();
        old.close_if_finished();
        // What was not counted comes again.
        (self.reader, self.ping) = Default::default();
        self.write_frame(replay.into(), ctx);

        self.inbox.lost_time.add(self.state.last_heard(), now());
        let is_retired = self.retired().is_some();
        self.state
            .handle_resumed(self.token_life(), is_retired, now());
        self.set_timer();
        self.note("resumed");
    }
}
