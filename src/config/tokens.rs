//! The `--jwt-*` flags.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

use super::value::{
    Redacted, key_file, name, path, secret, switch, text, unbounded_duration, word,
};

/// Which tokens the server accepts. Keys from every source given are trusted together.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Tokens")]
#[non_exhaustive]
pub struct TokenConfig {
    /// File with the issuer's public key or certificate, or the PEM text itself. Repeat to trust several
    #[arg(long, env = "ONESEAT_JWT_PUBLIC_KEY", value_name = "FILE", value_delimiter = ',', allow_hyphen_values = true, hide_env_values = true, value_parser = Redacted(path()))]
    pub jwt_public_key: Vec<PathBuf>,

    /// File with a shared secret of at least 32 bytes
    #[arg(long, env = "ONESEAT_JWT_SECRET_FILE", value_name = "FILE", hide_env_values = true, value_parser = key_file())]
    pub jwt_secret_file: Option<PathBuf>,

    /// The shared secret itself. Prefer the variable or the file: other users can see flags
    #[arg(long, env = "ONESEAT_JWT_SECRET", value_name = "SECRET", hide_env_values = true, value_parser = Redacted(secret))]
    pub jwt_secret: Option<String>,

    /// Where the issuer publishes its keys as a JWK set. Rotation is followed
    #[arg(long, env = "ONESEAT_JWT_JWKS_URL", value_name = "URL", hide_env_values = true, value_parser = Redacted(text))]
    pub jwt_jwks_url: Option<String>,

    /// Accept this algorithm, such as RS512, and no other. Repeat for several [default: each key's usual one]
    #[arg(long, env = "ONESEAT_JWT_ALGORITHM", value_name = "NAME", value_delimiter = ',', value_parser = name)]
    pub jwt_algorithm: Vec<String>,

    /// The claim that names the user, such as nameid or oid
    #[arg(long, env = "ONESEAT_JWT_USER_CLAIM", value_name = "CLAIM", default_value = "sub", value_parser = word)]
    pub jwt_user_claim: String,

    /// The audience (aud) of the tokens that are meant for this server. Repeat to accept any of several
    #[arg(long, env = "ONESEAT_JWT_AUDIENCE", value_name = "AUDIENCE", value_delimiter = ',', value_parser = name)]
    pub jwt_audience: Vec<String>,

    /// Accept tokens that have no audience, for an issuer that sets none
    #[arg(long, env = "ONESEAT_JWT_NO_AUDIENCE", value_parser = switch)]
    pub jwt_no_audience: bool,

    /// Require this issuer (iss)
    #[arg(long, env = "ONESEAT_JWT_ISSUER", value_name = "ISSUER", value_parser = name)]
    pub jwt_issuer: Option<String>,

    /// Require this scope (in scopes, scope or scp). A token without it gets 403
    #[arg(long, env = "ONESEAT_JWT_SCOPE", value_name = "SCOPE", value_parser = word)]
    pub jwt_scope: Option<String>,

    /// How far the issuer's clock may be off when exp and nbf are checked
    #[arg(
        long,
        env = "ONESEAT_JWT_LEEWAY",
        value_name = "TIME",
        default_value = "5m"
    )]
    #[arg(value_parser = unbounded_duration)]
    pub jwt_leeway: Duration,
}

impl TokenConfig {
    pub(crate) fn forget_keys(&mut self) {
        self.jwt_public_key.clear();
        (self.jwt_secret_file, self.jwt_secret, self.jwt_jwks_url) = (None, None, None);
    }

    /// Less the empty one that a list with a final comma has.
    pub(crate) fn audiences(&self) -> impl Iterator<Item = &str> {
        let audiences = self.jwt_audience.iter().map(String::as_str);
        audiences.filter(|it| !it.is_empty())
    }

    /// Claims that pass the checks of audience, issuer and scope.
    pub(crate) fn required_claims(&self) -> Map<String, Value> {
        let required = [
            ("aud", self.audiences().next()),
            ("iss", self.jwt_issuer.as_deref()),
            ("scope", self.jwt_scope.as_deref()),
        ];
        let claim = |(name, value): (&str, Option<&str>)| Some((name.into(), value?.into()));
        required.into_iter().filter_map(claim).collect()
    }
}

impl Default for TokenConfig {
    fn default() -> Self {
        super::Config::default().tokens
    }
}

impl fmt::Debug for TokenConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let redacted = |value: &Option<String>| value.as_ref().map(|_| "[redacted]");
        // PEM text may be a private key, given by mistake.
        let keys = Vec::from_iter(self.jwt_public_key.iter().map(|_| "[redacted]"));
        f.debug_struct("TokenConfig")
            .field("jwt_public_key", &keys)
            .field("jwt_secret_file", &self.jwt_secret_file)
            .field("jwt_secret", &redacted(&self.jwt_secret))
            // A URL can carry an API key.
            .field("jwt_jwks_url", &redacted(&self.jwt_jwks_url))
            .field("jwt_algorithm", &self.jwt_algorithm)
            .field("jwt_user_claim", &self.jwt_user_claim)
            .field("jwt_audience", &self.jwt_audience)
            .field("jwt_no_audience", &self.jwt_no_audience)
            .field("jwt_issuer", &self.jwt_issuer)
            .field("jwt_scope", &self.jwt_scope)
            .field("jwt_leeway", &self.jwt_leeway)
            .finish()
    }
}
