//! The one path of every write that must not be lost.
//!
//! A [`Write`] is a value. It has a task of its own, which waits for the earlier writes of its
//! queue and then tries it until it is stored, while it holds the drain. One that is not stored at
//! once is also kept in the data folder, where another process finds it if this one ends first.

mod shelf;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use self::shelf::{Kept, Shelf, Stamp};
use super::check::Finding;
use super::service::{Label, Outcome, ServiceError, persistently};
use crate::encoding::{self, Layout, Protocol};
use crate::osu::BackendError;
use crate::{Server, ServerHandle};

/// A write that is stored sooner never touches the disk.
const KEEP_AFTER: Duration = Duration::from_millis(50);
/// How long a failed try keeps its turn, which limits the load on a service that is in trouble.
const REST: Duration = Duration::from_millis(100);
/// How often the data folder is searched for the writes of processes that have ended.
const SEARCH_PERIOD: Duration = Duration::from_secs(2);
/// Longer than a process takes to stop all of its threads.
const TIME_TO_EXIT: Duration = Duration::from_mins(1);

/// Something to store. Later releases read its serialised form.
pub(super) trait Write: Serialize + DeserializeOwned + 'static {
    /// Its name in metrics and in the data folder.
    const KIND: &'static str;
    /// The label of the service that it waits for.
    const SERVICE: &'static str = "mysql";
    /// How many may wait. Further ones are lost.
    const LIMIT: i64 = 65_536;
    /// How many are tried at a time.
    const AT_ONCE: usize = 8;
    /// The age at which it is given up.
    const PATIENCE: Duration = Duration::MAX;

    /// What it is written to.
    type Target: Send + Sync + 'static;

    /// This goes to the log if the write is lost, so it should say all that an operator needs to
    /// make up for it, and no password.
    fn describe(&self) -> String;

    /// The writes of one queue are stored in the order in which they were added, whatever their kind.
    fn queue(&self) -> Option<String> {
        None
    }

    /// Tries once. With `is_repeat`, an earlier try may have stored it, perhaps in another process.
    async fn store(&self, target: &Self::Target, is_repeat: bool) -> Outcome;
}

type Restore = Box<dyn Fn(&[u8], &Kept) -> Result<(), BackendError> + Send + Sync>;

/// What the writers of a process share.
#[derive(Default)]
pub(super) struct Writes {
    shelf: Shelf,
    /// Only one thread at a time waits for the disk.
    disk: tokio::sync::Mutex<()>,
    disk_fails: AtomicBool,
    server: OnceLock<ServerHandle>,
    kinds: Mutex<HashMap<&'static str, Restore>>,
    /// The last write of each queue, and a channel on which it says that it is done.
    queues: Mutex<HashMap<String, (Stamp, oneshot::Receiver<()>)>>,
    unstored: Family<Label, Gauge>,
    /// The same by kind, each with its service.
    gauges: Mutex<HashMap<&'static str, (&'static str, Gauge)>>,
    lost: Family<Label, Counter>,
}

impl Writes {
    pub fn new(data_folder: &Path) -> Arc<Self> {
        Arc::new(Self {
            shelf: Shelf::new(data_folder.join("unstored")),
            ..Self::default()
        })
    }

    /// Makes a kind of write known. Call it before the server starts.
    pub fn writer<W: Write>(self: &Arc<Self>, target: W::Target) -> Writer<W> {
        let writer = Writer(Arc::new(Kind {
            writes: self.clone(),
            target,
            turns: Semaphore::new(W::AT_ONCE),
            unstored: self.unstored(W::KIND, W::SERVICE),
            lost: self.lost.get_or_create(&[("kind", W::KIND)]).clone(),
        }));
        let restoring = writer.clone();
        let restore: Restore = Box::new(move |bytes, kept| {
            let write = encoding::from_slice(Protocol::MessagePack, bytes)?;
            restoring.start(write, kept.stamp, Some(kept.clone()));
            Ok(())
        });
        self.kinds.lock().insert(W::KIND, restore);
        writer
    }

