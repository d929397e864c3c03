//! A call follows its entity through moves, crashes and cuts, and is repeated until it is answered.
//! A command has a ticket, by which the entity runs it once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use super::homes::Lost;
use super::{ClusterEntities, EntityMail};
use crate::backplane::{Answer, Call, Caller, Position, Task, Ticket};
use crate::error::hub::HubError;
use crate::rules::ids::{EntityId, NodeId};

/// How long a call waits in all. A node gives up on an outage sooner.
pub(super) const PATIENCE: Duration = Duration::from_secs(45);
/// How long it waits for an answer before it is repeated, if no fault has been noticed.
const REPEAT_INTERVAL: Duration = Duration::from_secs(2);
/// The pause before looking again for an entity that is on its way. It doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Calls {
    last_number: AtomicU64,
    waiting: Mutex<BTreeMap<(EntityId, u64), Asker>>,
    /// Notified when messages may have been lost.
    pub fault: Notify,
}

/// `None` says that the node which was asked does not have the entity.
type Asker = mpsc::Sender<Option<Answer>>;

/// A call's place among those that wait for an answer.
pub(super) struct Waiting<'a> {
    calls: &'a Calls,
    id: EntityId,
    pub number: u64,
    answers: mpsc::Receiver<Option<Answer>>,
}

impl Calls {
    pub fn begin(&self, id: EntityId) -> Waiting<'_> {
        let (mut waiting, (sender, answers)) = (self.waiting.lock(), mpsc::channel(4));
        let number = self.last_number.fetch_add(1, Relaxed);
        waiting.insert((id, number), sender);
        Waiting {
            calls: self,
            id,
            number,
            answers,
        }
    }

    pub fn resolve(&self, id: EntityId, number: u64, answer: Option<Answer>) {
        if let Some(caller) = self.waiting.lock().get(&(id, number)) {
            let _ = caller.try_send(answer);
        }
    }

    pub fn repeat_all(&self) {
        self.fault.notify_waiters();
    }
}

impl Waiting<'_> {
    /// `None` if the node says that it does not have the entity.
    pub async fn next(&mut self) -> Option<Answer> {
        self.answers.recv().await.flatten()
    }

    /// An answer that comes within `time`, whichever node sends it.
    pub async fn within(&mut self, time: Duration) -> Option<Answer> {
        let answered = async {
            loop {
                if let Some(answer) = self.next().await {
                    return answer;
                }
            }
        };
        timeout(time, answered).await.ok()
    }

    fn oldest(&self) -> u64 {
        let waiting = self.calls.waiting.lock();
        let first = waiting.range((self.id, 0)..).next();
        first.map_or(self.number, |((_, number), _)| *number)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.calls.waiting.lock().remove(&(self.id, self.number));
    }
}

impl ClusterEntities {
    pub(super) fn route(self: Arc<Self>, id: EntityId, call: Call) -> Task<Answer> {
        let is_here = self.directory.contains(id);
        // A departure stops its connection's updates at once.
        let expected = (!is_here || matches!(call, Call::Leave(_))).then(|| self.expect(id, &call));
        let first = is_here.then(|| self.directory.call(id, call.clone()));
        Box::pin(async move {
            if let Some(first) = first
                && let Some(answer) = first.await
            {
                return answer;
            }
            let expected = expected.unwrap_or_else(|| self.expect(id, &call));
            let following = Box::pin(timeout(
                PATIENCE,
                self.follow_entity(id, call, expected.host()),
            ));
            following
                .await
                .unwrap_or_else(|_| Err(HubError::unanswered().0))
        })
    }

