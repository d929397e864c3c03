//! Counters in rooms that survive their process. `bench/run saved` measures this server.
//!
//! Run it with `cargo run --example counters -- --dev`.

use std::time::Duration;

use oneseat::{Config, Connection, Entity, EntityId, Hub, HubError, Members, Methods};
use oneseat::{SavedEntity, Server, ServerError, UserId};
use serde::{Deserialize, Serialize};

struct Counters;

#[derive(Serialize)]
enum Event {
    Counted(u64),
    Lost,
}

impl Hub for Counters {
    const NAME: &str = "CountersHub";
    const PATH: &str = "/counters";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("Open", Self::open::<true>)
            .add("Count", Self::count::<true>)
            .add("OpenUnsaved", Self::open::<false>)
            .add("CountUnsaved", Self::count::<false>);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl Counters {
    async fn open<const SAVED: bool>(
        &mut self,
        me: &Connection<Self>,
        name: String,
    ) -> Result<EntityId, HubError> {
        let mut opened = EntityId(0);
        let counter = |id| {
            opened = id;
            Counter::<SAVED> { name, count: 0 }
        };
        me.create(counter, ()).await?;
        Ok(opened)
    }

    async fn count<const SAVED: bool>(
        &mut self,
        me: &Connection<Self>,
        room: EntityId,
    ) -> Result<u64, HubError> {
        let count = me.ask::<Counter<SAVED>>(room, ()).await?;
        count.ok_or_else(|| HubError::new("There is no such room."))
    }
}

#[derive(Serialize, Deserialize)]
struct Counter<const SAVED: bool> {
    name: String,
    count: u64,
}

impl<const SAVED: bool> Entity for Counter<SAVED> {
    const KIND: &str = if SAVED { "counter" } else { "unsaved" };
    type Hub = Counters;
    type Command = ();
    type Reply = u64;

    /// Whoever counts joins the room.
    fn handle(
        &mut self,
        caller: &UserId,
        (): (),
        members: &mut Members<'_, Counters>,
    ) -> Result<u64, HubError> {
        if !members.contains(caller) {
            members.admit_caller(Event::Lost);
        }
        self.count += 1;
        members.send_all(Event::Counted(self.count));
        Ok(self.count)
    }

    fn hold_time(&self) -> Duration {
        Duration::from_secs(120)
    }
}

impl SavedEntity for Counter<true> {
    type State = Self;

    fn state(&self) -> &Self {
        self
    }

    fn restore(state: Self, (): &()) -> Self {
        state
    }
}

fn main() -> Result<(), ServerError> {
    let config: Config = oneseat::cli::parse();
    let server = Server::new(config).hub::<Counters>(());
    server.saved::<Counter<true>>().run()
}