    /// How many writes wait for the service with this label.
    pub fn waiting_for(&self, service: &str) -> u64 {
        let gauges = self.gauges.lock();
        let own = gauges.values().filter(|(label, _)| *label == service);
        own.map(|(_, gauge)| gauge.get().unsigned_abs()).sum()
    }

    /// The count of a kind's unstored writes, also for those that their owner keeps and retries.
    pub fn unstored(&self, kind: &'static str, service: &'static str) -> Gauge {
        let gauge = self.unstored.get_or_create(&[("kind", kind)]).clone();
        self.gauges.lock().insert(kind, (service, gauge.clone()));
        gauge
    }

    pub fn add_to(self: &Arc<Self>, server: Server) -> Server {
        let writes = self.clone();
        let unstored = "Writes to osu-web that are not stored yet";
        let lost = "Writes to osu-web that were refused or given up";
        server
            .metric("oneseat_unstored_writes", unstored, self.unstored.clone())
            .metric("oneseat_lost_writes", lost, self.lost.clone())
            .task("kept writes", async move |server| {
                writes.keep_restoring(server).await
            })
    }

    pub fn check(&self) -> Finding {
        let folder = self.shelf.root.display();
        match super::check::is_writable(&self.shelf.root) {
            Ok(()) => Ok(format!("Writes that must wait are kept in {folder}.")),
            Err(error) => Err(format!(
                "Cannot keep writes in {folder}: {error}. Check --data-dir."
            )),
        }
    }

    async fn keep_restoring(self: &Arc<Self>, server: ServerHandle) {
        let server = self.server.get_or_init(|| server);
        // Holding these keeps their folders from being found and reported again.
        let mut unreadable = Vec::new();
        while !server.is_draining() {
            let writes = self.clone();
            let found = spawn_blocking(move || writes.shelf.take_abandoned()).await;
            let found = found.unwrap_or_default();
            if !found.is_empty() {
                log::info!("storing {} writes that another process left", found.len());
            }
            for (kept, bytes) in found {
                if let Err(error) = self.restore(&kept, bytes) {
                    log::error!("cannot read the kept write {kept}, which stays: {error}");
                    unreadable.push(kept);
                }
            }
            sleep(SEARCH_PERIOD).await;
        }
    }

    fn restore(&self, kept: &Kept, bytes: std::io::Result<Vec<u8>>) -> Result<(), BackendError> {
        let kinds = self.kinds.lock();
        let restore = kinds.get(&*kept.kind).ok_or("its kind is unknown")?;
        restore(&bytes?, kept)
    }
}

/// Takes the writes of one kind.
pub(super) struct Writer<W: Write>(Arc<Kind<W>>);

struct Kind<W: Write> {
    writes: Arc<Writes>,
    target: W::Target,
    turns: Semaphore,
    unstored: Gauge,
    lost: Counter,
}

impl<W: Write> Clone for Writer<W> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<W: Write> Writer<W> {
    /// Begins to store a write, on this thread. That goes on if the channel is dropped. It closes
    /// without an outcome only if the server is stopping.
    pub fn add(&self, write: W) -> oneshot::Receiver<Outcome> {
        self.start(write, self.0.writes.shelf.stamp(), None)
    }

    fn start(&self, write: W, stamp: Stamp, kept: Option<Kept>) -> oneshot::Receiver<Outcome> {
        let (kind, (reply, outcome)) = (self.0.clone(), oneshot::channel());
        if kind.unstored.get() >= W::LIMIT && kept.is_none() {
            let full = ServiceError::Refused(format!("{} such writes are waiting", W::LIMIT));
            kind.lose(&write, &full);
            let _ = reply.send(Err(full));
            return outcome;
        }
        kind.unstored.inc();
        let work = kind.writes.server.get().map(ServerHandle::hold_drain);
        let (queue, (done, is_done)) = (write.queue(), oneshot::channel());
        let previous = (queue.clone())
            .and_then(|queue| kind.writes.queues.lock().insert(queue, (stamp, is_done)));
        let mut pending = Pending {
            kind,
            write,
            stamp,
            kept,
            is_over: false,
        };
        actix::spawn(async move {
            let outcome = pending.run(previous.map(|(_, it)| it)).await;
            let mut queues = pending.kind.writes.queues.lock();
            if let Some(queue) = queue.filter(|it| queues.get(it).is_some_and(|it| it.0 == stamp)) {
                queues.remove(&queue);
            }
            let _ = (reply.send(outcome), done.send(()));
            drop(work);
        });
        outcome
    }
}

