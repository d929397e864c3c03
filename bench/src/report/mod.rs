//! Collects every run's figures, and writes their medians as Markdown and as a chart.

mod chart;
pub mod comparison;
mod table;

use std::{fs, path::Path};

use anyhow::Result;
pub use table::Table;

use crate::rig::TARGET;

pub const PEER: &str = "ASP.NET Core";
pub const CENTRIFUGE: &str = "Centrifuge";
pub const COLYSEUS: &str = "Colyseus";
pub const JSON: &str = "oneseat";
pub const MESSAGE_PACK: &str = "oneseat, MessagePack";
pub const RELEASE: &str = "The release";
pub const FLOOR: &str = "Floor";

pub struct Report {
    runs: u8,
    /// Printed above the tables.
    pub note: String,
    pub comparison: Table,
    pub matches: Table,
    pub cluster: Table,
    pub connections: Table,
    pub watchers: Table,
    pub storms: Table,
    pub redis: Table,
}

impl Report {
    pub fn new(runs: u8) -> Self {
        Self {
            runs,
            note: String::new(),
            comparison: Table::new("Side by side"),
            matches: Table::new("Matches"),
            cluster: Table::new("In a cluster"),
            connections: Table::new("Connections"),
            watchers: Table::new("Watchers of each player"),
            storms: Table::new("Users logging in at once, 4 workers"),
            redis: Table::new("Redis"),
        }
    }

    /// Prints the tables, and saves them with the chart and the single runs.
    pub fn publish(&self) -> Result<()> {
        let others = [
            &self.matches,
            &self.connections,
            &self.watchers,
            &self.storms,
            &self.redis,
        ];
        let mut sections = vec![
            format!("Medians of {} runs on {}.\n", self.runs, hardware()?),
            self.note.clone(),
            comparison::beside_peer(&self.comparison),
            comparison::beside_release(&self.comparison),
            self.cluster.markdown(),
            comparison::beside_release(&self.cluster),
        ];
        sections.extend(others.map(Table::markdown));
        sections.retain(|section| !section.is_empty());
        let markdown = sections.join("\n");
        println!("{markdown}");

        let runs = [&self.comparison, &self.cluster]
            .into_iter()
            .chain(others)
            .map(Table::runs);
        let directory = Path::new(TARGET).join("report");
        fs::create_dir_all(&directory)?;
        fs::write(directory.join("tables.md"), markdown)?;
        fs::write(directory.join("runs.tsv"), runs.collect::<String>())?;
        fs::write(
            directory.join("performance.svg"),
            chart::svg(&self.comparison),
        )?;
        eprintln!(
            "the tables, the chart and each run are in {}",
            directory.display()
        );
        Ok(())
    }
}

fn hardware() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split_once(": "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "{} cores of {}, Linux {}",
        cpus.lines()
            .filter(|line| line.starts_with("processor"))
            .count(),
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        kernel.trim()
    ))
}

/// About three significant digits.
fn rounded(value: f64) -> String {
    match value.abs() {
        0.0 | 100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
