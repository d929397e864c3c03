//! The rows of the comparison, and its two tables: beside the peer, and beside the release.

use super::{JSON, PEER, RELEASE, Table, rounded};

pub const MEMORY_IDLE: &str = "KiB a connection, idle";
pub const MEMORY_AFTER_BURST: &str = "KiB a connection, after a burst";
pub const LOGIN: &str = "CPU µs a login";
pub const ONE_SOCKET_LOGIN: &str = "One socket a user: CPU µs a login";
pub const ONE_SOCKET_MEMORY: &str = "One socket a user: KiB";
pub const CALL: &str = "CPU µs a call";
pub const DELIVERY: &str = "CPU µs a delivery, 5 a second";
pub const DELIVERY_SATURATED: &str = "CPU µs a delivery, saturated";
pub const NOTICE: &str = "p99 ms to the notice, 5 a second";
pub const NOTICE_SATURATED: &str = "p99 ms to the notice, saturated";
pub const START: &str = "ms from start to first handshake";
pub const PRESENCE_CPU: &str = "Presence: CPU, % of the core";
pub const PRESENCE_DELIVERY: &str = "Presence: CPU µs a delivery";
pub const PRESENCE_DELAY: &str = "Presence: p99 ms to a watcher";
pub const EVENING_CPU: &str = "Evening: CPU, % of the core";
pub const EVENING_MEMORY: &str = "Evening: MiB";
pub const EVENING_GROWTH: &str = "Evening: MiB over idle";
pub const EVENING_DELAY: &str = "Evening: p99 ms to a presence watcher";
pub const MEMORY_EMPTY: &str = "MiB with no connection";
pub const BUSY_SATURATED: &str = "Core busy when saturated, %";

/// The rows that are charted and given a ratio, in their order.
pub const MAIN_ROWS: [&str; 15] = [
    EVENING_CPU,
    EVENING_MEMORY,
    EVENING_GROWTH,
    PRESENCE_CPU,
    MEMORY_IDLE,
    MEMORY_AFTER_BURST,
    ONE_SOCKET_MEMORY,
    LOGIN,
    ONE_SOCKET_LOGIN,
    CALL,
    DELIVERY,
    DELIVERY_SATURATED,
    NOTICE,
    NOTICE_SATURATED,
    START,
];

/// How many times less oneseat takes than the peer, both in JSON.
pub fn ratio(table: &Table, row: &str) -> Option<f64> {
    let ours = table.median(row, JSON).filter(|ours| *ours > 0.0)?;
    Some(table.median(row, PEER)? / ours)
}

/// The main rows in their order, and then the rest.
fn ordered_rows(table: &Table) -> Vec<&str> {
    let place = |row: &str| MAIN_ROWS.iter().position(|main| *main == row);
    let mut rows = table.rows();
    rows.sort_by_key(|row| place(row).unwrap_or(MAIN_ROWS.len()));
    rows
}

pub fn beside_peer(table: &Table) -> String {
    table.markdown_of(&ordered_rows(table), &["Less by"], |row| {
        let ratio = ratio(table, row).filter(|_| MAIN_ROWS.contains(&row));
        vec![ratio.map(|it| format!("{it:.1}×")).unwrap_or_default()]
    })
}

/// Each side's median with its least and greatest run, so that a change can be told from noise.
pub fn beside_release(table: &Table) -> String {
    let line = |row| {
        let cell = |column| {
            let (median, runs) = (table.median(row, column)?, table.sorted(row, column));
            let [middle, least, most] = [median, *runs.first()?, *runs.last()?].map(rounded);
            Some((median, format!("{middle} ({least} to {most})")))
        };
        let ((before, released), (after, current)) = (cell(RELEASE)?, cell(JSON)?);
        let change = 100.0 * (after / before - 1.0);
        Some(format!(
            "| {row} | {released} | {current} | {change:+.1}% |\n"
        ))
    };
    let lines: String = ordered_rows(table).into_iter().filter_map(line).collect();
    if lines.is_empty() {
        return lines;
    }
    format!("| Median (range) | {RELEASE} | {JSON} | Change |\n|---|---:|---:|---:|\n{lines}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_rows_come_first_with_their_ratio_to_the_peer() {
        let mut table = Table::new("Work");
        for (column, busy, call) in [(PEER, 99.0, 50.0), (JSON, 90.0, 20.0)] {
            table.record(BUSY_SATURATED, column, busy);
            table.record(CALL, column, call);
        }
        let text = beside_peer(&table);
        let rows: Vec<_> = text.lines().skip(2).collect();
        assert!(rows[0].ends_with("| 50.0 | 20.0 | 2.5× |"), "{text}");
        assert!(rows[1].ends_with("| 99.0 | 90.0 |  |"), "{text}");
        assert_eq!(beside_release(&table), "");
    }

    #[test]
    fn the_change_since_the_release_stands_beside_the_range_of_the_runs() {
        let mut table = Table::new("Work");
        for (released, current) in [(24.0, 21.0), (16.0, 30.0), (20.0, 19.0)] {
            table.record(CALL, RELEASE, released);
            table.record(CALL, JSON, current);
        }
        assert_eq!(
            beside_release(&table).lines().last(),
            Some("| CPU µs a call | 20.0 (16.0 to 24.0) | 21.0 (19.0 to 30.0) | +5.0% |")
        );
    }
}
