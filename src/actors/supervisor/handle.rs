//! How the layers above reach the supervisor, and through it this node's users.

use actix::{Addr, Handler, Message};
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::oneshot;

use super::{FindUsers, SupervisorActor};
use crate::actors::user::{
    ConnectionReport, Inspect, ListSeats, Replace, TakeSeat, UserConnectionsActor,
};
use crate::auth::denylist::Subject;
use crate::backplane::{Evict, Refresh};
use crate::hub::LocalUsers;
use crate::rules::close::CloseReason;
use crate::rules::ids::{ConnectionId, UserId};
use crate::rules::ownership::{Retiring, Seat};

/// The supervisor's address. It stops only with the process, so no method reports its absence.
#[derive(Clone)]
pub(crate) struct Supervisor(pub Addr<SupervisorActor>);

impl Supervisor {
    /// The actor of one user, or with `None`, those of all.
    pub async fn users(&self, user: Option<UserId>) -> Vec<Addr<UserConnectionsActor>> {
        self.0.send(FindUsers(user)).await.unwrap_or_default()
    }

    /// The reply of the user's actor, or the default if they have none.
    pub(super) async fn ask<M>(&self, user: UserId, question: M) -> M::Result
    where
        M: Message + Send + 'static,
        M::Result: Default + Send,
        UserConnectionsActor: Handler<M>,
    {
        match self.users(Some(user)).await.pop() {
            Some(actor) => actor.send(question).await.unwrap_or_default(),
            None => Default::default(),
        }
    }

    /// The user's open sockets on this node.
    pub async fn connections_of(&self, user: &UserId) -> Vec<ConnectionReport> {
        self.ask(user.clone(), Inspect).await
    }

    /// Gives a connection a new token, and says whether this node has the connection.
    pub async fn refresh(&self, refresh: Refresh) -> bool {
        self.ask(refresh.claims.user().clone(), refresh).await
    }

    /// Resolves once a connection of this node is retired and cleaned up.
    pub async fn replace(&self, user: UserId, old: Retiring) {
        let (confirm, cleaned) = oneshot::channel();
        if let Some(actor) = self.users(Some(user)).await.pop() {
            let confirm = Some(confirm);
            actor.do_send(Replace { old, confirm });
            let _ = cleaned.await;
        }
    }

    /// Has a connection of this node take the seat that is held for it.
    pub async fn take_seat(&self, user: UserId, connection: ConnectionId, seat: Seat) {
        if let Some(actor) = self.users(Some(user)).await.pop() {
            actor.do_send(TakeSeat(connection, seat));
        }
    }

    /// Retires connections of one user, or with `None`, of all. Gives how many.
    pub async fn evict(&self, user: Option<UserId>, evict: Evict) -> usize {
        let users = self.users(user).await;
        let counts = join_all(users.iter().map(|user| user.send(evict.clone()))).await;
        counts.into_iter().flatten().sum()
    }

    /// Retires the connections that a ban or a revocation covers, and gives how many.
    pub async fn evict_denied(&self, subject: Subject) -> usize {
        let (user, reason, token_id) = match subject {
            Subject::User(user) => (Some(user), CloseReason::Banned, None),
            Subject::Token(id) => (None, CloseReason::TokenRevoked, Some(id)),
        };
        self.evict(user, Evict { reason, token_id }).await
    }
}

impl LocalUsers for Supervisor {
    fn kick(&self, user: UserId, evict: Evict) -> LocalBoxFuture<'_, usize> {
        Box::pin(self.evict(Some(user), evict))
    }

    fn seats_of<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, Vec<Seat>> {
        Box::pin(self.ask(user.clone(), ListSeats))
    }

    fn is_online<'a>(&'a self, user: &'a UserId) -> LocalBoxFuture<'a, bool> {
        Box::pin(async {
            let mut connections = self.connections_of(user).await.into_iter();
            connections.any(|held| !held.exempt && held.retired.is_none())
        })
    }
}
