//! Reads a request's token, client instance, origin and address.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use actix_http::RequestHead;
use actix_http::header::{
    AUTHORIZATION, AsHeaderName, HOST, ORIGIN, X_FORWARDED_FOR, X_FORWARDED_HOST,
};
use actix_http::uri::Authority;
use ipnet::IpNet;

use crate::auth::Claims;
use crate::auth::refusal::Refusal;
use crate::config;
use crate::rules::ids::InstanceId;

pub(crate) const INSTANCE_HEADER: &str = "x-client-session-id";
const MAX_INSTANCE_LENGTH: usize = 256;

pub(super) fn bearer_token(request: &RequestHead) -> Option<Cow<'_, str>> {
    // A token is long, and `header` checks it ten times more slowly.
    let from_header = request
        .headers
        .get(AUTHORIZATION)
        .and_then(|value| str::from_utf8(value.as_bytes()).ok())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim().into());
    from_header.or_else(|| parameter(request, "access_token"))
}

/// An explicit id comes first, because a refreshed token has a new `jti` and is not a new device.
/// With neither, the token itself stands for the instance.
pub(super) fn instance(request: &RequestHead, claims: &Claims) -> Result<InstanceId, Refusal> {
    let given = request
        .headers
        .get(INSTANCE_HEADER)
        .filter(|value| !value.is_empty());
    let id: Cow<'_, str> = match given {
        Some(value) => str::from_utf8(value.as_bytes())
            .map_err(|_| Refusal::BadInstance)?
            .into(),
        None => parameter(request, "client_session_id")
            .or(claims.token_id().map(Cow::from))
            .unwrap_or_else(|| format!("token-{:016x}", claims.fingerprint()).into()),
    };
    if id.len() > MAX_INSTANCE_LENGTH {
        return Err(Refusal::BadInstance);
    }
    Ok(InstanceId::from(&*id))
}

/// Only browsers send an `Origin` that they cannot choose, and CORS does not cover upgrades.
pub(super) fn check_origin(request: &RequestHead, allowed: &[String]) -> Result<(), Refusal> {
    let Some(origin) = request.headers.get(ORIGIN) else {
        return Ok(());
    };
    if has_own_origin(request)
        || config::allows_origin(allowed, origin.to_str().unwrap_or_default())
    {
        Ok(())
    } else {
        Err(Refusal::Origin)
    }
}

/// Whether `Origin` names the host that the request was sent to.
///
/// A proxy that replaces `Host` passes it on as `X-Forwarded-Host`. That needs no trusted proxy,
/// because a page cannot add the header to an upgrade, or to any request that CORS has not allowed.
pub(crate) fn has_own_origin(request: &RequestHead) -> bool {
    let origin = header(request, ORIGIN).and_then(config::origin);
    let Some((scheme, _)) = origin.as_ref().and_then(|origin| origin.split_once("://")) else {
        return false;
    };
    let forwarded = header(request, X_FORWARDED_HOST).and_then(|hosts| hosts.split(',').next());
    let mut hosts = header(request, HOST).into_iter().chain(forwarded);
    hosts.any(|host| config::origin(&format!("{scheme}://{host}")) == origin)
}

/// A page whose own name was pointed at this machine counts as same-origin. Only `Host` shows it.
pub(crate) fn names_loopback(request: &RequestHead) -> bool {
    let authority = header(request, HOST).and_then(|host| host.parse::<Authority>().ok());
    authority.is_some_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// The nearest address that is not a trusted proxy's. A client can forge those before it.
pub(super) fn client_address(request: &RequestHead, proxies: &[IpNet]) -> IpAddr {
    let peer = request
        .peer_addr
        .map_or(Ipv4Addr::LOCALHOST.into(), |peer| peer.ip());
    let mut address = peer.to_canonical();
    let lines = request.headers.get_all(X_FORWARDED_FOR).rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    while proxies.iter().any(|proxy| proxy.contains(&address))
        && let Some(earlier) = hops.next().and_then(parse_hop)
    {
        address = earlier.to_canonical();
    }
    address
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.trim_matches(['[', ']'])
        .parse()
        .or(hop.parse::<SocketAddr>().map(|with_port| with_port.ip()))
        .ok()
}

pub(super) fn header(request: &RequestHead, name: impl AsHeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}

/// Names compare in any letter case, and an empty value counts as none.
pub(super) fn parameter<'a>(request: &'a RequestHead, name: &str) -> Option<Cow<'a, str>> {
    let decode = |text: &'a str| form_urlencoded::parse(text.as_bytes()).next();
    // Values may be long, so only the one that is asked for is decoded.
    request.uri.query()?.split('&').find_map(|pair| {
        let (key, _) = decode(pair.split_once('=')?.0)?;
        let (_, value) = key.eq_ignore_ascii_case(name).then(|| decode(pair))??;
        (!value.is_empty()).then_some(value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_compared_with_the_host_that_the_client_named() {
        for (origin, host, forwarded, is_own) in [
            ("https://game.example", "Game.Example:443", None, true),
            ("http://game.example:80", "game.example", None, true),
            ("wss://game.example:443", "game.example", None, true),
            ("http://[::1]:81", "[::1]:81", None, true),
            (
                "https://game.example",
                "upstream",
                Some("game.example, inner"),
                true,
            ),
            ("https://game.example", "game.example:80", None, false),
            ("https://game.example:8443", "game.example", None, false),
            (
                "https://other.example",
                "upstream",
                Some("game.example"),
                false,
            ),
            ("null", "null", None, false),
        ] {
            let mut request = RequestHead::default();
            let headers = [
                (ORIGIN, Some(origin)),
                (HOST, Some(host)),
                (X_FORWARDED_HOST, forwarded),
            ];
            for (name, value) in headers {
                if let Some(value) = value {
                    request.headers.insert(name, value.parse().unwrap());
                }
            }
            assert_eq!(has_own_origin(&request), is_own, "{origin} at {host}");
        }
    }

    #[test]
    fn forwarded_addresses_are_believed_only_from_trusted_proxies() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        for (peer, forwarded, client) in [
            ("192.0.2.1:1", &["198.51.100.7"][..], "192.0.2.1"),
            ("10.0.0.1:1", &["198.51.100.7"], "198.51.100.7"),
            (
                "10.0.0.1:1",
                &["203.0.113.9, 198.51.100.7, 10.0.0.2"],
                "198.51.100.7",
            ),
            (
                "10.0.0.1:1",
                &["203.0.113.9", "198.51.100.7:443"],
                "198.51.100.7",
            ),
            ("[::ffff:10.0.0.1]:1", &["2001:db8::1"], "2001:db8::1"),
            ("10.0.0.1:1", &["198.51.100.7, nonsense"], "10.0.0.1"),
            ("10.0.0.1:1", &["[2001:db8::1]"], "2001:db8::1"),
            ("10.0.0.1:1", &[], "10.0.0.1"),
        ] {
            let mut request = RequestHead::default();
            request.peer_addr = peer.parse().ok();
            for line in forwarded {
                request
                    .headers
                    .append(X_FORWARDED_FOR, line.parse().unwrap());
            }
            assert_eq!(client_address(&request, &proxies).to_string(), client);
        }
    }
}
