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
use super::ownership::{Candidate, Ownership, Retirement, Retiring, Verdict};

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

/// Registers connection `number` at time `number`.
fn join(record: &mut Ownership, number: u64, instance: &str, hub: &str) -> Verdict {
    let candidate = candidate(number, instance, hub);
    record.register(&candidate, Stamp(number)).unwrap()
}

/// The record after these connections have joined.
fn record(connections: &[(u64, &str, &str)]) -> Ownership {
    let mut record = Ownership::default();
    for &(number, instance, hub) in connections {
        join(&mut record, number, instance, hub);
    }
    record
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
