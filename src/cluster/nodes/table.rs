//! Which nodes are alive. There are two sources: the list that each lease renewal returns, and
//! announcements that a node has arrived or died.
//!
//! An announcement can arrive before a list that Redis made earlier, so a list never overrules an
//! announcement that came after it was requested.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::rules::ids::NodeId;

const REMEMBERED_DEATHS: usize = 64;

#[derive(Default)]
pub(in crate::cluster) struct NodeTable {
    pub live: Vec<NodeId>,
    /// The nodes that cannot reach some shard.
    pub partial: Vec<NodeId>,
    /// The dead nodes and the earlier epochs whose remains this node should remove from Redis.
    pub unswept: Vec<String>,
    /// When the latest list was requested. A node missing from `live` may have started since.
    as_of: Option<Instant>,
    /// The nodes that died most recently. Their late messages are ignored.
    pub(super) dead: VecDeque<NodeId>,
    /// The nodes that were announced since the latest list was requested.
    news: Vec<(NodeId, Instant)>,
}

impl NodeTable {
    pub fn is_dead(&self, node: NodeId) -> bool {
        self.dead.contains(&node)
    }

    /// Whether a node that had a lease before `since` is known to have lost it. An earlier death
    /// does not prove that, since a loss of Redis's data can bring a dead node back.
    pub fn has_died(&self, node: NodeId, since: Instant) -> bool {
        self.as_of > Some(since) && !self.live.contains(&node)
    }

    pub fn handle_arrival(&mut self, node: NodeId, now: Instant) {
        if !self.live.contains(&node) {
            self.live.push(node);
            self.news.push((node, now));
        }
    }

    pub fn handle_death(&mut self, node: NodeId, now: Instant) {
        self.live.retain(|live| *live != node);
        self.dead.truncate(REMEMBERED_DEATHS - 1);
        self.dead.push_front(node);
        self.news.push((node, now));
    }

    /// Returns the nodes that are missing from the list with no announcement. They count as alive
    /// until `handle_death`.
    pub fn handle_live_nodes(&mut self, listed: &[NodeId], asked_at: Instant) -> Vec<NodeId> {
        self.as_of = Some(asked_at);
        self.news.retain(|(_, heard)| *heard >= asked_at);
        let no_news = |node: &NodeId| self.news.iter().all(|(known, _)| known != node);

        let missing = self
            .live
            .iter()
            .copied()
            .filter(|node| !listed.contains(node));
        let died = missing.filter(no_news).collect();
        let unknown = listed
            .iter()
            .copied()
            .filter(|node| !self.live.contains(node));
        let arrived: Vec<NodeId> = unknown.filter(no_news).collect();
        self.dead.retain(|node| !arrived.contains(node));
        self.live.extend(arrived);
        died
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const ME: NodeId = NodeId(1);
    const OTHER: NodeId = NodeId(2);

    fn times() -> [Instant; 3] {
        let start = Instant::now();
        [0, 1, 2].map(|seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn a_list_from_before_a_node_arrived_does_not_declare_it_dead() {
        let (mut nodes, [before, arrival, after]) = (NodeTable::default(), times());
        nodes.handle_arrival(OTHER, arrival);

        assert_eq!(nodes.handle_live_nodes(&[ME], before), []);
        assert!(!nodes.has_died(OTHER, arrival));
        assert_eq!(nodes.handle_live_nodes(&[ME], after), [OTHER]);
    }

    #[test]
    fn a_list_from_before_a_node_died_does_not_revive_it() {
        let (mut nodes, [before, death, after]) = (NodeTable::default(), times());
        nodes.handle_death(OTHER, death);

        assert_eq!(nodes.handle_live_nodes(&[ME, OTHER], before), []);
        assert!(nodes.is_dead(OTHER));
        nodes.handle_live_nodes(&[ME, OTHER], after);
        assert!(!nodes.is_dead(OTHER));
    }

    #[test]
    fn an_earlier_death_is_believed_only_after_a_later_list() {
        let (mut nodes, [death, since, after]) = (NodeTable::default(), times());
        nodes.handle_live_nodes(&[ME, OTHER], death);
        nodes.handle_death(OTHER, death);

        assert!(!nodes.has_died(OTHER, since));
        nodes.handle_live_nodes(&[ME, OTHER], after);
        assert!(!nodes.has_died(OTHER, since));
    }

    #[test]
    fn a_node_that_was_never_seen_is_dead_only_after_a_later_list() {
        let (mut nodes, [before, since, after]) = (NodeTable::default(), times());

        nodes.handle_live_nodes(&[ME], before);
        assert!(!nodes.has_died(OTHER, since));
        nodes.handle_live_nodes(&[ME], after);
        assert!(nodes.has_died(OTHER, since));
    }
}
