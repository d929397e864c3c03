//! The rules of a match, stage by stage.

use super::*;
use crate::osu::multiplayer::store::Saved;
use crate::osu::wire::ranked::{DamageInfo, HandReplay};

/// The names of the events that the first player got since the last time.
fn heard(table: &mut Table) -> Vec<String> {
    let events = std::mem::take(&mut table.views.get_mut(&FIRST).unwrap().events);
    let name = |event| {
        format!("{event:?}")
            .split('(')
            .next()
            .unwrap()
            .replace("RankedPlay", "")
    };
    events.into_iter().map(name).collect()
}

#[test]
fn only_the_two_players_may_join_once_each_and_nobody_is_host() {
    let mut table = Table::new(30, true);
    assert_eq!(table.join(3), Err(Refusal::RoomFull));
    assert_eq!(
        table.call(FIRST, Command::Join(Password::default())),
        Err(Refusal::WrongPassword)
    );
    table.join(FIRST).unwrap();
    assert_eq!(heard(&mut table), ["CardRevealed"; 5]);
    assert_eq!(
        (table.state().users.len(), table.state().active_user_id),
        (2, Some(FIRST))
    );

    assert_eq!(
        table.call(FIRST, Command::StartMatch),
        Err(Refusal::NotHost)
    );
    assert_eq!(
        table.call(FIRST, Command::Invite),
        Err(Refusal::InvitingToRankedPlay)
    );
    assert_eq!(table.call(FIRST, Command::RemoveItem(100)), Ok(()));
    assert!(heard(&mut table).is_empty());

    table.join(SECOND).unwrap();
    table.call(SECOND, Command::Leave).unwrap();
    assert_eq!(table.join(SECOND), Err(Refusal::RoomFull));
}

#[test]
fn a_match_that_one_player_never_joins_ends_unsettled() {
    let mut table = Table::new(30, true);
    table.join(FIRST).unwrap();
    assert_eq!((table.wait(), table.stage()), (60, Stage::Ended));
    assert!(
        table.settlements().is_empty() && table.banned().is_empty() && !table.room.awaits_players()
    );
}

#[test]
fn the_stages_come_in_order_and_last_as_long_as_the_games_animations() {
    let mut table = Table::at(Stage::RoundWarmup);
    let waits = [(); 4].map(|()| (table.wait(), table.stage()));
    use Stage::*;
    assert_eq!(
        waits,
        [
            (20, CardDiscard),
            (30, FinishCardDiscard),
            (5, CardPlay),
            (45, FinishCardPlay)
        ]
    );
    table.both(DOWNLOADED);
    table.both(Command::ChangeState(UserState::Ready));
    assert_eq!(
        (table.stage(), table.wait(), table.stage()),
        (GameplayWarmup, 10, Gameplay)
    );
    table.finish_play([0, 0]);
    assert_eq!(
        (table.stage(), table.wait(), table.stage()),
        (Results, 15, CardPlay)
    );

    let state = table.state();
    assert_eq!(
        (
            state.current_round,
            state.active_user_id,
            state.damage_multiplier
        ),
        (2, Some(SECOND), 1.0)
    );
    assert_eq!(PLAYERS.map(|user| table.hand(user).len()), [4, 5]);
    table.go_to(Results);
    table.wait();
    assert_eq!(PLAYERS.map(|user| table.hand(user).len()), [5, 4]);
}

#[test]
fn each_player_discards_once_and_a_refused_list_does_not_count() {
    let mut table = Table::at(Stage::CardDiscard);
    let discard =
        |numbers: &[u128]| Command::DiscardCards(numbers.iter().copied().map(card).collect());
    assert_eq!(
        table.call(FIRST, discard(&[0, 5])),
        Err(Refusal::CardsNotInHand)
    );
    table.call(FIRST, discard(&[0, 0, 1])).unwrap();
    assert_eq!(table.hand(FIRST), [2, 3, 4, 10, 11].map(card));
    assert_eq!(
        table.call(FIRST, discard(&[])),
        Err(Refusal::AlreadyDiscarded)
    );

    table.call(SECOND, discard(&[])).unwrap();
    assert_eq!(table.wait(), 3);
    assert_eq!(table.call(SECOND, discard(&[99])), Ok(()));
}

