//! How an entity on this node reaches a member on another.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::format::Message;
use crate::backplane::{MemberLink, RemoteUpdate, ReplayPosition};
use crate::delivery::membership::{Member, MemberUpdate};
use crate::rules::ids::{ConnectionId, EntityId, Stamp, UserId};

/// How many of a remote member's latest updates can be sent again after a fault.
const BACKLOG: usize = 256;

/// Updates for a member on another node, numbered from its admission.
#[derive(Serialize, Deserialize)]
pub(super) struct Delivery {
    pub to: Member,
    pub admitted: Stamp,
    pub first: u64,
    pub items: Vec<MemberUpdate>,
    /// These are all that the entity still has of the updates that were missed.
    pub is_replay: bool,
}

#[derive(Clone)]
pub(super) struct MemberProxy {
    cluster: Arc<Cluster>,
    member: Member,
    admitted: Stamp,
    sent: u64,
    backlog: VecDeque<MemberUpdate>,
}

impl MemberProxy {
    pub fn new(cluster: Arc<Cluster>, member: Member) -> Self {
        Self {
            admitted: cluster.env.clock.now(),
            cluster,
            member,
            sent: 0,
            backlog: VecDeque::new(),
        }
    }

    fn deliver(&self, items: Vec<MemberUpdate>, is_replay: bool) {
        let delivery = Message::Deliver(Delivery {
            to: self.member.clone(),
            admitted: self.admitted,
            first: self.sent - items.len() as u64,
            items,
            is_replay,
        });
        self.cluster
            .send_to_node(self.member.connection.node, delivery);
    }
}

impl MemberLink for MemberProxy {
    fn user(&self) -> &UserId {
        &self.member.user
    }

    fn connection(&self) -> ConnectionId {
        self.member.connection
    }

    /// The connection's own node checks this before it sends, and its departure follows in order.
    fn is_retired(&self) -> bool {
        false
    }

    fn tell(&mut self, _: EntityId, update: MemberUpdate) -> Option<RemoteUpdate> {
        if self.backlog.len() == BACKLOG {
            self.backlog.pop_front();
        }
        self.backlog.push_back(update.clone());
        self.sent += 1;
        Some(RemoteUpdate {
            to: self.member.clone(),
            position: ReplayPosition {
                admitted: self.admitted,
                next: self.sent - 1,
            },
            update,
        })
    }

    fn boxed_clone(&self) -> Box<dyn MemberLink> {
        Box::new(self.clone())
    }

    fn probe(&self) {
        self.deliver(Vec::new(), false);
    }

    fn replay(&self, from: ReplayPosition) {
        let seen = if from.admitted == self.admitted {
            from.next
        } else {
            0
        };
        let oldest = self.sent - self.backlog.len() as u64;
        let missed = self
            .backlog
            .iter()
            .skip(seen.saturating_sub(oldest) as usize);
        self.deliver(missed.cloned().collect(), true);
    }
}
