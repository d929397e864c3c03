//! Where replays go: a bucket of S3, or a folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use tokio::task::spawn_blocking;

use crate::osu::web::{
    check::{Finding, is_writable},
    http,
    variables::Variables,
};

/// How long one request may take.
const DEADLINE: Duration = Duration::from_secs(10);

/// How long a signature is valid, which allows for clocks that differ.
const SIGNED_FOR: Duration = Duration::from_secs(15 * 60);

pub(super) enum Storage {
    S3(Box<Bucket>, Credentials),
    Folder(PathBuf),
}

impl Storage {
    pub fn new(variables: &Variables) -> Result<Self, String> {
        let Some(name) = variables.text("REPLAYS_BUCKET") else {
            let path = variables.text("REPLAYS_PATH").unwrap_or("replays");
            return Ok(Self::Folder(path.into()));
        };
        let (Some(key), Some(secret)) = (variables.text("S3_KEY"), variables.text("S3_SECRET"))
        else {
            return Err("REPLAYS_BUCKET needs S3_KEY and S3_SECRET".into());
        };
        let region = variables.text("S3_REGION").unwrap_or("us-west-1");
        let endpoint = match variables.text("S3_ENDPOINT") {
            Some(endpoint) => format!("{}/", endpoint.trim_end_matches('/')),
            None => format!("https://s3.{region}.amazonaws.com"),
        };
        let style = match variables.switch_or("S3_USE_PATH_STYLE_ENDPOINT", true) {
            true => UrlStyle::Path,
            false => UrlStyle::VirtualHost,
        };
        // The bucket drops a login from the URL, so none reaches the log.
        let bucket = endpoint.parse().ok().and_then(|endpoint| {
            Bucket::new(endpoint, style, name.to_owned(), region.to_owned()).ok()
        });
        let bucket = bucket.ok_or(
            "S3_ENDPOINT must be a URL, such as https://s3.example.com, and with \
             S3_USE_PATH_STYLE_ENDPOINT=false it needs a name, not an address",
        )?;
        Ok(Self::S3(bucket.into(), Credentials::new(key, secret)))
    }

    /// Stores a score's replay, whole or not at all. It is safe to repeat.
    pub async fn put(&self, score: i64, replay: Bytes) -> Result<(), String> {
        let name = score.to_string();
        match self {
            Self::S3(bucket, credentials) => {
                let url = bucket.put_object(Some(credentials), &name).sign(SIGNED_FOR);
                match http::fetch(DEADLINE, |it| it.put(url.as_str()).body(replay)).await {
                    Ok((status, _)) if status.is_success() => Ok(()),
                    Ok((status, xml)) => Err(format!("{self} answered {status} {}", code_in(&xml))),
                    Err(error) => Err(format!("cannot reach {self}: {error}")),
                }
            }
            Self::Folder(folder) => {
                let folder = folder.clone();
                let written = spawn_blocking(move || write_file(&folder, &name, &replay)).await;
                let written = written.unwrap_or_else(|panic| Err(panic.into()));
                written.map_err(|error| format!("cannot write to {self}: {error}"))
            }
        }
    }

    /// Says what works, or what to mend. It leaves nothing behind.
    pub async fn check(&self) -> Finding {
        match self {
            Self::S3(bucket, credentials) => {
                // The store checks the right to write, and then refuses the body for its digest.
                let (name, wrong) = ("oneseat-check", "AAAAAAAAAAAAAAAAAAAAAA==");
                let mut put = bucket.put_object(Some(credentials), name);
                put.headers_mut().insert("content-md5", wrong);
                let url = put.sign(SIGNED_FOR);
                let answer = http::fetch(DEADLINE, |it| {
                    it.put(url.as_str()).header("content-md5", wrong).body("?")
                });
                let (status, xml) = answer.await.map_err(|error| {
                    format!("Replays: cannot reach {self}: {error}. Check S3_ENDPOINT.")
                })?;
                if status.is_success() {
                    // This store checks no digest.
                    let url = bucket
                        .delete_object(Some(credentials), name)
                        .sign(SIGNED_FOR);
                    let _ = http::fetch(DEADLINE, |it| it.delete(url.as_str())).await;
                }
                let code = code_in(&xml);
                let is_untimely = ["has expired", "not valid yet", "not yet valid", "TooSkewed"];
                let mend = match code {
                    _ if status.is_success() || code.ends_with("Digest") => {
                        return Ok(format!("Replays go to {self}."));
                    }
                    _ if is_untimely.iter().any(|it| xml.contains(it)) => {
                        "Set this machine's clock"
                    }
                    "AccessDenied" => "Let S3_KEY put objects in the bucket",
                    "NoSuchBucket" => "Create the bucket, or check REPLAYS_BUCKET",
                    "InvalidAccessKeyId" => "Check S3_KEY",
                    "SignatureDoesNotMatch" => "Check S3_SECRET",
                    _ => "Check S3_ENDPOINT, S3_REGION and S3_KEY",
                };
                Err(format!("Replays: {self} answered {status} {code}. {mend}."))
            }
            Self::Folder(folder) => {
                is_writable(folder).map_err(|error| {
                    format!("Replays: cannot write to {self}: {error}. Check REPLAYS_PATH.")
                })?;
                Ok(format!("Replays go to {self}."))
            }
        }
    }
}

impl std::fmt::Display for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::S3(bucket, _) => write!(f, "the bucket {}", bucket.base_url()),
            Self::Folder(folder) => write!(f, "the folder {}", folder.display()),
        }
    }
}

/// S3's error code. The rest of an answer may quote the signed URL, so it is never shown.
fn code_in(xml: &str) -> &str {
    let (_, rest) = xml.split_once("<Code>").unwrap_or_default();
    rest.split_once('<').unwrap_or_default().0
}

fn write_file(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let temporary = folder.join(format!(".oneseat-{:016x}", rand::random::<u64>()));
    let written = File::create_new(&temporary).and_then(|mut file| {
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&temporary, folder.join(name))
    });
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket_with(variable: (&str, &str)) -> String {
        let variables = Variables::from_iter([
            ("REPLAYS_BUCKET", "replays"),
            ("S3_KEY", "key"),
            ("S3_SECRET", "secret"),
            variable,
        ]);
        Storage::new(&variables).unwrap().to_string()
    }

    #[test]
    fn the_bucket_is_in_the_path_unless_that_is_switched_off() {
        for (path_style, url) in [
            ("", "https://s3.us-west-1.amazonaws.com/replays/"),
            ("false", "https://replays.s3.us-west-1.amazonaws.com/"),
        ] {
            let name = bucket_with(("S3_USE_PATH_STYLE_ENDPOINT", path_style));
            assert_eq!(name, format!("the bucket {url}"));
        }
    }

    #[test]
    fn a_login_in_the_endpoint_stays_out_of_the_log() {
        for login in ["", "hunter2@", "user:hunter2@", ":hunter2@"] {
            let name = bucket_with(("S3_ENDPOINT", &format!("https://{login}s3.example.com")));
            assert_eq!(name, "the bucket https://s3.example.com/replays/");
        }
    }
}
