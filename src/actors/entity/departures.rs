//! What the entity's actor does when a member's connection ends, or a held seat does.

use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{EntityActor, Step};
use crate::backplane::{Answer, Ask, Caller, Command, Leave, Position, Update};
use crate::delivery::membership::MemberUpdate;
use crate::hub::{EntityMembers, Hook};
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, NodeId, UserId};
use crate::rules::members::Parting;

impl EntityActor {
    pub(super) fn handle_leave(&mut self, leave: Leave) {
        let Leave {
            user,
            connection,
            reason,
        } = leave;
        let mut hubs = self.members.hubs.iter();
        let hub = hubs.position(|(_, table)| table.connections_of(&user).contains(&connection));
        if let Some(hub) = hub {
            self.disconnect(hub, &user, connection, reason, MemberUpdate::Removed);
        }
    }

    pub(super) fn handle_node_death(&mut self, node: NodeId) {
        self.answers.0.remove(&node);
        let hubs = self.members.hubs.iter().rev();
        let members = Vec::from_iter(hubs.flat_map(|(_, table)| table.connections()));
        for (user, connection) in members.into_iter().rev() {
            if connection.node == node {
                let leave = Leave {
                    user: user.clone(),
                    connection,
                    reason: CloseReason::ClusterLost,
                };
                self.queue.push_front(Step::Leave(leave, None));
            }
        }
    }

    /// Sends a member on another node what it has missed. If that is no longer kept, the member
    /// leaves as if its node had died, and comes back at once if its seat is held.
    pub(super) fn catch_up(
        &mut self,
        caller: Caller,
        seen: Position,
        answer: oneshot::Sender<Answer>,
    ) {
        // It is being handed over, and the next node may have told the member more by now.
        if self.claim.is_none() {
            return self.queue.push_back(Step::CatchUp(caller, seen, answer));
        }
        if self.recipients.replay(caller.connection, seen) {
            self.send_parcels();
            return drop(answer.send(Ok(Some(ByteBuf::new()))));
        }
        let leave = Leave {
            user: caller.user.clone(),
            connection: caller.connection,
            reason: CloseReason::ClusterLost,
        };
        self.queue.push_back(Step::Leave(leave, None));
        // The member learns from its feed that it is back, even if it is on this node.
        let come_back = Ask {
            caller: Some(Caller {
                peer: None,
                ..caller
            }),
            command: Command::default(),
            ticket: None,
        };
        self.queue
            .push_back(Step::Ask(come_back, answer, Instant::now()));
    }

    /// Ends one connection's membership, and tells it with `last`.
    pub(super) fn disconnect(
        &mut self,
        hub: usize,
        user: &UserId,
        connection: ConnectionId,
        reason: CloseReason,
        last: MemberUpdate,
    ) {
        let now = self.members.age();
        let (name, table) = &mut self.members.hubs[hub];
        let name = name.clone();
        let parting = table.handle_disconnect(user, connection, reason, now);
        self.members.updates.push(Update::End(connection, last));
        self.members.changed.push(user.clone());
        match parting {
            Some(Parting::Away) => self.run_hook(Hook::Away(user)),
            Some(Parting::Left) => self.run_hook(Hook::Departed(user, &name, reason)),
            Some(Parting::Stays) | None => {}
        }
    }

    /// Ends the first held seat that has run out, and says whether there was one.
    pub(super) fn end_expired_seat(&mut self) -> bool {
        let next = self.members.table().next_expiry();
        let Some((_, user, reason)) = next.filter(|(at, ..)| *at <= self.members.age()) else {
            return false;
        };
        self.end_seat(&user.clone(), reason);
        true
    }

    /// Takes a member's seat away. One who is still connected, and not retired, gets `if_lost`.
    pub(super) fn end_seat(&mut self, user: &UserId, reason: CloseReason) {
        let hub = EntityMembers::OWN_HUB;
        self.members.remove(hub, user, &MemberUpdate::Lost);
        self.run_hook(Hook::Departed(user, self.members.name.0, reason));
    }
}
