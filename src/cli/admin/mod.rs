//! The operator's commands, each a request to a running server's admin API.

mod client;
mod lists;
mod publish;
mod show;

use std::time::{Duration, Instant};

use reqwest::Method;

use self::client::{AdminOptions, Client, RequestError, segment};
use self::lists::ListOptions;
use self::publish::Publish;
use super::Failure;
use super::output::say;
use crate::admin::operator::{Restriction, Status};
use crate::admin::{Denied, Kicked, Lifted};
use crate::config;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A drain's progress is printed when it changes, and this often while it does not.
const REMINDER_INTERVAL: Duration = Duration::from_secs(10);
/// Failed polls in a row before a drain's server counts as out of reach.
const MAX_FAILED_POLLS: u32 = 5;

#[derive(clap::Subcommand)]
pub(super) enum Admin {
    /// Show a server's counts, and what its drain is waiting for
    Status(AdminOptions),
    /// List the nodes of a cluster, with their counts
    Nodes(AdminOptions),
    /// List the users who are online, or search their ids
    Users(ListOptions),
    /// Show a user's connections and history, and why they were last logged out
    User {
        /// The user's id
        id: String,
        #[command(flatten)]
        options: AdminOptions,
    },
    /// List the rooms, or search their names, ids and members
    Rooms(ListOptions),
    /// Show a room's state, members and node, and when it was saved or moved
    Room {
        /// The room's id
        id: String,
        #[command(flatten)]
        options: AdminOptions,
    },
    /// Log a user out. They may log in again
    Kick {
        /// The user's id
        id: String,
        #[command(flatten)]
        options: AdminOptions,
    },
    /// Log a user out and refuse their logins
    Ban {
        /// The user's id
        id: String,
        #[command(flatten)]
        ban: BanOptions,
    },
    /// Log out whoever uses a token, and refuse it from now on
    Revoke {
        /// The token's id, which `oneseat user` shows
        jti: String,
        #[command(flatten)]
        ban: BanOptions,
    },
    /// List the bans and revocations in force, or search their ids
    Bans(ListOptions),
    /// Send an event to a user, a group or everyone. ONESEAT_PUBLISH_TOKEN may hold the token
    Publish(Publish),
    /// Drain a server, and show its progress until it exits. Ctrl-C ends only the watching
    Drain {
        /// Return as soon as the drain has begun
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        options: AdminOptions,
    },
}

#[derive(clap::Args)]
pub(super) struct BanOptions {
    /// How long it lasts, such as 30m or 7d [default: until lifted]
    #[arg(long = "for", value_name = "TIME", value_parser = config::duration)]
    duration: Option<Duration>,

    /// End it instead
    #[arg(long, conflicts_with = "duration")]
    lift: bool,

    #[command(flatten)]
    options: AdminOptions,
}

impl Admin {
    pub async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Status(options) => options.show(Method::GET, "/status", show::status).await,
            Self::Nodes(options) => options.show(Method::GET, "/nodes", lists::nodes).await,
            Self::Users(list) => list.show("/users", lists::users).await,
            Self::Rooms(list) => list.show("/rooms", lists::rooms).await,
            Self::Room { id, options } => {
                let path = format!("/rooms/{}", segment(&id)?);
                options.show(Method::GET, &path, show::room).await
            }
            Self::Bans(list) => list.show("/bans", lists::bans).await,
            Self::Publish(publish) => publish.run().await,
            Self::User { id, options } => {
                let path = format!("/users/{}", segment(&id)?);
                options.show(Method::GET, &path, show::user).await
            }
            Self::Kick { id, options } => {
                let path = format!("/users/{}/kick", segment(&id)?);
                let report = |kicked: &Kicked| match kicked.disconnected {
                    0 => say(format_args!("User {id} is not connected.")),
                    count => say(format_args!(
                        "Kicked user {id}. {}",
                        show::told_to_log_out(count)
                    )),
                };
                options.show(Method::POST, &path, report).await
            }
            Self::Ban { id, ban } => {
                let path = format!("/users/{}/ban", segment(&id)?);
                ban.apply(&path, &format!("User {id}"), "banned").await
            }
            Self::Revoke { jti, ban } => {
                let path = format!("/tokens/{}/revocation", segment(&jti)?);
                ban.apply(&path, &format!("Token {jti}"), "revoked").await
            }
            Self::Drain { no_wait, options } => {
                let client = options.client()?;
                let first = client.ask(Method::POST, "/drain").await?;
                client.print(&first, show::progress);
                if !no_wait {
                    follow_drain(&client, first.value).await?;
                    client.print_own(r#"{"exited":true}"#, "The server has exited.");
                }
                Ok(())
            }
        }
    }
}

impl BanOptions {
    async fn apply(self, path: &str, subject: &str, denied: &str) -> Result<(), Failure> {
        if self.lift {
            let report = |answer: &Lifted| match answer.lifted {
                true => say(format_args!("{subject} is not {denied} now.")),
                false => say(format_args!("{subject} was not {denied}.")),
            };
            return self.options.show(Method::DELETE, path, report).await;
        }
        let path = match self.duration {
            Some(duration) => format!("{path}?duration={}ms", duration.as_millis()),
            None => path.to_owned(),
        };
        let report = |answer: &Denied| {
            let end = answer.restriction.end();
            let told = show::told_to_log_out(answer.disconnected);
            say(format_args!("{subject} is {denied} until {end}. {told}"));
            if let Some(end) = answer.replaced.as_ref().map(Restriction::end) {
                say(format_args!("This replaces one that lasted until {end}."));
            }
        };
        self.options.show(Method::PUT, &path, report).await
    }
}

/// Prints a drain's progress until nothing listens at the address, or another server does that
/// does not know the drained one.
async fn follow_drain(client: &Client, mut shown: Status) -> Result<(), Failure> {
    let (mut shown_at, mut failures) = (Instant::now(), 0);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        match client.ask::<Status>(Method::GET, "/status").await {
            Err(RequestError::NotListening(_)) => return Ok(()),
            // Behind a balancer, any node of the cluster may answer.
            Ok(answer) if answer.value.other_nodes.contains(&shown.report.node) => failures = 0,
            Ok(answer) if answer.value.report.node != shown.report.node => return Ok(()),
            Ok(answer) => {
                failures = 0;
                let [before, now] = [&shown, &answer.value]
                    .map(|status| status.report.drain.as_ref().map(|drain| &drain.waiting_for));
                if before != now || shown_at.elapsed() >= REMINDER_INTERVAL {
                    client.print(&answer, show::progress);
                    (shown, shown_at) = (answer.value, Instant::now());
                }
            }
            // The server's exit can cut a request short. The next request shows whether it did.
            Err(_) if failures < MAX_FAILED_POLLS => failures += 1,
            Err(fault) => {
                return Err(format!("cannot tell whether the drain has ended: {fault}").into());
            }
        }
    }
}
