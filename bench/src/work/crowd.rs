//! Many users who log in, call, send a burst, or are displaced.

use std::{thread::JoinHandle, time::Duration};

use anyhow::Result;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};

use super::{apart, concurrently, together};
use crate::{
    client::{
        Connection, Endpoint, Hub, Instance,
        game::{NO_ARGUMENTS, ONLINE},
    },
    tokens::Account,
};

/// How many users are logging in at any moment of a storm.
pub const STORM: usize = 128;

/// Keeps a caller under oneseat's default of 500 calls a second.
const CALL_INTERVAL: Duration = Duration::from_micros(2_500);
const BURST_CALLS: usize = 20;
const BURST_PADDING: usize = 1_000;

/// Users who are logged in, each on all three hubs.
pub struct Crowd(Vec<[Connection; 3]>);

impl Crowd {
    pub async fn log_in(endpoint: Endpoint, accounts: &[Account], at_once: usize) -> Result<Self> {
        let log_in = async |account| Instance::new(endpoint, account).log_in().await;
        let users = concurrently(at_once, accounts.iter().map(log_in)).await?;
        Ok(Self(users))
    }

    pub fn connections(&self) -> usize {
        self.0.as_flattened().len()
    }

    /// Has each user repeat `UpdateStatus` with the status they hold, one call at a time, for
    /// `window`. Gives the number of calls.
    pub async fn call_for(&mut self, window: Duration) -> Result<usize> {
        let end = Instant::now() + window;
        let repeat = async |connection: &mut Connection| {
            let call = trivial_call(connection, "1");
            let mut calls = 0;
            while let now = Instant::now()
                && now < end
            {
                connection.send(&call).await?;
                connection.completion().await?;
                calls += 1;
                if now.elapsed() < CALL_INTERVAL {
                    sleep_until(now + CALL_INTERVAL).await;
                }
            }
            Ok(calls)
        };
        let calls = together(self.on(Hub::Metadata).map(repeat)).await?;
        Ok(calls.iter().sum())
    }

    /// Sets every user's status, so that repeating it changes nothing.
    pub async fn go_online(&mut self) -> Result<()> {
        let calls = self.on(Hub::Metadata);
        concurrently(STORM, calls.map(|user| user.call("UpdateStatus", [ONLINE]))).await?;
        Ok(())
    }

    /// Sends 20 kB each way over every connection. The bulk is in the invocation ids, which is the
    /// one way to have all three hubs answer at length without changing their state.
    pub async fn burst(&mut self) -> Result<()> {
        let id = "7".repeat(BURST_PADDING);
        let burst = async |connection: &mut Connection| {
            let calls = trivial_call(connection, &id).repeat(BURST_CALLS);
            connection.send(&calls).await?;
            for _ in 0..BURST_CALLS {
                connection.completion().await?;
            }
            Ok(())
        };
        concurrently(STORM, self.0.iter_mut().flatten().map(burst)).await?;
        Ok(())
    }

    fn on(&mut self, hub: Hub) -> impl Iterator<Item = &mut Connection> {
        let connections = self.0.iter_mut().flatten();
        connections.filter(move |connection| connection.hub == hub)
    }
}

/// A call to a real method of the connection's hub, which has next to nothing to do.
pub fn trivial_call(connection: &Connection, id: &str) -> Vec<u8> {
    const NOBODY: i32 = i32::MAX;
    let protocol = connection.protocol;
    match connection.hub {
        Hub::Multiplayer => protocol.call(Some(id), "LeaveRoom", NO_ARGUMENTS),
        Hub::Metadata => protocol.call(Some(id), "UpdateStatus", [ONLINE]),
        _ => protocol.call(Some(id), "EndWatchingUser", [NOBODY]),
    }
}

/// Users who are logged in on one device and about to log in on another.
pub struct Doomed(Vec<([Connection; 3], Instance)>);

impl Doomed {
    /// Returns once the first devices are in. `first` and `second` hold different tokens of the
    /// same users. They have a thread of their own, or the generator's other work would count as
    /// delay.
    pub async fn displace_apart(
        endpoint: Endpoint,
        first: &[Account],
        second: &[Account],
        window: Duration,
    ) -> JoinHandle<Result<Vec<Duration>>> {
        let devices = |(first, second)| [first, second].map(|it| Instance::new(endpoint, it));
        let devices = Vec::from_iter(first.iter().zip(second).map(devices));
        let (logging_in, are_in) = oneshot::channel::<()>();
        let displacing = apart(async move || {
            let log_in = async |[old, new]: [Instance; 2]| Ok((old.log_in().await?, new));
            let users = concurrently(STORM, devices.into_iter().map(log_in)).await?;
            drop(logging_in);
            Self(users).displace(window).await
        });
        let _ = are_in.await;
        displacing
    }

    /// Starts the second logins evenly over `window`, however slowly they are answered. Gives the
    /// times from each one's negotiate until the first device has been told on all three hubs.
    async fn displace(self, window: Duration) -> Result<Vec<Duration>> {
        let start = Instant::now();
        let interval = window / self.0.len() as u32;
        let displace = async |(turn, (mut old, new)): (u32, ([Connection; 3], Instance))| {
            sleep_until(start + interval * turn).await;
            let began = Instant::now();
            let told = async {
                for connection in &mut old {
                    connection.event("DisconnectRequested").await?;
                }
                Ok(began.elapsed())
            };
            Ok(tokio::try_join!(new.negotiate_and_connect(Hub::Metadata), told)?.1)
        };
        together((0..).zip(self.0).map(displace)).await
    }
}
