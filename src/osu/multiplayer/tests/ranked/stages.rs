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

impl Table {
    /// The match is in this stage, and leaves it after so many seconds.
    #[track_caller]
    fn assert_stage_lasts(&mut self, stage: Stage, seconds: u64) {
        assert_eq!((self.stage(), self.run_down()), (stage, seconds));
    }
}

#[test]
fn only_the_two_players_may_join_once_each_and_nobody_is_host() {
    let mut table = Table::ranked(30, true);
    table.assert_refused(3, join("secret"), Refusal::RoomFull);
    table.assert_refused(FIRST, join(""), Refusal::WrongPassword);
    table.call(FIRST, join("secret"));
    assert_eq!(heard(&mut table), ["CardRevealed"; 5]);
    assert_eq!(
        (table.state().users.len(), table.state().active_user_id),
        (2, Some(FIRST))
    );

    table.assert_refused(FIRST, Command::StartMatch, Refusal::NotHost);
    table.assert_refused(FIRST, Command::Invite, Refusal::InvitingToRankedPlay);
    table.call(FIRST, Command::RemoveItem(100));
    assert!(heard(&mut table).is_empty());

    table.call(SECOND, join("secret"));
    table.call(SECOND, Leave);
    table.assert_refused(SECOND, join("secret"), Refusal::RoomFull);
}

#[test]
fn a_match_that_one_player_never_joins_ends_unsettled() {
    let mut table = Table::ranked(30, true);
    table.call(FIRST, join("secret"));
    assert_eq!((table.run_down(), table.stage()), (60, Stage::Ended));
    assert!(
        table.settlements().is_empty() && table.banned().is_empty() && !table.room.awaits_players()
    );
}

#[test]
fn the_stages_come_in_order_and_last_as_long_as_the_games_animations() {
    let mut table = Table::at(Stage::RoundWarmup);
    table.assert_stage_lasts(Stage::RoundWarmup, 20);
    table.assert_stage_lasts(Stage::CardDiscard, 30);
    table.assert_stage_lasts(Stage::FinishCardDiscard, 5);
    table.assert_stage_lasts(Stage::CardPlay, 45);
    assert_eq!(table.stage(), Stage::FinishCardPlay);
    table.everyone(DOWNLOADED);
    table.everyone(ChangeState(UserState::Ready));
    table.assert_stage_lasts(Stage::GameplayWarmup, 10);
    assert_eq!(table.stage(), Stage::Gameplay);
    table.finish_play([0, 0]);
    table.assert_stage_lasts(Stage::Results, 15);
    assert_eq!(table.stage(), Stage::CardPlay);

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
    table.go_to(Stage::Results);
    table.run_down();
    assert_eq!(PLAYERS.map(|user| table.hand(user).len()), [5, 4]);
}

#[test]
fn each_player_discards_once_and_a_refused_list_does_not_count() {
    let mut table = Table::at(Stage::CardDiscard);
    let discard =
        |numbers: &[u128]| Command::DiscardCards(numbers.iter().copied().map(card).collect());
    table.assert_refused(FIRST, discard(&[0, 5]), Refusal::CardsNotInHand);
    table.call(FIRST, discard(&[0, 0, 1]));
    assert_eq!(table.hand(FIRST), [2, 3, 4, 10, 11].map(card));
    table.assert_refused(FIRST, discard(&[]), Refusal::AlreadyDiscarded);

    table.call(SECOND, discard(&[]));
    assert_eq!(table.run_down(), 3);
    table.call(SECOND, discard(&[99]));
}

#[test]
fn the_first_card_overwrites_the_placeholder_and_later_ones_are_new_items() {
    let mut table = Table::at(Stage::CardPlay);
    table.assert_refused(SECOND, PlayCard(card(5)), Refusal::NotActivePlayer);
    table.assert_refused(FIRST, PlayCard(card(5)), Refusal::CardNotInHand);
    heard(&mut table);
    table.call(FIRST, PlayCard(card(2)));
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
    let play = Input::Command(SECOND, PlayCard(card(7)));
    table.step(play, StoreAnswer::Saved(saved)).unwrap();
    let items = table.view().playlist.into_iter();
    let items = items.map(|it| (it.id, it.beatmap_id, it.expired));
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
        table.call(user, select(number));
    }
    assert_eq!(heard(&mut table), ["Match"; 3]);
    table.run_down();
    assert!(
        table.views[&SECOND]
            .events
            .contains(&Event::RankedPlayCardPlayed(card(3)))
    );
}

#[test]
fn a_player_who_keeps_a_round_from_starting_loses_life() {
    let mut table = Table::at(Stage::FinishCardPlay);
    table.call(FIRST, DOWNLOADED);
    table.assert_stage_lasts(Stage::FinishCardPlay, 120);
    assert_eq!(table.lives(), [1_000_000, 950_000]);
    assert_eq!(
        (table.stage(), table.hand(FIRST).len()),
        (Stage::CardPlay, 4)
    );

    table.go_to(Stage::GameplayWarmup);
    assert_eq!(table.view().playlist.len(), 1);
    table.call(SECOND, ChangeState(UserState::Ready));
    assert_eq!((table.run_down(), table.lives()), (120, [900_000, 950_000]));
}

#[test]
fn players_who_are_ready_early_get_the_short_countdown_and_cannot_prolong_it() {
    let mut table = Table::at(Stage::FinishCardPlay);
    table.everyone(ChangeState(UserState::Ready));
    table.everyone(DOWNLOADED);
    table.wait(seconds(4));
    for state in [UserState::Idle, UserState::Ready] {
        table.call(FIRST, ChangeState(state));
    }
    assert_eq!((table.run_down(), table.stage()), (6, Stage::Gameplay));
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
    assert_eq!(table.rated_beatmaps(), 2);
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
    table.call(SECOND, Leave);
    assert_eq!((table.run_down(), table.stage()), (15, Stage::Ended));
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
        table.call(FIRST, Leave);
        assert_eq!((table.stage(), table.lives()), (then, [0, 1_000_000]));
        table.call(SECOND, Leave);
        assert_eq!(table.banned(), [FIRST]);
        assert_eq!(table.winners(), [Some(SECOND)]);
    }
}

#[test]
fn a_winner_who_leaves_while_the_scores_are_awaited_has_still_won() {
    let mut table = Table::at(Stage::Gameplay);
    table.finish_play([999_999, 0]);
    table.go_to(Stage::Gameplay);
    table.play_through();
    table.call(FIRST, Leave);
    table.score(&[(FIRST, 5)]);
    assert_eq!(table.state().winning_user_id, Some(FIRST));
    assert!(table.banned().is_empty());
}

#[test]
fn a_duel_changes_no_rating_and_bans_nobody() {
    let mut table = Table::joined(30, false);
    table.go_to(Stage::Results);
    table.call(FIRST, Leave);
    assert_eq!(
        PLAYERS.map(|user| table.settlements()[0].state.users[&user].rating_after),
        [1400, 1500]
    );
    assert!(table.banned().is_empty() && table.rated_beatmaps() == 0);
}

#[test]
fn a_player_whose_server_fails_is_not_blamed() {
    let mut table = Table::at(Stage::Gameplay);
    table.input(Input::Lost(FIRST));
    assert_eq!(
        (table.stage(), table.lives()),
        (Stage::Ended, [1_000_000; 2])
    );
    assert!(table.settlements().is_empty() && table.banned().is_empty());
}
