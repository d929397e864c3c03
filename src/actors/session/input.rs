//! From the socket to the hub: frames, the handshake, then messages, no faster than calls run.

use std::fmt::Display;
use std::task::Context;

use actix::{Arbiter, AsyncContext, StreamHandler};
use actix_http::ws::Item;
use actix_web_actors::ws::{self, CloseCode, ProtocolError};

use super::{SessionActor, SessionContext, now};
use crate::actors::supervisor::Admit;
use crate::actors::user::Register;
use crate::hub::{Arrival, HubError};
use crate::rules::close::CloseReason;
use crate::rules::session::{InputEnd, Phase};
use crate::signalr::{HandshakeError, Message, MessageError, Protocol, write};

/// The calls that are read before a connection is served.
const MAX_EARLY_BYTES: usize = 16 * 1024;

impl SessionActor {
    /// Reads the socket once at most, and runs the hub on what arrives.
    pub(super) fn take_input(&mut self, ctx: &mut SessionContext, cx: &mut Context<'_>) {
        let mut has_read = false;
        loop {
            while self.wants_input() {
                if self.take_message(ctx) || self.take_frame(ctx) {
                    continue;
                }
                if std::mem::replace(&mut has_read, true) {
                    break;
                }
                let filled = self.link.borrow_mut().fill(cx);
                if let Err(end) = filled {
                    self.input_ended(end, ctx);
                }
            }
            let was_held_back = !self.wants_input();
            self.run_hub(cx);
            self.run_streams(cx);
            self.refuse_retired_calls();
            if !(was_held_back && self.wants_input()) {
                return;
            }
        }
    }

    pub(super) fn wants_input(&self) -> bool {
        let may_read_ahead = || self.inbox.size() < self.env.config.limits.max_outbound_queue;
        let has_room = self.has_room_for_calls() || (self.awaits_answer() && may_read_ahead());
        self.state
            .wants_input(has_room && self.has_room_for_uploads())
    }

    fn has_room_for_calls(&self) -> bool {
        // One user can have many connections that wait to be served, so each holds little.
        let is_waiting = self.state.phase() == Phase::Registering;
        self.inbox.len() < self.env.config.limits.max_calls_in_flight.get()
            && !(is_waiting && self.inbox.size() > MAX_EARLY_BYTES)
    }

    /// Whether the server waits for something from the client that is not a call. It may be behind
    /// calls that in turn wait for it, so the session then reads on past a full queue of calls.
    fn awaits_answer(&self) -> bool {
        self.awaits_ack() || self.has_streams() || self.is_asked()
    }

    fn take_frame(&mut self, ctx: &mut SessionContext) -> bool {
        let Some(frame) = self.link.borrow_mut().next_input().transpose() else {
            return false;
        };
        StreamHandler::handle(self, frame, ctx);
        true
    }

    fn take_message(&mut self, ctx: &mut SessionContext) -> bool {
        let max_size = self.env.config.limits.max_message_size;
        match self.state.phase() {
            Phase::Closed => return false,
            Phase::Handshaking => match self.reader.handshake(max_size) {
                Ok(None) => return false,
                Ok(Some(asked))
                    if asked.protocol != Protocol::Json && !self.link.borrow().carries_binary() =>
                {
                    self.bad_handshake(&HandshakeError::NeedsBinary(asked.protocol), ctx)
                }
                Ok(Some(asked)) => {
                    self.protocol = asked.protocol;
                    self.ledger.take_if(|_| !asked.can_resume);
                    self.register(ctx);
                }
                Err(error) => self.bad_handshake(&error, ctx),
            },
            _ => match self.reader.message(self.protocol, max_size) {
                Ok(None) => return false,
                Ok(Some(message)) => self.handle_message(message, ctx),
                Err(error @ MessageError::TooLarge) => {
                    self.bad_input(CloseReason::MessageTooLarge, &error, ctx)
                }
                Err(error) => self.bad_input(CloseReason::BadMessage, &error, ctx),
            },
        }
        true
    }