#[test]
fn the_first_card_overwrites_the_placeholder_and_later_ones_are_new_items() {
    let mut table = Table::at(Stage::CardPlay);
    assert_eq!(
        table.call(SECOND, Command::PlayCard(card(5))),
        Err(Refusal::NotActivePlayer)
    );
    assert_eq!(
        table.call(FIRST, Command::PlayCard(card(5))),
        Err(Refusal::CardNotInHand)
    );
    heard(&mut table);
    table.call(FIRST, Command::PlayCard(card(2))).unwrap();
    let expected = [
        "CardRevealed",
        "CardPlayed",
        "PlaylistItemChanged",
        "SettingsChanged",
        "MatchRoomStateChanged",
        "Match",
        "Match",
    ];
    assert_eq!(heard(&mut table), expected);

    table.go_to(Stage::CardPlay);
    let saved = Saved {
        item_id: Some(555),
        ..Saved::default()
    };
    table.answered(StoreAnswer::Saved(saved), |game, room| {
        game.handle(room, SECOND, Command::PlayCard(card(7)))
            .unwrap();
    });
    let items = table.views[&FIRST]
        .room
        .0
        .playlist
        .iter()
        .map(|it| (it.id, it.beatmap_id, it.expired));
    assert_eq!(Vec::from_iter(items), [(100, 12, true), (555, 17, false)]);
}

#[test]
fn when_time_runs_out_the_card_last_shown_as_selected_is_played() {
    let mut table = Table::at(Stage::CardPlay);
    let select = |number: u128| {
        let cards = serde_json::json!({ String::from(Guid(number)): { "selected": true } });
        let frames = serde_json::json!({ "frames": [{ "cards": cards }] });
        Command::Request(MatchRequest::RankedPlay(
            serde_json::from_value::<HandReplay>(frames).unwrap(),
        ))
    };
    heard(&mut table);
    for (user, number) in [(FIRST, 1), (FIRST, 3), (SECOND, 4)] {
        table.call(user, select(number)).unwrap();
    }
    assert_eq!(heard(&mut table), ["Match"; 3]);
    table.wait();
    assert!(
        table.views[&SECOND]
            .events
            .contains(&Event::RankedPlayCardPlayed(card(3)))
    );
}

#[test]
fn a_player_who_keeps_a_round_from_starting_loses_life() {
    let mut table = Table::at(Stage::FinishCardPlay);
    table.call(FIRST, DOWNLOADED).unwrap();
    assert_eq!((table.wait(), table.lives()), (120, [1_000_000, 950_000]));
    assert_eq!(
        (table.stage(), table.hand(FIRST).len()),
        (Stage::CardPlay, 4)
    );

    table.go_to(Stage::GameplayWarmup);
    assert_eq!(table.views[&FIRST].room.0.playlist.len(), 1);
    table
        .call(SECOND, Command::ChangeState(UserState::Ready))
        .unwrap();
    assert_eq!((table.wait(), table.lives()), (120, [900_000, 950_000]));
}

#[test]
fn players_who_are_ready_early_get_the_short_countdown_and_cannot_prolong_it() {
    let mut table = Table::at(Stage::FinishCardPlay);
    table.both(Command::ChangeState(UserState::Ready));
    table.both(DOWNLOADED);
    table.pass(Duration::from_secs(4));
    for state in [UserState::Idle, UserState::Ready] {
        table.call(FIRST, Command::ChangeState(state)).unwrap();
    }
    assert_eq!((table.wait(), table.stage()), (6, Stage::Gameplay));
}

