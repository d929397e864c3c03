//! The row `matches`: examples/arena.rs beside the same game on Colyseus.

use std::time::Duration;

use anyhow::Result;

use crate::{
    compare::{Bench, Figures},
    load::MIB,
    rig::{Rig, Side},
    work::{
        matches::{Matches, PLAYERS},
        percentile,
    },
};

const MATCHES: usize = 100;
/// Long enough for Bun's JIT.
const REHEARSAL: Duration = Duration::from_secs(6);
const MEASURED: Duration = Duration::from_secs(10);

const UNSAVED: [&str; 5] = [
    "100 matches: CPU, % of the core",
    "Matches on a core, at that rate",
    "100 matches: MiB",
    "Bytes a second to a player",
    "p99 ms that a tick is late",
];
const SAVED: [&str; 5] = [
    "With a checkpoint: CPU, % of the core",
    "With a checkpoint: matches on a core",
    "With a checkpoint: MiB",
    "With a checkpoint: bytes a second to a player",
    "With a checkpoint: p99 ms that a tick is late",
];

/// Colyseus and the floor save nothing, so they have only the first five figures.
pub async fn figures(bench: &Bench<'_>, side: Side) -> Result<Figures> {
    let mut figures = Vec::from_iter(
        UNSAVED
            .into_iter()
            .zip(measure(bench.rig, side, false).await?),
    );
    if !matches!(side, Side::Colyseus | Side::Floor) {
        figures.extend(SAVED.into_iter().zip(measure(bench.rig, side, true).await?));
    }
    Ok(figures)
}

async fn measure(rig: &Rig, side: Side, is_saved: bool) -> Result<[f64; 5]> {
    let (server, count) = (rig.arena(side).await?, rig.options.scaled(MATCHES));
    let mut matches = Matches::set_up(server.endpoint, count, is_saved).await?;
    matches.play_for(REHEARSAL).await?;

    let (before, began) = (server.process.cpu()?, tokio::time::Instant::now());
    let received = matches.play_for(MEASURED).await?;
    let busy = (server.process.cpu()? - before).div_duration_f64(began.elapsed());
    let player_seconds = (count * PLAYERS) as f64 * MEASURED.as_secs_f64();
    Ok([
        100.0 * busy,
        count as f64 / busy,
        server.process.rss()? / MIB,
        received.bytes as f64 / player_seconds,
        percentile(99, received.lateness),
    ])
}
