//! A registered connection as everyone but its session sees it.
//!
//! Any thread may queue a message for a [`Peer`] or retire it. Both take effect at once and in one
//! order, without waiting for the session or its socket.

use std::any::Any;
use std::mem::replace;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::auth::Claims;
use crate::delivery::membership::Membership;
use crate::delivery::outbox::Outbox;
use crate::delivery::push::{Notice, Push};
use crate::delivery::question::{Asker, InvokeError, Unanswered};
use crate::delivery::wake_queue::WakeQueue;
use crate::delivery::work::Workload;
use crate::rules::close::{ClosePolicy, CloseReason};
use crate::rules::ids::{ConnectionId, EntityId, Fingerprint, InstanceId, Stamp, UserId};
use crate::rules::ownership::Candidate;
use crate::signalr::Protocol;
use crate::telemetry::{ConnectionInfo, HubInfo, STRAY_ERRORS};

/// What a hub's check on a login has left for the connection.
pub(crate) type Attachment = Option<Box<dyn Any + Send + Sync>>;

/// Who is behind a socket, as its upgrade request showed.
pub(crate) struct Login {
    pub id: ConnectionId,
    pub hub: Arc<HubInfo>,
    /// Those of the token that it was opened with. See [`claims`](Self::claims).
    pub first_claims: Arc<Claims>,
    pub refreshed: Mutex<Option<Arc<Claims>>>,
    /// Stands for the request's `id`, by which a refresh names the connection.
    pub opened_with: Fingerprint,
    pub instance: InstanceId,
    pub address: IpAddr,
    /// When the client negotiated, or upgraded if it skipped that.
    pub began: Stamp,
    pub attachment: Attachment,
    /// That of the session's thread.
    pub wake_queue: WakeQueue,
}

impl Login {
    pub fn user(&self) -> &UserId {
        self.first_claims.user()
    }

    /// The claims of its latest token.
    pub fn claims(&self) -> Arc<Claims> {
        let refreshed = self.refreshed.lock();
        refreshed.as_ref().unwrap_or(&self.first_claims).clone()
    }

    pub fn info(&self) -> ConnectionInfo<'_> {
        ConnectionInfo {
            id: self.id,
            user: self.user(),
            hub: &self.hub,
            instance: &self.instance,
            address: self.address,
        }
    }

    pub fn candidate(&self) -> Candidate {
        Candidate {
            connection: self.id,
            hub: self.hub.name.clone(),
            instance: self.instance.clone(),
            token: self.claims().fingerprint(),
            token_id: self.claims().token_id().map(Box::from),
            began: self.began,
        }
    }
}

pub(crate) struct Peer {
    pub login: Arc<Login>,
    pub protocol: Protocol,
    pub workload: Arc<Workload>,
    queue_cap: usize,
    retired: OnceLock<CloseReason>,
    calls_ended: AtomicBool,
    is_cleaned_up: AtomicBool,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    outbox: Outbox,
    /// Present while the session sleeps.
    session: Option<Waker>,
    /// Whether the connection is in its [`WakeQueue`].
    is_queued: bool,
    memberships: Vec<Membership>,
    unanswered: Option<Box<Unanswered>>,
}

impl Peer {
    pub fn new(
        login: Arc<Login>,
        protocol: Protocol,
        workload: Arc<Workload>,
        queue_cap: usize,
    ) -> Self {
        Self {
            login,
            protocol,
            workload,
            queue_cap,
            retired: OnceLock::new(),
            calls_ended: AtomicBool::new(false),
            is_cleaned_up: AtomicBool::new(false),
            shared: Mutex::default(),
        }
    }

    pub fn id(&self) -> ConnectionId {
        self.login.id
    }

    pub fn retired(&self) -> Option<CloseReason> {
        self.retired.get().copied()
    }

    /// Whether the connection is retired, and the call that was running then may not go on.
    pub fn calls_ended(&self) -> bool {
        self.calls_ended.load(Ordering::Acquire)
    }

