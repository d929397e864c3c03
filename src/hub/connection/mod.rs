//! What hub code can do on behalf of one connection, and the record that undoes it.

mod entities;
mod group_names;
mod groups;
mod tokens;

use std::cell::Cell;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use self::group_names::GroupNames;
use super::endpoint::Definition;
use super::entity::Asked;
use super::{Clients, Hub, HubError, ServerHandle};
use crate::backplane::Backplane;
use crate::delivery::peer::Peer;
use crate::delivery::push::Push;
use crate::delivery::work::Work;
use crate::environment::Environment;
use crate::rules::close::CloseReason;
use crate::rules::ids::UserId;
use crate::rules::work::WorkName;

/// The connection that hub code is running for.
///
/// Hub code only borrows it, so nothing can act for a connection after its cleanup.
pub struct Connection<H: Hub> {
    pub(super) peer: Arc<Peer>,
    pub(super) definition: Arc<Definition<H>>,
    /// Whether the current call may be dropped when the connection is retired.
    pub(super) is_cancellable: Cell<bool>,
    lent_claims: tokens::Lent,
    /// Whether it has joined the groups for everyone and for its user.
    in_standing_groups: Cell<bool>,
    /// A `RefCell` would make every connection a word larger.
    groups: Cell<GroupNames>,
    /// Entities that have not answered yet, and so may be about to admit this connection.
    asked: Asked,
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

    /// The client's address, as far as trusted proxies tell.
    pub fn address(&self) -> IpAddr {
        self.peer.login.address
    }

    /// What [`Hub::authorize`] [attached](crate::LoginRequest::attach) at the login, if it is a
    /// `T`. A refresh of the token does not change it.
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

    /// Ends this connection with [`CloseReason::ClosedByHub`]. The current call still finishes.
    pub fn close(&self) {
        self.peer.retire(CloseReason::ClosedByHub);
    }

    /// Why the connection has ended or was replaced, if it has. A long call can stop early on it.
    pub fn close_reason(&self) -> Option<CloseReason> {
        self.peer.retired()
    }

    /// Lets the rest of the current call be dropped, at any `await`, when the connection ends or is
    /// replaced. Call it before a long wait that changes nothing. Otherwise a call runs to its end,
    /// and the user's next connection waits for it.
    pub fn cancel_on_disconnect(&self) {
        self.is_cancellable.set(true);
    }

    /// Undoes [`cancel_on_disconnect`](Self::cancel_on_disconnect), before steps that belong
    /// together. Every call begins this way.
    pub fn run_to_end(&self) {
        self.is_cancellable.set(false);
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
            is_cancellable: Cell::new(false),
            lent_claims: tokens::Lent::default(),
            in_standing_groups: Cell::new(false),
            groups: Cell::default(),
            asked: Asked::default(),
        }
    }

    pub(super) fn env(&self) -> &Environment {
        &self.definition.server.context.env
    }

    pub(super) fn backplane(&self) -> &Arc<dyn Backplane> {
        &self.definition.server.context.backplane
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
        self.peer.end_calls();
        self.leave_groups();
        drop(self.leave_entities());
    }
}
