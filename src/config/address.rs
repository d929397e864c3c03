//! Reads addresses, networks and path prefixes as people type them.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use ipnet::IpNet;

use super::value::plain;

/// Where to listen. No host, `*` or `+` is every IPv4 address, and a name is resolved at once.
pub(super) fn listener(text: &str) -> Result<SocketAddr, String> {
    const EXPECTED: &str =
        "write a port and maybe a host, such as :8080, localhost:8080 or [::]:8080";

    let text = plain(text)?
        .trim_start_matches("http://")
        .trim_end_matches('/');
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port: u16 = port.parse().map_err(|_| EXPECTED)?;
    if matches!(host, "" | "*" | "+") {
        return Ok(([0; 4], port).into());
    }
    if host.contains(':') {
        return text.parse().map_err(|_| EXPECTED.into());
    }
    let found = text
        .to_socket_addrs()
        .map_err(|error| format!("cannot resolve the host: {error}"))?;
    // Proxies are mostly pointed at 127.0.0.1, and clients that try ::1 first fall back to it.
    found.min_by_key(SocketAddr::is_ipv6).ok_or(EXPECTED.into())
}

pub(super) fn network(text: &str) -> Result<IpNet, String> {
    let text = plain(text)?;
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write an address or a network, such as 10.0.0.1 or 10.0.0.0/8".into())
}

/// Spells a path prefix with a slash before it and none after.
pub(super) fn path_prefix(text: &str) -> Result<String, String> {
    let prefix = plain(text)?.trim_matches('/');
    if prefix.contains(['?', '#', '*', ' ']) || prefix.contains("://") {
        return Err("write a path with no host or wildcard, such as /signalr".into());
    }
    Ok(format!("/{prefix}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_may_leave_out_its_host_or_name_it() {
        for (typed, address) in [
            (":9000", "0.0.0.0:9000"),
            ("9000", "0.0.0.0:9000"),
            ("http://+:9000/", "0.0.0.0:9000"),
            ("localhost:9000", "127.0.0.1:9000"),
            (" 10.0.0.1:9000", "10.0.0.1:9000"),
            ("[::]:9000", "[::]:9000"),
        ] {
            assert_eq!(listener(typed), Ok(address.parse().unwrap()));
        }
        for typed in ["localhost", ":65536", "::1", "https://localhost:9000"] {
            assert!(listener(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn networks_and_prefixes_have_one_spelling() {
        assert_eq!(network("10.0.0.1"), network("10.0.0.1/32"));
        assert_eq!(path_prefix("signalr/").as_deref(), Ok("/signalr"));
        assert!(path_prefix("https://example.com/signalr").is_err());
    }
}