impl<W: Write> Kind<W> {
    fn lose(&self, write: &W, cause: &dyn Display) {
        self.lost.inc();
        log::error!("lost {}: {cause}", write.describe());
    }

    async fn store(&self, write: &W, mut is_repeat: bool) -> Outcome {
        persistently(async || {
            let _turn = self.turns.acquire().await;
            let outcome = write.store(&self.target, is_repeat).await;
            if let Some(error) = outcome.as_ref().err().filter(|it| it.is_temporary()) {
                log::debug!("{} must wait: {error}", write.describe());
                is_repeat |= matches!(error, ServiceError::Unanswered(_));
                sleep(REST).await;
            }
            outcome
        })
        .await
    }
}

/// A write under way. It is dropped before it is over only when the process stops.
struct Pending<W: Write> {
    kind: Arc<Kind<W>>,
    write: W,
    stamp: Stamp,
    kept: Option<Kept>,
    is_over: bool,
}

impl<W: Write> Pending<W> {
    async fn run(&mut self, previous: Option<oneshot::Receiver<()>>) -> Outcome {
        let (kind, write, stamp) = (&self.kind, &self.write, self.stamp);
        let is_restored = self.kept.is_some();
        let mut storing = pin!(async {
            if let Some(previous) = previous
                && previous.await.is_err()
            {
                // Its thread has stopped, and has kept it. This one must be kept behind it.
                sleep(TIME_TO_EXIT).await;
            }
            let late = || ServiceError::Unavailable(format!("it waited for {:?}", W::PATIENCE));
            let patience = W::PATIENCE.checked_sub(stamp.age()).ok_or_else(late)?;
            let storing = Box::pin(kind.store(write, is_restored));
            timeout(patience, storing).await.map_err(|_| late())?
        });
        let outcome = match timeout(KEEP_AFTER, &mut storing).await {
            Ok(outcome) => outcome,
            Err(_) if is_restored => storing.await,
            Err(_) => {
                let keeping = async {
                    let _turn = kind.writes.disk.lock().await;
                    let kept = spawn_blocking(Self::keeper(kind, write, stamp)).await;
                    let kept = kept.unwrap_or_else(|panic| Err(panic.into()));
                    let was_failing = kind.writes.disk_fails.swap(kept.is_err(), Relaxed);
                    if let (Err(error), false) = (&kept, was_failing) {
                        log::error!("cannot keep unstored writes in --data-dir: {error}");
                    }
                    self.kept = kept.ok();
                };
                tokio::join!(storing, keeping).0
            }
        };
        self.is_over = true;
        if let Err(error) = &outcome {
            kind.lose(write, error);
        }
        // The file goes before the queue moves on, or this write could be repeated after a later one.
        if let Some(kept) = self.kept.take() {
            let _turn = kind.writes.disk.lock().await;
            let _ = spawn_blocking(move || kept.remove()).await;
        }
        outcome
    }

    /// Gives the blocking work of putting a write in the data folder.
    fn keeper(
        kind: &Kind<W>,
        write: &W,
        stamp: Stamp,
    ) -> impl FnOnce() -> Result<Kept, BackendError> + use<W> {
        let bytes = encoding::to_vec(Protocol::MessagePack, Layout::Named, write);
        let (writes, name) = (kind.writes.clone(), W::KIND);
        move || Ok(writes.shelf.keep(stamp, name, &bytes?)?)
    }
}

impl<W: Write> Drop for Pending<W> {
    fn drop(&mut self) {
        let Self { kind, write, .. } = &*self;
        kind.unstored.dec();
        if self.is_over {
            return;
        }
        let kept = self.kept.clone();
        match kept.map_or_else(|| Self::keeper(kind, write, self.stamp)(), Ok) {
            Ok(kept) => log::warn!("{} is not stored, and waits in {kept}", write.describe()),
            Err(error) => kind.lose(write, &format_args!("it cannot be kept: {error}")),
        }
    }
}
