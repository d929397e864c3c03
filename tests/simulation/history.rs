//! What happened in a run, in order, and the dice that decided it.

use std::fmt;
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use oneseat::CloseReason;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::saved::game::{Cause, Played};

/// Milliseconds since the run began.
pub type Time = u64;

pub const NOT_VALID: &str = "State is not valid for this connection";
pub const SHUTTING_DOWN: &str = "Server is shutting down.";
pub const SECOND_LOGIN: &str = "This user is already logged in on another device.";
pub const BANNED: &str = "this user is banned";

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
    Seat(u64, Seated),
    Game(Played),
    /// What an operator did to a user.
    User(u64, Ordered),
    DrainBegan(usize),
    Exited(usize),
    /// With the node that it struck, if it was not Redis.
    Fault(Fault, Option<usize>),
    /// The node that was cut off or frozen no longer is.
    OutageEnded,
    OpenSockets(usize),
    /// How many connections each instance in a race still has, when the dust has settled.
    RaceEnded {
        kept: Vec<usize>,
        hubs: usize,
    },
}

/// What strikes a cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    RedisCutOff,
    /// A node's traffic with Redis waits, and neither is told.
    RedisSilent,
    NodeFrozen,
    NodeKilled,
    RedisRestarted,
    RedisFlushed,
    RedisRewound,
    RedisFull,
    ShardAway,
    /// A replica with all the data takes over.
    ShardFailedOver,
    /// A replica with older data does.
    ShardRewound,
    SlotsMoved,
}

/// Whose connection something is, and where.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Who {
    pub user: u64,
    pub instance: u64,
    pub hub: usize,
    pub node: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ordered {
    BanAsked,
    BanConfirmed,
    LiftAsked,
    LiftConfirmed,
}

/// What became of a place at a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seated {
    /// Through this hub state.
    Taken {
        state: u64,
        is_held: bool,
    },
    Away,
    Back,
    /// The user stood up, or the table panicked.
    Freed,
    Departed(CloseReason),
    /// The table ended with its node.
    Lost,
}

/// What a client did or saw.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Upgrading {
        who: Who,
        resumes: bool,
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
    Resumed,
    /// It sent SignalR's Close.
    SaidGoodbye,
    /// It dropped its socket, or sent something that must end it.
    Left,
    Ended,
}

/// What a probe hub did.
#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    Connecting(Who),
    Connected,
    CallBegan(u64),
    CallTookEffect(u64),
    CallEnded(u64),
    Watching,
    Posted(u64),
    /// A drain did not let it begin work, or open a table.
    WorkRefused,
    WorkBegan,
    WorkEnded,
    OpenedTable,
    Commanded,
    /// The connection was retired under a call or its `connected` hook, which goes on.
    Retired,
    Disconnected(CloseReason),
    Dropped,
}

impl Done {
    pub fn is_cleanup(&self) -> bool {
        matches!(self, Self::WorkEnded | Self::Dropped)
    }
}

