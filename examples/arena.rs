//! Matches of eight players at 20 ticks a second, with a view for each. The benchmark's row
//! `matches` measures this server beside the same game in `bench/colyseus`.
//!
//! Run it with `cargo run --example arena -- --dev`.

use std::collections::BTreeMap;
use std::time::Duration;

use oneseat::{Config, Connection, Entity, EntityId, Hub, HubError, Members, Methods};
use oneseat::{SavedEntity, Server, ServerError, UserId};
use serde::{Deserialize, Serialize};

const SIZE: i32 = 1000;
const SPEED: i32 = 7;
const SIGHT: i32 = 450;

/// A connection's match, and whether that is saved.
struct Arena(Option<(EntityId, bool)>);

#[derive(Serialize)]
enum Event {
    Lost,
}

impl Hub for Arena {
    const NAME: &str = "ArenaHub";
    const PATH: &str = "/arena";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("Open", Self::open::<false>)
            .add("OpenSaved", Self::open::<true>)
            .add("Join", Self::join::<false>)
            .add("JoinSaved", Self::join::<true>)
            .add("Steer", Self::steer)
            .add("Confirm", Self::confirm);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self(None))
    }
}

impl Arena {
    async fn open<const SAVED: bool>(&mut self, me: &Connection<Self>) -> Result<(), HubError> {
        let make = |id| {
            self.0 = Some((id, SAVED));
            Match::<SAVED>::default()
        };
        me.create(make, Command::Join).await
    }

    async fn join<const SAVED: bool>(
        &mut self,
        me: &Connection<Self>,
        id: EntityId,
    ) -> Result<(), HubError> {
        self.0 = Some((id, SAVED));
        let joined = me.ask::<Match<SAVED>>(id, Command::Join).await?;
        joined.ok_or_else(|| HubError::new("There is no such match."))
    }

    async fn steer(&mut self, me: &Connection<Self>, x: i8, y: i8) -> Result<(), HubError> {
        match self.joined()? {
            (id, true) => me.tell::<Match<true>>(id, Command::Steer(x, y)),
            (id, false) => me.tell::<Match<false>>(id, Command::Steer(x, y)),
        }
    }

    /// Fails unless the match has had this many of the player's inputs.
    async fn confirm(&mut self, me: &Connection<Self>, inputs: u32) -> Result<(), HubError> {
        let confirmed = match self.joined()? {
            (id, true) => me.ask::<Match<true>>(id, Command::Confirm(inputs)).await,
            (id, false) => me.ask::<Match<false>>(id, Command::Confirm(inputs)).await,
        };
        confirmed?.ok_or_else(|| HubError::new("The match is over."))
    }

    fn joined(&self) -> Result<(EntityId, bool), HubError> {
        self.0.ok_or_else(|| HubError::new("Join a match first."))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Match<const SAVED: bool> {
    players: Vec<Player>,
}

#[derive(Serialize, Deserialize)]
struct Player {
    user: UserId,
    at: Place,
    heading: (i8, i8),
    energy: u8,
    inputs: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    x: i32,
    y: i32,
}

#[derive(Serialize, Deserialize)]
enum Command {
    Join,
    Steer(i8, i8),
    Confirm(u32),
}

/// A player's own energy, and the players in sight by their number.
#[derive(Serialize)]
struct Sight {
    energy: u8,
    players: BTreeMap<usize, Place>,
}

impl<const SAVED: bool> Entity for Match<SAVED> {
    const KIND: &str = if SAVED { "match" } else { "unsaved" };
    type Hub = Arena;
    type Command = Command;
    type Reply = ();

    fn handle(
        &mut self,
        user: &UserId,
        command: Command,
        members: &mut Members<'_, Arena>,
    ) -> Result<(), HubError> {
        let number = self.players.len() as i32;
        let player = self.players.iter_mut().find(|it| it.user == *user);
        match (command, player) {
            (Command::Join, None) if number < 8 => {
                let (x, y) = (125 + 250 * (number % 4), 250 + 500 * (number / 4));
                self.players.push(Player {
                    user: user.clone(),
                    at: Place { x, y },
                    heading: (0, 0),
                    energy: 0,
                    inputs: 0,
                });
                members.admit_caller(Event::Lost);
            }
            (Command::Steer(x, y), Some(player)) => {
                player.heading = (x.signum(), y.signum());
                player.inputs += 1;
            }
            (Command::Confirm(inputs), Some(player)) if inputs == player.inputs => {}
            _ => return Err(HubError::new("That does not fit this match.")),
        }
        Ok(())
    }

    fn tick_interval(&self) -> Option<Duration> {
        Some(Duration::from_millis(50))
    }

    fn tick(&mut self, _: &mut Members<'_, Arena>) {
        for player in &mut self.players {
            let step = |from: i32, heading: i8| (from + SPEED * i32::from(heading)).clamp(0, SIZE);
            player.at.x = step(player.at.x, player.heading.0);
            player.at.y = step(player.at.y, player.heading.1);
            player.energy = (player.energy + 1) % 100;
        }
    }

    fn view(&self, user: &UserId) -> impl Serialize {
        let me = self.players.iter().find(|it| it.user == *user)?;
        let sees = |at: &Place| (at.x - me.at.x).pow(2) + (at.y - me.at.y).pow(2) <= SIGHT.pow(2);
        let places = self.players.iter().map(|it| it.at).enumerate();
        Some(Sight {
            energy: me.energy,
            players: places.filter(|(_, at)| sees(at)).collect(),
        })
    }
}

impl SavedEntity for Match<true> {
    type State = Self;
    const CHECKPOINT: Duration = Duration::from_secs(1);

    fn state(&self) -> &Self {
        self
    }

    fn restore(state: Self, (): &()) -> Self {
        state
    }
}

fn main() -> Result<(), ServerError> {
    let config: Config = oneseat::cli::parse();
    let server = Server::new(config).hub::<Arena>(());
    server.saved::<Match<true>>().run()
}