    pub fn end_calls(&self) {
        self.calls_ended.store(true, Ordering::Release);
    }

    /// Whether its hub state is gone, so that a successor may start.
    pub fn is_cleaned_up(&self) -> bool {
        self.is_cleaned_up.load(Ordering::Acquire)
    }

    pub fn end_cleanup(&self) {
        self.is_cleaned_up.store(true, Ordering::Release);
    }

    /// Whether entities take its commands. A retired connection's last call may still give some,
    /// since its successor waits for it, unless the cluster has given its node up.
    pub fn may_command(&self) -> bool {
        !self.calls_ended() && self.retired() != Some(CloseReason::ClusterLost)
    }

    /// From here on the connection gets no event and starts no call. The first reason stands.
    pub fn retire(&self, reason: CloseReason) {
        self.change(|shared| {
            shared.unanswered = None;
            shared.outbox.release();
            if self.retired.set(reason).is_ok() && reason.policy() == ClosePolicy::LogOut {
                let notice = Push::from(Notice::DisconnectRequested);
                // The one message that may go over the cap.
                let _ = shared
                    .outbox
                    .push(notice.bytes(self.protocol).clone(), None, usize::MAX);
            }
        });
    }

    /// Queues an event, unless the connection is retired.
    pub fn send(&self, event: &Push) {
        let message = event.bytes(self.protocol).clone();
        self.change(|shared| {
            if self.retired().is_none() {
                self.enqueue(shared, message, None);
            }
        });
    }

    /// Queues a group's event, which may be held until it is `due`. Gives true if the caller must
    /// then call [`wake_in_turn`](Self::wake_in_turn), since no earlier event has seen to that.
    #[must_use]
    pub fn send_in_turn(self: &Arc<Self>, event: &Push, due: Option<Instant>) -> bool {
        let message = event.bytes(self.protocol).clone();
        let mut shared = self.shared.lock();
        let was_held = shared.outbox.held_until();
        if self.retired().is_none() {
            self.enqueue(&mut shared, message, due);
        }
        if let Some(due) = shared.outbox.held_until() {
            return was_held != Some(due);
        }
        // A long wait for its turn must not make a client that reads look too slow.
        if shared.outbox.is_short(self.queue_cap) && self.retired().is_none() {
            self.join_wake_queue(&mut shared);
        } else {
            wake(shared);
        }
        false
    }

    pub fn wake_in_turn(self: &Arc<Self>) {
        self.join_wake_queue(&mut self.shared.lock());
    }

    fn join_wake_queue(self: &Arc<Self>, shared: &mut Shared) {
        if shared.session.is_some() && !replace(&mut shared.is_queued, true) {
            self.login.wake_queue.push(self.clone().into());
        }
    }

    /// Until when the events that wait for the client are held, if they are.
    pub fn held_until(&self) -> Option<Instant> {
        self.shared.lock().outbox.held_until()
    }

    pub fn send_snapshot(&self, events: Arc<[Push]>) {
        self.change(|shared| {
            if self.retired().is_none() && !events.is_empty() {
                shared.outbox.push_snapshot(events);
            }
        });
    }

    /// Queues a completion or a ping, which a retired connection gets too.
    pub fn reply(&self, message: Bytes) {
        self.change(|shared| self.enqueue(shared, message, None));
    }

    fn enqueue(&self, shared: &mut Shared, message: Bytes, due: Option<Instant>) {
        if message.len() > self.queue_cap {
            // Or the client would be blamed for being slow, again after each reconnect.
            let (hub, size) = (&self.login.hub.name, message.len());
            let complaint = format_args!(
                "{hub} sent a message of {size} bytes, which is over --max-outbound-queue"
            );
            STRAY_ERRORS
                .spend(complaint)
                .inspect(|text| log::error!("{text}"));
        }
        if shared.outbox.push(message, due, self.queue_cap).is_err()
            && self.retired.set(CloseReason::TooSlow).is_ok()
        {
            shared.outbox.clear();
            shared.unanswered = None;
        }
    }

