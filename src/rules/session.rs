//! One connection's phases from its handshake to its close, and the deadline of each.
//!
//! The session reports what happens with the `handle_*` methods and carries out the [`Effect`]s.
//! It calls `poll_timeout` at `next_deadline`, and `poll_progress` after anything else has changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::close::{ClosePolicy, CloseReason};

/// How long a registration may take beyond the hub code that it waits for.
const REGISTRATION_MARGIN: Duration = Duration::from_secs(9);
/// Clients give up on a handshake after 15 seconds, and the game then stops retrying. One that has
/// waited this long is answered, and its calls wait instead.
const LATEST_ANSWER: Duration = Duration::from_secs(10);
/// How long a client that can resume has for the ping that it sends once it counts messages.
const FIRST_PING: Duration = Duration::from_secs(1);
/// Closing a retired socket at once would make the game reconnect before it logs out.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);
/// For each step of a close that waits on the client or on its last calls.
const CLOSING_STEP: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// The times that the operator sets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    pub handshake: Duration,
    pub cleanup: Duration,
    pub ping: Duration,
    pub client: Duration,
}

impl Timeouts {
    /// How long a retired connection's hub code can take: its last call, and then `disconnected`.
    pub fn last_hub_code(&self) -> Duration {
        2 * self.cleanup
    }

    /// From a client's handshake until it is served.
    pub fn registration(&self) -> Duration {
        self.last_hub_code() + REGISTRATION_MARGIN
    }
}

/// In the order they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    /// Waiting for the client's handshake.
    Handshaking,
    /// Waiting for the user's actor, and so for older connections to be cleaned up.
    Registering,
    Serving,
    /// The link is lost, and the client may resume. Calls run, and their output waits.
    Away,
    /// The client's input has ended, and the calls that came before that are running.
    Leaving(CloseReason),
    /// Retired, with time for the client to leave by itself, or for its last call to be answered.
    Lingering(CloseReason),
    /// Writing what is queued, and then the Close message.
    Closing(CloseReason),
    /// Waiting for the client to close too. Closing first could destroy what it has not read.
    Closed,
    /// The socket is closed. Only the hub's cleanup may still be running.
    Gone,
}

/// How a client's input ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InputEnd {
    /// SignalR's Close message. The client still reads.
    CloseMessage,
    /// The websocket's close frame. Browsers and proxies send one too, so it is no goodbye.
    CloseFrame,
    /// An orderly end of TCP.
    Shutdown,
    /// A reset or another failure of the socket.
    Broken,
    /// Bytes that cannot be read.
    Invalid(CloseReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Answer the handshake, then call `handle_accepted`.
    Accept,
    /// Answer the handshake, though the connection is not served yet.
    AnswerEarly,
    /// Refuse a handshake that is late or unreadable, and close.
    CancelHandshake,
    /// Refuse a handshake whose registration took too long, and close.
    CancelRegistration,
    /// Retire a connection whose client left before its handshake was answered, and close.
    Abandon(CloseReason),
    Retire(CloseReason),
    /// Tell the user's actor that the client knows it was retired.
    Acknowledge,
    /// Send SignalR's Ping.
    Ping,
    /// Send the websocket's ping.
    Probe,
    /// Drop the socket but keep the connection, then call `handle_suspended`.
    Suspend,
    /// Drop the socket, then call `handle_hang_up`.
    HangUp,
    /// Stop the actor.
    Stop,
}

/// What an idle client does to show that it is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Liveness {
    Untested,
    /// Nothing so far, not even when probed. Only TCP can tell that it has gone.
    Mute,
    AnswersProbes,
    Pings,
}

/// What the hub and the socket have come to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    pub retired: Option<CloseReason>,
    /// Events can reach the connection.
    pub reachable: bool,
    /// No call is running or waiting.
    pub calls_done: bool,
    /// The call that was running at retirement has not ended.
    pub finishing: bool,
    /// The socket has taken all that was written to it.
    pub flushed: bool,
    /// The hub holds no state for the connection.
    pub cleaned: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct SessionState {
    timeouts: Arc<Timeouts>,
    phase: Phase,
    deadline: Instant,
    last_heard: Instant,
    last_pinged: Instant,
    /// The client has closed its side, and would not read a Close message.
    client_closed: bool,
    /// Why the input ended before the handshake was answered. The calls before that still run.
    ended_early: Option<CloseReason>,
    answered_early: bool,
    liveness: Liveness,
    /// Whether to wait for the client after losing its link.
    may_resume: bool,
}

