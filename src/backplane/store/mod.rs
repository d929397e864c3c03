//! What a single server keeps over a restart: one SQLite file in `--data-dir`.
//!
//! The file is created by the first write. The old and the new process of a rollout may both have
//! it open. A write that was answered survives `kill -9`; a power cut can lose those that the
//! system had not yet flushed, but leaves the file whole.

mod database;
mod denials;
mod processes;
#[cfg(test)]
mod tests;

use std::path::{self, Path};
use std::sync::Arc;
use std::{io, thread};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use self::database::{Access, Database, Job};
use self::processes::Processes;
pub(crate) use self::processes::Running;

/// Calls that may wait for the store's thread. A further one fails at once.
const MAX_QUEUED: usize = 65_536;
/// Bounds how long one transaction keeps another process from writing.
const MAX_BATCH: usize = 1024;

/// A handle to the store. Calls are queued when they are made, not when their future is polled,
/// and run in that order even if the future is dropped.
#[derive(Clone)]
pub(crate) struct Store {
    folder: Arc<Path>,
    runner: Runner,
    pub processes: Processes,
}

#[derive(Clone)]
enum Runner {
    Thread(mpsc::Sender<Box<dyn Job>>),
    /// A paused clock would run ahead while a thread works.
    Inline(Arc<Mutex<Database>>),
}

/// The call changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {} the data folder {} (--data-dir): {cause}", .access.verb(), .folder.display())]
pub(crate) struct StoreError {
    access: Access,
    folder: Arc<Path>,
    cause: String,
}

impl Store {
    /// Starts the store's thread, which ends with the last handle. Touches no file.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let folder: Arc<Path> = path::absolute(folder)?.into();
        let mut database = Database::new(Some(folder.clone()));
        let (queue, mut jobs) = mpsc::channel(MAX_QUEUED);
        thread::Builder::new().name("store".into()).spawn(move || {
            let mut batch = Vec::new();
            while jobs.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
                database.run(&mut batch);
                batch.clear();
            }
        })?;
        let runner = Runner::Thread(queue);
        let processes = Processes::Folder(folder.join("processes"));
        Ok(Self {
            folder,
            runner,
            processes,
        })
    }

    /// Finds what would fail a read or a write in the folder, and stores nothing. Another process
    /// may be using it. Call it before any read or write: closing a file drops this process's locks.
    pub fn check(&self) -> Result<(), StoreError> {
        let failed = |access, cause| StoreError {
            access,
            folder: self.folder.clone(),
            cause,
        };
        database::check_writable(&self.folder)
            .map_err(|it| failed(Access::Write, it.to_string()))?;
        database::check_format(&self.folder).map_err(|it| failed(Access::Read, it.to_string()))
    }

    /// The test kit's store. Each call has run by the time it returns.
    pub fn in_memory() -> Self {
        Self {
            folder: Path::new("in memory").into(),
            processes: Processes::Memory(Arc::default()),
            runner: Runner::Inline(Arc::new(Mutex::new(Database::new(None)))),
        }
    }

    /// Runs `read` on one snapshot, which holds every earlier write. Gives `None` if nothing was
    /// ever written.
    pub fn read<T, F>(
        &self,
        read: F,
    ) -> impl Future<Output = Result<Option<T>, StoreError>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        self.call(Access::Read, read)
    }

    /// Runs `write` with no other writer in any process, and answers once it is committed. If it
    /// fails, all that it did is undone. It must not begin a transaction of its own.
    pub fn write<T, F>(
        &self,
        write: F,
    ) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        let written = self.call(Access::Write, write);
        async { Ok(written.await?.expect("a write creates the file")) }
    }

    fn call<T, F>(
        &self,
        access: Access,
        work: F,
    ) -> impl Future<Output = Result<Option<T>, StoreError>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let call: Box<dyn Job> = Box::new(Call {
            access,
            work: Some(work),
            value: None,
            reply: Some(reply),
        });
        match &self.runner {
            Runner::Inline(database) => database.lock().run(&mut [call]),
            Runner::Thread(queue) => {
                if let Err(TrySendError::Full(mut call)) = queue.try_send(call) {
                    call.answer(Err(format!("{MAX_QUEUED} calls are waiting for the disk")));
                }
            }
        }
        let folder = self.folder.clone();
        async move {
            let answer = answer.await;
            let answer = answer.unwrap_or_else(|_| Err("the store's thread has ended".into()));
            answer.map_err(|cause| StoreError {
                access,
                folder,
                cause,
            })
        }
    }
}

struct Call<T, F> {
    access: Access,
    work: Option<F>,
    /// Held until the commit.
    value: Option<T>,
    reply: Option<oneshot::Sender<Result<Option<T>, String>>>,
}

impl<T: Send, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send> Job for Call<T, F> {
    fn access(&self) -> Access {
        self.access
    }

    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.value = self.work.take().map(|work| work(connection)).transpose()?;
        Ok(())
    }

    fn answer(&mut self, outcome: Result<(), String>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(outcome.map(|()| self.value.take()));
        }
    }
}
