//! From the outbox to the socket: the handshake's answer, batches of messages, and the close.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use actix_web_actors::ws::Message;
use bytes::Bytes;
use bytestring::ByteString;

use super::{SessionActor, SessionContext, now};
use crate::auth::refusal::Refusal;
use crate::rules::close::{ClosePolicy, CloseReason};
use crate::rules::session::Phase;
use crate::signalr::{HandshakeError, Protocol, Reader, write};

/// The largest websocket message that Godot takes by default.
const MAX_JOINED: usize = 65_535;

impl SessionActor {
    /// Writes one batch, if the client has taken the last. Gives whether there may be more to
    /// write.
    pub(super) fn give_output(&mut self, ctx: &mut SessionContext) -> bool {
        if self.link.borrow().is_blocked()
            || matches!(
                self.state.phase(),
                Phase::Away | Phase::Closed | Phase::Gone
            )
        {
            return false;
        }
        if let Some(payload) = self.ping.take() {
            self.link.borrow_mut().send(Message::Pong(*payload), ctx);
        }
        let answered = self.state.phase() != Phase::Registering;
        if answered {
            self.write_ack(ctx);
        }
        if let Some(batch) = self
            .peer()
            .filter(|_| answered && !self.awaits_ack())
            .and_then(|peer| peer.take_batch())
        {
            self.count_output(&batch);
            self.write_batch(batch, ctx);
            if !matches!(self.state.phase(), Phase::Closing(_)) {
                return true;
            }
        }
        match self.state.phase() {
            // Send Close only once every queued call is answered and the outbox is empty.
            Phase::Closing(reason) if self.has_sent_everything() => self.write_close(reason, ctx),
            Phase::Closing(_) => return true,
            _ => {}
        }
        false
    }

    /// Splits a batch between its messages, so that only a single message exceeds [`MAX_JOINED`].
    fn write_batch(&self, mut batch: Bytes, ctx: &mut SessionContext) {
        if batch.len() > MAX_JOINED {
            let (mut messages, mut joined) = (Reader::default(), 0);
            messages.push(batch.clone());
            while let Some(message) = messages.framed_message(self.protocol) {
                if joined + message.len() > MAX_JOINED {
                    self.write_frame(batch.split_to(joined), ctx);
                    joined = 0;
                }
                joined += message.len();
            }
        }
        self.write_frame(batch, ctx);
    }

    fn has_sent_everything(&self) -> bool {
        self.peer()
            .is_none_or(|peer| self.inbox.is_empty() && !peer.has_output())
    }

    pub(super) fn ping_client(&mut self, ctx: &mut SessionContext) {
        if self.state.phase() == Phase::Registering {
            return self.write_frame(write::ping(self.protocol), ctx);
        }
        if let Some(peer) = self.peer() {
            peer.reply(write::ping(self.protocol));
        }
        if self.state.answers_probes() {
            self.probe(ctx);
        } else if self.state.is_mute() && self.wants_input() {
            // Only while the link is read would its failure be noticed.
            self.link
                .borrow()
                .limit_delivery(self.env.config.limits.client_timeout);
            self.state.handle_message(now());
        }
    }

    pub(super) fn probe(&self, ctx: &mut SessionContext) {
        self.link
            .borrow_mut()
            .send(Message::Ping(Bytes::new()), ctx);
    }

    pub(super) fn answer_handshake(&mut self, ctx: &mut SessionContext) {
        if self.opening.take().is_some() {
            self.write_frame(write::handshake_accepted(), ctx);
        }
    }

    pub(super) fn accept_handshake(&mut self, ctx: &mut SessionContext) {
        self.answer_handshake(ctx);
        self.state.handle_accepted(self.token_life(), now());
        if self.ledger.is_some() {
            self.state.allow_resume();
        }
    }

    /// How much longer the connection may last, if its token's expiry ends it.
    pub(super) fn token_life(&self) -> Option<Duration> {
        self.env.config.close_on_token_expiry.then(|| {
            let expiry = self.login.claims().expires_at();
            expiry.duration_since(SystemTime::now()).unwrap_or_default()
        })
    }

    pub(super) fn refuse(&mut self, refusal: &Refusal, ctx: &mut SessionContext) {
        self.refuse_handshake(refusal, refusal.label(), ctx);
    }

    pub(super) fn bad_handshake(&mut self, error: &HandshakeError, ctx: &mut SessionContext) {
        self.refuse_handshake(error, "bad_handshake", ctx);
    }

    fn refuse_handshake(
        &mut self,
        error: &dyn Display,
        label: &'static str,
        ctx: &mut SessionContext,
    ) {
        self.env
            .journal
            .refused(label, error, self.login.address, Some(self.login.user()));
        self.retire(CloseReason::Rejected);
        if self.opening.is_none() {
            // It was answered early. The client's next try gets the refusal in time.
            self.inbox.rejection.set(Some(error.to_string().into()));
            return self.write_close(CloseReason::Unavailable, ctx);
        }
        // The refusal is text, whichever protocol was asked for.
        self.protocol = Protocol::Json;
        self.write_frame(write::handshake_refused(&error.to_string()), ctx);
        self.close_websocket(ctx);
    }

    pub(super) fn write_close(&mut self, reason: CloseReason, ctx: &mut SessionContext) {
        if !self.state.has_client_closed() {
            let error = reason.error(self.inbox.rejection.take().as_deref());
            let close = write::close(
                self.protocol,
                error.as_deref(),
                reason.policy() == ClosePolicy::Retry,
            );
            self.write_frame(close, ctx);
        }
        self.close_websocket(ctx);
    }

    pub(super) fn close_websocket(&mut self, ctx: &mut SessionContext) {
        self.link
            .borrow_mut()
            .send(Message::Close(Some(self.close_code.into())), ctx);
        self.state.handle_close_sent(now());
    }

    /// Clients insist on text frames for JSON.
    pub(super) fn write_frame(&self, messages: Bytes, ctx: &mut SessionContext) {
        let frame = match self.protocol {
            _ if messages.is_empty() => return,
            Protocol::MessagePack => Message::Binary(messages),
            Protocol::Json => match ByteString::try_from(messages) {
                Ok(text) => Message::Text(text),
                Err(error) => return log::error!("dropped JSON that is not text: {error}"),
            },
        };
        self.link.borrow_mut().send(frame, ctx);
    }
}
