//! Background tasks: on every node, or on one node of the cluster.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use tokio::time::{interval, sleep};

use super::Server;
use crate::hub::ServerHandle;
use crate::rules::ids::EntityId;
use crate::telemetry::panic_message;

const RESTART_DELAY: Duration = Duration::from_secs(1);
/// How often a node tries to claim a cluster task, and checks that it may keep one.
const CLAIM_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Task {
    name: &'static str,
    /// Runs the task on this thread until the server has finished.
    pub spawn: Box<dyn FnOnce(ServerHandle) + Send>,
}

impl Server {
    /// Runs `task` on this node, from when it starts serving until it exits. If the task panics,
    /// that is logged under `name`, and it starts again a second later.
    ///
    /// A task shares its thread with connections, so it must not block.
    pub fn task(
        mut self,
        name: &'static str,
        task: impl AsyncFn(ServerHandle) + Send + 'static,
    ) -> Self {
        let spawn = Box::new(move |server: ServerHandle| {
            let finished = server.context.env.shutdown.finished.clone();
            actix::spawn(finished.run_until_cancelled_owned(run(name, task, server)));
        });
        self.tasks.push(Task { name, spawn });
        self
    }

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

/// Runs a task until it returns, and starts it again after a panic.
async fn run(name: &str, task: impl AsyncFn(ServerHandle), server: ServerHandle) {
    while let Err(panic) = AssertUnwindSafe(task(server.clone())).catch_unwind().await {
        let message = panic_message(&*panic);
        log::error!("the task {name} panicked, and will start again: {message}");
        sleep(RESTART_DELAY).await;
    }
}

/// Runs a task whenever this node can claim its name.
///
/// One node that is not draining claims a second name, as the standby. A draining node keeps the
/// task until there is one.
async fn run_when_claimed(name: &str, task: &impl AsyncFn(ServerHandle), server: &ServerHandle) {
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
                let code = task(server.clone()).then(|()| pending());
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
