//! Opening, joining, leaving, kicking and hosting.

use super::*;

#[test]
fn a_new_room_has_its_host_alone_and_its_first_item_current() {
    let proposed = with(item(20), |it| {
        (it.id, it.owner_id, it.expired) = (77, 5, true)
    });
    let settings = with(settings(), |it| it.playlist_item_id = 2);
    let room = Table::open(settings, vec![proposed, item(10)])
        .unwrap()
        .view();

    let host = with(RoomUser::default(), |it| it.user_id = 1);
    assert_eq!((room.users, room.host), (vec![host.clone()], Some(host)));
    assert_eq!(
        (room.state, room.settings.playlist_item_id),
        (RoomState::Open, 1)
    );
    assert_eq!(story::seating(&room.match_state.0.unwrap()), "seats nil");
    let items = room.playlist.iter();
    let items: Vec<_> = items
        .map(|it| (it.id, it.owner_id, it.playlist_order, it.expired))
        .collect();
    assert_eq!(items, [(1, 1, 0, false), (2, 1, 1, false)]);
}

#[test]
fn a_new_room_needs_a_name_and_valid_items() {
    let unnamed = with(settings(), |it| it.name.clear());
    assert_eq!(
        refusal_to_open(unnamed, vec![item(10)]),
        "A room needs a name of 1 to 100 characters."
    );
    for (items, refusal) in [
        (vec![], "A room needs at least one playlist item."),
        (
            vec![item(98), item(10), item(99)],
            "beatmaps not found: 98, 99",
        ),
        (
            vec![item(10), item(11)],
            "Attempted to select an invalid beatmap and ruleset combination.",
        ),
        (
            vec![item(10); 51],
            "Can't enqueue more than 50 items at once.",
        ),
    ] {
        assert_eq!(refusal_to_open(settings(), items), refusal);
    }
}

#[test]
fn the_others_hear_of_a_joiner_then_their_team_then_their_slot() {
    assert_eq!(Table::of(1).call(2, join("any password")), "2 joined");
    let mut table = teams_of(1, Some(4));
    assert_eq!(
        table.call(2, join("")),
        "2 joined, 2 team 1, teams [1 _ 2 _]"
    );
}

#[test]
fn a_room_can_be_joined_in_the_middle_of_play() {
    let mut table = Table::of(1).playing();
    assert_eq!(table.call(2, join("")), "2 joined");
    assert_eq!(table.view().users[1].state, Idle);
}

#[test]
fn a_join_needs_space_and_then_the_exact_password() {
    let mut table = Table::set_up(1, |it| {
        (it.password.0, it.max_participants) = ("Secret".into(), Some(2));
    });
    assert_eq!(table.refusal(2, join("secret")), "Invalid password");
    assert_eq!(table.refusal(2, join("")), "Invalid password");
    table.call(2, join("Secret"));
    assert_eq!(table.view().settings.password.0, "Secret");
    assert_eq!(
        table.refusal(3, join("wrong")),
        "Not eligible to join this room."
    );
    assert_eq!(
        table.refusal(2, Invite),
        "Player is not eligible to join this room."
    );
}

#[test]
fn wrong_passwords_slow_down_only_the_guesser() {
    let mut table = Table::set_up(1, |it| it.password.0 = "secret".into());
    for _ in 0..5 {
        table.assert_refused(2, join("guess"), Refusal::WrongPassword);
    }
    table.assert_refused(2, join("secret"), Refusal::TooManyGuesses);
    assert_eq!(table.call(3, join("secret")), "3 joined");

    table.wait(seconds(10));
    table.assert_refused(2, join("guess"), Refusal::WrongPassword);
    table.assert_refused(2, join("guess"), Refusal::TooManyGuesses);
    table.wait(seconds(10));
    assert_eq!(table.call(2, join("secret")), "2 joined");
}

#[test]
fn a_crowd_of_guessers_is_remembered_only_so_far() {
    let mut table = Table::set_up(1, |it| it.password.0 = "secret".into());
    for user in (100..).take(limits::GUESSERS) {
        table.assert_refused(user, join("guess"), Refusal::WrongPassword);
    }
    table.assert_refused(2, join("guess"), Refusal::TooManyGuesses);
    table.wait(seconds(10));
    assert_eq!(table.call(2, join("secret")), "2 joined");
}

#[test]
fn debug_output_hides_passwords() {
    let table = Table::set_up(1, |it| it.password.0 = "hunter2".into());
    let shown = format!("{:?} {:?}", table.room, join("hunter2"));
    assert!(shown.contains("Friday night") && !shown.contains("hunter2"));
}

#[test]
fn a_departure_is_announced_after_all_that_it_causes() {
    let mut table = Table::set_up(3, |it| it.max_participants = Some(3)).loading();
    table.call(2, ChangeState(Loaded));
    table.call(2, ChangeState(ReadyForGameplay));
    table.call(3, AbortGameplay);
    assert_eq!(
        table.call(1, Leave),
        "seats [_ 2 3], stop 1, 2 Playing, to 2: GameplayStarted, room Playing, host 2, 1 left"
    );
    assert_eq!(table.view().playlist[0].owner_id, 1);
}

#[test]
fn an_empty_room_cannot_be_joined() {
    let mut table = Table::of(1);
    assert_eq!(table.call(1, Leave), "");
    assert_eq!(
        table.refusal(1, join("")),
        "Failed to join the room, please try again."
    );
}

#[test]
fn a_kicked_member_hears_only_that_and_may_return() {
    let mut table = Table::set_up(2, |it| it.max_participants = Some(2));
    assert_eq!(table.refusal(2, Kick(2)), "Can't kick self");
    assert!(matches!(
        table.attempt(1, Kick(9)),
        Err(Refusal::Unexpected(_))
    ));
    assert_eq!(
        table.call(1, Kick(2)),
        "to 2: 2 kicked, seats [1 _], 2 kicked"
    );
    assert_eq!(table.call(2, join("")), "2 joined, seats [1 2]");
}

#[test]
fn the_host_passes_to_any_member() {
    let mut table = Table::of(3);
    assert_eq!(
        table.refusal(1, TransferHost(9)),
        "User is not in the room."
    );
    assert_eq!(table.call(1, TransferHost(1)), "host 1");
    assert_eq!(table.call(1, TransferHost(3)), "host 3");
    assert_eq!(table.call(3, Leave), "host 1, 3 left");
}
