//! The rooms and other entities of a cluster. Each shows only what its own summary says.

use actix_web::HttpRequest;
use actix_web::web::{Data, Json};
use serde::{Deserialize, Serialize};

use super::error::{Answer, ApiError};
use super::input;
use super::lists::Listing;
use super::operator::{Operator, OperatorError};
use crate::backplane::{EntityQuery, EntityReport};
use crate::rules::ids::{EntityId, NodeId};

#[derive(Serialize, Deserialize)]
pub(crate) struct Room {
    #[serde(flatten)]
    pub report: EntityReport,
    /// The summary's `name` and `state`, if it has them as text.
    pub name: Option<String>,
    pub state: Option<String>,
}

impl From<EntityReport> for Room {
    fn from(report: EntityReport) -> Self {
        let text = |field: &str| report.summary[field].as_str().map(str::to_owned);
        let (name, state) = (text("name"), text("state"));
        Self {
            report,
            name,
            state,
        }
    }
}

pub(super) async fn list(operator: Data<Operator>, request: HttpRequest) -> Answer<Listing<Room>> {
    let paging = input::paging(&request)?;
    let query = EntityQuery {
        search: Some(paging.search).filter(|search| !search.is_empty()),
        after: paging.after.as_deref().map(room_id).transpose()?,
        limit: paging.limit,
        ..EntityQuery::default()
    };
    let found = operator.backplane.list_entities(query).await;
    Ok(Json(Listing {
        items: found.entities.into_iter().map(Room::from).collect(),
        total: None,
        next: found.next.map(|id| id.0.to_string()),
        unanswered_nodes: found.unanswered.iter().map(NodeId::to_string).collect(),
    }))
}

pub(super) async fn show(operator: Data<Operator>, request: HttpRequest) -> Answer<Room> {
    let id = input::id(&request)?;
    let query = EntityQuery {
        id: Some(room_id(&id)?),
        ..EntityQuery::default()
    };
    let mut found = operator.backplane.list_entities(query).await;
    match found.entities.pop() {
        Some(report) => Ok(Json(report.into())),
        None if found.unanswered.is_empty() => Err(ApiError::NotFound(format!(
            "there is no room {id}; it may have ended"
        ))),
        None => {
            let nodes = Vec::from_iter(found.unanswered.iter().map(NodeId::to_string));
            Err(OperatorError::RoomUnknown(nodes.join(", ")).into())
        }
    }
}

/// Reports write a room as `#12`, so that is taken too.
fn room_id(text: &str) -> Result<EntityId, ApiError> {
    let number = text.trim().trim_start_matches('#').parse().map(EntityId);
    number.map_err(|_| ApiError::BadInput(format!("a room's id is a number, and not `{text}`")))
}
