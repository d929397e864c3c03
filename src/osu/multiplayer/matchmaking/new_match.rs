//! Makes the room and the deck for two players who have both accepted.

use futures_util::future::try_join;
use rand::seq::SliceRandom;

use super::store::Face;
use super::{Matchmaking, Pairing, methods::open_pool, pairing::draw_near};
use crate::osu::multiplayer::{
    MultiplayerHub,
    command::Command,
    entity::{RoomEntity, State, now},
    refusal::Refusal,
    room::Room,
    types::Password,
};
use crate::osu::wire::ranked::{Card, Guid, Pool};
use crate::{Connection, EntityId, HubError, SavedEntity};

const DECK: usize = 50;

/// Gives the room's id and password.
pub(super) async fn open(
    caller: &Connection<MultiplayerHub>,
    matchmaking: &Matchmaking,
    mut pairing: Pairing,
) -> Result<(i64, Password), HubError> {
    let (shared, server) = (caller.shared(), caller.server());
    let rules = open_pool(caller, pairing.pool).await?;
    let beatmaps = matchmaking
        .store
        .beatmaps(&rules)
        .await
        .map_err(HubError::internal)?;
    Refusal::TooFewBeatmaps.when(beatmaps.len() < 2)?;
    // The first of the two begins if their ratings tie.
    pairing.players.shuffle(&mut rand::rng());
    let [(one, rating), (other, other_rating)] = pairing.players;
    let cards = deal_deck(&beatmaps, rating.mu.min(other_rating.mu));

    let names = try_join(shared.backend.user(one), shared.backend.user(other)).await?;
    let [one, other] = [names.0, names.1].map(|user| user.map(|it| it.name).unwrap_or_default());
    let name = format!("{}: {one} vs {other}", title(&rules.pool));
    let password = Password(Guid(rand::random()).into());
    let rooms = shared.rooms.as_ref().ok_or(Refusal::NoMatchmaking)?;
    let new = rooms.create_ranked(&name, &password).await?;

    let id = EntityId(new.key.id);
    let opened = async {
        let key = matchmaking.store.match_key(id.0).await;
        let mods = shared.mods.clone();
        let room = Room::ranked(new.settings, new.item, mods, pairing, cards, now());
        let state = State::stored(new.key, new.channel_id, room);
        let state = state.ranked(key.map_err(HubError::internal)?);
        let make = || RoomEntity::restore(state, shared);
        server.ask_or_create(id, make, Command::Nothing).await
    };
    opened.await.inspect_err(|_| drop(new.record.end(None)))?;
    Ok((id.0.cast_signed(), password))
}

fn deal_deck(beatmaps: &[Face], mu: f64) -> Vec<(Card, Face)> {
    let ratings = Vec::from_iter(beatmaps.iter().map(|it| it.rating.mu));
    let dice = &mut rand::rng();
    let mut drawn = draw_near(&ratings, mu, DECK, dice);
    drawn.shuffle(dice);
    let card = |index: usize| {
        let id = Guid(rand::random());
        (Card { id }, beatmaps[index].clone())
    };
    drawn.into_iter().map(card).collect()
}

fn title(pool: &Pool) -> String {
    let Pool { name, variant, .. } = pool;
    match pool.ruleset_id {
        1 => format!("osu!taiko ({name})"),
        2 => format!("osu!catch ({name})"),
        3 => format!("osu!mania {variant}K ({name})"),
        _ => format!("osu! ({name})"),
    }
}
