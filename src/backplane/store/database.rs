//! The SQLite file itself: its schema, how it is opened, and its transactions.

use std::error::Error;
use std::fs::{self, File};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

/// A file's `user_version` counts those that it has had. Never edit one that was released. The
/// older process of a rollout goes on using the file, so a new one must leave its queries working.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(super) const FILE: &str = "oneseat.sqlite";
/// How long a transaction waits for one in another process.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

type Failure = Box<dyn Error>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

impl Access {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write to",
        }
    }
}

pub(super) trait Job: Send {
    fn access(&self) -> Access;

    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;

    /// Only the first answer counts.
    fn answer(&mut self, outcome: Result<(), String>);
}

pub(super) struct Database {
    /// `None` for one in memory.
    folder: Option<Arc<Path>>,
    connection: Option<Connection>,
}

impl Database {
    pub fn new(folder: Option<Arc<Path>>) -> Self {
        let connection = None;
        Self { folder, connection }
    }

    /// Runs the jobs in order and answers each. Neighbouring writes share a commit.
    pub fn run(&mut self, jobs: &mut [Box<dyn Job>]) {
        for alike in jobs.chunk_by_mut(|one, next| one.access() == next.access()) {
            let outcome = self.transact(alike).map_err(|error| error.to_string());
            alike.iter_mut().for_each(|job| job.answer(outcome.clone()));
        }
    }

    fn transact(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<(), Failure> {
        let access = jobs[0].access();
        if self.connection.is_none() {
            self.connection = self.open(access)?;
        }
        let Some(connection) = &mut self.connection else {
            return Ok(());
        };
        let mut transaction = connection.transaction_with_behavior(match access {
            Access::Read => TransactionBehavior::Deferred,
            Access::Write => TransactionBehavior::Immediate,
        })?;
        for job in jobs {
            let savepoint = transaction.savepoint()?;
            match catch_unwind(AssertUnwindSafe(|| job.run(&savepoint))) {
                Ok(Ok(())) => savepoint.commit()?,
                // After some errors, such as a full disk, SQLite undoes the whole transaction.
                Ok(Err(error)) if savepoint.is_autocommit() => return Err(error.into()),
                Ok(Err(error)) => job.answer(Err(error.to_string())),
                Err(_) => job.answer(Err("the call panicked".into())),
            }
        }
        Ok(transaction.commit()?)
    }

    fn open(&self, access: Access) -> Result<Option<Connection>, Failure> {
        let mut connection = match (&self.folder, access) {
            (None, Access::Read) => return Ok(None),
            (None, Access::Write) => Connection::open_in_memory()?,
            (Some(folder), Access::Read) if !folder.join(FILE).try_exists()? => return Ok(None),
            (Some(folder), _) => {
                fs::create_dir_all(folder)?;
                Connection::open(folder.join(FILE))?
            }
        };
        connection.busy_timeout(BUSY_TIMEOUT)?;
        use_write_ahead_log(&connection)?;
        migrate(&mut connection)?;
        Ok(Some(connection))
    }
}

/// Lets readers and a writer work at once, and a commit return without waiting for the disk.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    // When two processes create the file at once, SQLite fails one here without waiting.
    while let Err(error) = connection.pragma_update(None, "journal_mode", "wal") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || Instant::now() > deadline {
            return Err(error);
        }
        sleep(Duration::from_millis(5));
    }
    connection.pragma_update(None, "synchronous", "normal")
}

/// Whether the folder can be written to or else made, and its file written to. Leaves nothing.
pub(super) fn check_writable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(folder);
    let probe = nearest.join(format!(".oneseat-{:016x}", rand::random::<u64>()));
    File::create_new(&probe)?;
    fs::remove_file(probe)?;
    match File::options().write(true).open(folder.join(FILE)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Whether this release can read the folder's file, if there is one. Migrates nothing.
pub(super) fn check_format(folder: &Path) -> Result<(), Failure> {
    let file = folder.join(FILE);
    if file.try_exists()? {
        // A read-only connection would make the files of a write-ahead log, and not remove them.
        let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        missing(&connection)?;
    }
    Ok(())
}

/// The migrations that the file has not had.
fn missing(connection: &Connection) -> Result<&'static [&'static str], Failure> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len();
    Ok(MIGRATIONS.get(version as usize..).ok_or(format!(
        "{FILE} has format {version}, from a newer release, and this one reads up to {known}"
    ))?)
}

fn migrate(connection: &mut Connection) -> Result<(), Failure> {
    if missing(connection)?.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have been first.
    for migration in missing(&transaction)? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
