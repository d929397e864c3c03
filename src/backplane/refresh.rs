//! A new token on its way to the node that has its connection.

use actix::Message;
use serde::{Deserialize, Serialize};

use crate::auth::{Claims, StoredClaims};
use crate::rules::ids::{Fingerprint, HubName};

/// Gives a connection of the claims' user these claims. Replies with whether there was one.
#[derive(Clone, Message, Serialize, Deserialize)]
#[rtype("bool")]
pub(crate) struct Refresh {
    pub hub: HubName,
    /// As in the connection's `Login`.
    pub opened_with: Fingerprint,
    /// The token itself never crosses nodes.
    #[serde(with = "StoredClaims")]
    pub claims: Claims,
}
