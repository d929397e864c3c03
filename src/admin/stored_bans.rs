//! Keeps a single server's bans in step with its store, which another process may write to.

use std::sync::Arc;
use std::time::Duration;

use super::operator::Operator;
use crate::auth::denylist::Subject;
use crate::backplane::store::{Store, StoreError};

/// How soon a ban made in one process of a rollout is in force in the other.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct StoredBans {
    store: Store,
    operator: Arc<Operator>,
    /// The number of the latest change that was applied.
    seen: i64,
}

impl StoredBans {
    /// Puts all that is stored in force. Nobody is connected yet.
    pub async fn load(store: Store, operator: Arc<Operator>) -> Result<Self, StoreError> {
        let mut bans = Self {
            store,
            operator,
            seen: 0,
        };
        while bans.apply_next_page().await?.is_some() {}
        Ok(bans)
    }

    /// Applies later changes until the server has finished.
    pub async fn follow(mut self) {
        let env = self.operator.env.clone();
        while !env.shutdown.finished.is_cancelled() {
            match self.enforce_next_page().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => {
                    let complaint = format_args!("another process's bans may be missed: {error}");
                    env.journal.complain(log::Level::Warn, None, complaint);
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Also logs out whom the changes cover. Gives whether there were any.
    pub(super) async fn enforce_next_page(&mut self) -> Result<bool, StoreError> {
        let Some(denied) = self.apply_next_page().await? else {
            return Ok(false);
        };
        for subject in denied {
            self.operator.supervisor.evict_denied(subject).await;
        }
        Ok(true)
    }

    /// Gives those who were not denied before and are now, or `None` if nothing has changed.
    async fn apply_next_page(&mut self) -> Result<Option<Vec<Subject>>, StoreError> {
        let _alone = self.operator.changing_denials.write().await;
        let changes = self.store.denial_changes(self.seen).await?;
        let Some(last) = changes.last() else {
            return Ok(None);
        };
        self.seen = last.number;
        let (denylist, now) = (&self.operator.denylist, self.operator.env.clock.now());
        let mut denied = Vec::new();
        for change in changes {
            let was_denied = denylist.get(&change.subject, now).is_some();
            denylist.set(&change.subject, change.denied, now);
            if !was_denied && denylist.get(&change.subject, now).is_some() {
                denied.push(change.subject);
            }
        }
        Ok(Some(denied))
    }
}
