//! Trying again, with growing pauses, while a service is away.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::sleep;

/// Repeats `attempt` for as long as `again` says so. It is given the error and the next pause.
pub(super) async fn retry<T, E>(
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
    again: impl Fn(&E, Duration) -> bool,
) -> Result<T, E> {
    let mut pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_millis(500))
        .with_jitter()
        .without_max_times()
        .build();
    loop {
        match (attempt().await, pauses.next()) {
            (Err(error), Some(pause)) if again(&error, pause) => sleep(pause).await,
            (outcome, _) => return outcome,
        }
    }
}
