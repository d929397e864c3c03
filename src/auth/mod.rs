//! Who may connect: trusted keys, bearer tokens, bans and revocations, and why a client is refused.

mod algorithm;
mod claims;
pub(crate) mod denylist;
mod error;
mod issuer;
pub(crate) mod jwks;
mod key;
mod key_file;
pub(crate) mod pem_text;
pub(crate) mod refusal;
mod rules;
#[cfg(test)]
mod tests;
mod verifier;

use std::sync::Arc;

pub use claims::Claims;
pub(crate) use claims::{MAX_ID_BYTES, StoredClaims};
pub(crate) use error::{KeyError, TokenError};
pub(crate) use issuer::Issuer;
pub use rules::TokenRules;
pub(crate) use verifier::Verifier;

use self::denylist::Denylist;
use crate::config::Config;
use crate::error::server::{ServerError, ServerErrorKind};

/// What a server checks tokens with.
pub(crate) struct Authenticator {
    pub verifier: Verifier,
    /// Hands out tokens, under `--dev` only.
    pub issuer: Option<Issuer>,
    pub denylist: Arc<Denylist>,
}

impl Authenticator {
    /// Loads the keys. Under `--dev` it also trusts `issuer`, or else a new one.
    pub async fn start(config: &Config, issuer: Option<Issuer>) -> Result<Self, ServerError> {
        let tokens = &config.tokens;
        let mut issuer = config.dev.then(|| issuer.unwrap_or_else(Issuer::new));
        if let Some(issuer) = &mut issuer {
            issuer.user_claim.clone_from(&tokens.jwt_user_claim);
        }
        let unusable =
            |error: KeyError| ServerError::new(&error).caused_by(ServerErrorKind::Keys, error);
        let verifier = Verifier::start(tokens, issuer.as_ref()).await;
        let verifier = verifier.map_err(unusable)?;
        if tokens.audiences().next().is_none() && !tokens.jwt_no_audience && !config.dev {
            return Err(unusable(KeyError::NoAudience));
        }
        Ok(Self {
            verifier,
            issuer,
            denylist: Arc::default(),
        })
    }
}
