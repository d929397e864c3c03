//! The workloads. Each fails unless everything that it sent had its answer.

pub mod crowd;
pub mod evening;
mod ledger;
pub mod matches;
pub mod population;
pub mod relay;

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

/// Runs `jobs`, `at_once` at a time, until one fails. Results come in any order.
pub async fn concurrently<T>(
    at_once: usize,
    jobs: impl IntoIterator<Item: Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    stream::iter(jobs)
        .buffer_unordered(at_once)
        .try_collect()
        .await
}

/// Runs all of `jobs` at once.
pub async fn together<T>(
    jobs: impl IntoIterator<Item: Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    concurrently(usize::MAX, jobs).await
}

/// The time, in milliseconds, within which `percent` of `times` lie.
pub fn percentile(percent: usize, mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    let rank = (times.len() * percent).div_ceil(100);
    let time = times.get(rank.saturating_sub(1));
    time.map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
}

/// Runs work on a thread of its own.
pub fn apart<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> std::thread::JoinHandle<Result<T>> {
    std::thread::spawn(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(work())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let times: Vec<_> = (1..=300).rev().map(Duration::from_secs).collect();
        assert_eq!(percentile(50, times.clone()), 150_000.0);
        assert_eq!(percentile(99, times), 297_000.0);
    }
}