    /// `host` is where the entity was last heard from.
    async fn follow_entity(
        self: &Arc<Self>,
        id: EntityId,
        mut call: Call,
        mut host: Option<NodeId>,
    ) -> Answer {
        let (me, mut waiting) = (self.nodes.me(), self.calls.begin(id));
        let (mut pause, mut was_sent) = (FIRST_PAUSE, false);
        while self.is_still(me) {
            host = host.filter(|host| !self.nodes.is_dead(*host) && *host != me);
            let node = match host {
                _ if !self.nodes.is_serving() => Err(Lost::ForNow),
                _ if self.directory.contains(id) => Ok(me),
                Some(host) => Ok(host),
                None => self.locate(id, true).await,
            };
            match node {
                // It could arrive after the connection's departure, and take the seat back.
                _ if call.is_from_ended_connection() => return Err(HubError::retired().0),
                Ok(node) => {
                    self.stamp(&mut call, &waiting, node != me, was_sent);
                    was_sent |= node != me;
                    match self.attempt(id, &call, node, &mut waiting).await {
                        Attempt::Answered(answer) => return answer,
                        Attempt::Unanswered => {
                            host = Some(node).filter(|_| !self.nodes.is_dead(node));
                            continue;
                        }
                        Attempt::NotThere => host = None,
                    }
                }
                Err(Lost::ForNow) => {}
                // The command may have ended the entity, and its answer still be on the way.
                Err(Lost::Ended) if was_sent && matches!(call, Call::Ask(_)) => {
                    return waiting.within(LONGEST_PAUSE).await.unwrap_or(Ok(None));
                }
                Err(Lost::Ended) => return Ok(None),
                Err(Lost::Unreadable(error)) => return Err(error.0),
            }
            if let Some(answer) = waiting.within(pause).await {
                return answer;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(HubError::unanswered().0)
    }

    /// Gives a command its ticket, once it leaves this node, and says what its caller has seen by now.
    fn stamp(&self, call: &mut Call, waiting: &Waiting<'_>, is_remote: bool, is_repeat: bool) {
        let position =
            |caller: &Caller| self.members.lock().position(waiting.id, caller.connection);
        if let Call::CatchUp(caller, seen) = call {
            *seen = position(caller).unwrap_or(*seen);
        }
        let Call::Ask(ask) = call else {
            return;
        };
        let seen = || {
            let known = ask.caller.as_ref().and_then(position);
            known.unwrap_or(Position::START)
        };
        ask.ticket = (is_remote || is_repeat).then(|| Ticket {
            node: self.nodes.me(),
            number: waiting.number,
            oldest: waiting.oldest(),
            seen: is_repeat.then(seen),
        });
    }

    async fn attempt(
        &self,
        id: EntityId,
        call: &Call,
        node: NodeId,
        waiting: &mut Waiting<'_>,
    ) -> Attempt {
        let answer = if node == self.nodes.me() {
            self.directory.call(id, call.clone()).await
        } else {
            let fault = self.calls.fault.notified();
            drop(self.send_mail(node, EntityMail::Call(id, waiting.number, call.clone())));
            tokio::select! {
                biased;
                answer = waiting.next() => answer,
                () = fault => return Attempt::Unanswered,
                () = sleep(REPEAT_INTERVAL) => return Attempt::Unanswered,
            }
        };
        // The entity's end may have come after the command, whose answer is then in a parcel.
        let mut parcelled = || waiting.answers.try_recv().ok().flatten();
        match answer {
            Some(Ok(None)) => Attempt::Answered(parcelled().unwrap_or(Ok(None))),
            answer => answer.map_or(Attempt::NotThere, Attempt::Answered),
        }
    }

    /// Runs another node's call. It is in the entity's mailbox before this returns, so calls keep
    /// their order.
    pub(super) fn serve(self: &Arc<Self>, from: NodeId, id: EntityId, number: u64, call: Call) {
        let seen = match &call {
            Call::Ask(ask) => ask.ticket.and_then(|ticket| ticket.seen),
            Call::CatchUp(_, seen) => Some(*seen),
            Call::Leave(_) => None,
        };
        let caller = call.caller().map(|it| it.connection).zip(seen);
        let send_remains = move |entities: &Self| {
            for parcel in entities.kept.lock().parcels(id, from, number, caller) {
                drop(entities.send_mail(from, EntityMail::Parcel(parcel)));
            }
        };
        let may_leave_more = seen.is_some() && self.directory.contains(id);
        if seen.is_some() {
            send_remains(self);
        }
        let (entities, answered) = (self.clone(), self.directory.call(id, call));
        actix::spawn(async move {
            let answer = answered.await;
            // The entity may have ended or moved only now.
            if may_leave_more && matches!(answer, None | Some(Ok(None))) {
                send_remains(&entities);
            }
            let is_missing = answer.is_none() && !entities.directory.claims.contains_key(&id);
            drop(entities.send_mail(from, EntityMail::Answer(id, number, answer)));
            if is_missing {
                // Only this node can tell that a record which names it is an orphan's.
                let _ = entities.locate(id, true).await;
            }
        });
    }
}

enum Attempt {
    Answered(Answer),
    Unanswered,
    NotThere,
}