#[test]
fn the_loser_of_a_round_takes_the_difference_times_both_multipliers() {
    let mut table = Table::at(Stage::Gameplay);
    table.finish_play([500_000, 250_000]);
    let expected = DamageInfo {
        damage: 300_000,
        raw_damage: 300_000,
        old_life: 1_000_000,
        new_life: 700_000,
        direct_damage: 250_000,
        multiplier: 1.0,
        bonus_damage: 50_000,
    };
    let users = table.state().users;
    assert_eq!(users[&SECOND].damage_info, Some(expected));
    assert_eq!(
        (
            users[&FIRST].damage_info.unwrap().new_life,
            users[&FIRST].rounds_won
        ),
        (1_000_000, 1)
    );

    table.go_to(Stage::Gameplay);
    assert_eq!(table.state().users[&SECOND].damage_info, None);
    table.finish_play([100_001, 0]);
    assert_eq!(table.lives(), [1_000_000, 700_000 - 200_002 - 50_000]);
    assert_eq!(
        table
            .tasks
            .iter()
            .filter(|it| matches!(it, Task::Store(RankedWrite::RateBeatmap(..))))
            .count(),
        2
    );
}

#[test]
fn a_full_life_survives_one_blow_and_the_next_settles_the_match() {
    let mut table = Table::at(Stage::Gameplay);
    table.finish_play([i64::MAX, 0]);
    assert_eq!(table.lives(), [1_000_000, 1]);
    table.go_to(Stage::Gameplay);
    table.finish_play([1, 0]);

    let state = table.state();
    assert_eq!(
        (state.stage, state.winning_user_id),
        (Stage::Results, Some(FIRST))
    );
    assert_eq!(
        PLAYERS.map(|user| state.users[&user].rating_after),
        [1466, 1434]
    );
    table.call(SECOND, Command::Leave).unwrap();
    assert_eq!((table.wait(), table.stage()), (15, Stage::Ended));
    assert!(table.settlements().len() == 1 && table.banned().is_empty());
}

#[test]
fn a_small_deck_is_shared_and_ends_in_a_draw_when_it_runs_out() {
    let mut table = Table::joined(3, true);
    table.go_to(Stage::Ended);
    assert_eq!(
        (table.state().current_round, table.state().winning_user_id),
        (3, None)
    );
    assert_eq!(table.settlements().len(), 1);
}

#[test]
fn leaving_forfeits_and_the_winner_may_then_leave_unpunished() {
    for (stage, then) in [
        (Stage::CardPlay, Stage::Ended),
        (Stage::Gameplay, Stage::Gameplay),
        (Stage::Results, Stage::Results),
    ] {
        let mut table = Table::at(stage);
        table.call(FIRST, Command::Leave).unwrap();
        assert_eq!((table.stage(), table.lives()), (then, [0, 1_000_000]));
        table.call(SECOND, Command::Leave).unwrap();
        assert_eq!(table.banned(), [FIRST]);
        assert_eq!(
            Vec::from_iter(
                table
                    .settlements()
                    .iter()
                    .map(|it| it.state.winning_user_id)
            ),
            [Some(SECOND)]
        );
    }
}

#[test]
fn a_winner_who_leaves_while_the_scores_are_awaited_has_still_won() {
    let mut table = Table::at(Stage::Gameplay);
    table.finish_play([999_999, 0]);
    table.go_to(Stage::Gameplay);
    table.play_through();
    table.call(FIRST, Command::Leave).unwrap();
    table.score(&[(FIRST, 5)]);
    assert_eq!(table.state().winning_user_id, Some(FIRST));
    assert!(table.banned().is_empty());
}

#[test]
fn a_duel_changes_no_rating_and_bans_nobody() {
    let mut table = Table::joined(30, false);
    table.go_to(Stage::Results);
    table.call(FIRST, Command::Leave).unwrap();
    assert_eq!(
        PLAYERS.map(|user| table.settlements()[0].state.users[&user].rating_after),
        [1400, 1500]
    );
    assert!(
        !table
            .tasks
            .iter()
            .any(|it| matches!(it, Task::Ban(_) | Task::Store(RankedWrite::RateBeatmap(..))))
    );
}

#[test]
fn a_player_whose_server_fails_is_not_blamed() {
    let mut table = Table::at(Stage::Gameplay);
    table.input(|game, room| game.handle_lost_player(room, FIRST));
    assert_eq!(
        (table.stage(), table.lives()),
        (Stage::Ended, [1_000_000; 2])
    );
    assert!(table.settlements().is_empty() && table.banned().is_empty());
}
