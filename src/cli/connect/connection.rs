//! One connection to one hub: it sends calls and pings, and prints what arrives.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Upgraded;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::call::Call;
use super::dial::Socket;
use crate::cli::output::say;
use crate::outbound::hub_client::{HubClient, Received};
use crate::signalr::{Layout, MAX_DEPTH, Message, Protocol, write};

const PROTOCOL: Protocol = Protocol::Json;
/// A third of the official clients' interval, for servers with a short client timeout.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Ending {
    #[error("the server asked this client to log out")]
    LoggedOut,
    #[error("this client left")]
    Left,
    #[error("the server closed the connection{}{}",
        .reason.as_ref().map(|reason| format!(", saying \"{reason}\"")).unwrap_or_default(),
        if *.allow_reconnect { "; connecting again is allowed" } else { "" })]
    Closed {
        reason: Option<String>,
        allow_reconnect: bool,
    },
    #[error("the server refused the handshake: {0}")]
    Refused(String),
    #[error("the server has not responded for {} s", SILENCE_LIMIT.as_secs())]
    Silent,
    #[error("the connection was lost without a goodbye: the server or the network went down")]
    Lost,
    #[error("the connection failed: {0}")]
    Failed(String),
}

fn failed(cause: impl Display) -> Ending {
    Ending::Failed(cause.to_string())
}

pub(super) struct HubConnection {
    hub: String,
    client: HubClient<Upgraded>,
    /// When the server last sent anything.
    heard_at: Instant,
    calls_made: u64,
}

impl HubConnection {
    pub async fn handshake(hub: &str, socket: Socket) -> Result<Self, Ending> {
        let mut connection = Self {
            hub: hub.into(),
            client: HubClient::new(socket, PROTOCOL, PING_INTERVAL),
            heard_at: Instant::now(),
            calls_made: 0,
        };
        connection.send(write::handshake_request(PROTOCOL)).await?;
        loop {
            if let Received::Handshake(reply) = connection.receive().await? {
                reply.map_err(Ending::Refused)?;
                connection.say("connected");
                return Ok(connection);
            }
        }
    }

    /// Runs until the server ends the connection or `calls` is closed.
    pub async fn run(mut self, mut calls: mpsc::Receiver<Call>) -> Ending {
        let ending = loop {
            if let Err(ending) = self.step(&mut calls).await {
                break ending;
            }
        };
        if !matches!(ending, Ending::LoggedOut | Ending::Left) {
            self.say(format_args!("disconnected: {ending}"));
        }
        self.client.close();
        let _ = timeout(CLOSE_TIMEOUT, self.client.flush()).await;
        ending
    }

    /// Prints one message or sends one call, whichever comes first.
    async fn step(&mut self, calls: &mut mpsc::Receiver<Call>) -> Result<(), Ending> {
        tokio::select! {
            received = self.receive() => match received? {
                Received::Message(message) => self.show(message),
                _ => Ok(()),
            },
            call = calls.recv() => self.call(call.ok_or(Ending::Left)?).await,
        }
    }

    fn show(&self, message: Message) -> Result<(), Ending> {
        match message {
            Message::Invocation(event) => {
                let arguments: Vec<Value> = event.arguments.decode(MAX_DEPTH).map_err(failed)?;
                let arguments: Vec<_> = arguments.iter().map(Value::to_string).collect();
                self.say(format_args!("{}({})", event.target, arguments.join(", ")));
                if event.target == "DisconnectRequested" {
                    return Err(Ending::LoggedOut);
                }
            }
            Message::Completion { id, outcome } => {
                let method = id.split_once(':').map_or(&*id, |(_, method)| method);
                match outcome.map(|result| result.decode()) {
                    Ok(Ok(Value::Null)) => self.say(format_args!("{method} succeeded")),
                    Ok(Ok(result)) => self.say(format_args!("{method} returned {result}")),
                    Ok(Err(unreadable)) => return Err(failed(unreadable)),
                    Err(error) => self.say(format_args!("{method} failed: {error}")),
                }
            }
            Message::Close {
                error,
                allow_reconnect,
            } => {
                return Err(Ending::Closed {
                    reason: error,
                    allow_reconnect,
                });
            }
            _ => {}
        }
        Ok(())
    }

    async fn call(&mut self, call: Call) -> Result<(), Ending> {
        let (method, arguments) = (call.method, call.arguments);
        self.calls_made += 1;
        // The id comes back with the answer, and so says what was called.
        let id = format!("{}:{method}", self.calls_made);
        let message = write::invocation(PROTOCOL, Layout::Named, Some(&id), &method, &arguments);
        self.send(message.map_err(failed)?).await
    }

    /// Waits for the server. Its silence, a lost socket and a Close frame all end the connection.
    async fn receive(&mut self) -> Result<Received, Ending> {
        let next = timeout_at(self.heard_at + SILENCE_LIMIT, self.client.receive()).await;
        let received = next.map_err(|_| Ending::Silent)?.map_err(failed)?;
        self.heard_at = Instant::now();
        match received.ok_or(Ending::Lost)? {
            Received::CloseFrame(reason) => Err(Ending::Closed {
                reason,
                allow_reconnect: false,
            }),
            received => Ok(received),
        }
    }

    /// Waits until the message is written, so that piped input cannot pile up in memory.
    async fn send(&mut self, message: Bytes) -> Result<(), Ending> {
        self.client.send(message);
        let sent = timeout(SILENCE_LIMIT, self.client.flush()).await;
        sent.map_err(|_| Ending::Silent)?.map_err(failed)
    }

    fn say(&self, line: impl Display) {
        say(format_args!("[{}] {line}", self.hub));
    }
}