    fn change(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = self.shared.lock();
        change(&mut shared);
        wake(shared);
    }
}

/// Its turn in the [`WakeQueue`] has come.
impl Wake for Peer {
    fn wake(self: Arc<Self>) {
        self.change(|shared| shared.is_queued = false);
    }
}

fn wake(mut shared: MutexGuard<'_, Shared>) {
    let session = shared.session.take();
    drop(shared);
    if let Some(session) = session {
        session.wake();
    }
}

/// What only the connection's own session calls.
impl Peer {
    /// The session is running and will look at the outbox anyway, so it needs no waking.
    pub fn stay_awake(&self) {
        self.shared.lock().session = None;
    }

    pub fn wake_on_change(&self, session: &Waker) {
        self.shared.lock().session = Some(session.clone());
    }

    pub fn take_batch(&self) -> Option<Bytes> {
        self.shared.lock().outbox.take_batch(self.protocol)
    }

    pub fn has_output(&self) -> bool {
        !self.shared.lock().outbox.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.shared.lock().outbox.has_room(self.queue_cap)
    }
}

/// Streams and client results.
impl Peer {
    pub fn has_room_for_items(&self) -> bool {
        self.shared.lock().outbox.is_short(self.queue_cap)
    }

    pub fn wake_session(&self) {
        self.change(|_| {});
    }

    /// Queues an invocation whose answer goes to `asker`.
    pub fn ask(&self, id: &str, invocation: Bytes, asker: Asker) -> Result<(), InvokeError> {
        let mut asked = Err(InvokeError::Offline);
        self.change(|shared| {
            if self.retired().is_none() {
                asked = shared.unanswered.get_or_insert_default().insert(id, asker);
            }
            if asked.is_ok() {
                self.enqueue(shared, invocation, None);
            }
        });
        asked
    }

    pub fn take_asker(&self, id: &str) -> Option<Asker> {
        let unanswered = &mut self.shared.lock().unanswered;
        let asker = unanswered.as_mut()?.remove(id);
        unanswered.take_if(|rest| rest.is_empty());
        asker
    }

    pub fn is_asked(&self) -> bool {
        self.shared.lock().unanswered.is_some()
    }
}

/// The entities that count this connection as a member.
impl Peer {
    pub fn is_member_of(&self, entity: EntityId) -> bool {
        self.with_membership(entity, |_| ()).is_some()
    }

    pub fn with_membership<T>(
        &self,
        entity: EntityId,
        change: impl FnOnce(&mut Membership) -> T,
    ) -> Option<T> {
        let memberships = &mut self.shared.lock().memberships;
        memberships
            .iter_mut()
            .find(|held| held.entity == entity)
            .map(change)
    }

    pub fn add_membership(&self, membership: Membership) {
        self.shared.lock().memberships.push(membership);
    }

    pub fn sort_memberships<K: Ord>(&self, key: impl Fn(EntityId) -> K) {
        let memberships = &mut self.shared.lock().memberships;
        memberships.sort_by_key(|held| key(held.entity));
    }

    pub fn remove_membership(&self, entity: EntityId) -> Option<Membership> {
        let is_it = |held: &mut Membership| held.entity == entity;
        let removed = self
            .shared
            .lock()
            .memberships
            .extract_if(.., is_it)
            .next()?;
        removed.end_of_view().inspect(|end| self.send(end));
        Some(removed)
    }

    /// Frees the connection from an entity that is gone, and tells its client.
    pub fn lose_membership(&self, entity: EntityId) {
        if let Some(membership) = self.remove_membership(entity) {
            self.send(&membership.if_lost);
        }
    }

    pub fn memberships(&self, wanted: impl Fn(&Membership) -> bool) -> Vec<EntityId> {
        let memberships = &self.shared.lock().memberships;
        memberships
            .iter()
            .filter(|held| wanted(held))
            .map(|held| held.entity)
            .collect()
    }
}
