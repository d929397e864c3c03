//! A node's tasks, kept apart from the others' so that they can be stopped as a process can.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::Notify;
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
    shared: Rc<Shared>,
    driver: JoinHandle<()>,
}

/// Not a `watch` channel, which wakes its receivers in a random order.
struct Shared {
    tasks: LocalSet,
    state: Cell<State>,
    changed: Notify,
}

/// The clock goes on whatever the state is.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    /// As after SIGSTOP.
    Frozen,
    /// None of its code runs again, not even to clean up.
    Killed,
}

impl Shared {
    async fn until(&self, wanted: impl Fn(State) -> bool) {
        while !wanted(self.state.get()) {
            self.changed.notified().await;
        }
    }

    async fn while_running<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.until(|it| it == State::Running).await;
            tokio::select! {
                biased;
                () = self.until(|it| it != State::Running) => {}
                done = &mut work => return done,
            }
        }
    }
}

impl Process {
    pub fn new() -> Self {
        let shared = Rc::new(Shared {
            tasks: LocalSet::new(),
            state: Cell::new(State::Running),
            changed: Notify::new(),
        });
        let it = shared.clone();
        let driver =
            spawn_local(async move { it.while_running(it.tasks.run_until(pending())).await });
        Self { shared, driver }
    }

    /// Runs `work` as a part of this process, which gets the tasks that it spawns.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let inside = poll_fn(|context| {
            let _inside = self.shared.tasks.enter();
            work.as_mut().poll(context)
        });
        self.shared.while_running(inside).await
    }

    pub fn set(&self, state: State) {
        if self.shared.state.get() != State::Killed {
            self.shared.state.set(state);
            self.shared.changed.notify_waiters();
        }
    }

    pub async fn thawed(&self) {
        self.shared.until(|it| it == State::Running).await;
    }

    /// Gives up on `work` when the process is killed, as its client does when the socket is reset.
    pub async fn unless_killed(&self, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.shared.until(|it| it == State::Killed) => {}
            () = work => {}
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
