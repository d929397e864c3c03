//! Where replays go: a bucket of S3, or a folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, StatusCode};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use tokio::task::spawn_blocking;

use crate::osu::web::{check::Finding, http, variables::Variables};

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
        // The bucket drops a login from the URL, so none reaches the log.
        let bucket = endpoint.parse().ok().and_then(|endpoint| {
            Bucket::new(endpoint, UrlStyle::Path, name.to_owned(), region.to_owned()).ok()
        });
        let bucket = bucket.ok_or("S3_ENDPOINT must be a URL, such as https://s3.example.com")?;
        Ok(Self::S3(bucket.into(), Credentials::new(key, secret)))
    }

    /// Stores a score's replay, whole or not at all. It is safe to repeat.
    pub async fn put(&self, score: i64, replay: Bytes) -> Result<(), String> {
        let name = score.to_string();
        match self {
            Self::S3(bucket, credentials) => {
                let url = bucket.put_object(Some(credentials), &name).sign(SIGNED_FOR);
                match request(Method::PUT, url.as_str(), replay).await {
                    Ok((status, _)) if status.is_success() => Ok(()),
                    Ok((status, code)) => Err(format!("{self} answered {status} {code}")),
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
                // No score has this id, and the refusal's code tells whether all else is right.
                let url = bucket.get_object(Some(credentials), "0").sign(SIGNED_FOR);
                let answer = request(Method::GET, url.as_str(), Bytes::new()).await;
                let (status, code) = answer.map_err(|error| {
                    format!("Replays: cannot reach {self}: {error}. Check S3_ENDPOINT.")
                })?;
                let mend = match code.as_str() {
                    _ if status.is_success() => return Ok(format!("Replays go to {self}.")),
                    "NoSuchKey" => return Ok(format!("Replays go to {self}.")),
                    "AccessDenied" => {
                        return Ok(format!(
                            "Replays go to {self}, which S3_KEY may not read. \
                             Make sure that it may write."
                        ));
                    }
                    "NoSuchBucket" => "Create the bucket, or check REPLAYS_BUCKET",
                    "InvalidAccessKeyId" => "Check S3_KEY",
                    "SignatureDoesNotMatch" => "Check S3_SECRET",
                    _ => "Check S3_ENDPOINT, S3_REGION and S3_KEY",
                };
                Err(format!("Replays: {self} answered {status} {code}. {mend}."))
            }
            Self::Folder(folder) => {
                let nearest = folder.ancestors().find(|it| it.exists());
                let probe = nearest.unwrap_or(Path::new(".")).join(temporary_name());
                let tried = File::create_new(&probe).and_then(|_| fs::remove_file(&probe));
                tried.map_err(|error| {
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

/// Gives the answer's status and S3's error code. The URL is signed, so no error repeats it, nor
/// the rest of the answer, which may quote it.
async fn request(method: Method, url: &str, body: Bytes) -> Result<(StatusCode, String), String> {
    let request = http::fetch(|client| client.request(method, url).timeout(DEADLINE).body(body));
    let (status, xml) = request.await?;
    let code = xml
        .split_once("<Code>")
        .and_then(|(_, rest)| rest.split_once('<'));
    Ok((status, code.unwrap_or_default().0.to_owned()))
}

fn write_file(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let temporary = folder.join(temporary_name());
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

fn temporary_name() -> String {
    format!(".oneseat-{:016x}", rand::random::<u64>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_in_the_endpoint_stays_out_of_the_log() {
        for login in ["", "hunter2@", "user:hunter2@", ":hunter2@"] {
            let endpoint = format!("https://{login}s3.example.com");
            let variables = Variables::from_iter([
                ("REPLAYS_BUCKET", "replays"),
                ("S3_KEY", "key"),
                ("S3_SECRET", "secret"),
                ("S3_ENDPOINT", &*endpoint),
            ]);
            let name = Storage::new(&variables).unwrap().to_string();
            assert_eq!(name, "the bucket https://s3.example.com/replays/");
        }
    }
}
