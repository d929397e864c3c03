//! Lanterns: gather gems in the dark for a minute. Gems make you glow, and a rival steals one by touch.
//!
//! Run `cargo run --example lanterns -- --dev`, and open <http://localhost:8080>.

mod cave;
#[path = "../common/mod.rs"]
mod common;
mod queue;
#[cfg(test)]
mod tests;

use oneseat::{Config, Connection, EntityId, Hub, HubError, Members, Methods, Server};
use serde::Serialize;
use ts_rs::TS;

use self::cave::{Cave, Command};
use self::queue::Queue;

struct Lanterns;

type Players<'a> = Members<'a, Lanterns>;

#[derive(Serialize, TS)]
enum Event {
    Lost,
}

impl Hub for Lanterns {
    const NAME: &str = "LanternsHub";
    const PATH: &str = "/lanterns";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        let mut methods = methods.typed();
        methods
            .add("Play", Self::play)
            .add("Watch", Self::watch)
            .add("Steer", Self::steer);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl Lanterns {
    async fn play(&mut self, me: &Connection<Self>) -> Result<(), HubError> {
        if me.seat_of::<Cave>().await.is_some() {
            return Err(HubError::new("You are in a cave already."));
        }
        me.ask_or_create(EntityId::named("queue"), || Queue(None), ())
            .await
    }

    async fn watch(&mut self, me: &Connection<Self>) -> Result<(), HubError> {
        let none = || HubError::new("Nobody is playing.");
        let caves = me.server().list::<Cave>(None, 1).await.entities;
        let cave = caves.first().ok_or_else(none)?.id;
        me.ask::<Cave>(cave, Command::Watch).await?.ok_or_else(none)
    }

    async fn steer(
        &mut self,
        me: &Connection<Self>,
        cave: EntityId,
        x: i32,
        y: i32,
    ) -> Result<(), HubError> {
        me.tell::<Cave>(cave, Command::Steer([x, y]))
    }
}

fn server(config: Config) -> Server {
    let (page, script) = (
        include_str!("page/index.html"),
        include_str!("page/game.js"),
    );
    let server = Server::new(config).hub::<Lanterns>(());
    let server = server.routes(move |routes| common::serve_page(routes, page, script));
    server.saved::<Cave>()
}

#[actix::main]
async fn main() -> Result<(), oneseat::ServerError> {
    let server = server(oneseat::cli::parse()).bind().await?;
    println!("Play at http://{}", server.address());
    server.run().await
}
