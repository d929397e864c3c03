//! The connections that this program opens: HTTP requests, and a client of a hub.

pub(crate) mod http_client;
pub(crate) mod hub_client;
