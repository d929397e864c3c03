//! A user's actor gives one of their connections a new token.

use std::sync::Arc;

use actix::{Context, Handler};

use super::UserConnectionsActor;
use crate::actors::session::TokenChanged;
use crate::backplane::Refresh;

impl Handler<Refresh> for UserConnectionsActor {
    type Result = bool;

    fn handle(&mut self, refresh: Refresh, ctx: &mut Context<Self>) -> bool {
        let mut live = self
            .sessions
            .iter()
            .filter(|it| it.peer.retired().is_none());
        let attached = live.find(|it| {
            it.peer.login.opened_with == refresh.opened_with
                && it.peer.login.hub.name == refresh.hub
        });
        // The request checked this too, but the token may have been revoked since.
        let is_allowed = self.denylist.check(&refresh.claims, self.env.clock.now());
        let (Some(attached), Ok(())) = (attached, is_allowed) else {
            return false;
        };
        let login = &attached.peer.login;
        *login.refreshed.lock() = Some(Arc::new(refresh.claims));
        attached.session.do_send(TokenChanged);
        if !login.hub.exempt {
            // Or the instance could come back with this token and displace whoever displaced it.
            let holder = login.candidate();
            self.change_ownership(ctx, move |record| record.note_token(&holder), |_, _, _| {});
        }
        true
    }
}
