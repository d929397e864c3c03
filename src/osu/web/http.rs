//! The HTTP client for osu-web and the replay storage.

/// This thread's client, which keeps its connections for reuse. Set a timeout on each request.
pub(crate) fn client() -> Result<awc::Client, String> {
    thread_local! {
        static CLIENT: Result<awc::Client, String> = crate::outbound::http_client::new();
    }
    CLIENT.with(Clone::clone)
}
