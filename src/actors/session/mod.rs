//! `SessionActor` owns one connection, from its handshake to its close, and runs its hub's code.
//!
//! The user's actor writes to its mailbox twice and once for each new token, and so does each
//! upgrade that resumes it.
//! Events reach it through its [`Peer`]'s outbox instead, which has a byte cap. This is the only
//! module that uses actix-web-actors.

mod arrivals;
mod input;
mod link;
mod output;
mod pipe;
mod pump;
mod resume;
mod socket;
mod streams;

use std::any::Any;
use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;
use std::time::Instant;

use actix::{Actor, ActorContext, Addr, AsyncContext, Handler, Message};
use actix_web_actors::ws::{CloseCode, WebsocketContext};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::unconstrained;
use tokio::time::{Sleep, sleep_until};

pub(crate) use self::arrivals::{Arrivals, Arriving};
pub(crate) use self::link::Link;
pub(crate) use self::pipe::{Ended, Pipe};
pub(crate) use self::resume::{MayResume, Resume};
pub(crate) use self::socket::{ByteStream, Socket};
use super::supervisor::Supervisor;
use super::user::RegistrationGuard;
use crate::auth::refusal::Refusal;
use crate::delivery::peer::{Login, Peer};
use crate::environment::Environment;
use crate::hub::{Endpoint, Inbox};
use crate::rules::close::CloseReason;
use crate::rules::ledger::Ledger;
use crate::rules::session::{Effect, Phase, Progress, SessionState};
use crate::signalr::{HandshakeError, Protocol, Reader};
use crate::telemetry::Counted;

type SessionContext = WebsocketContext<SessionActor>;

/// A request for a connection that has passed every check.
pub(crate) struct NewSession {
    pub hub: Arc<Endpoint>,
    pub login: Arc<Login>,
    /// Its place under `--max-connections`.
    pub permit: OwnedSemaphorePermit,
    /// Its negotiate granted stateful reconnect.
    pub resumable: bool,
    pub arriving: Arriving,
    /// Lets later requests find the session, until it is dropped.
    pub sticky_entry: Option<Box<dyn Any>>,
}

/// What a session needs only until its handshake is answered.
struct Opening {
    supervisor: Supervisor,
    _arriving: Arriving,
}

/// What a session seldom reads. It is boxed, since tokio rounds a task's size up to 128 bytes.
struct Cold {
    hub: Arc<Endpoint>,
    _open: (OwnedSemaphorePermit, Counted, Option<Box<dyn Any>>),
}

pub(crate) struct SessionActor {
    env: Arc<Environment>,
    opening: Option<Box<Opening>>,
    login: Arc<Login>,
    state: SessionState,
    link: Rc<RefCell<Box<dyn Link>>>,
    /// What the websocket's close frame will say.
    close_code: CloseCode,
    /// Present with stateful reconnect.
    ledger: Option<Box<Ledger<Bytes>>>,
    reader: Reader,
    protocol: Protocol,
    inbox: Rc<Inbox>,
    /// The hub's code, until its state is cleaned up.
    driver: Option<LocalBoxFuture<'static, ()>>,
    /// Dropped after the driver, so that the user's actor hears last.
    registration: Option<RegistrationGuard>,
    /// Set for the next deadline. It is moved only when it fires or the phase changes.
    timer: Pin<Box<Sleep>>,
    timer_set_in: Phase,
    /// The timer's deadline, once it knows the task. Earlier turns need not poll it.
    timer_due: Option<Instant>,
    /// The latest websocket ping that has not been answered.
    ping: Option<Box<Bytes>>,
    cold: Box<Cold>,
}

/// The answer to a registration.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Admission(pub Result<RegistrationGuard, Refusal>);

/// Ends a retired socket now, because its user has too many.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Cut;

/// The connection has a new token, which may expire at another time.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct TokenChanged;

impl SessionActor {
    /// Starts a session on this thread.
    pub fn spawn(
        env: Arc<Environment>,
        supervisor: Supervisor,
        new: NewSession,
        link: Box<dyn Link>,
    ) -> Addr<Self> {
        let link = Rc::new(RefCell::new(link));
        let state = SessionState::new(env.timeouts.clone(), now());
        let session = Self {
            cold: Box::new(Cold {
                hub: new.hub,
                _open: (
                    new.permit,
                    Counted::new(&env.metrics.sockets),
                    new.sticky_entry,
                ),
            }),
            timer: Box::pin(sleep_until(state.next_deadline().into())),
            timer_set_in: state.phase(),
            timer_due: None,
            env,
            opening: Some(Box::new(Opening {
                supervisor,
                _arriving: new.arriving,
            })),
            login: new.login,
            state,
            link: link.clone(),
            close_code: CloseCode::Normal,
            ledger: new.resumable.then(|| Box::new(Ledger::new())),
            reader: Reader::default(),
            protocol: Protocol::Json,
            inbox: Rc::default(),
            driver: None,
            registration: None,
            ping: None,
        };
        pump::spawn(link, session)
    }

    fn peer(&self) -> Option<&Arc<Peer>> {
        Some(&self.registration.as_ref()?.peer)
    }

    fn retired(&self) -> Option<CloseReason> {
        self.peer()?.retired()
    }

