//! The HTTP client behind every outgoing request.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, NoProxy, Proxy, RequestBuilder, Response, StatusCode, Url, redirect};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};

/// Reached directly, whatever `NO_PROXY` says.
const THIS_MACHINE: &str = "localhost,127.0.0.0/8,::1,0.0.0.0,::";
const KEEP_IDLE_FOR: Duration = Duration::from_secs(15);

/// Why a request has no answer. It never shows the URL, which may be signed or hold an API key.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error("connection refused")]
    NotListening,
    #[error("the answer is longer than {0} bytes")]
    TooLong(usize),
    #[error("{0}")]
    Failed(String),
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&it| it.source());
        let root = causes.last().unwrap_or(&error);
        match root.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::ConnectionRefused) => Self::NotListening,
            _ => Self::Failed(root.to_string()),
        }
    }
}

/// A client that trusts the system's certificate authorities, and goes through the proxies that
/// the environment names. Set a timeout on each request.
///
/// It follows no redirect, which could lead from HTTPS to HTTP or hand a token to another host.
pub(crate) fn new() -> Result<Client, String> {
    let mut client = Client::builder()
        .user_agent(concat!("oneseat/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .pool_idle_timeout(KEEP_IDLE_FOR)
        .tls_backend_preconfigured(tls().map_err(|error| error.to_string())?)
        // Left alone, reqwest sends even loopback to a proxy, and ignores a proxy it cannot read.
        .no_proxy();
    let direct = direct_hosts(&variable("NO_PROXY").unwrap_or_default());
    for (name, proxy) in [
        ("HTTP_PROXY", variable("HTTP_PROXY").map(Proxy::http)),
        ("HTTPS_PROXY", variable("HTTPS_PROXY").map(Proxy::https)),
    ] {
        let unreadable = |_| format!("{name} must look like http://[USER:PASSWORD@]HOST:PORT");
        if let Some(proxy) = proxy.transpose().map_err(unreadable)? {
            client = client.proxy(proxy.no_proxy(NoProxy::from_string(&direct)));
        }
    }
    client
        .build()
        .map_err(|error| HttpError::from(error).to_string())
}

/// Reads an HTTP or HTTPS URL. One with a login is refused, since errors name the address.
pub(crate) fn parse_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_web = matches!(url.scheme(), "http" | "https");
    // The parser would drop a tab or a line break without a word.
    let is_plain = !url.authority().contains('@') && !text.trim().contains(char::is_control);
    (is_web && is_plain).then_some(url)
}

/// Sends a request, and reads an answer of up to `max_bytes`.
pub(crate) async fn fetch(
    request: RequestBuilder,
    max_bytes: usize,
) -> Result<(StatusCode, String), HttpError> {
    let response = request.send().await?;
    Ok((response.status(), read_body(response, max_bytes).await?))
}

/// The body as text, without a byte order mark.
pub(crate) async fn read_body(mut answer: Response, max_bytes: usize) -> Result<String, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Err(HttpError::TooLong(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(encoding_rs::UTF_8.decode(&body).0.into_owned())
}

/// rustls panics when a build has two providers and none was chosen. An earlier choice stands.
pub(crate) fn choose_tls_provider() {
    let _ = default_provider().install_default();
}

/// reqwest's own choice fails on a system with no authorities, though plain HTTP needs none.
fn tls() -> Result<ClientConfig, rustls::Error> {
    let found = rustls_native_certs::load_native_certs();
    if let Some(error) = found.errors.first() {
        log::warn!("some certificate authorities cannot be read, and are not trusted: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    let tls = ClientConfig::builder_with_provider(Arc::new(default_provider()));
    let tls = tls.with_safe_default_protocol_versions()?;
    Ok(tls.with_root_certificates(roots).with_no_client_auth())
}

/// A proxy variable. The lower-case name wins, as it does for curl.
fn variable(name: &str) -> Option<String> {
    let values = [&name.to_lowercase(), name].map(std::env::var);
    let mut values = values.into_iter().flatten().map(|it| it.trim().to_owned());
    values.find(|value| !value.is_empty())
}

/// `NO_PROXY` as reqwest reads it, which knows neither ports nor `*.example.com`.
fn direct_hosts(no_proxy: &str) -> String {
    let hosts = no_proxy.split([',', ' ']).map(|entry| {
        let host = match entry.rsplit_once(':') {
            Some((host, _port)) if !host.contains(':') || host.ends_with(']') => host,
            _ => entry,
        };
        match host {
            "*" => "*,0.0.0.0/0,::/0",
            host => host.trim_matches(['[', ']', '*']),
        }
    });
    Vec::from_iter(hosts.chain([THIS_MACHINE])).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_may_have_ports_brackets_wildcards_and_spaces() {
        assert_eq!(
            direct_hosts("minio:9000 *.inner.test,[fd00::1]:80,fd00::/8,*"),
            format!("minio,.inner.test,fd00::1,fd00::/8,*,0.0.0.0/0,::/0,{THIS_MACHINE}")
        );
    }
}
