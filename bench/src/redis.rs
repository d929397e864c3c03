//! A Redis or a Redis Cluster beside the generator, and what it says of its own work.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::{
    process::Process,
    rig::{Rig, TARGET, free_port},
};

const SLOTS: usize = 16_384;

/// One Redis, or the primaries of a Redis Cluster. Each has its URL.
pub struct Shards(Vec<(Process, String)>);

impl Shards {
    pub async fn start(rig: &Rig, count: usize) -> Result<Self> {
        if count == 1 {
            return Ok(Self(vec![rig.redis().await?]));
        }
        let mut shards = Self(Vec::new());
        for index in 0..count {
            let (port, bus) = (free_port()?, free_port()?.to_string());
            let file = format!("{TARGET}/shard-{index}.conf");
            // It is absent on the first run.
            let _ = fs::remove_file(&file);
            let flags = ["--cluster-enabled", "yes", "--cluster-port", &bus];
            let flags = [&flags[..], &["--cluster-config-file", &file]].concat();
            let (process, url) = (rig.redis_on(port, &flags).await?, url_of(port));
            let (first, next) = (index * SLOTS / count, (index + 1) * SLOTS / count);
            ask(&url, &format!("CLUSTER ADDSLOTSRANGE {first} {}", next - 1))?;
            for (_, other) in &shards.0 {
                ask(other, &format!("CLUSTER MEET 127.0.0.1 {port} {bus}"))?;
            }
            shards.0.push((process, url));
        }
        for (_, url) in &shards.0 {
            while !ask(url, "CLUSTER INFO")?.contains("cluster_state:ok") {
                sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(shards)
    }

    pub fn url(&self) -> &str {
        &self.0[0].1
    }

    /// Each shard's work since it started.
    pub fn statistics(&self) -> Result<Vec<Statistics>> {
        let read = |(process, url): &(Process, String)| {
            let info = ask(url, "INFO")?;
            let field = |name: &str| -> Result<f64> {
                let value = info.lines().find_map(|line| line.strip_prefix(name));
                let value = value.with_context(|| format!("INFO has no {name}"))?;
                Ok(value.parse()?)
            };
            Ok(Statistics {
                cpu: process.cpu()?.as_secs_f64(),
                commands: field("total_commands_processed:")?,
                memory: field("used_memory:")? / 1024.0,
            })
        };
        self.0.iter().map(read).collect()
    }

    pub fn work_since(&self, before: &[Statistics]) -> Result<Work> {
        let (mut work, mut most_commands) = (Work::default(), 0.0_f64);
        for (now, before) in self.statistics()?.iter().zip(before) {
            let (cpu, commands) = (now.cpu - before.cpu, now.commands - before.commands);
            work.cpu += cpu;
            work.commands += commands;
            work.memory += now.memory;
            work.growth += now.memory - before.memory;
            work.busiest_cpu = work.busiest_cpu.max(cpu);
            most_commands = most_commands.max(commands);
        }
        work.busiest_share = 100.0 * most_commands / work.commands;
        Ok(work)
    }
}

pub struct Statistics {
    cpu: f64,
    commands: f64,
    memory: f64,
}

/// Of all shards together. CPU is in seconds, and memory in KiB.
#[derive(Default)]
pub struct Work {
    pub cpu: f64,
    /// With those that scripts ran.
    pub commands: f64,
    pub memory: f64,
    pub growth: f64,
    pub busiest_cpu: f64,
    /// The greatest share of the commands that one shard had, in percent.
    pub busiest_share: f64,
}

pub fn url_of(port: u16) -> String {
    format!("redis://127.0.0.1:{port}")
}

fn ask(url: &str, command: &str) -> Result<String> {
    let mut cli = Command::new("redis-cli");
    let output = cli
        .args(["-e", "-u", url])
        .args(command.split(' '))
        .output();
    let output = output.context("running redis-cli")?;
    ensure!(
        output.status.success(),
        "Redis refused {command}: {output:?}"
    );
    Ok(String::from_utf8(output.stdout)?)
}
