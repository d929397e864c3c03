//! The rows of the comparison, and the ratios that oneseat must reach and aims for in each.

use super::{FLOOR, JSON, PEER, Table};

pub const MEMORY_IDLE: &str = "KiB a connection, idle";
pub const MEMORY_AFTER_BURST: &str = "KiB a connection, after a burst";
pub const LOGIN: &str = "CPU µs a login";
pub const CALL: &str = "CPU µs a call";
pub const DELIVERY: &str = "CPU µs a delivery, 5 a second";
pub const DELIVERY_SATURATED: &str = "CPU µs a delivery, saturated";
pub const NOTICE: &str = "p99 ms to the notice, 5 a second";
pub const NOTICE_SATURATED: &str = "p99 ms to the notice, saturated";
pub const START: &str = "ms from start to first handshake";
pub const MEMORY_EMPTY: &str = "MiB with no connection";
pub const BUSY_SATURATED: &str = "Core busy when saturated, %";

pub struct Goal {
    pub row: &'static str,
    /// How many times less than the peer.
    must: f64,
    aim: Aim,
}

enum Aim {
    TimesLess(f64),
    OfFloor(f64),
}

pub const GOALS: [Goal; 9] = [
    goal(MEMORY_IDLE, 5.0, Aim::TimesLess(8.0)),
    goal(MEMORY_AFTER_BURST, 5.0, Aim::TimesLess(8.0)),
    goal(LOGIN, 3.0, Aim::TimesLess(6.0)),
    goal(CALL, 2.0, Aim::TimesLess(3.0)),
    goal(DELIVERY, 1.6, Aim::OfFloor(1.3)),
    goal(DELIVERY_SATURATED, 2.0, Aim::TimesLess(4.0)),
    goal(NOTICE, 1.0, Aim::TimesLess(2.0)),
    goal(NOTICE_SATURATED, 1.0, Aim::TimesLess(2.0)),
    goal(START, 10.0, Aim::TimesLess(30.0)),
];

const fn goal(row: &'static str, must: f64, aim: Aim) -> Goal {
    Goal { row, must, aim }
}

impl Goal {
    /// How many times less oneseat takes than the peer, both in JSON.
    pub fn ratio(&self, table: &Table) -> Option<f64> {
        let ours = table.median(self.row, JSON).filter(|ours| *ours > 0.0)?;
        Some(table.median(self.row, PEER)? / ours)
    }

    /// The ratio, and the verdicts on what must be reached and what is aimed for.
    fn cells(&self, table: &Table) -> [Option<String>; 3] {
        let verdict = |met| if met { "met" } else { "**missed**" };
        let ratio = self.ratio(table);
        let against = |goal| ratio.map(|ratio| format!("{goal}× {}", verdict(ratio >= goal)));
        let aim = match self.aim {
            Aim::TimesLess(goal) => against(goal),
            Aim::OfFloor(goal) => {
                let medians = table
                    .median(self.row, JSON)
                    .zip(table.median(self.row, FLOOR));
                medians
                    .map(|(ours, floor)| ours / floor)
                    .map(|over| format!("{goal}× the floor {} ({over:.2}×)", verdict(over <= goal)))
            }
        };
        [
            ratio.map(|ratio| format!("{ratio:.2}×")),
            against(self.must),
            aim,
        ]
    }
}

/// The rows that have goals, in their order, and then the rest.
pub fn markdown(table: &Table) -> String {
    let place = |row: &str| GOALS.iter().position(|goal| goal.row == row);
    let mut rows = table.rows();
    rows.sort_by_key(|row| place(row).unwrap_or(GOALS.len()));
    table.markdown_of(&rows, &["Less by", "Must reach", "Aim"], |row| {
        let cells = place(row).map(|place| GOALS[place].cells(table));
        cells
            .unwrap_or_default()
            .map(Option::unwrap_or_default)
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_goal_is_judged_against_the_peer_or_the_floor() {
        let mut table = Table::new("Work");
        for (column, delivery, call) in [(PEER, 30.0, 50.0), (JSON, 20.0, 20.0), (FLOOR, 16.0, 9.0)]
        {
            table.record(DELIVERY, column, delivery);
            table.record(CALL, column, call);
        }
        let text = markdown(&table);
        let rows: Vec<_> = text.lines().skip(2).collect();
        assert!(
            rows[0].ends_with("| 2.50× | 2× met | 3× **missed** |"),
            "{text}"
        );
        assert!(
            rows[1].ends_with("| 1.50× | 1.6× **missed** | 1.3× the floor met (1.25×) |"),
            "{text}"
        );
    }
}
