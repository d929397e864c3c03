//! Counts the users who are between an upgrade and the answer to its handshake.
//!
//! A client decides how long that takes, so a user counts once however many sockets they open, and
//! may open only so many.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::auth::refusal::Refusal;
use crate::rules::ids::UserId;

/// One user may be opening an eighth of `--max-connections`, within these bounds.
const PER_USER: (usize, usize) = (16, 256);

pub(crate) struct Arrivals {
    sockets: Sockets,
    max_per_user: usize,
}

/// The number of sockets that each user is opening.
type Sockets = Arc<Mutex<HashMap<UserId, usize>>>;

/// Counts its user until it is dropped.
pub(crate) struct Arriving(Sockets, UserId);

impl Arrivals {
    pub fn new(max_connections: usize) -> Self {
        Self {
            sockets: Sockets::default(),
            max_per_user: (max_connections / 8).clamp(PER_USER.0, PER_USER.1),
        }
    }

    pub fn users(&self) -> usize {
        self.sockets.lock().len()
    }

    pub fn add(&self, user: &UserId) -> Result<Arriving, Refusal> {
        let mut sockets = self.sockets.lock();
        let count = sockets.entry(user.clone()).or_default();
        if *count >= self.max_per_user {
            return Err(Refusal::Crowded);
        }
        *count += 1;
        Ok(Arriving(self.sockets.clone(), user.clone()))
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        let Self(sockets, user) = self;
        let mut sockets = sockets.lock();
        match sockets.get_mut(user) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(sockets.remove(user)),
        }
    }
}
