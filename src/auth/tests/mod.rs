//! Issuers with freshly made keys, for the tests of this module.

mod claims;
mod jwks;
mod keys;

use std::io::Write;
use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{TokenError, TokenRules, Verifier};
use crate::TokenConfig;

const SECRET: &str = "a test secret of thirty-two bytes";

static RSA: LazyLock<Signer> =
    LazyLock::new(|| Signer::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap()));

enum Signer {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Secret(Vec<u8>),
}

impl Signer {
    fn p256() -> Self {
        Self::P256(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    fn ed25519() -> Self {
        Self::Ed25519(Ed25519KeyPair::generate().unwrap())
    }

    fn algorithm(&self) -> &'static str {
        match self {
            Self::Rsa(_) => "RS256",
            Self::P256(_) => "ES256",
            Self::Ed25519(_) => "EdDSA",
            Self::Secret(_) => "HS256",
        }
    }

    /// A token for user 13 that expires in the year 2100.
    fn token(&self, kid: Option<&str>) -> String {
        let header = json!({ "alg": self.algorithm(), "kid": kid });
        self.sign(&header, &json!({ "sub": "13", "exp": 4_102_444_800_u64 }))
    }

    /// What `verifier` says to such a token.
    async fn login(&self, verifier: &Verifier, kid: Option<&str>) -> Result<(), TokenError> {
        verdict(verifier, &self.token(kid)).await
    }

    fn sign(&self, header: &Value, claims: &Value) -> String {
        use aws_lc_rs::{hmac, rand::SystemRandom, signature::RSA_PKCS1_SHA256};

        let message = format!(
            "{}.{}",
            base64(header.to_string()),
            base64(claims.to_string())
        );
        let (bytes, random) = (message.as_bytes(), SystemRandom::new());
        let signature = match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, bytes, &mut signature)
                    .unwrap();
                base64(signature)
            }
            Self::P256(key) => base64(key.sign(&random, bytes).unwrap()),
            Self::Ed25519(key) => base64(key.sign(bytes)),
            Self::Secret(key) => base64(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), bytes)),
        };
        format!("{message}.{signature}")
    }

    fn pem(&self) -> String {
        let der = match self {
            Self::Rsa(key) => key.public_key().as_der(),
            Self::P256(key) => key.public_key().as_der(),
            Self::Ed25519(key) => key.public_key().as_der(),
            Self::Secret(_) => panic!("a secret has no public half"),
        };
        pem_block("PUBLIC KEY", der.unwrap().as_ref())
    }

    fn jwk(&self, kid: &str) -> Value {
        match self {
            Self::Rsa(key) => {
                let n = base64(key.public_key().modulus().big_endian_without_leading_zero());
                json!({ "kid": kid, "kty": "RSA", "n": n, "e": "AQAB" })
            }
            Self::P256(key) => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                json!({ "kid": kid, "kty": "EC", "crv": "P-256", "x": base64(x), "y": base64(y) })
            }
            Self::Ed25519(key) => {
                json!({ "kid": kid, "kty": "OKP", "crv": "Ed25519", "x": base64(key.public_key()) })
            }
            Self::Secret(key) => json!({ "kid": kid, "kty": "oct", "k": base64(key) }),
        }
    }
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

fn pem_block(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config)
}

fn file(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file
}

fn trust_secret(config: &mut TokenConfig) {
    config.jwt_secret = Some(SECRET.into());
}

/// A verifier with the default settings after `change`, or why it does not start.
async fn start(change: impl FnOnce(&mut TokenConfig)) -> Result<Verifier, String> {
    let mut config = TokenConfig::default();
    change(&mut config);
    let verifier = Verifier::start(&config, None).await;
    verifier.map_err(|error| error.to_string())
}

async fn verdict(verifier: &Verifier, token: &str) -> Result<(), TokenError> {
    verifier.verify(token, TokenRules::new()).await.map(drop)
}
