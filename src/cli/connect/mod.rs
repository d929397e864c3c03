//! `oneseat connect`: a terminal client that joins every hub as one client instance.

pub(super) mod call;
mod connection;
mod dial;

use std::io::BufRead;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::call::Call;
use self::connection::{Ending, HubConnection};
use self::dial::Instance;
pub(super) use self::dial::parse_url;
use super::Failure;
use super::output::{complain, say};
use crate::config::value::{Redacted, text, word};

pub(super) const DEFAULT_URL: &str = "http://127.0.0.1:8080";

/// How long the other hubs get to show their own notice, once one has asked for a logout.
const NOTICE_WAIT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Connect {
    /// The server's address
    #[arg(long, env = "ONESEAT_URL", default_value = DEFAULT_URL)]
    #[arg(hide_env_values = true, value_parser = Redacted(parse_url))]
    url: String,

    /// Log in as this user, with a token from a server that runs with --dev
    #[arg(
        long,
        env = "ONESEAT_USER",
        required_unless_present = "token",
        conflicts_with = "token",
        value_parser = text
    )]
    user: Option<String>,

    /// Log in with this token
    #[arg(long, env = "ONESEAT_TOKEN", hide_env_values = true, value_parser = Redacted(text))]
    token: Option<String>,

    /// A hub to join, by its path. Repeat for several
    #[arg(long, env = "ONESEAT_HUB", value_delimiter = ',', value_parser = word)]
    #[arg(default_value = "multiplayer,metadata,spectator")]
    hub: Vec<String>,
}

impl Connect {
    pub async fn run(self) -> Result<(), Failure> {
        let user = self.user.unwrap_or_default();
        let instance = Instance::new(self.url, self.token, &user).await?;
        let mut hubs = Hubs::join(&instance, &self.hub).await?;
        let sample = match hubs.calls.iter().any(|(hub, _)| hub == "metadata") {
            true => ", such as: metadata UpdateStatus 2",
            false => "",
        };
        say(format_args!(
            "Logged in. Ctrl-C leaves. To call, type {}{sample}",
            call::USAGE
        ));

        let outcome = tokio::select! {
            outcome = hubs.forward_input() => outcome,
            interrupted = tokio::signal::ctrl_c() => interrupted.map_err(Failure::from),
        };
        hubs.leave().await;
        outcome
    }
}

/// The instance's connections, each running in a task of its own.
#[derive(Default)]
struct Hubs {
    /// Each hub's name, and the queue of calls to its task.
    calls: Vec<(String, mpsc::Sender<Call>)>,
    tasks: JoinSet<Ending>,
}

impl Hubs {
    /// Connects to each hub, and reads no message until all are joined. A client that closed one
    /// hub on being displaced, and then joined the next, would count as a new login and displace
    /// its successor.
    async fn join(instance: &Instance, names: &[String]) -> Result<Self, Failure> {
        let mut connections = Vec::new();
        for name in names.iter().map(|name| name.trim_matches('/')) {
            if connections.iter().all(|(joined, _)| *joined != name) {
                let socket = instance.dial(name).await?;
                connections.push((name, HubConnection::handshake(name, socket).await?));
            }
        }
        let mut hubs = Self::default();
        for (name, connection) in connections {
            let (calls, queued) = mpsc::channel(1);
            hubs.tasks.spawn_local(connection.run(queued));
            hubs.calls.push((name.into(), calls));
        }
        Ok(hubs)
    }

    /// Passes on typed calls until the server asks for a logout or every connection has ended.
    async fn forward_input(&mut self) -> Result<(), Failure> {
        let mut lines = input_lines();
        loop {
            tokio::select! {
                Some(line) = lines.recv() => self.call(&line).await.unwrap_or_else(complain),
                ended = self.tasks.join_next() => match ended {
                    Some(Ok(Ending::LoggedOut)) => break,
                    Some(_) => {}
                    None => return Err("disconnected from every hub".into()),
                },
            }
        }
        let _ = timeout(NOTICE_WAIT, self.all_ended()).await;
        say("Logged out: this user logged in on another device, or an operator removed them.");
        Ok(())
    }

    async fn call(&self, line: &str) -> Result<(), String> {
        let Some(call) = Call::parse(line)? else {
            return Ok(());
        };
        let named = |hub: &str| hub.eq_ignore_ascii_case(call.hub.trim_matches('/'));
        let Some((hub, calls)) = self.calls.iter().find(|(hub, _)| named(hub)) else {
            let hubs: Vec<_> = self.calls.iter().map(|(hub, _)| hub.as_str()).collect();
            return Err(format!("a call starts with its hub: {}", hubs.join(", ")));
        };
        calls
            .send(call)
            .await
            .map_err(|_| format!("no longer connected to {hub}"))
    }

    async fn leave(mut self) {
        self.calls.clear();
        self.all_ended().await;
    }

    async fn all_ended(&mut self) {
        while self.tasks.join_next().await.is_some() {}
    }
}

/// The lines of standard input. A plain thread reads them, because a read through tokio would hold
/// up the exit.
fn input_lines() -> mpsc::Receiver<String> {
    let (lines, received) = mpsc::channel(1);
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
            match String::from_utf8(line).map(|line| lines.blocking_send(line)) {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return,
                Err(_) => complain("skipped a line that is not UTF-8"),
            }
        }
    });
    received
}