    /// Does everything that can be done without waiting.
    fn turn(&mut self, ctx: &mut SessionContext, cx: &mut Context<'_>) {
        let began_as = self.standing();
        if let Some(peer) = self.peer() {
            peer.stay_awake();
        }
        self.take_input(ctx, cx);
        self.poll_timer(ctx, cx);
        // Whatever changes from here on wakes the task for another turn.
        if let Some(peer) = self.peer() {
            peer.wake_on_change(cx.waker());
        }
        if let Some(effect) = self.state.poll_progress(self.progress(), now()) {
            self.apply(effect, ctx);
        }
        let wrote = self.give_output(ctx);

        let has_more = || {
            !self.inbox.is_empty()
                || self.has_streams()
                || self.peer().is_some_and(|peer| peer.has_output())
        };
        if self.standing() != began_as || (wrote && has_more()) {
            cx.waker().wake_by_ref();
        }
    }

    /// A change of either needs another turn. Another thread can retire the connection after its
    /// hub has had its turn, and before a change would wake the task.
    fn standing(&self) -> (Phase, Option<CloseReason>) {
        (self.state.phase(), self.retired())
    }

    fn run_hub(&mut self, cx: &mut Context<'_>) {
        // Between calls the driver waits only for a call or the retirement, so a turn that merely
        // writes an event leaves its memory cold.
        let is_idle = self.inbox.between_calls.get() && self.inbox.is_empty();
        if is_idle && self.peer().is_some_and(|peer| peer.retired().is_none()) {
            return;
        }
        if self
            .driver
            .as_mut()
            .is_some_and(|driver| driver.as_mut().poll(cx).is_ready())
        {
            self.driver = None;
            if let Some(registration) = &self.registration {
                registration.unregister();
            }
        }
    }

    fn progress(&self) -> Progress {
        Progress {
            retired: self.retired(),
            reachable: self.inbox.reachable.get(),
            calls_done: self.inbox.is_empty()
                && self.inbox.between_calls.get()
                && !self.inbox.streams().is_some_and(|it| it.has_whole_upload()),
            finishing: self.peer().is_some_and(|peer| !peer.calls_ended()),
            flushed: !self.link.borrow().is_blocked(),
            cleaned: self.driver.is_none(),
        }
    }

    fn poll_timer(&mut self, ctx: &mut SessionContext, cx: &mut Context<'_>) {
        if self.timer_set_in != self.state.phase() {
            self.set_timer();
        }
        if self.timer_due.is_some_and(|due| now() < due) {
            return;
        }
        // A task that had used up its turn would not be registered with the timer.
        while unconstrained(&mut self.timer).poll_unpin(cx).is_ready() {
            while let Some(effect) = self.state.poll_timeout(now()) {
                self.apply(effect, ctx);
            }
            self.set_timer();
        }
        self.timer_due = Some(self.timer.deadline().into());
    }

    fn set_timer(&mut self) {
        (self.timer_set_in, self.timer_due) = (self.state.phase(), None);
        // An acknowledgement that is overdue waits for the link, which wakes the task.
        let ack = self.ledger.as_ref().and_then(|ledger| ledger.ack_due());
        let (ack, deadline) = (ack.filter(|due| *due > now()), self.state.next_deadline());
        self.timer
            .as_mut()
            .reset(ack.map_or(deadline, |due| due.min(deadline)).into());
    }

    fn apply(&mut self, effect: Effect, ctx: &mut SessionContext) {
        match effect {
            Effect::Accept => self.accept_handshake(ctx),
            Effect::AnswerEarly => self.answer_handshake(ctx),
            Effect::CancelHandshake => self.bad_handshake(&HandshakeError::Canceled, ctx),
            Effect::CancelRegistration => self.refuse(&Refusal::HandoverTimedOut, ctx),
            Effect::Abandon(reason) => {
                self.retire(reason);
                self.close_websocket(ctx);
            }
            Effect::Retire(reason) => self.retire(reason),
            Effect::Acknowledge => {
                if let Some(registration) = &self.registration {
                    registration.acknowledge(self.env.clock.now());
                }
            }
            Effect::Ping => self.ping_client(ctx),
            Effect::Probe => self.probe(ctx),
            Effect::Suspend => self.suspend(),
            Effect::HangUp => self.hang_up(),
            Effect::Stop => ctx.stop(),
        }
    }

    fn retire(&self, reason: CloseReason) {
        if let Some(peer) = self.peer() {
            peer.retire(reason);
        }
    }

    fn hang_up(&mut self) {
        self.retire(CloseReason::ConnectionLost);
        self.link.borrow_mut().finish();
        self.state.handle_hang_up(now());
    }
}

/// The time on tokio's clock, which tests can pause.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Actor for SessionActor {
    type Context = SessionContext;

    fn started(&mut self, ctx: &mut SessionContext) {
        ctx.spawn(pump::Turns);
    }
}

impl Handler<Admission> for SessionActor {
    type Result = ();

    fn handle(&mut self, Admission(admission): Admission, ctx: &mut SessionContext) {
        if self.state.phase() != Phase::Registering {
            return;
        }
        match admission {
            Ok(registration) => {
                if self.opening.is_none() {
                    let answered = self.state.last_heard();
                    self.inbox.lost_time.add(answered, now());
                }
                let peer = registration.peer.clone();
                self.driver = Some(self.cold.hub.drive(peer, self.inbox.clone()));
                self.registration = Some(registration);
            }
            Err(refusal) => self.refuse(&refusal, ctx),
        }
    }
}

impl Handler<Cut> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: Cut, ctx: &mut SessionContext) {
        if let Phase::Lingering(reason) = self.state.phase() {
            self.give_output(ctx);
            self.write_close(reason, ctx);
        }
        self.hang_up();
    }
}

impl Handler<TokenChanged> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: TokenChanged, _: &mut SessionContext) {
        self.state.handle_new_token(self.token_life(), now());
        self.set_timer();
    }
}
