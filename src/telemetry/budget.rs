//! How much of the log a client can take up.

use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::rules::rate::TokenBucket;

const COMPLAINTS: TokenBucket = TokenBucket::new(120, Duration::from_millis(500));
/// In characters, since a complaint may quote a client.
const COMPLAINT_LENGTH: usize = 400;

/// For the errors that a client can cause in code that has no [`Journal`](super::Journal).
pub(crate) static STRAY_ERRORS: Budget = Budget::new();

pub(crate) struct Budget(Mutex<Spent>);

struct Spent {
    allowance: TokenBucket,
    /// The complaints refused since the last one that was logged.
    withheld: u64,
}

impl Budget {
    pub const fn new() -> Self {
        Self(Mutex::new(Spent {
            allowance: COMPLAINTS,
            withheld: 0,
        }))
    }

    /// The text to log, if the budget allows.
    pub fn spend(&self, complaint: fmt::Arguments<'_>) -> Option<String> {
        let mut spent = self.0.lock();
        if !spent.allowance.try_take(1, Instant::now()) {
            spent.withheld += 1;
            return None;
        }
        let withheld = std::mem::take(&mut spent.withheld);
        drop(spent);
        let text = format!("{:.COMPLAINT_LENGTH$}", complaint.to_string());
        Some(match withheld {
            0 => text,
            _ => format!("{text} ({withheld} earlier complaints were not logged)"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn complaints_are_cut_short_and_those_left_out_are_counted() {
        let (budget, long) = (Budget::new(), "é".repeat(1000));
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
