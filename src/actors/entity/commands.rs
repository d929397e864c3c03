//! A command's way through the entity's actor: what must happen before it runs, and its reply.

use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::output::Reply;
use super::{EntityActor, Phase, Step};
use crate::backplane::{Answer, Ask, Caller, Intent, Update};
use crate::delivery::membership::MemberUpdate;
use crate::hub::{COMMIT_DEADLINE, EntityMembers, Hook, HubError};
use crate::rules::close::CloseReason;
use crate::rules::members::Standing;
use crate::signalr::{Layout, msgpack};

/// With this many steps waiting, commands are refused.
pub(super) const MAX_QUEUE: usize = 4096;

impl EntityActor {
    pub(super) fn queue_command(&mut self, ask: Ask, answer: oneshot::Sender<Answer>) {
        let seen = ask.ticket.and_then(|ticket| ticket.seen);
        if let Some((caller, seen)) = ask.caller.as_ref().zip(seen) {
            // A command's events come before its answer, also when both are sent again.
            self.recipients.replay(caller.connection, seen);
            self.send_parcels();
        }
        // A repeat may have run already, so it is not refused.
        if self.queue.len() < MAX_QUEUE * (1 + usize::from(seen.is_some())) {
            self.queue.push_back(Step::Ask(ask, answer, Instant::now()));
        } else if seen.is_none() {
            let _ = answer.send(Err(HubError::busy().0));
        }
    }

    pub(super) fn handle_command(
        &mut self,
        ask: Ask,
        asker: oneshot::Sender<Answer>,
        arrived: Instant,
    ) {
        let known = ask.ticket.and_then(|ticket| self.answers.find(ticket));
        let settled = known.or_else(|| self.refusal(&ask, arrived));
        if let Some(caller) = &ask.caller
            && settled.is_none()
            && self.make_way_for(caller)
        {
            return self.queue.push_front(Step::Ask(ask, asker, arrived));
        }
        let intent = ask.command.intent;
        if let Some(caller) = ask.caller.as_ref().filter(|_| intent == Intent::Refresh) {
            self.views.forget(caller.connection);
        }
        let runs = settled.is_none() && !matches!(intent, Intent::Return | Intent::Refresh);
        self.reply = Some(Reply {
            asker,
            answer: settled.unwrap_or(Ok(None)),
            ticket: ask.ticket,
            has_run: runs,
            before_last_input: None,
        });
        if !runs {
            return;
        }
        let user = ask.caller.as_ref().map(|caller| caller.user.clone());
        self.members.caller = ask.caller;
        let mut before_last_input = None;
        let outcome = self.call(|entity, members| match intent {
            Intent::Inputs => {
                let inputs: Vec<ByteBuf> =
                    msgpack::from_slice(&ask.command.body).unwrap_or_default();
                let mut count = 0;
                // Those after one that commits must wait for it, so they are sent again.
                while let Some(input) = inputs.get(count).filter(|_| members.io.commits == 0) {
                    (count, before_last_input) = (count + 1, Some(members.updates.len()));
                    let refused = entity.handle(user.as_ref(), input, members).err();
                    if let Some(error) = refused.filter(|error| error.shown().is_none()) {
                        members.io.complainer()(format_args!("failed on an input: {error}"));
                    }
                }
                let count = msgpack::to_vec(&count, Layout::Named);
                count.map(ByteBuf::from).map_err(HubError::internal)
            }
            _ => entity.handle(user.as_ref(), &ask.command.body, members),
        });
        if let (Some(reply), Some(outcome)) = (&mut self.reply, outcome) {
            reply.answer = outcome.map(Some).map_err(|error| error.0);
            reply.before_last_input = before_last_input;
        }
    }

