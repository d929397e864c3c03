//! A session's hold on its registration, which is given back however the session ends.

use std::sync::Arc;

use actix::Addr;

use super::{Acknowledge, Closed, Unregister, UserConnectionsActor};
use crate::delivery::peer::Peer;
use crate::rules::close::CloseReason;
use crate::rules::ids::Stamp;

pub(crate) struct RegistrationGuard {
    pub peer: Arc<Peer>,
    pub(super) user: Arc<Addr<UserConnectionsActor>>,
}

impl RegistrationGuard {
    /// The connection's hub state is cleaned up, so a successor may start.
    pub fn unregister(&self) {
        if !self.peer.is_cleaned_up() {
            self.peer.retire(CloseReason::ConnectionLost);
            self.peer.end_cleanup();
            self.user.do_send(Unregister);
        }
    }

    /// The client itself closed this retired connection.
    pub fn acknowledge(&self, at: Stamp) {
        let connection = self.peer.id();
        self.user.do_send(Acknowledge { connection, at });
    }
}

impl Drop for RegistrationGuard {
    fn drop(&mut self) {
        self.unregister();
        self.user.do_send(Closed(self.peer.id()));
    }
}
