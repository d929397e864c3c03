//! Checks tokens against the trusted keys, and remembers the good ones.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Algorithm;
use lru::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::KeyFault;
use super::jwks::{Jwks, Published};
use super::key::Key;
use super::{Claims, Issuer, KeyError, TokenError, TokenRules, algorithm, key_file};
use crate::config::TokenConfig;

/// What ASP.NET Core's server allows for all of a request's headers.
const MAX_TOKEN_BYTES: usize = 32 * 1024;

/// A login presents one token twice per hub, so only recent tokens are worth remembering.
pub(super) const CACHED_TOKENS: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

/// Turns a bearer token into its claims, or says why not. Shared by all threads.
pub(crate) struct Verifier {
    config: TokenConfig,
    keys: Vec<Key>,
    jwks: Option<Jwks>,
    /// By the token's SHA-256, so that no token stays in memory.
    verified: Mutex<LruCache<[u8; 32], Verified>>,
}

struct Verified {
    claims: Arc<Claims>,
    /// The published keys at the time. Once they change, the token is checked afresh.
    keys_version: u64,
    /// A hub with other rules checks the token afresh too.
    rules: TokenRules,
}

impl Verifier {
    /// Loads the configured keys. With a JWKS URL, this must run where local tasks can be spawned.
    pub(crate) async fn start(
        config: &TokenConfig,
        dev: Option<&Issuer>,
    ) -> Result<Self, KeyError> {
        let allowed = algorithm::configured(&config.jwt_algorithm)?;
        let keys = configured_keys(config, &allowed, dev)?;
        let jwks = match &config.jwt_jwks_url {
            Some(url) => Some(Jwks::start(url, allowed).await?),
            None if keys.is_empty() => return Err(KeyError::NoKey),
            None => None,
        };
        Ok(Self::new(config, keys, jwks))
    }

    pub(super) fn new(config: &TokenConfig, keys: Vec<Key>, jwks: Option<Jwks>) -> Self {
        let verified = Mutex::new(LruCache::sparse(CACHED_TOKENS));
        Self {
            config: config.clone(),
            keys,
            jwks,
            verified,
        }
    }

    /// Waits only if the token's key is unknown and the JWKS URL may be asked for it.
    pub(crate) async fn verify(
        &self,
        token: &str,
        rules: TokenRules,
    ) -> Result<Arc<Claims>, TokenError> {
        self.verify_at(token, rules, SystemTime::now()).await
    }

    pub(super) async fn verify_at(
        &self,
        token: &str,
        rules: TokenRules,
        now: SystemTime,
    ) -> Result<Arc<Claims>, TokenError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(TokenError::TooLong);
        }
        let mut hash = [0; 32];
        hash.copy_from_slice(digest(&SHA256, token.as_bytes()).as_ref());
        let published = self.jwks.as_ref().map(Jwks::current).unwrap_or_default();
        if let Some(known) = self.verified.lock().get(&hash)
            && known.keys_version == published.version
            && known.rules == rules
            && now < known.claims.expires_at()
        {
            return Ok(known.claims.clone());
        }

        let token = Token::parse(token).ok_or(TokenError::Malformed)?;
        let keys_version = self.find_signer(&token, published).await?;
        let payload = URL_SAFE_NO_PAD
            .decode(token.payload)
            .map_err(|_| TokenError::Malformed)?;
        let fingerprint = u64::from_be_bytes(std::array::from_fn(|i| hash[i]));
        let claims = Arc::new(Claims::check(
            &payload,
            fingerprint,
            &self.config,
            rules,
            now,
        )?);
        self.verified.lock().put(
            hash,
            Verified {
                claims: claims.clone(),
                keys_version,
                rules,
            },
        );
        Ok(claims)
    }

    /// Checks the signature, and returns the version of the published keys that it was checked by.
    async fn find_signer(&self, token: &Token<'_>, known: Published) -> Result<u64, TokenError> {
        let Err(refusal) = token.signed_by(self.keys.iter().chain(&*known.keys)) else {
            return Ok(known.version);
        };
        let kid = &token.header.kid;
        let names_known_key = kid.is_some() && known.keys.iter().any(|key| key.id == *kid);
        let Some(jwks) = self.jwks.as_ref().filter(|_| !names_known_key) else {
            return Err(refusal);
        };
        let fresh = jwks.refreshed().await;
        if fresh.version != known.version {
            let keys = self.keys.iter().chain(&*fresh.keys);
            token.signed_by(keys).map(|()| fresh.version)
        } else if fresh.stale {
            Err(TokenError::KeysUnavailable)
        } else {
            Err(refusal)
        }
    }
}

fn configured_keys(
    config: &TokenConfig,
    allowed: &[Algorithm],
    dev: Option<&Issuer>,
) -> Result<Vec<Key>, KeyError> {
    let mut keys = Vec::new();
    let mut trust = |origin: &str, read: Result<Vec<Key>, KeyFault>, allowed: &[Algorithm]| {
        let usable = read.and_then(|read| Key::restrict_all(read, allowed));
        usable
            .map(|it| keys.extend(it))
            .map_err(|fault| fault.at(origin))
    };
    for value in &config.jwt_public_key {
        // Text may be a private key, given by mistake.
        let origin = match key_file::inline(value) {
            Some(_) => "--jwt-public-key".into(),
            None => format!("--jwt-public-key {}", value.display()),
        };
        trust(&origin, key_file::public_keys(value), allowed)?;
    }
    if let Some(path) = &config.jwt_secret_file {
        // The name is left out, since it may be the secret itself, given by mistake.
        let origin = "--jwt-secret-file";
        let bytes = fs::read(path).map_err(KeyFault::from);
        trust(origin, bytes.and_then(|it| key_file::secret(&it)), allowed)?;
    }
    if let Some(secret) = &config.jwt_secret {
        trust("--jwt-secret", key_file::secret(secret.as_bytes()), allowed)?;
    }
    if let Some(issuer) = dev {
        trust("--dev", issuer.key().map(|key| vec![key]), &[])?;
    }
    Ok(keys)
}

/// A token split into its parts, none of them trusted yet.
struct Token<'a> {
    header: Header,
    payload: &'a str,
    /// What the signature covers: the header and the payload.
    message: &'a str,
    signature: &'a str,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that a reader must understand. We know none.
    crit: Option<IgnoredAny>,
}

impl<'a> Token<'a> {
    fn parse(token: &'a str) -> Option<Self> {
        let (message, signature) = token.rsplit_once('.')?;
        let (header, payload) = message.split_once('.')?;
        let header: Header = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(header).ok()?).ok()?;
        header.crit.is_none().then_some(Self {
            header,
            payload,
            message,
            signature,
        })
    }

    /// The header only narrows down which keys are tried. No key leaves its own algorithms.
    fn signed_by<'k>(&self, keys: impl Iterator<Item = &'k Key>) -> Result<(), TokenError> {
        let Header { alg, kid, .. } = &self.header;
        let wrong_algorithm = || TokenError::WrongAlgorithm(alg.clone());
        let algorithm = algorithm::named(alg).ok_or_else(wrong_algorithm)?;
        let mut keys = keys.filter(|key| key.is_for(algorithm)).peekable();
        keys.peek().ok_or_else(wrong_algorithm)?;
        let mut keys = keys
            .filter(|key| key.id.is_none() || kid.is_none() || key.id == *kid)
            .peekable();
        keys.peek().ok_or(TokenError::UnknownKey)?;
        if keys.any(|key| key.signed(algorithm, self.message, self.signature)) {
            Ok(())
        } else {
            Err(TokenError::BadSignature)
        }
    }
}
