//! What an operator can ask of a user's actor.

use std::net::IpAddr;

use actix::{Context, Handler, Message};
use serde::{Deserialize, Serialize};

use super::UserConnectionsActor;
use crate::backplane::Evict;
use crate::clock::rfc3339;
use crate::rules::close::CloseReason;
use crate::rules::ids::{EntityId, HubName, InstanceId};

/// Replies with the user's open sockets.
#[derive(Message)]
#[rtype("Vec<ConnectionReport>")]
pub(crate) struct Inspect;

/// One open socket.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ConnectionReport {
    pub id: String,
    pub hub: HubName,
    /// Whether its hub is outside the one-instance rule.
    pub exempt: bool,
    pub instance: InstanceId,
    pub token_id: Option<String>,
    pub address: IpAddr,
    pub node: String,
    pub protocol: String,
    pub since: String,
    pub retired: Option<CloseReason>,
    /// Whether its user has work in progress on its node.
    pub working: bool,
    pub rooms: Vec<EntityId>,
}

impl Handler<Evict> for UserConnectionsActor {
    type Result = usize;

    fn handle(&mut self, Evict { reason, token_id }: Evict, ctx: &mut Context<Self>) -> usize {
        match token_id {
            None => self.evict_from_seats(reason, ctx),
            Some(_) => self.review_seats(token_id.clone(), ctx),
        }
        self.peers()
            .filter(|peer| peer.retired().is_none())
            .filter(|peer| {
                token_id.is_none() || token_id.as_deref() == peer.login.claims().token_id()
            })
            .map(|peer| peer.retire(reason))
            .count()
    }
}

impl Handler<Inspect> for UserConnectionsActor {
    type Result = Vec<ConnectionReport>;

    fn handle(&mut self, _: Inspect, _: &mut Context<Self>) -> Self::Result {
        let reports = self.peers().map(|peer| ConnectionReport {
            id: peer.id().to_string(),
            hub: peer.login.hub.name.clone(),
            exempt: peer.login.hub.exempt,
            instance: peer.login.instance.clone(),
            token_id: peer.login.claims().token_id().map(str::to_owned),
            address: peer.login.address,
            node: peer.id().node.to_string(),
            protocol: peer.protocol.name().to_owned(),
            since: rfc3339(peer.id().opened),
            retired: peer.retired(),
            working: self.workload.is_busy(),
            rooms: peer.memberships(|_| true),
        });
        reports.collect()
    }
}
