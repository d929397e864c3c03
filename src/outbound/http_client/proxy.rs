//! Outgoing requests through the proxies of `HTTP_PROXY` and `HTTPS_PROXY`, which awc lacks.
//!
//! Plain HTTP is forwarded, since proxies mostly allow a tunnel to port 443 only. TLS and
//! websockets go through a `CONNECT` tunnel. Loopback and the hosts in `NO_PROXY` are reached
//! directly.

#[cfg(oneseat_fuzz)]
#[path = "../../../fuzz/checks/proxies.rs"]
pub(crate) mod fuzz;

use std::io;
use std::net::IpAddr;
use std::rc::Rc;

use actix_http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use actix_http::uri::{Authority, Uri};
use actix_http::{RequestHead, RequestHeadType};
use actix_service::Service;
use actix_tls::connect::{ConnectError, ConnectInfo, Connection, Connector};
use awc::ConnectRequest;
use awc::middleware::Transform;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// The longest answer to a `CONNECT`.
const MAX_ANSWER_BYTES: usize = 16 * 1024;

/// A variable that cannot be read fails only the requests that would have used it.
type Variable = Option<Result<Proxy, String>>;

pub(super) struct Proxies {
    http: Variable,
    https: Variable,
    exceptions: String,
}

struct Proxy {
    address: Authority,
    credentials: Option<String>,
}

impl Proxies {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name: &str| {
            let mut values = [name.to_lowercase(), name.into()]
                .into_iter()
                .filter_map(|it| variable(&it));
            values.find(|value| !value.trim().is_empty())
        };
        let proxy = |name| {
            let expected = format!("{name} must look like http://[USER:PASSWORD@]HOST:PORT");
            Some(Proxy::parse(&get(name)?).ok_or(expected))
        };
        Self {
            http: proxy("HTTP_PROXY"),
            https: proxy("HTTPS_PROXY"),
            exceptions: get("NO_PROXY").unwrap_or_default().to_lowercase(),
        }
    }

    fn choose(&self, url: &Uri) -> Option<&Result<Proxy, String>> {
        let host = url.host()?.trim_matches(['[', ']']).to_lowercase();
        let ip = host.parse::<IpAddr>().ok();
        let port = format!(":{}", ConnectInfo::new(url.clone()).port());
        let covers = |entry: &str| {
            let name = entry.strip_suffix(&port).unwrap_or(entry);
            let name = name.trim_matches(['[', ']']).trim_start_matches(['*', '.']);
            let network = entry.parse::<IpNet>().ok();
            entry == "*"
                || name == host
                || (ip.is_none() && host.ends_with(&format!(".{name}")))
                || network
                    .zip(ip)
                    .is_some_and(|(network, ip)| network.contains(&ip))
        };
        let listed = self.exceptions.split([',', ' ']);
        let mut exceptions = listed.filter(|it| !it.is_empty()).chain(["localhost"]);
        if ip.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified()) || exceptions.any(covers) {
            return None;
        }
        match url.scheme_str() {
            Some("https" | "wss") => self.https.as_ref(),
            _ => self.http.as_ref(),
        }
    }

    /// Opens the socket for a request, on which awc then starts TLS if the URL asks for it.
    pub async fn connect(
        self: Rc<Self>,
        target: ConnectInfo<Uri>,
    ) -> Result<Connection<Uri, TcpStream>, ConnectError> {
        let url = target.request().clone();
        let proxy = match self.choose(&url) {
            Some(Ok(proxy)) if url.authority() != Some(&proxy.address) => proxy,
            Some(Err(expected)) => return Err(ConnectError::Io(io::Error::other(&**expected))),
            _ => return Connector::default().service().call(target).await,
        };
        let destination = format!("{}:{}", target.hostname(), target.port());
        let stream = proxy.tunnel(&destination).await.map_err(|error| {
            ConnectError::Io(io::Error::other(format!(
                "the proxy at {}: {error}",
                proxy.address
            )))
        })?;
        Ok(Connection::new(url, stream))
    }
}

