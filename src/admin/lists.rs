//! The lists that cover a cluster: its users, bans and nodes.

use actix_web::HttpRequest;
use actix_web::web::{Data, Json};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::error::Answer;
use super::input;
use super::operator::{Operator, Restriction};
use crate::actors::supervisor::{NodeReport, UserSummary};
use crate::auth::denylist::Until;
use crate::backplane::Request;
use crate::backplane::page::{Listed, Page};

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    /// How many match the search, on all pages. Rooms are not counted, since each would be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
    /// The `after` of the next page, unless this is the last.
    pub next: Option<String>,
    /// Nodes whose part is missing.
    pub unanswered_nodes: Vec<String>,
}

/// A ban or a revocation in force.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ban {
    /// `user` or `token`.
    pub kind: String,
    pub id: String,
    #[serde(flatten)]
    pub restriction: Restriction,
}

/// An entry of the denylist, keyed by its subject's name.
struct Denial(SmolStr, Until);

pub(super) async fn users(
    operator: Data<Operator>,
    request: HttpRequest,
) -> Answer<Listing<UserSummary>> {
    let paging = input::paging(&request)?;
    let here = operator.supervisor.page_of_users(&paging);
    let elsewhere = Request::ListUsers(paging.clone());
    let (pages, unanswered_nodes) = operator.ask_all(here, elsewhere).await;
    let Page { items, total, next } = paging.merge(pages, UserSummary::absorb);
    Ok(Json(Listing {
        items,
        total: Some(total),
        next,
        unanswered_nodes,
    }))
}

/// Every node has the whole denylist, so no other is asked.
pub(super) async fn bans(operator: Data<Operator>, request: HttpRequest) -> Answer<Listing<Ban>> {
    let paging = input::paging(&request)?;
    let (denylist, now) = (operator.denylist.clone(), operator.env.clock.now());
    let page = paging.select(move |offer| {
        denylist.for_each(now, |subject, until| offer(Denial(subject.name(), until)));
    });
    let Page { items, total, next } = page.await;
    Ok(Json(Listing {
        items: items.iter().map(Denial::report).collect(),
        total: Some(total),
        next,
        unanswered_nodes: Vec::new(),
    }))
}

/// All on one page, this node first.
pub(super) async fn nodes(
    operator: Data<Operator>,
    request: HttpRequest,
) -> Answer<Listing<NodeReport>> {
    input::nothing(&request)?;
    let (items, unanswered_nodes) = operator.ask_all(operator.report(), Request::Report).await;
    Ok(Json(Listing {
        total: Some(items.len()),
        items,
        next: None,
        unanswered_nodes,
    }))
}

impl Denial {
    fn kind_and_id(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or_default()
    }

    fn report(&self) -> Ban {
        let (kind, id) = self.kind_and_id();
        Ban {
            kind: kind.into(),
            id: id.into(),
            restriction: self.1.into(),
        }
    }
}

impl Listed for Denial {
    fn key(&self) -> &str {
        &self.0
    }

    fn searched(&self) -> &str {
        self.kind_and_id().1
    }
}
