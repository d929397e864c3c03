//! Puts the [`Queue`] in the cluster's one queue entity. Its members are the players with a place.

use std::collections::BTreeMap;

use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::lobby::RecentMatches;
use super::pairing::SearchRadius;
use super::queue::{Effect, Entrant, Pairing, Queue};
use super::store::Settlement;
use super::{Matchmaking, MatchmakingSettings};
use crate::osu::multiplayer::{
    MultiplayerHub, Shared, is_servers_fault,
    types::{Event, Password},
    user_id,
};
use crate::osu::user_number;
use crate::osu::wire::ranked::{Guid, LobbyStatus, RecentMatch};
use crate::{
    CloseReason, Connection, Entity, EntityId, HubError, Members, SavedEntity, ServerHandle, UserId,
};

pub(super) const QUEUE: EntityId = EntityId::named("osu!:matchmaking");
/// How many waiting players a lobby shows.
const SHOWN_PLAYERS: usize = 50;

type Players<'a> = Members<'a, MultiplayerHub>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum QueueCommand {
    Join(Entrant, SearchRadius),
    Leave,
    /// Replies with the pairing if the caller is the last to accept.
    Accept,
    Challenge {
        entrant: Entrant,
        duel: Guid,
        target: i32,
    },
    /// Replies with the pool of a duel that is open to the caller.
    FindDuel(Guid),
    AcceptDuel(Guid, Entrant),
    /// Replies with a pool's status, for a player who enters its lobby.
    Lobby(i32),

    // Only the server sends the rest.
    /// A pairing's room is ready, or could not be made.
    Room([i32; 2], Option<(i64, Password)>),
    /// This user leaves without a ban.
    Excuse(i32),
    Forfeited(i32),
    /// The match in this room is decided. A room that is restored may say so again.
    Settled(u64, Settlement),
    /// Gives the open pools. Replies with the status of each, with the matches that are new.
    Refresh(BTreeMap<i32, SearchRadius>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum QueueReply {
    Done,
    Pairing(Pairing),
    Pool(i32),
    Lobbies(BTreeMap<i32, LobbyStatus>),
}

/// What is saved of the queue.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    queue: Queue,
    recent: RecentMatches,
}

pub(crate) struct QueueEntity {
    state: State,
    next_pass: Instant,
}

impl SavedEntity for QueueEntity {
    type State = State;

    fn state(&self) -> &State {
        &self.state
    }

    fn restore(state: State, shared: &Shared) -> Self {
        let settings = shared.matchmaking.as_ref().map(|it| it.settings);
        Self::with(state, settings.unwrap_or_default())
    }
}

impl Entity for QueueEntity {
    const KIND: &'static str = "queue";

    type Hub = MultiplayerHub;
    type Command = QueueCommand;
    type Reply = QueueReply;

    fn handle(
        &mut self,
        caller: &UserId,
        command: QueueCommand,
        members: &mut Players<'_>,
    ) -> Result<QueueReply, HubError> {
        let (user, now, queue) = (user_number(caller)?, Instant::now(), &mut self.state.queue);
        let mut reply = None;
        match command {
            QueueCommand::Join(entrant, radius) => queue.join(user, entrant, radius, now)?,
            QueueCommand::Leave => queue.leave(user, now),
            QueueCommand::Accept => reply = queue.accept(user, now).map(QueueReply::Pairing),
            QueueCommand::Challenge {
                entrant,
                duel,
                target,
            } => queue.challenge(user, entrant, duel, target, now)?,
            QueueCommand::FindDuel(duel) => {
                reply = queue
                    .find_duel(user, duel)
                    .map(|(_, pool)| QueueReply::Pool(pool))
            }
            QueueCommand::AcceptDuel(duel, entrant) => {
                queue.accept_duel(user, entrant, duel, now)?
            }
            QueueCommand::Lobby(pool) => {
                let status = self.status(pool, self.state.recent.published(pool));
                reply = Some(QueueReply::Lobbies([(pool, status)].into()));
            }
            _ => return Err(HubError::internal("only the server sends this command")),
        }
        self.carry_out_effects(members);
        Ok(reply.unwrap_or(QueueReply::Done))
    }

    fn handle_server(
        &mut self,
        command: QueueCommand,
        members: &mut Players<'_>,
    ) -> Result<QueueReply, HubError> {
        let (State { queue, recent }, now) = (&mut self.state, Instant::now());
        let mut reply = QueueReply::Done;
        match command {
            QueueCommand::Room(players, room) => queue.handle_room(players, room),
            QueueCommand::Excuse(user) => queue.excuse(user),
            QueueCommand::Forfeited(user) => queue.handle_forfeit(user, now),
            QueueCommand::Settled(room, Settlement { pairing, state }) => {
                queue.handle_match(pairing.pool, pairing.users(), now);
                if pairing.rated {
                    recent.add(pairing.pool, room, RecentMatch::RankedPlay(state));
                }
            }
            QueueCommand::Refresh(radii) => {
                let pools = Vec::from_iter(radii.keys().copied());
                recent.keep_only(&pools);
                queue.set_pools(radii);
                let status = |pool| {
                    let new = self.state.recent.publish(pool);
                    (pool, self.status(pool, new))
                };
                reply = QueueReply::Lobbies(pools.into_iter().map(status).collect());
            }
            _ => return Err(HubError::internal("only a player sends this command")),
        }
        self.carry_out_effects(members);
        Ok(reply)
    }

    fn departed(&mut self, user: &UserId, _: &str, reason: CloseReason, members: &mut Players<'_>) {
        // A member's id has been read as a number before.
        let Ok(user) = user_number(user) else { return };
        match is_servers_fault(reason) {
            true => self.state.queue.excuse(user),
            false => self.state.queue.leave(user, Instant::now()),
        }
        self.carry_out_effects(members);
    }

    fn outlives_members(&self) -> bool {
        !(self.state.queue.is_empty() && self.state.recent.is_empty())
    }

    fn next_deadline(&self) -> Option<Instant> {
        (!self.state.queue.is_empty()).then_some(self.next_pass)
    }

    fn timer(&mut self, members: &mut Players<'_>) {
        let (queue, now) = (&mut self.state.queue, Instant::now());
        // A pass is late by the time that the server has lost, in which nobody could accept.
        queue.extend_invitations(now - self.next_pass);
        self.next_pass = now + queue.settings.queue_interval;
        queue.pass(now, &mut rand::rng());
        self.carry_out_effects(members);
    }

    /// No other node can take the queue, so no match could be made either.
    fn draining(&mut self, _: Instant, members: &mut Players<'_>) {
        self.state.queue.close();
        self.carry_out_effects(members);
    }
}

impl QueueEntity {
    pub(super) fn new(settings: MatchmakingSettings) -> Self {
        Self::with(State::default(), settings)
    }

    fn with(mut state: State, settings: MatchmakingSettings) -> Self {
        state.queue.settings = settings;
        Self {
            state,
            next_pass: Instant::now() + settings.queue_interval,
        }
    }

    fn status(&self, pool: i32, recent_matches: Vec<RecentMatch>) -> LobbyStatus {
        let waiting = self.state.queue.waiting(pool).into_iter();
        LobbyStatus {
            users_in_queue: waiting.sample(&mut rand::rng(), SHOWN_PLAYERS),
            recent_matches,
            ..LobbyStatus::default()
        }
    }

    fn carry_out_effects(&mut self, members: &mut Players<'_>) {
        for effect in self.state.queue.take_effects() {
            match effect {
                Effect::AdmitCaller => members.admit_caller(Event::MatchmakingQueueLeft),
                Effect::Tell(user, event) => members.send([&user_id(user)], event),
                Effect::Dismiss(user) => members.remove(&user_id(user)),
            }
        }
    }
}

/// Gives up the caller's place, if they have one.
pub(crate) async fn leave_queue(caller: &Connection<MultiplayerHub>) -> Result<(), HubError> {
    if caller.member_of::<QueueEntity>().is_some() {
        caller
            .ask::<QueueEntity>(QUEUE, QueueCommand::Leave)
            .await?;
    }
    Ok(())
}

/// The game answers `ServerShuttingDown` by closing its connection, even if it has an invitation.
/// The queue may be on another node, and would take that for declining.
pub(crate) async fn excuse_in_drain(caller: &Connection<MultiplayerHub>, user: i32) {
    let server = caller.server();
    if server.is_draining() && caller.member_of::<QueueEntity>().is_some() {
        let excused = server.ask::<QueueEntity>(QUEUE, QueueCommand::Excuse(user));
        let _ = Box::pin(excused).await;
    }
}

impl Matchmaking {
    /// Tells the queue in the background what became of a match, starting it if need be.
    pub(crate) fn report(
        &self,
        server: &ServerHandle,
        news: QueueCommand,
        heard: oneshot::Sender<()>,
    ) {
        let (settings, server, work) = (self.settings, server.clone(), server.hold_drain());
        actix::spawn(async move {
            let make = || QueueEntity::new(settings);
            match server.ask_or_create(QUEUE, make, news).await {
                Ok(_) => _ = heard.send(()),
                Err(error) => log::warn!("the matchmaking queue did not hear of a match: {error}"),
            }
            drop(work);
        });
    }
}
