//! A client instance, and how it opens connections.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use actix_http::RequestHead;
use actix_http::header::{AUTHORIZATION, HeaderName};
use actix_web::ResponseError;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, Chain, DuplexStream, Join, ReadBuf, ReadHalf, WriteHalf};

use super::{Client, TestServer};
use crate::actors::session::ByteStream;
use crate::auth::TokenRules;
use crate::backplane::Backplane;
use crate::delivery::groups::{GroupKey, GroupName};
use crate::signalr::{Protocol, write};
use crate::transport::gate::Gate;
use crate::transport::negotiate;
use crate::transport::request::INSTANCE_HEADER;

/// What a client that stops reading can have in flight, as a kernel's buffers would hold.
const LINK_CAPACITY: usize = 64 * 1024;

/// Follows the last byte of a client that was dropped, since a lost network is no goodbye.
struct Reset;

impl AsyncRead for Reset {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()))
    }
}

impl ByteStream for Join<Chain<ReadHalf<DuplexStream>, Reset>, WriteHalf<DuplexStream>> {}

/// One running copy of a game: a token and a client instance id. Its clones are the same instance.
#[derive(Clone)]
#[must_use]
pub struct Device {
    gate: Arc<Gate>,
    user: String,
    token: String,
    instance: Option<String>,
    protocol: Protocol,
    resumes: bool,
    headers: Vec<(HeaderName, String)>,
}

/// A connection that has negotiated and not yet upgraded.
#[must_use]
pub struct Negotiation {
    device: Device,
    target: String,
}

/// Why a connection did not open.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused {
    /// The HTTP status, or `None` if the handshake failed.
    pub status: Option<u16>,
    /// The server's reason.
    pub reason: String,
}

impl Device {
    pub(super) fn new(server: &TestServer, user: &str) -> Self {
        let gate = server.node.gate.clone();
        let (node, now) = (server.node.backplane.node_id(), gate.env.clock.now());
        let instance = Some(format!("device-{node}-{}", now.0));
        let (user, token, protocol) = (user.to_owned(), String::new(), Protocol::Json);
        Self {
            gate,
            user,
            token,
            instance,
            protocol,
            resumes: false,
            headers: Vec::new(),
        }
        .with_new_token(Value::Null)
    }

    /// The same instance with a fresh token, which has the given JSON object's claims too.
    pub fn with_new_token(mut self, claims: Value) -> Self {
        if let Some(issuer) = &self.gate.auth.issuer {
            let mut all = self.gate.env.config.tokens.required_claims();
            all.extend(claims.as_object().cloned().unwrap_or_default());
            self.token = issuer.issue(&self.user, all);
        }
        self
    }

    /// The device's bearer token, for a request to a route.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Sends this header too when it connects.
    ///
    /// # Panics
    ///
    /// If `name` is not a header's name.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        let name = name.parse().expect("a header's name");
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Sends this client instance id. With `None`, the token's `jti` stands for the instance.
    pub fn with_instance(mut self, id: Option<&str>) -> Self {
        self.instance = id.map(str::to_owned);
        self
    }

    /// The same instance with the same token, connecting to another node of its
    /// [`TestCluster`](super::TestCluster).
    pub fn via(mut self, server: &TestServer) -> Self {
        self.gate = server.node.gate.clone();
        self
    }

    /// Speaks this protocol instead of JSON.
    pub fn with_protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Asks for stateful reconnect, which the server's settings must allow. Its clients can then be
    /// [cut](Client::cut) and [resumed](Self::resume).
    ///
    /// # Panics
    ///
    /// If the server does not allow it.
    pub fn with_stateful_reconnect(mut self) -> Self {
        self.resumes = self.gate.env.config.transport.stateful_reconnect;
        assert!(self.resumes, "set config.transport.stateful_reconnect");
        self
    }

    /// Goes on with `client`'s connection over a new socket, with this device's token and instance.
    /// Each side then repeats what the other may have missed.
    ///
    /// # Panics
    ///
    /// If `client` did not connect [with stateful reconnect](Self::with_stateful_reconnect).
    pub async fn resume(&self, client: &mut Client) -> Result<(), Refused> {
        let target = client.resume_target.clone();
        let target = target.expect("a client with stateful reconnect");
        client.resume_on(self.upgrade(&target).await?);
        Ok(())
    }

