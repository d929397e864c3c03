//! The HTTP side of connecting: a development token, negotiation and the upgrade.

use std::time::Duration;

use actix_codec::Framed;
use actix_http::ws;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Upgraded};
use serde::Deserialize;

use crate::config::value::plain;
use crate::outbound::http_client::{self, HttpError};
use crate::outbound::hub_client::MAX_MESSAGE_BYTES;

const INSTANCE_HEADER: &str = "X-Client-Session-ID";
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) type Socket = Framed<Upgraded, ws::Codec>;

/// One client instance: the same token and instance id on every hub.
pub(super) struct Instance {
    client: Client,
    url: String,
    token: String,
    id: String,
}

impl Instance {
    /// With no `token`, asks a server that hands out tokens for one of `user`.
    pub async fn new(url: String, token: Option<String>, user: &str) -> Result<Self, String> {
        let client = http_client::new()?;
        let token = match token {
            Some(token) => token,
            None => {
                let request = client.get(format!("{url}/dev/token?user={}", encode(user)));
                let missing =
                    "the server hands out no tokens: start it with --dev, or pass --token";
                text(send(request, &url, missing).await?, &url).await?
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

        let url = &self.url;
        let missing = format!("{url} has no hub at /{hub}");
        let negotiate = self.request(Method::POST, &format!("{hub}/negotiate?negotiateVersion=1"));
        let answer = text(send(negotiate, url, &missing).await?, url).await?;
        let Negotiated { connection_token } = serde_json::from_str(&answer)
            .map_err(|_| format!("{url}/{hub} does not answer like a SignalR hub"))?;

        let path = format!("{hub}?id={}", encode(&connection_token));
        let key = BASE64_STANDARD.encode(rand::random::<[u8; 16]>());
        let upgrade = (self.request(Method::GET, &path))
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", key);
        let socket = send(upgrade, url, &missing).await?.upgrade().await;
        let socket = socket.map_err(|error| {
            let cause = HttpError::from(error);
            format!("cannot open a websocket to {url}/{hub}: {cause}")
        })?;
        let codec = ws::Codec::new().max_size(MAX_MESSAGE_BYTES).client_mode();
        Ok(Framed::new(socket, codec))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/{path}", self.url));
        let request = request.header(INSTANCE_HEADER, &self.id);
        request.bearer_auth(&self.token)
    }
}

/// Sends a request, and puts a refusal into words. `missing` is the error to give for a 404.
async fn send(request: RequestBuilder, url: &str, missing: &str) -> Result<Response, String> {
    let sent = request.timeout(TIMEOUT).send().await;
    let answer = sent.map_err(|it| format!("cannot reach {url}: {}", HttpError::from(it)))?;
    match answer.status() {
        status if status.is_success() || status.is_informational() => Ok(answer),
        StatusCode::NOT_FOUND => Err(missing.into()),
        status => Err(refusal(status, &text(answer, url).await?)),
    }
}

async fn text(answer: Response, url: &str) -> Result<String, String> {
    let body = http_client::read_body(answer, MAX_MESSAGE_BYTES).await;
    body.map_err(|error| format!("{url} broke off: {error}"))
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
pub(in crate::cli) fn parse_url(text: &str) -> Result<String, String> {
    const EXPECTED: &str = "expected an address such as https://example.com or 127.0.0.1:8080";

    let text = plain(text)?;
    let (scheme, rest) = match text.split_once("://").unwrap_or(("http", text)) {
        ("http" | "ws", rest) => ("http", rest),
        ("https" | "wss", rest) => ("https", rest),
        _ => return Err(EXPECTED.into()),
    };
    let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
    http_client::parse_url(&url)
        .filter(|_| !url.contains(['?', '#']) && !url.contains(char::is_whitespace))
        .map(|_| url)
        .ok_or(EXPECTED.into())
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
            ("http://example.com/game\r/", None),
            ("", None),
        ] {
            assert_eq!(parse_url(typed).ok().as_deref(), url, "{typed}");
        }
    }
}
