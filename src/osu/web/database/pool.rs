//! The connections to MySQL.
//!
//! The driver's own pool does not do. It keeps connections to a primary that has become read-only,
//! and it replaces one that was cut in mid-statement, although MySQL goes on running that statement
//! and counts its connection. Here, any failure closes a connection, and a cut one keeps its place
//! until MySQL no longer lists it as busy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mysql_async::consts::StatusFlags;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, Opts, Row};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::{cause, sql, unavailable};
use crate::osu::web::service::Outcome;
use crate::osu::web::settings::MysqlSettings;

/// The most connections to MySQL. One of them is the probe's.
const CONNECTIONS: usize = 32;
const IDLE_TIME: Duration = Duration::from_secs(10);
const SESSION: [&str; 2] = [
    // If a connection breaks unnoticed in a transaction, MySQL frees its locks after `wait_timeout`.
    // It gives up waiting for a lock just before our own deadline.
    "SET time_zone = '+00:00', wait_timeout = 25, innodb_lock_wait_timeout = 3, lock_wait_timeout = 3",
    // This level locks no gaps between rows, over which two rooms could deadlock.
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
];

pub(super) struct Pool {
    pub options: Opts,
    /// The same without TLS, unless that is demanded.
    plain_options: Option<Opts>,
    /// Whether MySQL offered no TLS when it was last asked.
    is_plain: AtomicBool,
    places: Arc<Semaphore>,
    state: Mutex<State>,
    pub was_cut: Notify,
}

#[derive(Default)]
struct State {
    /// Oldest first, each with the time of its last use.
    idle: Vec<(Conn, Instant)>,
    /// A connection of an earlier generation is not used again.
    generation: u64,
    /// MySQL's ids of the connections that were cut in mid-statement, and their places.
    cut: Vec<(u32, OwnedSemaphorePermit)>,
}

/// A connection in use. Dropping it cuts it.
pub(super) struct Lent<'a> {
    pool: &'a Pool,
    generation: u64,
    held: Option<(Conn, OwnedSemaphorePermit)>,
}

impl Pool {
    pub fn new(
        MysqlSettings {
            options,
            demands_tls,
        }: MysqlSettings,
    ) -> Self {
        let options = options
            .prefer_socket(false)
            .stmt_cache_size(64)
            .tcp_keepalive(Some(IDLE_TIME))
            .init(SESSION.into());
        Self {
            plain_options: (!demands_tls).then(|| options.clone().ssl_opts(None).into()),
            options: options.into(),
            is_plain: AtomicBool::new(false),
            places: Arc::new(Semaphore::new(CONNECTIONS - 1)),
            state: Mutex::default(),
            was_cut: Notify::new(),
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.options.ssl_opts().is_some() && !self.is_plain.load(Relaxed)
    }

    pub async fn lend(&self) -> Outcome<Lent<'_>> {
        let place = self.places.clone().acquire_owned().await;
        let place = place.expect("the semaphore is never closed");
        let (idle, generation) = {
            let mut state = self.state.lock();
            (state.idle.pop(), state.generation)
        };
        let connection = match idle {
            Some((connection, _)) => connection,
            None => self.connect().await?,
        };
        Ok(Lent {
            pool: self,
            generation,
            held: Some((connection, place)),
        })
    }

    /// Replaces every connection, since the address may lead to another server now.
    pub fn start_afresh(&self) {
        let mut state = self.state.lock();
        state.generation += 1;
        state.idle.clear();
    }

    /// Tries a write that changes nothing, closes what has been idle for long, and frees the places
    /// of cut connections. `own` is the probe's connection, which it keeps only if all went well.
    pub async fn probe(&self, own: &mut Option<Conn>) -> Outcome {
        let mut connection = match own.take() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let mut over = {
            let mut state = self.state.lock();
            state.idle.retain(|(_, used)| used.elapsed() < IDLE_TIME);
            Vec::from_iter(state.cut.iter().map(|(id, _)| *id))
        };
        if !over.is_empty() {
            // A proxy may refuse this, and the places must not be lost for that.
            let processes = connection.query::<Row, _>("SHOW PROCESSLIST").await;
            for process in processes.unwrap_or_default() {
                if process.get_opt("Command") != Some(Ok("Sleep".to_owned())) {
                    over.retain(|id| process.get_opt("Id") != Some(Ok(*id)));
                }
            }
            self.state.lock().cut.retain(|(id, _)| !over.contains(id));
        }
        let write = sql!("UPDATE multiplayer_rooms SET ends_at = ends_at WHERE FALSE");
        connection.query_drop(write.0).await?;
        *own = Some(connection);
        Ok(())
    }

    async fn connect(&self) -> Outcome<Conn> {
        let failed = |error: Error| {
            self.is_plain.store(false, Relaxed);
            unavailable(match error {
                Error::Server(error) => error.message,
                other => cause(&other),
            })
        };
        let Some(plain) = &self.plain_options else {
            return Conn::new(self.options.clone()).await.map_err(failed);
        };
        if !self.is_plain.load(Relaxed) {
            match Conn::new(self.options.clone()).await {
                Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) => {}
                outcome => return outcome.map_err(failed),
            }
            self.is_plain.store(true, Relaxed);
        }
        Conn::new(plain.clone()).await.map_err(failed)
    }
}

impl Lent<'_> {
    pub fn connection(&mut self) -> &mut Conn {
        &mut self.held.as_mut().expect("held until given back").0
    }

    /// Keeps the connection for another use if its work succeeded, and else closes it.
    pub async fn give_back(mut self, mut succeeded: bool) {
        let connection = self.connection();
        let status = connection.last_ok_packet().map(|it| it.status_flags());
        if succeeded && status.is_none_or(|it| it.contains(StatusFlags::SERVER_STATUS_IN_TRANS)) {
            succeeded = connection.query_drop("ROLLBACK").await.is_ok();
        }
        let Some((connection, _place)) = self.held.take() else {
            return;
        };
        if connection.is_disconnected() {
            // The others have most likely broken with it.
            return self.pool.start_afresh();
        }
        {
            let mut state = self.pool.state.lock();
            if succeeded && state.generation == self.generation {
                return state.idle.push((connection, Instant::now()));
            }
        }
        let _ = connection.disconnect().await;
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        if let Some((connection, place)) = self.held.take() {
            self.pool.state.lock().cut.push((connection.id(), place));
            self.pool.was_cut.notify_one();
        }
    }
}
