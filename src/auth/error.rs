//! Why a token is refused, and why a key cannot be used. No text here quotes a whole token or a
//! key.

use actix_web::http::StatusCode;

/// The reason for refusing a token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("the token is too long")]
    TooLong,
    #[error("the token is not a signed JWT")]
    Malformed,
    #[error("no trusted key is for the token's algorithm, `{0:.80}`: see --jwt-algorithm")]
    WrongAlgorithm(String),
    #[error("no trusted key has both the token's algorithm (alg) and its key id (kid)")]
    UnknownKey,
    #[error("the token's signature does not match any configured key")]
    BadSignature,
    #[error("the token's key is unknown and the JWKS URL cannot be reached")]
    KeysUnavailable,
    #[error("the token's `{0}` claim is missing or empty")]
    MissingClaim(String),
    #[error("the token's `{0}` claim is too long or of the wrong type")]
    BadClaim(String),
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    NotYetValid,
    #[error("the token is for another audience, `{0:.200}`")]
    WrongAudience(String),
    #[error("the token is from another issuer, `{0:.200}`")]
    WrongIssuer(String),
    #[error("the token lacks the required scope")]
    MissingScope,
}

impl TokenError {
    /// The status that the request is answered with.
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::MissingScope => StatusCode::FORBIDDEN,
            Self::KeysUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNAUTHORIZED,
        }
    }

    /// The reason as a metric label.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::TooLong | Self::Malformed => "token_malformed",
            Self::WrongAlgorithm(_) => "token_algorithm",
            Self::UnknownKey => "token_key_unknown",
            Self::BadSignature => "token_signature",
            Self::KeysUnavailable => "token_keys_unavailable",
            Self::MissingClaim(_) | Self::BadClaim(_) => "token_claims",
            Self::Expired => "token_expired",
            Self::NotYetValid => "token_not_yet_valid",
            Self::WrongAudience(_) => "token_audience",
            Self::WrongIssuer(_) => "token_issuer",
            Self::MissingScope => "token_scope",
        }
    }
}

/// The reason the server cannot start with the keys it was given.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error(
        "no key to check tokens with: pass --jwt-public-key FILE, --jwt-jwks-url URL or \
         --jwt-secret-file FILE, or --dev to try the server on this machine"
    )]
    NoKey,
    #[error(
        "a token that the issuer made for any other service would log in: pass --jwt-audience with \
         the `aud` of this server's tokens, or --jwt-no-audience if the issuer sets none"
    )]
    NoAudience,
    #[error("--jwt-algorithm: `{typed}` is not one of {known}")]
    UnknownAlgorithm { typed: String, known: String },
    /// `origin` is the flag, with the file or URL that it named.
    #[error("{origin}: {fault}")]
    Unusable { origin: String, fault: KeyFault },
}

/// What is wrong with one source of keys.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyFault {
    #[error("cannot read the file: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error(
        "no key found; expected PEM text that begins with -----BEGIN PUBLIC KEY-----, a certificate or a JWK set"
    )]
    NotPem,
    #[error("the PEM text is damaged or cut short; copy the key again")]
    Damaged,
    #[error("this is a private key; pass its public half, from `openssl pkey -in FILE -pubout`")]
    Private,
    #[error(
        "there are several certificates; give the issuer's own alone, and repeat the flag for another"
    )]
    Chain,
    #[error("the key fits none of the algorithms in --jwt-algorithm")]
    NoAlgorithm,
    #[error("the RSA key has {0} bits; 2048 to 8192 are supported")]
    RsaSize(usize),
    #[error("the curve {0} is not supported; use P-256, P-384, Ed25519 or RSA")]
    Curve(&'static str),
    #[error("the key is damaged, or is not an RSA, P-256, P-384 or Ed25519 public key")]
    Unsupported,
    #[error("the secret has {0} bytes and needs at least 32; `openssl rand -hex 32` makes one")]
    ShortSecret(usize),
    #[error("this is a PEM key, not a shared secret; pass a public key with --jwt-public-key")]
    PemAsSecret,
    #[error("expected an http:// or https:// URL with no user name or password")]
    BadUrl,
    #[error("cannot fetch the keys: {0}")]
    Fetch(String),
    #[error(
        "the answer is not a JWK set, which is a JSON object with a `keys` array; an OpenID configuration gives its URL as `jwks_uri`"
    )]
    NotJwks,
    #[error("the JWK is not valid JSON: {0}")]
    BadJson(serde_json::Error),
    #[error("the JWK set has no keys")]
    EmptyJwks,
    #[error("the JWK is no RSA, P-256, P-384 or Ed25519 signing key: {0}")]
    Jwk(&'static str),
}

impl KeyFault {
    pub(super) fn at(self, origin: impl Into<String>) -> KeyError {
        KeyError::Unusable {
            origin: origin.into(),
            fault: self,
        }
    }
}
