//! What hub code can do on behalf of one connection, and the record that undoes it.

mod entities;
mod group_names;
mod groups;

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::time::Instant;

use self::group_names::GroupNames;
use super::endpoint::Definition;
use super::{Clients, Hub, HubError, ServerHandle};
use crate::auth::Claims;
use crate::backplane::Backplane;
use crate::delivery::peer::Peer;
use crate::delivery::push::Push;
use crate::delivery::work::Work;
use crate::environment::Environment;
use crate::rules::close::CloseReason;
use crate::rules::ids::{EntityId, UserId};
use crate::rules::work::WorkName;

/// The connection that hub code is running for.
///
/// Hub code only borrows it, so nothing can act for a connection after its cleanup.
pub struct Connection<H: Hub> {
    pub(super) peer: Arc<Peer>,
    pub(super) definition: Arc<Definition<H>>,
    /// Whether the current call has asked to run to its end.
    pub(super) runs_to_end: Cell<bool>,
    /// When the cleanup must be over. It is set when the cleanup begins.
    cleanup_deadline: OnceCell<Instant>,
    /// Whether it has joined the groups for everyone and for its user.
    in_standing_groups: Cell<bool>,
    /// A `RefCell` would make every connection a word larger.
    groups: Cell<GroupNames>,
    /// Entities that have not answered yet, and so may be about to admit this connection.
    asked: RefCell<Vec<EntityId>>,
}

impl<H: Hub> Connection<H> {
    /// The user: the token's `sub`.
    pub fn user(&self) -> &UserId {
        self.peer.login.user()
    }

    /// The connection's id, as logs and the admin API show it. It is unique in a cluster.
    pub fn id(&self) -> String {
        self.peer.id().to_string()
    }

    /// The claims of the token that the client connected with.
    pub fn claims(&self) -> &Claims {
        &self.peer.login.claims
    }

    /// The client's address, as far as trusted proxies tell.
    pub fn address(&self) -> IpAddr {
        self.peer.login.address
    }

    /// What [`Hub::authorize`] [attached](crate::LoginRequest::attach), if it is a `T`.
    pub fn attached<T: 'static>(&self) -> Option<&T> {
        self.peer.login.attachment.as_ref()?.downcast_ref()
    }

    /// What was given to [`Server::hub`](crate::Server::hub).
    pub fn shared(&self) -> &H::Shared {
        &self.definition.shared
    }

    /// Sends to this connection's client, ahead of the current call's completion.
    pub fn send(&self, event: H::Event) {
        self.peer.send(&Push::new(event, H::LAYOUT));
    }

    /// Sends to a user, a group or everyone.
    pub fn clients(&self) -> &Clients<H> {
        &self.definition.clients
    }

    /// The server, which reaches other hubs' clients and any user.
    pub fn server(&self) -> &ServerHandle {
        &self.definition.server
    }

    /// Ends this connection with [`CloseReason::ClosedByHub`].
    pub fn close(&self) {
        self.peer.retire(CloseReason::ClosedByHub);
    }

    /// Keeps the current call running if the connection is retired, instead of dropping it at its
    /// next `await`. Call it before steps that belong together, such as a debit and its grant.
    ///
    /// The user's next connection waits meanwhile. The call and [`Hub::disconnected`] share
    /// `--cleanup-timeout`, at which the call is dropped after all. A retired connection gets no
    /// events, and entities refuse its commands.
    pub fn run_to_end(&self) {
        self.runs_to_end.set(true);
    }

    /// Marks the user as in the middle of something that a drain must not cut.
    ///
    /// # Errors
    ///
    /// `Server is shutting down.` during a drain, unless the work is not new: the user has other
    /// work in progress or is a member of an entity, or their latest work had the same `name`
    /// and is being resumed after a reconnect. A user whose call fails with this error is closed
    /// on every hub as soon as they have no work, so that they can try another server.
    pub async fn begin_work(&self, name: Option<&str>) -> Result<Work, HubError> {
        self.admit_work(false, name).await
    }

    /// Begins work that is to take the place of `previous`, such as a retry.
    ///
    /// # Errors
    ///
    /// As [`begin_work`](Self::begin_work), but `previous` does not count as other work. If it
    /// did, a user could hold a drain with one piece of work after another.
    pub async fn begin_work_after(
        &self,
        previous: &Work,
        name: Option<&str>,
    ) -> Result<Work, HubError> {
        let _ = previous;
        self.admit_work(true, name).await
    }

    async fn admit_work(&self, replaces: bool, name: Option<&str>) -> Result<Work, HubError> {
        let (workload, name) = (&self.peer.workload, name.map(WorkName::from));
        let refused = self.env().shutdown.is_draining()
            && workload.is_new(name, replaces)
            && !Box::pin(self.backplane().works_elsewhere(self.user())).await;
        if refused {
            return Err(HubError::shutting_down());
        }
        Ok(workload.begin_named(self.peer.id(), name))
    }
}

/// What the driver uses.
impl<H: Hub> Connection<H> {
    pub(super) fn new(definition: Arc<Definition<H>>, peer: Arc<Peer>) -> Self {
        Self {
            peer,
            definition,
            runs_to_end: Cell::new(false),
            cleanup_deadline: OnceCell::new(),
            in_standing_groups: Cell::new(false),
            groups: Cell::default(),
            asked: RefCell::default(),
        }
    }

    pub(super) fn env(&self) -> &Environment {
        &self.definition.server.context.env
    }

    pub(super) fn backplane(&self) -> &Arc<dyn Backplane> {
        &self.definition.server.context.backplane
    }

    pub(super) fn cleanup_deadline(&self) -> Instant {
        let timeout = self.env().config.limits.cleanup_timeout;
        *self
            .cleanup_deadline
            .get_or_init(|| Instant::now() + timeout)
    }

    pub(super) fn complain(&self, level: log::Level, message: fmt::Arguments<'_>) {
        self.env()
            .journal
            .complain(level, Some(self.peer.login.info()), message);
    }
}

impl<H: Hub> Drop for Connection<H> {
    /// Finds nothing to do unless the cleanup itself was cut short, as by a panicking destructor.
    fn drop(&mut self) {
        self.leave_groups();
        drop(self.leave_entities());
    }
}
