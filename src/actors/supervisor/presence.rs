//! Whether a draining node admits a user's new connections.

use actix::{ActorFutureExt, Context, Handler, Message, ResponseActFuture, WrapFuture};

use super::{Supervisor, SupervisorActor};
use crate::actors::user::{ExpectReturn, IsPresent, IsWorking};
use crate::rules::ids::UserId;

/// Makes a user present if another node holds a seat for them, and replies with whether one does.
#[derive(Message)]
#[rtype("bool")]
struct ExpectIfAway(UserId);

impl Supervisor {
    /// Whether the user is on this node to stay, or is coming back to a held seat.
    pub async fn is_present(&self, user: &UserId) -> bool {
        let is_here = match self.users(Some(user.clone())).await.pop() {
            Some(actor) => actor.send(IsPresent).await.unwrap_or(false),
            None => false,
        };
        is_here
            || self
                .0
                .send(ExpectIfAway(user.clone()))
                .await
                .unwrap_or(false)
    }

    pub async fn is_working(&self, user: &UserId) -> bool {
        match self.users(Some(user.clone())).await.pop() {
            Some(actor) => actor.send(IsWorking).await.unwrap_or(false),
            None => false,
        }
    }
}

impl Handler<ExpectIfAway> for SupervisorActor {
    type Result = ResponseActFuture<Self, bool>;

    fn handle(&mut self, ExpectIfAway(user): ExpectIfAway, _: &mut Context<Self>) -> Self::Result {
        let backplane = self.backplane.clone();
        let read = async move {
            (
                backplane.shared_ownership(&user).await.awaits_return(),
                user,
            )
        };
        Box::pin(
            read.into_actor(self)
                .map(|(is_away, user), supervisor, ctx| {
                    if is_away {
                        let start = supervisor.user_starter(&user, None, ctx);
                        supervisor
                            .roster
                            .enter(&user, start)
                            .actor
                            .do_send(ExpectReturn);
                        supervisor.recount();
                    }
                    is_away
                }),
        )
    }
}
