//! Each rule by example, and all of them together in every ordering.

mod cluster;
mod drain;
mod explorer;
mod handover;
mod ledger;
mod members;
mod ownership;
mod rate;
mod roster;
mod seats;
mod session;
mod work;

use super::ids::{ConnectionId, NodeId, Stamp};
use super::ownership::{Candidate, Retirement, Retiring};

fn id(number: u64) -> ConnectionId {
    ConnectionId {
        opened: Stamp(number),
        node: NodeId(0),
    }
}

fn second(count: u64) -> Stamp {
    Stamp(count * 1_000_000)
}

/// Connection `number`, which began at time `number`.
fn candidate(number: u64, instance: &str, hub: &str) -> Candidate {
    Candidate {
        connection: id(number),
        hub: hub.into(),
        instance: instance.into(),
        token: 0,
        token_id: None,
        began: Stamp(number),
    }
}

fn reconnected(number: u64) -> Retiring {
    Retiring {
        connection: id(number),
        why: Retirement::Reconnected,
    }
}

fn displaced(number: u64, by: u64) -> Retiring {
    Retiring {
        connection: id(number),
        why: Retirement::Displaced { by: id(by) },
    }
}
