//! Every ordering of one connection with stateful reconnect: messages in both directions, cuts that
//! the server may not notice, resumes, and a login elsewhere.
//!
//! The server is the production `SessionState` and `Ledger`, and the client a second `Ledger`. A
//! resume never reaches the record, so the record is not modelled.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use super::{Checked, ensure};
use crate::rules::close::CloseReason;
use crate::rules::ledger::Ledger;
use crate::rules::session::{Effect, InputEnd, Phase, Progress, SessionState};
use crate::rules::tests::session::serving;

const SERVER: usize = 0;
const CLIENT: usize = 1;
/// Stands for `DisconnectRequested`.
const NOTICE: u8 = 99;
const GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
enum Step {
    Send(usize),
    Read(usize),
    Acknowledge(usize),
    /// The server writes its outbox.
    Flush,
    Cut,
    NoticeCut(InputEnd),
    Resume,
    Displace,
    Timeout,
    /// The client obeys the notice.
    Leave,
}

#[derive(Clone, Copy, Debug, Hash)]
enum Wire {
    Message(u8),
    Ack(u64),
    Sequence(u64),
}

#[derive(Clone, Debug, Hash)]
struct Side {
    ledger: Ledger<[u8; 1]>,
    sent: Vec<u8>,
    got: Vec<u8>,
    on_the_way_here: VecDeque<Wire>,
}

/// The hashed part of the state. The session's deadlines would make every state a new one.
#[derive(Clone, Debug, Hash)]
struct Facts {
    sides: [Side; 2],
    outbox: Vec<u8>,
    link_up: bool,
    cuts_left: u8,
    displaced: bool,
    /// The grace has run out, the client has left, or it has resumed once since it was displaced.
    may_be_refused: bool,
}

#[derive(Clone, Debug)]
struct World {
    session: SessionState,
    facts: Facts,
    now: Instant,
}

impl World {
    fn new(cuts: u8) -> Self {
        let now = Instant::now();
        let mut session = serving(now);
        session.allow_resume();
        let side = Side {
            ledger: Ledger::new(),
            sent: Vec::new(),
            got: Vec::new(),
            on_the_way_here: VecDeque::new(),
        };
        let facts = Facts {
            sides: [side.clone(), side],
            outbox: Vec::new(),
            link_up: true,
            cuts_left: cuts,
            displaced: false,
            may_be_refused: false,
        };
        Self {
            session,
            facts,
            now,
        }
    }

    fn steps(&self, messages: usize) -> Vec<Step> {
        let (facts, phase) = (&self.facts, self.session.phase());
        let [server, client] = &facts.sides;
        let reads = self.session.wants_input(true);
        let writes = matches!(
            phase,
            Phase::Serving | Phase::Lingering(_) | Phase::Closing(_)
        );
        let closing = matches!(phase, Phase::Closing(_));
        let (up, down) = (facts.link_up, !facts.link_up);
        let steps = [
            (
                Step::Send(SERVER),
                server.sent.len() < messages && !facts.displaced,
            ),
            (Step::Send(CLIENT), client.sent.len() < messages),
            (
                Step::Read(SERVER),
                reads && !server.on_the_way_here.is_empty(),
            ),
            (Step::Read(CLIENT), !client.on_the_way_here.is_empty()),
            (
                Step::Acknowledge(SERVER),
                writes && server.ledger.ack_due().is_some(),
            ),
            (Step::Acknowledge(CLIENT), client.ledger.ack_due().is_some()),
            (Step::Flush, closing || (writes && !facts.outbox.is_empty())),
            (Step::Cut, up && facts.cuts_left > 0),
            (Step::NoticeCut(InputEnd::Shutdown), down && reads),
            (Step::NoticeCut(InputEnd::Broken), down && reads),
            (Step::Resume, down),
            (Step::Displace, !facts.displaced),
            (
                Step::Timeout,
                phase != Phase::Serving && (down || writes && !closing),
            ),
            (Step::Leave, up && reads && client.got.contains(&NOTICE)),
        ];
        let possible = steps.into_iter().filter(|(_, possible)| *possible);
        possible.map(|(step, _)| step).collect()
    }