impl Proxy {
    fn parse(url: &str) -> Option<Self> {
        let url = url.trim().trim_end_matches('/');
        let ("http", rest) = url.split_once("://").unwrap_or(("http", url)) else {
            return None;
        };
        let (user, address) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(user, it)| (Some(user), it));
        let basic = |user| STANDARD.encode(percent_decode_str(user).collect::<Vec<_>>());
        Some(Self {
            address: address.parse().ok()?,
            credentials: user.map(|user| format!("Basic {}", basic(user))),
        })
    }

    async fn tunnel(&self, destination: &str) -> io::Result<TcpStream> {
        let host = self.address.host().trim_matches(['[', ']']);
        let mut stream = TcpStream::connect((host, self.address.port_u16().unwrap_or(80))).await?;
        let mut request = format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n");
        if let Some(credentials) = &self.credentials {
            request += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        stream.write_all((request + "\r\n").as_bytes()).await?;
        // One byte at a time, since what follows the answer belongs to the tunnel.
        let mut answer = String::new();
        while !answer.ends_with("\r\n\r\n") && answer.len() < MAX_ANSWER_BYTES {
            answer.push(stream.read_u8().await?.into());
        }
        match answer.lines().next().and_then(|line| line.split_once(' ')) {
            Some((_, status)) if status.starts_with('2') => Ok(stream),
            status => {
                let status = status.map_or("not HTTP", |(_, status)| status);
                Err(io::Error::other(format!("the answer was {status:.80}")))
            }
        }
    }

    /// The same request addressed to the proxy, with the whole URL in place of the path.
    fn forward(&self, request: &RequestHeadType) -> Option<RequestHead> {
        let mut head = request.as_ref().clone();
        for (name, value) in request.extra_headers().into_iter().flatten() {
            head.headers.insert(name.clone(), value.clone());
        }
        if !head.headers.contains_key(HOST) {
            head.headers
                .insert(HOST, head.uri.authority()?.as_str().parse().ok()?);
        }
        if let Some(credentials) = &self.credentials {
            head.headers.insert(
                PROXY_AUTHORIZATION,
                HeaderValue::from_str(credentials).ok()?,
            );
        }
        let via = Uri::builder()
            .scheme("http")
            .authority(self.address.clone());
        head.uri = via.path_and_query(head.uri.to_string()).build().ok()?;
        Some(head)
    }
}

/// The awc middleware that hands plain HTTP requests to the proxy.
pub(super) struct Forwarding<S> {
    proxies: Rc<Proxies>,
    next: S,
}

impl Forwarding<()> {
    pub fn new(proxies: Rc<Proxies>) -> Self {
        Self { proxies, next: () }
    }
}

impl<S: Service<ConnectRequest>> Transform<S, ConnectRequest> for Forwarding<()> {
    type Transform = Forwarding<S>;

    fn new_transform(self, next: S) -> Forwarding<S> {
        let proxies = self.proxies;
        Forwarding { proxies, next }
    }
}

impl<S: Service<ConnectRequest>> Service<ConnectRequest> for Forwarding<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    actix_service::forward_ready!(next);

    fn call(&self, mut request: ConnectRequest) -> S::Future {
        if let ConnectRequest::Client(head, ..) = &mut request
            && head.as_ref().uri.scheme_str() == Some("http")
            && let Some(Ok(proxy)) = self.proxies.choose(&head.as_ref().uri)
            && let Some(forwarded) = proxy.forward(head)
        {
            *head = RequestHeadType::Owned(forwarded);
        }
        self.next.call(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_url_gets_the_proxy_of_its_scheme_unless_it_is_an_exception() {
        let proxies = Proxies::read(|name| match name {
            "http_proxy" => Some("plain:3128".into()),
            "HTTPS_PROXY" => Some("http://me:p%40ss@secure:3128/".into()),
            "NO_PROXY" => Some(".Inner.test, 10.0.0.0/8,minio:9000,".into()),
            _ => None,
        });
        for (url, expected) in [
            ("http://id.test/keys", Some("plain")),
            ("https://id.test/keys", Some("secure")),
            ("https://winner.test", Some("secure")),
            ("https://id.test./keys", Some("secure")),
            ("http://minio:9001", Some("plain")),
            ("http://minio:9000", None),
            ("https://inner.test", None),
            ("https://id.inner.test", None),
            ("http://10.1.2.3", None),
            ("http://localhost:8081", None),
            ("http://[::1]:8081", None),
        ] {
            let chosen = proxies.choose(&url.parse().unwrap());
            let host = chosen.map(|proxy| proxy.as_ref().unwrap().address.host());
            assert_eq!(host, expected, "{url}");
        }
    }
}
