//! Players who stream frame bundles to their watchers.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep_until};

use super::{concurrently, crowd::STORM, together};
use crate::{
    client::{
        Connection, Endpoint, Hub, Instance,
        game::{self, Bundle, NO_SCORE_TOKEN, USUAL_FRAMES},
    },
    tokens::Account,
};

/// How a player sends: `bundles` at once, and again when `interval` has passed and every watcher
/// has them all.
#[derive(Clone, Copy)]
pub struct Pace {
    pub bundles: u64,
    pub frames: usize,
    pub interval: Duration,
}

impl Pace {
    pub const GAME: Self = Self {
        bundles: 1,
        frames: USUAL_FRAMES,
        interval: Duration::from_millis(200),
    };

    /// The interval only keeps a player under oneseat's default of 500 calls a second.
    pub const SATURATED: Self = Self {
        bundles: 32,
        frames: USUAL_FRAMES,
        interval: Duration::from_millis(72),
    };
}

#[derive(Default)]
pub struct Delivered {
    /// Bundles that watchers received.
    pub count: usize,
    /// For each sending, how long it took to reach the last watcher.
    pub latencies: Vec<Duration>,
}

/// Players, each with an audience of their own.
pub struct Relay(Vec<Play>);

impl Relay {
    /// Makes as many plays with `watchers` watchers as there are accounts for. `players` and
    /// `audience` may be different nodes.
    pub async fn set_up(
        players: Endpoint,
        audience: Endpoint,
        accounts: &[Account],
        watchers: usize,
    ) -> Result<Self> {
        let mut plays = Vec::new();
        for cast in accounts.chunks_exact(1 + watchers) {
            let player = &cast[0];
            let mut connection = Instance::new(players, player)
                .connect(Hub::Spectator)
                .await?;
            let begin = (NO_SCORE_TOKEN, game::playing(players.protocol));
            connection.call("BeginPlaySessionV2", begin).await?;

            let watching = cast[1..]
                .iter()
                .map(|account| watch(audience, account, player));
            plays.push(Play {
                user: player.user,
                player: connection,
                watchers: concurrently(STORM, watching).await?,
                sent: 0,
            });
        }
        Ok(Self(plays))
    }

    pub async fn stream_for(&mut self, pace: Pace, window: Duration) -> Result<Delivered> {
        let end = Instant::now() + window;
        self.stream_while(pace, |due| due < end).await
    }

    /// `go_on` is asked before each sending, with the time at which it is due.
    pub async fn stream_while(
        &mut self,
        pace: Pace,
        go_on: impl Fn(Instant) -> bool,
    ) -> Result<Delivered> {
        // Real players do not send in step.
        let start = Instant::now();
        let stagger = pace.interval / self.0.len() as u32;
        let plays = (0..).zip(&mut self.0);
        let streams = plays.map(|(turn, play)| play.stream(pace, start + stagger * turn, &go_on));

        let mut total = Delivered::default();
        for delivered in together(streams).await? {
            total.count += delivered.count;
            total.latencies.extend(delivered.latencies);
        }
        Ok(total)
    }
}

pub async fn watch(endpoint: Endpoint, account: &Account, player: &Account) -> Result<Connection> {
    let mut watcher = Instance::new(endpoint, account)
        .connect(Hub::Spectator)
        .await?;
    watcher.call("StartWatchingUser", [player.user]).await?;
    Ok(watcher)
}

struct Play {
    user: u64,
    player: Connection,
    watchers: Vec<Connection>,
    sent: u64,
}

impl Play {
    async fn stream(
        &mut self,
        pace: Pace,
        mut due: Instant,
        go_on: &impl Fn(Instant) -> bool,
    ) -> Result<Delivered> {
        let mut delivered = Delivered::default();
        while go_on(due) {
            sleep_until(due).await;
            let sent = Instant::now();
            self.deliver(pace).await?;
            delivered.count += pace.bundles as usize * self.watchers.len();
            delivered.latencies.push(sent.elapsed());
            // Catching up on missed turns would break the limit on calls.
            due = Instant::now().max(due + pace.interval);
        }
        Ok(delivered)
    }

    /// Sends one turn's bundles, and checks that every watcher gets each, whole and in order.
    async fn deliver(&mut self, pace: Pace) -> Result<()> {
        let (user, protocol) = (self.user, self.player.protocol);
        let serials = self.sent..self.sent + pace.bundles;
        self.sent = serials.end;

        let call = |serial| {
            let arguments = (NO_SCORE_TOKEN, Bundle::new(serial, pace.frames));
            protocol.call(None, "SendFrameDataV2", arguments)
        };
        let calls: Vec<_> = serials.clone().map(call).collect();
        self.player.send(&calls.concat()).await?;

        let receive = async |watcher: &mut Connection| {
            for serial in serials.clone() {
                let event = watcher.event("UserSentFrames").await?;
                ensure!(
                    game::relayed(watcher.protocol, &event) == Some((user, serial)),
                    "bundle {serial} of user {user} was due, but this came: {:?}",
                    event.arguments
                );
            }
            Ok(())
        };
        tokio::select! {
            received = together(self.watchers.iter_mut().map(receive)) => received.map(drop),
            cause = self.player.end() => Err(cause.context("a player was disconnected")),
        }
    }
}