impl SessionState {
    pub fn new(timeouts: Arc<Timeouts>, now: Instant) -> Self {
        Self {
            phase: Phase::Handshaking,
            deadline: now + timeouts.handshake,
            timeouts,
            last_heard: now,
            last_pinged: now,
            client_closed: false,
            ended_early: None,
            answered_early: false,
            liveness: Liveness::Untested,
            may_resume: false,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn has_client_closed(&self) -> bool {
        self.client_closed
    }

    /// Whether to read from the client. `has_room` tells whether another call may be queued.
    pub fn wants_input(&self, has_room: bool) -> bool {
        match self.phase {
            _ if self.client_closed => false,
            Phase::Registering if self.ended_early.is_some() => false,
            Phase::Handshaking | Phase::Closed => true,
            Phase::Registering | Phase::Serving | Phase::Lingering(_) => has_room,
            Phase::Away | Phase::Leaving(_) | Phase::Closing(_) | Phase::Gone => false,
        }
    }

    /// The client's handshake has arrived.
    pub fn handle_handshake(&mut self, now: Instant) {
        self.last_pinged = now;
        self.enter(Phase::Registering, self.timeouts.registration(), now);
    }

    /// The handshake is answered. With a `token_life`, the connection is retired after that long.
    pub fn handle_accepted(&mut self, token_life: Option<Duration>, now: Instant) {
        (self.last_heard, self.last_pinged) = (now, now);
        match self.ended_early {
            Some(reason) => self.enter(Phase::Leaving(reason), CLOSING_STEP, now),
            None => self.enter(Phase::Serving, token_life.unwrap_or(NEVER), now),
        }
    }

    pub fn handle_new_token(&mut self, token_life: Option<Duration>, now: Instant) {
        if self.phase == Phase::Serving {
            self.enter(Phase::Serving, token_life.unwrap_or(NEVER), now);
        }
    }

    pub fn handle_message(&mut self, now: Instant) {
        self.last_heard = now;
    }

    /// `has_calls` tells whether calls are waiting to run.
    pub fn handle_input_end(
        &mut self,
        end: InputEnd,
        has_calls: bool,
        now: Instant,
    ) -> Option<Effect> {
        // In any other phase, a close frame is the client's reply to being retired.
        let link_is_lost = matches!(end, InputEnd::Shutdown | InputEnd::Broken)
            || (end == InputEnd::CloseFrame && self.phase == Phase::Serving);
        if self.may_resume() && link_is_lost {
            return Some(Effect::Suspend);
        }
        self.may_resume = false;
        let (reason, deliberate) = match end {
            InputEnd::CloseMessage => (CloseReason::ClientClosed, true),
            InputEnd::CloseFrame | InputEnd::Shutdown => (CloseReason::ConnectionLost, true),
            InputEnd::Broken => (CloseReason::ConnectionLost, false),
            InputEnd::Invalid(reason) => (reason, false),
        };
        self.client_closed |= !matches!(end, InputEnd::CloseMessage | InputEnd::Invalid(_));
        match self.phase {
            Phase::Handshaking if matches!(end, InputEnd::Invalid(_)) => {
                return Some(Effect::CancelHandshake);
            }
            Phase::Registering if has_calls || !self.client_closed => {
                self.ended_early.get_or_insert(reason);
            }
            Phase::Handshaking | Phase::Registering => return Some(Effect::Abandon(reason)),
            Phase::Serving => self.enter(Phase::Leaving(reason), CLOSING_STEP, now),
            Phase::Lingering(retired) => {
                self.enter(Phase::Closing(retired), CLOSING_STEP, now);
                return deliberate.then_some(Effect::Acknowledge);
            }
            Phase::Away | Phase::Leaving(_) | Phase::Closing(_) | Phase::Closed | Phase::Gone => {}
        }
        None
    }

    /// The server has written its close frame.
    pub fn handle_close_sent(&mut self, now: Instant) {
        self.enter(Phase::Closed, CLOSING_STEP, now);
    }

    pub fn handle_hang_up(&mut self, now: Instant) {
        self.may_resume = false;
        self.enter(Phase::Gone, NEVER, now);
    }

    /// Moves on from a phase whose end has come by something other than input or time.
    pub fn poll_progress(&mut self, progress: Progress, now: Instant) -> Option<Effect> {
        // A client that may reconnect loses nothing by finding its connection gone. Any other must
        // be told why it may not.
        if self.may_resume()
            && progress
                .retired
                .is_some_and(|it| it.policy() == ClosePolicy::Retry)
        {
            self.may_resume = false;
        }
        match (self.phase, progress.retired) {
            (Phase::Away, _) if !self.may_resume() => Some(Effect::HangUp),
            (Phase::Registering, retired) if progress.reachable || retired.is_some() => {
                Some(Effect::Accept)
            }
            (Phase::Serving | Phase::Leaving(_), Some(reason)) => {
                if (reason.lingers() || progress.finishing) && self.phase == Phase::Serving {
                    self.enter(Phase::Lingering(reason), TIME_TO_LEAVE, now);
                } else {
                    self.enter(Phase::Closing(reason), CLOSING_STEP, now);
                }
                None
            }
            (Phase::Lingering(reason), _) if !reason.lingers() && !progress.finishing => {
                self.enter(Phase::Closing(reason), CLOSING_STEP, now);
                None
            }
            (Phase::Leaving(reason), None) if progress.calls_done => Some(Effect::Retire(reason)),
            (Phase::Closed, _) if self.client_closed && progress.flushed => Some(Effect::HangUp),
            (Phase::Gone, _) if progress.cleaned => Some(Effect::Stop),
            _ => None,
        }
    }

    /// A message from the client moves this later, so a timer that is set for it may fire early.
    pub fn next_deadline(&self) -> Instant {
        let liveness =
            (self.last_heard + self.timeouts.client).min(self.last_pinged + self.timeouts.ping);
        match self.phase {
            Phase::Serving if self.liveness == Liveness::Untested => {
                self.first_probe().min(self.deadline).min(liveness)
            }
            Phase::Serving => self.deadline.min(liveness),
            Phase::Registering => self.deadline.min(self.next_sign_of_life()),
            _ => self.deadline,
        }
    }

    /// When a client that waits to be served must next hear something.
    fn next_sign_of_life(&self) -> Instant {
        match self.answered_early {
            true => self.last_pinged + self.timeouts.ping,
            false => self.last_pinged + LATEST_ANSWER,
        }
    }

    /// A client that has not pinged by then is probed, in time for its answer to count.
    fn first_probe(&self) -> Instant {
        let Timeouts { ping, client, .. } = *self.timeouts;
        let latest = if self.may_resume() { FIRST_PING } else { ping };
        self.last_pinged + ping.min(client / 2).min(latest)
    }

    /// Gives one thing that is due. Call it until it gives `None`.
    pub fn poll_timeout(&mut self, now: Instant) -> Option<Effect> {
        if now >= self.deadline {
            self.deadline = now + NEVER;
            return match self.phase {
                Phase::Handshaking => Some(Effect::CancelHandshake),
                Phase::Registering => Some(Effect::CancelRegistration),
                Phase::Serving => Some(Effect::Retire(CloseReason::TokenExpired)),
                Phase::Leaving(reason) => Some(Effect::Retire(reason)),
                Phase::Lingering(reason) => {
                    self.enter(Phase::Closing(reason), CLOSING_STEP, now);
                    None
                }
                // The link may have been dead all along, so that the client has heard nothing.
                Phase::Closing(_) | Phase::Closed if self.may_resume() => Some(Effect::Suspend),
                Phase::Away | Phase::Closing(_) | Phase::Closed | Phase::Gone => {
                    Some(Effect::HangUp)
                }
            };
        }
        if self.phase == Phase::Registering && now >= self.next_sign_of_life() {
            self.last_pinged = now;
            match std::mem::replace(&mut self.answered_early, true) {
                true => Some(Effect::Ping),
                false => Some(Effect::AnswerEarly),
            }
        } else if self.phase != Phase::Serving {
            None
        } else if now >= self.last_heard + self.timeouts.client {
            (self.last_heard, self.last_pinged) = (now, now);
            Some(Effect::Retire(CloseReason::TimedOut))
        } else if self.liveness == Liveness::Untested && now >= self.first_probe() {
            self.liveness = Liveness::Mute;
            Some(Effect::Probe)
        } else if now >= self.last_pinged + self.timeouts.ping {
            self.last_pinged = now;
            Some(Effect::Ping)
        } else {
            None
        }
    }

    fn enter(&mut self, phase: Phase, allowed: Duration, now: Instant) {
        self.phase = phase;
        self.deadline = now + allowed.min(NEVER);
    }
}

/// Clients that never send SignalR's Ping.
impl SessionState {
    pub fn handle_ping(&mut self) {
        self.liveness = Liveness::Pings;
    }

    /// A browser answers for a page that is frozen, so a pong does not excuse a client that pings.
    pub fn handle_pong(&mut self, now: Instant) {
        if self.liveness != Liveness::Pings {
            (self.liveness, self.last_heard) = (Liveness::AnswersProbes, now);
        }
    }

    /// Whether each Ping needs a probe beside it.
    pub fn answers_probes(&self) -> bool {
        self.liveness == Liveness::AnswersProbes
    }

    /// Whether an open link must count as a message at each Ping, as it does on ASP.NET Core.
    pub fn is_mute(&self) -> bool {
        self.liveness == Liveness::Mute
    }
}

/// Stateful reconnect.
impl SessionState {
    /// From here on, the connection outlives a lost link. Call it after `handle_accepted`.
    pub fn allow_resume(&mut self) {
        self.may_resume = self.phase == Phase::Serving;
    }

    pub fn may_resume(&self) -> bool {
        self.may_resume
    }

    /// The JavaScript client does not count messages that share a read with the handshake's answer,
    /// and would take them twice after a cut. It pings once it has begun to count.
    pub fn awaits_first_ping(&self) -> bool {
        self.may_resume() && self.liveness == Liveness::Untested
    }

    pub fn last_heard(&self) -> Instant {
        self.last_heard
    }

    /// The client has `grace` to come back.
    pub fn handle_suspended(&mut self, grace: Duration, now: Instant) {
        self.enter(Phase::Away, grace, now);
    }

    /// The client is back on a new link. One that was retired meanwhile is told, and cannot come
    /// back again, or it could keep its session for ever.
    pub fn handle_resumed(&mut self, token_life: Option<Duration>, is_retired: bool, now: Instant) {
        self.may_resume &= !is_retired;
        self.handle_accepted(token_life, now);
    }
}
