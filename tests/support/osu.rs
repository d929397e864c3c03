//! What the tests of the metadata and spectator hubs share.

use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use oneseat::osu::{self, Answer, Backend, Beatmap, Relations, User, World};
use oneseat::testing::{Client, TestServer};
use oneseat::{Config, Server};
use serde::Serialize;
use serde_json::{Value, json};

/// A backend that a test can change while the server runs.
#[derive(Clone)]
pub struct Website(Arc<Mutex<Behaviour>>);

enum Behaviour {
    Answer(World),
    Fail,
    Hang,
}

impl Website {
    pub fn answer_from(&self, world: &str) {
        *self.0.lock().unwrap() = Behaviour::Answer(world.parse().unwrap());
    }

    pub fn fail(&self) {
        *self.0.lock().unwrap() = Behaviour::Fail;
    }

    pub fn hang(&self) {
        *self.0.lock().unwrap() = Behaviour::Hang;
    }

    fn ask<T: 'static>(&self, question: impl Fn(&World) -> Answer<'_, T>) -> Answer<'static, T> {
        match &*self.0.lock().unwrap() {
            Behaviour::Answer(world) => Box::pin(ready(question(world).now_or_never().unwrap())),
            Behaviour::Fail => Box::pin(ready(Err("the database is down".into()))),
            Behaviour::Hang => Box::pin(pending()),
        }
    }
}

impl Backend for Website {
    fn user(&self, id: i32) -> Answer<'_, Option<User>> {
        self.ask(|world| world.user(id))
    }

    fn relations(&self, id: i32) -> Answer<'_, Relations> {
        self.ask(|world| world.relations(id))
    }

    fn beatmap(&self, id: i32) -> Answer<'_, Option<Beatmap>> {
        self.ask(|world| world.beatmap(id))
    }
}

/// Starts the hubs in the world that this text describes.
pub async fn start_in(world: &str) -> (TestServer, Website) {
    let behaviour = Behaviour::Answer(world.parse().unwrap());
    let website = Website(Arc::new(behaviour.into()));
    let server = osu::add_hubs(Server::new(Config::default()), website.clone());
    (TestServer::start(server).await, website)
}

/// Starts the hubs in an open world.
pub async fn start() -> TestServer {
    start_in("").await.0
}

/// Takes a client's events, each as `[target, arguments…]`.
pub async fn events(client: &mut Client) -> Vec<Value> {
    let events = client.take_events().await;
    let flatten = |event: &oneseat::testing::Event| {
        Value::Array([vec![json!(event.target())], event.arguments()].concat())
    };
    events.iter().map(flatten).collect()
}

/// Makes a call that must fail, and gives what follows the sentence that all failures share.
pub async fn refusal(client: &mut Client, method: &str, arguments: impl Serialize) -> String {
    let error = client.call::<()>(method, arguments).await.unwrap_err();
    let shared = format!("An unexpected error occurred invoking '{method}' on the server.");
    let reason = error
        .strip_prefix(&shared)
        .unwrap_or_else(|| panic!("{error}"));
    reason.trim_start().to_owned()
}

/// A target and its arguments, as they stand in a MessagePack invocation.
fn packed_call(target: &str, arguments: &[&[u8]]) -> Vec<u8> {
    let (name, list) = (0xa0 + target.len() as u8, 0x90 + arguments.len() as u8);
    [&[name], target.as_bytes(), &[list], &arguments.concat()].concat()
}

/// Sends arguments that were encoded by hand, as the game does: with no invocation id.
pub fn send_packed(client: &mut Client, method: &str, arguments: &[&[u8]]) {
    let body = [b"\x95\x01\x80\xc0", &packed_call(method, arguments)[..]].concat();
    let length = match body.len() {
        short @ ..0x80 => vec![short as u8],
        long => vec![long as u8 | 0x80, (long >> 7) as u8],
    };
    client.send_bytes(&[length, body].concat());
}

/// Since the last time, the client has received an event with exactly these bytes as arguments.
pub async fn expect_packed(client: &mut Client, target: &str, arguments: &[&[u8]]) {
    let (received, event) = (client.take_bytes().await, packed_call(target, arguments));
    let found = received.windows(event.len()).any(|bytes| bytes == event);
    assert!(found, "expected {event:02x?} in {received:02x?}");
}
