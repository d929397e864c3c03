//! Requests to the admin API, and the choice between printing its JSON and printing words.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;

use crate::admin::ErrorBody;
use crate::cli::Failure;
use crate::cli::connect::parse_url;
use crate::cli::output::{is_unprintable, say};
use crate::config::value::Redacted;
use crate::outbound::http_client::{self, HttpError};

/// The variable that holds the admin token. There is no flag, since other users of the machine can
/// see flags.
const TOKEN_VARIABLE: &str = "ONESEAT_ADMIN_TOKEN";
const PUBLISH_TOKEN_VARIABLE: &str = "ONESEAT_PUBLISH_TOKEN";
/// Room for the largest page of a list.
const MAX_ANSWER_BYTES: usize = 64 * 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(in crate::cli) struct AdminOptions {
    /// The server's admin listener. Its token is read from ONESEAT_ADMIN_TOKEN
    #[arg(
        long,
        env = "ONESEAT_ADMIN_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    #[arg(default_value = "http://127.0.0.1:8081", value_parser = Redacted(parse_url))]
    admin_url: String,

    /// Print the server's answer as one line of JSON
    #[arg(long)]
    json: bool,
}

pub(super) struct Client {
    options: AdminOptions,
    http: reqwest::Client,
    token: Option<String>,
}

pub(super) struct Answer<T> {
    pub value: T,
    /// The body as it came, so that `--json` keeps the fields that only a newer server has.
    json: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    #[error(
        "nothing listens at {0}; start the server, or name its admin listener with --admin-url"
    )]
    NotListening(String),
    #[error("no answer from {0}: {1}")]
    NoAnswer(String, String),
    #[error("{0} answered {1}, but not as the admin API does; see --admin-url")]
    NotAdminApi(String, StatusCode),
    #[error("the server needs its admin token: set {TOKEN_VARIABLE}")]
    NoToken,
    #[error("the server refused: {0}")]
    Refused(String),
}

impl AdminOptions {
    /// Makes a request and prints its answer.
    pub(super) async fn show<T: DeserializeOwned>(
        self,
        method: Method,
        path: &str,
        in_words: impl FnOnce(&T),
    ) -> Result<(), Failure> {
        let client = self.client()?;
        client.print(&client.ask(method, path).await?, in_words);
        Ok(())
    }

    pub(super) fn client(self) -> Result<Client, Failure> {
        self.with_token_in(TOKEN_VARIABLE)
    }

    /// A client that prefers the token that may only publish.
    pub(super) fn publisher(self) -> Result<Client, Failure> {
        match std::env::var(PUBLISH_TOKEN_VARIABLE) {
            Ok(token) if !token.trim().is_empty() => self.with_token_in(PUBLISH_TOKEN_VARIABLE),
            _ => self.client(),
        }
    }

    fn with_token_in(self, variable: &str) -> Result<Client, Failure> {
        let token = std::env::var(variable).unwrap_or_default();
        let token = token.trim();
        if token.contains(char::is_control) {
            return Err(format!("{variable} must be one line of text").into());
        }
        Ok(Client {
            options: self,
            http: http_client::new()?,
            token: (!token.is_empty()).then(|| token.to_owned()),
        })
    }
}

impl Client {
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
    ) -> Result<Answer<T>, RequestError> {
        self.send(method, path, Vec::new()).await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        json: Vec<u8>,
    ) -> Result<Answer<T>, RequestError> {
        let url = &self.options.admin_url;
        let mut request = self.http.request(method, format!("{url}{path}"));
        // A kept connection would hold up the exit of a server that drains.
        request = request.header("Connection", "close");
        if let Some(token) = &self.token {
            // As bytes, since a token need not be ASCII.
            request = request.header("Authorization", format!("Bearer {token}").into_bytes());
        }
        if !json.is_empty() {
            request = request
                .header("Content-Type", "application/json")
                .body(json);
        }
        let answer = http_client::fetch(request.timeout(TIMEOUT), MAX_ANSWER_BYTES).await;
        let (status, json) = answer.map_err(|error| match error {
            HttpError::NotListening => RequestError::NotListening(url.clone()),
            error => RequestError::NoAnswer(url.clone(), error.to_string()),
        })?;

        let not_admin_api = |_| RequestError::NotAdminApi(url.clone(), status);
        if status.is_success() {
            let value = serde_json::from_str(&json).map_err(not_admin_api)?;
            return Ok(Answer { value, json });
        }
        let ErrorBody { error } = serde_json::from_str(&json).map_err(not_admin_api)?;
        Err(match (status, &self.token) {
            (StatusCode::UNAUTHORIZED, None) => RequestError::NoToken,
            _ => RequestError::Refused(error),
        })
    }

    pub fn print<T>(&self, answer: &Answer<T>, in_words: impl FnOnce(&T)) {
        if self.options.json {
            say(printable_json(&answer.json));
        } else {
            in_words(&answer.value);
        }
    }

    /// Prints the command's own message, as `json` or as `words`.
    pub fn print_own(&self, json: &str, words: &str) {
        say(if self.options.json { json } else { words });
    }
}

/// Encodes an id as one segment of a path.
pub(super) fn segment(id: &str) -> Result<String, &'static str> {
    match id {
        "" => Err("the id is empty"),
        "." | ".." => Ok(format!("@{id}")),
        id => Ok(utf8_percent_encode(id, NON_ALPHANUMERIC).to_string()),
    }
}

/// Escapes the characters that can control a terminal, some of which JSON allows in a string.
fn printable_json(json: &str) -> String {
    let escape = |c: char| match is_unprintable(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    json.chars().map(escape).collect()
}
