//! A model of the supervisor, one user's actors and their sessions: only their rules and their
//! mailboxes. Each handler does what the one of the same name in `supervisor` or `user` does.
//!
//! A session's own mailbox is not modelled. The session takes its answer at once, which is the
//! earliest that it can be served, and the search also tries every delay of its later steps.

use std::collections::VecDeque;
use std::time::Duration;

use super::witness::{Login, Stage, Witness};
use super::{Bounds, Checked, ensure};
use crate::rules::drain::Notices;
use crate::rules::handover::{Effect, Handover};
use crate::rules::ids::{ConnectionId, Stamp, UserId};
use crate::rules::ownership::{Candidate, Ownership, Retirement, SecondLogin};
use crate::rules::roster::Roster;
use crate::rules::tests::{id, second};

const INSTANCES: [&str; 3] = ["desktop", "laptop", "phone"];
const HUBS: [&str; 2] = ["a", "b"];
pub const MAX_RETIRED: usize = 1;
/// An idle user outlasts one check of the drain, and not two.
const PATIENCE: Duration = Duration::from_secs(15);
const SECONDS_BETWEEN_CHECKS: u64 = 10;

/// Connections are numbered in the order of their handshakes, and actors as they were started.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Handshake(Login),
    /// The session was retired, or noticed that its client is gone, and has cleaned up.
    CleanUp(usize),
    /// The client itself closes a connection that was told. A lost close never takes this step.
    Acknowledge(usize),
    SocketEnds(usize),
    SupervisorReads,
    ActorReads(usize),
    /// The owner begins work, or ends it.
    ToggleWork,
    BeginDrain,
    BeginUserDrain(usize),
    CheckDrain {
        actor: usize,
        busy: bool,
    },
}

#[derive(Clone, Copy, Debug, Hash)]
enum ToSupervisor {
    Admit(usize),
    UserIdle { seen: u64 },
}

#[derive(Clone, Copy, Debug, Hash)]
enum ToUser {
    Register(usize),
    Unregister(usize),
    Acknowledge(usize, Stamp),
    Closed(usize),
    Release,
}

#[derive(Clone, Debug, Hash)]
struct Actor {
    mailbox: VecDeque<ToUser>,
    record: Ownership,
    handover: Handover,
    drain: Option<Notices>,
    checks: u64,
}

#[derive(Clone, Debug, Hash)]
pub struct World {
    mailbox: VecDeque<ToSupervisor>,
    roster: Roster<usize>,
    /// `None` once stopped.
    actors: Vec<Option<Actor>>,
    /// For each connection, the index of the actor that it registered with.
    addresses: Vec<usize>,
    /// This count serves as the clock, because the rules compare the time at which a connection
    /// began only with the times of acknowledgements.
    acknowledgements: u64,
    /// What the store holds for the user's next actor. It never expires here.
    memory: Ownership,
    witness: Witness,
}

fn user() -> UserId {
    "13".into()
}

fn number(id: ConnectionId) -> usize {
    id.opened.0 as usize
}

/// What can happen next.
impl World {
    pub fn new(second_login: SecondLogin) -> Self {
        Self {
            mailbox: VecDeque::new(),
            roster: Roster::new(),
            actors: Vec::new(),
            addresses: Vec::new(),
            acknowledgements: 0,
            memory: Ownership::default(),
            witness: Witness::new(second_login),
        }
    }

    pub fn steps(&self, bounds: Bounds) -> Vec<Step> {
        let mut steps = self.inevitable_steps();
        if self.witness.sessions.len() < bounds.connections {
            self.add_handshakes(bounds.tokens, &mut steps);
        }
        if bounds.second_login == SecondLogin::RefuseIfBusy {
            steps.push(Step::ToggleWork);
        }
        if bounds.drain && !self.witness.draining {
            steps.push(Step::BeginDrain);
        }
        for (number, session) in self.witness.sessions.iter().enumerate() {
            if session.may_acknowledge() {
                steps.push(Step::Acknowledge(number));
            }
        }
        for (actor, state) in self.running().filter(|_| self.witness.draining) {
            if state.drain.is_none() {
                steps.push(Step::BeginUserDrain(actor));
            } else if self.witness.has_anyone_to_close() && state.handover.is_present() {
                steps.push(Step::CheckDrain { actor, busy: false });
                if state.checks == 0 {
                    steps.push(Step::CheckDrain { actor, busy: true });
                }
            }
        }
        steps
    }

