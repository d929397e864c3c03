//! The claims that hub code has borrowed. A refresh replaces the token at any time, so each one
//! that was lent out is kept until no hub code is running.

use std::cell::OnceCell;
use std::sync::Arc;

use super::Connection;
use crate::auth::Claims;
use crate::hub::Hub;
use crate::rules::close::CloseReason;

/// Only a stream that runs through this many refreshes gets here. Its client is made to reconnect.
const MAX_LENT: usize = 256;

#[derive(Default)]
pub(super) struct Lent(OnceCell<Box<(Arc<Claims>, Lent)>>);

impl<H: Hub> Connection<H> {
    /// The claims of the connection's token: the one that it was opened with, or the latest that
    /// the client has refreshed it with.
    pub fn claims(&self) -> &Claims {
        let login = &self.peer.login;
        let Some(latest) = login.refreshed.lock().clone() else {
            return &login.first_claims;
        };
        let mut lent = &self.lent_claims;
        for _ in 0..MAX_LENT {
            let (claims, later) = &**lent
                .0
                .get_or_init(|| (latest.clone(), Lent::default()).into());
            if Arc::ptr_eq(claims, &latest) {
                return claims;
            }
            lent = later;
        }
        self.peer.retire(CloseReason::TokenExpired);
        &lent.0.get_or_init(|| (latest, Lent::default()).into()).0
    }

    pub(in crate::hub) fn forget_old_claims(&mut self) {
        self.lent_claims.0.take();
    }
}
