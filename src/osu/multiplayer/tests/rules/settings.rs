//! Changing the settings.

use super::*;

#[test]
fn bad_settings_are_refused_with_their_cause() {
    type Change = fn(&mut Settings);
    let bad_type = "Invalid match type selected.";
    let bad_name = "A room needs a name of 1 to 100 characters.";
    let bad_limit = "Max participants must be between 2 and 16.";
    let bad_countdown = "A countdown must last between 0 and 60 minutes.";
    let cases: [(Change, &str); 11] = [
        (|it| it.match_type = MatchType::Playlists, bad_type),
        (|it| it.match_type = MatchType::Matchmaking, bad_type),
        (|it| it.match_type = MatchType::RankedPlay, bad_type),
        (|it| it.max_participants = Some(1), bad_limit),
        (|it| it.max_participants = Some(17), bad_limit),
        (
            |it| it.max_participants = Some(2),
            "There are more players currently in the room than your new requested max participant \
             limit. Please kick some players first.",
        ),
        (|it| it.name = " ".into(), bad_name),
        (|it| it.name = "x".repeat(101), bad_name),
        (
            |it| it.password.0 = "x".repeat(256),
            "A password can have at most 255 characters.",
        ),
        (|it| it.auto_start_duration.0 = -1, bad_countdown),
        (|it| it.auto_start_duration.0 = i64::MAX, bad_countdown),
    ];
    let mut table = Table::of(3);
    for (change, refusal) in cases {
        assert_eq!(
            table.refusal(1, ChangeSettings(with(settings(), change))),
            refusal
        );
    }
    assert_eq!(table.change(|it| it.name = "音".repeat(100)), "settings #1");
}

#[test]
fn settings_wait_for_the_match_to_end() {
    assert_eq!(
        Table::of(1)
            .loading()
            .refusal(1, ChangeSettings(settings())),
        "Attempted to change settings while a game is in progress."
    );
}

#[test]
fn the_current_item_is_not_a_setting_that_the_host_can_change() {
    assert_eq!(Table::of(1).change(|it| it.playlist_item_id = 5), "");
}

#[test]
fn any_change_unreadies_members_and_stops_the_countdown_but_keeps_downloads() {
    let mut table = Table::of(2);
    table.call(2, DOWNLOADED);
    table.call(2, ChangeState(Ready));
    table.call(1, count_down(seconds(5)));
    assert_eq!(table.change(|_| {}), "");
    assert_eq!(
        table.change(|it| it.name.push('!')),
        "2 Idle, stop 1, settings #1"
    );
}

#[test]
fn type_queue_mode_and_limit_take_effect_in_that_order() {
    let mut table = Table::set_up(2, |it| it.queue_mode = QueueMode::AllPlayers);
    table.skip_item();
    let story = table.change(|it| {
        it.match_type = MatchType::TeamVersus;
        it.queue_mode = QueueMode::HostOnly;
        it.max_participants = Some(4);
    });
    assert_eq!(
        story,
        "teams [1 2 _ _], 1 team 0, 2 team 1, #2 added at 65535, #2 at 0, settings #2, \
         teams [1 2 _ _], settings #2"
    );
}

#[test]
fn a_room_can_be_made_for_32_and_keeps_that_limit_through_other_changes() {
    let too_many = with(settings(), |it| it.max_participants = Some(129));
    let refusal = refusal_to_open(too_many, vec![item(10)]);
    assert_eq!(refusal, "Max participants must be between 2 and 128.");

    let mut table = Table::set_up(1, |it| it.max_participants = Some(32));
    table.change(|it| it.name = "Finals".into());
    assert_eq!(table.room.settings().max_participants, Some(32));
}
