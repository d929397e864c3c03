//! Keys from files and flags.

use aws_lc_rs::signature::ECDSA_P521_SHA512_FIXED_SIGNING;

use super::*;
use TokenError::{BadSignature, WrongAlgorithm};

const RSA_1024: &str = "\
-----BEGIN PUBLIC KEY-----
MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQDA6NJrZJIgK+7H3Mdnzz637dL8
u/9Z6TjwpiatZn/Jb5XEfBPKkQ7+ik9A61jeBro/aCSFq6K3UBH3jqiDp2eAqQ08
nBqAkmQVxNfHwxNge1fcYVa7m7yeLQ3kKGFobjFCxD5SN5wcCnS7KOc8ll7aQ5Qo
Tk9K862dJD2bS6R45QIDAQAB
-----END PUBLIC KEY-----";

async fn trusting(contents: impl AsRef<[u8]>) -> Result<Verifier, String> {
    let file = file(contents);
    start(|config| config.jwt_public_key = vec![file.path().into()]).await
}

#[tokio::test]
async fn keys_of_every_kind_are_trusted_together() {
    let (p256, old, new) = (Signer::p256(), Signer::ed25519(), Signer::ed25519());
    let files = [file(RSA.pem()), file(p256.pem() + &old.pem() + &new.pem())];
    let verifier = start(|config| {
        trust_secret(config);
        config.jwt_public_key = files.iter().map(|file| file.path().into()).collect();
    });
    let verifier = verifier.await.unwrap();

    for signer in [&RSA, &p256, &old, &new, &Signer::Secret(SECRET.into())] {
        assert_eq!(signer.login(&verifier, None).await, Ok(()));
        assert_eq!(signer.login(&verifier, Some("any")).await, Ok(()));
    }
    for stranger in [
        Signer::p256(),
        Signer::ed25519(),
        Signer::Secret(vec![1; 32]),
    ] {
        assert_eq!(stranger.login(&verifier, None).await, Err(BadSignature));
    }
}

