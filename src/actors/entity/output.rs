//! What a step leaves behind: its events, its reply and its writes, which go out together.

use std::mem::take;

use tokio::sync::oneshot;

use super::{EntityActor, Phase};
use crate::backplane::{Answer, Parcel, Remains, Ticket, Update};
use crate::rules::ids::NodeId;

#[derive(Default)]
pub(super) struct Output {
    pub updates: Vec<Update>,
    pub reply: Option<Reply>,
    /// Each starts a write.
    pub writes: Vec<oneshot::Sender<()>>,
}

pub(super) struct Reply {
    pub asker: oneshot::Sender<Answer>,
    pub answer: Answer,
    pub ticket: Option<Ticket>,
    /// Whether it answers a command that the entity's code has just run.
    pub has_run: bool,
    /// For a batch of inputs, how many updates came before the last. A commit's outcome concerns
    /// neither those nor the answer.
    pub before_last_input: Option<usize>,
}

impl Reply {
    pub fn confirmation(asker: oneshot::Sender<Answer>) -> Self {
        Self {
            asker,
            answer: Ok(None),
            ticket: None,
            has_run: false,
            before_last_input: None,
        }
    }
}

impl EntityActor {
    pub(super) fn take_output(&mut self) -> Output {
        self.members.caller = None;
        Output {
            updates: take(&mut self.members.updates),
            reply: self.reply.take(),
            writes: take(&mut self.members.io.unstarted),
        }
    }

    /// Passes the step's output on, and has an entity end that has nobody left.
    pub(super) fn finish_step(&mut self) {
        if self.entity.is_none() || !self.note_changes() {
            return;
        }
        let shows_all = self.timer.take_views_due();
        self.show_views(shows_all);
        let output = self.take_output();
        self.update_reservations();
        let mut was_refused = false;
        if let Some(reply) = &output.reply {
            if let Some(ticket) = reply.ticket {
                self.answers.insert(ticket, reply.answer.clone());
            }
            if reply.has_run && matches!(self.phase, Phase::New(_)) {
                (self.phase, was_refused) = (Phase::Running, reply.answer.is_err());
                // The store may still say that it waits for this command.
                self.saving.iter_mut().for_each(|it| it.save_now());
            }
        }
        // In a drain a saved entity lives on in the store.
        let is_stopping = self.drain.is_some() && self.saving.is_none();
        let lives_on = self.outlives_members && !was_refused && !is_stopping;
        if self.phase == Phase::Running && self.members.count() == 0 && !lives_on {
            self.phase = Phase::Ending;
        }
        self.hold_or_release(output);
    }

    /// A commit starts before its own step is over, but not before the earlier ones are saved.
    pub(super) fn start_commit(&mut self) {
        let writes = take(&mut self.members.io.unstarted);
        self.hold_or_release(Output {
            writes,
            ..Output::default()
        });
    }

    fn hold_or_release(&mut self, output: Output) {
        match &mut self.saving {
            Some(saving) => saving.held.push_back(output),
            None => self.release([output]),
        }
    }

    /// Sends the events of some steps, and then their replies.
    pub(super) fn release(&mut self, outputs: impl IntoIterator<Item = Output>) {
        let mut replies = Vec::new();
        for output in outputs {
            for update in output.updates {
                // A member here is told at once, which must not overtake the end of its old feed.
                if matches!(&update, Update::Admit(caller, ..) if caller.peer.is_some()) {
                    self.send_parcels();
                }
                self.recipients.tell(update);
            }
            for write in output.writes {
                let _ = write.send(());
            }
            replies.extend(output.reply);
        }
        self.send_parcels();
        for peer in take(&mut self.recipients.behind) {
            self.backplane().entities().refresh_view(peer, self.id);
        }
        for reply in replies {
            // Whoever asked may have given up.
            let _ = reply.asker.send(reply.answer);
        }
    }

    pub(super) fn send_parcels(&mut self) {
        let parcels = self.recipients.take_parcels();
        self.send(parcels);
        self.leave_behind(Vec::new());
    }

    /// Has the node keep the feeds that have ended, and these answers.
    pub(super) fn leave_behind(&mut self, answers: Vec<(NodeId, Parcel)>) {
        let (entity, feeds) = (self.id, take(&mut self.recipients.ended));
        if !feeds.is_empty() || !answers.is_empty() {
            let newest = self.answers.newest();
            self.backplane().entities().keep(Remains {
                entity,
                feeds,
                newest,
                answers,
            });
        }
    }

    pub(super) fn send(&mut self, parcels: Vec<(NodeId, Parcel)>) {
        if parcels.is_empty() {
            return;
        }
        let sent = self.backplane().entities().send(parcels);
        if let Some(saving) = &mut self.saving {
            saving.sending = Some(sent);
        }
    }

    /// The answers that other nodes may still be waiting for.
    pub(super) fn answer_parcels(&self) -> impl Iterator<Item = (NodeId, Parcel)> {
        self.answers.0.iter().map(|(node, (_, answers))| {
            let mut parcel = Parcel::new(self.id);
            parcel.answers.extend(answers.clone());
            (*node, parcel)
        })
    }
}
