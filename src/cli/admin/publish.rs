//! `oneseat publish`: one event from the arguments, or a request's whole body from a file.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::ArgGroup;
use reqwest::Method;
use serde::Serialize;
use serde_json::value::RawValue;

use super::client::AdminOptions;
use super::show::counted;
use crate::admin::Published;
use crate::cli::Failure;
use crate::cli::output::say;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("what").required(true).args(["user", "group", "all", "file"]))]
#[command(after_help = "For example: oneseat publish --user 13 metadata Purchased '\"hat\"' 3")]
pub(in crate::cli) struct Publish {
    #[command(flatten)]
    entry: Entry,

    /// Send the JSON in this file instead: one entry, or a list. `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "hub")]
    file: Option<PathBuf>,

    #[command(flatten)]
    options: AdminOptions,
}

#[derive(clap::Args, Serialize)]
struct Entry {
    /// The hub, such as metadata
    #[arg(required_unless_present = "file")]
    hub: Option<String>,

    /// The event's name, which is the method that clients handle
    #[arg(required_unless_present = "file")]
    target: Option<String>,

    /// The event's arguments, each a JSON value
    #[arg(value_name = "JSON", value_parser = json, allow_negative_numbers = true)]
    arguments: Vec<Box<RawValue>>,

    /// Send to one user
    #[arg(long, value_name = "ID")]
    user: Option<String>,

    /// Send to the members of a group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,

    /// Send to everyone on the hub
    #[arg(long)]
    all: bool,
}

impl Publish {
    pub(super) async fn run(self) -> Result<(), Failure> {
        let body = match &self.file {
            Some(path) => {
                read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?
            }
            None => serde_json::to_vec(&self.entry)?,
        };
        let client = self.options.publisher()?;
        let answer = client.send(Method::POST, "/publish", body).await?;
        client.print(&answer, |Published { published }| {
            say(format_args!("Published {}.", counted(*published, "event")));
        });
        Ok(())
    }
}

fn json(text: &str) -> Result<Box<RawValue>, String> {
    serde_json::from_str(text)
        .map_err(|error| format!("{error}; an argument is JSON, so text is quoted, as '\"hat\"'"))
}

/// A file that starts with a byte order mark is read as that says, since PowerShell writes UTF-16.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match path.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes)?,
        _ => std::fs::File::open(path)?.read_to_end(&mut bytes)?,
    };
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned().into_bytes()),
        (_, encoding, true) => Err(std::io::Error::other(format!(
            "it is not valid {}",
            encoding.name()
        ))),
    }
}
