//! The supervisor starts entities' actors, and hears of their ends.

use actix::{AsyncContext, Context, Handler, Message};

use super::SupervisorActor;
use crate::actors::entity::EntityActor;
use crate::backplane::Claim;
use crate::hub::{HubError, StartEntity};
use crate::rules::ids::EntityId;

/// An entity has ended, and its writes and its end hook are done.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct EntityEnded(pub EntityId, pub Option<Claim>);

impl Handler<StartEntity> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, start: StartEntity, ctx: &mut Context<Self>) {
        let refusal = if self.env.shutdown.is_draining() {
            HubError::shutting_down()
        } else if self.backplane.directory().len() >= self.env.config.limits.max_rooms {
            HubError::new("The server has too many rooms. Try again later.")
        } else if self.backplane.directory().contains(start.id) {
            HubError::internal(format_args!("an entity with id {} exists", start.id.0))
        } else {
            self.env.metrics.rooms.inc();
            let (env, backplane) = (self.env.clone(), self.backplane.clone());
            return EntityActor::launch(start, env, backplane, ctx.address());
        };
        // The caller may have been retired meanwhile.
        let _ = start.first.answer.send(Err(refusal.0));
    }
}

impl Handler<EntityEnded> for SupervisorActor {
    type Result = ();

    fn handle(&mut self, EntityEnded(id, claim): EntityEnded, _: &mut Context<Self>) {
        self.backplane.remove_entity(id);
        drop(claim);
        self.env.metrics.rooms.dec();
        self.finish_if_drained();
    }
}
