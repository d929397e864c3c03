//! Bearer tokens: which keys are trusted, and whether a token's signature and claims are good.
//!
//! Bans and revocations are not known here. The core checks them on the claims it is given.

mod claims;
mod config;
mod error;
mod issuer;
mod jwks;
mod key;
mod key_file;
#[cfg(test)]
mod tests;
mod verifier;

pub use claims::Claims;
pub(crate) use claims::MAX_ID_BYTES;
pub use config::TokenConfig;
pub(crate) use error::{KeyError, TokenError};
pub(crate) use issuer::Issuer;
pub(crate) use verifier::Verifier;
