//! The promises, checked on what happens to each connection. Nothing here looks inside a rule.

use super::world::MAX_RETIRED;
use super::{Checked, ensure};
use crate::rules::ids::Stamp;
use crate::rules::ownership::{Retirement, SecondLogin};

#[derive(Clone, Copy, Debug, Hash)]
pub struct Login {
    pub instance: u8,
    pub hub: u8,
    pub token: u8,
    pub began: Stamp,
}

impl Login {
    fn conflicts_with(self, other: Self) -> bool {
        self.instance != other.instance || self.hub == other.hub
    }
}

/// How far a session has come.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Stage {
    Waiting,
    Answered,
    Cleaned,
    Ended,
}

/// What the user's actor has heard of a session so far.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Known {
    Not,
    Registered,
    Unregistered,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Session {
    pub login: Login,
    pub stage: Stage,
    pub retired: Option<Retirement>,
    pub acknowledged: bool,
    known: Known,
    /// Its hub's code has run, because it was answered before it was retired.
    served: bool,
    /// It was told of its instance's latest displacement, and not of an earlier one.
    told_latest: bool,
    cut: bool,
    warned: bool,
    drained: bool,
}

impl Session {
    fn new(login: Login, stage: Stage) -> Self {
        Self {
            login,
            stage,
            retired: None,
            acknowledged: false,
            known: Known::Not,
            served: false,
            told_latest: false,
            cut: false,
            warned: false,
            drained: false,
        }
    }

    pub fn may_acknowledge(&self) -> bool {
        let told = matches!(self.retired, Some(Retirement::Displaced { .. }));
        told && !self.acknowledged && matches!(self.stage, Stage::Answered | Stage::Cleaned)
    }

    fn speaks(&self) -> bool {
        self.known == Known::Registered && self.retired.is_none()
    }

    fn has_hub_state(&self) -> bool {
        self.served && self.stage == Stage::Answered
    }
}

/// What an instance has done. It is forgotten when the user has no connection, unless the instance
/// was displaced and does not know.
#[derive(Clone, Copy, Debug, Default, Hash)]
struct Past {
    /// One bit for each token that it held the record with.
    tokens: u8,
    is_displaced: bool,
    knew_at: Option<Stamp>,
}

#[derive(Clone, Debug, Hash)]
pub struct Witness {
    pub second_login: SecondLogin,
    /// Whether the user has work in progress.
    pub busy: bool,
    pub sessions: Vec<Session>,
    pub draining: bool,
    pasts: [Past; 3],
    idle_checks: u8,
}

/// What holds throughout.
impl Witness {
    pub fn new(second_login: SecondLogin) -> Self {
        Self {
            second_login,
            busy: false,
            sessions: Vec::new(),
            draining: false,
            pasts: Default::default(),
            idle_checks: 0,
        }
    }

    /// `owned` is what the record says, in order.
    pub fn check(&self, owned: &[usize]) -> Checked {
        ensure(
            owned == self.speakers(),
            "the record does not hold exactly the connections that speak for the user",
        )?;
        for (number, one) in self.sessions.iter().enumerate() {
            for other in &self.sessions[..number] {
                let both = one.has_hub_state() && other.has_hub_state();
                ensure(
                    !(both && one.login.conflicts_with(other.login)),
                    "a connection is served while one that it replaced still is",
                )?;
            }
        }
        let registered = || (self.sessions.iter()).filter(|it| it.known == Known::Registered);
        ensure(
            registered().all(|it| it.stage != Stage::Waiting)
                || registered().any(|it| it.retired.is_some() && it.stage != Stage::Waiting),
            "a handshake waits for something other than a cleanup",
        )?;
        let lingers = |it: &&Session| it.known == Known::Unregistered && !it.cut;
        let lingering = self.sessions.iter().filter(lingers).count();
        ensure(lingering <= MAX_RETIRED, "too many retired sockets linger")
    }

    pub fn check_end(&self) -> Checked {
        let ended = self.sessions.iter().all(|it| it.stage == Stage::Ended);
        ensure(ended, "a handshake is never answered")
    }

    pub fn speakers(&self) -> Vec<usize> {
        let speaks = |number: &usize| self.sessions[*number].speaks();
        (0..self.sessions.len()).filter(speaks).collect()
    }
}

/// Logins.
impl Witness {
    pub fn handshake(&mut self, login: Login) -> usize {
        self.sessions.push(Session::new(login, Stage::Waiting));
        self.sessions.len() - 1
    }

    pub fn refused(&mut self, number: usize) -> Checked {
        let instance = self.sessions[number].login.instance;
        self.forgotten(number);
        let owner = self
            .speakers()
            .first()
            .map(|old| self.sessions[*old].login.instance);
        let cause = owner.map_or(self.draining, |owner| {
            owner != instance && self.owner_stays()
        });
        ensure(cause, "a login was refused with no cause")
    }

    fn owner_stays(&self) -> bool {
        self.second_login == SecondLogin::Refuse
            || (self.second_login == SecondLogin::RefuseIfBusy && self.busy)
    }