impl Entry {
    /// What a summary counts this as.
    pub fn label(&self) -> Option<String> {
        let label = match &self.fact {
            Fact::Socket(_, Seen::Upgrading { .. }) => "a connection",
            Fact::Socket(_, Seen::Refused(reason)) => reason,
            Fact::Socket(_, Seen::Resumed) => "a resume",
            Fact::Seat(_, Seated::Back) => "a return to a held seat",
            Fact::Socket(_, Seen::Event(target, _)) => target,
            Fact::Socket(_, Seen::Completion { error, .. }) => match error {
                Some(error) if error.ends_with(NOT_VALID) => {
                    "a refused call of a retired connection"
                }
                Some(_) => "a failed call",
                None => "a successful call",
            },
            Fact::State(_, Done::Disconnected(reason)) => return Some(format!("{reason:?}")),
            Fact::Fault(fault, _) => return Some(format!("{fault:?}")),
            Fact::Game(Played::Restored { .. }) => "a restore",
            Fact::Game(Played::Stepped(step, _)) => match step.cause {
                Cause::Back(_) => "a return to a held seat",
                Cause::Tick => "a tick",
                _ => "a saved step",
            },
            Fact::Game(Played::Saw { view: Some(_), .. }) => "a view",
            Fact::DrainBegan(_) => "a drain",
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
pub struct Record {
    shared: Arc<Shared>,
    /// The node whose hubs have this copy.
    pub node: usize,
}

struct Shared {
    began: OnceLock<Instant>,
    dice: Mutex<Xoshiro256PlusPlus>,
    history: Mutex<Vec<Entry>>,
    noted: Notify,
    last_number: AtomicU64,
    nodes: AtomicUsize,
    rooms: Mutex<Vec<u64>>,
}

impl Record {
    pub fn new(seed: u64) -> Self {
        let shared = Arc::new(Shared {
            began: OnceLock::new(),
            dice: Xoshiro256PlusPlus::seed_from_u64(seed).into(),
            history: Mutex::default(),
            noted: Notify::new(),
            last_number: AtomicU64::new(0),
            nodes: AtomicUsize::new(0),
            rooms: Mutex::default(),
        });
        Self { shared, node: 0 }
    }

    pub fn next_node(&self) -> usize {
        self.shared.nodes.fetch_add(1, Relaxed)
    }

    pub fn on_node(&self, node: usize) -> Self {
        let shared = self.shared.clone();
        Self { shared, node }
    }

    pub fn now(&self) -> Time {
        self.shared
            .began
            .get_or_init(Instant::now)
            .elapsed()
            .as_millis() as Time
    }

    /// Prints the servers' log, as far as `RUST_LOG` asks for it, with the history's times.
    pub fn print_log(&self) {
        let shared = self.shared.clone();
        let mut log = env_logger::Builder::from_default_env();
        log.format(move |out, line| {
            let at = shared.began.get().map_or(0, |it| it.elapsed().as_millis());
            writeln!(out, "{at:>6} ms  {}: {}", line.level(), line.args())
        });
        // Only the first test of a process gets the logger.
        let _ = log.try_init();
    }

    pub fn note(&self, fact: Fact) {
        let at = self.now();
        self.shared.history.lock().unwrap().push(Entry { at, fact });
        self.shared.noted.notify_waiters();
    }

    /// Waits for a new fact in which `find` finds something.
    pub async fn next_fact<T>(&self, find: impl Fn(&Fact) -> Option<T>) -> T {
        loop {
            let seen = self.shared.history.lock().unwrap().len();
            self.shared.noted.notified().await;
            let history = self.shared.history.lock().unwrap();
            if let Some(found) = history[seen..].iter().find_map(|it| find(&it.fact)) {
                return found;
            }
        }
    }

    pub fn history(&self) -> Vec<Entry> {
        self.shared.history.lock().unwrap().clone()
    }

    pub fn count(&self, wanted: impl Fn(&Fact) -> bool) -> u64 {
        let history = self.shared.history.lock().unwrap();
        history.iter().filter(|entry| wanted(&entry.fact)).count() as u64
    }

    pub fn next_number(&self) -> u64 {
        self.shared.last_number.fetch_add(1, Relaxed) + 1
    }

    pub fn note_room(&self, id: u64) {
        let mut rooms = self.shared.rooms.lock().unwrap();
        if !rooms.contains(&id) {
            rooms.push(id);
        }
    }

    /// The id of the `nth` room or table, counting from 1. A cluster's ids cannot be guessed.
    pub fn room(&self, nth: u64) -> u64 {
        let rooms = self.shared.rooms.lock().unwrap();
        let index = (nth as usize).checked_sub(1);
        index.and_then(|it| rooms.get(it).copied()).unwrap_or(nth)
    }

    pub fn recent_room(&self) -> Option<u64> {
        let rooms = self.shared.rooms.lock().unwrap();
        let recent = &rooms[rooms.len().saturating_sub(3)..];
        (!recent.is_empty()).then(|| self.pick(recent))
    }

    pub fn roll(&self, range: Range<u64>) -> u64 {
        self.shared.dice.lock().unwrap().random_range(range)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.roll(0..choices.len() as u64) as usize].clone()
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

    /// Lets other tasks take a few turns, in no time.
    pub async fn stumble(&self) {
        for _ in 0..self.roll(0..12) {
            tokio::task::yield_now().await;
        }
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
