//! `POST /publish`, by which a backend in any language sends events to clients.
//!
//! Every entry is checked and encoded before the first is sent, so a bad request sends nothing.

use std::collections::HashMap;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::ContentLength;
use actix_web::web::{Data, Header, Json, Payload};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue as RawJson;
use tokio::sync::Semaphore;

use super::error::{Answer, ApiError};
use super::input;
use super::operator::{Operator, OperatorError};
use crate::auth::MAX_ID_BYTES;
use crate::delivery::groups::{GroupKey, GroupName};
use crate::delivery::push::Push;
use crate::signalr::{Layout, Protocol, RawValue, write};

pub(super) const PATH: &str = "/publish";
const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
/// The bytes of all bodies that are in memory at once. Further requests wait, unread.
const MAX_BYTES_AT_ONCE: usize = 2 * MAX_BODY_BYTES;
const MAX_ENTRIES: usize = 1000;
const MAX_ARGUMENTS: usize = 1000;
/// Clients act on these by logging out or reconnecting, so only the server may send them.
const RESERVED_TARGETS: [&str; 3] = [
    "DisconnectRequested",
    "ServerShuttingDown",
    "Resynchronized",
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Published {
    /// How many entries were sent, whether or not anyone was there to get them.
    pub published: usize,
}

/// A field that is `null` counts as left out, since typed languages write unset fields that way.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry<'a> {
    hub: String,
    #[serde(borrow)]
    user: Option<&'a RawJson>,
    group: Option<String>,
    all: Option<bool>,
    target: String,
    #[serde(borrow)]
    arguments: Option<&'a RawJson>,
}

/// One permit for each byte of a body.
pub(super) struct Intake(Semaphore);

impl Default for Intake {
    fn default() -> Self {
        Self(Semaphore::new(MAX_BYTES_AT_ONCE))
    }
}

pub(super) async fn publish(
    operator: Data<Operator>,
    request: HttpRequest,
    intake: Data<Intake>,
    length: Option<Header<ContentLength>>,
    body: Payload,
) -> Answer<Published> {
    if !request.query_string().is_empty() {
        return input::bad("this route takes a body, and no parameters");
    }
    let length = length.map_or(MAX_BODY_BYTES, |length| MAX_BODY_BYTES.min(length.0.0));
    let _turn = intake.0.acquire_many(length as u32).await;
    let body = body.to_bytes_limited(MAX_BODY_BYTES).await;
    let body = body
        .map_err(|_| ApiError::TooLarge(format!("the body is over {MAX_BODY_BYTES} bytes")))?
        .map_err(|error| ApiError::BadInput(format!("cannot read the body: {error}")))?;
    // Encoding a large body takes long enough to delay the calls that this thread serves.
    let reader = operator.clone();
    let events = tokio::task::spawn_blocking(move || read(&reader, &body)).await;
    let events = events.expect("reading a body does not panic")?;

    operator.check_reachable().map_err(OperatorError::from)?;
    let published = events.len();
    for (group, event) in events {
        operator.backplane.send(group, &event, None);
        tokio::task::yield_now().await;
    }
    let handed_over = operator.backplane.events_published().await;
    handed_over.map_err(|_| OperatorError::PartlyPublished)?;
    Ok(Json(Published { published }))
}

fn read(operator: &Operator, body: &[u8]) -> Result<Vec<(GroupKey, Push)>, ApiError> {
    let not_json = |error| ApiError::BadInput(format!("the body is not JSON: {error}"));
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let is_list = body.trim_ascii_start().starts_with(b"[");
    if is_list && count_items(body).map_err(not_json)? > MAX_ENTRIES {
        let cause = format!("a request may have up to {MAX_ENTRIES} entries");
        return Err(ApiError::TooLarge(cause));
    }
    let entries: Vec<&RawJson> = match is_list {
        true => serde_json::from_slice(body).map_err(not_json)?,
        false => vec![serde_json::from_slice(body).map_err(not_json)?],
    };

    // More than this, arriving at once, could fill the queue of a client that reads promptly.
    let allowance = operator.env.config.limits.max_outbound_queue / 2;
    let mut sent: HashMap<GroupKey, usize> = HashMap::new();
    let mut events = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let located = |cause| match is_list {
            true => format!("the entry at index {index}: {cause}"),
            false => cause,
        };
        let bad = |cause| ApiError::BadInput(located(cause));
        let check_size = |bytes: usize| match bytes <= allowance {
            true => Ok(()),
            false => Err(ApiError::TooLarge(located(format!(
                "a request may send the same clients up to {allowance} bytes, \
                 which is half of --max-outbound-queue"
            )))),
        };
        let entry = Entry::parse(entry).map_err(bad)?;
        let group = GroupKey {
            hub: Arc::new(hub_named(operator, &entry.hub).map_err(bad)?),
            name: entry.audience().map_err(bad)?,
        };
        let arguments = entry.arguments().map_err(bad)?;
        // What is too large already is not worth encoding twice more.
        check_size(arguments.iter().map(|it| it.as_bytes().len()).sum())?;
        let event = encode(&entry.target, &arguments).map_err(bad)?;
        let size = |protocol| event.bytes(protocol).len();
        let total = sent.entry(group.clone()).or_default();
        *total += size(Protocol::Json).max(size(Protocol::MessagePack));
        check_size(*total)?;
        events.push((group, event));
    }
    Ok(events)
}

