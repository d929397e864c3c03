//! The HTTP client for osu-web and the replay storage.

use reqwest::{Client, RequestBuilder, StatusCode};

use crate::outbound::http_client;
pub(super) use crate::outbound::http_client::{choose_tls_provider, parse_url};

const MAX_ANSWER_BYTES: usize = 2 << 20;

thread_local! {
    /// It keeps its connections for reuse, and they run on the thread that opened them.
    static CLIENT: Result<Client, String> = http_client::new();
}

/// Makes a request, and gives the answer's status and text. No error shows the URL.
pub(super) async fn fetch(
    request: impl FnOnce(Client) -> RequestBuilder,
) -> Result<(StatusCode, String), String> {
    let request = request(CLIENT.with(Clone::clone)?);
    let answer = http_client::fetch(request, MAX_ANSWER_BYTES).await;
    answer.map_err(|error| error.to_string())
}
