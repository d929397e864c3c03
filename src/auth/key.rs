//! One trusted key, bound to the algorithms it may be used with.

use aws_lc_rs::rsa;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256K1_SHA256_FIXED, ECDSA_P384_SHA384_FIXED,
    ECDSA_P521_SHA512_FIXED, ED25519, ParsedPublicKey, VerificationAlgorithm,
};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind};
use serde::Deserialize;
use serde_json::Value;

use super::algorithm;
use super::error::KeyFault;

/// The shortest secret. RFC 7518 asks for one as long as the hash of HS256.
const MIN_SECRET_BYTES: usize = 32;

pub(super) struct Key {
    /// The `kid` of a published key. A key without one is tried on every token.
    pub id: Option<String>,
    /// All that the key can be used with, the usual one first, until [`Key::restrict`] chooses.
    algorithms: Vec<Algorithm>,
    material: DecodingKey,
}

impl Key {
    fn new(algorithms: &[Algorithm], material: DecodingKey) -> Self {
        Self {
            id: None,
            algorithms: algorithms.into(),
            material,
        }
    }

    pub fn from_secret(secret: &[u8]) -> Result<Self, KeyFault> {
        // Anyone who has seen a public key could sign with it as a secret.
        if String::from_utf8_lossy(secret).contains("-----BEGIN ") {
            return Err(KeyFault::PemAsSecret);
        }
        match DecodingKey::from_secret(secret) {
            Ok(material) if secret.len() >= MIN_SECRET_BYTES => {
                Ok(Self::new(AlgorithmFamily::Hmac.algorithms(), material))
            }
            _ => Err(KeyFault::ShortSecret(secret.len())),
        }
    }

    /// Reads a public key in SPKI or PKCS#1 form, or takes it from a certificate.
    pub fn from_der(der: &[u8]) -> Result<Self, KeyFault> {
        let certified = certified_key(der);
        let der = certified.as_deref().unwrap_or(der);
        let is = |kind: &'static dyn VerificationAlgorithm| ParsedPublicKey::new(kind, der).is_ok();
        let ec = |algorithm: Algorithm| Self::new(&[algorithm], DecodingKey::from_ec_der(der));
        if let Ok(key) = rsa::PublicKey::from_der(der) {
            Self::rsa(
                key.modulus().big_endian_without_leading_zero(),
                key.exponent().big_endian_without_leading_zero(),
            )
        } else if is(&ECDSA_P256_SHA256_FIXED) {
            Ok(ec(Algorithm::ES256))
        } else if is(&ECDSA_P384_SHA384_FIXED) {
            Ok(ec(Algorithm::ES384))
        } else if is(&ED25519) {
            Ok(Self::new(
                &[Algorithm::EdDSA],
                DecodingKey::from_ed_der(der),
            ))
        } else if is(&ECDSA_P521_SHA512_FIXED) {
            Err(KeyFault::Curve("P-521"))
        } else if is(&ECDSA_P256K1_SHA256_FIXED) {
            Err(KeyFault::Curve("secp256k1"))
        } else {
            Err(KeyFault::Unsupported)
        }
    }

