//! What an upgrade is for: a new connection, or one that its client resumes.

use actix::Addr;
use actix_http::RequestHead;

use super::gate::{Gate, Visit};
use super::request;
use super::sticky::{ENDED, Handle, StickyId};
use crate::actors::session::{ByteStream, MayResume, NewSession, Resume, SessionActor, Socket};
use crate::auth::refusal::Refusal;
use crate::config::Transport;

/// A frame may hold several messages, and is buffered whole. This is its limit, in largest
/// messages.
const MESSAGES_PER_FRAME: usize = 8;

/// An upgrade that has passed every check.
pub(crate) enum Upgrade {
    /// With an id if the connection can be resumed.
    New(NewSession, Option<StickyId>),
    Resume(Addr<SessionActor>),
}

impl Gate {
    /// Makes every check on an upgrade. A refusal is logged and counted.
    pub async fn approve_upgrade(&self, head: &RequestHead) -> Result<Upgrade, Refusal> {
        self.visit(head, approve).await
    }

    /// Starts a session on this thread, or hands the socket to the one that it resumes. `unread`
    /// and `unwritten` are what the HTTP exchange left over.
    pub fn start_websocket(
        &self,
        upgrade: Upgrade,
        io: Box<dyn ByteStream>,
        unread: &[u8],
        unwritten: &[u8],
    ) {
        let max_message = self.env.config.limits.max_message_size;
        let max_frame = max_message.saturating_mul(MESSAGES_PER_FRAME);
        let socket = Socket::new(io, unread, unwritten, max_frame);
        match upgrade {
            Upgrade::Resume(session) => session.do_send(Resume(socket)),
            Upgrade::New(session, id) => {
                let session = self.start(session, Box::new(socket));
                if let Some(id) = id {
                    self.sticky.attach(id, Handle::Resumable(session));
                }
            }
        }
    }
}

async fn approve(visit: &mut Visit<'_>) -> Result<Upgrade, Refusal> {
    visit.check_transport(Transport::WebSockets)?;
    let Some(id) = StickyId::of(visit.head).filter(|id| id.resumable) else {
        return Ok(Upgrade::New(visit.approve().await?, None));
    };
    let Some((entry, claims)) = visit.find_sticky(id).await? else {
        let mut session = visit.approve_sticky(id).await?;
        session.resumable = true;
        return Ok(Upgrade::New(session, Some(id)));
    };
    // With no id of its own, an instance is named after its first token, which a refresh replaces.
    let has_same_token = claims.fingerprint() == entry.login.claims().fingerprint();
    let is_refreshed = has_same_token && entry.login.refreshed.lock().is_some();
    if request::instance(visit.head, &claims)? != entry.login.instance && !is_refreshed {
        return Err(Refusal::NoConnection("it is for another client instance"));
    }
    let Some(Handle::Resumable(session)) = entry.handle else {
        return Err(Refusal::InUse);
    };
    if !session.send(MayResume).await.unwrap_or(false) {
        return Err(ENDED);
    }
    visit.gate.adopt_if_newer(&entry.login, &claims);
    Ok(Upgrade::Resume(session))
}
