//! The HTTP side of connecting: a development token, negotiation and the upgrade.

use std::time::Duration;

use actix_codec::Framed;
use awc::error::WsClientError;
use awc::http::{StatusCode, Uri};
use awc::{BoxedSocket, Client, ClientRequest, ws};
use serde::Deserialize;

use crate::outbound::hub_client::MAX_MESSAGE_BYTES;

const INSTANCE_HEADER: &str = "X-Client-Session-ID";
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) type Socket = Framed<BoxedSocket, ws::Codec>;

/// One client instance: the same token and instance id on every hub.
pub(super) struct Instance {
    client: Client,
    url: String,
    token: String,
    id: String,
}

/// Who to log in as.
pub(super) enum Login {
    Token(String),
    /// A user of a server that hands out tokens.
    DevUser(String),
}

impl Instance {
    pub async fn new(url: String, login: Login) -> Result<Self, String> {
        let client = crate::outbound::http_client::new()?;
        let token = match login {
            Login::Token(token) => token,
            Login::DevUser(user) => {
                let request = client.get(format!("{url}/dev/token?user={}", encode(&user)));
                let missing =
                    "the server hands out no tokens: start it with --dev, or pass --token";
                fetch(request, &url, missing).await?
            }
        };
        let token = token.trim().trim_start_matches("Bearer ").to_owned();
        Ok(Self {
            client,
            url,
            token,
            id: format!("{:032x}", rand::random::<u128>()),
        })
    }

    /// Negotiates with `hub` and opens its websocket.
    pub async fn dial(&self, hub: &str) -> Result<Socket, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Negotiated {
            connection_token: String,
        }

        let Self {
            client,
            url,
            token,
            id,
        } = self;
        let missing = format!("{url} has no hub at /{hub}");
        let request = client.post(format!("{url}/{hub}/negotiate?negotiateVersion=1"));
        let request = request
            .bearer_auth(token)
            .insert_header((INSTANCE_HEADER, id.as_str()));
        let Negotiated { connection_token } =
            serde_json::from_str(&fetch(request, url, &missing).await?)
                .map_err(|_| format!("{url}/{hub} does not answer like a SignalR hub"))?;

        let upgrade = client.ws(format!("{url}/{hub}?id={}", encode(&connection_token)));
        let upgrade = upgrade
            .bearer_auth(token)
            .set_header(INSTANCE_HEADER, id.as_str());
        match upgrade.max_frame_size(MAX_MESSAGE_BYTES).connect().await {
            Ok((_, socket)) => Ok(socket),
            Err(WsClientError::InvalidResponseStatus(status)) => Err(refusal(status, "")),
            Err(error) => Err(format!("cannot open a websocket to {url}/{hub}: {error}")),
        }
    }
}

/// Sends a request and returns the body of its answer. `missing` is the error to give for a 404.
async fn fetch(request: ClientRequest, url: &str, missing: &str) -> Result<String, String> {
    let sent = request.timeout(TIMEOUT).force_close().send().await;
    let response = sent.map_err(|error| format!("cannot reach {url}: {error}"))?;
    let mut response = response.timeout(TIMEOUT);
    let body = response
        .body()
        .await
        .map_err(|error| format!("{url} broke off: {error}"))?;
    let body = String::from_utf8_lossy(&body).into_owned();
    match response.status() {
        status if status.is_success() => Ok(body),
        StatusCode::NOT_FOUND => Err(missing.into()),
        status => Err(refusal(status, &body)),
    }
}

fn refusal(status: StatusCode, body: &str) -> String {
    let meaning = match status {
        StatusCode::UNAUTHORIZED => "the server did not accept the token",
        StatusCode::FORBIDDEN => "the server does not let this user in",
        StatusCode::SERVICE_UNAVAILABLE => "the server takes no new connections for now",
        _ => "the server refused the connection",
    };
    // A proxy's error page would bury the message.
    match body.trim() {
        reason if reason.is_empty() || reason.starts_with('<') => format!("{meaning} ({status})"),
        reason => format!("{meaning} ({status}): {reason:.200}"),
    }
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Reads a server's address as people write it, and gives it as an HTTP URL with no final slash.
pub(in crate::cli) fn parse_url(text: &str) -> Result<String, &'static str> {
    const EXPECTED: &str = "expected an address such as https://example.com or 127.0.0.1:8080";

    let (scheme, rest) = match text.split_once("://").unwrap_or(("http", text)) {
        ("http" | "ws", rest) => ("http", rest),
        ("https" | "wss", rest) => ("https", rest),
        _ => return Err(EXPECTED),
    };
    let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
    url.parse::<Uri>()
        .ok()
        .filter(|uri| uri.query().is_none())
        // A password would not be sent, and would show in every error.
        .filter(|uri| uri.authority().is_some_and(|it| !it.as_str().contains('@')))
        .map(|_| url)
        .ok_or(EXPECTED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_have_any_web_scheme_or_none() {
        for (typed, url) in [
            ("localhost:80", Some("http://localhost:80")),
            ("ws://[::1]:80/", Some("http://[::1]:80")),
            ("wss://example.com/game/", Some("https://example.com/game")),
            ("ftp://example.com", None),
            ("http://example.com?id=1", None),
            ("http://name:password@example.com", None),
            ("", None),
        ] {
            assert_eq!(parse_url(typed).ok().as_deref(), url, "{typed}");
        }
    }
}