    /// Reads a published key, if it is a public key meant for signatures with one of our
    /// algorithms.
    pub fn from_jwk(json: &Value) -> Result<Self, KeyFault> {
        let mut json = json.clone();
        // Some issuers write plain base64, with its padding.
        for part in ["n", "e", "x", "y"] {
            if let Some(Value::String(text)) = json.get_mut(part) {
                let unpadded = text.trim_end_matches('=');
                *text = unpadded.replace('+', "-").replace('/', "_");
            }
        }
        let unreadable =
            || KeyFault::Jwk("its `kty`, `crv`, `alg` or key data is missing or unknown");
        let jwk = Jwk::deserialize(&json).map_err(|_| unreadable())?;
        let material = DecodingKey::from_jwk(&jwk).map_err(|_| unreadable())?;
        let mut key = match (&jwk.algorithm, material.kind()) {
            (_, DecodingKeyKind::RsaModulusExponent { n, e }) => Self::rsa(n, e)?,
            (AlgorithmParameters::EllipticCurve(key), _) => match key.curve {
                EllipticCurve::P256 => Self::new(&[Algorithm::ES256], material),
                EllipticCurve::P384 => Self::new(&[Algorithm::ES384], material),
                _ => return Err(unreadable()),
            },
            (AlgorithmParameters::OctetKeyPair(key), _) if key.curve == EllipticCurve::Ed25519 => {
                Self::new(&[Algorithm::EdDSA], material)
            }
            _ => return Err(unreadable()),
        };
        if let Some(alg) = json["alg"].as_str() {
            let fitting = algorithm::named(alg).and_then(|it| key.restrict(&[it]));
            key = fitting.ok_or(KeyFault::Jwk("its `alg` is unknown or does not fit it"))?;
        }
        let stated = jwk.common;
        let signs = |it: &KeyOperations| matches!(it, KeyOperations::Sign | KeyOperations::Verify);
        let is_for_signatures = stated
            .public_key_use
            .is_none_or(|it| it == PublicKeyUse::Signature)
            && stated
                .key_operations
                .is_none_or(|all| all.iter().any(signs));
        key.id = stated.key_id;
        let other_use = KeyFault::Jwk("its `use` or `key_ops` is not for signatures");
        is_for_signatures.then_some(key).ok_or(other_use)
    }

    fn rsa(modulus: &[u8], exponent: &[u8]) -> Result<Self, KeyFault> {
        // Some issuers publish the sign byte of the ASN.1 integer.
        let modulus = modulus.strip_prefix(&[0]).unwrap_or(modulus);
        let unused = modulus
            .first()
            .map_or(0, |byte| byte.leading_zeros() as usize);
        let bits = modulus.len() * 8 - unused;
        if !(2048..=8192).contains(&bits) {
            return Err(KeyFault::RsaSize(bits));
        }
        let material = DecodingKey::from_rsa_raw_components(modulus, exponent);
        Ok(Self::new(AlgorithmFamily::Rsa.algorithms(), material))
    }

    /// Binds the key to those of the `allowed` algorithms that fit it, or with none given, to its
    /// usual one. `None` if none fits.
    fn restrict(mut self, allowed: &[Algorithm]) -> Option<Self> {
        match allowed {
            [] => self.algorithms.truncate(1),
            _ => self.algorithms.retain(|it| allowed.contains(it)),
        }
        (!self.algorithms.is_empty()).then_some(self)
    }

    /// Restricts the keys of one source, of which at least one must be left.
    pub fn restrict_all(keys: Vec<Self>, allowed: &[Algorithm]) -> Result<Vec<Self>, KeyFault> {
        let fitting = keys.into_iter().filter_map(|key| key.restrict(allowed));
        at_least_one(fitting).ok_or(KeyFault::NoAlgorithm)
    }

    pub fn is_for(&self, algorithm: Algorithm) -> bool {
        self.algorithms.contains(&algorithm)
    }

    /// Whether this key made the base64url `signature` of `message`.
    pub fn signed(&self, algorithm: Algorithm, message: &str, signature: &str) -> bool {
        jsonwebtoken::crypto::verify(signature, message.as_bytes(), &self.material, algorithm)
            .unwrap_or(false)
    }
}

pub(super) fn at_least_one(keys: impl Iterator<Item = Key>) -> Option<Vec<Key>> {
    Some(Vec::from_iter(keys)).filter(|it| !it.is_empty())
}

/// The key in a certificate, in SPKI form. The certificate's dates and signer are not looked at.
///
/// It is read as a trust anchor, since only that parser takes certificates of version 1.
fn certified_key(certificate: &[u8]) -> Option<Vec<u8>> {
    let mut store = rustls::RootCertStore::empty();
    store.add(certificate.into()).ok()?;
    // An anchor keeps the key without the header of its DER sequence.
    let key = &*store.roots.first()?.subject_public_key_info;
    let header = match u16::try_from(key.len()).ok()?.to_be_bytes() {
        [0, low @ ..0x80] => vec![0x30, low],
        [0, low] => vec![0x30, 0x81, low],
        [high, low] => vec![0x30, 0x82, high, low],
    };
    Some([&header, key].concat())
}
