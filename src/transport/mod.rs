//! How clients arrive: accepting sockets, the negotiate, the checks on a request, and the
//! transports.

pub(crate) mod gate;
pub(crate) mod listener;
pub(crate) mod negotiate;
pub(crate) mod paths;
pub(crate) mod pending;
mod polling;
mod refresh;
pub(crate) mod request;
mod route_tokens;
pub(crate) mod sticky;
pub(crate) mod tls;
pub(crate) mod upgrade;
mod websocket;
