//! Stops publishing a group's events while no node follows it, as with the frames of most plays.
//!
//! Only a group in which this node has a pin is suppressed. The node leaves a mark beside that pin
//! in Redis. A later follower finds the mark when it loads the pins, and asks the node to resume
//! before its join completes.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use redis::Value;
use tokio::time::Instant;

use super::SharedGroups;
use super::stored::Stored;
use crate::backplane::Request;
use crate::cluster::format;
use crate::cluster::redis::Lua;
use crate::delivery::groups::GroupKey;
use crate::rules::ids::{ConnectionId, NodeId};

/// How often a group that is being sent to is checked for followers.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// How long a join waits for a node to resume. A frozen node reads the request when it runs again.
const RESUME_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::cluster) struct Suppressions(Arc<DashMap<GroupKey, Suppression>>);

struct Suppression {
    /// The connection beside whose pin the mark is stored.
    owner: ConnectionId,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unchecked,
    /// Events are published. The latest check for followers began at this time.
    Published(Instant),
    Suppressed,
}

impl Suppressions {
    pub fn handle_pin(&self, group: &GroupKey, owner: ConnectionId) {
        self.0.insert(
            group.clone(),
            Suppression {
                owner,
                state: State::Unchecked,
            },
        );
    }

    pub fn handle_unpin(&self, group: &GroupKey, owner: ConnectionId) {
        self.0
            .remove_if(group, |_, suppression| suppression.owner == owner);
    }

    /// A follower's request to resume may have been lost in a fault.
    pub fn resume_all(&self) {
        self.0
            .iter_mut()
            .for_each(|mut suppression| suppression.state = State::Unchecked);
    }

    pub fn handle_follower(&self, group: &GroupKey) {
        if let Some(mut suppression) = self.0.get_mut(group) {
            suppression.state = State::Published(Instant::now());
        }
    }
}

impl SharedGroups {
    /// Whether an event for the group need not be published. Starts a check if one is due.
    pub(super) fn is_suppressed(&self, group: &GroupKey) -> bool {
        let Some(mut suppression) = self.suppressions.0.get_mut(group) else {
            return false;
        };
        match suppression.state {
            State::Suppressed => return true,
            State::Published(checked) if checked.elapsed() < CHECK_INTERVAL => return false,
            State::Published(_) | State::Unchecked => {}
        }
        let checking = State::Published(Instant::now());
        suppression.state = checking;
        let (owner, channel) = (suppression.owner, self.own_channel(group));
        let mark: Stored = (self.nodes.epoch(), owner, None);
        let arguments = (owner.to_string(), format::encode(&mark), channel);
        let check = Lua::SuppressPublishing.call(&[self.pins_key(group)], arguments);
        let (suppressions, group) = (self.suppressions.0.clone(), group.clone());
        drop(suppression);
        self.redis.write_soon(check, None, move |answer| {
            // If a follower or a new pin has changed the state since, the answer is out of date.
            if answer == Some(Value::Int(1))
                && let Some(mut suppression) = suppressions.get_mut(&group)
                && suppression.state == checking
            {
                suppression.state = State::Suppressed;
            }
        });
        false
    }

    /// Asks a node that suppresses a group's events to publish them again.
    pub(super) async fn resume_publishing(&self, group: &GroupKey, node: NodeId) {
        let request = Request::ResumePublishing(group.clone());
        let _ = self
            .rpc
            .request_within::<()>(node, request, RESUME_DEADLINE)
            .await;
    }
}