    /// Every mailbox is read, and every connection ends, sooner or later.
    fn inevitable_steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        if !self.mailbox.is_empty() {
            steps.push(Step::SupervisorReads);
        }
        let readers = self.running().filter(|(_, it)| !it.mailbox.is_empty());
        steps.extend(readers.map(|(actor, _)| Step::ActorReads(actor)));
        for (number, session) in self.witness.sessions.iter().enumerate() {
            match session.stage {
                Stage::Answered => steps.push(Step::CleanUp(number)),
                Stage::Cleaned => steps.push(Step::SocketEnds(number)),
                Stage::Waiting | Stage::Ended => {}
            }
        }
        steps
    }

    /// Names are interchangeable, so one unused instance, hub or token stands for all unused ones.
    fn add_handshakes(&self, tokens: u8, steps: &mut Vec<Step>) {
        let logins = || self.witness.sessions.iter().map(|session| session.login);
        let choices = |highest: Option<u8>, count: usize| {
            0..highest.map_or(1, |highest| highest + 2).min(count as u8)
        };
        for instance in choices(logins().map(|it| it.instance).max(), INSTANCES.len()) {
            let own = || logins().filter(|it| it.instance == instance);
            for hub in choices(logins().map(|it| it.hub).max(), HUBS.len()) {
                for token in choices(own().map(|it| it.token).max(), tokens.into()) {
                    // It may have negotiated at any earlier time.
                    steps.extend((0..=self.acknowledgements).map(|began| {
                        Step::Handshake(Login {
                            instance,
                            hub,
                            token,
                            began: Stamp(began),
                        })
                    }));
                }
            }
        }
    }

    fn running(&self) -> impl Iterator<Item = (usize, &Actor)> {
        let actors = self.actors.iter().enumerate();
        actors.filter_map(|(address, actor)| Some((address, actor.as_ref()?)))
    }

    /// What must hold in every state.
    pub fn check(&self) -> Checked {
        let states = self.running().filter_map(|(_, actor)| actor.record.state());
        let mut owned: Vec<usize> = states
            .flat_map(|state| state.hubs.iter().map(|(_, id)| number(*id)))
            .collect();
        owned.sort_unstable();
        self.witness.check(&owned)?;
        if self.inevitable_steps().is_empty() {
            self.witness.check_end()?;
            let actors = self.roster.actors().len() + self.running().count();
            ensure(actors == 0, "an actor is left after the last connection")?;
        }
        Ok(())
    }
}

/// What happens.
impl World {
    pub fn take(&mut self, step: Step) -> Checked {
        match step {
            Step::Handshake(login) => {
                let number = self.witness.handshake(login);
                self.addresses.push(0);
                self.mailbox.push_back(ToSupervisor::Admit(number));
                Ok(())
            }
            Step::CleanUp(number) => {
                self.witness.sessions[number].stage = Stage::Cleaned;
                self.send(self.addresses[number], ToUser::Unregister(number))
            }
            Step::Acknowledge(number) => {
                self.witness.sessions[number].acknowledged = true;
                self.acknowledgements += 1;
                let message = ToUser::Acknowledge(number, Stamp(self.acknowledgements));
                self.send(self.addresses[number], message)
            }
            Step::SocketEnds(number) => {
                self.witness.sessions[number].stage = Stage::Ended;
                self.send(self.addresses[number], ToUser::Closed(number))
            }
            Step::SupervisorReads => self.supervisor_reads(),
            Step::ActorReads(actor) => self.actor_reads(actor),
            Step::ToggleWork => {
                self.witness.busy = !self.witness.busy;
                Ok(())
            }
            Step::BeginDrain => {
                self.witness.draining = true;
                self.roster.close_admission();
                Ok(())
            }
            Step::BeginUserDrain(address) => {
                let actor = self.actor(address);
                actor.drain = Some(Notices::new(PATIENCE, [], second(0)));
                if actor.handover.is_present() {
                    self.witness.everyone_warned();
                }
                Ok(())
            }
            Step::CheckDrain { actor, busy } => self.check_drain(actor, busy),
        }
    }

    fn actor(&mut self, address: usize) -> &mut Actor {
        self.actors[address].as_mut().expect("a running actor")
    }

    fn send(&mut self, address: usize, message: ToUser) -> Checked {
        let actor = self.actors[address].as_mut();
        let actor = actor.ok_or("a message went to a stopped actor")?;
        actor.mailbox.push_back(message);
        Ok(())
    }

