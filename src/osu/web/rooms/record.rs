//! One running room's hold on osu-web: its lease, what it stored last, and its way to store more.
//!
//! A running room's updates are not kept in the data folder. They are part of the room's saved
//! state, and a copy that was stored late would overwrite what the room has done on another node.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use mysql_async::Transaction;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Mutex;

use super::Writers;
use super::chat::ChatChange;
use super::ending::RoomEnd;
use super::rows::{Change, Rows};
use super::tables::{self, RowState};
use crate::osu::multiplayer::store::{
    Listing, Password, RoomKey, RoomRecord, SaveError, Saved, Saving, Update,
};
use crate::osu::retry::retry;
use crate::osu::web::service::{Outcome, ServiceError};

pub(super) struct Record {
    key: RoomKey,
    writers: Writers,
    /// `None` while it is unknown what the tables hold.
    rows: Mutex<Option<Rows>>,
    /// The room's lease is renewed until this is dropped.
    _lease: Arc<()>,
}

impl Record {
    pub fn new(key: RoomKey, writers: Writers, lease: Arc<()>) -> Self {
        Self {
            key,
            writers,
            rows: Mutex::default(),
            _lease: lease,
        }
    }

    /// The inner error comes before anything is written.
    async fn write(
        &self,
        tx: &mut Transaction<'_>,
        old: Option<&Rows>,
        update: &Update,
    ) -> Outcome<Result<(Rows, Saved), SaveError>> {
        match tables::lock(tx, self.key).await? {
            // An earlier attempt at the room's last update may be what has ended it.
            Some(state) if state != RowState::Ended || update.listing == Listing::Ended => {}
            _ => return Ok(Err(SaveError::Ended)),
        }
        let room = self.key.id;
        let change = Change { room, old, update };
        if change.would_lose_a_play(tx).await? {
            return Ok(Err(SaveError::ItemPlayed));
        }
        change.write(tx).await.map(Ok)
    }
}

impl RoomRecord for Record {
    fn save<'a>(&'a self, update: &'a Update) -> Saving<'a> {
        Box::pin(async move {
            let mut rows = self.rows.lock().await;
            let old = rows.take();
            let database = &self.writers.database;
            let written =
                database.transaction(async |tx| self.write(tx, old.as_ref(), update).await);
            let refusal = match written.await {
                Ok(Ok((new, saved))) => {
                    *rows = Some(new);
                    return Ok(saved);
                }
                Ok(Err(refusal)) => refusal,
                Err(ServiceError::Refused(cause)) => SaveError::Lasting(cause),
                Err(unknown) => return Err(SaveError::Temporary(unknown.to_string())),
            };
            *rows = old;
            Err(refusal)
        })
    }

    fn save_persistently<'a>(&'a self, update: &'a Update) -> Saving<'a> {
        Box::pin(async move {
            let _counted = Counted::new(&self.writers.rooms_behind);
            let again = |error: &_, _| matches!(error, SaveError::Temporary(_));
            retry(async || self.save(update).await, again).await
        })
    }

    fn end(&self, last: Option<Update>) -> LocalBoxFuture<'static, ()> {
        let room = self.key;
        let stored = self.writers.ends.add(RoomEnd { room, last });
        Box::pin(async { drop(stored.await) })
    }

    fn join_chat(&self, user: i32, password: &Password) {
        let join = ChatChange::join(self.key.id, user, password.0.clone());
        self.writers.chat.add(join);
    }

    fn leave_chat(&self, user: i32) {
        self.writers.chat.add(ChatChange::leave(self.key.id, user));
    }
}

/// Counts in a gauge until it is dropped.
struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
