//! Adds users to a room's chat channel and removes them, in order and in the background.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Rooms;
use crate::ServerHandle;
use crate::osu::web::interop::{Interop, InteropError};

/// How many requests may wait on one server. Further ones are dropped.
pub(super) const QUEUE: usize = 16_384;
/// How long a request is tried, its wait for earlier ones included.
const PATIENCE: Duration = Duration::from_mins(2);
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Chat {
    room: u64,
    interop: Interop,
    queue: Arc<Semaphore>,
    server: ServerHandle,
    /// The latest request, which the next one waits for.
    latest: Mutex<Option<JoinHandle<()>>>,
}

impl Chat {
    pub fn new(rooms: &Rooms, room: u64, server: &ServerHandle) -> Self {
        Self {
            room,
            interop: rooms.interop.clone(),
            queue: rooms.chat_queue.clone(),
            server: server.clone(),
            latest: Mutex::default(),
        }
    }

    pub fn join(&self, user: i32, password: &str) {
        self.send(Method::PUT, user, Some(json!({ "password": password })));
    }

    pub fn leave(&self, user: i32) {
        self.send(Method::DELETE, user, None);
    }

    fn send(&self, method: Method, user: i32, body: Option<Value>) {
        let route = format!("multiplayer/rooms/{}/users/{user}", self.room);
        let Ok(permit) = self.queue.clone().try_acquire_owned() else {
            return log::warn!("dropped {method} {route}: too many requests wait for osu-web");
        };
        let (interop, work) = (self.interop.clone(), self.server.hold_drain());
        let mut latest = self.latest.lock();
        let previous = latest.take();
        *latest = Some(actix::spawn(async move {
            let _held = (permit, work);
            let tries = async {
                if let Some(previous) = previous {
                    let _ = previous.await;
                }
                loop {
                    match interop.request(method.clone(), &route, body.as_ref()).await {
                        Err(InteropError::Unavailable(_)) => sleep(PAUSE).await,
                        outcome => return outcome,
                    }
                }
            };
            match timeout(PATIENCE, tries).await {
                Ok(Ok(_)) => {}
                Ok(Err(error)) => log::warn!("{method} {route} failed: {error}"),
                Err(_) => log::warn!("gave up {method} {route}: osu-web is unavailable"),
            }
        }));
    }
}