    /// `held` is how many updates the commit was holding.
    pub(super) fn handle_commit(
        &mut self,
        outcome: &Result<Option<ByteBuf>, HubError>,
        held: usize,
    ) {
        let earlier = self.reply.as_ref().and_then(|it| it.before_last_input);
        if outcome.is_err() {
            // Admissions and removals stand.
            let is_event = |update: &mut Update| matches!(update, Update::Event(..));
            self.members
                .updates
                .extract_if(earlier.unwrap_or(0).min(held)..held, is_event)
                .for_each(drop);
        }
        match (outcome, self.reply.as_mut().filter(|_| earlier.is_none())) {
            (Ok(Some(reply)), Some(Reply { answer, .. })) => *answer = Ok(Some(reply.clone())),
            (Err(error), Some(Reply { answer, .. })) => *answer = Err(error.0.clone()),
            (Err(error), None) => {
                self.members.io.complainer()(format_args!("could not commit: {error}"));
            }
            (Ok(_), _) => {}
        }
    }

    /// The answer to a command that must not run.
    fn refusal(&self, ask: &Ask, arrived: Instant) -> Option<Answer> {
        let (members, command) = (&self.members, &ask.command);
        let (entity, (hub, kind)) = (self.id, members.name);
        let is_this_kind = command.kind.0 == hub && command.kind.1 == kind;
        let is_retired = |caller: &Caller| {
            caller.peer.as_ref().is_some_and(|peer| !peer.may_command())
                || matches!(self.standing(caller), Some((_, Standing::Outdated)))
        };
        // One that was placed from another node does not exist until it has had its first command.
        let is_new = matches!(self.phase, Phase::New(_));
        let error = match command.intent {
            Intent::Ask | Intent::Inputs if !is_this_kind || is_new => return Some(Ok(None)),
            Intent::Create if !is_this_kind => HubError::internal(format_args!(
                "a {} of {} cannot have id {entity}, because a {kind} of {hub} has it",
                command.kind.1, command.kind.0
            )),
            _ if ask.caller.as_ref().is_some_and(is_retired) => HubError::retired(),
            Intent::Return | Intent::Refresh => return None,
            _ if members.io.is_busy() || arrived.elapsed() > COMMIT_DEADLINE => HubError::busy(),
            _ => return None,
        };
        Some(Err(error.0))
    }

    /// The index of the caller's hub, and how the caller stands there.
    fn standing(&self, caller: &Caller) -> Option<(usize, Standing)> {
        let hub = self.members.hub_index(&caller.hub)?;
        let table = &self.members.hubs[hub].1;
        let standing = table.standing(&caller.user, caller.connection, &caller.instance);
        Some((hub, standing))
    }

    /// Takes a step that must come before the caller's command, and says whether there was one.
    fn make_way_for(&mut self, caller: &Caller) -> bool {
        let user = &caller.user;
        match self.standing(caller) {
            Some((hub, Standing::Successor(..))) if self.is_alone_on_exempt_hub(hub) => {
                // Were the older connection to leave first, the entity would end under its user.
                self.move_seat_to(caller);
            }
            Some((hub, Standing::Successor(older, reason))) => {
                // On an exempt hub the older connection may be live, so its client is told.
                self.disconnect(hub, user, older, reason, MemberUpdate::Lost);
            }
            Some((_, Standing::Returning)) => {
                self.move_seat_to(caller);
                self.run_hook(Hook::Back(user));
            }
            Some((_, Standing::Displacer)) => self.end_seat(user, CloseReason::Displaced),
            _ => return false,
        }
        true
    }

    fn is_alone_on_exempt_hub(&self, hub: usize) -> bool {
        let is_exempt = self.entity.as_ref().is_some_and(|it| it.hub_is_exempt());
        is_exempt && hub == EntityMembers::OWN_HUB && self.members.count() == 1
    }

    /// Makes the caller's connection the one through which its user is a member.
    fn move_seat_to(&mut self, caller: &Caller) {
        let (members, user) = (&mut self.members, &caller.user);
        if let Some(if_lost) = members.table().if_lost(user).cloned() {
            members.remove(EntityMembers::OWN_HUB, user, &MemberUpdate::Lost);
            members.admit(EntityMembers::OWN_HUB, caller, if_lost);
        }
    }
}
