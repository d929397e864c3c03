//! Extends the lease on a connection and a thread that carry nothing else, so that a busy node is
//! not taken for a dead one.
//!
//! It stops with the link, and while the main thread is stuck: such a node must lose its lease, or
//! its users could log in nowhere else.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::{RedisResult, Value};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Cluster;
use super::lease::{LEASE, RENEWAL_INTERVAL};
use super::scripts::Lua;
use crate::clock::micros;

/// How long the main thread may make no progress before the lease is left to run out.
const MAX_STALL: Duration = Duration::from_secs(5);

struct Heartbeat {
    cluster: Arc<Cluster>,
    epoch: String,
    /// When the main thread last had a turn.
    progress: Arc<Mutex<Instant>>,
}

/// The heartbeat goes on for as long as the main thread polls this future.
pub(super) async fn keep_beating(cluster: &Arc<Cluster>, epoch: String) -> Infallible {
    let progress = Arc::new(Mutex::new(Instant::now()));
    let heartbeat = Heartbeat {
        cluster: cluster.clone(),
        epoch,
        progress: progress.clone(),
    };
    let dropped = CancellationToken::new();
    let _stop = dropped.clone().drop_guard();
    let beating = dropped.run_until_cancelled_owned(heartbeat.run());
    cluster
        .connector
        .run_apart("lease", beating.map(drop).boxed());
    loop {
        sleep(RENEWAL_INTERVAL).await;
        *progress.lock() = Instant::now();
    }
}

impl Heartbeat {
    async fn run(self) {
        // The link renews the lease too, and reports whatever is wrong with Redis.
        while let Err(error) = self.beat_until_refused().await {
            log::debug!("the lease's own connection to Redis failed: {error}");
            sleep(RENEWAL_INTERVAL).await;
        }
        self.cluster.link.cut("the lease could not be extended");
        self.cluster.lease.suspend();
    }

    async fn beat_until_refused(&self) -> RedisResult<()> {
        let Cluster {
            names,
            me,
            link,
            lease,
            connector,
            ..
        } = &*self.cluster;
        let mut connection = connector.connect_again().await?;
        loop {
            sleep(RENEWAL_INTERVAL).await;
            if self.progress.lock().elapsed() > MAX_STALL {
                continue;
            }
            let keys = [
                names.writes(me.get()),
                names.key("cluster"),
                names.key("nodes"),
            ];
            let mut call = Lua::ExtendLease.with_keys(&keys);
            call.arg((
                me.get().to_string(),
                &self.epoch,
                link.writes(),
                micros(LEASE) / 1000,
            ));
            let asked_at = Instant::now();
            let answer = connection.run(redis::pipe().add_command(call)).await?.pop();
            if answer.transpose()? != Some(Value::Int(1)) {
                return Ok(());
            }
            lease.extend(asked_at);
        }
    }
}