    /// Connects to the hub at `path`, with or without its leading slash.
    ///
    /// # Panics
    ///
    /// If the connection is refused.
    pub async fn join(&self, path: &str) -> Client {
        self.try_join(path)
            .await
            .expect("the connection is accepted")
    }

    /// Connects to every hub, in the order they were added to the server. It leaves out one whose
    /// [own rules](crate::Hub::TOKENS) forbid this token.
    pub async fn join_all_hubs(&self) -> Vec<Client> {
        let mut clients = Vec::new();
        for hub in &self.gate.hubs {
            let has_own_rules = hub.tokens != TokenRules::new();
            match self.try_join(hub.path).await {
                Err(refused) if has_own_rules && refused.status == Some(403) => {}
                joined => clients.push(joined.expect("the connection is accepted")),
            }
        }
        clients
    }

    /// Connects, or tells why not.
    pub async fn try_join(&self, path: &str) -> Result<Client, Refused> {
        self.negotiate(path).join().await
    }

    /// Takes the first step of connecting, so that other things can happen before the rest.
    pub fn negotiate(&self, path: &str) -> Negotiation {
        let path = format!("/{}", path.trim_start_matches('/'));
        let (gate, user) = (&self.gate, self.user.as_str().into());
        let now = gate.env.clock.now();
        let hub = gate.hubs.iter().find(|hub| hub.path == path);
        let id = match hub.filter(|_| self.resumes) {
            Some(hub) => gate.sticky.issue(now, &user, &hub.info.name, true).encode(),
            None => negotiate::negotiation_id(now),
        };
        Negotiation {
            device: self.clone(),
            target: format!("{path}?id={id}"),
        }
    }
}

impl Negotiation {
    /// Upgrades and shakes hands.
    pub async fn join(self) -> Result<Client, Refused> {
        let handshake = match self.device.resumes {
            true => write::resumable_handshake_request(self.device.protocol),
            false => write::handshake_request(self.device.protocol),
        };
        // The official clients ping at once, which holds them to the client timeout.
        let ping = write::ping(self.device.protocol);
        let mut client = self.upgrade().await?;
        client.send_bytes(&[handshake, ping].concat());
        let answer = client.handshake().await;
        answer.map(|()| client).map_err(|reason| Refused {
            status: None,
            reason,
        })
    }

    /// Upgrades only. The test sends the handshake with [`Client::send_bytes`].
    pub async fn upgrade(self) -> Result<Client, Refused> {
        let Self { device, target } = self;
        let socket = device.upgrade(&target).await?;
        let (group, resumed_at) = (device.user_group(&target), device.resumes.then_some(target));
        Ok(Client::new(socket, device.protocol, group, resumed_at))
    }
}

impl Device {
    /// Where the server keeps this user's connection to the hub at `target`.
    fn user_group(&self, target: &str) -> Option<(Arc<dyn Backplane>, GroupKey)> {
        let path = target.split('?').next()?;
        let hub = self.gate.hubs.iter().find(|hub| hub.path == path)?;
        let key = GroupKey {
            hub: hub.info.name.to_string().into(),
            name: GroupName::User(self.user.as_str().into()),
        };
        Some((self.gate.backplane.clone(), key))
    }

    /// Gives the client's end of a websocket to `target`.
    async fn upgrade(&self, target: &str) -> Result<DuplexStream, Refused> {
        let (gate, mut request) = (&self.gate, RequestHead::default());
        request.uri = target.parse().expect("a path");
        let mut headers = vec![(AUTHORIZATION, format!("Bearer {}", self.token))];
        if let Some(instance) = &self.instance {
            headers.push((HeaderName::from_static(INSTANCE_HEADER), instance.clone()));
        }
        for (name, value) in headers.into_iter().chain(self.headers.clone()) {
            let value = value.try_into().expect("a header value");
            request.headers.insert(name, value);
        }
        let approved = gate
            .approve_upgrade(&request)
            .await
            .map_err(|refusal| Refused {
                status: Some(refusal.status_code().as_u16()),
                reason: refusal.to_string(),
            })?;
        let (ours, theirs) = tokio::io::duplex(LINK_CAPACITY);
        let (input, output) = tokio::io::split(theirs);
        gate.start_websocket(
            approved,
            Box::new(tokio::io::join(input.chain(Reset), output)),
            &[],
            &[],
        );
        Ok(ours)
    }
}
