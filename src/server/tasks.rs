//! Background tasks: on every node, or on one node of the cluster.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use tokio::time::{interval, sleep};

use super::Server;
use crate::hub::ServerHandle;
use crate::rules::ids::EntityId;
use crate::telemetry::panic_message;

const RESTART_DELAY: Duration = Duration::from_secs(1);
/// How often a node tries to claim a cluster task, and checks that it may keep one.
const CLAIM_INTERVAL: Duration = Duration::from_millis(500);
/// How much longer a draining node leaves a free task to the others.
const TIME_TO_TAKE: Duration = Duration::from_secs(1);

pub(crate) struct Task {
    pub name: &'static str,
    pub code: Box<dyn TaskCode>,
}

pub(crate) trait TaskCode: Send {
    fn start(&self, server: ServerHandle) -> LocalBoxFuture<'_, ()>;
}

impl<F: AsyncFn(ServerHandle) + Send> TaskCode for F {
    fn start(&self, server: ServerHandle) -> LocalBoxFuture<'_, ()> {
        Box::pin(self(server))
    }
}

impl Task {
    /// Runs the task on this thread until the server has finished.
    pub fn spawn(self, server: ServerHandle) {
        actix::spawn(async move {
            let finished = &server.context.env.shutdown.finished;
            finished.run_until_cancelled(self.run(&server)).await;
        });
    }

    /// Runs the task's code until it returns, and starts it again after a panic.
    async fn run(&self, server: &ServerHandle) {
        let attempt = || AssertUnwindSafe(self.code.start(server.clone())).catch_unwind();
        while let Err(panic) = attempt().await {
            let (name, message) = (self.name, panic_message(&*panic));
            log::error!("the task {name} panicked, and will start again: {message}");
            sleep(RESTART_DELAY).await;
        }
    }
}

impl Server {
    /// As [`task`](Self::task), but on one node of the cluster at a time.
    ///
    /// The task is dropped when its node loses Redis, or drains while there are other nodes. It
    /// then starts afresh on any node that has a task of this `name`, as it does if its node dies.
    /// A draining node runs it only if no other will.
    ///
    /// # Panics
    ///
    /// If the server already has a task of that name.
    pub fn cluster_task(
        self,
        name: &'static str,
        task: impl AsyncFn(ServerHandle) + Send + 'static,
    ) -> Self {
        let taken = self.tasks.iter().any(|known| known.name == name);
        assert!(!taken, "two tasks are named {name}");
        self.task(name, async move |server| {
            run_when_claimed(name, &task, &server).await;
        })
    }
}

/// Runs a task whenever this node can claim its name. A draining node first leaves it to the others.
async fn run_when_claimed(name: &str, task: &dyn TaskCode, server: &ServerHandle) {
    let backplane = &server.context.backplane;
    let (id, entities) = (
        EntityId::named(&format!("oneseat task {name}")),
        backplane.entities(),
    );
    // The nodes that have let the task lie, as when they are draining too.
    let mut declined = Vec::new();
    loop {
        // A claim can be lost in any outage, and a node that was declared dead gets a new id.
        let standing = || (backplane.node_id(), backplane.lost_time());
        let before = standing();
        let holds = || backplane.may_run_tasks() && standing() == before;
        let hands_over = || {
            let may_take = |node| !declined.contains(node);
            server.is_draining() && backplane.other_nodes().iter().any(may_take)
        };
        let claim = OptionFuture::from(holds().then(|| entities.claim(id, false))).await;
        match claim {
            Some(Ok(Some(claim))) if hands_over() => {
                drop(claim);
                declined = backplane.other_nodes();
                sleep(TIME_TO_TAKE).await;
            }
            Some(Ok(Some(_claim))) => {
                log::info!("running the task {name} on this node");
                // A task that has returned keeps its claim, or another node would repeat it.
                let code = task.start(server.clone()).then(|()| pending());
                run_while(|| holds() && !hands_over(), code).await;
                log::info!("giving up the task {name}");
            }
            Some(Ok(None)) => {
                declined.clear();
                entities.clone().free_if_orphaned(id).await;
            }
            Some(Err(_)) | None => {}
        }
        sleep(CLAIM_INTERVAL).await;
    }
}

/// Checks `condition` before every step of `code`, and at intervals while `code` waits.
async fn run_while(condition: impl Fn() -> bool, code: impl Future<Output = ()>) {
    let (mut code, mut checks) = (pin!(code), interval(CLAIM_INTERVAL));
    poll_fn(|cx| {
        while checks.poll_tick(cx).is_ready() {}
        if condition() {
            code.as_mut().poll(cx)
        } else {
            Poll::Ready(())
        }
    })
    .await;
}
