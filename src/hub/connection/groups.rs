//! A connection's groups and pins.

use super::Connection;
use super::group_names::GroupNames;
use crate::delivery::groups::{GroupKey, GroupName, Pin};
use crate::delivery::push::Push;
use crate::hub::{Hub, HubError};

/// Groups. A group is any name; it exists, within its hub, while it has a member or a pin.
impl<H: Hub> Connection<H> {
    /// Sends the client every event pinned in the group, and from that moment on all that is sent
    /// to it. Joining again repeats the pinned events only.
    ///
    /// # Errors
    ///
    /// If the connection is in 10,000 groups already.
    pub async fn join(&self, group: &str) -> Result<(), HubError> {
        self.join_all(&[group]).await
    }

    /// Joins many groups. In a cluster this takes as many round trips as joining one.
    ///
    /// # Errors
    ///
    /// If the connection would be in over 10,000 groups. It then joins none of these.
    pub async fn join_all(&self, groups: &[impl AsRef<str>]) -> Result<(), HubError> {
        self.change_names(|names| names.join(groups))?;
        let keys = groups.iter().map(|group| self.key(group.as_ref()));
        self.backplane().join(keys.collect(), &self.peer).await;
        Ok(())
    }

    /// Joins a group whose pins stand for something in progress, such as a play. A drain keeps
    /// the user's connections until the pins that they are watching then have ended.
    ///
    /// # Errors
    ///
    /// As [`join`](Self::join).
    pub async fn watch(&self, group: &str) -> Result<(), HubError> {
        self.join(group).await?;
        self.set_watching(group, true);
        Ok(())
    }

    /// Stops getting a group's events.
    pub fn leave(&self, group: &str) {
        self.set_watching(group, false);
        let (backplane, id) = (self.backplane(), self.peer.id());
        backplane.leave(self.key(group), &self.peer);
        let has_pin = backplane.groups().has_pin(&self.key(group), id);
        self.change_names(|names| names.leave(group, has_pin));
    }

    /// Sends to the connections that have joined a group, except this one.
    pub fn to_others(&self, group: &str, event: H::Event) {
        let (group, event) = (self.key(group), Push::new(event, H::LAYOUT));
        self.backplane().send(group, &event, Some(self.peer.id()));
    }

    /// Sends a retained message with a last will. The group gets `event` now, and so does whoever
    /// joins later, in place of this connection's earlier pin there. It gets `farewell` when the
    /// connection ends, even if its whole node does. The connection need not be a member.
    ///
    /// # Errors
    ///
    /// If the connection is in 10,000 groups already.
    pub fn pin(&self, group: &str, event: H::Event, farewell: H::Event) -> Result<(), HubError> {
        let pin = Pin {
            event: Push::new(event, H::LAYOUT),
            farewell: Push::new(farewell, H::LAYOUT),
            user: self.user().clone(),
        };
        self.change_names(|names| names.pin(group))?;
        self.backplane().pin(self.key(group), self.peer.id(), pin);
        Ok(())
    }

    /// Takes back this connection's pin in a group, if it has one. The group gets `last`, or else
    /// the pin's farewell.
    pub fn unpin(&self, group: &str, last: Option<H::Event>) {
        let last = last.map(|event| Push::new(event, H::LAYOUT));
        self.backplane()
            .unpin(self.key(group), self.peer.id(), last);
        self.change_names(|names| names.unpin(group));
    }

    fn set_watching(&self, group: &str, is_watching: bool) {
        let peer = &self.peer;
        peer.workload
            .set_watching(peer.id(), self.key(group), is_watching);
    }

    fn change_names<T>(&self, change: impl FnOnce(&mut GroupNames) -> T) -> T {
        let mut names = self.groups.take();
        let outcome = change(&mut names);
        self.groups.set(names);
        outcome
    }

    fn key(&self, group: &str) -> GroupKey {
        self.clients().key(GroupName::Named(group.into()))
    }
}

/// The standing groups, which every connection is in: everyone on its hub, and its own user.
impl<H: Hub> Connection<H> {
    fn standing_groups(&self) -> [GroupKey; 2] {
        [GroupName::All, GroupName::User(self.user().clone())].map(|name| self.clients().key(name))
    }

    pub(in crate::hub) async fn become_reachable(&self) {
        self.in_standing_groups.set(true);
        let groups = self.standing_groups().into();
        self.backplane().join(groups, &self.peer).await;
    }

    pub(in crate::hub) fn leave_groups(&self) {
        let (backplane, id) = (self.backplane(), self.peer.id());
        if self.in_standing_groups.take() {
            for key in self.standing_groups() {
                backplane.leave(key, &self.peer);
            }
        }
        for name in self.groups.take().into_names() {
            self.set_watching(&name, false);
            backplane.leave(self.key(&name), &self.peer);
            backplane.unpin(self.key(&name), id, None);
        }
    }
}