/// Takes no memory, however long the list is.
fn count_items(list: &[u8]) -> serde_json::Result<usize> {
    serde_json::from_slice::<Vec<IgnoredAny>>(list).map(|items| items.len())
}

fn encode(target: &str, arguments: &[RawValue]) -> Result<Push, String> {
    if target.is_empty() {
        return Err("`target` is empty".into());
    }
    let is_target = |name: &&str| name.eq_ignore_ascii_case(target);
    if RESERVED_TARGETS.iter().any(is_target) {
        return Err(format!("only the server itself sends {target}"));
    }
    let message = |protocol| {
        write::invocation(protocol, Layout::Named, None, target, arguments)
            .map_err(|error| format!("bad `arguments`: {error}"))
    };
    Ok(Push::encoded(
        message(Protocol::Json)?,
        message(Protocol::MessagePack)?,
    ))
}

/// A hub goes by its path or by its name, in any case.
fn hub_named(operator: &Operator, given: &str) -> Result<String, String> {
    let is_given = |name: &str| {
        name.trim_matches('/')
            .eq_ignore_ascii_case(given.trim_matches('/'))
    };
    let hubs = || operator.hubs.iter();
    let by_path = hubs().find(|hub| is_given(hub.path));
    match by_path.or_else(|| hubs().find(|hub| is_given(&hub.info.name))) {
        Some(hub) => Ok(hub.info.name.to_string()),
        None => {
            let paths: Vec<_> = hubs().map(|hub| hub.path.trim_matches('/')).collect();
            let paths = paths.join(", ");
            Err(format!("there is no hub `{given}`; the hubs are {paths}"))
        }
    }
}

impl<'a> Entry<'a> {
    fn parse(entry: &'a RawJson) -> Result<Self, String> {
        if !entry.get().starts_with('{') {
            return Err("an entry is an object with `hub`, `target` and `arguments`".into());
        }
        serde_json::from_str(entry.get()).map_err(|error| error.to_string())
    }

    fn arguments(&self) -> Result<Vec<RawValue>, String> {
        let list = self.arguments.map_or("[]", RawJson::get);
        let bad = |error| format!("bad `arguments`: {error}");
        match count_items(list.as_bytes()).map_err(bad)? {
            0..=MAX_ARGUMENTS => serde_json::from_str(list).map_err(bad),
            _ => Err(format!("an event may have up to {MAX_ARGUMENTS} arguments")),
        }
    }

    fn audience(&self) -> Result<GroupName, String> {
        match (self.user, self.group.as_deref(), self.all == Some(true)) {
            (Some(user), None, false) => {
                let number = user.get().parse::<i128>().map(|id| id.to_string());
                match number.or_else(|_| serde_json::from_str::<String>(user.get())) {
                    Ok(id) if (1..=MAX_ID_BYTES).contains(&id.len()) => {
                        Ok(GroupName::User(id.as_str().into()))
                    }
                    _ => Err(format!(
                        "`user` must be a whole number, or text of 1 to {MAX_ID_BYTES} bytes"
                    )),
                }
            }
            (None, Some(""), false) => Err("`group` is empty".into()),
            (None, Some(group), false) => Ok(GroupName::Named(group.into())),
            (None, None, true) => Ok(GroupName::All),
            _ => Err("give exactly one of `user`, `group` and `\"all\": true`".into()),
        }
    }
}
