//! A node's tasks, kept apart from the others' so that they can be stopped as a process can.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::watch;
use tokio::task::{JoinHandle, LocalSet, spawn_local};

/// Gives a run a runtime of its own, which counts its tasks. A [`Process`] there cannot freeze.
pub fn on_paused_clock<T>(run: impl Future<Output = T>) -> T {
    let runtime = paused().build_local(LocalOptions::default());
    runtime.unwrap().block_on(run)
}

/// As [`on_paused_clock`], where a [`Process`] can freeze but tasks are not counted.
pub fn with_processes<T>(run: impl Future<Output = T>) -> T {
    LocalSet::new().block_on(&paused().build().unwrap(), run)
}

fn paused() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_all().start_paused(true);
    builder
}

pub struct Process {
    tasks: Rc<LocalSet>,
    frozen: watch::Sender<bool>,
    driver: JoinHandle<()>,
}

impl Process {
    pub fn new() -> Self {
        let (tasks, frozen) = (Rc::new(LocalSet::new()), watch::Sender::new(false));
        let (driven, mut is_frozen) = (tasks.clone(), frozen.subscribe());
        let driver = spawn_local(async move {
            while is_frozen.wait_for(|it| !it).await.is_ok() {
                tokio::select! {
                    biased;
                    _ = is_frozen.wait_for(|it| *it) => {}
                    () = driven.run_until(pending()) => {}
                }
            }
        });
        Self {
            tasks,
            frozen,
            driver,
        }
    }

    /// Runs `work` as a part of this process, which gets the tasks that it spawns.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut work = poll_fn(|context| {
            let _inside = self.tasks.enter();
            work.as_mut().poll(context)
        });
        let mut is_frozen = self.frozen.subscribe();
        loop {
            self.thawed().await;
            tokio::select! {
                biased;
                _ = is_frozen.wait_for(|it| *it) => {}
                done = &mut work => return done,
            }
        }
    }

    /// As SIGSTOP and SIGCONT do. The clock goes on meanwhile.
    pub fn set_frozen(&self, is_frozen: bool) {
        self.frozen.send_replace(is_frozen);
    }

    pub async fn thawed(&self) {
        let _ = self.frozen.subscribe().wait_for(|it| !it).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