    /// `before` lists the connections that spoke for the user until this registration.
    pub fn registered(&mut self, number: usize, before: &[usize]) -> Checked {
        let stranger = self.draining && before.is_empty();
        ensure(!stranger, "a drain admitted a user with no state")?;
        self.sessions[number].known = Known::Registered;

        let login = self.sessions[number].login;
        let rival = (before.first())
            .map(|old| self.sessions[*old].login.instance)
            .filter(|owner| *owner != login.instance);
        let past = &mut self.pasts[usize::from(login.instance)];
        let unaware = past.knew_at.is_none_or(|knew| login.began < knew);
        let yields = past.is_displaced && past.tokens & (1 << login.token) != 0 && unaware;
        match (yields, self.sessions[number].retired) {
            (true, Some(Retirement::Displaced { .. })) => self.sessions[number].told_latest = true,
            (true, _) => return Err("a displaced instance struck back before it knew"),
            (false, Some(_)) => return Err("a new login did not get the record"),
            (false, None) => {
                past.tokens |= 1 << login.token;
                past.is_displaced = false;
            }
        }

        if let Some(rival) = rival.filter(|_| !yields) {
            ensure(
                !self.owner_stays(),
                "a second login displaced an owner who was to stay",
            )?;
            let past = &mut self.pasts[usize::from(rival)];
            (past.is_displaced, past.knew_at) = (true, None);
            let sessions = self.sessions.iter_mut().enumerate();
            for (old, session) in sessions.filter(|(_, it)| it.login.instance == rival) {
                session.told_latest = before.contains(&old);
            }
        }
        for old in before.iter().map(|old| self.sessions[*old]) {
            let replaced = !yields && old.login.conflicts_with(login);
            let told = old.retired.map(|why| why != Retirement::Reconnected);
            ensure(
                told == replaced.then_some(rival.is_some()),
                "a login retired the wrong connections, or for the wrong reason",
            )?;
        }
        Ok(())
    }

    pub fn answered(&mut self, number: usize) -> Checked {
        let session = &mut self.sessions[number];
        let first = std::mem::replace(&mut session.stage, Stage::Answered) == Stage::Waiting;
        session.served = session.retired.is_none();
        ensure(first, "a handshake was answered twice")
    }
}

/// Endings.
impl Witness {
    pub fn retired(&mut self, number: usize, why: Retirement) -> Checked {
        let earlier = self.sessions[number].retired.replace(why);
        ensure(earlier.is_none(), "a connection was retired twice")
    }

    pub fn acknowledged(&mut self, number: usize, at: Stamp) {
        let session = self.sessions[number];
        if session.told_latest {
            let past = &mut self.pasts[usize::from(session.login.instance)];
            past.knew_at.get_or_insert(at);
        }
        self.forget_pasts();
    }

    pub fn unregistered(&mut self, number: usize) {
        self.sessions[number].known = Known::Unregistered;
        self.forget_pasts();
    }

    fn forget_pasts(&mut self) {
        if !self.speakers().is_empty() {
            return;
        }
        for past in &mut self.pasts {
            if !past.is_displaced || past.knew_at.is_some() {
                *past = Past::default();
            }
        }
        for session in &mut self.sessions {
            session.told_latest &= self.pasts[usize::from(session.login.instance)].is_displaced;
        }
    }

    pub fn cut(&mut self, number: usize) -> Checked {
        let session = &mut self.sessions[number];
        let first = !std::mem::replace(&mut session.cut, true);
        ensure(
            first && session.known == Known::Unregistered,
            "a socket was cut twice, or before its cleanup",
        )
    }

    /// Resets an ended session, so that orderings that differ only in its past become one state.
    pub fn forgotten(&mut self, number: usize) {
        let login = Login {
            began: Stamp(0),
            ..self.sessions[number].login
        };
        self.sessions[number] = Session::new(login, Stage::Ended);
    }
}

/// The drain.
impl Witness {
    pub fn has_anyone_to_close(&self) -> bool {
        self.sessions.iter().any(|it| it.speaks() && !it.drained)
    }

    pub fn everyone_warned(&mut self) {
        for session in self.sessions.iter_mut().filter(|it| it.speaks()) {
            session.warned = true;
        }
    }

    /// Enough time has passed for any late notice to be due.
    pub fn drain_checked(&mut self, busy: bool, due: &[usize], closed: bool) -> Checked {
        self.idle_checks = if busy { 0 } else { self.idle_checks + 1 };
        ensure(
            closed == (self.idle_checks >= 2),
            "a drain closed a user early, or kept an idle one",
        )?;
        if busy {
            return ensure(due.is_empty(), "a connection was warned as work ended");
        }
        for number in self.speakers() {
            let session = &mut self.sessions[number];
            ensure(
                session.warned != due.contains(&number),
                "a connection was not warned of the drain exactly once",
            )?;
            (session.warned, session.drained) = (true, closed);
        }
        Ok(())
    }
}
