//! The matchmaking methods of `/multiplayer`.

use serde::de::IgnoredAny;

use super::entity::{QUEUE, QueueCommand, QueueEntity, QueueReply, leave_queue};
use super::queue::Entrant;
use super::store::PoolRules;
use super::{Matchmaking, lobby, new_match};
use crate::osu::multiplayer::{
    MultiplayerHub,
    command::Command,
    hub::{Caller, Outcome, present, room_of, tell_room},
    refusal::Refusal,
    types::Event,
    user_id,
};
use crate::osu::wire::NoFields;
use crate::osu::wire::ranked::{
    Card, DuelAcceptance, DuelIssued, DuelRequest, Guid, LobbyRequest, Pool, PoolType,
};
use crate::{HubError, Methods};

pub(crate) fn add_methods(methods: &mut Methods<MultiplayerHub>) {
    use MultiplayerHub as Hub;
    methods
        .add("GetMatchmakingPools", Hub::quick_play_pools)
        .add("GetMatchmakingPoolsOfType", Hub::pools_of_type)
        .add("MatchmakingJoinLobby", Hub::join_first_lobby)
        .add("MatchmakingJoinLobbyWithParams", Hub::join_lobby)
        .add("MatchmakingLeaveLobby", Hub::leave_lobby)
        .add("MatchmakingJoinQueue", Hub::join_queue)
        .add("MatchmakingLeaveQueue", Hub::leave_queue)
        .add("MatchmakingAcceptInvitation", Hub::accept_invitation)
        .add("MatchmakingDeclineInvitation", Hub::decline_invitation)
        .add("MatchmakingIssueDuel", Hub::issue_duel)
        .add("MatchmakingAcceptDuel", Hub::accept_duel)
        .add("MatchmakingToggleSelection", Hub::toggle_selection)
        .add("MatchmakingSkipToNextStage", Hub::skip_stage)
        .add("DiscardCards", Hub::discard_cards)
        .add("PlayCard", Hub::play_card);
}

/// Pools and lobbies.
impl MultiplayerHub {
    async fn quick_play_pools(&mut self, caller: &Caller) -> Outcome<Vec<Pool>> {
        self.pools_of_type(caller, PoolType::QuickPlay).await
    }

    async fn pools_of_type(&mut self, caller: &Caller, kind: PoolType) -> Outcome<Vec<Pool>> {
        let (Ok(matchmaking), PoolType::RankedPlay) = (matchmaking(caller), kind) else {
            return Ok(Vec::new());
        };
        let pools = matchmaking.pools().await?;
        let open = pools.iter().filter(|it| it.is_open());
        Ok(open.map(|it| it.pool.clone()).collect())
    }

    async fn join_first_lobby(&mut self, caller: &Caller) -> Outcome {
        matchmaking(caller)?;
        let pools = self.pools_of_type(caller, PoolType::RankedPlay).await?;
        if let Some(pool) = pools.first() {
            let request = LobbyRequest { pool_id: pool.id };
            self.join_lobby(caller, Some(request)).await?;
        }
        Ok(())
    }

    async fn join_lobby(
        &mut self,
        caller: &Caller,
        request: Option<LobbyRequest>,
    ) -> Outcome<NoFields> {
        let matchmaking = matchmaking(caller)?;
        self.leave_lobby(caller).await?;
        let pool = open_pool(caller, present(request)?.pool_id).await?.pool.id;
        let rating = matchmaking
            .store
            .rating(self.user, pool)
            .await
            .map_err(HubError::internal)?;

        // Asked before joining the group. A match may then be missed, but is never sent twice.
        // If the queue is out of reach, as in a rollout, the player goes without the past matches.
        let asked = caller.ask::<QueueEntity>(QUEUE, QueueCommand::Lobby(pool));
        let mut asked = asked.await.unwrap_or_default();
        let mut status = matchmaking.lobby_status(pool, &mut asked).await?;
        status.user_rating = rating.map(|rating| rating.shown());
        caller.send(Event::MatchmakingLobbyStatusChanged(status));
        self.lobby = Some(pool);
        caller.join(&lobby::group(pool)).await?;
        Ok(NoFields {})
    }

    async fn leave_lobby(&mut self, caller: &Caller) -> Outcome {
        if let Some(pool) = self.lobby.take() {
            caller.leave(&lobby::group(pool));
        }
        Ok(())
    }
}

/// The queue and duels.
impl MultiplayerHub {
    async fn join_queue(&mut self, caller: &Caller, pool: i32) -> Outcome {
        self.require_free_to_queue(caller, Refusal::RestrictedQueue)
            .await?;
        let (rules, entrant) = self.enrol(caller, pool).await?;
        ask_queue(caller, QueueCommand::Join(entrant, rules.radius)).await
    }

    /// The game calls this whenever its ranked play screen opens or closes, even without a place.
    async fn leave_queue(&mut self, caller: &Caller) -> Outcome {
        leave_queue(caller).await
    }

    async fn decline_invitation(&mut self, caller: &Caller) -> Outcome {
        matchmaking(caller)?;
        leave_queue(caller).await
    }

