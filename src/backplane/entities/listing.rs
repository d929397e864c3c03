//! Listing the entities of all nodes, in pages. Each entity is asked for its own report.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Directory, EntityMessage};
use crate::backplane::{Backplane, Request};
use crate::rules::ids::{EntityId, NodeId, UserId};

const MAX_PAGE: usize = 1000;
/// How many entities are asked at once, so that a search of them all delays no call.
const SLICE: usize = 256;
/// How many members a report names, unless one entity was asked for.
const SAMPLE: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct EntityQuery {
    /// Only this entity, with all its members.
    pub id: Option<EntityId>,
    /// Only the entities of this hub and kind that have a summary.
    pub kind: Option<(String, String)>,
    /// A member's id, or in any case a part of the id as in `#12`, the kind or a string in the summary.
    pub search: Option<String>,
    pub after: Option<EntityId>,
    pub limit: usize,
}

pub(crate) struct EntityList {
    pub entities: Vec<EntityReport>,
    /// The `after` of the next page, if there is one.
    pub next: Option<EntityId>,
    pub unanswered: Vec<NodeId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EntityReport {
    pub id: EntityId,
    pub hub: String,
    pub kind: String,
    pub node: String,
    pub summary: Value,
    pub member_count: usize,
    pub members: Vec<MemberReport>,
    /// When it was last saved, if it is a saved entity.
    pub saved_at: Option<String>,
    /// When it was restored on this node, after a move or a crash.
    pub moved_at: Option<String>,
    /// Why its saved state cannot be read. Such an entity is not running, and has only its id.
    pub unreadable: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MemberReport {
    pub user: UserId,
    pub hub: String,
    pub away: bool,
}

impl EntityReport {
    fn of_unreadable(id: EntityId, cause: &str) -> Self {
        Self {
            id,
            hub: String::new(),
            kind: "unreadable".to_owned(),
            node: String::new(),
            summary: Value::Null,
            member_count: 0,
            members: Vec::new(),
            saved_at: None,
            moved_at: None,
            unreadable: Some(cause.to_owned()),
        }
    }
}

impl EntityQuery {
    fn page_size(&self) -> usize {
        self.limit.clamp(1, MAX_PAGE)
    }

    pub fn members_wanted(&self) -> usize {
        self.id.map_or(SAMPLE, |_| usize::MAX)
    }

    pub fn wants_kind(&self, kind: (&str, &str)) -> bool {
        let wanted = self.kind.as_ref();
        wanted.is_none_or(|wanted| (&*wanted.0, &*wanted.1) == kind)
    }

    pub fn matches(&self, report: &EntityReport, is_member: impl Fn(&UserId) -> bool) -> bool {
        let is_found = |search: &str| {
            let part = search.to_lowercase();
            is_member(&search.into())
                || format!("#{}", report.id.0).contains(&part)
                || report.kind.to_lowercase().contains(&part)
                || has_text(&report.summary, &part)
        };
        (self.kind.is_none() || !report.summary.is_null())
            && self.search.as_deref().is_none_or(is_found)
    }
}

fn has_text(value: &Value, part: &str) -> bool {
    match value {
        Value::String(text) => text.to_lowercase().contains(part),
        Value::Array(items) => items.iter().any(|item| has_text(item, part)),
        Value::Object(fields) => fields.values().any(|field| has_text(field, part)),
        _ => false,
    }
}

impl Directory {
    /// This node's first matches: more than a page of them, if there are more.
    pub async fn list(&self, query: EntityQuery) -> Vec<EntityReport> {
        let mut ids = query.id.map_or_else(|| self.ids(), |id| vec![id]);
        ids.retain(|id| Some(*id) > query.after);
        let (wanted, query) = (query.page_size() + 1, Arc::new(query));
        let mut reports = Vec::new();
        for slice in ids.chunks(SLICE) {
            let asked = slice.iter().map(|id| {
                let (answer, answered) = oneshot::channel();
                self.send(*id, EntityMessage::Report(query.clone(), answer));
                answered
            });
            reports.extend(join_all(asked).await.into_iter().flatten());
            if reports.len() >= wanted {
                break;
            }
        }
        for (id, cause) in &*self.unreadable.lock() {
            let report = EntityReport::of_unreadable(*id, cause);
            let is_asked_for = query.id.is_none_or(|it| it == *id) && Some(*id) > query.after;
            if is_asked_for && query.matches(&report, |_| false) {
                reports.push(report);
            }
        }
        reports.sort_by_key(|report| report.id);
        reports.truncate(wanted);
        reports
    }
}

impl dyn Backplane {
    pub async fn list_entities(&self, query: EntityQuery) -> EntityList {
        let size = query.page_size();
        let others = self.ask_others::<Vec<EntityReport>>(Request::ListEntities(query.clone()));
        let (mut entities, others) = join(self.directory().list(query), others).await;
        let mut unanswered = Vec::new();
        for (node, reports) in others {
            match reports {
                Some(reports) => entities.extend(reports),
                None => unanswered.push(node),
            }
        }
        // An entity that is moving may have been listed by both of its nodes.
        entities.sort_by_key(|report| (report.id, report.unreadable.is_some()));
        entities.dedup_by_key(|report| report.id);
        let next = (entities.len() > size).then(|| entities[size - 1].id);
        entities.truncate(size);
        EntityList {
            entities,
            next,
            unanswered,
        }
    }
}
