//! The I/O that an entity starts. Each piece is a task on the entity's thread, and its answer
//! comes back to the actor as a [`Finished`] message.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use actix::{Message, Recipient};
use futures_util::FutureExt;
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::erased::{downcast, encode};
use super::{Entity, EntityMembers, Members};
use crate::hub::{Hub, HubContext, HubError};
use crate::telemetry::panic_message;

/// How long an entity waits for a commit, and a command for its turn.
pub(crate) const COMMIT_DEADLINE: Duration = Duration::from_millis(4500);
/// With this many tasks unfinished, the entity refuses commands, which would only add more.
const BUSY_TASKS: usize = 1000;
/// Timers and departures cannot be refused, so with this many they wait.
const MAX_TASKS: usize = 10_000;
/// How often a saved entity's I/O checks whether its node is serving again.
const FENCE_CHECK: Duration = Duration::from_millis(100);

/// The step that takes the answer to some I/O.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Finished {
    pub then: Continuation,
    /// Cancelled if the entity has since gone back to before it began this I/O.
    pub undone: CancellationToken,
}

pub(crate) enum Continuation {
    Spawn(Then<()>),
    /// The step may replace the reply that the commit has held.
    Commit(Then<Result<Option<ByteBuf>, HubError>>),
}

type Then<T> = Box<dyn FnOnce(&mut dyn Any, &mut EntityMembers) -> T + Send>;

pub(crate) struct Io {
    context: HubContext,
    /// The entity's kind and id, for the log.
    name: Arc<str>,
    actor: Recipient<Finished>,
    pub is_saved: bool,
    reads: TaskTracker,
    writes: TaskTracker,
    /// Closes when the latest write is done.
    last_write: Option<oneshot::Receiver<()>>,
    /// Each starts a write of this step. Dropping it undoes the write.
    pub unstarted: Vec<oneshot::Sender<()>>,
    reads_dropped: CancellationToken,
    /// Cancelled when another node may have the entity, whose writes ours must not follow.
    pub superseded: CancellationToken,
    /// How many commits the entity waits for.
    pub commits: usize,
}

impl Io {
    pub fn new(
        context: HubContext,
        name: String,
        actor: Recipient<Finished>,
        is_saved: bool,
    ) -> Self {
        Self {
            superseded: match is_saved {
                true => context.env.shutdown.finished.child_token(),
                false => CancellationToken::new(),
            },
            context,
            name: name.into(),
            actor,
            is_saved,
            reads: TaskTracker::new(),
            writes: TaskTracker::new(),
            last_write: None,
            unstarted: Vec::new(),
            reads_dropped: CancellationToken::new(),
            commits: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.reads.len() + self.writes.len() >= BUSY_TASKS
    }

    pub fn is_full(&self) -> bool {
        self.reads.len() + self.writes.len() >= MAX_TASKS
    }

    pub fn is_writing(&self) -> bool {
        !self.writes.is_empty()
    }

    pub fn drop_reads(&mut self) {
        std::mem::take(&mut self.reads_dropped).cancel();
    }

    /// Drops the reads. The future resolves once the writes are done.
    pub fn finish(&mut self) -> impl Future<Output = ()> + use<> {
        self.drop_reads();
        self.writes.close();
        let writes = self.writes.clone();
        async move { writes.wait().await }
    }

    /// Logs an error about this entity, from a task too.
    pub fn complainer(&self) -> impl Fn(std::fmt::Arguments<'_>) + use<> {
        let (env, name) = (self.context.env.clone(), self.name.clone());
        move |what| {
            let complaint = format_args!("{name} {what}");
            env.journal.complain(log::Level::Error, None, complaint);
        }
    }

    /// Runs a saved entity's I/O only while the entity is sure to be this node's. `None` if it was
    /// dropped, because the entity is another node's.
    pub fn fenced<T, F: Future<Output = T>>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let (backplane, is_saved) = (self.context.backplane.clone(), self.is_saved);
        let node = backplane.node_id();
        let fenced = async move {
            let (mut work, mut pause) = (pin!(work), pin!(sleep(Duration::ZERO)));
            let polled = poll_fn(|cx| {
                if is_saved && backplane.node_id() != node {
                    Poll::Ready(None)
                } else if is_saved && !backplane.is_serving() {
                    pause.as_mut().reset(Instant::now() + FENCE_CHECK);
                    let _ = pause.as_mut().poll(cx);
                    Poll::Pending
                } else {
                    work.as_mut().poll(cx).map(Some)
                }
            });
            polled.await
        };
        let superseded = self.superseded.clone();
        superseded
            .run_until_cancelled_owned(fenced)
            .map(Option::flatten)
    }

