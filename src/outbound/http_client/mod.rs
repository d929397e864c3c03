//! The HTTP client behind every outgoing request.

pub(crate) mod proxy;

use std::rc::Rc;
use std::sync::Arc;

use actix_service::fn_service;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

use self::proxy::{Forwarding, Proxies};

/// A client that trusts the system's certificate authorities, and goes through the proxies that
/// the environment names.
///
/// It follows no redirect, which could lead from HTTPS to HTTP or hand a token to another host.
pub(crate) fn new() -> Result<awc::Client, String> {
    let proxies = Rc::new(Proxies::read(|name| std::env::var(name).ok()));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities());
    // It offers no HTTP/2, which has no websockets.
    let tls = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let dialing = proxies.clone();
    let connector = awc::Connector::new()
        .connector(fn_service(move |target| dialing.clone().connect(target)))
        .rustls_0_23(Arc::new(tls.with_no_client_auth()));
    let agent = concat!("oneseat/", env!("CARGO_PKG_VERSION"));
    Ok(awc::Client::builder()
        .connector(connector)
        .wrap(Forwarding::new(proxies))
        .disable_redirects()
        .add_default_header(("User-Agent", agent))
        .finish())
}

/// Those of the system's certificate authorities that can be read. Plain HTTP needs none.
pub(crate) fn authorities() -> Vec<CertificateDer<'static>> {
    let found = rustls_native_certs::load_native_certs();
    if let Some(error) = found.errors.first() {
        log::warn!("some certificate authorities cannot be read, and are not trusted: {error}");
    }
    found.certs
}

/// rustls panics when a build has two providers and none was chosen. An earlier choice stands.
pub(crate) fn choose_tls_provider() {
    let _ = default_provider().install_default();
}
