//! Reads keys as people save them and issuers publish them: PEM with any line ends, a byte order
//! mark, indentation or stray text; bare base64; DER; JSON.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::error::KeyFault;
use super::key::{Key, at_least_one};
use super::pem_text;

/// A value of `--jwt-public-key` that is the key itself, and no path.
pub(super) fn inline(value: &Path) -> Option<&str> {
    value.to_str().filter(|text| text.contains("-----BEGIN "))
}

/// Reads every public key in a value of `--jwt-public-key`.
pub(super) fn public_keys(value: &Path) -> Result<Vec<Key>, KeyFault> {
    if let Some(text) = inline(value) {
        return from_pem(text);
    }
    let bytes = fs::read(value)?;
    // `decode` follows a byte order mark, so it also reads the UTF-16 that PowerShell writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    match from_json(&text) {
        Err(KeyFault::NotJwks) => {}
        keys => return keys,
    }
    match from_pem(&text) {
        Err(KeyFault::NotPem) if text.contains("\"kty\"") => {
            let mistake = serde_json::from_str::<Value>(&text).err();
            Err(mistake.map_or(KeyFault::NotJwks, KeyFault::BadJson))
        }
        Err(KeyFault::NotPem) => {
            let base64: String = text.split_whitespace().collect();
            let der = STANDARD.decode(base64).unwrap_or_else(|_| bytes.clone());
            match Key::from_der(&der) {
                Err(KeyFault::Unsupported) => Err(KeyFault::NotPem),
                key => Ok(vec![key?]),
            }
        }
        keys => keys,
    }
}

fn from_pem(text: &str) -> Result<Vec<Key>, KeyFault> {
    if text.contains("PRIVATE KEY-----") {
        return Err(KeyFault::Private);
    }
    let blocks = pem_text::blocks(text).ok_or(KeyFault::Damaged)?;
    if blocks.is_empty() {
        return Err(KeyFault::NotPem);
    }
    // The others would be the authorities of a chain, which must not be trusted to issue tokens.
    if blocks.iter().filter(|it| it.tag() == "CERTIFICATE").count() > 1 {
        return Err(KeyFault::Chain);
    }
    blocks
        .iter()
        .map(|it| Key::from_der(it.contents()))
        .collect()
}

/// Reads a JWK set, one JWK, or certificates by key id as Google publishes them. Each key is
/// parsed by itself, so that one of an unknown kind does not spoil the rest.
pub(super) fn from_json(text: &str) -> Result<Vec<Key>, KeyFault> {
    let json: Value = serde_json::from_str(text).map_err(|_| KeyFault::NotJwks)?;
    let certificate = |(id, pem): (&String, &Value)| {
        let pem = pem
            .as_str()
            .filter(|it| it.starts_with("-----BEGIN CERTIFICATE"))?;
        let mut key = from_pem(pem).ok()?.pop()?;
        key.id = Some(id.clone());
        Some(key)
    };
    if let Some(jwks) = json["keys"].as_array() {
        let keys = at_least_one(jwks.iter().flat_map(Key::from_jwk));
        // With no usable key, the first one's fault is the likeliest to help.
        let fault = || jwks.iter().find_map(|it| Key::from_jwk(it).err());
        keys.ok_or_else(|| fault().unwrap_or(KeyFault::EmptyJwks))
    } else if json["kty"].is_string() {
        Ok(vec![Key::from_jwk(&json)?])
    } else {
        let entries = json.as_object().into_iter().flatten();
        at_least_one(entries.filter_map(certificate)).ok_or(KeyFault::NotJwks)
    }
}

/// Reads a shared secret both byte for byte, and as text without the white space around it. Nothing
/// in the bytes tells which of the two the issuer signs with.
pub(super) fn secret(bytes: &[u8]) -> Result<Vec<Key>, KeyFault> {
    let (text, encoding, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let trimmed = Key::from_secret(text.trim().as_bytes());
    // Random bytes that begin like a byte order mark mostly pass for UTF-16, but not for ASCII.
    let is_text = !had_errors && (encoding == encoding_rs::UTF_8 || text.is_ascii());
    let mut keys = match trimmed {
        Err(fault) if is_text => return Err(fault),
        Ok(key) if !had_errors && text.trim().as_bytes() != bytes => vec![key],
        _ => Vec::new(),
    };
    keys.push(Key::from_secret(bytes)?);
    Ok(keys)
}