    fn after_earlier_writes(&mut self, write: impl Future<Output = ()> + 'static) {
        let ((start, started), (done, next)) = (oneshot::channel(), oneshot::channel());
        let (previous, write) = (self.last_write.replace(next), self.fenced(write));
        self.unstarted.push(start);
        self.writes.spawn_local(async move {
            if let Some(previous) = previous {
                let _ = previous.await;
            }
            if started.await.is_ok() {
                write.await;
            }
            drop(done);
        });
    }
}

/// I/O. The futures run on the entity's thread, so they need not be `Send`, and must not block.
///
/// `then` is a step of this entity: pass one of its methods, such as `Self::loaded`, or a closure
/// whose first parameter is `&mut Self`. A step of another type of entity panics.
impl<H: Hub> Members<'_, H> {
    /// Starts a read, and goes on. `then` gets its answer, unless the entity ends or moves first.
    pub fn spawn<E: Entity<Hub = H>, T: Send + 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut E, T, &mut Members<'_, H>) + Send + 'static,
    ) {
        let io = &self.inner.io;
        let (actor, undone) = (io.actor.clone(), io.reads_dropped.clone());
        let task = AssertUnwindSafe(work).catch_unwind().map(move |outcome| {
            let then: Then<()> = Box::new(|entity, members| {
                // The entity would otherwise wait for this answer for ever.
                let answer = outcome.unwrap_or_else(|panic| resume_unwind(panic));
                then(downcast(entity), answer, &mut Members::new(members));
            });
            let then = Continuation::Spawn(then);
            actor.do_send(Finished { then, undone });
        });
        let task = io
            .reads_dropped
            .clone()
            .run_until_cancelled_owned(io.fenced(task));
        io.reads.spawn_local(task);
    }

    /// Queues a write, and goes on. An entity's writes run one at a time, in order, with no
    /// deadline. They outlive the entity, and a drain waits for them. An error is logged.
    ///
    /// A [saved entity](crate::SavedEntity)'s write starts once its step is saved, pauses while the
    /// node is out of touch with its cluster, and dies with the node.
    pub fn write(&mut self, write: impl Future<Output = Result<(), HubError>> + 'static) {
        let complain = self.inner.io.complainer();
        self.inner.io.after_earlier_writes(async move {
            if let Err(error) = without_panic(write).await {
                complain(format_args!("could not write: {error}"));
            }
        });
    }

    /// Queues a [write](Self::write), and holds all of this step's events, its reply and the
    /// entity's later steps until `then` has had the outcome. After 4.5 s, waiting for earlier
    /// writes included, the write is dropped and the outcome is an error.
    ///
    /// | `then` returns | The held events | The caller gets |
    /// |---|---|---|
    /// | `Ok(None)` | Go out | The step's reply |
    /// | `Ok(Some(reply))` | Go out | `reply` |
    /// | `Err(error)` | Are discarded | `error` |
    ///
    /// After an error, undo the step's changes. Its admissions and removals stand.
    ///
    /// A [saved entity](crate::SavedEntity)'s commit runs before its own step is saved. After a
    /// crash in between, the step may be taken again, so make the write idempotent.
    pub fn commit<E: Entity<Hub = H>, T: Send + 'static>(
        &mut self,
        write: impl Future<Output = Result<T, HubError>> + 'static,
        then: impl FnOnce(
            &mut E,
            Result<T, HubError>,
            &mut Members<'_, H>,
        ) -> Result<Option<E::Reply>, HubError>
        + Send
        + 'static,
    ) {
        let (io, deadline) = (&mut self.inner.io, Instant::now() + COMMIT_DEADLINE);
        let (mut sender, outcome) = oneshot::channel();
        io.after_earlier_writes(async move {
            tokio::select! {
                biased;
                () = sender.closed() => {}
                outcome = without_panic(write) => drop(sender.send(outcome)),
            }
        });
        io.commits += 1;
        let (actor, undone) = (io.actor.clone(), io.reads_dropped.clone());
        actix::spawn(async move {
            let outcome = match timeout_at(deadline, outcome).await {
                Ok(Ok(outcome)) => outcome,
                _ => Err(HubError::internal("a write was not committed in time")),
            };
            let then = Continuation::Commit(Box::new(|entity, members| {
                let reply = then(downcast(entity), outcome, &mut Members::new(members))?;
                reply.as_ref().map(encode).transpose()
            }));
            actor.do_send(Finished { then, undone });
        });
    }
}

async fn without_panic<T>(write: impl Future<Output = Result<T, HubError>>) -> Result<T, HubError> {
    let outcome = AssertUnwindSafe(write).catch_unwind().await;
    outcome.unwrap_or_else(|panic| {
        let message = panic_message(&*panic);
        Err(HubError::internal(format_args!(
            "a write panicked: {message}"
        )))
    })
}
