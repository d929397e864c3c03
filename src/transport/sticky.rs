//! Connections that outlast one request: those that can be resumed, and those over HTTP.
//!
//! Their ids are signed for one user and hub by the server that negotiated, so a negotiate still
//! stores nothing. An id is entered here at its first use, which must come soon and only once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use actix_http::RequestHead;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;

use super::gate::Visit;
use super::request;
use crate::actors::session::{NewSession, Pipe, SessionActor};
use crate::auth::Claims;
use crate::auth::refusal::Refusal;
use crate::delivery::peer::Login;
use crate::rules::ids::{Stamp, UserId};

/// How long after its negotiate an id may open a connection.
const ID_LIFE: Duration = Duration::from_secs(30);

pub(super) const ENDED: Refusal = Refusal::NoConnection("the connection has ended");
const OF_ANOTHER_SERVER: Refusal = Refusal::NoConnection(
    "another server negotiated it, or this one has restarted; stateful reconnect, server-sent \
     events and long polling need sticky sessions",
);
const OF_ANOTHER_USER: Refusal = Refusal::NoConnection("it is for another user or hub");

/// The `id` parameter. Its first eight bytes are the time of its negotiate, as in any other id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StickyId {
    pub began: Stamp,
    server: u32,
    pub resumable: bool,
    signature: [u8; 16],
}

impl StickyId {
    pub fn of(head: &RequestHead) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD
            .decode(&*request::parameter(head, "id")?)
            .ok()?;
        let (began, rest) = bytes.split_first_chunk()?;
        let (server, rest) = rest.split_first_chunk()?;
        let (resumable, signature) = rest.split_first()?;
        Some(Self {
            began: Stamp(u64::from_le_bytes(*began)),
            server: u32::from_le_bytes(*server),
            resumable: *resumable != 0,
            signature: signature.try_into().ok()?,
        })
    }

    pub fn encode(&self) -> String {
        let (began, server) = (self.began.0.to_le_bytes(), self.server.to_le_bytes());
        let resumable = [self.resumable.into()];
        URL_SAFE_NO_PAD.encode([&began[..], &server, &resumable, &self.signature].concat())
    }
}

/// What later requests need of a connection.
#[derive(Clone)]
pub(super) struct Entry {
    pub login: Arc<Login>,
    pub handle: Option<Handle>,
}

#[derive(Clone)]
pub(super) enum Handle {
    Resumable(Addr<SessionActor>),
    Http(Arc<Pipe>),
}

pub(crate) struct StickyConnections {
    key: hmac::Key,
    /// Tells this process's ids from another's, for the log.
    server: u32,
    table: Arc<Mutex<Table>>,
}

#[derive(Default)]
struct Table {
    /// Of an ended connection only the id stays, while it is young, so that it opens no other.
    entries: HashMap<StickyId, Option<Entry>>,
    swept: Option<Stamp>,
}

/// Empties an entry when its session drops it.
struct Entered(Arc<Mutex<Table>>, StickyId);

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.lock().entries.insert(self.1, None);
    }
}

impl StickyConnections {
    pub fn new() -> Self {
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()),
            server: rand::random(),
            table: Arc::default(),
        }
    }

    pub fn issue(&self, began: Stamp, user: &UserId, hub: &str, resumable: bool) -> StickyId {
        let signed = format!("{} {resumable} {hub:?} {user}", began.0);
        let mut signature = [0; 16];
        signature.copy_from_slice(&hmac::sign(&self.key, signed.as_bytes()).as_ref()[..16]);
        StickyId {
            began,
            server: self.server,
            resumable,
            signature,
        }
    }

    /// Why an id that is not in the table does not stand for a connection.
    pub(super) fn why_unknown(&self, id: Option<StickyId>) -> Refusal {
        match id {
            Some(id) if id.server == self.server => ENDED,
            _ => OF_ANOTHER_SERVER,
        }
    }

    pub(super) fn has_ended(&self, id: StickyId) -> bool {
        matches!(self.table.lock().entries.get(&id), Some(None))
    }

    fn enter(&self, id: StickyId, login: &Arc<Login>, now: Stamp) -> Result<Entered, Refusal> {
        let genuine = self.issue(id.began, login.user(), &login.hub.name, id.resumable);
        if id.server != self.server || now.since(id.began) > ID_LIFE {
            return Err(self.why_unknown(Some(id)));
        }
        aws_lc_rs::constant_time::verify_slices_are_equal(&id.signature, &genuine.signature)
            .map_err(|_| OF_ANOTHER_USER)?;

        let mut table = self.table.lock();
        table.sweep(now);
        if let Some(entry) = table.entries.get(&id) {
            return Err(entry.as_ref().map_or(ENDED, |_| Refusal::InUse));
        }
        let (login, handle) = (login.clone(), None);
        table.entries.insert(id, Some(Entry { login, handle }));
        Ok(Entered(self.table.clone(), id))
    }

    /// Completes the entry that [`Visit::approve_sticky`] made, once its session has started.
    pub(super) fn attach(&self, id: StickyId, handle: Handle) {
        if let Some(Some(entry)) = self.table.lock().entries.get_mut(&id) {
            entry.handle = Some(handle);
        }
    }
}

impl Table {
    fn sweep(&mut self, now: Stamp) {
        if self.swept.is_some_and(|swept| now.since(swept) < ID_LIFE) {
            return;
        }
        self.swept = Some(now);
        // Twice the life leaves a margin for a request that read the clock before this one.
        let is_young = |id: &StickyId| now.since(id.began) <= 2 * ID_LIFE;
        self.entries
            .retain(|id, entry| entry.is_some() || is_young(id));
    }
}

impl Visit<'_> {
    /// Makes every check on the request that first uses `id`, and enters the id.
    pub async fn approve_sticky(&mut self, id: StickyId) -> Result<NewSession, Refusal> {
        // These come first, so that a balancer takes a draining server's 503 to the right server.
        let mut session = self.approve().await?;
        let now = self.gate.env.clock.now();
        session.sticky_entry = Some(Box::new(self.gate.sticky.enter(id, &session.login, now)?));
        Ok(session)
    }

    /// The connection that has used `id`, if the request is its user's.
    pub async fn find_sticky(
        &mut self,
        id: StickyId,
    ) -> Result<Option<(Entry, Arc<Claims>)>, Refusal> {
        let Some(Some(entry)) = self.gate.sticky.table.lock().entries.get(&id).cloned() else {
            return Ok(None);
        };
        let hub = self.hub()?;
        self.check_origin()?;
        let mut applicant = self.identify(hub.tokens).await?;
        // The connection's own token passes even after a ban, of which its client must be told.
        if applicant.claims.fingerprint() != entry.login.claims().fingerprint() {
            self.check_new_token(hub, &mut applicant).await?;
            if applicant.claims.user() != entry.login.user() {
                return Err(OF_ANOTHER_USER);
            }
        }
        if hub.info.name != entry.login.hub.name {
            return Err(OF_ANOTHER_USER);
        }
        Ok(Some((entry, applicant.claims)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_an_ended_connection_is_kept_only_while_it_is_young() {
        let (connections, user) = (StickyConnections::new(), UserId::from("13"));
        let second = |count: u64| Stamp(count * 1_000_000);
        let ids = [1, 90].map(|began| connections.issue(second(began), &user, "Hub", false));
        drop(ids.map(|id| Entered(connections.table.clone(), id)));

        connections.table.lock().sweep(second(100));

        assert_eq!(ids.map(|id| connections.has_ended(id)), [false, true]);
    }
}
