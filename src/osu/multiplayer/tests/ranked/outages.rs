//! A match while its store fails. Nothing is decided by that: the match waits, or is void.

use super::*;

impl Table {
    fn play_card_in_an_outage(&mut self, card: Card) {
        self.answered(StoreAnswer::Failed, |game, room| {
            game.handle(room, FIRST, Command::PlayCard(card)).unwrap();
        });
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
    table.play_card_in_an_outage(card(2));
    table.pass(Duration::from_secs(100));
    table.call(FIRST, Command::PlayCard(card(3))).unwrap();
    assert!(table.stage() == Stage::CardPlay && table.room.needs_retry());

    table.input(RankedMatch::handle_retry);
    assert!(table.stage() == Stage::FinishCardPlay && !table.room.needs_retry());
    assert_eq!(table.room.snapshot().playlist[0].beatmap_id, 12);
}

#[test]
fn a_card_that_is_never_stored_makes_the_match_void() {
    let mut table = Table::at(Stage::CardPlay);
    table.play_card_in_an_outage(card(2));
    assert_eq!(table.wait(), 120);
    table.assert_void();
}

#[test]
fn a_round_does_not_begin_while_the_store_is_away() {
    let mut table = Table::at(Stage::GameplayWarmup);
    table.both(Command::ChangeState(UserState::Ready));
    table.now.instant += Duration::from_secs(10);
    table.answered(StoreAnswer::Failed, RankedMatch::handle_timer);
    table.pass(Duration::from_secs(100));
    assert_eq!(table.stage(), Stage::GameplayWarmup);

    table.input(RankedMatch::handle_retry);
    assert_eq!(
        (table.stage(), table.lives()),
        (Stage::Gameplay, [1_000_000; 2])
    );
}

#[test]
fn scores_that_cannot_be_read_make_the_match_void_even_for_a_player_who_gave_up_waiting() {
    let mut table = Table::at(Stage::Gameplay);
    table.play_through();
    table.call(FIRST, Command::Leave).unwrap();
    table.input(|game, room| game.handle_findings(room, None));
    table.assert_void();
}

#[test]
fn after_an_outage_a_missing_score_is_not_zero_but_two_scores_count() {
    let both = [(FIRST, 900_000), (SECOND, 100_000)];
    for (was_interrupted, count) in [(true, 1), (false, 1), (true, 2), (false, 2)] {
        let mut table = Table::at(Stage::Gameplay);
        if !was_interrupted {
            table.answered(StoreAnswer::Failed, |_, _| ());
        }
        table.play_through();
        let found = Findings {
            was_interrupted,
            ..found(&both[..count])
        };
        table.input(|game, room| game.handle_findings(room, Some(found)));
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
    table.both(Command::Leave);
    assert!(table.room.awaits_scores() && table.settlements().is_empty());

    table.score(&[(FIRST, 5), (SECOND, 0)]);
    assert_eq!(table.settlements()[0].state.winning_user_id, Some(FIRST));
    assert!(table.banned().is_empty() && !table.room.awaits_scores());
}
