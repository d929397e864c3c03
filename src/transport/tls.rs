//! TLS for the clients' listener, with a certificate that is read again when its files change.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use parking_lot::RwLock;
use pem::Pem;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::actors::session::ByteStream;
use crate::auth::pem_text;
use crate::config::TransportConfig;
use crate::environment::Environment;
use crate::error::server::ServerError;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    certificate: Arc<Certificate>,
}

#[derive(Debug)]
struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    in_use: RwLock<Arc<CertifiedKey>>,
}

impl Tls {
    /// Reads the certificate, if the settings name one.
    pub fn load(config: &TransportConfig) -> Result<Option<Self>, ServerError> {
        let (chain_file, key_file) = match (config.tls_cert.clone(), config.tls_key.clone()) {
            (Some(chain), Some(key)) => (chain, key),
            (None, None) => return Ok(None),
            _ => return Err(ServerError::new("TLS needs both --tls-cert and --tls-key")),
        };
        let certificate = Arc::new(Certificate {
            in_use: RwLock::new(read(&chain_file, &key_file).map_err(ServerError::new)?),
            chain_file,
            key_file,
        });
        let mut server = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(ServerError::new)?
            .with_no_client_auth()
            .with_cert_resolver(certificate.clone());
        server.alpn_protocols = vec![b"http/1.1".into()];
        let acceptor = Arc::new(server).into();
        Ok(Some(Self {
            acceptor,
            certificate,
        }))
    }

    /// Shakes hands within `--handshake-timeout`. A failure is logged and counted.
    pub(super) async fn accept(
        &self,
        env: &Environment,
        socket: TcpStream,
        from: SocketAddr,
    ) -> Option<Box<dyn ByteStream>> {
        let (limit, handshake) = (
            env.config.limits.handshake_timeout,
            self.acceptor.accept(socket),
        );
        let cause = match tokio::time::timeout(limit, handshake).await {
            Ok(Ok(stream)) => return Some(Box::new(stream)),
            Ok(Err(error)) => match error.get_ref().and_then(|it| it.downcast_ref()) {
                Some(rustls::Error::InvalidMessage(_)) => {
                    "is the client speaking plain HTTP?".into()
                }
                Some(error) => error.to_string(),
                // The client hung up, as a balancer's check of the port does.
                None => return None,
            },
            Err(_) => "it timed out".into(),
        };
        let cause = format_args!("the TLS handshake failed: {cause}");
        env.journal
            .refused("bad_tls", &cause, from.ip().to_canonical(), None);
        None
    }

    /// Takes up each renewed certificate, for as long as it is polled. Open connections keep
    /// theirs.
    pub async fn follow_renewals(self) {
        let mut last_error = None;
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let certificate = self.certificate.clone();
            let renewing = tokio::task::spawn_blocking(move || certificate.renew());
            let error = renewing.await.ok().and_then(Result::err);
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                log::error!("keeping the TLS certificate in use: {error}");
            }
            last_error = error;
        }
    }
}

impl Certificate {
    fn renew(&self) -> Result<(), String> {
        let found = read(&self.chain_file, &self.key_file)?;
        if found.cert != self.in_use.read().cert {
            *self.in_use.write() = found;
            log::info!(
                "using the new TLS certificate in {}",
                self.chain_file.display()
            );
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.in_use.read().clone())
    }
}

fn read(chain_file: &Path, key_file: &Path) -> Result<Arc<CertifiedKey>, String> {
    let bad_chain = |why: &dyn Display| format!("--tls-cert {}: {why}", chain_file.display());
    let bad_key = |why: &dyn Display| format!("--tls-key {}: {why}", key_file.display());

    let chain = read_pem(chain_file, "CERTIFICATE").map_err(|error| bad_chain(&error))?;
    let chain = chain.into_iter().map(|it| it.into_contents().into());
    let chain: Vec<CertificateDer> = chain.collect();
    // One that has lost a line is still PEM, and every client would refuse the chain.
    let (_, damaged) = RootCertStore::empty().add_parsable_certificates(chain.clone());
    if chain.is_empty() || damaged > 0 {
        return Err(bad_chain(&"expected whole PEM certificates"));
    }

    let keys = read_pem(key_file, "PRIVATE KEY").map_err(|error| bad_key(&error))?;
    let key = (keys.into_iter()).find_map(|it| PrivateKeyDer::try_from(it.into_contents()).ok());
    let key = key.ok_or_else(|| bad_key(&"expected a whole PEM private key with no passphrase"))?;

    match CertifiedKey::from_der(chain, key, &default_provider()) {
        Ok(certified) => Ok(certified.into()),
        Err(rustls::Error::InconsistentKeys(_)) => Err(bad_key(
            &"this is not the key of the first certificate in --tls-cert",
        )),
        Err(error) if error.to_string().contains("UnsupportedCertVersion") => Err(bad_chain(
            &"this is a version 1 certificate, which cannot name its host; make it again with \
              `openssl req -x509 -addext subjectAltName=DNS:HOST`",
        )),
        Err(error @ rustls::Error::InvalidCertificate(_)) => Err(bad_chain(&error)),
        Err(error) => Err(bad_key(&error)),
    }
}

/// The file's blocks of one `kind`, or none if any block is damaged.
fn read_pem(path: &Path, kind: &str) -> std::io::Result<Vec<Pem>> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut blocks = pem_text::blocks(&text).unwrap_or_default();
    blocks.retain(|block| block.tag().ends_with(kind));
    Ok(blocks)
}

impl ByteStream for TlsStream<TcpStream> {
    fn abort(&self) {
        self.get_ref().0.abort();
    }

    fn limit_delivery(&self, limit: Duration) {
        self.get_ref().0.limit_delivery(limit);
    }

    fn say_goodbye(&mut self) {
        // A client that misses TLS's own close has still had the websocket's.
        let _ = Pin::new(self).poll_shutdown(&mut Context::from_waker(Waker::noop()));
    }
}