    fn supervisor_reads(&mut self) -> Checked {
        match self.mailbox.pop_front().expect("a message") {
            ToSupervisor::Admit(number) => {
                let next = self.actors.len();
                let Ok(&address) = self.roster.admit(&user(), || next) else {
                    return self.witness.refused(number);
                };
                if address == next {
                    ensure(!self.witness.draining, "a drain started an actor")?;
                    self.actors.push(Some(Actor {
                        mailbox: VecDeque::new(),
                        record: self.memory.clone(),
                        handover: Handover::new(MAX_RETIRED),
                        drain: None,
                        checks: 0,
                    }));
                }
                self.addresses[number] = address;
                self.send(address, ToUser::Register(number))
            }
            ToSupervisor::UserIdle { seen } => match self.roster.release(&user(), seen) {
                Some(address) => self.send(address, ToUser::Release),
                None => Ok(()),
            },
        }
    }

    fn actor_reads(&mut self, address: usize) -> Checked {
        let actor = self.actors[address].as_mut().expect("a running actor");
        let effects = match actor.mailbox.pop_front().expect("a message") {
            ToUser::Register(number) => return self.register(address, number),
            ToUser::Unregister(number) => {
                self.witness.unregistered(number);
                actor.record.unregister(id(number as u64));
                actor.handover.handle_cleaned(id(number as u64))
            }
            ToUser::Acknowledge(number, at) => {
                self.witness.acknowledged(number, at);
                if let Some(Retirement::Displaced { by }) = self.witness.sessions[number].retired {
                    actor.record.acknowledge(by, at);
                }
                Vec::new()
            }
            ToUser::Closed(number) => {
                self.witness.forgotten(number);
                actor.handover.handle_closed(id(number as u64))
            }
            ToUser::Release => {
                ensure(
                    actor.mailbox.is_empty(),
                    "an actor stopped with mail unread",
                )?;
                ensure(
                    actor.record == actor.record.memory().unwrap_or_default(),
                    "an actor stopped with state",
                )?;
                self.actors[address] = None;
                return Ok(());
            }
        };
        self.memory = actor.record.memory().unwrap_or_default();
        self.apply(address, effects)
    }

    fn register(&mut self, address: usize, number: usize) -> Checked {
        let (login, draining) = (self.witness.sessions[number].login, self.witness.draining);
        let candidate = Candidate {
            connection: id(number as u64),
            hub: HUBS[usize::from(login.hub)].into(),
            instance: INSTANCES[usize::from(login.instance)].into(),
            token: login.token.into(),
            token_id: None,
            began: login.began,
        };
        let (policy, busy) = (self.witness.second_login, self.witness.busy);
        let actor = self.actor(address);
        let admitted = actor
            .handover
            .admits(draining)
            .and_then(|()| actor.record.admits(&candidate, policy, busy));
        let Ok(verdict) = admitted.and_then(|()| actor.record.register(&candidate, Stamp(0)))
        else {
            let effects = actor.handover.handle_denial();
            self.witness.refused(number)?;
            return self.apply(address, effects);
        };
        let id = candidate.connection;
        if let Some(drain) = &mut actor.drain {
            drain.handle_connection(id, second(actor.checks * SECONDS_BETWEEN_CHECKS));
        }
        let effects = actor.handover.handle_verdict(id, &verdict.retire);
        let before = self.witness.speakers();
        self.apply(address, effects)?;
        self.witness.registered(number, &before)
    }

    fn check_drain(&mut self, address: usize, busy: bool) -> Checked {
        let actor = self.actor(address);
        actor.checks += 1;
        let now = second(actor.checks * SECONDS_BETWEEN_CHECKS);
        let drain = actor.drain.as_mut().expect("a drain");
        if busy {
            drain.handle_work(now);
        }
        let due = Vec::from_iter(drain.poll(&[], now).into_iter().map(number));
        let idle = drain.has_idled_out(now);
        self.witness.drain_checked(busy, &due, idle)
    }

    fn apply(&mut self, address: usize, effects: Vec<Effect>) -> Checked {
        for effect in effects {
            match effect {
                Effect::Replace(old) => {
                    let effects = self.actor(address).handover.handle_replace(old);
                    self.apply(address, effects)?;
                }
                Effect::Retire(id, why) => self.witness.retired(number(id), why)?,
                Effect::Answer(id) => self.witness.answered(number(id))?,
                Effect::Cut(id) => self.witness.cut(number(id))?,
                Effect::Idle { seen } => self.mailbox.push_back(ToSupervisor::UserIdle { seen }),
            }
        }
        Ok(())
    }
}
