//! Sending to other users.

use std::marker::PhantomData;
use std::sync::Arc;

use super::handle::ask_all_others;
use super::{Hub, HubError};
use crate::backplane::{Backplane, Request};
use crate::delivery::groups::{GroupKey, GroupName};
use crate::delivery::push::Push;
use crate::rules::ids::UserId;

/// Sends events to the clients of hub `H`, on every node. Sending never waits for a receiver.
///
/// Hub code has one in [`Connection::clients`](crate::Connection::clients), and may clone it into
/// a task. An HTTP route extracts `web::Data<Clients<H>>`.
pub struct Clients<H> {
    pub(super) backplane: Arc<dyn Backplane>,
    hub: Arc<String>,
    events: PhantomData<fn(H)>,
}

impl<H: Hub> Clients<H> {
    pub(super) fn new(backplane: Arc<dyn Backplane>) -> Self {
        Self {
            backplane,
            hub: Arc::new(H::NAME.to_owned()),
            events: PhantomData,
        }
    }

    /// Sends to one user, if they are connected to this hub.
    pub fn to_user(&self, user: &UserId, event: H::Event) {
        self.send(GroupName::User(user.clone()), event);
    }

    /// Sends to the connections that have joined a group.
    pub fn to_group(&self, group: &str, event: H::Event) {
        self.send(GroupName::Named(group.into()), event);
    }

    /// Sends to every connection to this hub.
    pub fn to_all(&self, event: H::Event) {
        self.send(GroupName::All, event);
    }

    /// How many connections have joined a group. It asks every node, so use it for statistics,
    /// and not in a call that clients make often.
    ///
    /// # Errors
    ///
    /// If Redis or a node cannot be reached.
    pub async fn count(&self, group: &str) -> Result<usize, HubError> {
        self.count_in(GroupName::Named(group.into())).await
    }

    /// Whether a user is connected to this hub, on any node.
    ///
    /// # Errors
    ///
    /// As [`count`](Self::count).
    pub async fn is_connected(&self, user: &UserId) -> Result<bool, HubError> {
        Ok(self.count_in(GroupName::User(user.clone())).await? > 0)
    }

    async fn count_in(&self, group: GroupName) -> Result<usize, HubError> {
        let group = self.key(group);
        let here = self.backplane.groups().count(&group);
        let elsewhere: Vec<usize> = ask_all_others(&self.backplane, Request::Count(group)).await?;
        Ok(here + elsewhere.iter().sum::<usize>())
    }

    fn send(&self, name: GroupName, event: H::Event) {
        self.backplane
            .send(self.key(name), &Push::new(event, H::LAYOUT), None);
    }

    pub(super) fn key(&self, name: GroupName) -> GroupKey {
        GroupKey {
            hub: self.hub.clone(),
            name,
        }
    }
}

impl<H> Clone for Clients<H> {
    fn clone(&self) -> Self {
        Self {
            backplane: self.backplane.clone(),
            hub: self.hub.clone(),
            events: PhantomData,
        }
    }
}
