//! The I/O that an entity starts. Each piece is a task on the entity's thread, and its answer
//! comes back to the actor as a [`Finished`] message.

use std::any::{Any, type_name};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use actix::{Message, Recipient};
use futures_util::FutureExt;
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::erased::encode;
use super::{Entity, EntityMembers, Members};
use crate::environment::Environment;
use crate::hub::{Hub, HubError};
use crate::telemetry::panic_message;

/// How long an entity waits for a commit. A command from another node is given up after 5 s.
pub(crate) const COMMIT_DEADLINE: Duration = Duration::from_millis(4500);
/// With this many tasks unfinished, the entity refuses commands, which would only add more.
const BUSY_TASKS: usize = 1000;
/// Timers and departures cannot be refused, so their I/O fails only at this many.
const MAX_TASKS: usize = 10_000;

/// The step that takes the answer to some I/O.
#[derive(Message)]
#[rtype("()")]
pub(crate) enum Finished {
    Spawn(Then<()>),
    /// The step may replace the reply that the commit has held.
    Commit(Then<Result<Option<ByteBuf>, HubError>>),
}

type Then<T> = Box<dyn FnOnce(&mut dyn Any, &mut EntityMembers) -> T + Send>;

pub(crate) struct Io {
    env: Arc<Environment>,
    /// The entity's kind and id, for the log.
    name: Arc<str>,
    actor: Recipient<Finished>,
    tasks: TaskTracker,
    /// Closes when the latest write is done.
    last_write: Option<oneshot::Receiver<()>>,
    ended: CancellationToken,
    /// How many commits the entity waits for.
    pub commits: usize,
}

impl Io {
    pub(super) fn new(env: Arc<Environment>, name: Arc<str>, actor: Recipient<Finished>) -> Self {
        Self {
            env,
            name,
            actor,
            tasks: TaskTracker::new(),
            last_write: None,
            ended: CancellationToken::new(),
            commits: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.tasks.len() >= BUSY_TASKS
    }

    /// Drops the reads. The future resolves once the writes are done.
    pub fn finish(&self) -> impl Future<Output = ()> + use<> {
        self.ended.cancel();
        self.tasks.close();
        let tasks = self.tasks.clone();
        async move { tasks.wait().await }
    }

    /// Logs an error about this entity, from a task too.
    pub fn complainer(&self) -> impl Fn(std::fmt::Arguments<'_>) + use<> {
        let (env, name) = (self.env.clone(), self.name.clone());
        move |what| {
            let complaint = format_args!("{name} {what}");
            env.journal.complain(log::Level::Error, None, complaint);
        }
    }

    fn has_room(&self) -> bool {
        let has_room = self.tasks.len() < MAX_TASKS;
        if !has_room {
            self.complainer()(format_args!(
                "has {MAX_TASKS} reads and writes unfinished, and drops another"
            ));
        }
        has_room
    }

    fn after_earlier_writes(&mut self, write: impl Future<Output = ()> + 'static) {
        if self.has_room() {
            let (done, next) = oneshot::channel();
            let previous = self.last_write.replace(next);
            self.tasks.spawn_local(async move {
                if let Some(previous) = previous {
                    let _ = previous.await;
                }
                write.await;
                drop(done);
            });
        }
    }
}

/// I/O. The futures run on the entity's thread, so they need not be `Send`, and must not block.
///
/// `then` is a step of this entity: pass one of its methods, such as `Self::loaded`, or a closure
/// whose first parameter is `&mut Self`. A step of another type of entity panics.
impl<H: Hub> Members<'_, H> {
    /// Starts a read, and goes on. `then` gets its answer, unless the entity ends first.
    pub fn spawn<E: Entity<Hub = H>, T: Send + 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut E, T, &mut Members<'_, H>) + Send + 'static,
    ) {
        let io = &self.inner.io;
        if !io.has_room() {
            return;
        }
        let actor = io.actor.clone();
        let task = AssertUnwindSafe(work).catch_unwind().map(move |outcome| {
            actor.do_send(Finished::Spawn(Box::new(|entity, members| {
                // The entity would otherwise wait for this answer for ever.
                let answer = outcome.unwrap_or_else(|panic| resume_unwind(panic));
                then(downcast(entity), answer, &mut Members::new(members));
            })));
        });
        io.tasks
            .spawn_local(io.ended.clone().run_until_cancelled_owned(task));
    }

    /// Queues a write, and goes on. An entity's writes run one at a time, in order, with no
    /// deadline. They outlive the entity, and a drain waits for them. An error is logged.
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
        let actor = io.actor.clone();
        actix::spawn(async move {
            let outcome = match timeout_at(deadline, outcome).await {
                Ok(Ok(outcome)) => outcome,
                _ => Err(HubError::internal("a write was not committed in time")),
            };
            actor.do_send(Finished::Commit(Box::new(|entity, members| {
                let reply = then(downcast(entity), outcome, &mut Members::new(members))?;
                reply.as_ref().map(encode).transpose()
            })));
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

fn downcast<E: Entity>(entity: &mut dyn Any) -> &mut E {
    let other = || panic!("its I/O was to end in a step of {}", type_name::<E>());
    entity.downcast_mut().unwrap_or_else(other)
}
