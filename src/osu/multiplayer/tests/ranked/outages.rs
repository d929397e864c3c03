//! A match while its store fails. Nothing is decided by that: the match waits, or is void.

use super::*;

impl Table {
    fn input_in_an_outage(&mut self, input: Input) {
        self.step(input, StoreAnswer::Failed).unwrap();
    }

    fn assert_void(&self) {
        let state = self.state();
        assert_eq!((state.stage, state.winning_user_id), (Stage::Ended, None));
        assert!(state.users.values().all(|it| it.rating == it.rating_after));
        assert!(self.settlements().is_empty() && self.banned().is_empty());
        assert!(matches!(self.tasks.last(), Some(Task::Void(_))));
    }
}

#[test]
fn a_card_waits_for_the_store_and_cannot_be_taken_back() {
    let mut table = Table::at(Stage::CardPlay);
    table.input_in_an_outage(Input::Command(FIRST, PlayCard(card(2))));
    table.wait(seconds(100));
    table.call(FIRST, PlayCard(card(3)));
    assert!(table.stage() == Stage::CardPlay && table.room.needs_retry());

    table.input(Input::Retry);
    assert!(table.stage() == Stage::FinishCardPlay && !table.room.needs_retry());
    assert_eq!(table.room.snapshot().playlist[0].beatmap_id, 12);
}

#[test]
fn a_card_that_is_never_stored_makes_the_match_void() {
    let mut table = Table::at(Stage::CardPlay);
    table.input_in_an_outage(Input::Command(FIRST, PlayCard(card(2))));
    assert_eq!(table.run_down(), 120);
    table.assert_void();
}

#[test]
fn a_round_does_not_begin_while_the_store_is_away() {
    let mut table = Table::at(Stage::GameplayWarmup);
    table.everyone(ChangeState(UserState::Ready));
    table.now += seconds(10);
    table.input_in_an_outage(Input::Timer);
    table.wait(seconds(100));
    assert_eq!(table.stage(), Stage::GameplayWarmup);

    table.input(Input::Retry);
    assert_eq!(
        (table.stage(), table.lives()),
        (Stage::Gameplay, [1_000_000; 2])
    );
}

#[test]
fn scores_that_cannot_be_read_make_the_match_void_even_for_a_player_who_gave_up_waiting() {
    let mut table = Table::at(Stage::Gameplay);
    table.play_through();
    table.call(FIRST, Leave);
    table.input(Input::Scores(None));
    table.assert_void();
}

#[test]
fn after_an_outage_a_missing_score_is_not_zero_but_two_scores_count() {
    let both = [(FIRST, 900_000), (SECOND, 100_000)];
    for (was_interrupted, count) in [(true, 1), (false, 1), (true, 2), (false, 2)] {
        let mut table = Table::at(Stage::Gameplay);
        if !was_interrupted {
            table.input_in_an_outage(Input::Timer);
        }
        table.play_through();
        let found = Findings {
            was_interrupted,
            ..found(&both[..count])
        };
        table.input(Input::Scores(Some(found)));
        match count {
            1 => table.assert_void(),
            _ => assert_eq!(table.lives(), [1_000_000, 150_000]),
        }
    }
}

#[test]
fn the_scores_decide_the_last_round_although_both_have_left_the_winner_first() {
    let mut table = Table::at(Stage::Gameplay);
    table.finish_play([999_999, 0]);
    table.go_to(Stage::Gameplay);
    table.play_through();
    table.everyone(Leave);
    assert!(table.room.awaits_scores() && table.settlements().is_empty());

    table.score(&[(FIRST, 5), (SECOND, 0)]);
    assert_eq!(table.winners(), [Some(FIRST)]);
    assert!(table.banned().is_empty() && !table.room.awaits_scores());
}
