//! How an entity's actor starts: with a new entity, or with one that is read from its snapshot.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use actix::dev::channel::{AddressReceiver, channel};
use actix::{ActorFutureExt, Addr, ArbiterHandle, AsyncContext, Context, WrapFuture};
use tokio::time::Instant;

use super::saving::Saving;
use super::timer::Timer;
use super::{EntityActor, Phase, Step};
use crate::actors::supervisor::SupervisorActor;
use crate::backplane::{Claim, Launch, Recipients, Restorer};
use crate::hub::{
    Answers, EntityMembers, ErasedEntity, HubContext, HubError, HubMembers, Image, Io, Restored,
    SavedKind, ServerHandle, Snapshot, Stage, StartEntity,
};
use crate::rules::ids::EntityId;
use crate::rules::members::MemberTable;
use crate::signalr::msgpack;

/// How long an entity that was started from another node waits for its first command.
const FIRST_COMMAND: Duration = Duration::from_secs(15);

/// What an actor is made of, however its entity came about.
struct Parts {
    id: EntityId,
    claim: Claim,
    entity: Box<dyn ErasedEntity>,
    hubs: HubMembers,
    origin: Instant,
    saving: Option<Saving>,
}

/// Reads the snapshots of the server's saved kinds.
pub(crate) fn restorer(context: HubContext, supervisor: Addr<SupervisorActor>) -> Restorer {
    Box::new(move |id, bytes| {
        let snapshot: Snapshot = msgpack::from_slice(bytes).map_err(|it| it.to_string())?;
        let (hub, name) = &snapshot.kind;
        let is_its_kind = |kind: &&SavedKind| kind.name == (hub, name);
        let kind = context.saved_kinds.iter().find(is_its_kind).cloned();
        let kind = kind.ok_or_else(|| format!("this server saves no {name} of {hub}"))?;
        let unreadable = |error| format!("a {name} of {hub}: {error}");
        let checked = read(&snapshot, &kind).map_err(unreadable)?;
        let (context, supervisor) = (context.clone(), supervisor.clone());
        let launch: Launch = Box::new(move |claim| {
            // Its deadlines count from now, since taking it over may have waited for the store.
            let (entity, origin) = read(&snapshot, &kind).unwrap_or(checked);
            let (image, has_run) = (snapshot.image.clone(), snapshot.stage != Stage::New);
            let parts = Parts {
                id,
                claim,
                entity,
                hubs: snapshot.image.members.to_vec(),
                origin,
                saving: Some(Saving::new(kind, image, has_run, origin)),
            };
            let (mut actor, mailbox) = EntityActor::new(parts, context, supervisor);
            actor.resume(snapshot);
            let thread = actor.backplane().directory().next_thread();
            actor.start_on(thread, mailbox);
        });
        Ok(launch)
    })
}

/// The entity, and the origin that its age counts from.
fn read(
    snapshot: &Snapshot,
    kind: &SavedKind,
) -> Result<(Box<dyn ErasedEntity>, Instant), HubError> {
    let origin = Instant::now().checked_sub(snapshot.age);
    let origin = origin.filter(|_| !snapshot.image.members.is_empty());
    let origin = origin.ok_or_else(|| HubError::internal("its snapshot is damaged"))?;
    Ok((
        kind.restore(snapshot.version, &snapshot.image.state, origin)?,
        origin,
    ))
}

impl EntityActor {
    pub(crate) fn launch(start: StartEntity, supervisor: Addr<SupervisorActor>) {
        let origin = Instant::now();
        let parts = Parts {
            id: start.id,
            claim: start.claim,
            hubs: vec![(start.entity.kind().0.into(), MemberTable::new(start.tenure))],
            entity: start.entity,
            origin,
            saving: start
                .kind
                .map(|kind| Saving::new(kind, Image::default(), false, origin)),
        };
        let (mut actor, mailbox) = Self::new(parts, start.context, supervisor);
        // A state that cannot be saved fails the first step.
        let _ = actor.take_image(true);
        let (first, asker) = start.first;
        actor.phase = Phase::New(origin);
        actor.queue.push_back(Step::Ask(first, asker, origin));
        actor.start_on(start.arbiter, mailbox);
    }

