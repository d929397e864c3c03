//! The HTTP client for osu-web and the replay storage.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use reqwest::{Client, RequestBuilder, StatusCode};

use crate::outbound::http_client;
pub(super) use crate::outbound::http_client::{choose_tls_provider, parse_url};

const MAX_ANSWER_BYTES: usize = 2 << 20;

/// How often a thread may replace its client, which reads the system's certificates.
const RENEWAL: Duration = Duration::from_secs(1);

thread_local! {
    /// It keeps its connections for reuse, and they run on the thread that opened them.
    static CLIENT: RefCell<Option<(Client, Instant)>> = const { RefCell::new(None) };
}

/// Makes a request, and gives the answer's status and text. No error shows the URL.
///
/// After a failure the kept connections are dropped, as the name may lead to another server by now.
pub(super) async fn fetch(
    deadline: Duration,
    request: impl FnOnce(Client) -> RequestBuilder,
) -> Result<(StatusCode, String), String> {
    let (client, made) = match CLIENT.take() {
        Some(kept) => kept,
        None => (http_client::new()?, Instant::now()),
    };
    CLIENT.set(Some((client.clone(), made)));
    let request = request(client).timeout(deadline);
    let answer = http_client::fetch(request, MAX_ANSWER_BYTES).await;
    let is_sound = |(status, _): &(StatusCode, _)| matches!(status.as_u16(), 200..300 | 404 | 422);
    if !answer.as_ref().is_ok_and(is_sound) && made.elapsed() >= RENEWAL {
        CLIENT.take();
    }
    answer.map_err(|error| error.to_string())
}