#[tokio::test]
async fn a_token_cannot_choose_the_algorithm() {
    let verifier = trusting(RSA.pem()).await.unwrap();
    let unsigned = format!(
        "{}.{}.",
        base64(r#"{"alg":"none"}"#),
        base64(r#"{"sub":"13"}"#)
    );
    let public_key_as_secret = Signer::Secret(RSA.pem().into()).token(None);
    for (token, alg) in [(unsigned, "none"), (public_key_as_secret, "HS256")] {
        assert_eq!(
            verdict(&verifier, &token).await,
            Err(WrongAlgorithm(alg.into()))
        );
    }
}

#[tokio::test]
async fn key_files_are_read_as_people_save_them() {
    let Signer::Rsa(pair) = &*RSA else {
        unreachable!()
    };
    let pem = RSA.pem();
    let utf16 = format!("\u{feff}{pem}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms: [Vec<u8>; _] = [
        pem_block("RSA PUBLIC KEY", pair.public_key().as_ref()).into(),
        format!("\u{feff}{}", pem.replace('\n', "\r\n")).into(),
        format!("# production\n\n{}", pem.replace('\n', " \n\n    ")).into(),
        format!("\"{}\"", pem.replace('\n', "\\n")).into(),
        pem.replace('\n', "\r").into(),
        pem.replace('\n', " ").into(),
        pem.replace('\n', "").into(),
        utf16,
        pem.lines()
            .filter(|line| !line.starts_with('-'))
            .collect::<String>()
            .into(),
        pem::parse(&pem).unwrap().into_contents(),
        RSA.jwk("one").to_string().into(),
        json!({ "keys": [RSA.jwk("one")] }).to_string().into(),
        json!({ "realm": "game", "public_key": pem })
            .to_string()
            .into(),
    ];
    for (index, form) in forms.into_iter().enumerate() {
        let verifier = trusting(form)
            .await
            .unwrap_or_else(|error| panic!("{index}: {error}"));
        assert_eq!(RSA.login(&verifier, None).await, Ok(()), "{index}");
    }
}

#[tokio::test]
async fn an_unusable_key_file_is_explained() {
    let p521 = EcdsaKeyPair::generate(&ECDSA_P521_SHA512_FIXED_SIGNING).unwrap();
    for (contents, cause) in [
        (
            pem_block("PRIVATE KEY", p521.to_pkcs8v1().unwrap().as_ref()),
            "is a private key",
        ),
        (Signer::P256(p521).pem(), "curve P-521 is not supported"),
        (RSA_1024.into(), "has 1024 bits"),
        (
            pem_block("CERTIFICATE", b"any").repeat(2),
            "several certificates",
        ),
        (
            pem_block("PUBLIC KEY", b"any"),
            "not an RSA, P-256, P-384 or Ed25519",
        ),
        (RSA.pem() + &RSA.pem()[..100], "cut short"),
        ("{\n\"kty\": \"RSA\",\n}".into(), "comma at line 3"),
        (r#"{"keys": [{"kty": "rsa"}]}"#.into(), "its `kty`"),
        (r#"{"keys": []}"#.into(), "has no keys"),
        (String::new(), "no key found"),
    ] {
        let error = trusting(contents).await.err().unwrap();
        assert!(
            error.starts_with("--jwt-public-key ") && error.contains(cause),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_secret_file_is_trimmed_text_or_exact_bytes() {
    let binary = [[b' '; 16], [0xff; 16]].concat();
    let like_utf16 = [&[0xff, 0xfe][..], &[0x4e; 30]].concat();
    let utf16 = format!("\u{feff}{SECRET}\r\n");
    for (contents, secret) in [
        (like_utf16.clone(), like_utf16),
        (
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            SECRET.into(),
        ),
        (format!("\u{feff}{SECRET}\r\n").into(), SECRET.into()),
        (binary.clone(), binary),
    ] {
        let file = file(contents);
        let verifier = start(|config| config.jwt_secret_file = Some(file.path().into()));
        let verifier = verifier.await.unwrap();
        assert_eq!(Signer::Secret(secret).login(&verifier, None).await, Ok(()));
    }
}

#[tokio::test]
async fn a_variable_is_read_as_a_file_is() {
    let with_newline = format!("{SECRET}\n");
    let verifier = start(|config| {
        config.jwt_secret = Some(with_newline.clone());
        config.jwt_public_key = vec![RSA.pem().into()];
    });
    let verifier = verifier.await.unwrap();
    for signer in [
        &RSA,
        &Signer::Secret(SECRET.into()),
        &Signer::Secret(with_newline.into()),
    ] {
        assert_eq!(signer.login(&verifier, None).await, Ok(()));
    }

    let private = pem_block("PRIVATE KEY", b"hush");
    let verifier = start(|config| config.jwt_public_key = vec![private.into()]);
    let error = verifier.await.err().unwrap();
    assert!(
        error.starts_with("--jwt-public-key: this is a private key"),
        "{error}"
    );
}

#[tokio::test]
async fn algorithms_that_cannot_work_stop_the_start() {
    for (name, cause) in [
        ("none", "`none` is not one of RS256, "),
        ("rs512", "fits none"),
    ] {
        let verifier = start(|config| {
            trust_secret(config);
            config.jwt_algorithm = vec![name.into()];
        });
        let error = verifier.await.err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_missing_or_weak_secret_stops_the_start() {
    for (jwt_secret, cause) in [
        (None, "pass --jwt-public-key FILE"),
        (Some("x".repeat(31)), "has 31 bytes"),
        (Some(RSA.pem()), "not a shared secret"),
    ] {
        let verifier = start(|config| config.jwt_secret = jwt_secret);
        let error = verifier.await.err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn debug_output_hides_secrets() {
    let config = TokenConfig {
        jwt_jwks_url: Some(SECRET.into()),
        jwt_secret: Some(SECRET.into()),
        ..TokenConfig::default()
    };
    assert!(!format!("{config:?}").contains(SECRET));
}

#[test]
fn the_default_is_what_no_flags_give() {
    use clap::{Args, Command, FromArgMatches};

    let command = TokenConfig::augment_args(Command::new("test")).mut_args(|arg| arg.env(None));
    let parsed = TokenConfig::from_arg_matches(&command.get_matches_from(["test"])).unwrap();
    assert_eq!(
        format!("{parsed:?}"),
        format!("{:?}", TokenConfig::default())
    );
}
