//! Manual and automatic starts, and the notice of a shutdown.

use super::*;

fn automatic() -> Table {
    Table::set_up(2, |it| it.auto_start_duration = seconds(10).into())
}

#[test]
fn a_new_countdown_replaces_the_old_and_shows_a_joiner_the_time_left() {
    let mut table = Table::of(1);
    assert_eq!(
        table.call(1, count_down(seconds(5))),
        "countdown 1 start 5s"
    );
    assert_eq!(
        table.call(1, count_down(seconds(60))),
        "stop 1, countdown 2 start 60s"
    );
    assert_eq!(table.wait(seconds(20)), "");
    table.call(2, join(""));
    let shown = &table.views[&2].room.0.active_countdowns[0];
    assert_eq!(story::countdown(shown), "countdown 2 start 40s");
}

#[test]
fn a_manual_countdown_needs_an_open_room_no_auto_start_and_a_sane_length() {
    for (mut table, length, refusal) in [
        (
            Table::of(1).loading(),
            5,
            "Cannot start a countdown during ongoing play.",
        ),
        (
            automatic(),
            5,
            "Cannot start manual countdown if auto-start is enabled.",
        ),
        (
            Table::of(1),
            3601,
            "A countdown must last between 0 and 60 minutes.",
        ),
    ] {
        assert_eq!(table.refusal(1, count_down(seconds(length))), refusal);
    }
}

#[test]
fn only_a_manual_countdown_can_be_stopped() {
    let mut table = Table::of(1);
    table.call(1, count_down(seconds(5)));
    assert_eq!(table.call(1, stop_countdown(7)), "");
    assert_eq!(table.call(1, stop_countdown(1)), "stop 1");
    assert_eq!(table.wait(seconds(5)), "");

    let mut counting = automatic();
    counting.call(2, ChangeState(Ready));
    for mut table in [counting, Table::of(1).loading()] {
        assert_eq!(
            table.refusal(1, stop_countdown(1)),
            "Cannot stop the requested countdown."
        );
    }
}

#[test]
fn the_first_ready_member_sets_off_an_automatic_start() {
    let mut table = automatic();
    table.call(2, DOWNLOADED);
    assert_eq!(
        table.call(2, ChangeState(Ready)),
        "2 Ready, countdown 1 start 10s"
    );
    assert_eq!(table.call(2, ChangeState(Idle)), "2 Idle");
    assert_eq!(table.call(2, ChangeState(Ready)), "2 Ready");
    assert_eq!(
        table.wait(seconds(10)),
        "stop 1, 2 WaitingForLoad, room WaitingForLoad, LoadRequested, countdown 2 force 30s"
    );
}

#[test]
fn an_item_that_nobody_is_ready_for_loses_its_turn_once() {
    let mut table = Table::set_up(1, |it| it.queue_mode = QueueMode::AllPlayers);
    assert_eq!(table.skip_item(), "stop 1, #1 played");
    assert_eq!(table.skip_item(), "stop 2");
}

#[test]
fn a_drain_counts_down_beside_everything_else() {
    let mut table = Table::of(1);
    table.call(1, count_down(seconds(5)));
    table.input(Input::Drain(table.now + seconds(90)));
    assert_eq!(table.story(), "countdown 2 shutdown 90s");
    assert_eq!(
        table.refusal(1, stop_countdown(2)),
        "Cannot stop the requested countdown."
    );
    assert_eq!(
        table.change(|it| it.auto_skip = true),
        "stop 1, settings #1"
    );
    assert_eq!(table.wait(seconds(90)), "stop 2");
}
