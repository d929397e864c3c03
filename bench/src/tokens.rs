//! A 4096-bit RSA key and tokens signed with it. Both are slow to make, so they are kept on disk.

use std::{
    fs,
    num::NonZero,
    ops::Range,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    digest::{SHA256, digest},
    hmac,
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use serde_json::json;

pub const AUDIENCE: &str = "5";
pub const SECRET: &str = "what the benchmark signs its cheap tokens with";

pub struct Account {
    pub user: u64,
    pub token: String,
}

impl Account {
    /// With a token that takes no time to make, for where logins are not measured.
    pub fn with_secret(user: u64) -> Self {
        let signed = unsigned_token("HS256", "first", user);
        let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
        let signature = BASE64.encode(hmac::sign(&key, signed.as_bytes()));
        let token = format!("{signed}.{signature}");
        Self { user, token }
    }
}

fn unsigned_token(algorithm: &str, device: &str, user: u64) -> String {
    let claims = json!({
        "aud": AUDIENCE,
        "jti": token_id(device, user),
        "iat": 1_700_000_000.5,
        "nbf": 1_700_000_000.5,
        "exp": 4_000_000_000.5,
        "sub": user.to_string(),
        "scopes": ["*"],
    });
    let header = BASE64.encode(format!(r#"{{"typ":"JWT","alg":"{algorithm}"}}"#));
    format!("{header}.{}", BASE64.encode(claims.to_string()))
}

/// The `jti` of a user's token on a device.
pub fn token_id(device: &str, user: u64) -> String {
    BASE64.encode(digest(&SHA256, format!("{device} {user}").as_bytes()))
}

pub struct Issuer {
    key: RsaKeyPair,
    directory: PathBuf,
}

impl Issuer {
    pub fn open(directory: &Path) -> Result<Self> {
        if !directory.join("public.pem").exists() {
            fs::create_dir_all(directory)?;
            for arguments in [
                "genrsa -out private.pem 4096",
                "pkcs8 -topk8 -nocrypt -in private.pem -outform DER -out private.der",
                "rsa -in private.pem -pubout -out public.pem",
            ] {
                let mut openssl = Command::new("openssl");
                openssl.args(arguments.split(' ')).current_dir(directory);
                let output = openssl.output().context("running openssl")?;
                let complaint = String::from_utf8_lossy(&output.stderr);
                ensure!(output.status.success(), "openssl {arguments}: {complaint}");
            }
        }
        let key = RsaKeyPair::from_pkcs8(&fs::read(directory.join("private.der"))?)
            .map_err(|cause| anyhow!("the key in {}: {cause}", directory.display()))?;
        Ok(Self {
            key,
            directory: directory.into(),
        })
    }

    pub fn public_key(&self) -> PathBuf {
        self.directory.join("public.pem")
    }

    /// A token for each of `users`. Each `device` has tokens of its own.
    pub fn accounts(&self, device: &str, users: Range<u64>) -> Result<Vec<Account>> {
        let users: Vec<u64> = users.collect();
        let file = self.directory.join(format!("{device}.tokens"));
        let kept = fs::read_to_string(&file).unwrap_or_default();
        let mut tokens: Vec<String> = kept.lines().map(Into::into).collect();

        if let Some(missing @ [_, ..]) = users.get(tokens.len()..) {
            eprintln!("signing {} tokens, which later runs reuse", missing.len());
            tokens.extend(self.sign_on_all_cores(device, missing));
            fs::write(&file, tokens.join("\n"))?;
        }
        let account = |(user, token)| Account { user, token };
        Ok(users.into_iter().zip(tokens).map(account).collect())
    }

    fn sign_on_all_cores(&self, device: &str, users: &[u64]) -> Vec<String> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let sign_all = |users: &[u64]| -> Vec<_> {
            users.iter().map(|&user| self.sign(device, user)).collect()
        };
        thread::scope(|scope| {
            let shares = users.chunks(users.len().div_ceil(cores));
            let signers: Vec<_> = shares
                .map(|share| scope.spawn(move || sign_all(share)))
                .collect();
            let joined = signers.into_iter().map(|signer| signer.join());
            joined.flat_map(|tokens| tokens.expect("signing")).collect()
        })
    }

    fn sign(&self, device: &str, user: u64) -> String {
        let signed = unsigned_token("RS256", device, user);
        let mut signature = vec![0; self.key.public().modulus_len()];
        let random = SystemRandom::new();
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &random,
                signed.as_bytes(),
                &mut signature,
            )
            .expect("the signature has the key's length");
        format!("{signed}.{}", BASE64.encode(signature))
    }
}
