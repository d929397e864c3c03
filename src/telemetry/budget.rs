//! How much of the log a client can take up.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::rules::rate::TokenBucket;

const COMPLAINTS: TokenBucket = TokenBucket::new(120, Duration::from_millis(500));
/// In characters, since a complaint may quote a client.
const COMPLAINT_LENGTH: usize = 400;

/// For the errors that a client can cause in code that has no [`Journal`](super::Journal).
pub(crate) static STRAY_ERRORS: LazyLock<Budget> = LazyLock::new(Budget::default);

pub(crate) struct Budget {
    spent: Mutex<Spent>,
}

struct Spent {
    allowance: TokenBucket,
    withheld: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            spent: Mutex::new(Spent {
                allowance: COMPLAINTS,
                withheld: 0,
            }),
        }
    }
}

impl Budget {
    /// The text to log, if the budget allows.
    pub fn spend(&self, complaint: fmt::Arguments<'_>) -> Option<String> {
        let withheld = self.take_turn()?;
        let text = format!("{:.COMPLAINT_LENGTH$}", complaint.to_string());
        Some(match withheld {
            0 => text,
            _ => format!("{text} ({withheld} earlier complaints were not logged)"),
        })
    }

    /// Gives the number of turns refused since the last.
    fn take_turn(&self) -> Option<u64> {
        let mut spent = self.spent.lock();
        if spent.allowance.try_take(1, Instant::now()) {
            return Some(std::mem::take(&mut spent.withheld));
        }
        spent.withheld += 1;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn complaints_are_cut_short_and_those_left_out_are_counted() {
        let (budget, long) = (Budget::default(), "é".repeat(1000));
        let logged: Vec<_> = (0..125)
            .filter_map(|_| budget.spend(format_args!("{long}")))
            .collect();
        assert_eq!(logged, vec!["é".repeat(400); 120]);

        tokio::time::sleep(Duration::from_millis(500)).await;
        assert_eq!(
            budget.spend(format_args!("again")).unwrap(),
            "again (5 earlier complaints were not logged)"
        );
    }
}
