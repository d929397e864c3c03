//! What an entity shows of itself in a list.

use serde_json::Value;

use super::EntityActor;
use crate::backplane::{EntityQuery, EntityReport, MemberReport};
use crate::clock::rfc3339;

impl EntityActor {
    /// `None` if the entity does not match the query.
    pub(super) fn report(&mut self, query: &EntityQuery) -> Option<EntityReport> {
        let (hub, kind) = self.entity.as_ref()?.kind();
        if !query.wants_kind((hub, kind)) {
            return None;
        }
        let summary = self.call(|entity, _| entity.summary())?;
        let summary = summary.unwrap_or_else(|error| {
            self.members.io.complainer()(format_args!("has a summary that is not JSON: {error}"));
            Value::Null
        });
        let hubs = &self.members.hubs;
        let members = hubs.iter().flat_map(|(hub, table)| {
            table.users().map(|user| MemberReport {
                user: user.clone(),
                hub: hub.to_string(),
                away: table.away_until(user).is_some(),
            })
        });
        let report = EntityReport {
            id: self.id,
            hub: hub.to_owned(),
            kind: kind.to_owned(),
            node: self.backplane().node_id().to_string(),
            summary,
            member_count: self.members.count(),
            members: members.take(query.members_wanted()).collect(),
            saved_at: self.saving.as_ref().and_then(|it| it.saved_at).map(rfc3339),
            moved_at: self.saving.as_ref().and_then(|it| it.moved_at).map(rfc3339),
            unreadable: None,
        };
        let is_member = |user: &_| hubs.iter().any(|(_, table)| table.contains(user));
        query.matches(&report, is_member).then_some(report)
    }
}
