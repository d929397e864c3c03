//! The supervisor starts entities' actors, and hears of their ends.

use actix::{AsyncContext, Context, Handler, Message};

use super::SupervisorActor;
use crate::actors::entity::EntityActor;
use crate::drain::node::NodeDrain;
use crate::hub::{HubError, StartEntity};

/// An entity has left this node. If it has ended, its writes and its end hook are done.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct EntityEnded;

impl Handler<StartEntity> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, start: StartEntity, ctx: &mut Context<Self>) {
        let refusal = if self.env().shutdown.is_draining() {
            HubError::shutting_down()
        } else if self.directory().len() >= self.env().config.limits.max_rooms {
            HubError::unavailable("The server has too many rooms. Try again later.")
        } else {
            return EntityActor::launch(start, ctx.address());
        };
        // The caller may have been retired meanwhile.
        let _ = start.first.1.send(Err(refusal.0));
    }
}

impl Handler<EntityEnded> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, _: EntityEnded, _: &mut Context<Self>) {
        self.env().metrics.rooms.dec();
        self.finish_if_empty();
    }
}
