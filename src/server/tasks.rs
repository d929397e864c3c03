//! Background tasks: on every node, or on one node of the cluster.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select};
use tokio::time::{interval, sleep};

use super::Server;
use crate::hub::ServerHandle;
use crate::rules::ids::EntityId;
use crate::telemetry::panic_message;

const RESTART_DELAY: Duration = Duration::from_secs(1);
/// How often a node tries to claim a cluster task, and checks that it may keep one.
const CLAIM_INTERVAL: Duration = Duration::from_millis(500);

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
    /// The task is dropped when its node loses Redis, or drains while another node does not. It
    /// then starts afresh on any node that has a task of this `name`, as it does if its node dies.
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

/// Runs a task whenever this node can claim its name.
///
/// One node that is not draining claims a second name, as the standby. A draining node keeps the
/// task until there is one.
async fn run_when_claimed(name: &str, task: &dyn TaskCode, server: &ServerHandle) {
    let backplane = &server.context.backplane;
    let entities = backplane.entities();
    let [id, standby_id] =
        ["task", "standby"].map(|role| EntityId::named(&format!("oneseat {role} {name}")));
    let is_relieved = async || server.is_draining() && entities.clone().is_held(standby_id).await;
    // A claim can be lost in any outage, and a node that was declared dead gets a new id.
    let standing = || (backplane.node_id(), backplane.lost_time());
    let mut standby = None;
    loop {
        let before = standing();
        let holds = || backplane.may_run_tasks() && standing() == before;
        standby.take_if(|(_, since)| *since != before || !holds() || server.is_draining());
        if holds() && !is_relieved().await {
            // After every failed claim `is_held` is asked first, since it frees a dead node's claim.
            if let Ok(Some(_claim)) = entities.claim(id, false).await {
                standby = None;
                log::info!("running the task {name} on this node");
                // A task that has returned keeps its claim, or another node would repeat it.
                let code = task.start(server.clone()).then(|()| pending());
                let relief = async {
                    while !is_relieved().await {
                        sleep(CLAIM_INTERVAL).await;
                    }
                };
                select(pin!(run_while(holds, code)), pin!(relief)).await;
                log::info!("giving up the task {name}");
            } else if entities.clone().is_held(id).await
                && standby.is_none()
                && !server.is_draining()
                && let Ok(Some(claim)) = entities.claim(standby_id, false).await
            {
                standby = Some((claim, before));
            }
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