    async fn accept_invitation(&mut self, caller: &Caller) -> Outcome {
        let matchmaking = matchmaking(caller)?;
        let accepted = caller.ask::<QueueEntity>(QUEUE, QueueCommand::Accept);
        let Some(QueueReply::Pairing(pairing)) = accepted.await? else {
            return Ok(());
        };
        let room = new_match::open(caller, matchmaking, pairing).await;
        let news = QueueCommand::Room(pairing.users(), room.as_ref().ok().cloned());
        caller.server().ask::<QueueEntity>(QUEUE, news).await?;
        room.map(drop)
    }

    async fn issue_duel(
        &mut self,
        caller: &Caller,
        request: Option<DuelRequest>,
    ) -> Outcome<NoFields> {
        self.require_free_to_queue(caller, Refusal::RestrictedDuel)
            .await?;
        let DuelRequest {
            user_id: target,
            pool_id,
        } = present(request)?;
        Refusal::DuellingSelf.when(target == self.user)?;
        self.require_invitable(caller, target).await?;
        let (PoolRules { pool, .. }, entrant) = self.enrol(caller, pool_id).await?;
        let duel = Guid(rand::random());
        let challenge = QueueCommand::Challenge {
            entrant,
            duel,
            target,
        };
        ask_queue(caller, challenge).await?;

        let issued = DuelIssued {
            id: duel,
            user_id: self.user,
            pool,
        };
        caller
            .clients()
            .to_user(&user_id(target), Event::MatchmakingDuelIssued(issued));
        Ok(NoFields {})
    }

    /// A duel that has lapsed, or is meant for somebody else, is no error.
    async fn accept_duel(
        &mut self,
        caller: &Caller,
        request: Option<DuelAcceptance>,
    ) -> Outcome<NoFields> {
        self.require_free_to_queue(caller, Refusal::RestrictedDuel)
            .await?;
        let duel = present(request)?.id;
        let found = caller
            .ask::<QueueEntity>(QUEUE, QueueCommand::FindDuel(duel))
            .await?;
        if let Some(QueueReply::Pool(pool)) = found {
            let (_, entrant) = self.enrol(caller, pool).await?;
            ask_queue(caller, QueueCommand::AcceptDuel(duel, entrant)).await?;
        }
        Ok(NoFields {})
    }

    async fn require_free_to_queue(&self, caller: &Caller, if_restricted: Refusal) -> Outcome {
        matchmaking(caller)?;
        if_restricted.when(caller.shared().is_restricted(self.user).await?)?;
        Refusal::QueueingInRoom.when(room_of(caller).is_ok())?;
        // A place in the queue is new work, which a drain refuses.
        caller.begin_work(None).await.map(drop)
    }

    async fn enrol(&self, caller: &Caller, pool: i32) -> Outcome<(PoolRules, Entrant)> {
        let (store, rules) = (&matchmaking(caller)?.store, open_pool(caller, pool).await?);
        let enrolled = store.enrol(self.user, &rules.pool).await;
        let rating = enrolled.map_err(HubError::internal)?;
        Ok((rules, Entrant { pool, rating }))
    }
}

/// In a match.
impl MultiplayerHub {
    async fn discard_cards(&mut self, caller: &Caller, cards: Option<Vec<Card>>) -> Outcome {
        matchmaking(caller)?;
        tell_room(caller, Command::DiscardCards(present(cards)?)).await
    }

    async fn play_card(&mut self, caller: &Caller, card: Option<Card>) -> Outcome {
        matchmaking(caller)?;
        tell_room(caller, Command::PlayCard(present(card)?)).await
    }

    async fn skip_stage(&mut self, caller: &Caller) -> Outcome {
        Refusal::NoSkipping.when(!matchmaking(caller)?.settings.may_skip)?;
        tell_room(caller, Command::SkipStage).await
    }

    async fn toggle_selection(&mut self, caller: &Caller, _: IgnoredAny) -> Outcome {
        matchmaking(caller)?;
        Err(Refusal::NoQuickPlay.into())
    }
}

fn matchmaking(caller: &Caller) -> Result<&Matchmaking, Refusal> {
    caller
        .shared()
        .matchmaking
        .as_ref()
        .ok_or(Refusal::NoMatchmaking)
}

pub(super) async fn open_pool(caller: &Caller, id: i32) -> Outcome<PoolRules> {
    let pools = matchmaking(caller)?.pools().await?;
    let rules = pools
        .iter()
        .find(|it| it.pool.id == id)
        .ok_or(Refusal::NoSuchPool(id))?;
    Refusal::InactivePool.when(!rules.active)?;
    Refusal::NoQuickPlay.when(!rules.is_open())?;
    Ok(rules.clone())
}

async fn ask_queue(caller: &Caller, command: QueueCommand) -> Outcome {
    let settings = matchmaking(caller)?.settings;
    let asked = caller.ask_or_create(QUEUE, || QueueEntity::new(settings), command);
    asked.await.map(drop)
}