    fn register(&mut self, ctx: &mut SessionContext) {
        self.state.handle_handshake(now());
        let Some(opening) = &self.opening else {
            return;
        };
        opening.supervisor.0.do_send(Admit {
            arbiter: Arbiter::try_current(),
            register: Register {
                login: self.login.clone(),
                protocol: self.protocol,
                session: ctx.address(),
            },
        });
    }

    fn handle_message(&mut self, message: Message, ctx: &mut SessionContext) {
        self.state.handle_message(now());
        if !self.count_input(&message, ctx) {
            return;
        }
        match message {
            Message::Invocation(mut call) => {
                if !self.has_room_for_calls() {
                    call.detach();
                }
                self.inbox.push(call);
            }
            Message::Close { .. } => self.input_ended(InputEnd::CloseMessage, ctx),
            Message::Ping => self.state.handle_ping(),
            Message::Completion { id, outcome } => self.handle_completion(&id, outcome),
            Message::Item { id, item } => self.handle_arrival(&id, Arrival::Item(item)),
            Message::Cancel(id) => self.handle_arrival(&id, Arrival::Cancel),
            Message::Ack(_) | Message::Sequence(_) | Message::Ignored => {}
        }
    }

    pub(super) fn bad_input(
        &mut self,
        reason: CloseReason,
        cause: &dyn Display,
        ctx: &mut SessionContext,
    ) {
        self.note(format_args!("bad input: {cause}"));
        self.input_ended(InputEnd::Invalid(reason), ctx);
    }

    fn input_ended(&mut self, end: InputEnd, ctx: &mut SessionContext) {
        let has_calls = !self.inbox.is_empty();
        if let Some(effect) = self.state.handle_input_end(end, has_calls, now()) {
            self.apply(effect, ctx);
        }
    }

    /// The call in flight is answered first, unless the connection closes before its end.
    fn refuse_retired_calls(&self) {
        let peer = match (self.state.phase(), self.peer()) {
            (Phase::Lingering(_), Some(peer)) if peer.calls_ended() => peer,
            (Phase::Closing(_), Some(peer)) => peer,
            _ => return,
        };
        while let Some(call) = self.inbox.pop() {
            if let Some(id) = &call.id {
                let error = HubError::retired().text(self.cold.hub.method_name(&call.target));
                peer.reply(write::failure(self.protocol, id, &error));
            }
        }
    }
}

impl StreamHandler<Result<ws::Message, ProtocolError>> for SessionActor {
    /// To SignalR the frames are one byte stream, whatever their type and wherever they end.
    fn handle(&mut self, frame: Result<ws::Message, ProtocolError>, ctx: &mut SessionContext) {
        match frame {
            Ok(ws::Message::Close(_)) => self.input_ended(InputEnd::CloseFrame, ctx),
            _ if self.state.phase() == Phase::Closed => {}
            Ok(ws::Message::Text(text)) => self.reader.push(text.into_bytes()),
            Ok(
                ws::Message::Binary(bytes)
                | ws::Message::Continuation(
                    Item::FirstText(bytes)
                    | Item::FirstBinary(bytes)
                    | Item::Continue(bytes)
                    | Item::Last(bytes),
                ),
            ) => self.reader.push(bytes),
            Ok(ws::Message::Ping(payload)) => self.ping = Some(Box::new(payload)),
            Ok(ws::Message::Pong(_)) => self.state.handle_pong(now()),
            Ok(ws::Message::Nop) => {
                self.state.handle_ping();
                self.state.handle_message(now());
            }
            Err(error) => {
                let reason;
                (reason, self.close_code) = match error {
                    ProtocolError::Overflow => (CloseReason::MessageTooLarge, CloseCode::Size),
                    // The only such error is text that is not UTF-8.
                    ProtocolError::Io(_) => (CloseReason::BadMessage, CloseCode::Invalid),
                    _ => (CloseReason::BadMessage, CloseCode::Protocol),
                };
                self.bad_input(reason, &error, ctx);
            }
        }
    }

    /// The context's own input is empty from the start, which must not stop the actor.
    fn finished(&mut self, _: &mut SessionContext) {}
}
