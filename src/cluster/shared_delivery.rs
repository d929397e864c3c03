//! Sends an entity's event once to each node, however many of its members are there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::format::Message;
use super::member_proxy::Delivery;
use crate::backplane::{RemoteUpdate, ReplayPosition};
use crate::delivery::membership::{Member, MemberUpdate};
use crate::delivery::push::Push;
use crate::rules::ids::{ConnectionId, NodeId, Stamp};
use crate::signalr::Protocol;

/// A message takes no further update once its updates are about this large.
const MESSAGE_SIZE: usize = 32 * 1024;

/// Updates for several members on one node.
#[derive(Serialize, Deserialize)]
pub(super) struct SharedDelivery {
    updates: Vec<MemberUpdate>,
    receivers: Vec<Receiver>,
}

#[derive(Serialize, Deserialize)]
struct Receiver {
    to: Member,
    /// The number of the first update that this member gets.
    from: ReplayPosition,
    /// Which of the updates it gets.
    indexes: Vec<usize>,
}

impl SharedDelivery {
    pub fn into_deliveries(self) -> impl Iterator<Item = Delivery> {
        let Self { updates, receivers } = self;
        receivers
            .into_iter()
            .map(move |Receiver { to, from, indexes }| {
                let items = indexes.into_iter().filter_map(|index| updates.get(index));
                Delivery {
                    to,
                    admitted: from.admitted,
                    first: from.next,
                    items: items.cloned().collect(),
                    is_replay: false,
                }
            })
    }
}

/// The updates that have yet to be sent to one node.
#[derive(Default)]
struct Gathered {
    updates: Vec<MemberUpdate>,
    size: usize,
    /// In the order of admission.
    receivers: BTreeMap<(Stamp, ConnectionId), Receiver>,
}

impl Cluster {
    pub(super) fn deliver_shared(&self, updates: Vec<RemoteUpdate>) {
        let mut nodes = BTreeMap::<NodeId, Gathered>::new();
        for RemoteUpdate {
            to,
            position,
            update,
        } in updates
        {
            let node = to.connection.node;
            let gathered = nodes.entry(node).or_default();
            let last = gathered.updates.last().and_then(event);
            if !last
                .zip(event(&update))
                .is_some_and(|(last, new)| last.is_same(new))
            {
                if gathered.size >= MESSAGE_SIZE {
                    self.send_gathered(node, std::mem::take(gathered));
                }
                gathered.size += size_of::<Receiver>()
                    + event(&update).map_or(0, |it| it.bytes(Protocol::Json).len());
                gathered.updates.push(update);
            }
            let receiver = gathered.receivers.entry((position.admitted, to.connection));
            let receiver = receiver.or_insert(Receiver {
                to,
                from: position,
                indexes: Vec::new(),
            });
            receiver.indexes.push(gathered.updates.len() - 1);
        }
        for (node, gathered) in nodes {
            self.send_gathered(node, gathered);
        }
    }

    fn send_gathered(&self, node: NodeId, gathered: Gathered) {
        let shared = SharedDelivery {
            updates: gathered.updates,
            receivers: gathered.receivers.into_values().collect(),
        };
        if self.is_first_release(node) {
            for delivery in shared.into_deliveries() {
                self.send_to_node(node, Message::Deliver(delivery));
            }
        } else {
            self.send_to_node(node, Message::DeliverShared(shared));
        }
    }
}

fn event(update: &MemberUpdate) -> Option<&Push> {
    match update {
        MemberUpdate::Event(event) => Some(event),
        _ => None,
    }
}
