//! Which nodes are alive, from the roll that each renewal brings and from announcements.
//!
//! An announcement can overtake a roll that Redis made before it, so the roll does not overrule it.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::rules::ids::NodeId;

const REMEMBERED_DEATHS: usize = 64;

#[derive(Default)]
pub(super) struct View {
    pub live: Vec<NodeId>,
    /// When Redis was asked. A node missing from `live` may simply have started since.
    as_of: Option<Instant>,
    /// The most recent deaths, so that what those nodes still had on its way is ignored.
    dead: VecDeque<NodeId>,
    /// The nodes that have come or gone since the last roll was asked for.
    news: Vec<(NodeId, Instant)>,
}

impl View {
    pub fn is_dead(&self, node: NodeId) -> bool {
        self.dead.contains(&node)
    }

    /// Whether a node that had a lease before `since` is known to have lost it. An earlier death
    /// does not prove that, since a loss of Redis's data can bring a dead node back.
    pub fn has_outlived(&self, node: NodeId, since: Instant) -> bool {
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

    /// Gives the nodes whose death only this roll tells. They stay alive until `handle_death`.
    pub fn handle_roll(&mut self, roll: &[NodeId], asked_at: Instant) -> Vec<NodeId> {
        self.as_of = Some(asked_at);
        self.news.retain(|(_, heard)| *heard >= asked_at);
        let no_news = |node: &NodeId| self.news.iter().all(|(known, _)| known != node);

        let missing = self
            .live
            .iter()
            .copied()
            .filter(|node| !roll.contains(node));
        let died = missing.filter(no_news).collect();
        let unknown = roll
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
    fn a_roll_from_before_a_node_arrived_does_not_bury_it() {
        let (mut view, [before, arrival, after]) = (View::default(), times());
        view.handle_arrival(OTHER, arrival);

        assert_eq!(view.handle_roll(&[ME], before), []);
        assert!(!view.has_outlived(OTHER, arrival));
        assert_eq!(view.handle_roll(&[ME], after), [OTHER]);
    }

    #[test]
    fn a_roll_from_before_a_node_died_does_not_revive_it() {
        let (mut view, [before, death, after]) = (View::default(), times());
        view.handle_death(OTHER, death);

        assert_eq!(view.handle_roll(&[ME, OTHER], before), []);
        assert!(view.is_dead(OTHER));
        view.handle_roll(&[ME, OTHER], after);
        assert!(!view.is_dead(OTHER));
    }

    #[test]
    fn an_earlier_death_is_believed_only_after_a_later_roll() {
        let (mut view, [death, since, after]) = (View::default(), times());
        view.handle_roll(&[ME, OTHER], death);
        view.handle_death(OTHER, death);

        assert!(!view.has_outlived(OTHER, since));
        view.handle_roll(&[ME, OTHER], after);
        assert!(!view.has_outlived(OTHER, since));
    }

    #[test]
    fn a_node_that_was_never_seen_is_outlived_only_by_a_later_roll() {
        let (mut view, [before, since, after]) = (View::default(), times());

        view.handle_roll(&[ME], before);
        assert!(!view.has_outlived(OTHER, since));
        view.handle_roll(&[ME], after);
        assert!(view.has_outlived(OTHER, since));
    }
}
