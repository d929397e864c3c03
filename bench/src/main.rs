//! Measures oneseat beside ASP.NET Core SignalR, Centrifuge, Colyseus and a bare epoll loop, and
//! checks it under hostile load. `bench/run` builds what this needs, and docs/performance.md gives
//! the method.

mod client;
mod compare;
mod evening;
mod floor;
mod friends;
mod load;
mod matches;
mod osu_web;
mod overload;
mod process;
mod redis;
mod report;
mod rig;
mod saved;
mod scaling;
mod tokens;
mod visits;
mod work;
mod world;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Measures oneseat beside ASP.NET Core SignalR, Centrifuge and Colyseus.
#[derive(Parser)]
#[command(bin_name = "bench/run", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    plan: compare::Plan,
    #[command(flatten)]
    rig: rig::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Check oneseat under hostile load
    Load {
        /// [default: all]
        scenarios: Vec<load::Scenario>,
        #[command(flatten)]
        rig: rig::Options,
    },
    /// Measure 5,000 logins on --osu-web, against a real MySQL
    OsuWeb {
        #[command(flatten)]
        rig: rig::Options,
    },
    /// Measure saved rooms on Redis and SQLite. The server is a build of examples/counters.rs
    Saved {
        #[command(flatten)]
        rig: rig::Options,
    },
    /// Be the floor, as the comparison asks of its own binary
    #[command(hide = true)]
    Floor,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.command {
        None => generate(compare::run(&rig::Rig::new(cli.rig)?, &cli.plan)),
        Some(Command::Load { scenarios, rig }) => {
            generate(load::run(&rig::Rig::new(rig)?, &scenarios))
        }
        Some(Command::OsuWeb { rig }) => generate(osu_web::run(&rig::Rig::new(rig)?)),
        Some(Command::Saved { rig }) => generate(saved::run(&rig::Rig::new(rig)?)),
        Some(Command::Floor) => floor::serve(),
    }
}

/// All connections are polled by one task, which tokio would otherwise interrupt every 128 reads.
fn generate(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    runtime.block_on(tokio::task::unconstrained(work))
}
