//! What happened in a run, in order, and the dice that decided it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use oneseat::CloseReason;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::time::{Instant, sleep};

/// Milliseconds since the run began.
pub type Time = u64;

pub const NOT_VALID: &str = "State is not valid for this connection";
pub const SHUTTING_DOWN: &str = "Server is shutting down.";

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub at: Time,
    pub fact: Fact,
}

/// A socket and the hub state behind it are numbered apart: a hub cannot tell which socket it has.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Socket(u64, Seen),
    State(u64, Done),
    DrainBegan,
    Fault(Fault),
    LinkRestored,
    Sample {
        sockets: usize,
        exited: bool,
    },
    /// How many connections each instance in a race still has, when the dust has settled.
    RaceEnded {
        kept: Vec<usize>,
        hubs: usize,
    },
}

/// What strikes a cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LinkCut,
    LinkPaused,
    NodeKilled,
    RedisRestarted,
    RedisFlushed,
}

/// What a client did or saw.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Upgrading {
        user: u64,
    },
    SentHandshake,
    Accepted,
    Refused(String),
    /// Arguments other than numbers and nulls are left out.
    Event(String, Vec<Value>),
    Completion {
        call: u64,
        error: Option<String>,
    },
    Close {
        error: Option<String>,
        reconnect: bool,
    },
    /// It is still open, and has read all that the server could have sent by then.
    CaughtUp {
        to: Time,
    },
    StoppedReading,
    /// It closed or dropped its socket, or sent something that must end it.
    Left,
    Ended,
}

/// What a probe hub did.
#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    Connecting {
        user: u64,
        instance: u64,
        hub: usize,
    },
    Connected,
    CallBegan(u64),
    CallTookEffect(u64),
    CallEnded(u64),
    Watching,
    Posted(u64),
    WorkBegan,
    WorkEnded,
    /// It was refused new work, or a new table.
    WorkRefused,
    OpenedTable,
    Commanded,
    Sat,
    Stood,
    /// Its table ended with its node, while it still sat there.
    LostTable,
    /// The connection was retired under a call or its `connected` hook, which goes on.
    Retired,
    Disconnected(CloseReason),
    Dropped,
}

impl Done {
    pub fn is_cleanup(&self) -> bool {
        matches!(
            self,
            Self::Stood | Self::LostTable | Self::WorkEnded | Self::Dropped
        )
    }
}

impl Entry {
    /// What a summary counts this as.
    pub fn label(&self) -> Option<String> {
        let label = match &self.fact {
            Fact::Socket(_, Seen::Upgrading { .. }) => "a connection",
            Fact::Socket(_, Seen::Refused(_)) => "a refusal",
            Fact::Socket(_, Seen::Event(target, _)) => target,
            Fact::Socket(_, Seen::Completion { error, .. }) => match error {
                Some(error) if error.ends_with(NOT_VALID) => {
                    "a refused call of a retired connection"
                }
                Some(_) => "a failed call",
                None => "a successful call",
            },
            Fact::State(_, Done::Disconnected(reason)) => return Some(format!("{reason:?}")),
            Fact::Fault(fault) => return Some(format!("{fault:?}")),
            Fact::DrainBegan => "a drain",
            Fact::RaceEnded { .. } => "a race",
            _ => return None,
        };
        Some(label.to_owned())
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>6} ms  {:?}", self.at, self.fact)
    }
}

/// Shared by the clients and hubs of one run.
#[derive(Clone)]
pub struct Record(Arc<Shared>);

struct Shared {
    began: OnceLock<Instant>,
    dice: Mutex<Xoshiro256PlusPlus>,
    history: Mutex<Vec<Entry>>,
    last_number: Mutex<u64>,
    rooms: Mutex<Vec<u64>>,
}

impl Record {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Shared {
            began: OnceLock::new(),
            dice: Xoshiro256PlusPlus::seed_from_u64(seed).into(),
            history: Mutex::default(),
            last_number: Mutex::default(),
            rooms: Mutex::default(),
        }))
    }

    pub fn now(&self) -> Time {
        self.0.began.get_or_init(Instant::now).elapsed().as_millis() as Time
    }

    pub fn note(&self, fact: Fact) {
        let at = self.now();
        self.0.history.lock().unwrap().push(Entry { at, fact });
    }

    pub fn history(&self) -> Vec<Entry> {
        self.0.history.lock().unwrap().clone()
    }

    pub fn count(&self, wanted: impl Fn(&Fact) -> bool) -> u64 {
        let history = self.0.history.lock().unwrap();
        history.iter().filter(|entry| wanted(&entry.fact)).count() as u64
    }

    pub fn next_number(&self) -> u64 {
        let mut last = self.0.last_number.lock().unwrap();
        *last += 1;
        *last
    }

    pub fn note_room(&self, id: u64) {
        let mut rooms = self.0.rooms.lock().unwrap();
        if !rooms.contains(&id) {
            rooms.push(id);
        }
    }

    /// The id of the `nth` room or table, counting from 1. A cluster's ids cannot be guessed.
    pub fn room(&self, nth: u64) -> u64 {
        let rooms = self.0.rooms.lock().unwrap();
        let index = (nth as usize).checked_sub(1);
        index.and_then(|it| rooms.get(it).copied()).unwrap_or(nth)
    }

    pub fn roll(&self, range: Range<u64>) -> u64 {
        self.0.dice.lock().unwrap().random_range(range)
    }

    pub fn chance(&self, percent: u64) -> bool {
        self.roll(0..100) < percent
    }

    /// Often none at all, and often to the next tenth of a second, so that things coincide.
    pub fn delay(&self, longest: Time) -> Time {
        match self.roll(0..4) {
            0 => 0,
            1 => 100 - self.now() % 100,
            _ => self.roll(0..longest),
        }
    }

    pub async fn pause(&self, longest: Time) {
        wait(self.delay(longest)).await;
    }

    pub async fn until(&self, time: Time) {
        wait(time.saturating_sub(self.now())).await;
    }
}

pub async fn wait(time: Time) {
    if time > 0 {
        sleep(Duration::from_millis(time)).await;
    }
}
