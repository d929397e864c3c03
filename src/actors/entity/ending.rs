//! How an entity's actor stops: the entity ends, or it is another node's now.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::EntityActor;
use super::output::Output;
use crate::actors::supervisor::EntityEnded;
use crate::hub::{Ending, HubError};
use crate::rules::close::CloseReason;
use crate::telemetry::panic_message;

impl EntityActor {
    /// The entity stays listed until its writes and its end hook are done, so a drain waits for
    /// those, and no successor with the same id writes before them.
    pub(super) fn end(&mut self, why: Ending) {
        let Some(entity) = self.entity.take() else {
            return;
        };
        let mut unreleased = self.unreleased();
        if self.saving.is_none() {
            // Only a saved entity's writes wait for their step.
            let writes = unreleased.iter_mut().flat_map(|it| it.writes.drain(..));
            writes.for_each(|write| _ = write.send(()));
        }
        let cause = format_args!("the entity ended during the command: {why:?}");
        self.fail(unreleased, &HubError::internal(cause));
        self.recipients.lose_all();
        self.send_parcels();
        self.leave_behind(self.answer_parcels().collect());
        self.reservations.clear();

        let (id, entities) = (self.id, self.backplane().entities());
        let io = &mut self.members.io;
        let (written, complain, is_saved) = (io.finish(), io.complainer(), io.is_saved);
        let hook = io.fenced(AssertUnwindSafe(entity.ended(why)).catch_unwind());
        let (supervisor, claim) = (self.supervisor.clone(), self.claim.take());
        actix::spawn(async move {
            written.await;
            let outcome = hook.await;
            if let Some(Err(panic)) = &outcome {
                let message = panic_message(&**panic);
                complain(format_args!("panicked in its end hook: {message}"));
            }
            // Until the snapshot goes, a crash has the entity restored, and the hook run again.
            if let Some(claim) = claim.as_ref().filter(|_| is_saved && outcome.is_some()) {
                claim.remove_record().await;
            }
            entities.directory().remove(id);
            drop(claim);
            supervisor.do_send(EntityEnded);
        });
    }

    /// Drops this copy of a saved entity, which another node has restored or is about to.
    pub(super) fn abandon(&mut self) {
        // Unlisted first, so that the calls which are dropped here look for it elsewhere.
        self.leave_node();
        let mut unreleased = self.unreleased();
        // A command with a ticket can be repeated. Any other may have been saved, or not.
        unreleased.retain(|it| {
            it.reply
                .as_ref()
                .is_some_and(|it| it.has_run && it.ticket.is_none())
        });
        self.fail(unreleased, &HubError::unanswered());
        // A connection of an earlier node id may have been displaced, which its user's actor tells.
        let here = self.backplane().node_id();
        for peer in self.recipients.peers.values() {
            if peer.id().node == here {
                peer.retire(CloseReason::ClusterLost);
            }
        }
    }

    pub(super) fn leave_node(&mut self) {
        if self.entity.take().is_some() {
            self.members.io.superseded.cancel();
            self.backplane().directory().remove(self.id);
            self.claim = None;
            self.supervisor.do_send(EntityEnded);
        }
    }

    fn unreleased(&mut self) -> Vec<Output> {
        let unfinished = self.take_output();
        let held = self.saving.iter_mut().flat_map(|it| it.held.drain(..));
        held.chain([unfinished]).collect()
    }
}
