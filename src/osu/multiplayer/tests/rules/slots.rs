//! Teams, slots and the lock.

use super::*;

#[test]
fn a_new_match_type_starts_unlocked_with_fresh_seats() {
    let mut table = Table::set_up(3, |it| it.max_participants = Some(4));
    table.call(1, change_slot(3));
    table.call(1, lock(true));
    assert_eq!(
        table.change(|it| it.match_type = MatchType::TeamVersus),
        "teams [1 2 3 _], 1 team 0, 2 team 1, 3 team 0, settings #1"
    );
    assert_eq!(
        table.change(|it| it.match_type = MatchType::HeadToHead),
        "seats [1 2 3 _], 1 no team, 2 no team, 3 no team, settings #1"
    );
}

#[test]
fn a_joiner_gets_the_smaller_team_or_else_that_of_the_eldest_member() {
    let mut table = teams_of(1, None);
    table.call(1, change_team(1));
    assert_eq!(table.call(2, join("")), "2 joined, 2 team 0");
    assert_eq!(table.call(3, join("")), "3 joined, 3 team 1");
    assert_eq!(table.call(4, join("")), "4 joined, 4 team 0");
}

#[test]
fn a_joiner_sits_in_their_teams_half_while_it_has_space() {
    let mut table = teams_of(4, Some(5));
    assert_eq!(
        table.call(5, join("")),
        "5 joined, 5 team 0, teams [1 3 2 4 5]"
    );

    let mut table = teams_of(1, Some(3));
    table.call(1, change_slot(1));
    assert_eq!(table.call(2, join("")), "2 joined, 2 team 1, teams [2 1 _]");
}

#[test]
fn a_new_limit_moves_only_those_without_a_slot() {
    let mut table = Table::of(3);
    let mut limit = |limit| table.change(|it| it.max_participants = limit);
    assert_eq!(limit(Some(3)), "seats [1 2 3], settings #1");
    assert_eq!(limit(Some(6)), "seats [1 2 3 _ _ _], settings #1");
    table.call(1, change_slot(5));
    table.call(3, change_slot(4));
    let mut limit = |limit| table.change(|it| it.max_participants = limit);
    assert_eq!(limit(Some(4)), "seats [3 2 1 _], settings #1");
    assert_eq!(limit(None), "seats nil, settings #1");
}

#[test]
fn a_member_moves_to_a_free_slot_and_keeps_their_team() {
    assert_eq!(
        Table::of(1).refusal(1, change_slot(0)),
        "The room does not have slots."
    );
    let mut table = teams_of(2, Some(4));
    assert_eq!(table.refusal(2, change_slot(4)), "Invalid slot.");
    for taken in [0, 2] {
        assert_eq!(
            table.refusal(2, change_slot(taken)),
            "The requested slot is already taken."
        );
    }
    assert_eq!(table.call(2, change_slot(1)), "teams [1 2 _ _]");
}

#[test]
fn a_member_picks_either_team_and_keeps_their_slot() {
    assert_eq!(Table::of(1).call(1, change_team(7)), "");
    let mut table = teams_of(2, Some(4));
    assert_eq!(
        table.refusal(2, change_team(2)),
        "Attempted to set team out of valid range"
    );
    assert_eq!(table.call(2, change_team(1)), "2 team 1");
    assert_eq!(table.call(2, change_team(0)), "2 team 0");
}

#[test]
fn the_lock_binds_the_host_too_but_not_joiners() {
    let mut table = teams_of(1, Some(2));
    assert_eq!(table.call(1, lock(true)), "locked teams [1 _]");
    assert_eq!(table.call(1, lock(true)), "");
    assert_eq!(
        table.refusal(1, change_slot(9)),
        "Slots are currently locked."
    );
    assert_eq!(
        table.refusal(1, change_team(9)),
        "Teams are currently locked."
    );
    assert_eq!(
        table.call(2, join("")),
        "2 joined, 2 team 1, locked teams [1 2]"
    );
    assert_eq!(table.call(1, lock(false)), "teams [1 2]");
}

#[test]
fn personal_choices_work_during_play_and_unready_nobody() {
    let mut table = teams_of(1, Some(4));
    table.call(1, edit(1, with(item(10), |it| it.freestyle = true)));
    let mut table = table.playing();
    table.call(2, join(""));
    table.call(2, ChangeState(Ready));
    for (command, story) in [
        (change_slot(1), "teams [1 2 _ _]"),
        (change_team(0), "2 team 0"),
        (style(Some(12), None), "2 style [12 _]"),
        (ChangeMods(mods("HD")), "2 mods [HD]"),
        (DOWNLOADED, "2 LocallyAvailable"),
    ] {
        assert_eq!(table.call(2, command), story);
    }
}