    fn take(&mut self, step: Step) -> Checked {
        let mut effect = None;
        match step {
            Step::Send(side) => {
                let sent = &mut self.facts.sides[side].sent;
                let message = sent.len() as u8;
                sent.push(message);
                match side {
                    SERVER => self.facts.outbox.push(message),
                    _ => self.send(side, message),
                }
            }
            Step::Read(side) => self.read(side)?,
            Step::Acknowledge(side) => {
                let id = self.facts.sides[side].ledger.poll_ack(self.now + GRACE);
                self.write(side, Wire::Ack(id.ok_or("an acknowledgement never comes")?));
            }
            Step::Flush => {
                for message in std::mem::take(&mut self.facts.outbox) {
                    self.send(SERVER, message);
                }
                if let Phase::Closing(_) = self.session.phase() {
                    self.session.handle_close_sent(self.now);
                }
            }
            Step::Cut => {
                (self.facts.link_up, self.facts.cuts_left) = (false, self.facts.cuts_left - 1);
                (self.facts.sides.iter_mut()).for_each(|side| side.on_the_way_here.clear());
            }
            Step::NoticeCut(end) => effect = self.session.handle_input_end(end, false, self.now),
            Step::Resume => self.resume()?,
            Step::Displace => {
                self.facts.displaced = true;
                self.facts.sides[SERVER].sent.push(NOTICE);
                self.facts.outbox.push(NOTICE);
            }
            Step::Timeout => {
                self.facts.may_be_refused |= self.session.phase() == Phase::Away;
                effect = self.session.poll_timeout(self.session.next_deadline());
            }
            Step::Leave => {
                self.facts.may_be_refused = true;
                effect = self
                    .session
                    .handle_input_end(InputEnd::CloseMessage, false, self.now);
            }
        }
        self.apply(effect)?;
        let progress = Progress {
            retired: self.facts.displaced.then_some(CloseReason::Displaced),
            ..Progress::default()
        };
        let effect = self.session.poll_progress(progress, self.now);
        self.apply(effect)
    }

    fn apply(&mut self, effect: Option<Effect>) -> Checked {
        match effect {
            None => {}
            Some(Effect::Suspend) => self.session.handle_suspended(GRACE, self.now),
            Some(Effect::HangUp) => self.session.handle_hang_up(self.now),
            Some(Effect::Acknowledge) => ensure(
                self.facts.sides[CLIENT].got.contains(&NOTICE) || self.facts.may_be_refused,
                "a cut counted as knowing of the displacement",
            )?,
            Some(_) => return Err("a cut retired the connection"),
        }
        Ok(())
    }

    fn send(&mut self, from: usize, message: u8) {
        self.facts.sides[from].ledger.handle_sent([message]);
        self.write(from, Wire::Message(message));
    }

    fn write(&mut self, from: usize, wire: Wire) {
        if self.facts.link_up {
            self.facts.sides[1 - from].on_the_way_here.push_back(wire);
        }
    }

    fn read(&mut self, side: usize) -> Checked {
        let side = &mut self.facts.sides[side];
        match side.on_the_way_here.pop_front().expect("something to read") {
            Wire::Message(it) => side
                .got
                .extend(side.ledger.handle_message(self.now).then_some(it)),
            Wire::Ack(id) => side.ledger.handle_ack(id),
            Wire::Sequence(id) => ensure(
                side.ledger.handle_sequence(id).is_ok(),
                "a resume has a gap",
            )?,
        }
        Ok(())
    }

    fn resume(&mut self) -> Checked {
        if !self.session.may_resume() {
            return ensure(
                self.facts.may_be_refused,
                "a resume was refused with no cause",
            );
        }
        self.session
            .handle_resumed(None, self.facts.displaced, self.now);
        self.facts.may_be_refused |= self.facts.displaced;
        self.facts.link_up = true;
        for side in [SERVER, CLIENT] {
            let (first, replay) = self.facts.sides[side].ledger.handle_resume();
            let replay: Vec<_> = replay.map(|[message]| Wire::Message(*message)).collect();
            self.write(side, Wire::Sequence(first));
            replay.into_iter().for_each(|wire| self.write(side, wire));
        }
        Ok(())
    }

    fn check(&self) -> Checked {
        let Facts {
            sides: [server, client],
            outbox,
            link_up,
            displaced,
            ..
        } = &self.facts;
        for (from, to, excused) in [
            (server, client, !outbox.is_empty()),
            (client, server, *displaced),
        ] {
            ensure(
                from.sent.starts_with(&to.got),
                "a message came twice or out of order",
            )?;
            let all_is_read = *link_up && to.on_the_way_here.is_empty() && !excused;
            ensure(!all_is_read || to.got == from.sent, "a message was lost")?;
        }
        let serves = self.session.phase() == Phase::Serving;
        ensure(
            !(serves && *displaced),
            "a displaced connection is served again",
        )
    }

    fn visit(&self, messages: usize, seen: &mut HashSet<u64>, trace: &mut Vec<Step>) {
        let session = &self.session;
        let state = (
            &self.facts,
            session.phase(),
            session.may_resume(),
            session.has_client_closed(),
        );
        if !seen.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(state)) {
            return;
        }
        for step in self.steps(messages) {
            let mut next = self.clone();
            trace.push(step);
            if let Err(broken) = next.take(step).and_then(|()| next.check()) {
                panic!("broken promise: {broken}\nafter {trace:?}\nin {next:?}");
            }
            next.visit(messages, seen, trace);
            trace.pop();
        }
    }
}

fn explore(messages: usize, cuts: u8) {
    let mut seen = HashSet::new();
    World::new(cuts).visit(messages, &mut seen, &mut Vec::new());
    println!(
        "{messages} messages each way, {cuts} cuts: {} states",
        seen.len()
    );
}

#[test]
fn two_messages_each_way_and_a_cut() {
    explore(2, 1);
}

#[test]
fn a_message_each_way_and_two_cuts() {
    explore(1, 2);
}

#[test]
#[ignore = "long: run scripts/explore"]
fn two_messages_each_way_and_two_cuts() {
    explore(2, 2);
}
