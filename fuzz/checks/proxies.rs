//! The proxy variables.

use actix_http::{RequestHead, RequestHeadType};

use super::{Proxies, Proxy};

/// The input's lines are the proxy, its exceptions, and a URL to fetch.
pub fn proxies(text: &str) {
    let line = |index| text.lines().nth(index).map(String::from);
    let proxies = Proxies::read(|name| line((name == "no_proxy").into()));
    let loopback = "http://127.0.0.1".parse().unwrap();
    assert!(proxies.choose(&loopback).is_none());

    if let Some(url) = line(2).and_then(|url| url.parse().ok())
        && let Some(Ok(proxy)) = proxies.choose(&url)
    {
        let mut head = RequestHead::default();
        head.uri = url;
        if let Some(forwarded) = proxy.forward(&RequestHeadType::Owned(head)) {
            assert_eq!(forwarded.uri.authority(), Some(&proxy.address));
        }
    }
    // Errors show the address, so no part of a password may end up there.
    let proxy = Proxy::parse(&format!("http://user:{text}@proxy:3128")).unwrap();
    assert_eq!(proxy.address, "proxy:3128");
}