    /// Lists the entity. That comes before it can admit anyone, so that every departure finds it.
    fn new(
        parts: Parts,
        context: HubContext,
        supervisor: Addr<SupervisorActor>,
    ) -> (Self, AddressReceiver<Self>) {
        let (id, name, (address, mailbox)) = (parts.id, parts.entity.kind(), channel(0));
        let address = Addr::<Self>::new(address);
        let directory = context.backplane.directory();
        directory.insert(id, address.clone().recipient());
        directory.unreadable.lock().remove(&id);
        context.env.metrics.rooms.inc();
        let (label, is_saved) = (format!("{} {id}", name.1), parts.saving.is_some());
        let io = Io::new(context.clone(), label, address.recipient(), is_saved);
        let actor = Self {
            id,
            supervisor,
            entity: Some(parts.entity),
            claim: Some(parts.claim),
            phase: Phase::New(Instant::now() + FIRST_COMMAND),
            timer: Timer::new(context.backplane.lost_time()),
            members: EntityMembers {
                server: ServerHandle { context },
                name,
                hubs: parts.hubs,
                origin: parts.origin,
                changed: Vec::new(),
                caller: None,
                updates: Vec::new(),
                io,
            },
            recipients: Recipients::new(id),
            views: Default::default(),
            reservations: BTreeMap::new(),
            queue: VecDeque::new(),
            reply: None,
            answers: Answers::default(),
            outlives_members: false,
            saving: parts.saving.map(Box::new),
            drain: None,
        };
        (actor, mailbox)
    }

    fn start_on(mut self, thread: Option<ArbiterHandle>, mailbox: AddressReceiver<Self>) {
        if let Some(deadline) = self.env().shutdown.deadline.get().copied() {
            self.begin_drain(deadline);
        }
        let run = move || drop(Context::with_receiver(mailbox).run(self));
        match thread {
            Some(thread) => drop(thread.spawn_fn(run)),
            None => run(),
        }
    }

    /// Sends what the old node may have died before sending, and carries on from there.
    fn resume(&mut self, snapshot: Snapshot) {
        if snapshot.stage == Stage::New {
            return;
        }
        let now = self.env().clock.now();
        (self.phase, self.answers) = (Phase::Running, snapshot.answers);
        self.timer.first_postponed = snapshot.postponed;
        self.timer.first_tick = snapshot
            .until_tick
            .and_then(|it| Instant::now().checked_add(it));
        self.recipients.feeds.extend(snapshot.feeds);
        for update in snapshot.unsent {
            self.recipients.tell(update);
        }
        self.recipients.resume_feeds(now);
        let mut parcels = self.recipients.take_parcels();
        parcels.extend(self.answer_parcels());
        self.send(parcels);

        self.members.changed = self.members.table().users().cloned().collect();
        let crashed = snapshot.stage != Stage::Parted;
        self.queue.push_back(Step::Restored(Restored { crashed }));
        if let Some(saving) = &mut self.saving {
            saving.moved_at = Some(now);
        }
    }

    /// A restored entity has missed the news of the nodes that died while it was down.
    pub(super) fn look_for_dead_nodes(&mut self, ctx: &mut Context<Self>) {
        let members = self
            .members
            .hubs
            .iter()
            .flat_map(|(_, it)| it.connections());
        let nodes = members.map(|(_, connection)| connection.node);
        for node in BTreeSet::from_iter(nodes.chain(self.answers.0.keys().copied())) {
            let has_died = self.backplane().entities().has_died(node);
            ctx.spawn(has_died.into_actor(self).map(move |has_died, actor, ctx| {
                if has_died {
                    actor.queue.push_back(Step::NodeDied(node));
                    actor.run(ctx);
                }
            }));
        }
    }
}
