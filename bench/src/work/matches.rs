//! Matches in which every player steers 20 times a second, and gets the changes of their view.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep_until};

use super::together;
use crate::{
    client::{Connection, Endpoint, Instance, Writer},
    tokens::Account,
};

pub const PLAYERS: usize = 8;
pub const TICK: Duration = Duration::from_millis(50);
/// A player turns after this many inputs.
const TURN_EVERY: u32 = 20;

pub struct Matches {
    players: Vec<Connection>,
    /// How many inputs each player has sent.
    inputs: u32,
}

/// What all players together have received.
#[derive(Default)]
pub struct Received {
    pub bytes: usize,
    /// For each update, by how much it came more than a tick after the one before.
    pub lateness: Vec<Duration>,
}

impl Matches {
    /// One player comes at a time, so the matches do not tick in step.
    pub async fn set_up(endpoint: Endpoint, count: usize, is_saved: bool) -> Result<Self> {
        let (mut players, mut last_match) = (Vec::new(), 0);
        for index in 0..count * PLAYERS {
            let game = Instance::new(endpoint, &Account::with_secret(1 + index as u64));
            let open_match = (index % PLAYERS > 0).then_some(last_match);
            let player;
            (player, last_match) = game.enter_match(open_match, is_saved).await?;
            players.push(player);
        }
        Ok(Self { players, inputs: 0 })
    }

    /// Fails if an input is lost, or if a player misses over a tenth of the ticks.
    pub async fn play_for(&mut self, time: Duration) -> Result<Received> {
        let (ticks, start) = (time.div_duration_f64(TICK) as u32, Instant::now());
        let writers = Vec::from_iter(self.players.iter().map(Connection::writer));
        let inputs = self.inputs..self.inputs + ticks;
        self.inputs = inputs.end;
        let total = self.inputs;

        let watch = async |player: &mut Connection| {
            let before = player.received;
            let (mut last, mut lateness) = (None::<Instant>, Vec::new());
            while last.is_none_or(|last| last < start + time) {
                player.event("Patch").await?;
                let now = Instant::now();
                let gap = last.replace(now).map(|last| now - last);
                lateness.extend(gap.map(|gap| gap.saturating_sub(TICK)));
            }
            let updates = lateness.len() as u32;
            ensure!(
                10 * updates >= 9 * ticks,
                "{updates} updates in {ticks} ticks"
            );
            Ok((player.received - before, lateness))
        };
        let watching = together(self.players.iter_mut().map(watch));
        let ((), watched) = tokio::try_join!(steer(&writers, inputs, start), watching)?;
        let confirm = async |player: &mut Connection| player.call("Confirm", [total]).await;
        together(self.players.iter_mut().map(confirm)).await?;

        let mut received = Received::default();
        for (bytes, lateness) in watched {
            received.bytes += bytes;
            received.lateness.extend(lateness);
        }
        Ok(received)
    }
}

/// The players take turns, evenly over each tick.
async fn steer(players: &[Writer], inputs: std::ops::Range<u32>, start: Instant) -> Result<()> {
    let mut due = start;
    for input in inputs {
        for (player, writer) in (0..).zip(players) {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            due += TICK / players.len() as u32;
            writer.call(None, "Steer", heading(player, input)).await?;
        }
    }
    Ok(())
}

/// One of the four diagonals, which is the same on every side.
fn heading(player: u32, input: u32) -> [i8; 2] {
    let hash = (player * 1009 + input / TURN_EVERY).wrapping_mul(0x9e37_79b9);
    [30, 31].map(|bit| if hash >> bit & 1 == 0 { -1 } else { 1 })
}
